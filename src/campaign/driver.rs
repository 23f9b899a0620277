//! Starts the runs that a strategy names, a few at a time, and notes how each ends.

use std::thread;

use super::journal::{self, JournalLine, JournalWriter};
use super::record::{never_started, stage_of};
use super::{Ending, Move, Strategy};
use crate::api::campaigns::{CampaignRun, Stage};
use crate::launch::{Admitted, Followed, POLL, RunHandle, RunState};
use crate::record::{ExecutionId, Outcome};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::run::{self, Launcher, live};

/// How many of a campaign's runs are in the project's queue at once, which leaves room for other callers.
const WINDOW: usize = 16;
/// The same, counting those that are detached or wait for equipment, and so hold up no other.
const WIDEST_WINDOW: usize = live::QUEUE_LIMIT - WINDOW;

struct Driver {
    registry: Registry,
    launcher: Launcher,
    strategy: Box<dyn Strategy>,
    journal: JournalWriter,
    /// Each run is known by its position in the campaign.
    started: Vec<(usize, RunHandle)>,
    /// The run for which the queue had no room. It starts when one of ours has left.
    deferred: Option<(usize, Admitted)>,
    is_finished: bool,
}

/// Returns once the first runs are accepted, so that a `RUNNING` reply has their ids.
/// `runs` may have some that have ended, taken from an earlier campaign.
pub fn start(
    registry: &Registry,
    launcher: &Launcher,
    id: ExecutionId,
    runs: Vec<CampaignRun>,
    strategy: impl Strategy,
) -> Result<()> {
    let mut driver = Driver {
        registry: registry.clone(),
        launcher: launcher.clone(),
        journal: JournalWriter::create(&registry.store(), id, runs, strategy.first_findings())?,
        strategy: Box::new(strategy),
        started: Vec::new(),
        deferred: None,
        is_finished: false,
    };
    driver.fill_window();
    thread::spawn(move || driver.drive());
    Ok(())
}

impl Driver {
    fn drive(mut self) {
        while !(self.started.is_empty() && (self.is_finished || self.must_stop())) {
            thread::park_timeout(POLL);
            if self.note_endings()
                && let Some((position, run)) = self.deferred.take().filter(|_| !self.must_stop())
            {
                self.start(position, run);
            }
            self.fill_window();
        }
        let outcome = if self.journal.is_cancelled() { Outcome::Cancelled } else { Outcome::Interrupted };
        let is_called_off = !self.is_finished || self.must_stop();
        for position in 0..self.journal.campaign.runs.len() {
            if matches!(self.journal.campaign.runs[position].state, Stage::Pending) {
                self.journal.set(position, never_started(outcome));
            }
        }
        if self.journal.campaign.findings.is_some() {
            self.judge(is_called_off.then_some(outcome));
        } else if !is_called_off && let Some((status, findings)) = self.strategy.conclude(&self.journal.campaign) {
            self.journal.note(JournalLine::Found { findings, ending: Some(Ending::Verdict(status)) });
        }
        let _ = journal::conclude(&self.registry.store(), &self.journal.campaign);
    }

    fn judge(&mut self, called_off: Option<Outcome>) {
        self.journal.campaign.ending = called_off.map(Ending::CalledOff);
        match self.strategy.conclude(&self.journal.campaign) {
            Some((status, findings)) => {
                let ending = self.journal.campaign.ending.or(Some(Ending::Verdict(status)));
                self.journal.note(JournalLine::Found { findings, ending });
            }
            None => self.journal.campaign.ending = Some(Ending::CalledOff(called_off.unwrap_or(Outcome::Interrupted))),
        }
    }

    /// Returns whether any run has ended.
    fn note_endings(&mut self) -> bool {
        let before = self.started.len();
        self.started.retain_mut(|(position, run)| {
            let state = run.poll(false).transpose();
            let stage = state.and_then(|state| stage_of(run.id(), state, Outcome::EnvironmentError));
            stage.map(|stage| self.journal.set(*position, stage)).is_none()
        });
        self.started.len() < before
    }

    fn must_stop(&self) -> bool {
        self.journal.is_cancelled() || self.launcher.is_shut_down()
    }

    fn has_room(&self) -> bool {
        let store = self.registry.store();
        let in_line = self.started.iter().filter(|(_, run)| run::holds_up_others(&store, run.id()));
        self.deferred.is_none() && self.started.len() < WIDEST_WINDOW && in_line.count() < WINDOW
    }

    fn fill_window(&mut self) {
        while !self.is_finished && self.has_room() && !self.must_stop() {
            match self.strategy.next(&self.journal.campaign.runs) {
                Move::Start(position, run) => self.start_or_refuse(position, run),
                Move::Add(pending, run) => {
                    self.journal.note(JournalLine::Added(vec![*pending]));
                    self.start_or_refuse(self.journal.campaign.runs.len() - 1, run);
                }
                Move::Note(findings) => self.journal.note(JournalLine::Found { findings, ending: None }),
                Move::Say(activity) => self.journal.note(JournalLine::Said { activity }),
                Move::Wait => return,
                Move::Finish => self.is_finished = true,
            }
        }
    }

    fn start_or_refuse(&mut self, position: usize, run: Result<Admitted>) {
        match run {
            Ok(run) => self.start(position, run),
            Err(refusal) => self.journal.set(position, Stage::Refused(refusal)),
        }
    }

    fn start(&mut self, position: usize, run: Admitted) {
        let mut named = None;
        let started = run.clone().start(&self.registry, &self.launcher, |id| {
            self.journal.set(position, Stage::Accepted(named.insert(id.clone()).clone()));
        });
        match (started, named) {
            (Ok(mut handle), _) => {
                // Whoever cancelled in that moment has not seen this run.
                if self.journal.is_cancelled() {
                    let _ = handle.cancel();
                }
                self.started.push((position, handle));
            }
            (Err(refusal), Some(id)) => {
                let stage = stage_of(&id, Ok(RunState::Refused(refusal)), Outcome::EnvironmentError);
                stage.into_iter().for_each(|stage| self.journal.set(position, stage));
            }
            // What stays pending reads as interrupted, which a refusal would hide.
            (Err(_), None) if self.launcher.is_shut_down() => {}
            (Err(refusal), None) if refusal.code == Code::Busy && !self.started.is_empty() => {
                self.deferred = Some((position, run));
            }
            (Err(refusal), None) => self.journal.set(position, Stage::Refused(refusal)),
        }
    }
}
