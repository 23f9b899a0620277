//! What the registry said about a HIL run's variables, so that a recovery can tell which were corrected since.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::context::{Context, declared, wanted};
use super::environment::{self, Variables, canonical};
use super::expansion;
use crate::record::Mode;
use crate::registry::{Registry, Target};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Declarations {
    /// What was taken from the server.
    wanted: Vec<String>,
    /// For each name in `env`. They are short, since every account can read them and a value may be a secret.
    digests: BTreeMap<String, String>,
}

impl Declarations {
    pub fn of(registry: &Registry, target: Target) -> Self {
        let mut digests = BTreeMap::<_, String>::new();
        for (name, value) in declared(registry, Some(target), Mode::Hil).flatten() {
            let digest = digests.entry(canonical(name)).or_default();
            *digest = hex::encode(&Sha256::digest(format!("{digest}{value}"))[..3]);
        }
        Self { wanted: wanted(registry, Some(target), Mode::Hil), digests }
    }

    /// Gives `context` the values that the run had, except where the registry has changed. `now` is missing if the
    /// run's target is gone.
    pub fn restore(&self, context: &mut Context, mut earlier: Variables, now: Option<(&Registry, Target)>) {
        let today = now.map_or(self.clone(), |(registry, target)| Self::of(registry, target));
        let tables: Vec<_> = now.iter().flat_map(|(it, target)| declared(it, Some(*target), Mode::Hil)).collect();
        let changed = today.digests.iter().filter(|(name, digest)| self.digests.get(*name) != Some(digest));
        let corrected = with_dependents(changed.map(|(name, _)| name.clone()).collect(), &tables);

        // A variable that the run lacked could choose another instrument.
        let newly_passed = environment::passed(today.wanted.iter().filter(|it| !self.wanted.contains(it)));
        let only_here = environment::configured(&context.env);
        let is_kept = |name: &String| newly_passed.contains_key(name) || corrected.contains(name);
        context.env.retain(|name, _| is_kept(name) || !only_here.contains_key(name));
        earlier.retain(|name, _| !corrected.contains(name));
        context.env.extend(earlier);

        // Again, so that a corrected value refers to the run's values. One that refers to itself would grow.
        for mut table in tables.into_iter().cloned() {
            table.retain(|name, value| {
                let name = canonical(name);
                corrected.contains(&name) && name != "PATH" && expansion::names_in(value).all(|other| other != name)
            });
            expansion::apply(&table, &mut context.env, &mut Vec::new());
        }
    }
}

/// `names`, and the variables whose values refer to them.
fn with_dependents(mut names: BTreeSet<String>, tables: &[&Variables]) -> BTreeSet<String> {
    while let Some((name, _)) = tables.iter().copied().flatten().find(|(name, value)| {
        !names.contains(&canonical(name)) && expansion::names_in(value).any(|other| names.contains(&other))
    }) {
        names.insert(canonical(name));
    }
    names
}
