//! The `next` of a run: what to do about its outcome, in the names of tools or of commands.

use serde::{Serialize, Serializer};

use super::{CaseStatus, FlakyVerdict, Kind, Outcome, RunRecord};
use crate::text;

/// What a reader calls the operations that advice leads to.
pub struct OperationNames {
    pub show_case: &'static str,
    pub log: &'static str,
    pub diagnose: &'static str,
    pub cancel: &'static str,
    /// With its verb, within a sentence.
    pub rerun: &'static str,
    /// With its verb, at the start of a sentence.
    pub wait: &'static str,
}

/// The names in a stored result.
pub const TOOL_NAMES: OperationNames = OperationNames {
    show_case: "get_run with a case_id",
    log: "get_run_log",
    diagnose: "diagnose_failure",
    cancel: "cancel_run",
    rerun: "call rerun_failed",
    wait: "Call get_run with this execution_id",
};

#[derive(Debug, Clone, Default)]
pub struct Advice {
    /// What the run says of itself, before the step.
    remarks: String,
    step: NextStep,
}

#[derive(Debug, Clone, Default)]
pub enum NextStep {
    Nothing,
    #[default]
    Wait,
    WaitForStation,
    Withdrawn,
    FindFlakiness,
    FixHang,
    RunAgain,
    FixCollection,
    ReadLastOutput,
    ReadWhyAborted,
    ReadLog,
    ShowFailure,
    FixFailure,
    CheckSelection {
        target: String,
    },
    NothingPassed {
        reason: Option<String>,
    },
    FixSkips {
        target: String,
        reason: Option<String>,
    },
    RunWhole {
        target: String,
        skipped: Option<String>,
    },
}

/// The `next` that a result stores.
pub fn next_step(record: &RunRecord) -> String {
    Advice::of(record).in_words(&TOOL_NAMES)
}

pub fn pass_on(variable: &str) -> String {
    format!("{variable} is set for the server but held back from tests: add it to pass_env in test_envs.toml.")
}

impl From<NextStep> for Advice {
    fn from(step: NextStep) -> Self {
        Self { remarks: String::new(), step }
    }
}

impl Serialize for Advice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.in_words(&TOOL_NAMES))
    }
}

impl Advice {
    pub fn of(record: &RunRecord) -> Self {
        let step = NextStep::after(record);
        let problems = record.problems.iter().filter(|_| !matches!(step, NextStep::FindFlakiness));
        let problems: Vec<_> = problems.map(|said| said.trim_end().trim_end_matches('.').to_owned() + ".").collect();
        let held_back = record.held_back.iter().map(|name| pass_on(name) + " ");
        Self { remarks: held_back.chain([text::head(&problems.join(" "), 1500)]).collect(), step }
    }

    /// A result may store other words, such as those of an earlier release. Those are then kept as they are.
    pub fn stored_in(record: &RunRecord) -> Self {
        Some(Self::of(record))
            .filter(|advice| advice.in_words(&TOOL_NAMES) == record.next)
            .unwrap_or_else(|| Self { remarks: record.next.clone(), step: NextStep::Nothing })
    }

    pub fn in_words(&self, names: &OperationNames) -> String {
        format!("{} {}", self.remarks.trim_end(), self.step.in_words(names)).trim().to_owned()
    }
}

impl NextStep {
    fn after(record: &RunRecord) -> Self {
        if record.flaky_check.as_ref().is_some_and(|check| check.verdict == FlakyVerdict::Flaky) {
            return Self::FindFlakiness;
        }
        let target = record.test_id.clone();
        let reason = || record.cases.iter().find_map(|case| Some(text::head(case.reason.as_deref()?, 200)));
        match record.outcome {
            Outcome::Timeout => Self::FixHang,
            Outcome::Cancelled | Outcome::Interrupted => Self::RunAgain,
            Outcome::CollectionError => Self::FixCollection,
            Outcome::Crashed => Self::ReadLastOutput,
            Outcome::Aborted => Self::ReadWhyAborted,
            Outcome::Failed | Outcome::Errored if record.failures.is_empty() => Self::ReadLog,
            Outcome::Failed | Outcome::Errored if record.kind == Kind::Import => Self::ShowFailure,
            Outcome::Failed | Outcome::Errored => Self::FixFailure,
            Outcome::NoTests => Self::CheckSelection { target },
            Outcome::AllSkipped => Self::NothingPassed { reason: reason() },
            Outcome::Incomplete => Self::FixSkips { target, reason: reason() },
            Outcome::Passed if record.kind == Kind::Rerun => {
                let skipped = record.cases.iter().find(|case| case.status != CaseStatus::Passed);
                Self::RunWhole { target, skipped: skipped.map(|case| text::head(&case.id, 200)) }
            }
            Outcome::EnvironmentError | Outcome::Passed | Outcome::Queued | Outcome::Running => Self::Nothing,
        }
    }

    fn in_words(&self, OperationNames { show_case, log, diagnose, cancel, rerun, wait }: &OperationNames) -> String {
        let first =
            |reason: &Option<String>| reason.as_ref().map_or(String::new(), |it| format!(" (first reason: {it})"));
        match self {
            Self::Nothing => String::new(),
            Self::Wait => format!("{wait} to wait for the verdict. {log} shows output; {cancel} stops it."),
            Self::WaitForStation => format!("{wait} to wait for the verdict. {cancel} stops it."),
            Self::Withdrawn => {
                "It was cancelled before any station took it, so nothing ran and there is no result file.".into()
            }
            Self::FindFlakiness => format!(
                "It both passes and fails on the same code: look for timing, order or shared state. \
                 {show_case} lists the attempts."
            ),
            Self::FixHang => {
                "`failures` shows where it hung. Mend that, or raise timeout_seconds in test_envs.toml.".into()
            }
            Self::RunAgain => "What had finished is kept. Run it again for a verdict.".into(),
            Self::FixCollection => "Mend what `collection_errors` shows, then run it again.".into(),
            Self::ReadLastOutput => format!("`output_tail` and {log} show its last words."),
            Self::ReadWhyAborted => {
                format!("{log} shows why the session ended early. Then run the whole target again.")
            }
            Self::ReadLog => format!("{log} shows the cause."),
            Self::ShowFailure => format!("{show_case} shows a failure in full."),
            Self::FixFailure => format!(
                "{show_case} shows a failure in full, and {diagnose} what changed since the last pass. \
                 After a fix, {rerun}."
            ),
            Self::CheckSelection { target } => {
                format!("Check the `path` and `args` of {target}, and any -k or -m in the project's addopts.")
            }
            Self::NothingPassed { reason } => format!("Nothing passed{}, so this run shows nothing.", first(reason)),
            Self::FixSkips { target, reason } => {
                format!(
                    "Not every case ran on the hardware{}. Mend that, or set allow_skips for {target}.",
                    first(reason)
                )
            }
            Self::RunWhole { target, skipped: Some(case) } => {
                format!("Not all of them pass: {case} was skipped. Run all of {target}.")
            }
            Self::RunWhole { target, skipped: None } => format!("These cases pass. Run all of {target} to confirm."),
        }
    }
}
