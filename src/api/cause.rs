//! `find_cause` and `verify_fix`: two inquiries into a failed run, each made of trials.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::questions::OpenQuestion;
use crate::record::advice::{Advice, NextStep, OperationNames};
use crate::record::{Artifact, ExecutionId, Mode, Outcome, Status};

#[derive(Debug, Deserialize, JsonSchema)]
pub struct CauseArgs {
    #[serde(flatten)]
    pub trials: TrialArgs,
    /// A commit. Default: the last pass
    pub good: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct TrialArgs {
    /// A failed run
    pub execution_id: String,
    /// Default 100
    pub max_runs: Option<u32>,
    pub wait_seconds: Option<f64>,
    pub station: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Inquiry<Found> {
    pub test_id: String,
    pub fixture_mode: Mode,
    pub failed_run: ExecutionId,
    #[serde(flatten)]
    pub found: Found,
    /// What the verdict rests on, or why there is no better one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// An estimate, with the trial that is under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trials_left: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_on_board: Option<Firmware>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What the latest trial on hardware ran.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Firmware {
    pub code: String,
    /// Code that a later trial built and did not test. The board has that, if `prepare` flashes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub built_later: Option<String>,
    pub is_todays: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Artifact>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub station: Option<String>,
}

impl std::fmt::Display for Firmware {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.code)?;
        self.built_later.iter().try_for_each(|code| write!(formatter, " (or {code}, if `prepare` flashes it)"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseVerdict {
    Found,
    NotReproduced,
    NotInCode,
    Inconclusive,
    Suspects,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixVerdict {
    Fixed,
    NotFixed,
    NotReproduced,
    Inconclusive,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CauseFindings {
    /// Null until the search has ended.
    pub verdict: Option<CauseVerdict>,
    /// Also null for uncommitted edits.
    pub commit: Option<String>,
    /// The first line of the commit's message.
    pub subject: Option<String>,
    /// The failing code without `hunks` passed.
    pub confirmed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hunks: Vec<Hunk>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hunks_total: Option<usize>,
    /// Those that may still be the first bad one, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<Candidate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commits_total: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<Suspect>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hunk {
    pub path: String,
    /// The first changed line, as the first bad commit numbers it.
    pub line: usize,
    pub diff: String,
}

/// Both are null for uncommitted edits.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Candidate {
    pub commit: Option<String>,
    pub subject: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Suspect {
    pub location: String,
    pub code: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FixFindings {
    /// Null until the trials have ended.
    pub verdict: Option<FixVerdict>,
    pub before: Side,
    pub after: Side,
}

/// The trials of the old code, or of today's.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Side {
    pub runs: u32,
    pub failures: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Artifact>,
    /// The latest trial that failed, or else the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution_id: Option<ExecutionId>,
}

/// What follows from the findings of an inquiry that has ended.
pub trait Conclusion {
    fn status(&self) -> Status;

    fn next_step(&self, names: &OperationNames) -> String;
}

impl Conclusion for CauseFindings {
    fn status(&self) -> Status {
        if matches!(self.verdict, Some(CauseVerdict::Found | CauseVerdict::Suspects)) {
            Status::Fail
        } else {
            Status::Skip
        }
    }

    fn next_step(&self, OperationNames { verify, .. }: &OperationNames) -> String {
        let prove = format!("Then {verify} with the id of the failed run proves the fix.");
        match self.verdict {
            Some(CauseVerdict::Found) => format!("Fix what `hunks` shows. {prove}"),
            Some(CauseVerdict::Suspects) if !self.suspects.is_empty() => {
                format!("Read `suspects` from the top, and fix the cause. {prove}")
            }
            Some(CauseVerdict::Suspects) => "Name a commit that passed as `good`, and search again.".into(),
            Some(CauseVerdict::NotInCode) => {
                "Check the bench, the environment and the latest edits of the test.".into()
            }
            Some(CauseVerdict::NotReproduced) => "Run the target again. If it fails, search from that run.".into(),
            Some(CauseVerdict::Inconclusive) | None => "`message` says what stopped the search.".into(),
        }
    }
}

impl Conclusion for FixFindings {
    fn status(&self) -> Status {
        match self.verdict {
            Some(FixVerdict::Fixed) => Status::Pass,
            Some(FixVerdict::NotFixed) => Status::Fail,
            _ => Status::Skip,
        }
    }

    fn next_step(&self, OperationNames { diagnose, .. }: &OperationNames) -> String {
        match self.verdict {
            Some(FixVerdict::Fixed) => "Run the whole target, to see that the fix broke nothing else.".into(),
            Some(FixVerdict::NotFixed) => {
                format!("{diagnose} with the execution_id in `after` shows how it fails now.")
            }
            Some(FixVerdict::NotReproduced) => {
                "Do not call this a fix. Look at what changed in the test or the bench.".into()
            }
            Some(FixVerdict::Inconclusive) | None => "The fix is not proved. `message` says why.".into(),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct InquiryReply<Found> {
    pub execution_id: ExecutionId,
    pub status: Status,
    /// Only if it was cancelled or interrupted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsafe_equipment: Vec<String>,
    #[serde(flatten)]
    pub inquiry: Inquiry<Found>,
    pub runs: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<OpenQuestion>,
    pub next: String,
}

impl<Found: Conclusion> InquiryReply<Found> {
    pub fn next_step(&self, names: &OperationNames) -> String {
        let step = match (self.status, self.outcome) {
            (Status::Running, _) => {
                let asking = self.question.as_ref().map(|question| NextStep::AskPerson(question.execution_id.clone()));
                return Advice::from(asking.unwrap_or(NextStep::WaitForStation)).in_words(names);
            }
            (_, Some(_)) => "It was stopped before it had a verdict. Start it again.".into(),
            _ => self.inquiry.found.next_step(names),
        };
        match self.inquiry.left_on_board.as_ref().filter(|firmware| !firmware.is_todays) {
            Some(firmware) => {
                format!(
                    "{step} The board was last given {firmware}. A run of {} puts yours back.",
                    self.inquiry.test_id
                )
            }
            None => step,
        }
    }
}
