//! The durable mark that says "not known to be safe": set before a HIL run, cleared after its `safe_state`.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Executor, Instrument, SafeState, Spare};
use crate::files::Durability;
use crate::process::OWNER_VARIABLE;
use crate::record::{ExecutionId, Mode, TargetKey};
use crate::refusal::{AtPath, Result};
use crate::registry::Registry;
use crate::registry::format::Argv;
use crate::run_plan::environment::Variables;
use crate::run_plan::{Context, VariableSources, interpreter};
use crate::state_folder::platform::is_ours;
use crate::state_folder::{self, FileKind};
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
    /// As the registry spells it. The file's name is in lower case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its place among the run's `safe_state` commands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variable_sources: Option<VariableSources>,
    /// Stands in for `python` if the virtualenv is deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_python: Option<PathBuf>,
}

impl Mark {
    pub fn set(&self, name: &str) -> Result<()> {
        let content = serde_json::to_string_pretty(self).at(&FileKind::Mark.path(name))? + "\n";
        FileKind::Mark.write(name, content.as_bytes(), Durability::Synced)
    }

    /// Sets it again if it was deleted.
    pub fn restore(&self, name: &str) -> Result<()> {
        if FileKind::Mark.path(name).exists() { Ok(()) } else { self.set(name) }
    }

    /// Leaves the mark of another run, which got the equipment after a lock was deleted.
    pub fn unset(&self, name: &str) -> Result<()> {
        match Self::read(name) {
            Some(Ok(other)) if other.owner != self.owner => Ok(()),
            _ => FileKind::Mark.remove(name),
        }
    }

    /// Nothing if the equipment is safe.
    pub fn read(name: &str) -> Option<io::Result<Self>> {
        match files::read_json(&FileKind::Mark.path(name)) {
            Err(cause) if state_folder::is_absent(&cause) => None,
            read => Some(read),
        }
    }

    /// The mark of an earlier release has no position, so its registry has to tell.
    pub(super) fn position_of(&self, name: &str) -> Option<usize> {
        self.position.or_else(|| {
            let registry = Registry::load(&self.registry).ok()?;
            let instruments = Instrument::for_run(&registry, registry.target(&self.target)?);
            instruments.iter().position(|instrument| instrument.name.eq_ignore_ascii_case(name))
        })
    }

    /// Runs the `safe_state` that the mark asks for, and removes it. The caller has the equipment.
    pub(super) fn make_safe(name: &str, execute: Executor) -> Result<(), String> {
        let by_hand = format!("make it safe by hand and run `test-envs equipment clear {name}`");
        let Some(mark) = Self::read(name) else { return Ok(()) };
        let mark = mark.map_err(|cause| format!("The unsafe mark of {name} is unreadable ({cause}): {by_hand}."))?;
        process::end_strays(&mark.owner, Duration::from_secs(mark.grace_seconds));
        // A `safe_state` whose process was killed would otherwise switch off the next run's board.
        process::end_strays(&mark.recovery_owner(name), Duration::from_secs(mark.timeout_seconds));
        if let Some(safe_state) = mark.safe_state_of(name) {
            if !mark.is_trusted(name) {
                return Err(format!(
                    "Another user's run ({}) left {name} unsafe. Let them run again, or {by_hand}.",
                    mark.run
                ));
            }
            safe_state.run(&mark.spare(name), execute).map_err(|cause| {
                format!(
                    "{name} is still unsafe after {}: its safe_state failed ({cause}). Fix that, or {by_hand}.",
                    mark.run
                )
            })?;
        }
        mark.unset(name).map_err(|refusal| refusal.message)
    }

    /// Not the run's own, since whoever writes the dead run's result ends those processes.
    fn recovery_owner(&self, name: &str) -> String {
        format!("{}-recovery-{name}", self.owner)
    }

    /// The registry as it is now comes first, so that a mistake in `safe_state` can be fixed there.
    fn safe_state_of(&self, name: &str) -> Option<SafeState> {
        let registry = Registry::load(&self.registry).ok();
        let current = registry.as_ref().and_then(|registry| Instrument::named(registry, name));
        let timeout_seconds = current.as_ref().map_or(self.timeout_seconds, |current| current.timeout_seconds);
        let argv = current.and_then(|current| current.safe_state).or(self.safe_state.clone())?;
        let is_own = is_ours(&FileKind::Mark.path(name));
        let mut context = match registry.as_ref().map(|registry| (registry, registry.target(&self.target))) {
            Some((registry, target)) if is_own => {
                let guess = || VariableSources::guess(registry, target, &self.configured);
                self.variable_sources.clone().unwrap_or_else(guess).context(registry, target, &self.configured)
            }
            Some((registry, target)) => Context::new(registry, target, Mode::Hil),
            None => {
                let python = self.python.clone().ok_or("that project has no Python".into());
                let mut context = Context::without_registry(self.registry.parent()?.to_owned(), python);
                context.env.extend(self.configured.clone().into_iter().filter(|_| is_own));
                context
            }
        };
        context.env.extend(self.identity.clone().into_iter().filter(|_| is_own));
        let fixed =
            [(host::HIL_GATE, "true"), ("TEST_FIXTURE_MODE", "hil"), (OWNER_VARIABLE, &self.recovery_owner(name))];
        context.env.extend(fixed.map(|(name, value)| (name.into(), value.into())));
        Some(SafeState { equipment: name.to_owned(), context, argv, limit: Duration::from_secs(timeout_seconds) })
    }

    /// Another user's mark names no program for us.
    fn spare(&self, name: &str) -> Spare {
        let base_python = self.base_python.clone().filter(|_| is_ours(&FileKind::Mark.path(name)));
        Spare::of_interpreter(self.python.clone(), base_python.or_else(interpreter::on_path))
    }

    /// Anyone can write a mark, so its command runs only for the same user, or in a project that is this user's own.
    fn is_trusted(&self, name: &str) -> bool {
        let same_command =
            |registry: Registry| Instrument::named(&registry, name).is_some_and(|now| now.safe_state.is_some());
        is_ours(&FileKind::Mark.path(name))
            || (is_ours(&self.registry) && Registry::load(&self.registry).is_ok_and(same_command))
    }
}
