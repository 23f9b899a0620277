//! What one start of a runner showed: its cases, and the row of the verdict table that fits it.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::dialogue::Dialogue;
use super::event::Event;
use super::{Attempt, Case, CaseProgress, CaseStatus, Fault, Outcome, Phase, Summary};

/// pytest's exit code for an empty collection.
const NOTHING_COLLECTED: i32 = 5;

#[derive(Debug, Clone, Default)]
pub struct PartState {
    pub round: u32,
    pub scope: Option<String>,
    pub cases: Vec<Case>,
    pub collection_errors: Vec<Fault>,
    pub problems: Vec<(Outcome, String)>,
    pub deselected: u64,
    asked: HashSet<String>,
    /// The cases in progress: several under xdist.
    pub open: BTreeSet<usize>,
    pub done: u64,
    /// Of the cases in progress.
    pub progress: HashMap<usize, CaseProgress>,
    dialogue: Dialogue,
    positions: HashMap<String, Positions>,
    /// The case that each mark in the log opened.
    starts: Vec<Option<usize>>,
    pub stop: Option<(Outcome, String)>,
    stopped_cases: BTreeSet<usize>,
    stack: Option<Fault>,
    aborted: Option<Fault>,
    finished: Option<i32>,
    exited: Option<(Option<i32>, String)>,
}

/// The cases that were collected under one id, and how many of them have started.
#[derive(Debug, Clone, Default)]
struct Positions {
    all: Vec<usize>,
    started: usize,
}

impl PartState {
    pub fn new(round: u32, scope: Option<String>) -> Self {
        Self { round, scope, ..Self::default() }
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Collected(ids) => ids.into_iter().for_each(|id| self.expect(id)),
            Event::Restarted => {
                *self = Self { asked: std::mem::take(&mut self.asked), ..Self::new(self.round, self.scope.take()) };
            }
            Event::RerunCases(ids) => self.asked.extend(ids),
            Event::Deselected(count) => self.deselected += count,
            Event::CollectionError(fault) => self.collection_errors.push(fault),
            Event::CaseStart(id) => self.start(id),
            Event::CaseFault { id, status, fault } => {
                let case = self.case(id);
                case.faults.push(fault);
                if case.status != CaseStatus::Failed {
                    case.status = if status.is_failure() { status } else { CaseStatus::Error };
                }
            }
            Event::Measure { id, measurement } => self.case(id).measurements.push(measurement),
            Event::Attach { id, attachment } => self.case(id).attachments.push(attachment),
            Event::Verifies { id, requirements } if self.positions.contains_key(&id) => {
                self.case(id).verifies = requirements;
            }
            Event::CaseProgress { id, progress } => {
                let position = self.position(id);
                self.progress.insert(position, progress);
            }
            Event::Answered(answer) => match self.starts.iter().flatten().next_back() {
                Some(position) => self.cases[*position].answers.push(answer),
                None => self.dialogue.early_answers.push(answer),
            },
            Event::Unanswered(message) => match self.open.first() {
                Some(position) => {
                    self.dialogue
                        .unanswered
                        .get_or_insert((message, self.cases[*position].status == CaseStatus::Failed));
                }
                None => self.problems.push((Outcome::Errored, message)),
            },
            Event::Dicts { id, metrics, statistics } => {
                let case = self.case(id);
                (case.metrics, case.statistics) = (metrics, statistics);
            }
            Event::CaseEnd { id, status, seconds, reason, output, asserted } => {
                let position = self.position(id);
                self.done += u64::from(self.open.remove(&position));
                let case = &mut self.cases[position];
                (case.duration_seconds, case.reason, case.output) = (seconds, reason, output);
                case.asserted = asserted;
                if !case.status.is_failure() {
                    case.status = status;
                }
                self.dialogue.end_case(case);
                self.progress.remove(&position);
            }
            Event::WholeCase(case) => {
                self.done += 1;
                self.cases.push(*case);
            }
            Event::OutputEnd {} => self.starts.push(None),
            Event::LogMarks(marks) => {
                for (position, range) in self.starts.iter().zip(marks.windows(2)) {
                    let Some(position) = position else { continue };
                    let case = &mut self.cases[*position];
                    case.log_range = (case.output.is_none() && range[0] < range[1]).then_some((range[0], range[1]));
                }
            }
            Event::Stop { outcome, message } if self.stop.is_none() => {
                self.stop = Some((outcome, message));
                self.stopped_cases = self.unfailed_open_cases();
            }
            Event::Problem { outcome, message } => self.problems.push((outcome.min(Outcome::Errored), message)),
            Event::SuiteError(fault) => self.problems.push((Outcome::Errored, fault.message)),
            Event::Stack(fault) => self.stack = self.stack.take().or(Some(fault)),
            Event::Aborted(fault) => self.aborted = self.aborted.take().or(Some(fault)),
            Event::Finished(code) => self.finished = Some(code),
            Event::Exited { code, description } => self.exited = Some((code, description)),
            _ => {}
        }
    }

    pub fn exit_code(&self) -> Option<i32> {
        self.exited.as_ref().and_then(|(code, _)| *code)
    }

    /// Settles every case, and returns the first row above `all_skipped` that fits, if any does.
    pub fn close(&mut self) -> Option<Outcome> {
        let ending = self.early_ending();
        if let Some((outcome, fault)) = &ending {
            for position in &self.stopped_cases | &self.unfailed_open_cases() {
                self.cases[position].status = CaseStatus::Error;
                self.cases[position].faults.insert(0, fault.clone());
            }
            let is_explained = !self.problems.is_empty() || !self.collection_errors.is_empty();
            if *outcome != Outcome::Crashed || !is_explained {
                self.problems.insert(0, (*outcome, fault.message.clone()));
            }
        }
        self.cases.iter_mut().for_each(settle);

        let summary = Summary::of(&self.cases);
        let nothing_failed = summary.failed + summary.errors == 0;
        if nothing_failed && summary.not_run > 0 && self.problems.is_empty() && self.collection_errors.is_empty() {
            self.problems
                .push((Outcome::Aborted, format!("{} of {} cases did not run.", summary.not_run, summary.total)));
        }
        let code = self.finished.filter(|code| *code != 0).or(self.exit_code());
        let is_empty = code == Some(NOTHING_COLLECTED) && summary.total == summary.skipped;
        if nothing_failed
            && code != Some(0)
            && !is_empty
            && self.problems.is_empty()
            && self.collection_errors.is_empty()
        {
            let how = self.exited.as_ref().map_or("no exit code", |(_, description)| description);
            self.problems.push((Outcome::Errored, format!("No case failed, but the runner ended with {how}.")));
        }
        let rows = [
            (ending.is_some(), ending.map_or(Outcome::Crashed, |(outcome, _)| outcome)),
            (!self.collection_errors.is_empty(), Outcome::CollectionError),
            (summary.failed > 0, Outcome::Failed),
            (summary.errors > 0, Outcome::Errored),
            (is_empty || summary.total == 0, Outcome::NoTests),
        ];
        let fitting = rows.into_iter().filter(|(fits, _)| *fits).map(|(_, outcome)| outcome);
        fitting.chain(self.problems.iter().map(|(outcome, _)| *outcome)).min()
    }

    /// Says which of the cases that a rerun asked for were skipped, and so are not known to be fixed.
    pub fn skipped_in_rerun(&self) -> Option<String> {
        let is_skipped = |case: &&Case| matches!(case.status, CaseStatus::Skipped | CaseStatus::Xfailed);
        let mut skipped = self.cases.iter().filter(is_skipped).filter(|case| self.asked.contains(&case.id));
        let first = skipped.next()?;
        let reason = first.reason.as_ref().map_or(String::new(), |it| format!(" ({})", crate::text::head(it, 200)));
        let others = Some(skipped.count()).filter(|count| *count > 0).map(|count| format!(" So were {count} more."));
        Some(format!("{} was skipped{reason}, so it may still be broken.{}", first.id, others.unwrap_or_default()))
    }

    /// Why the runner did not reach its end, and where it was.
    fn early_ending(&self) -> Option<(Outcome, Fault)> {
        if let Some((outcome, message)) = &self.stop {
            let place = self.stack.as_ref().or(self.aborted.as_ref()).cloned().unwrap_or_default();
            return Some((*outcome, Fault { phase: None, message: message.clone(), ..place }));
        }
        if let (Some(fault), Some(_)) = (&self.aborted, self.finished) {
            return Some((Outcome::Aborted, fault.clone()));
        }
        let how = self.exited.as_ref().map_or("it never started", |(_, description)| description);
        let message = format!("The runner died before its end ({how}).");
        (self.finished.is_none() || !self.open.is_empty())
            .then(|| (Outcome::Crashed, Fault { message, ..self.stack.clone().unwrap_or_default() }))
    }

    fn unfailed_open_cases(&self) -> BTreeSet<usize> {
        self.open.iter().copied().filter(|position| self.cases[*position].status != CaseStatus::Failed).collect()
    }

    fn expect(&mut self, id: String) {
        self.positions.entry(id.clone()).or_default().all.push(self.cases.len());
        self.cases.push(Case::new(id, CaseStatus::NotRun));
    }

    fn start(&mut self, id: String) {
        if !self.positions.contains_key(&id) {
            self.expect(id.clone());
        }
        let Some(positions) = self.positions.get_mut(&id) else { return };
        let is_retry = positions.started == positions.all.len();
        positions.started += usize::from(!is_retry);
        let position = positions.all[positions.started - 1];
        if is_retry {
            let case = &mut self.cases[position];
            fail_if_out_of_limits(case);
            case.attempts.push(attempt_of(case));
            (case.status, case.faults, case.measurements) = (CaseStatus::NotRun, Vec::new(), Vec::new());
        }
        if self.open.insert(position) && is_retry {
            self.done = self.done.saturating_sub(1);
        }
        if self.stop.is_some() {
            self.stopped_cases.insert(position);
        }
        self.starts.push(Some(position));
        self.cases[position].answers.append(&mut self.dialogue.early_answers);
    }

    fn position(&mut self, id: String) -> usize {
        match self.positions.get(&id) {
            Some(positions) => positions.all[positions.started.saturating_sub(1)],
            None => {
                self.expect(id);
                self.cases.len() - 1
            }
        }
    }

    fn case(&mut self, id: String) -> &mut Case {
        let position = self.position(id);
        &mut self.cases[position]
    }
}

pub fn attempt_of(case: &Case) -> Attempt {
    let message = case.faults.first().map(|fault| crate::text::head(&fault.message, 500));
    Attempt { status: case.status, duration_seconds: case.duration_seconds, message }
}

fn settle(case: &mut Case) {
    fail_if_out_of_limits(case);
    // Only a pass outweighs an earlier attempt's failure.
    if let Some(failed) = case.attempts.iter().rfind(|attempt| attempt.status.is_failure()).cloned()
        && case.status == CaseStatus::Skipped
    {
        case.attempts.push(attempt_of(case));
        case.status = failed.status;
        case.faults.push(Fault { phase: Some(Phase::Call), ..Fault::saying(failed.message.unwrap_or_default()) });
        return;
    }
    if case.status.is_failure() && case.faults.is_empty() {
        case.faults.push(Fault::saying("The runner gave no reason."));
    }
    // A case from JUnit XML arrives with its last attempt already listed.
    if case.attempts.last().is_some_and(|last| *last != attempt_of(case)) && !case.flaky {
        case.attempts.push(attempt_of(case));
    }
    case.flaky |= case.status == CaseStatus::Passed && case.attempts.iter().any(|attempt| attempt.status.is_failure());
}

/// The plugin fails such a case itself. This holds even if a hook of the project's rewrites that report.
fn fail_if_out_of_limits(case: &mut Case) {
    if let Some(measurement) = case.measurements.iter().find(|measurement| !measurement.passed)
        && matches!(case.status, CaseStatus::Passed | CaseStatus::Skipped)
    {
        let message = format!("{} is out of limits.", measurement.name);
        case.faults.push(Fault { phase: Some(Phase::Call), ..Fault::saying(message) });
        case.status = CaseStatus::Failed;
    }
}
