//! Progress notifications: one when a case ends, and a heartbeat in between, so that the host keeps waiting.

use std::time::Duration;

use rmcp::model::{ProgressNotificationParam, ProgressToken};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::record::ExecutionId;
use crate::record::fold::Progress;
use crate::service::Call;
use crate::text;

/// Half of the 10 s that are promised, to leave room for a busy machine.
const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq)]
pub struct ProgressStep {
    progress: f64,
    total: Option<f64>,
    pub message: String,
}

impl ProgressStep {
    pub fn notification(self, token: &ProgressToken) -> ProgressNotificationParam {
        let mut notification = ProgressNotificationParam::new(token.clone(), self.progress).with_message(self.message);
        notification.total = self.total;
        notification
    }
}

/// The steps of one call, as they become due.
pub struct Steps {
    updates: watch::Receiver<Option<(ExecutionId, Progress)>>,
    counter: StepCounter,
    next_beat: Instant,
}

impl Steps {
    pub fn of(call: &mut Call) -> Self {
        let (sender, updates) = watch::channel(None);
        call.on_progress = Some(Box::new(move |id, progress| drop(sender.send(Some((id.clone(), progress.clone()))))));
        Self { updates, counter: StepCounter::default(), next_beat: Instant::now() + HEARTBEAT }
    }

    /// Safe to drop at any point, as `select!` does.
    pub async fn next(&mut self) -> ProgressStep {
        loop {
            let step = tokio::select! {
                () = sleep_until(self.next_beat) => Some(self.counter.beat()),
                Ok(()) = self.updates.changed() => {
                    self.updates.borrow_and_update().as_ref().and_then(|(id, now)| self.counter.update(id, now))
                }
            };
            if let Some(step) = step {
                self.next_beat = Instant::now() + HEARTBEAT;
                return step;
            }
        }
    }
}

/// Counts cases across the runs of one call. The protocol wants each value to be higher than the last.
#[derive(Default)]
struct StepCounter {
    run: Option<ExecutionId>,
    latest: Progress,
    earlier_runs: u64,
    done: u64,
    /// How many steps have gone out since `done` last rose.
    repeats: u64,
}

impl StepCounter {
    /// A step, if a case has ended or none has gone out yet.
    fn update(&mut self, id: &ExecutionId, progress: &Progress) -> Option<ProgressStep> {
        if self.run.replace(id.clone()).as_ref() != Some(id) {
            self.earlier_runs = self.done;
        }
        self.latest = progress.clone();
        if self.earlier_runs + progress.done > self.done {
            (self.done, self.repeats) = (self.earlier_runs + progress.done, 0);
        }
        (self.repeats == 0).then(|| self.beat())
    }

    /// A repeat adds a fraction that grows but stays below 1, so the whole number is always the count of cases.
    fn beat(&mut self) -> ProgressStep {
        let progress = self.done as f64 + self.repeats as f64 / (self.repeats + 1000) as f64;
        self.repeats += 1;
        let total = (self.earlier_runs + self.latest.total) as f64;
        let message = &self.latest.in_words().unwrap_or("running".into());
        ProgressStep {
            progress,
            total: (total > 0.0 && total >= progress).then_some(total),
            message: text::head(message, 200),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_step_is_higher_than_the_last_and_counts_the_finished_cases() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut counter, mut last, mut finished) = (StepCounter::default(), -1.0, 0);
        for run in 0..5 {
            let id = ExecutionId::try_from(format!("20260101_000000_00000{run}")).unwrap();
            for done in 0..=3 {
                finished += u64::from(done > 0);
                let now = Progress { done, total: 3, ..Progress::default() };
                let mut steps = Vec::from_iter(counter.update(&id, &now));
                assert!(done == 0 || steps.len() == 1, "a finished case is told at once");
                assert_eq!(counter.update(&id, &now), None);
                // Up to a day of heartbeats.
                steps.extend((0..random.u32(..17_280)).map(|_| counter.beat()));
                for step in steps {
                    assert!(step.progress > last && step.progress as u64 == finished, "{step:?} after {last}");
                    assert!(step.total.is_none_or(|total| total >= step.progress), "{step:?}");
                    last = step.progress;
                }
            }
        }
    }
}
