//! A campaign as it stands, and as it is stored once it has ended.

use std::collections::BTreeSet;
use std::fs;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::api::campaigns::{CampaignRun, Findings, Stage};
use crate::api::plans::PlanFindings;
use crate::api::runs::ShortRun;
use crate::files;
use crate::launch::RunState;
use crate::record::{ExecutionId, Outcome, SCHEMA_VERSION, Status};
use crate::refusal::{AtPath, Code, Result};
use crate::store::{DocumentFiles, Store};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Campaign {
    pub schema_version: u32,
    pub execution_id: ExecutionId,
    pub runs: Vec<CampaignRun>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub findings: Option<Findings>,
    /// Only a campaign with findings gets one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    #[serde(skip)]
    pub(super) activity: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Verdict(Status),
    /// Cancelled or interrupted before its strategy had finished.
    CalledOff(Outcome),
}

impl Campaign {
    pub(super) fn new(execution_id: ExecutionId, runs: Vec<CampaignRun>) -> Self {
        Self { schema_version: SCHEMA_VERSION, execution_id, runs, findings: None, ending: None, activity: None }
    }

    pub fn status(&self) -> Status {
        let worst = self.runs.iter().map(CampaignRun::status).max().unwrap_or(Status::Skip);
        match self.ending {
            _ if self.findings.is_none() || worst == Status::Running => worst,
            None => Status::Running,
            Some(Ending::Verdict(status)) => status,
            Some(Ending::CalledOff(outcome)) => outcome.status(),
        }
    }

    pub fn plan_findings(&self) -> Option<&PlanFindings> {
        if let Some(Findings::Plan(findings)) = &self.findings { Some(findings) } else { None }
    }

    /// Why a campaign with findings has no verdict.
    pub fn called_off(&self) -> Option<Outcome> {
        if let Some(Ending::CalledOff(outcome)) = self.ending { Some(outcome) } else { None }
    }

    /// Whether its runs have ended, and its strategy has yet to say what they come to.
    pub(super) fn awaits_verdict(&self) -> bool {
        self.findings.is_some() && self.ending.is_none() && self.runs.iter().all(|run| run.status() != Status::Running)
    }

    pub(super) fn read(store: &Store, id: &ExecutionId) -> Result<Option<Self>> {
        let path = store.campaign_file(id);
        path.exists().then(|| files::read_json(&path).at(&path)).transpose()
    }

    pub(super) fn write(&self, store: &Store) -> Result<()> {
        let path = store.campaign_file(&self.execution_id);
        files::write_json(&path, self).at(&path)
    }
}

/// Stored or not, oldest first.
pub fn all_ids(store: &Store) -> BTreeSet<ExecutionId> {
    let names = fs::read_dir(store.campaigns_dir()).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let stored = names.filter_map(|name| name.to_str()?.strip_suffix(".json")?.to_owned().try_into().ok());
    stored.chain(super::journal::ids(store)).collect()
}

/// Deletes the record and the document of each campaign that has no result left, and that began before `before` if that is given.
/// Those of a plan stay, since somebody may have signed them.
pub fn forget_pruned(store: &Store, before: Option<DateTime<Utc>>) {
    let is_old = |campaign: &Campaign| before.is_none_or(|before| campaign.execution_id.time() < Some(before));
    for path in fs::read_dir(store.campaigns_dir()).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let has_result = |run: &CampaignRun| {
            run.ended().is_some_and(|ended| store.files(&run.target, &ended.head.execution_id).result.exists())
        };
        let Ok(campaign) = files::read_json::<Campaign>(&path) else { continue };
        let is_plan = campaign.plan_findings().is_some_and(|findings| findings.criteria.plan.is_some());
        if !is_plan && is_old(&campaign) && !campaign.runs.iter().any(has_result) {
            let DocumentFiles { markdown, plots, docx, html } = store.document_files(&campaign.execution_id);
            let _ = fs::remove_dir_all(plots);
            [markdown, docx, html, path].iter().for_each(|file| drop(fs::remove_file(file)));
        }
    }
}

/// What a run has come to, unless it goes on. `if_lost` is the outcome of one whose result cannot be had.
pub(super) fn stage_of(id: &ExecutionId, state: Result<RunState>, if_lost: Outcome) -> Option<Stage> {
    let without_result = |outcome, message| Stage::WithoutResult { id: Some(id.clone()), outcome, message };
    Some(match state {
        Ok(RunState::Going(_)) => return None,
        Ok(RunState::Ended(record)) => Stage::Ended(ShortRun::of(&record).into()),
        Ok(RunState::Withdrawn(_)) => never_started(Outcome::Cancelled),
        // It may have started, so it cannot count as a mere refusal.
        Ok(RunState::Refused(refusal)) if matches!(refusal.code, Code::Unavailable | Code::NotFound) => {
            without_result(Outcome::EnvironmentError, refusal.message)
        }
        Ok(RunState::Refused(refusal)) => Stage::Refused(refusal),
        Err(refusal) => without_result(if_lost, refusal.message),
    })
}

pub(super) fn never_started(outcome: Outcome) -> Stage {
    let message = match outcome {
        Outcome::Cancelled => "It was cancelled before it started.",
        _ => "The server or terminal that ran the batch ended before this run started. Run it again.",
    };
    Stage::WithoutResult { id: None, outcome, message: message.into() }
}
