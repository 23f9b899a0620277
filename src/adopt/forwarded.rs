//! The variables that a host has to hand on, so that its server behaves as the terminal does.

use std::collections::BTreeSet;

use crate::host;
use crate::registry::Registry;
use crate::run_plan::environment;

pub const STATE_DIR: &str = "TEST_ENVS_STATE_DIR";

pub struct Forwarded {
    pub names: BTreeSet<String>,
    /// Those in `pass_env`. A host takes only names, so each stands for the variables that it matches now.
    pub wildcards: BTreeSet<String>,
}

impl Forwarded {
    pub fn of(registry: &Registry) -> Self {
        let patterns = environment::wanted_by(registry).into_iter();
        let (wildcards, mut names): (BTreeSet<_>, BTreeSet<_>) =
            patterns.partition(|name| name.contains(['*', '?', '[']));
        let basics = environment::passed([]);
        names.extend(environment::passed(&wildcards).into_keys().filter(|name| !basics.contains_key(name)));
        names.insert(STATE_DIR.into());
        names.extend(registry.file.lab.is_some().then(|| host::LAB_CREDENTIALS.into()));
        names.extend(registry.file.ollama.is_some().then(|| "OLLAMA_HOST".into()));
        // A gate is opened in the host's settings, never by a variable that happens to be set.
        names.retain(|name| ![host::HIL_GATE, host::MKDOCS_GATE].iter().any(|gate| name.eq_ignore_ascii_case(gate)));
        Self { names, wildcards }
    }
}
