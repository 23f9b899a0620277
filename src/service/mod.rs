//! One function for each operation. MCP and the command line both come through here.

pub mod approve;
pub mod campaigns;
pub mod cause;
pub mod coverage;
pub mod diagnosis;
pub mod diff;
pub mod envs;
pub mod equipment;
pub mod exports;
pub mod gate;
pub mod history;
pub mod imports;
pub mod inspect;
pub mod lab;
pub mod lists;
pub mod notes;
pub mod plans;
pub mod prune;
pub mod publish;
pub mod questions;
mod repeats;
pub mod reports;
pub mod run_files;
pub mod run_reply;
pub mod runs;
pub mod setup;

use std::path::PathBuf;

use self::repeats::Answered;
pub use crate::launch::Call;
use crate::record::{Initiator, RequestedBy, Requester};
use crate::refusal::Result;
use crate::registry::{self, Registry};
use crate::run::{Launcher, live};

pub struct Service {
    registry_path: Option<PathBuf>,
    requester: Requester,
    pub launcher: Launcher,
    answered: Answered,
}

impl Service {
    pub fn new(registry_path: Option<PathBuf>, requester: Requester) -> Self {
        let launcher = if requester == Requester::Cli { Launcher::default() } else { Launcher::with_standbys() };
        Self { registry_path, requester, launcher, answered: Answered::default() }
    }

    pub fn initiator(&self, call: &Call) -> Initiator {
        Initiator { via: self.requester, by: RequestedBy::this_account(call.client.as_deref()) }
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

    /// When the server goes, every call is cancelled too, but its run is interrupted, detached or on a station.
    fn must_cancel(&self, call: &Call) -> bool {
        call.is_cancelled() && !self.launcher.is_shut_down()
    }

    /// What can still be read of a registry with an error. A slip in that file must not keep a bench powered.
    pub fn stand_in_registry(&self) -> Option<Registry> {
        Registry::stand_in_for(&registry::locate(self.registry_path()).ok()?)
    }

    /// A slip in the registry must not keep a bench open or powered.
    pub fn registry_or_stand_in(&self) -> Result<Registry> {
        self.registry().or_else(|invalid| self.stand_in_registry().ok_or(invalid))
    }
}
