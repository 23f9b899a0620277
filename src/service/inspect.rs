//! Looking at a run or a campaign, and stopping it.

use super::{Call, Service, run_reply};
use crate::api;
use crate::api::execution::Execution;
use crate::api::run_requests::{CancelArgs, GetRunArgs, LogArgs};
use crate::api::runs::LogPage;
use crate::campaign::{CampaignHandle, CampaignState};
use crate::launch::{RunHandle, RunState, WaitLimit, log};
use crate::record::ExecutionId;
use crate::refusal::Result;
use crate::registry::Registry;
use crate::run::live;

pub fn get_run(service: &Service, call: &Call, args: GetRunArgs) -> Result<Execution> {
    let registry = service.registry()?;
    let (limit, offset) = (call.limit(args.wait_seconds)?, api::offset(args.cursor.as_deref())?);
    let (store, id) = (registry.store(), ExecutionId::try_from(args.execution_id)?);
    if let Some(mut campaign) = CampaignHandle::open(&registry, &id)?.filter(|_| args.case_id.is_none()) {
        return campaign_in_reach(call.wait(&mut campaign, limit, || false)?, offset);
    }
    match (call.wait(&mut RunHandle::open(&registry, &id), limit, || false)?, args.case_id) {
        (RunState::Ended(record), Some(case_id)) => {
            Ok(Execution::Case(run_reply::of_case(&store, &record, &case_id)?.into()))
        }
        (state, _) => run_reply::of_state(&store, state, offset),
    }
}

pub fn wait_for_run(
    service: &Service,
    call: &Call,
    execution_id: String,
    wait_seconds: Option<f64>,
) -> Result<Execution> {
    get_run(service, call, GetRunArgs { execution_id, wait_seconds, ..GetRunArgs::default() })
}

pub fn get_run_log(service: &Service, call: &Call, args: LogArgs) -> Result<LogPage> {
    log::page(&service.registry()?, &args, call.page_bytes)
}

pub fn cancel_run(service: &Service, call: &Call, args: CancelArgs) -> Result<Execution> {
    let id = ExecutionId::try_from(args.execution_id);
    let registry = service.registry().or_else(|invalid| {
        service
            .stand_in_registry()
            .filter(|registry| id.as_ref().is_ok_and(|id| may_go_on(registry, id)))
            .ok_or(invalid)
    })?;
    let id = id?;
    if let Some(mut campaign) = CampaignHandle::open(&registry, &id)? {
        return campaign_in_reach(call.wait(&mut campaign, WaitLimit::NONE, || true)?, 0);
    }
    match call.wait(&mut RunHandle::open(&registry, &id), WaitLimit::NONE, || true)? {
        RunState::Going(reply) => reply.not_cancelled.clone().map_or(Ok(Execution::Unfinished(reply)), Err),
        state => run_reply::of_state(&registry.store(), state, 0),
    }
}

fn may_go_on(registry: &Registry, id: &ExecutionId) -> bool {
    let is_in_the_lab = registry.file.lab.is_some() && RunHandle::open(registry, id).is_remote();
    live::is_alive(&registry.store(), id)
        || matches!(CampaignHandle::open(registry, id), Ok(Some(_)))
        || is_in_the_lab && registry.store().target_of(id).is_none()
}

fn campaign_in_reach(state: CampaignState, offset: usize) -> Result<Execution> {
    state.out_of_reach.clone().map_or_else(|| Ok(run_reply::of_campaign(state, offset)), Err)
}
