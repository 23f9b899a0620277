//! The only door to a run: a request, the registry and the gates become a `RunPlan`, or a refusal.

mod context;
pub mod environment;
pub mod expansion;
mod in_scratch;
mod instrument;
pub mod interpreter;
pub mod python_env;
mod recovery_variables;
mod sandbox;
pub mod secrets;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::context::Context;
pub use self::instrument::{Instrument, WHOLE_BENCH};
pub use self::recovery_variables::VariableSources;
pub use self::secrets::Secrets;
use crate::harness::HarnessPlan;
use crate::record::{
    About, CaseRef, CodeChoice, CoverageFormat, Initiator, Kind, Mode, PandocFormat, Params, RequestedBy, Requester,
    TargetKey, TestType, Tested,
};
use crate::refusal::{Code, Result};
use crate::registry::format::{Argv, OllamaTable, PythonRunner};
use crate::registry::{Registry, Target, paths};
use crate::scratch::Layout;
use crate::store::Store;
use crate::{gate, host, text};

/// All that a caller can ask for: a name and options, never a path or an argument.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunRequest {
    pub target: String,
    pub test_type: Option<TestType>,
    pub mode: Option<Mode>,
    pub kind: Kind,
    /// Narrows what the target collects.
    pub only: Option<Vec<CaseRef>>,
    pub rounds: u32,
    pub options: RunOptions,
    /// As given. The machine that runs it checks them, and adds the defaults.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
}

impl RunRequest {
    pub fn full(target: &str, test_type: Option<TestType>, mode: Option<Mode>, options: RunOptions) -> Self {
        Self {
            target: target.into(),
            test_type,
            mode,
            kind: Kind::Full,
            only: None,
            rounds: 1,
            params: Params::default(),
            options,
        }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct RunOptions {
    pub coverage: CoverageFormat,
    pub markdown: bool,
    pub pandoc: PandocFormat,
    pub timeout_seconds: Option<u64>,
    /// Notes each case's steps from line to line, in place of `coverage`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub trace_steps: bool,
    /// For a run on a station. The caller acts on it.
    #[serde(skip)]
    pub code: CodeChoice,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            coverage: CoverageFormat::None,
            markdown: true,
            trace_steps: false,
            pandoc: PandocFormat::None,
            timeout_seconds: None,
            code: CodeChoice::Auto,
        }
    }
}

/// Fixed when the run is accepted. It holds secrets, so it reaches the supervisor through a pipe and never the disk.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunPlan {
    /// Private, so that only `new` makes a plan.
    mode: Mode,
    pub store: Store,
    pub registry_path: PathBuf,
    pub registry_digest: String,
    pub target: TargetKey,
    pub kind: Kind,
    pub rounds: u32,
    pub watched_case: Option<String>,
    pub numbered_cases: Vec<CaseRef>,
    pub options: RunOptions,
    pub station: String,
    pub requester: Requester,
    pub requested_by: RequestedBy,
    /// Of the grant that admitted it, if it needs one.
    pub grant_digest: Option<String>,
    pub about: About,
    pub harness: HarnessPlan,
    /// One for each scope in a run of `all`, else one.
    pub parts: Vec<PartPlan>,
    /// Empty unless the mode is HIL.
    pub instruments: Vec<Instrument>,
    pub skips_matter: bool,
    pub detach: bool,
    pub collect: Vec<String>,
    /// The patterns of the files that any run of the project writes.
    pub generated: Vec<String>,
    pub source: Vec<String>,
    /// What HIL-only TEST IDs list, and what the others do. A scope skips what is only in the first.
    pub hil_only: Vec<String>,
    pub mockable: Vec<String>,
    /// How long a standby pytest may idle, unless standby is off.
    pub standby_seconds: Option<u64>,
    pub ollama: Option<OllamaTable>,
    /// The code to test, if it is not the working tree.
    pub scratch: Option<Layout>,
    pub tested: Tested,
    /// If a station's own checkout turns out to have it, the run tests the caller's code.
    pub callers_fingerprint: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PartPlan {
    pub scope: Option<String>,
    pub context: Context,
    /// The real project's, once `context` has moved into a scratch checkout.
    pub home: Option<Context>,
    pub runner: RunnerPlan,
    pub args: Argv,
    pub preload: Vec<String>,
    pub prepare: Vec<Argv>,
    pub on_failure: Vec<Argv>,
    pub artifacts: Vec<String>,
    /// For the unsafe mark.
    pub variable_sources: Option<VariableSources>,
    pub only: Option<Vec<String>>,
    /// What to put before each command. Empty if the part is not confined.
    pub sandbox: Argv,
    pub timeout_seconds: u64,
    pub grace_seconds: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum RunnerPlan {
    Python { runner: PythonRunner, paths: Vec<String> },
    Command { argv: Argv, junit: Vec<String> },
}

impl RunPlan {
    pub fn new(registry: &Registry, request: RunRequest, initiator: Initiator) -> Result<Self> {
        let key = registry.lookup(&request.target, request.test_type)?;
        let single = registry.target(&key);
        let mode = single.map_or(Ok(Mode::Mock), |target| choose_mode(target, request.mode))?;
        if single.is_none() && request.mode == Some(Mode::Hil) {
            return Err(
                Code::InvalidArgument.because("A scope never runs in HIL. Name a TEST ID, or leave the mode out.")
            );
        }
        if request.options.timeout_seconds == Some(0) || !(1..=MAX_ROUNDS).contains(&request.rounds) {
            return Err(Code::InvalidArgument.because("timeout_seconds must be at least 1, and runs at most 100."));
        }
        let params = registry.resolve_params(&key, &request.params)?;
        let grant_digest = gate::admit(registry, &key, mode, request.rounds, &params)?;
        let mut targets: Vec<_> =
            single.map_or_else(|| registry.targets_of(TestType::Scope).collect(), |one| vec![one]);
        if let (None, Some(only)) = (single, &request.only) {
            targets.retain(|target| only.iter().any(|case| case.belongs_to(target.name)));
        }
        if targets.is_empty() {
            return Err(Code::NotFound.because("The scopes of those cases are no longer registered. Run `all` again."));
        }
        let parts = targets.iter().map(|target| PartPlan::new(registry, *target, mode, single.is_none(), &request));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let instruments =
            single.filter(|_| mode == Mode::Hil).map_or(Vec::new(), |one| Instrument::for_run(registry, one));
        let gather = |list: for<'a> fn(&Target<'a>) -> &'a [String]| targets.iter().flat_map(list).cloned().collect();
        let asked = || request.only.iter().flatten();
        let table = single.map(|target| target.table.clone()).unwrap_or_default();
        let (project, (hil_only, mockable)) = (&registry.file.project, listed_by_test_ids(registry, key.test_type));
        Ok(Self {
            mode,
            store: registry.store(),
            registry_path: registry.path.clone(),
            registry_digest: registry.digest.clone(),
            target: key,
            kind: request.kind,
            rounds: request.rounds,
            watched_case: asked()
                .next()
                .filter(|_| request.kind == Kind::FlakyCheck)
                .map(|case| case.recorded_id().into()),
            numbered_cases: asked().filter(|case| case.recorded_as.is_some()).cloned().collect(),
            options: request.options,
            station: host::station_name(),
            requester: initiator.via,
            requested_by: initiator.by,
            grant_digest,
            about: About {
                project: registry.project_name(),
                description: table.description,
                category: table.category,
                fixture_id: table.fixture_id,
                verifies: gather(|target| &target.table.verifies),
                equipment: instruments.iter().filter(|one| !one.is_whole_bench()).map(|one| one.name.clone()).collect(),
                prompt: table.prompt,
                params,
            },
            harness: HarnessPlan::new(registry, &targets, mode),
            parts,
            instruments,
            skips_matter: mode == Mode::Hil && !table.allow_skips,
            detach: table.detach,
            collect: gather(|target| &target.table.collect),
            generated: registry.generated_globs(),
            source: project.source.clone(),
            hil_only,
            mockable,
            standby_seconds: (project.standby && mode == Mode::Mock).then_some(project.standby_idle_seconds),
            ollama: registry.file.ollama.clone().filter(|_| request.kind != Kind::Trial),
            scratch: None,
            tested: Tested::default(),
            callers_fingerprint: None,
        })
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn secret_values(&self) -> Vec<String> {
        secrets::values_in(self.parts.iter().flat_map(|part| &part.context.env))
    }
}

pub const MAX_ROUNDS: u32 = 100;

impl PartPlan {
    fn new(registry: &Registry, target: Target, mode: Mode, is_one_of_all: bool, request: &RunRequest) -> Result<Self> {
        let (project, table) = (&registry.file.project, target.table);
        let for_mode = target.mode_table(mode).cloned().unwrap_or_default();
        let runner = match target.command(mode) {
            Some(argv) => RunnerPlan::Command {
                argv: argv.to_vec(),
                junit: table.junit.as_ref().map_or(Vec::new(), |patterns| patterns.as_slice().to_vec()),
            },
            None => {
                RunnerPlan::Python { runner: table.runner.unwrap_or_default(), paths: real_paths(registry, target)? }
            }
        };
        let context = Context::new(registry, Some(target), mode);
        let own_cases = |only: &Vec<CaseRef>| {
            only.iter().filter(|case| case.belongs_to(target.name)).map(|case| case.id.clone()).collect()
        };
        Ok(Self {
            scope: is_one_of_all.then(|| target.name.to_owned()),
            sandbox: if table.sandbox && mode == Mode::Mock {
                sandbox::prefix(registry, &context)?
            } else {
                Vec::new()
            },
            variable_sources: (mode == Mode::Hil).then(|| VariableSources::of(registry, target, &context)),
            context,
            home: None,
            runner,
            args: [table.args.clone(), for_mode.args].concat(),
            preload: [project.preload.clone(), table.preload.clone()].concat(),
            prepare: target.prepare(mode),
            on_failure: [table.on_failure.clone(), for_mode.on_failure].concat(),
            artifacts: table.artifacts.clone(),
            only: request.only.as_ref().map(own_cases),
            timeout_seconds: for_mode.timeout_seconds.or(table.timeout_seconds).unwrap_or(project.timeout_seconds),
            grace_seconds: for_mode.grace_seconds.or(table.grace_seconds).unwrap_or(project.grace_seconds),
        })
    }

    /// What a person would type to run the same tests.
    pub fn plain_command(&self) -> Argv {
        let start = match &self.runner {
            RunnerPlan::Command { argv, .. } => argv.clone(),
            RunnerPlan::Python { runner, paths } => {
                let python = self.context.python.as_ref().map_or("python".into(), |path| path.to_string_lossy());
                [&[python.into(), "-m".into(), text::word(runner)], &paths[..]].concat()
            }
        };
        [start, self.args.clone()].concat()
    }
}

fn choose_mode(target: Target, asked: Option<Mode>) -> Result<Mode> {
    let mode = asked.unwrap_or(target.default_mode());
    if !target.modes().contains(&mode) {
        return Err(Code::InvalidArgument.because(format!(
            "{} has no {mode} mode, only {}. Use that, or leave the mode out.",
            target.name,
            target.default_mode()
        )));
    }
    Ok(mode)
}

/// The target's paths as the disk spells them. A link may not lead out of the project either.
fn real_paths(registry: &Registry, target: Target) -> Result<Vec<String>> {
    let real_path = |written: &String| {
        let path = paths::as_on_disk(&registry.root, written);
        let real = dunce::canonicalize(registry.root.join(paths::split_node_id(&path).0));
        if real.is_ok_and(|real| !real.starts_with(&registry.root)) {
            return Err(Code::InvalidRegistry.because(format!(
                "The path `{path}` of {} is a link that leaves the project. Give a path below the registry's folder.",
                target.name
            )));
        }
        Ok(path)
    };
    target.paths().iter().map(real_path).collect()
}

fn listed_by_test_ids(registry: &Registry, running: TestType) -> (Vec<String>, Vec<String>) {
    let listed = |with_mock: bool| -> Vec<String> {
        let targets =
            registry.targets_of(TestType::TestId).filter(|target| target.modes().contains(&Mode::Mock) == with_mock);
        targets.flat_map(|target| target.paths()).map(|path| paths::as_on_disk(&registry.root, path)).collect()
    };
    let hil_only = if running == TestType::Scope { listed(false) } else { Vec::new() };
    let mockable = if hil_only.is_empty() { Vec::new() } else { listed(true) };
    (hil_only, mockable)
}
