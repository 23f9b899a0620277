//! What went wrong in the failed run, and whether a trial shows the same.

use std::collections::HashSet;

use super::search::{Rate, Sight};
use crate::record::{Case, CaseRef, CaseStatus, FailureHistory, Kind, Outcome, RunRecord, Status};
use crate::text;

/// With more failing cases than this, a trial runs the whole target.
const MOST_TO_NAME: usize = 200;
/// Python's way of not building.
const LOADING_ERRORS: [&str; 4] = ["SyntaxError", "IndentationError", "ImportError", "ModuleNotFoundError"];
/// What Python raises if a test uses a name or an argument that the code does not have.
const MISFIT_ERRORS: [&str; 3] = ["AttributeError", "NameError", "TypeError"];

pub struct Symptom {
    /// Empty if the run failed as a whole, as with a collection error.
    pub cases: Vec<CaseRef>,
    outcome: Outcome,
    is_loading_error: bool,
}

impl Symptom {
    pub fn of(failed: &RunRecord) -> Self {
        let failing = || failed.cases.iter().filter(|case| case.status.is_failure());
        Self {
            cases: failing().map(CaseRef::from).collect(),
            outcome: failed.outcome,
            is_loading_error: failing().any(did_not_load),
        }
    }

    /// Nothing if it ran the whole target.
    pub fn cases_run_by(failed: &RunRecord) -> Option<Vec<CaseRef>> {
        let is_part = failed.kind != Kind::Full && (1..=MOST_TO_NAME).contains(&failed.cases.len());
        is_part.then(|| failed.cases.iter().map(CaseRef::from).collect())
    }

    /// The failing cases, if a trial of them alone may leave some of the target out.
    pub fn narrowed(&self, failed: &RunRecord) -> Option<Vec<CaseRef>> {
        let count = self.cases.len();
        let may_be_fewer = count < failed.cases.len() || failed.kind != Kind::Full;
        // A `command` always runs whole.
        (failed.python.is_some() && (1..=MOST_TO_NAME).contains(&count) && may_be_fewer).then(|| self.cases.clone())
    }

    /// What the failed run knows of how often it fails. Its own failure says nothing, since that is why it was picked.
    pub fn rate(failed: &RunRecord) -> Rate {
        if let Some(check) = &failed.flaky_check {
            let letters = check.pattern.chars().filter(|letter| *letter != 'S');
            return letters.fold(Rate::LIKELY_STEADY, |rate, letter| rate.after(letter != 'P'));
        }
        let is_flaky = failed.failures.iter().all(|failure| failure.history == FailureHistory::Flaky);
        if is_flaky && !failed.failures.is_empty() { Rate::UNKNOWN } else { Rate::LIKELY_STEADY }
    }

    pub fn in_trial(&self, trial: &RunRecord) -> Sight {
        use Outcome::{Aborted, Crashed, Errored, Failed, Timeout};
        let is_as_before = trial.outcome == self.outcome;
        let (may_fail, may_pass) = match self.cases.len() {
            0 => (is_as_before, trial.status == Status::Pass),
            count => (
                (is_as_before || matches!(trial.outcome, Failed | Errored | Timeout | Crashed | Aborted))
                    && !self.failing_in(trial).is_empty(),
                (trial.status <= Status::Fail || trial.outcome == Errored) && self.passing_in(trial).len() == count,
            ),
        };
        match (may_fail, may_pass) {
            (true, _) => Sight::Fail,
            (_, true) => Sight::Pass,
            _ => Sight::Unclear,
        }
    }

    pub fn failing_in<'a>(&self, trial: &'a RunRecord) -> HashSet<&'a str> {
        self.among(trial, |case| has_failed(case) && (self.is_loading_error || !did_not_load(case)))
    }

    pub fn passing_in<'a>(&self, trial: &'a RunRecord) -> HashSet<&'a str> {
        let is_own_code = trial.outcome != Outcome::WrongFirmware;
        self.among(trial, |case| is_own_code && case.status == CaseStatus::Passed && !has_failed(case))
    }

    /// The cases that fail in `trial` for want of a name or an argument, which is not how they failed in `failed`.
    pub fn misfits<'a>(failed: &RunRecord, trial: &'a RunRecord) -> HashSet<&'a str> {
        let misfit = |case: &Case| {
            case.faults.first().and_then(|fault| MISFIT_ERRORS.into_iter().find(|name| fault.message.starts_with(name)))
        };
        let known: HashSet<_> = failed.cases.iter().filter_map(|case| Some((&*case.id, misfit(case)?))).collect();
        let is_new = |case: &&Case| misfit(case).is_some_and(|error| !known.contains(&(&*case.id, error)));
        trial.cases.iter().filter(is_new).map(|case| &*case.id).collect()
    }

    /// Whether `trial` fails only in misfits, so that it says nothing of the symptom.
    pub fn is_hidden_in(&self, failed: &RunRecord, trial: &RunRecord) -> bool {
        let failing = self.failing_in(trial);
        !failing.is_empty() && failing.is_subset(&Self::misfits(failed, trial))
    }

    /// A few of the cases that `is_meant` takes, for a sentence.
    pub fn names(&self, is_meant: impl Fn(&str) -> bool) -> String {
        let meant: Vec<_> = self.cases.iter().map(CaseRef::recorded_id).filter(|id| is_meant(id)).collect();
        let shown: Vec<_> = meant.iter().take(3).map(|id| text::head(id, 120)).collect();
        shown.join(", ") + &if meant.len() > 3 { format!(" and {} more", meant.len() - 3) } else { String::new() }
    }

    fn among<'a>(&self, trial: &'a RunRecord, is_wanted: impl Fn(&Case) -> bool) -> HashSet<&'a str> {
        let watched: HashSet<_> = self.cases.iter().map(CaseRef::recorded_id).collect();
        let cases = trial.cases.iter().filter(|case| watched.contains(&*case.id) && is_wanted(case));
        cases.map(|case| &*case.id).collect()
    }
}

/// A pass at the second attempt hides no failure.
fn has_failed(case: &Case) -> bool {
    case.status.is_failure() || case.attempts.iter().any(|attempt| attempt.status.is_failure())
}

fn did_not_load(case: &Case) -> bool {
    case.faults.first().is_some_and(|fault| LOADING_ERRORS.iter().any(|name| fault.message.starts_with(name)))
}
