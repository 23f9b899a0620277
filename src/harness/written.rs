//! What the registry says about one target.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Harness, bench, names};
use crate::record::{Demands, EquipmentCommands, Mode, ParamValue, PlannedRuns};
use crate::registry::format::Argv;
use crate::registry::plans::{PlanTable, StepTable, Waiver};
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
    // Without a list of its own, the order of the tables is that of switching off.
    let mut equipment: Vec<_> = equipment.map(|(name, _)| (name, table("equipment", name))).collect();
    if !target.table.equipment.is_empty() {
        equipment.sort_by_key(|(name, _)| *name);
    }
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
    let prepare_in = |mode| target.prepare(mode).iter().map(|argv| program_of(argv)).collect();
    let with_slashes = |globs: &[String]| globs.iter().map(|glob| paths::with_slashes(glob)).collect();
    let plans = plans_of(registry, target);
    let is_for_it = |waiver: &&Waiver| waiver.target.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(target.name));
    let waivers = plans.iter().flat_map(|(_, plan, _)| &plan.waivers).filter(is_for_it);
    Demands {
        runner: Vec::from_iter(runners).join(", "),
        has_hil: target.modes().contains(&Mode::Hil),
        allow_skips: table.allow_skips,
        is_hil_first: target.default_mode() == Mode::Hil,
        prepare: target.modes().iter().map(|mode| (mode.to_string(), prepare_in(*mode))).collect(),
        artifacts: with_slashes(&table.artifacts),
        harness: with_slashes(&[&table.harness[..], &registry.file.project.harness].concat()),
        waivers: Vec::from_iter(waivers.map(in_words).collect::<BTreeSet<_>>()),
        plans: plans.iter().map(|(name, _, steps)| (name.to_lowercase(), planned_runs(target, steps))).collect(),
        equipment: equipment.collect(),
    }
}

/// Options and the sources that it compiles change with the subject.
fn program_of(argv: &[String]) -> String {
    let scripts = argv.iter().skip(1).filter(|word| names::is_source(word) && !names::is_compiled_source(word));
    Vec::from_iter(argv.iter().take(1).chain(scripts).map(|word| paths::with_slashes(word))).join(" ")
}

/// The plans that run `target`, each with its steps that do.
fn plans_of<'a>(registry: &'a Registry, target: Target) -> Vec<(&'a String, &'a PlanTable, Vec<&'a StepTable>)> {
    let steps = |plan: &'a PlanTable| plan.steps.iter().filter(|step| step.target.eq_ignore_ascii_case(target.name));
    let plans = registry.file.plan.iter().map(|(name, plan)| (name, plan, steps(plan).collect::<Vec<_>>()));
    plans.filter(|(.., steps)| !steps.is_empty()).collect()
}

/// Another expiry, target or condition makes another waiver.
fn in_words(waiver: &Waiver) -> String {
    let place = waiver.target.as_ref().map_or(String::new(), |target| format!(" in {target}"));
    let conditions = if waiver.params.is_empty() { String::new() } else { format!(" at {}", waiver.params) };
    let message = waiver.message.as_ref().map_or(String::new(), |message| format!(" with `{message}`"));
    format!("{}{place}{conditions}{message} until {}", waiver.case, waiver.expires)
}

fn planned_runs(target: Target, steps: &[&StepTable]) -> PlannedRuns {
    let mut conditions = BTreeSet::new();
    for step in steps {
        conditions.insert(format!("the mode {}", step.mode.unwrap_or(target.default_mode())));
        let varied = step.matrix.iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
        // `3` and `3.0` are one value.
        let word = |value: &ParamValue| value.as_f64().map_or(value.to_string(), |number| number.to_string());
        conditions.extend(step.params.iter().chain(varied).map(|(name, value)| format!("{name}={}", word(value))));
    }
    PlannedRuns { runs: steps.iter().map(|step| step.run_count()).sum(), conditions: Vec::from_iter(conditions) }
}
