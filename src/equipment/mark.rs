//! The durable mark that says "not known to be safe": set before a HIL run, cleared after its `safe_state`.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Instrument, file, remove};
use crate::process::OWNER_VARIABLE;
use crate::record::{ExecutionId, Mode, TargetKey};
use crate::refusal::{AtPath, Result};
use crate::registry::Registry;
use crate::registry::format::Argv;
use crate::run_plan::Context;
use crate::run_plan::environment::{self, Variables};
use crate::{files, host, process};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mark {
    /// The run that set it, for people.
    pub run: String,
    pub execution_id: ExecutionId,
    pub registry: PathBuf,
    pub target: TargetKey,
    /// As it was then, in case the registry no longer has one.
    pub safe_state: Option<Argv>,
    pub python: Option<PathBuf>,
    pub timeout_seconds: u64,
    /// What `env` and `pass_env` gave the run, without secrets. Whoever recovers may have other values.
    pub configured: Variables,
    /// `TEST_ID` and the others that nothing overrides.
    pub identity: Variables,
    /// The mark in the environment of that run's processes.
    pub owner: String,
    pub grace_seconds: u64,
}

/// The `safe_state` of the project that left equipment unsafe.
pub struct Remedy {
    pub equipment: String,
    pub context: Context,
    pub argv: Argv,
    pub timeout_seconds: u64,
}

impl Mark {
    pub fn set(&self, name: &str) -> Result<()> {
        let path = file(name, "unsafe");
        files::write_json(&path, self).at(&path)
    }

    pub fn unset(name: &str) -> Result<()> {
        remove(file(name, "unsafe"))
    }

    /// Nothing if the equipment is safe.
    pub fn read(name: &str) -> Option<io::Result<Self>> {
        match files::read_json(&file(name, "unsafe")) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            read => Some(read),
        }
    }

    pub(super) fn remedy(name: &str, run: &mut dyn FnMut(&Remedy) -> Result<(), String>) -> Result<(), String> {
        let by_hand = format!("make it safe by hand and run `test-envs equipment clear {name}`");
        let Some(mark) = Self::read(name) else { return Ok(()) };
        let mark = mark.map_err(|cause| format!("The unsafe mark of {name} is unreadable ({cause}): {by_hand}."))?;
        process::end_strays(&mark.owner, Duration::from_secs(mark.grace_seconds));
        // A `safe_state` whose process was killed would otherwise switch off the next run's board.
        process::end_strays(&mark.recovery_owner(name), Duration::from_secs(mark.timeout_seconds));
        if let Some(remedy) = mark.remedy_for(name) {
            if !mark.is_trusted(name) {
                return Err(format!(
                    "Another user's run ({}) left {name} unsafe. Let them run again, or {by_hand}.",
                    mark.run
                ));
            }
            let is_there = remedy.context.root.is_dir();
            let done = if is_there { run(&remedy) } else { Err("that project's folder is gone".into()) };
            done.map_err(|cause| {
                format!(
                    "{name} is still unsafe after {}: its safe_state failed ({cause}). Mend that, or {by_hand}.",
                    mark.run
                )
            })?;
        }
        Self::unset(name).map_err(|refusal| refusal.message)
    }

    /// Not the run's own, since whoever writes the dead run's result ends those processes.
    fn recovery_owner(&self, name: &str) -> String {
        format!("{}-recovery-{name}", self.owner)
    }

    /// The registry as it is now comes first, so that a mistake in `safe_state` can be mended there.
    fn remedy_for(&self, name: &str) -> Option<Remedy> {
        let registry = Registry::load(&self.registry).ok();
        let current = registry.as_ref().and_then(|registry| Instrument::named(registry, name));
        let timeout_seconds = current.as_ref().map_or(self.timeout_seconds, |current| current.timeout_seconds);
        let argv = current.and_then(|current| current.safe_state).or(self.safe_state.clone())?;
        let mut context = match &registry {
            Some(registry) => Context::new(registry, registry.target(&self.target), Mode::Hil),
            None => Context {
                root: self.registry.parent()?.to_owned(),
                python: self.python.clone().ok_or("that project has no Python".into()),
                env: environment::build([], [], None),
            },
        };
        if is_ours(&file(name, "unsafe")) {
            context.restore(
                self.configured.clone(),
                registry.as_ref().map(|registry| (registry, registry.target(&self.target))),
            );
            context.env.extend(self.identity.clone());
        }
        let fixed =
            [(host::HIL_GATE, "true"), ("TEST_FIXTURE_MODE", "hil"), (OWNER_VARIABLE, &self.recovery_owner(name))];
        context.env.extend(fixed.map(|(name, value)| (name.into(), value.into())));
        Some(Remedy { equipment: name.to_owned(), context, argv, timeout_seconds })
    }

    /// Anyone can write a mark, so its command runs only for the same user, or in a project that is this user's own.
    fn is_trusted(&self, name: &str) -> bool {
        let same_command =
            |registry: Registry| Instrument::named(&registry, name).is_some_and(|now| now.safe_state.is_some());
        is_ours(&file(name, "unsafe"))
            || (is_ours(&self.registry) && Registry::load(&self.registry).is_ok_and(same_command))
    }
}

#[cfg(unix)]
fn is_ours(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: geteuid only reads.
    let us = unsafe { libc::geteuid() };
    path.metadata().is_ok_and(|metadata| [us, 0].contains(&metadata.uid()))
}

#[cfg(windows)]
fn is_ours(_path: &Path) -> bool {
    true
}
