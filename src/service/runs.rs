//! The operations that start one run.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::waiting::{self, Patience, Waited};
use super::{Call, Service, batch, locked, remote, run_reply};
use crate::lab::own_requests;
use crate::record::{
    CaseRef, CaseStatus, CoverageFormat, ExecutionId, Kind, Mode, ModeChoice, PandocFormat, RunMode, RunRecord,
    TargetKey, TestType,
};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::{ALL_SCOPES, Registry};
use crate::run::live;
use crate::run_plan::{MAX_ROUNDS, RunOptions, RunPlan, RunRequest};
use crate::store::Store;
use crate::store::index::{Index, RunFilter, RunRow};
use crate::text;

const DEFAULT_ROUNDS: u32 = 5;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct RunArgs {
    pub coverage: Option<CoverageFormat>,
    /// Default true
    pub markdown: Option<bool>,
    /// Extra reports
    pub pandoc: Option<PandocFormat>,
    /// Shortens the registry's limit
    #[schemars(range(min = 1))]
    pub timeout_seconds: Option<u64>,
    /// Then answers RUNNING. Default 45
    pub wait_seconds: Option<f64>,
    /// A lab station's name, or any. Default: here
    pub station: Option<String>,
}

impl RunArgs {
    pub fn options(&self) -> RunOptions {
        let default = RunOptions::default();
        RunOptions {
            coverage: self.coverage.unwrap_or(default.coverage),
            markdown: self.markdown.unwrap_or(default.markdown),
            pandoc: self.pandoc.unwrap_or(default.pandoc),
            timeout_seconds: self.timeout_seconds,
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct PytestArgs {
    /// A name from get_test_list_pytest
    pub test_id: String,
    /// marker (default) is the target's own default
    pub fixture_mode: Option<ModeChoice>,
    #[serde(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct UnittestArgs {
    /// Default: all
    pub scope: Option<String>,
    #[serde(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct RerunArgs {
    /// Default: the latest run
    pub execution_id: Option<String>,
    #[serde(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct FlakyArgs {
    /// A TEST ID or scope
    pub test_id: String,
    /// Only this case, from an earlier run
    pub case_id: Option<String>,
    /// Default 5
    #[schemars(range(min = 2, max = 100))]
    pub runs: Option<u32>,
    pub fixture_mode: Option<ModeChoice>,
    pub wait_seconds: Option<f64>,
    pub station: Option<String>,
}

pub fn run_test_pytest(service: &Service, call: &Call, args: PytestArgs) -> Result<Value> {
    let mode = args.fixture_mode.and_then(ModeChoice::explicit);
    let request = RunRequest::full(&args.test_id, Some(TestType::TestId), mode, args.run.options());
    run(service, call, &service.registry()?, request, &args.run)
}

pub fn run_test_unittest(service: &Service, call: &Call, args: UnittestArgs) -> Result<Value> {
    let scope = args.scope.as_deref().unwrap_or(ALL_SCOPES);
    run(
        service,
        call,
        &service.registry()?,
        RunRequest::full(scope, Some(TestType::Scope), None, args.run.options()),
        &args.run,
    )
}

pub fn rerun_failed(service: &Service, call: &Call, mut args: RerunArgs) -> Result<Value> {
    let registry = service.registry()?;
    let earlier = run_to_repeat(&registry, call, args.execution_id)?;
    args.run.station = args.run.station.or_else(|| remote::station_of(&registry, &earlier));
    let mode = match earlier.fixture_mode {
        RunMode::Hil if earlier.kind != Kind::Import => Mode::Hil,
        RunMode::Mock if earlier.kind != Kind::Import => Mode::Mock,
        _ => {
            let message = format!(
                "{} is an import, which cannot be rerun. Run {} itself.",
                earlier.execution_id, earlier.test_id
            );
            return Err(Code::InvalidArgument.because(message));
        }
    };
    let unfinished = earlier.cases.iter().filter(|case| case.status.is_failure() || case.status == CaseStatus::NotRun);
    let only: Vec<_> = unfinished.map(CaseRef::from).collect();
    if only.is_empty() {
        return Err(nothing_to_repeat(&registry.store(), &earlier));
    }
    let whole = RunRequest::full(&earlier.test_id, Some(earlier.test_type), Some(mode), args.run.options());
    run(service, call, &registry, RunRequest { kind: Kind::Rerun, only: Some(only), ..whole }, &args.run)
}

pub fn flaky_check(service: &Service, call: &Call, args: FlakyArgs) -> Result<Value> {
    let registry = service.registry()?;
    let rounds = args.runs.unwrap_or(DEFAULT_ROUNDS);
    if !(2..=MAX_ROUNDS).contains(&rounds) {
        return Err(Code::InvalidArgument.because(format!("`runs` must be from 2 to {MAX_ROUNDS}.")));
    }
    let target = registry.lookup(&args.test_id, None)?;
    let only = args.case_id.map(|case_id| recorded_case(&registry.store(), &target, &case_id)).transpose()?;
    let mode = args.fixture_mode.and_then(ModeChoice::explicit);
    let whole = RunRequest::full(&target.name, Some(target.test_type), mode, RunOptions::default());
    let request = RunRequest { kind: Kind::FlakyCheck, only: only.map(|case| vec![case]), rounds, ..whole };
    run(
        service,
        call,
        &registry,
        request,
        &RunArgs { wait_seconds: args.wait_seconds, station: args.station, ..RunArgs::default() },
    )
}

/// Plans, starts and waits: the path of every single run.
pub fn run(service: &Service, call: &Call, registry: &Registry, request: RunRequest, args: &RunArgs) -> Result<Value> {
    let patience = Patience::new(call, args.wait_seconds)?;
    batch::refuse_repeat(service, registry, args.station.as_deref(), std::slice::from_ref(&request))?;
    if let Some(station) = &args.station {
        return remote::run(service, call, registry, request, station, patience);
    }
    let plan = admit(service, registry, request)?;
    let (store, target, mode) = (plan.store.clone(), plan.target.clone(), plan.mode());
    let run = service.launcher.start(plan, None)?;
    // When the server goes, every call is cancelled too, but the run was interrupted, or is detached.
    let must_cancel = || call.is_cancelled() && !service.launcher.is_shut_down();
    match waiting::for_own(&store, call, &run, patience, must_cancel)? {
        Waited::Ended(record) => Ok(run_reply::of(&store, &record)),
        Waited::Running(reply) => {
            locked(&service.answered_running).push((target, mode, run.id().clone()));
            Ok(reply)
        }
    }
}

pub(super) fn admit(service: &Service, registry: &Registry, request: RunRequest) -> Result<RunPlan> {
    let plan = RunPlan::new(registry, request, service.requester)?;
    let mut answered = locked(&service.answered_running);
    answered.retain(|(.., id)| live::is_alive(&plan.store, id));
    match answered.iter().find(|(target, mode, _)| *target == plan.target && *mode == plan.mode()) {
        Some((target, mode, id)) => Err(Code::AlreadyRunning.because(format!(
            "{} is still running in {mode} mode as {id}. Call get_run with that execution_id to wait for it, or cancel_run.",
            target.name
        ))),
        None => Ok(plan),
    }
}

fn run_to_repeat(registry: &Registry, call: &Call, execution_id: Option<String>) -> Result<RunRecord> {
    let store = &registry.store();
    let id = execution_id.map_or_else(|| latest_own_run(registry, call), ExecutionId::try_from)?;
    if live::is_alive(store, &id) || remote::goes_on(registry, call, &id)? {
        return Err(Code::AlreadyRunning.because(format!("Run {id} has not ended. Wait for it with get_run first.")));
    }
    store.find(&id)
}

/// A colleague's run on a station is not to be repeated unasked.
fn latest_own_run(registry: &Registry, call: &Call) -> Result<ExecutionId> {
    let store = registry.store();
    let local = latest_local_runs(&store)?.into_iter().next().map(|(_, row)| row.execution_id);
    for id in own_requests::latest(&store).into_iter().filter(|id| local.as_ref().is_none_or(|local| id > local)) {
        match remote::goes_on(registry, call, &id) {
            Ok(goes_on) if goes_on || store.target_of(&id).is_some() => return Ok(id),
            Err(refusal) if refusal.code == Code::Unavailable => return Err(refusal),
            _never_ran => {}
        }
    }
    local.ok_or_else(|| Code::NotFound.because("No run was started from here yet. Start one, or give an execution_id."))
}

fn latest_local_runs(store: &Store) -> Result<Vec<(TargetKey, RunRow)>> {
    Index::new(store)
        .latest_of_each(None, &RunFilter { without_imports: true, without_lab: true, ..RunFilter::default() })
}

fn nothing_to_repeat(store: &Store, earlier: &RunRecord) -> Refusal {
    let has_work = |(_, row): &&(_, RunRow)| row.summary.failed + row.summary.errors + row.summary.not_run > 0;
    let latest = latest_local_runs(store).unwrap_or_default();
    let others =
        latest.iter().filter(has_work).take(3).map(|(target, row)| format!("{} of {}", row.execution_id, target.name));
    let others = others.collect::<Vec<_>>().join(", ");
    Code::NotFound.because(format!(
        "Run {} ({}) has no failed, errored or unrun case. Call run_test_{} for all of {}, or name another execution_id{}.",
        earlier.execution_id,
        earlier.outcome,
        earlier.test_type,
        earlier.test_id,
        if others.is_empty() { others } else { format!(". These have such cases: {others}") }
    ))
}

fn recorded_case(store: &Store, target: &TargetKey, case_id: &str) -> Result<CaseRef> {
    let row = Index::new(store).latest(target, &RunFilter { case_id: Some(case_id), ..RunFilter::default() })?;
    let record = row.map(|row| store.read(target, &row.execution_id)).transpose()?;
    record.and_then(|record| record.cases.iter().find(|case| case.id == case_id).map(CaseRef::from)).ok_or_else(|| {
        Code::NotFound.because(format!(
            "No run of {} recorded a case `{}`. Take the id from a run's `failures`, or leave case_id out.",
            target.name,
            text::head(case_id, 200)
        ))
    })
}
