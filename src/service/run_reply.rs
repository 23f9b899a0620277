//! From a result or a campaign to its reply.

use std::collections::{BTreeMap, BTreeSet};

use super::cause;
use crate::api::campaigns::{CampaignReply, Findings, Stage};
use crate::api::cases::{CaseInFull, CaseReply, LaterFault};
use crate::api::execution::Execution;
use crate::api::runs::{CollectionError, CutLists, RunHead, RunReply, ShortRun, ShownFailure, ShownGroup, SlowCase};
use crate::campaign::CampaignState;
use crate::launch::RunState;
use crate::record::advice::Advice;
use crate::record::{Case, Drift, Fault, RunRecord, Status, groups};
use crate::refusal::{Code, Result};
use crate::run::log;
use crate::store::Store;
use crate::text;

const SLOWEST: usize = 3;
const OUTPUT_BYTES: usize = 2000;
const TRACEBACK_BYTES: usize = 3000;

pub fn of(store: &Store, record: &RunRecord) -> RunReply {
    from_failure(store, record, 0)
}

/// `offset` is the first failure to show.
pub fn of_state(store: &Store, state: RunState, offset: usize) -> Result<Execution> {
    match state {
        RunState::Ended(record) => Ok(Execution::Ended(from_failure(store, &record, offset).into())),
        RunState::Going(reply) | RunState::Withdrawn(reply) => Ok(Execution::Unfinished(reply)),
        RunState::Refused(refusal) => Err(refusal),
    }
}

fn from_failure(store: &Store, record: &RunRecord, offset: usize) -> RunReply {
    let notes = store.notes(&record.target()).unwrap_or_default();
    let failures = record.failures.iter().skip(offset).map(|failure| ShownFailure {
        failure: failure.clone(),
        note: notes.cases.get(&failure.id).map(|note| text::head(&note.text, 300)),
    });
    let groups = groups::of(&record.failures);
    let is_grouped = offset == 0 && groups.iter().any(|group| group.case_ids.len() > 1);
    let groups = groups.into_iter().filter(|_| is_grouped).map(|group| ShownGroup {
        count: group.case_ids.len(),
        message: text::head(text::first_line(&group.message), 200),
        example: text::head(&group.case_ids[0], 200),
        location: group.location,
    });
    let collection_errors = record.collection_errors.iter().cloned();
    let mut slow: Vec<_> = record.cases.iter().filter(|case| case.duration_seconds >= 0.01 && offset == 0).collect();
    slow.sort_by(|a, b| b.duration_seconds.total_cmp(&a.duration_seconds));
    let slowest = slow.iter().take(SLOWEST).map(|case| SlowCase {
        id: text::head(&case.id, 150),
        duration_seconds: (case.duration_seconds * 1000.0).round() / 1000.0,
    });
    RunReply {
        head: RunHead::of(record),
        harness_changed: record.harness_changed.clone(),
        exit_code: record.exit_code,
        station: record.station.clone(),
        test_request: record.test_request,
        requested_by: record.requested_by.clone(),
        allowed_by: record.allowed_by.clone(),
        flaky_check: record.flaky_check.clone(),
        failures: failures.collect(),
        groups: groups.collect(),
        firmware_frames: record.firmware_frames.clone(),
        files: record.files().into_iter().map(|file| file.name).collect(),
        collection_errors: collection_errors
            .map(|Fault { message, location, frames, .. }| CollectionError { message, location, frames })
            .collect(),
        fixed: record.fixed.clone(),
        drift: record.drift.iter().filter(|_| offset == 0).map(Drift::shortened).collect(),
        warnings: record.warnings.clone(),
        slowest: slowest.collect(),
        coverage: record.coverage.clone(),
        note: notes.target.as_ref().map(|note| text::head(&note.text, 400)),
        output_tail: record.output_tail.clone(),
        next: Advice::stored_in(record),
        result_path: record.result_path.clone(),
        reports: store.existing_reports(record),
        offset,
        cut: CutLists::default(),
    }
}

pub fn of_case(store: &Store, record: &RunRecord, case_id: &str) -> Result<CaseReply> {
    // A reply may have had to cut a very long id.
    let is_cut_from = |case: &&Case| case_id.strip_suffix('…').is_some_and(|start| case.id.starts_with(start));
    let case = record.cases.iter().find(|case| case.id == case_id).or_else(|| record.cases.iter().find(is_cut_from));
    let case = case.cloned().ok_or_else(|| {
        Code::NotFound.because(format!(
            "Run {} has no case `{}`.{} Its `failures` and its result file list the ids.",
            record.execution_id,
            text::head(case_id, 200),
            text::did_you_mean(case_id, record.cases.iter().map(|case| case.id.as_str()).filter(|id| id.len() < 300)),
        ))
    })?;
    // The run's message is that of its first failure, which may be another case.
    Ok(CaseReply { run: ShortRun { message: None, ..ShortRun::of(record) }, case: in_full(store, record, case) })
}

fn in_full(store: &Store, record: &RunRecord, mut case: Case) -> CaseInFull {
    let mut faults = case.faults.into_iter();
    let fault = faults.next().unwrap_or_default();
    let from_log =
        || Some(log::Reader::sealed(&store.files_of(record).log).tail_of(case.log_range?, OUTPUT_BYTES as u64));
    let frames = fault.frames.into_iter().rev().filter(|frame| !frame.locals.is_empty());
    case.measurements.sort_by_key(|measurement| measurement.passed);
    case.measurements.truncate(100);
    let failure = record.failures.iter().find(|failure| failure.id == case.id);
    CaseInFull {
        status: case.status,
        duration_seconds: case.duration_seconds,
        flaky: case.flaky,
        history: failure.map(|failure| failure.history),
        firmware_frames: failure.map(|failure| failure.firmware_frames.clone()).unwrap_or_default(),
        reason: case.reason,
        note: store.notes(&record.target()).ok().and_then(|mut notes| Some(notes.cases.remove(&case.id)?.text)),
        phase: fault.phase,
        message: fault.message,
        location: fault.location,
        traceback: text::tail(&fault.traceback, TRACEBACK_BYTES),
        locals: frames
            .map(|frame| (format!("{} ({}:{})", frame.function, frame.path, frame.line), frame.locals))
            .collect(),
        later_faults: faults
            .map(|Fault { phase, message, location, .. }| LaterFault {
                phase,
                message: text::head(&message, 500),
                location,
            })
            .collect(),
        output: text::tail(&case.output.or_else(from_log).unwrap_or_default(), OUTPUT_BYTES),
        attempts: case.attempts,
        answers: case.answers,
        verifies: case.verifies,
        measurements: case.measurements,
        metrics: case.metrics,
        statistics: case.statistics,
        attachments: case.attachments,
        id: case.id,
    }
}

/// `offset` is the first run to show.
pub fn of_campaign(
    CampaignState { campaign, activity, question, out_of_reach }: CampaignState,
    offset: usize,
) -> Execution {
    let (status, mut counts) = (campaign.status(), BTreeMap::new());
    for run in &campaign.runs {
        let word = if matches!(run.state, Stage::Refused(_)) { "refused" } else { run.status().as_str() };
        *counts.entry(word).or_default() += 1;
    }
    let left_unsafe = campaign.runs.iter().filter_map(|run| run.ended()).flat_map(|run| &run.head.unsafe_equipment);
    let activity = out_of_reach.map(|cause| cause.message).or(activity).filter(|_| status == Status::Running);
    let activity = activity.map(|activity| text::head(&activity, 400));
    let unsafe_equipment = left_unsafe.cloned().collect::<BTreeSet<_>>().into_iter().collect();
    if let Some(Findings::Cause(inquiry)) = &campaign.findings {
        return Execution::Cause(cause::reply(&campaign, inquiry, unsafe_equipment, activity, question));
    } else if let Some(Findings::Fix(inquiry)) = &campaign.findings {
        return Execution::Fix(cause::reply(&campaign, inquiry, unsafe_equipment, activity, question));
    }
    let (called_off, findings) = (campaign.called_off(), campaign.plan_findings().cloned());
    let is_plan = findings.as_ref().is_some_and(|findings| findings.criteria.plan.is_some());
    let reply = CampaignReply {
        reports: findings.as_ref().map(|findings| findings.reports.clone()),
        warnings: findings.iter().flat_map(|it| &it.report_warnings).map(|it| text::head(it, 250)).take(2).collect(),
        execution_id: campaign.execution_id,
        status,
        unsafe_equipment,
        counts,
        activity,
        next: match status {
            Status::Running if question.is_some() => {
                "A person must answer `question`, with `test-envs answer EXECUTION_ID VALUE`. No tool can, so pass it \
                 on. Then call get_run with this execution_id."
            }
            Status::Running => "Call get_run with this execution_id to wait for all of them; cancel_run stops them.",
            _ if campaign.runs.is_empty() => "The registry has no targets. Add some, or run `test-envs init`.",
            Status::Pass => "",
            _ => "get_run with a run's execution_id shows its failures. `refused` says what did not start, and why.",
        },
        runs: campaign.runs.into_iter().skip(if is_plan { 0 } else { offset }).collect(),
        offset,
        question,
        failing_later: None,
        next_cursor: None,
        more: None,
    };
    match findings.filter(|_| is_plan) {
        Some(findings) => Execution::Plan(super::plans::reply::of(reply, findings, called_off, offset).into()),
        None => Execution::Campaign(reply.into()),
    }
}
