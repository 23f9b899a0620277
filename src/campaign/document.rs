//! From a campaign to its one document.

use chrono::Local;

use super::Campaign;
use crate::api::campaigns::{CampaignRun, Stage};
use crate::api::plans::PlanFindings;
use crate::record::{Artifact, Git, Outcome, PandocFormat, RunMode, Status};
use crate::report::document::{Document, Entry, Heading};
use crate::requirements::PlanOutcome;
use crate::store::Store;

/// Judges the runs, writes the document, and notes both in `findings`. Returns the status.
pub(super) fn conclude(
    store: &Store,
    campaign: &Campaign,
    findings: &mut PlanFindings,
    (markdown, pandoc): (bool, PandocFormat),
    late_change: impl FnOnce(Option<&Git>, &[Artifact]) -> Option<String>,
) -> Status {
    findings.judged_on = Some(Local::now().date_naive());
    let mut change = None;
    let document = build(store, campaign, findings, |last_run, artifacts| {
        change = late_change(last_run, artifacts);
        change.clone()
    });
    let (written, status, verdict) = (document.write(markdown, pandoc), document.status, document.verdict);
    (findings.reports, findings.report_warnings) = written;
    (findings.verdict, findings.late_change) = (Some(verdict), change);
    status
}

/// The document of a campaign that has ended, as it was judged then.
pub fn document_of<'a>(store: &'a Store, campaign: &'a Campaign, findings: &'a PlanFindings) -> Document<'a> {
    build(store, campaign, findings, |_, _| findings.late_change.clone())
}

fn build<'a>(
    store: &'a Store,
    campaign: &'a Campaign,
    findings: &'a PlanFindings,
    late_change: impl FnOnce(Option<&Git>, &[Artifact]) -> Option<String>,
) -> Document<'a> {
    let heading = Heading {
        id: &campaign.execution_id,
        criteria: &findings.criteria,
        judged_on: findings.judged_on.unwrap_or_else(|| Local::now().date_naive()),
        requested_by: findings.requested_by.as_deref(),
        resumes: findings.resumes.as_ref(),
        repeated: &findings.repeated,
    };
    let mut document = Document::of(store, heading, campaign.runs.iter().map(entry), late_change);
    document.verdict.warnings.extend(findings.warnings.iter().cloned());
    if let Some(outcome) = campaign.called_off() {
        (document.status, document.verdict.outcome) = (outcome.status(), PlanOutcome::Plain(outcome));
    } else if findings.criteria.plan.is_none() {
        document.status = campaign.runs.iter().map(CampaignRun::status).max().unwrap_or(Status::Skip);
    }
    document
}

fn entry(run: &CampaignRun) -> Entry<'_> {
    let result = match &run.state {
        Stage::Ended(ended) => Ok(&ended.head.execution_id),
        Stage::WithoutResult { outcome, message, .. } => Err((*outcome, message.as_str())),
        Stage::Refused(refusal) if run.status() == Status::Error => Err((Outcome::EnvironmentError, &*refusal.message)),
        Stage::Refused(refusal) => Err((Outcome::Incomplete, &*refusal.message)),
        Stage::Pending | Stage::Accepted(_) => Err((Outcome::Interrupted, "It has not ended.")),
    };
    Entry { target: &run.target, mode: run.mode.map_or(RunMode::Unknown, Into::into), params: &run.params, result }
}
