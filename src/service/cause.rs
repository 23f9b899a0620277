//! `find_cause` and `verify_fix`.

use super::campaigns::wait_for_own;
use super::runs::{run_to_repeat, station_of};
use super::{Call, Service};
use crate::api::cause::{CauseArgs, Conclusion, Inquiry, InquiryReply, TrialArgs};
use crate::api::execution::Execution;
use crate::api::questions::OpenQuestion;
use crate::campaign::script::Script;
use crate::campaign::{self, Campaign, CampaignHandle};
use crate::cause::CauseRequest;
use crate::record::advice::TOOL_NAMES;
use crate::record::{ExecutionId, Kind, Mode, RunMode, RunRecord, Status};
use crate::refusal::{Code, Result};
use crate::store::index::{Index, RunFilter, RunRow};

const DEFAULT_MAX_RUNS: u32 = 100;
const HIGHEST_MAX_RUNS: u32 = 1000;

pub fn find_cause(service: &Service, call: &Call, args: CauseArgs) -> Result<Execution> {
    inquire(service, call, args.trials, "cause", |question| question.find_cause(args.good.as_deref()))
}

pub fn verify_fix(service: &Service, call: &Call, args: TrialArgs) -> Result<Execution> {
    inquire(service, call, args, "verify", CauseRequest::verify_fix)
}

fn inquire(
    service: &Service,
    call: &Call,
    args: TrialArgs,
    kind: &str,
    script_for: impl FnOnce(CauseRequest) -> Result<Script>,
) -> Result<Execution> {
    let (registry, limit) = (service.registry()?, call.limit(args.wait_seconds)?);
    let max_runs = args.max_runs.unwrap_or(DEFAULT_MAX_RUNS);
    if !(1..=HIGHEST_MAX_RUNS).contains(&max_runs) {
        return Err(Code::InvalidArgument.because(format!("`max_runs` must be from 1 to {HIGHEST_MAX_RUNS}.")));
    }
    if CampaignHandle::open(&registry, &ExecutionId::try_from(args.execution_id.clone())?)?.is_some() {
        let message = format!("{} stands for several runs. Give the id of one run that failed.", args.execution_id);
        return Err(Code::InvalidArgument.because(message));
    }
    let failed = run_to_repeat(&registry, Some(args.execution_id))?;
    let (mode, station) = (mode_of_trials(&failed)?, args.station.or_else(|| station_of(&registry, &failed)));
    let initiator = service.initiator(call);
    let question =
        CauseRequest { registry: registry.clone(), failed, mode, station: station.clone(), max_runs, initiator };
    service.answered.check(&registry, station.as_deref(), &[question.request()])?.remove(0)?;
    let id = ExecutionId::for_campaign(kind);
    campaign::start(&registry, &service.launcher, id.clone(), Vec::new(), script_for(question)?)?;
    wait_for_own(service, call, &registry, &id, station.as_deref(), limit)
}

pub fn latest_failure(service: &Service) -> Result<String> {
    let index = Index::new(&service.registry()?.store());
    let latest = |status| {
        let own = RunFilter { without_imports: true, without_other_code: true, ..RunFilter::default() };
        index.latest_of_each(None, &RunFilter { status: Some(status), ..own })
    };
    let runs = latest(Status::Fail)?.into_iter().chain(latest(Status::Error)?).map(|(_, run)| run);
    let run = runs.filter(|run| !run.outcome.was_called_off()).max_by_key(RunRow::position);
    run.map(|run| run.execution_id.to_string())
        .ok_or_else(|| Code::NotFound.because("No run has failed yet. Start with `test-envs run NAME`."))
}

/// Refuses a run that shows no failure of the code.
fn mode_of_trials(failed: &RunRecord) -> Result<Mode> {
    let RunRecord { execution_id: id, test_id, outcome, .. } = failed;
    let has_failed = !failed.failures.is_empty() || failed.status > Status::Skip;
    let cause = if failed.kind == Kind::Import {
        "is an import".into()
    } else if !has_failed || outcome.was_called_off() && failed.summary.failed == 0 {
        format!("did not fail: it ended as {outcome}")
    } else {
        return Ok(if failed.fixture_mode == RunMode::Hil { Mode::Hil } else { Mode::Mock });
    };
    Err(Code::InvalidArgument.because(format!("Run {id} {cause}. Give the id of a run of {test_id} that failed.")))
}

pub(super) fn reply<Found: Conclusion + Clone>(
    campaign: &Campaign,
    inquiry: &Inquiry<Found>,
    unsafe_equipment: Vec<String>,
    activity: Option<String>,
    question: Option<OpenQuestion>,
) -> Box<InquiryReply<Found>> {
    let status = campaign.status();
    let trials_left = inquiry.trials_left.filter(|_| status == Status::Running);
    let mut reply = InquiryReply {
        execution_id: campaign.execution_id.clone(),
        status,
        outcome: campaign.called_off(),
        unsafe_equipment,
        inquiry: Inquiry { trials_left, ..inquiry.clone() },
        runs: campaign.runs.len(),
        activity,
        question,
        next: String::new(),
    };
    reply.next = reply.next_step(&TOOL_NAMES);
    reply.into()
}
