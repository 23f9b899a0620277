//! Feeds a batch's runs to this machine's queue, or to a station, and notes how each ends.

use std::collections::VecDeque;

use super::roll::{State, Writer};
use crate::plan::{Request, RunPlan};
use crate::record::Outcome;
use crate::refusal::Code;
use crate::registry::Registry;
use crate::run::{Handle, Launcher};
use crate::service::waiting::{POLL, Patience, Waited};
use crate::service::{Call, remote};

/// How many of a batch's runs are in the project's queue at once, which leaves room for other callers.
const WINDOW: usize = 16;

/// Each run is known by its position among the members.
pub struct Local {
    roll: Writer,
    launcher: Launcher,
    plans: VecDeque<(usize, RunPlan)>,
    accepted: VecDeque<(usize, Handle)>,
}

impl Local {
    /// Returns once the first runs are accepted, so that a `RUNNING` reply has their ids.
    pub fn start(roll: Writer, launcher: Launcher, plans: VecDeque<(usize, RunPlan)>) -> Self {
        let mut driver = Self { roll, launcher, plans, accepted: VecDeque::new() };
        driver.fill_window();
        driver
    }

    pub fn drive(mut self) {
        while let Some((position, run)) = self.accepted.front() {
            if let Some(ending) = run.wait(POLL) {
                let state = match ending {
                    Ok(record) => State::ended(&record),
                    Err(refusal) => State::WithoutResult(Outcome::EnvironmentError, refusal.message),
                };
                self.roll.set(*position, state);
                self.accepted.pop_front();
            }
            self.fill_window();
        }
    }

    fn fill_window(&mut self) {
        while self.accepted.len() < WINDOW
            && let Some((position, plan)) = self.plans.pop_front()
        {
            let state = match (!self.roll.is_cancelled()).then(|| self.launcher.start(plan.clone(), None)) {
                None => cancelled(),
                Some(Ok(run)) => {
                    let state = State::Accepted(run.id().clone());
                    self.accepted.push_back((position, run));
                    state
                }
                // What stays pending reads as interrupted, which a refusal would hide.
                Some(Err(_)) if self.launcher.is_shut_down() => return self.plans.clear(),
                Some(Err(refusal)) if refusal.code == Code::Busy && !self.accepted.is_empty() => {
                    return self.plans.push_front((position, plan));
                }
                Some(Err(refusal)) => State::Refused(refusal),
            };
            self.roll.set(position, state);
        }
    }
}

/// One at a time, since requests that wait behind each other would expire.
pub fn drive_on(station: &str, registry: &Registry, mut roll: Writer, requests: &[Request]) {
    for (position, request) in requests.iter().enumerate() {
        let waited = (!roll.is_cancelled()).then(|| {
            let run = remote::address(station)?;
            roll.set(position, State::Accepted(run.id.clone()));
            remote::submit_and_wait(registry, &Call::default(), run, request, Patience::ENDLESS, || roll.is_cancelled())
        });
        let state = match waited {
            Some(Ok(Waited::Ended(record))) => State::ended(&record),
            // It may have started, so it cannot count as a mere refusal.
            Some(Err(refusal)) if matches!(refusal.code, Code::Unavailable | Code::NotFound) => {
                State::WithoutResult(Outcome::EnvironmentError, refusal.message)
            }
            Some(Err(refusal)) => State::Refused(refusal),
            None | Some(Ok(Waited::Running(_))) => cancelled(),
        };
        roll.set(position, state);
    }
}

fn cancelled() -> State {
    State::WithoutResult(Outcome::Cancelled, "It was cancelled before it started.".into())
}
