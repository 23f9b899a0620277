//! What the registry says about one target.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Harness, bench};
use crate::record::{Demands, EquipmentCommands, Mode};
use crate::registry::format::Argv;
use crate::registry::{Registry, Target, paths};
use crate::{files, text};

/// These describe a target, and change nothing in its runs.
const WORDING: [&str; 4] = ["description", "category", "fixture_id", "prompt"];
const FROM_PROJECT: [&str; 4] = ["python", "env", "pass_env", "harness"];

/// Changes with the target's table, its equipment's, and the project's settings for its commands. Layout, order,
/// comments and descriptions do not count.
pub fn entry_digest(registry: &Registry, target: Target) -> String {
    let written = registry.as_written();
    let table = |kind: &str, name: &str| json!(written.get(kind).and_then(|tables| tables.get(name)));
    let mut own = table(target.test_type.as_str(), target.name);
    if let Value::Object(keys) = &mut own {
        keys.retain(|key, _| !WORDING.contains(&key.as_str()));
    }
    let equipment = bench::equipment_of(registry, target).into_iter();
    let equipment: Value = equipment.map(|(name, _)| (name.clone(), table("equipment", name))).collect();
    let mut all = json!([own, equipment, FROM_PROJECT.map(|key| table("project", key))]);
    all.sort_all_objects();
    hex::encode(&Sha256::digest(all.to_string())[..16])
}

/// `entry_digest`, and the content that the target's bench files have now.
pub fn bench_digest(registry: &Registry, target: Target) -> String {
    let mut digest = Sha256::new_with_prefix(entry_digest(registry, target));
    for path in Harness::of(registry, target, Mode::Hil).bench_files() {
        digest.update(format!("\0{path}\0{}", files::sha256(&registry.root.join(path)).unwrap_or_default()));
    }
    hex::encode(&digest.finalize()[..16])
}

/// What `target` demands, whatever mode it runs in.
pub fn demands(registry: &Registry, target: Target) -> Demands {
    let (table, words) = (target.table, |argv: &Option<Argv>| argv.as_ref().map(|argv| argv.join(" ")));
    let runner_in = |mode: &Mode| match target.command(*mode) {
        Some(argv) => argv.iter().filter(|word| !word.starts_with('-')).cloned().collect::<Vec<_>>().join(" "),
        None => text::word(table.runner.unwrap_or_default()),
    };
    let runners: BTreeSet<_> = target.modes().iter().map(runner_in).collect();
    let equipment = bench::equipment_of(registry, target).into_iter().map(|(name, table)| {
        (name.to_lowercase(), EquipmentCommands { check: words(&table.check), safe_state: words(&table.safe_state) })
    });
    let with_slashes = |globs: &[String]| globs.iter().map(|glob| paths::with_slashes(glob)).collect();
    Demands {
        runner: Vec::from_iter(runners).join(", "),
        has_hil: target.modes().contains(&Mode::Hil),
        allow_skips: table.allow_skips,
        prepare: target.modes().iter().map(|mode| (mode.to_string(), target.prepare(*mode).len())).collect(),
        artifacts: with_slashes(&table.artifacts),
        harness: with_slashes(&[&table.harness[..], &registry.file.project.harness].concat()),
        waivers: waivers(registry, target),
        equipment: equipment.collect(),
    }
}

/// Those of each plan that runs `target`. A later expiry makes another waiver.
fn waivers(registry: &Registry, target: Target) -> Vec<String> {
    fn rows<'a>(plan: &'a toml::Value, key: &str) -> impl Iterator<Item = &'a toml::Value> + use<'a> {
        plan.get(key).and_then(toml::Value::as_array).into_iter().flatten()
    }
    let word = |row: &toml::Value, key: &str| match row.get(key) {
        Some(toml::Value::String(word)) => word.clone(),
        other => other.map(ToString::to_string).unwrap_or_default(),
    };
    let plans = registry.as_written().get("plan").and_then(toml::Value::as_table).into_iter().flatten();
    let runs_it =
        |plan: &&toml::Value| rows(plan, "steps").any(|step| word(step, "target").eq_ignore_ascii_case(target.name));
    let waivers = plans.map(|(_, plan)| plan).filter(runs_it).flat_map(|plan| rows(plan, "waivers"));
    let waivers = waivers.map(|waiver| format!("{} until {}", word(waiver, "case"), word(waiver, "expires")));
    Vec::from_iter(waivers.collect::<BTreeSet<_>>())
}
