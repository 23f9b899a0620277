//! The operations that start several runs and answer them as one.

use std::collections::VecDeque;

use super::{Call, Service, run_reply};
use crate::api::campaigns::{CampaignRun, Stage};
use crate::api::execution::Execution;
use crate::api::plans::PlanFindings;
use crate::api::run_requests::AllArgs;
use crate::campaign::all::All;
use crate::campaign::{self, CampaignHandle};
use crate::launch::{self, Admitted, WaitLimit};
use crate::record::{ExecutionId, ModeChoice, Params, Status, TestType};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::{ALL_SCOPES, Registry};
use crate::requirements::Criteria;
use crate::run_plan::RunRequest;

pub fn run_test_all(service: &Service, call: &Call, args: AllArgs) -> Result<Execution> {
    let (registry, limit, station) =
        (service.registry()?, call.limit(args.run.wait_seconds)?, args.run.station.as_deref());
    let mut targets = match &args.pytest_test_id {
        Some(name) => vec![registry.lookup(name, Some(TestType::TestId))?],
        None => registry.targets_of(TestType::TestId).map(|target| target.key()).collect(),
    };
    let scope = args.unittest_scope.as_deref().unwrap_or(ALL_SCOPES);
    if !registry.file.unittest.is_empty() || !scope.eq_ignore_ascii_case(ALL_SCOPES) {
        targets.push(registry.lookup(scope, Some(TestType::Scope))?);
    }
    if args.run.timeout_seconds == Some(0) {
        return Err(Code::InvalidArgument.because("timeout_seconds must be at least 1."));
    }
    station.map(|station| launch::check_station(&registry, station)).transpose()?;

    let shares = registry.share_params(args.run.params.as_ref().unwrap_or(Params::NONE), &targets)?;
    let requests = targets.iter().zip(shares).map(|(target, params)| {
        let mode = args.fixture_mode.and_then(ModeChoice::explicit).filter(|_| target.test_type == TestType::TestId);
        RunRequest { params, ..RunRequest::full(&target.name, Some(target.test_type), mode, args.run.options()) }
    });
    let requests: Vec<_> = requests.collect();
    let repeats = service.answered.check(&registry, station, &requests)?;
    let (mut runs, mut admitted) = (Vec::new(), VecDeque::new());
    let benches = std::cell::LazyCell::new(|| super::lab::open_benches(&registry));
    for ((target, request), repeat) in targets.into_iter().zip(requests).zip(repeats) {
        let (mode, params) = (request.mode, request.params.clone());
        let run = repeat.and_then(|()| Admitted::new(&registry, request, station, service.initiator(call)));
        runs.push(match run.map_err(|refusal| super::lab::point_to_bench(refusal, &target.name, || &benches)) {
            Ok(run) => {
                let mode = run.mode();
                admitted.push_back((runs.len(), run));
                CampaignRun { target, mode, params, state: Stage::Pending }
            }
            Err(refusal) => CampaignRun { target, mode, params, state: Stage::Refused(refusal) },
        });
    }
    let id = ExecutionId::for_campaign("all");
    let findings = PlanFindings {
        criteria: Criteria::of_targets(&registry, runs.iter().map(|run| &run.target)),
        requested_by: Some(service.initiator(call).by.to_string()),
        ..PlanFindings::default()
    };
    let all = All { waiting: admitted, store: registry.store(), findings, options: args.run.options() };
    campaign::start(&registry, &service.launcher, id.clone(), runs, all)?;
    wait_for_own(service, call, &registry, &id, station, limit)
}

/// For the call that started the campaign: giving up on the call cancels it.
pub(super) fn wait_for_own(
    service: &Service,
    call: &Call,
    registry: &Registry,
    id: &ExecutionId,
    station: Option<&str>,
    limit: WaitLimit,
) -> Result<Execution> {
    let handle = CampaignHandle::open(registry, id)?;
    let mut handle = handle.ok_or_else(|| Refusal::storage(&registry.store().dir(), "it is unreadable"))?;
    let reply = run_reply::of_campaign(call.wait(&mut handle, limit, || service.must_cancel(call))?, 0);
    if reply.status() == Status::Running {
        service.answered.add(registry, id, station, None);
    }
    Ok(reply)
}
