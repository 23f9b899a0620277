//! The `next` of a run: what to do about its outcome, in the names of tools or of commands.

use serde::{Serialize, Serializer};

use super::{Doubt, FlakyVerdict, Kind, Outcome, RunRecord, doubts};
use crate::text;

/// What a reader calls the operations that advice leads to.
pub struct OperationNames {
    pub show_case: &'static str,
    pub log: &'static str,
    pub diagnose: &'static str,
    pub find_cause: &'static str,
    pub verify: &'static str,
    pub cancel: &'static str,
    pub flaky: &'static str,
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
    find_cause: "find_cause",
    verify: "verify_fix",
    cancel: "cancel_run",
    flaky: "flaky_check",
    rerun: "call rerun_failed",
    wait: "Call get_run with this execution_id",
};

#[derive(Debug, Clone, Default)]
pub struct Advice {
    /// What the run says of itself, before the step.
    remarks: String,
    step: NextStep,
    doubts: Vec<Doubt>,
    is_flaky_check: bool,
    /// Weaker checks and missing variables, which come before all else.
    lead: String,
}

#[derive(Debug, Clone, Default)]
pub enum NextStep {
    Nothing,
    #[default]
    Wait,
    WaitForStation,
    /// The run with this id has an open question.
    AskPerson(super::ExecutionId),
    Withdrawn,
    FindFlakiness,
    /// `failures` has the line.
    FixHang,
    FindHang {
        has_output: bool,
    },
    RunAgain {
        has_results: bool,
    },
    FixCollection,
    FixCrash,
    ReadLastOutput,
    RunByHand,
    RunAfterAbort {
        has_output: bool,
    },
    ReadLog,
    ShowFailure,
    FixFailure,
    CheckSelection {
        target: String,
    },
    CheckCommand {
        target: String,
    },
    NothingPassed {
        reason: Option<String>,
    },
    FixSkips {
        reason: Option<String>,
    },
    ConfirmFix {
        target: String,
    },
    /// A case can be skipped because the rerun left out one that it depends on.
    RunWhole {
        target: String,
    },
}

fn held_back(record: &RunRecord) -> String {
    let sentence =
        |name| format!("{name} is set here, but the tests did not get it. Add it to pass_env in test_envs.toml. ");
    record.held_back.iter().map(sentence).collect()
}

/// The `next` that a result stores.
pub fn next_step(record: &RunRecord) -> String {
    Advice::of(record).in_words(&TOOL_NAMES)
}

impl From<NextStep> for Advice {
    fn from(step: NextStep) -> Self {
        Self { step, ..Self::default() }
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
        Self {
            remarks: text::head(&problems.join(" "), 1500),
            step,
            doubts: record.doubts.clone(),
            is_flaky_check: record.kind == Kind::FlakyCheck,
            lead: if record.weakened.is_empty() { "" } else { doubts::ABOUT_WEAKENED }.to_owned() + &held_back(record),
        }
    }

    /// A result may store other words, such as those of an earlier release. Those are then kept as they are.
    pub fn stored_in(record: &RunRecord) -> Self {
        Some(Self::of(record)).filter(|advice| advice.in_words(&TOOL_NAMES) == record.next).unwrap_or_else(|| Self {
            remarks: record.next.clone(),
            step: NextStep::Nothing,
            ..Self::default()
        })
    }

    pub fn in_words(&self, names: &OperationNames) -> String {
        let next = format!("{} {}", self.remarks.trim_end(), self.step.in_words(names)).trim().to_owned();
        let next = self.doubts.iter().fold(next, |next, doubt| doubt.added_to(&next, self.is_flaky_check, names));
        format!("{}{next}", self.lead).trim_end().to_owned()
    }
}

impl NextStep {
    fn after(record: &RunRecord) -> Self {
        if record.flaky_check.as_ref().is_some_and(|check| check.verdict == FlakyVerdict::Flaky)
            && record.drift.is_empty()
        {
            return Self::FindFlakiness;
        }
        let target = record.test_id.clone();
        let reason = || record.cases.iter().find_map(|case| Some(text::head(case.reason.as_deref()?, 200)));
        let has_output = !record.output_tail.trim().is_empty();
        // A stop or a crash gives its own message to the case that was running.
        let mut stopped =
            record.failures.iter().filter(|it| record.problems.iter().any(|said| said.ends_with(&it.message)));
        let has_place = stopped.any(|failure| failure.location.is_some());
        let read_log = if has_output { Self::ReadLog } else { Self::Nothing };
        match record.outcome {
            Outcome::Timeout if has_place => Self::FixHang,
            Outcome::Timeout => Self::FindHang { has_output },
            Outcome::Cancelled | Outcome::Interrupted => {
                Self::RunAgain { has_results: record.summary.passed + record.summary.failed > 0 }
            }
            Outcome::CollectionError if record.collection_errors.is_empty() => read_log,
            Outcome::CollectionError => Self::FixCollection,
            Outcome::Crashed if has_place => Self::FixCrash,
            Outcome::Crashed if has_output => Self::ReadLastOutput,
            Outcome::Crashed => Self::RunByHand,
            Outcome::Aborted => Self::RunAfterAbort { has_output },
            Outcome::Failed | Outcome::Errored if record.failures.is_empty() => read_log,
            Outcome::Failed | Outcome::Errored if record.kind == Kind::Import => Self::ShowFailure,
            Outcome::Failed | Outcome::Errored => Self::FixFailure,
            Outcome::NoTests if record.kind == Kind::Import => Self::Nothing,
            Outcome::NoTests if record.python.is_none() => Self::CheckCommand { target },
            Outcome::NoTests => Self::CheckSelection { target },
            Outcome::AllSkipped | Outcome::Incomplete if record.kind == Kind::Rerun => Self::RunWhole { target },
            Outcome::AllSkipped => Self::NothingPassed { reason: reason() },
            Outcome::Incomplete => Self::FixSkips { reason: reason() },
            Outcome::Passed if record.kind == Kind::Rerun && record.weakened.is_empty() => Self::ConfirmFix { target },
            Outcome::EnvironmentError
            | Outcome::WrongFirmware
            | Outcome::Passed
            | Outcome::Weakened
            | Outcome::Queued
            | Outcome::Running => Self::Nothing,
        }
    }

    fn in_words(
        &self,
        OperationNames { show_case, log, diagnose, find_cause, verify, cancel, rerun, wait, .. }: &OperationNames,
    ) -> String {
        let first =
            |reason: &Option<String>| reason.as_ref().map_or(String::new(), |it| format!(" (first reason: {it})"));
        let raise = "Find out why. If it only needs more time, ask the user about timeout_seconds.";
        match self {
            Self::Nothing => String::new(),
            Self::Wait => format!("{wait} to wait for the verdict. {log} shows output; {cancel} stops it."),
            Self::AskPerson(id) => format!(
                "A person must answer `question`, with `test-envs answer {id} VALUE`. No tool can, so pass it on. \
                 {wait} to wait for the verdict. {cancel} stops it."
            ),
            Self::WaitForStation => format!("{wait} to wait for the verdict. {cancel} stops it."),
            Self::Withdrawn => {
                "It was cancelled before any station took it, so nothing ran and there is no result file.".into()
            }
            Self::FindFlakiness => format!(
                "It passes and fails on the same code. Look for a cause in timing, test order or shared state. \
                 {show_case} lists the attempts. {find_cause} finds the commit, and {verify} tells a fix from luck."
            ),
            Self::FixHang => format!("`failures` shows the line where it was waiting. {raise}"),
            Self::FindHang { has_output: true } => {
                format!("The line where it was waiting is not known. {log} shows its output. {raise}")
            }
            Self::FindHang { has_output: false } => {
                format!("The line where it was waiting is not known, and it printed nothing. {raise}")
            }
            Self::RunAgain { has_results: true } => {
                "The results of the finished cases are kept. Run it again for a verdict.".into()
            }
            Self::RunAgain { has_results: false } => "Run it again for a verdict.".into(),
            Self::FixCollection => "Fix what `collection_errors` shows, then run it again.".into(),
            Self::FixCrash => format!("`failures` shows where it crashed, and {log} shows its output."),
            Self::ReadLastOutput => format!("`output_tail` and {log} show what it printed last."),
            Self::RunByHand => "It printed nothing. Run the result's `command` in a terminal to find out more.".into(),
            Self::RunAfterAbort { has_output: true } => {
                format!("{log} shows its output. Fix the cause, then run the whole target again.")
            }
            Self::RunAfterAbort { has_output: false } => "Fix the cause, then run the whole target again.".into(),
            Self::ReadLog => format!("{log} shows its output."),
            Self::ShowFailure => format!("{show_case} shows a failure in full."),
            Self::FixFailure => {
                format!(
                    "{show_case} shows a failure in full, and {diagnose} looks for its cause. If that stays unclear, \
                     {find_cause} finds the commit and the line. After a fix, {rerun}."
                )
            }
            Self::CheckSelection { target } => {
                format!("Check the `path` and `args` of {target}, and any -k or -m in the project's addopts.")
            }
            Self::CheckCommand { target } => format!("Check the `command` and `args` of {target}."),
            Self::NothingPassed { reason } => {
                format!("Every case was skipped{}, so this run proves nothing.", first(reason))
            }
            Self::FixSkips { reason } => {
                format!("Not every case ran on the hardware{}. Fix what keeps them from running.", first(reason))
            }
            Self::ConfirmFix { target } => format!("These cases pass. Run all of {target} to confirm."),
            Self::RunWhole { target } => format!("Run all of {target} for a verdict."),
        }
    }
}
