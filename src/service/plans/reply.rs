//! From a plan's campaign to its reply.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use crate::api::campaigns::{CampaignReply, CampaignRun, Stage};
use crate::api::plans::{PlanFindings, PlanReply};
use crate::record::{ABOUT_WEAKENED, Outcome, Status};
use crate::requirements::{DroppedTarget, PlanOutcome};

/// More than these do not fit on a page, and then the worst come first.
const REQUIREMENTS_IN_ORDER: usize = 50;
const MAX_WEAKENED: usize = 20;

/// `all` has every run. `offset` counts the requirements and then the runs.
pub fn of(all: CampaignReply, findings: PlanFindings, called_off: Option<Outcome>, offset: usize) -> PlanReply {
    let is_running = all.status == Status::Running;
    let verdict = findings.verdict.filter(|_| !is_running);
    let outcome = match (called_off, &verdict) {
        (None, Some(verdict)) => verdict.outcome,
        _ => PlanOutcome::Plain(called_off.filter(|_| !is_running).unwrap_or(Outcome::Running)),
    };
    let (mut requirements, warnings) =
        verdict.map_or((Vec::new(), findings.warnings), |it| (it.requirements, it.warnings));
    if requirements.len() > REQUIREMENTS_IN_ORDER {
        requirements.sort_by_key(|requirement| std::cmp::Reverse(requirement.status));
    }
    let mut requirement_counts = BTreeMap::new();
    requirements.iter().for_each(|requirement| *requirement_counts.entry(requirement.status).or_default() += 1);
    let weakened = all.runs.iter().filter_map(CampaignRun::ended).flat_map(|run| &run.head.weakened);
    let dropped = findings.criteria.dropped.iter().map(DroppedTarget::as_weakening);
    let weakened: IndexSet<_> = dropped.chain(weakened.cloned()).collect();
    let has_unfinished = all.runs.iter().any(|run| !matches!(run.state, Stage::Ended(_)));
    PlanReply {
        next: match outcome {
            _ if is_running => all.next,
            _ if !all.unsafe_equipment.is_empty() => {
                "A person must make `unsafe_equipment` safe. Then `resume` with this execution_id runs the rest."
            }
            _ if has_unfinished || called_off.is_some() => "`resume` with this execution_id runs what is left.",
            PlanOutcome::MixedEvidence => {
                "Run the plan again, and let nothing change the code or its artifacts meanwhile."
            }
            _ if all.status < Status::Fail && !weakened.is_empty() => ABOUT_WEAKENED.trim_end(),
            PlanOutcome::Waived | PlanOutcome::Plain(Outcome::Passed) => "",
            PlanOutcome::Plain(Outcome::Incomplete) => "The document in `reports` says which evidence is missing.",
            PlanOutcome::Plain(_) => {
                "get_run with a run's execution_id shows its failures. `reports` has the document."
            }
        },
        execution_id: all.execution_id,
        plan: findings.criteria.plan.unwrap_or_default(),
        status: all.status,
        outcome,
        unsafe_equipment: all.unsafe_equipment,
        resumes: findings.resumes,
        counts: all.counts,
        requirement_counts,
        runs: all.runs.into_iter().skip(offset.saturating_sub(requirements.len())).collect(),
        requirements: requirements.into_iter().skip(offset).collect(),
        weakened_total: Some(weakened.len()).filter(|total| *total > MAX_WEAKENED),
        weakened: weakened.into_iter().take(MAX_WEAKENED).collect(),
        warnings: findings.report_warnings.into_iter().chain(warnings).collect(),
        activity: all.activity,
        question: all.question,
        result_path: (!is_running).then_some(findings.result_path),
        reports: findings.reports,
        offset,
        failing_later: Vec::new(),
        next_cursor: None,
        more: None,
    }
}
