//! Does what a supervisor that was killed would have done: `safe_state` and the result.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::launcher::Supervisor;
use super::{Instruction, SupervisorReply, live};
use crate::equipment::Recovery;
use crate::host::{self, HilGate};
use crate::record::ExecutionId;
use crate::registry::Registry;
use crate::store::Store;

/// How many supervisors may die over one job before the server does it itself.
const SUPERVISORS: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
pub enum RecoveryJob {
    /// One run, whose server saw its supervisor die.
    Run { store: Box<Store>, id: ExecutionId },
    /// All that the equipment of this registry is owed.
    Project(PathBuf),
}

#[derive(Default, Serialize, Deserialize)]
pub struct RecoveryProblems {
    pub unstored: Vec<String>,
    pub still_unsafe: Vec<String>,
}

impl RecoveryJob {
    pub fn touches_equipment(&self) -> bool {
        self.owed().is_some_and(|(_, recovery)| !recovery.is_empty())
    }

    /// Gives the job to a new supervisor, which finishes it even if this process is ended.
    pub fn run_apart(&self, on_start: &dyn Fn()) -> RecoveryProblems {
        let delegate = |_| {
            let supervisor = Supervisor::spawn().ok()?;
            supervisor.send(&Instruction::Recover(self.clone()))?;
            loop {
                match supervisor.next_reply()? {
                    SupervisorReply::Recovered(problems) => return Some(problems),
                    _ => on_start(),
                }
            }
        };
        (0..SUPERVISORS).find_map(delegate).unwrap_or_else(|| self.run(on_start))
    }

    /// After `on_start`, no other call can write a dead run's result before its equipment is safe.
    pub fn run(&self, on_start: &dyn Fn()) -> RecoveryProblems {
        let Some((store, mut recovery)) = self.owed() else { return RecoveryProblems::default() };
        let mut still_unsafe = Vec::new();
        let unstored = live::recover_with(&store, &mut |dead| {
            on_start();
            let problems = recovery.finish_run(dead);
            still_unsafe.extend(problems.clone());
            problems
        });
        on_start();
        // Those of runs that had their result already.
        still_unsafe.extend(recovery.finish());
        RecoveryProblems { unstored, still_unsafe }
    }

    fn owed(&self) -> Option<(Store, Recovery)> {
        match self {
            Self::Run { store, id } => Some((Store::clone(store), Recovery::of_run(id))),
            Self::Project(_) if host::hil_gate() == HilGate::Closed => None,
            Self::Project(path) => {
                // A slip in the registry must not keep a bench powered.
                let registry = Registry::load(path).ok().or_else(|| Registry::stand_in_for(path))?;
                Some((registry.store(), Recovery::of_project(&registry).ok()?))
            }
        }
    }
}

/// Returns what could not be stored.
pub fn take_over(store: &Store, id: &ExecutionId) -> Option<String> {
    // A dying process can close its pipe a moment before it lets go of its lock.
    while live::is_alive(store, id) {
        thread::sleep(Duration::from_millis(10));
    }
    let job = RecoveryJob::Run { store: Box::new(store.clone()), id: id.clone() };
    let mut problems = if job.touches_equipment() { job.run_apart(&|| {}) } else { job.run(&|| {}) };
    problems.unstored.pop()
}
