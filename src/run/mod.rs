//! Runs: a supervisor process for each, and the launcher that starts it.

mod bench;
mod channel;
mod child;
mod clock;
mod collect;
mod command;
mod complete;
mod crash;
mod elves;
mod finish;
mod held_back;
mod in_scratch;
mod launcher;
pub mod live;
pub mod log;
mod on_failure;
mod permit;
mod pipes;
mod provenance;
mod python;
pub mod questions;
mod queue;
mod recovery;
mod reserved;
mod session;
mod spools;
mod standby;
mod stream_mask;
pub mod supervisor;
mod watcher;

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub use self::launcher::{Handle, Launcher, own_command};
pub use self::queue::{holds_up_others, is_free};
use self::session::{Session, Stop};
use crate::record::{ExecutionId, Outcome, RunRecord};
use crate::refusal::Refusal;
use crate::run_plan::RunPlan;
use crate::store::Store;

/// A process that is stuck in a driver survives a kill. After this long `safe_state` goes ahead regardless.
const UNKILLABLE: Duration = Duration::from_secs(10);

/// A line from the launcher to a supervisor. The end of this pipe means that the server has gone.
#[derive(Serialize, Deserialize)]
enum Instruction {
    StandBy {
        launch: Box<standby::Launch>,
        idle_seconds: u64,
    },
    Run {
        plan: Box<RunPlan>,
        id: Option<ExecutionId>,
    },
    Recover(recovery::RecoveryJob),
    Watch {
        store: Box<Store>,
        id: ExecutionId,
    },
    /// To a supervisor whose run now has its watcher.
    Proceed,
    /// To a watcher whose run has ended.
    Dismiss,
}

/// A line from a supervisor to the launcher.
#[derive(Serialize, Deserialize)]
enum SupervisorReply {
    Accepted(ExecutionId),
    Refused(Refusal),
    /// Locks are released and the result is stored, or else it is here.
    Done(Option<Box<RunRecord>>),
    Recovering,
    Recovered(recovery::RecoveryProblems),
}

#[derive(Clone, Copy)]
struct Deadline {
    at: Instant,
    seconds: u64,
}

impl Deadline {
    fn after(seconds: u64, session: &Session) -> Self {
        Self { at: session.clock.now() + Duration::from_secs(seconds.min(u32::MAX.into())), seconds }
    }

    fn or_sooner(self, other: Option<Self>) -> Self {
        other.filter(|other| other.at < self.at).unwrap_or(self)
    }

    fn stop_request(self, session: &mut Session) -> Option<Stop> {
        let message = || format!("The run reached its time limit of {} s.", self.seconds);
        session
            .stop_request()
            .or_else(|| (session.clock.now() > self.at).then(|| Stop { outcome: Outcome::Timeout, message: message() }))
    }
}
