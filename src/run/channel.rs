//! The lines that pass between a supervisor and its Python runner.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::questions::RunnerQuestion;
use super::session::Session;
use crate::record::event::Event;
use crate::record::{CoverageFormat, Mode, Params, TestType};
use crate::registry::paths;
use crate::run_plan::PartPlan;
use crate::run_plan::environment::Variables;

/// A line from the runner.
#[expect(clippy::large_enum_variant, reason = "nearly every line is a fact, and none is kept")]
pub enum FromRunner {
    /// Goes into the journal.
    Fact(Event),
    Handshake(Handshake),
    /// The runner waits until it gets a `ToRunner::Reply` with this id, or `ToRunner::Stop`.
    Request(RequestId, Request),
}

/// What a runner or an xdist worker can wait for. It does not go into the journal.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// This case has failed, and its teardown is next. The reply is empty.
    OnFailure { case_id: String },
    /// A question to a person. The reply has `answer`, which is null if none came in time.
    Ask(RunnerQuestion),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RequestId(String);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum RequestLine {
    Request {
        id: RequestId,
        #[serde(rename = "for")]
        request: Request,
    },
}

/// What a runner says about taking its order.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Handshake {
    /// It has paused, and waits for its order.
    Ready { watch: Vec<String> },
    /// A standby gives its order back, because a new process would load something else. With `preload` that can turn
    /// out after it has begun.
    Stale {},
}

impl FromRunner {
    pub fn parse(line: &[u8]) -> serde_json::Result<Self> {
        let fact = serde_json::from_slice(line).map(Self::Fact);
        let request =
            |_| serde_json::from_slice(line).map(|RequestLine::Request { id, request }| Self::Request(id, request));
        fact.or_else(|cause| serde_json::from_slice(line).map(Self::Handshake).or_else(request).map_err(|_| cause))
    }
}

/// A line to the runner.
pub enum ToRunner<'a> {
    Order(&'a Order),
    /// Start no more cases, and answer with the main thread's stack.
    Stop,
    /// Raise `KeyboardInterrupt`, unless a teardown is under way.
    Interrupt,
    Reply(&'a RequestId, serde_json::Value),
}

impl ToRunner<'_> {
    pub fn line(&self) -> serde_json::Result<String> {
        Ok(match self {
            Self::Order(order) => serde_json::to_string(order)? + "\n",
            Self::Stop => "stop\n".into(),
            Self::Interrupt => "interrupt\n".into(),
            Self::Reply(id, body) => format!("reply {}\n", serde_json::json!({"id": id, "body": body})),
        })
    }
}

/// What to run, and all that a standby could not know when it started.
#[derive(Serialize)]
pub struct Order {
    paths: Vec<String>,
    env: Variables,
    params: Params,
    mode: Mode,
    test_id: String,
    is_scope: bool,
    only: Option<Vec<String>>,
    hil_only: Vec<String>,
    mockable: Vec<String>,
    harness: Vec<String>,
    secrets: Vec<String>,
    grace_seconds: u64,
    marker: String,
    attachments_dir: PathBuf,
    spool_dir: PathBuf,
    has_on_failure: bool,
    /// The `collect` patterns, if there is an ELF to give their crash dumps a meaning.
    consoles: Vec<String>,
    coverage: Option<CoverageOrder>,
    /// The file for the steps of each case.
    steps: Option<PathBuf>,
}

#[derive(Serialize)]
struct CoverageOrder {
    source: Vec<String>,
    omit: Vec<PathBuf>,
    data: PathBuf,
    html: Option<PathBuf>,
}

impl Order {
    /// `number` counts the parts of the run.
    pub fn new(session: &Session, part: &PartPlan, paths: &[String], number: usize, spool_dir: &Path) -> Self {
        let plan = &session.plan;
        let files = plan.store.files(&plan.target, session.id());
        let html = files.coverage.join(if number == 0 { "html".into() } else { format!("html-{number}") });
        let coverage = (plan.options.coverage != CoverageFormat::None).then(|| CoverageOrder {
            source: if plan.source.is_empty() { vec![".".to_owned()] } else { plan.source.clone() },
            omit: vec![plan.store.dir().join("*")],
            data: files.coverage.join(format!("part-{number}.json")),
            html: (plan.options.coverage == CoverageFormat::Html).then_some(html),
        });
        Self {
            paths: paths.to_vec(),
            env: session.variables(),
            params: plan.about.params.clone(),
            mode: plan.mode(),
            test_id: plan.target.name.clone(),
            is_scope: plan.target.test_type == TestType::Scope,
            only: part.only.clone(),
            hil_only: plan.hil_only.clone(),
            mockable: plan.mockable.clone(),
            harness: plan.harness.rules.python_places(),
            secrets: session.secrets.spellings().to_vec(),
            grace_seconds: part.grace_seconds,
            marker: session.marker.clone(),
            attachments_dir: files.attachments,
            spool_dir: spool_dir.to_owned(),
            has_on_failure: !part.on_failure.is_empty(),
            consoles: plan
                .collect
                .iter()
                .filter(|_| !session.fold.elves.is_empty())
                .map(|it| paths::with_slashes(it))
                .collect(),
            coverage,
            steps: plan.options.trace_steps.then(|| files.coverage.join(format!("steps-{number}.json"))),
        }
    }
}
