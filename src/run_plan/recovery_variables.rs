//! Gives a recovery the variables of the run that left the bench unsafe, with the registry's corrections since.

use serde::{Deserialize, Serialize};

use super::context::{Context, declared, inherited, wanted};
use super::environment::{self, Variables, canonical};
use super::secrets::{self, Secrets};
use crate::record::Mode;
use crate::registry::{Registry, Target};

/// What a HIL run's variables were made from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct VariableSources {
    /// The names and patterns of what it took from the server.
    wanted: Vec<String>,
    /// What it got for those, without secrets.
    taken: Variables,
    /// The names in the target's own `env`.
    of_target: Vec<String>,
}

impl VariableSources {
    pub fn of(registry: &Registry, target: Target, context: &Context) -> Self {
        let (wanted, mut taken) =
            (wanted(registry, Some(target), Mode::Hil), inherited(registry, Some(target), Mode::Hil));
        let secrets = Secrets::new(&[secrets::values_in(&taken), secrets::values_in(&context.env)].concat());
        let is_wanted = environment::matcher(wanted.iter().map(String::as_str));
        taken.retain(|name, value| is_wanted(name) && !secrets.occur_in(value.as_bytes()));
        let of_target = declared(registry, Some(target), Mode::Hil).skip(1).flatten().map(|(name, _)| canonical(name));
        Self { wanted: wanted.clone(), taken, of_target: of_target.collect() }
    }

    /// For the mark of release 0.1, which has only the run's own values.
    pub fn guess(registry: &Registry, target: Option<Target>, configured: &Variables) -> Self {
        let mut taken = configured.clone();
        declared(registry, target, Mode::Hil).flatten().for_each(|(name, _)| drop(taken.remove(&canonical(name))));
        Self { wanted: Vec::new(), taken, of_target: configured.keys().cloned().collect() }
    }

    /// Today's `env` is applied to what the run took from its server. `configured` is what that gave the run.
    pub fn context(&self, registry: &Registry, target: Option<Target>, configured: &Variables) -> Context {
        let (was_wanted, mut given) =
            (environment::matcher(self.wanted.iter().map(String::as_str)), inherited(registry, target, Mode::Hil));
        // A variable that the run lacked could choose another instrument.
        let only_here = environment::configured(&given);
        given.retain(|name, _| !was_wanted(name) || !only_here.contains_key(name));
        let is_newly_passed =
            |name: &String| given.contains_key(name) && only_here.contains_key(name) && !self.taken.contains_key(name);
        let is_declared = |name: &String| {
            let is_overridden = target.is_none() && self.of_target.contains(name);
            !is_overridden
                && declared(registry, target, Mode::Hil).flatten().any(|(other, _)| canonical(other) == *name)
        };
        let mut unchanged = configured.clone();
        unchanged.retain(|name, _| !is_declared(name) && !is_newly_passed(name));
        given.extend(self.taken.clone());
        let mut context = Context::made_from(given, registry, target, Mode::Hil);
        context.env.extend(unchanged);
        context
    }
}
