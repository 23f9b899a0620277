//! One function for each operation. MCP, the command line and the lab all come through here.

pub mod batch;
use crate::mcp::budget;
pub mod coverage;
pub mod diagnosis;
pub mod diff;
pub mod envs;
pub mod history;
pub mod inspect;
pub mod lists;
pub mod notes;
pub mod remote;
pub mod reports;
pub mod run_log;
pub mod run_reply;
pub mod runs;
pub mod setup;
pub mod waiting;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::record::fold::Progress;
use crate::record::{ExecutionId, Mode, Requester, TargetKey};
use crate::refusal::Result;
use crate::registry::{self, Registry};
use crate::run::{Launcher, live};

/// Below the 60 s at which some hosts cut a call.
pub const DEFAULT_WAIT: Duration = Duration::from_secs(45);

pub struct Service {
    registry_path: Option<PathBuf>,
    pub requester: Requester,
    pub launcher: Launcher,
    /// Runs for which a caller was told `RUNNING`. Asking for one again is a mistake, not a wish for a second run.
    answered_running: Mutex<Vec<(TargetKey, Mode, ExecutionId)>>,
    answered_remote: Mutex<Vec<remote::Answered>>,
    answered_batches: Mutex<Vec<batch::Answered>>,
}

impl Service {
    pub fn new(registry_path: Option<PathBuf>, requester: Requester) -> Self {
        let launcher = if requester == Requester::Cli { Launcher::default() } else { Launcher::with_standbys() };
        Self {
            registry_path,
            requester,
            launcher,
            answered_running: Mutex::default(),
            answered_remote: Mutex::default(),
            answered_batches: Mutex::default(),
        }
    }

    pub fn registry_path(&self) -> Option<&std::path::Path> {
        self.registry_path.as_deref()
    }

    /// Read again for every call, so that edits take effect at once. Runs that died get their results first.
    pub fn registry(&self) -> Result<Registry> {
        let registry = Registry::load(&registry::locate(self.registry_path())?)?;
        live::recover_unless_busy(&registry.store());
        Ok(registry)
    }

    /// What can still be read of a registry with an error. A slip in that file must not keep a bench powered.
    pub fn stand_in_registry(&self) -> Option<Registry> {
        Registry::stand_in_for(&registry::locate(self.registry_path()).ok()?)
    }
}

pub type ProgressListener = Box<dyn Fn(&ExecutionId, &Progress) + Send + Sync>;

/// What an adapter knows of one request.
pub struct Call {
    pub cancelled: Arc<AtomicBool>,
    pub on_progress: Option<ProgressListener>,
    /// How long to wait when `wait_seconds` is left out.
    pub default_wait: Duration,
    /// When the call must answer, whatever it waits for.
    pub deadline: Option<Instant>,
    /// How much the adapter shows at once, for what is too dear to make whole, such as a log.
    pub page_bytes: usize,
}

impl Default for Call {
    fn default() -> Self {
        Self {
            cancelled: Arc::default(),
            on_progress: None,
            default_wait: DEFAULT_WAIT,
            deadline: None,
            page_bytes: budget::LIMIT,
        }
    }
}

impl Call {
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
