//! The operations that start one run.

use super::{Call, Service, run_reply};
use crate::api::execution::Execution;
use crate::api::run_requests::{FlakyArgs, PytestArgs, RerunArgs, RunArgs, UnittestArgs};
use crate::lab::member::{Access, Role, token};
use crate::lab::own_requests;
use crate::launch::{Admitted, RunHandle};
use crate::record::{
    CaseRef, CaseStatus, ExecutionId, Kind, Mode, ModeChoice, Params, Requester, RunMode, RunRecord, Status, TargetKey,
    TestType,
};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::{ALL_SCOPES, Registry};
use crate::run_plan::{MAX_ROUNDS, RunOptions, RunRequest};
use crate::store::Store;
use crate::store::index::{Index, RunFilter, RunRow};
use crate::{host, text};

const DEFAULT_ROUNDS: u32 = 5;

pub fn run_test_pytest(service: &Service, call: &Call, args: PytestArgs) -> Result<Execution> {
    let mode = args.fixture_mode.and_then(ModeChoice::explicit);
    let request = RunRequest::full(&args.test_id, Some(TestType::TestId), mode, args.run.options());
    run(service, call, &service.registry()?, request, &args.run)
}

pub fn run_test_unittest(service: &Service, call: &Call, args: UnittestArgs) -> Result<Execution> {
    let scope = args.scope.as_deref().unwrap_or(ALL_SCOPES);
    run(
        service,
        call,
        &service.registry()?,
        RunRequest::full(scope, Some(TestType::Scope), None, args.run.options()),
        &args.run,
    )
}

pub fn rerun_failed(service: &Service, call: &Call, mut args: RerunArgs) -> Result<Execution> {
    let registry = service.registry()?;
    let earlier = run_to_repeat(&registry, args.execution_id)?;
    args.run.station = args.run.station.or_else(|| station_of(&registry, &earlier));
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
    let whole = RunRequest { params: earlier.about.params, ..whole };
    run(service, call, &registry, RunRequest { kind: Kind::Rerun, only: Some(only), ..whole }, &args.run)
}

pub fn flaky_check(service: &Service, call: &Call, args: FlakyArgs) -> Result<Execution> {
    let registry = service.registry()?;
    let rounds = args.runs.unwrap_or(DEFAULT_ROUNDS);
    if !(2..=MAX_ROUNDS).contains(&rounds) {
        return Err(Code::InvalidArgument.because(format!("`runs` must be from 2 to {MAX_ROUNDS}.")));
    }
    let target = registry.lookup(&args.test_id, None)?;
    let recorded = args.case_id.map(|case_id| recorded_case(&registry, &target, &case_id)).transpose()?;
    let (only, params) = recorded.unzip();
    let mode = args.fixture_mode.and_then(ModeChoice::explicit);
    let whole = RunRequest::full(
        &target.name,
        Some(target.test_type),
        mode,
        RunOptions { code: args.code.unwrap_or_default(), ..RunOptions::default() },
    );
    let request = RunRequest {
        kind: Kind::FlakyCheck,
        only: only.map(|case| vec![case]),
        rounds,
        params: params.unwrap_or_default(),
        ..whole
    };
    run(
        service,
        call,
        &registry,
        request,
        &RunArgs { params: args.params, wait_seconds: args.wait_seconds, station: args.station, ..RunArgs::default() },
    )
}

/// Plans, starts and waits: the path of every single run.
pub fn run(
    service: &Service,
    call: &Call,
    registry: &Registry,
    mut request: RunRequest,
    args: &RunArgs,
) -> Result<Execution> {
    request.params = request.params.overlaid(args.params.as_ref().unwrap_or(Params::NONE));
    let (limit, station) = (call.limit(args.wait_seconds)?, args.station.as_deref());
    service.answered.check(registry, station, std::slice::from_ref(&request))?.remove(0)?;
    let benches = std::cell::LazyCell::new(|| super::lab::open_benches(registry));
    let admitted = Admitted::new(registry, request.clone(), station, service.initiator(call))
        .map_err(|refusal| super::lab::point_to_bench(refusal, &request.target, || &benches))?;
    let mut run = admitted.start(registry, &service.launcher, |_| {})?;
    let reply = run_reply::of_state(&registry.store(), call.wait(&mut run, limit, || service.must_cancel(call))?, 0)?;
    if reply.status() == Status::Running {
        service.answered.add(registry, run.id(), station, Some(&request));
    }
    Ok(reply)
}

/// Where a run has to be repeated, if not here.
pub(super) fn station_of(registry: &Registry, earlier: &RunRecord) -> Option<String> {
    let is_at_the_bench =
        token(&earlier.station) == token(&host::station_name()) && Access::of(registry, Role::Caller).is_err();
    (earlier.test_request == Requester::Lab && !is_at_the_bench).then(|| earlier.station.clone())
}

pub(super) fn run_to_repeat(registry: &Registry, execution_id: Option<String>) -> Result<RunRecord> {
    let store = &registry.store();
    let id = execution_id.map_or_else(|| latest_own_run(registry), ExecutionId::try_from)?;
    if RunHandle::goes_on(registry, &id)? {
        return Err(Code::AlreadyRunning.because(format!("Run {id} has not ended. Wait for it with get_run first.")));
    }
    store.find(&id)
}

/// A colleague's run on a station is not to be repeated unasked.
fn latest_own_run(registry: &Registry) -> Result<ExecutionId> {
    let store = registry.store();
    let local = latest_local_runs(&store)?.into_iter().next().map(|(_, row)| row.execution_id);
    // Release 0.1 kept its requests after a local run, so the ids have to tell. One from the future tells nothing.
    let since = local.as_ref().filter(|local| local.time() < Some(chrono::Utc::now()));
    for id in own_requests::latest(&store).into_iter().filter(|id| since.is_none_or(|since| id > since)) {
        match RunHandle::goes_on(registry, &id) {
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
        "Run {} ({}) has no case that failed, had an error or did not run. Call run_test_{} for all of {}, or name \
         another execution_id{}.",
        earlier.execution_id,
        earlier.outcome,
        earlier.test_type,
        earlier.test_id,
        if others.is_empty() { others } else { format!(". These have such cases: {others}") }
    ))
}

/// The case as its latest run had it, with those parameters of that run that the target still has.
fn recorded_case(registry: &Registry, target: &TargetKey, case_id: &str) -> Result<(CaseRef, Params)> {
    let (store, declared) = (&registry.store(), registry.params_of(target));
    let row = Index::new(store).latest(target, &RunFilter { case_id: Some(case_id), ..RunFilter::default() })?;
    let record = row.map(|row| store.read(target, &row.execution_id)).transpose()?;
    let found = record.and_then(|mut record| {
        record.about.params.retain(|name, _| declared.contains_key(name.as_str()));
        Some((record.cases.iter().find(|case| case.id == case_id)?.into(), record.about.params))
    });
    found.ok_or_else(|| {
        Code::NotFound.because(format!(
            "No run of {} recorded a case `{}`. Take the id from a run's `failures`, or leave case_id out.",
            target.name,
            text::head(case_id, 200)
        ))
    })
}
