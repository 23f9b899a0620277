//! The replies about several runs that answer as one.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::cause::{CauseFindings, FixFindings, Inquiry};
use super::plans::PlanFindings;
use super::questions::OpenQuestion;
use super::runs::ShortRun;
use crate::record::{ExecutionId, Mode, Outcome, Params, ReportPaths, Status, TargetKey, TestType};
use crate::refusal::{Code, Refusal};
use crate::text;

const MESSAGE_BYTES: usize = 240;

/// What a campaign has found beyond its runs, with a variant for each kind that judges for itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Findings {
    Cause(Box<Inquiry<CauseFindings>>),
    Fix(Box<Inquiry<FixFindings>>),
    /// Also of `run_test_all`, once it has ended.
    Plan(Box<PlanFindings>),
}

/// One run of a campaign, as its journal and its stored record have it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CampaignRun {
    pub target: TargetKey,
    pub mode: Option<Mode>,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    pub state: Stage,
}

/// The aliases are the spellings in the first release's journals.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[serde(alias = "Pending")]
    Pending,
    #[serde(alias = "Accepted")]
    Accepted(ExecutionId),
    #[serde(alias = "Ended", deserialize_with = "with_or_without_status")]
    Ended(Box<ShortRun>),
    #[serde(alias = "WithoutResult")]
    WithoutResult { id: Option<ExecutionId>, outcome: Outcome, message: String },
    #[serde(alias = "Refused")]
    Refused(Refusal),
}

fn with_or_without_status<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<ShortRun>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum StoredForm {
        Alone(Box<ShortRun>),
        AfterStatus(serde::de::IgnoredAny, Box<ShortRun>),
    }
    let (StoredForm::Alone(run) | StoredForm::AfterStatus(_, run)) = StoredForm::deserialize(deserializer)?;
    Ok(run)
}

impl CampaignRun {
    pub fn status(&self) -> Status {
        match &self.state {
            Stage::Pending | Stage::Accepted(_) => Status::Running,
            Stage::Ended(run) => run.head.status,
            Stage::WithoutResult { outcome, .. } => outcome.status(),
            Stage::Refused(Refusal { code: Code::StorageError, .. }) => Status::Error,
            Stage::Refused(_) => Status::Skip,
        }
    }

    pub fn ended(&self) -> Option<&ShortRun> {
        if let Stage::Ended(run) = &self.state { Some(run) } else { None }
    }

    pub fn line(&self) -> RunLine<'_> {
        let (test_id, short) = (&self.target.name, |message| text::head(message, MESSAGE_BYTES));
        let (execution_id, outcome, message) = match &self.state {
            Stage::Pending => (None, Some(Outcome::Queued), None),
            Stage::Accepted(id) => (Some(id), None, None),
            Stage::WithoutResult { id, outcome, message } => (id.as_ref(), Some(*outcome), Some(short(message))),
            Stage::Ended(run) => return RunLine::Ended(run),
            Stage::Refused(Refusal { code, message, .. }) => {
                return RunLine::Refused { test_id, code: *code, message: short(message) };
            }
        };
        RunLine::NoResult {
            params: &self.params,
            test_id,
            fixture_mode: self.mode,
            status: self.status(),
            execution_id,
            outcome,
            message,
        }
    }
}

/// One run of a campaign, as a reply lists it.
#[derive(Serialize)]
#[serde(untagged)]
pub enum RunLine<'a> {
    Ended(&'a ShortRun),
    NoResult {
        test_id: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        fixture_mode: Option<Mode>,
        #[serde(skip_serializing_if = "Params::is_empty")]
        params: &'a Params,
        status: Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        execution_id: Option<&'a ExecutionId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        outcome: Option<Outcome>,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    },
    Refused {
        test_id: &'a str,
        code: Code,
        message: String,
    },
}

#[derive(Debug, Serialize)]
pub struct CampaignReply {
    pub execution_id: ExecutionId,
    pub status: Status,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsafe_equipment: Vec<String>,
    /// By status, or `refused`.
    pub counts: BTreeMap<&'static str, usize>,
    #[serde(flatten, serialize_with = "in_three_lists")]
    pub runs: Vec<CampaignRun>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<String>,
    /// The first one that is open, if several runs are asking.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<OpenQuestion>,
    pub next: &'static str,
    /// The one document.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reports: Option<ReportPaths>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// How many runs come before the first one here.
    #[serde(skip)]
    pub offset: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing_later: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more: Option<String>,
}

fn in_three_lists<S: Serializer>(runs: &[CampaignRun], serializer: S) -> Result<S::Ok, S::Error> {
    let lists = [Some(TestType::TestId), Some(TestType::Scope), None].map(|wanted| {
        let belongs =
            |run: &&CampaignRun| wanted == (!matches!(run.state, Stage::Refused(_))).then_some(run.target.test_type);
        (
            wanted.map_or("refused", TestType::as_str),
            runs.iter().filter(belongs).map(CampaignRun::line).collect::<Vec<_>>(),
        )
    });
    serializer.collect_map(lists)
}
