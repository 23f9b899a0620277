//! Compares two registry entries.

use std::collections::BTreeSet;

use crate::record::{Demands, Weakening, WeakeningKind};
use crate::text;

pub fn weakened(old: &Demands, new: &Demands) -> Vec<Weakening> {
    let mut details = Vec::new();
    if old.has_hil && !new.has_hil {
        details.push("the HIL mode was dropped".to_owned());
    } else if old.is_hil_first && !new.is_hil_first {
        details.push("the default mode: hil -> mock".to_owned());
    }
    for (name, had) in old.equipment.iter().filter(|_| new.has_hil) {
        let Some(has) = new.equipment.get(name) else {
            details.push(format!("the equipment {name} was dropped"));
            continue;
        };
        for (key, had, has) in [("safe_state", &had.safe_state, &has.safe_state), ("check", &had.check, &has.check)] {
            match (had, has) {
                (Some(_), None) => details.push(format!("the {key} of {name} was dropped")),
                (Some(was), Some(is)) if was != is => details.push(format!("{key} of {name}: {was} -> {is}")),
                _ => {}
            }
        }
    }
    details.extend((new.allow_skips && !old.allow_skips).then(|| "skipped cases are now allowed".to_owned()));
    // A new mode may bring its own runner, and a new option its value.
    let mut words = new.runner.split([' ', ',']);
    if !old.runner.split([' ', ',']).all(|was| words.any(|is| is == was)) && old.has_hil <= new.has_hil {
        details.push(format!("runner: {} -> {}", old.runner, new.runner));
    }
    let in_each_mode = old.prepare.iter().filter_map(|(mode, had)| Some((had, new.prepare.get(mode)?)));
    let times = |all: &[String], one: &String| all.iter().filter(|other| *other == one).count();
    let dropped = in_each_mode.flat_map(|(had, has)| had.iter().filter(move |one| times(has, one) < times(had, one)));
    details.extend(
        BTreeSet::from_iter(dropped).iter().map(|one| format!("the prepare command {one} was dropped or replaced")),
    );
    details.extend(lacking(&old.artifacts, &new.artifacts).map(|glob| format!("{glob} was dropped from artifacts")));
    details.extend(lacking(&old.harness, &new.harness).map(|glob| format!("{glob} was dropped from harness")));
    details.extend(lacking(&new.waivers, &old.waivers).map(|waiver| format!("a new waiver excuses {waiver}")));
    for (name, had) in &old.plans {
        let renamed = || new.plans.iter().find(|(name, _)| !old.plans.contains_key(*name)).map(|(_, has)| has);
        let Some(has) = new.plans.get(name).or_else(renamed) else {
            details.push(format!("the plan {name} no longer runs it"));
            continue;
        };
        let dropped: Vec<_> = lacking(&had.conditions, &has.conditions).cloned().collect();
        if !dropped.is_empty() {
            details.push(format!("the plan {name} no longer runs it with {}", dropped.join(", ")));
        } else if has.runs < had.runs {
            details.push(format!("its runs in the plan {name}: {} -> {}", had.runs, has.runs));
        }
    }
    let entry =
        |detail: String| Weakening { kind: WeakeningKind::Registry, case_id: None, detail: text::head(&detail, 400) };
    details.into_iter().map(entry).collect()
}

fn lacking<'a>(all: &'a [String], others: &'a [String]) -> impl Iterator<Item = &'a String> {
    all.iter().filter(|one| !others.contains(one))
}
