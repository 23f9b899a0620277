//! Feeds a batch's runs to this machine's queue, or to a station, and notes how each ends.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::roll::{State, Writer};
use crate::record::Outcome;
use crate::refusal::{Code, Refusal};
use crate::registry::Registry;
use crate::run::{self, Handle, Launcher, live};
use crate::run_plan::{RunPlan, RunRequest};
use crate::service::waiting::{POLL, Patience};
use crate::service::{Call, remote};
use crate::store::Store;

/// How many of a batch's runs are in the project's queue at once, which leaves room for other callers.
const WINDOW: usize = 16;
/// The same, counting those that are detached or wait for equipment, and so hold up no other.
const WIDEST_WINDOW: usize = live::QUEUE_LIMIT - WINDOW;

/// Each run is known by its position among the members.
pub struct Local {
    roll: Writer,
    store: Store,
    launcher: Launcher,
    plans: VecDeque<(usize, RunPlan)>,
    accepted: Vec<(usize, Handle)>,
    /// Set until one of ours has left the queue.
    is_queue_full: bool,
}

impl Local {
    /// Returns once the first runs are accepted, so that a `RUNNING` reply has their ids.
    pub fn start(roll: Writer, store: Store, launcher: Launcher, plans: VecDeque<(usize, RunPlan)>) -> Self {
        let mut driver = Self { roll, store, launcher, plans, accepted: Vec::new(), is_queue_full: false };
        driver.fill_window();
        driver
    }

    pub fn drive(mut self) {
        while !self.accepted.is_empty() {
            thread::sleep(POLL);
            self.accepted.retain(|(position, run)| {
                let Some(ending) = run.wait(Duration::ZERO) else { return true };
                let state = match ending {
                    Ok(record) => State::ended(&record),
                    Err(refusal) => State::without_result(run.id(), Outcome::EnvironmentError, refusal.message),
                };
                self.roll.set(*position, state);
                self.is_queue_full = false;
                false
            });
            self.fill_window();
        }
    }

    fn has_room(&self) -> bool {
        let in_line = self.accepted.iter().filter(|(_, run)| run::holds_up_others(&self.store, run.id()));
        !self.is_queue_full && self.accepted.len() < WIDEST_WINDOW && in_line.count() < WINDOW
    }

    fn fill_window(&mut self) {
        while !self.plans.is_empty() && self.has_room() && !self.roll.is_cancelled() {
            let Some((position, plan)) = self.plans.pop_front() else { return };
            match self.launcher.start(plan.clone(), None) {
                Ok(run) => {
                    self.roll.set(position, State::Accepted(run.id().clone()));
                    // Whoever cancelled in that moment has not seen this run.
                    if self.roll.is_cancelled() {
                        let _ = live::cancel(&self.store, run.id());
                    }
                    self.accepted.push((position, run));
                }
                // What stays pending reads as interrupted, which a refusal would hide.
                Err(_) if self.launcher.is_shut_down() => self.plans.clear(),
                Err(refusal) if refusal.code == Code::Busy && !self.accepted.is_empty() => {
                    self.plans.push_front((position, plan));
                    self.is_queue_full = true;
                }
                Err(refusal) => self.roll.set(position, State::Refused(refusal)),
            }
        }
    }
}

/// One at a time, since requests that wait behind each other would expire. Whoever cancels tells the station.
pub fn drive_on(station: &str, registry: &Registry, roll: Writer, requests: Vec<(usize, RunRequest)>) {
    let roll = Arc::new(roll);
    let told = roll.clone();
    let call = Call { on_progress: Some(Box::new(move |_, progress| told.tell(progress))), ..Call::default() };
    let mut expiry: Option<Refusal> = None;
    for (position, request) in requests {
        let run = match expiry.clone().map_or_else(|| remote::address(station), Err) {
            Ok(run) => run,
            Err(refusal) => {
                roll.set(position, State::Refused(refusal));
                continue;
            }
        };
        // Noted before the look at the cancel, so that either we see the cancel or its sender sees the run.
        roll.set(position, State::Accepted(run.id.clone()));
        if roll.is_cancelled() {
            return roll.set(position, State::cancelled());
        }
        let waited = remote::submit_and_wait(registry, &call, run.clone(), &request, Patience::ENDLESS, || false);
        // A station that let one request expire would let each of the others wait as long.
        expiry = waited.as_ref().err().filter(|refusal| refusal.code == Code::Expired && !run.is_for_any()).cloned();
        roll.set(position, State::of_remote(&run.id, waited));
    }
}
