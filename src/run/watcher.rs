//! A process that does nothing unless a HIL run's server has gone. It then stands in for that server, and so makes
//! the bench safe if the supervisor is killed too.

use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Duration;

use super::launcher::Supervisor;
use super::{Instruction, live, recovery};
use crate::record::ExecutionId;
use crate::run_plan::RunPlan;
use crate::store::Store;

/// How long a run waits to hear that it is watched. Its server may be suspended.
const START_TIME: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct Watcher(Supervisor);

impl Watcher {
    pub fn is_wanted(plan: &RunPlan) -> bool {
        plan.instruments.iter().any(|instrument| instrument.safe_state.is_some())
    }

    /// The run goes ahead even if no watcher can be started.
    pub fn start(supervisor: &Supervisor, store: &Store, id: &ExecutionId) -> Option<Self> {
        // The argument is only for a person who lists processes.
        let process = Supervisor::spawn_with(&["--watch"]).ok();
        let watch = Instruction::Watch { store: Box::new(store.clone()), id: id.clone() };
        let watcher = process.filter(|process| process.send(&watch).is_some()).map(Self);
        supervisor.send(&Instruction::Proceed);
        watcher
    }

    /// Once the run has ended.
    pub fn dismiss(self) {
        self.0.send(&Instruction::Dismiss);
    }
}

/// For a supervisor, so that no equipment is touched before the watcher knows of the run.
pub fn await_start(plan: &RunPlan, orders: &Receiver<Instruction>) {
    if Watcher::is_wanted(plan) {
        let _ = orders.recv_timeout(START_TIME);
    }
}

/// The watcher's whole life. It ignores requests to end, since it ends with the run.
pub fn watch(store: &Store, id: &ExecutionId, orders: &Receiver<Instruction>) {
    if orders.recv().is_err() {
        while live::is_alive(store, id) {
            thread::sleep(LOOK_EVERY);
        }
        recovery::take_over(store, id);
    }
}
