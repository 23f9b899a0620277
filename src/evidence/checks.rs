//! Compares what one case checked in two runs.

use std::collections::HashMap;

use crate::record::{Assertion, Checks, Limit, Number, WeakeningKind};
use crate::text;

pub type Loss = (WeakeningKind, String);

/// How closely to look.
#[derive(Clone, Copy)]
pub struct Scrutiny {
    /// The case was failing, or a person approved it, so any change counts.
    pub is_strict: bool,
    /// The case passed, so what it did not do is gone, and not just cut short.
    pub is_complete: bool,
    /// If not, a difference can come from the readings alone.
    pub was_edited: bool,
}

pub fn losses(old: &Checks, new: &Checks, scrutiny: Scrutiny) -> Vec<Loss> {
    if old == new {
        return Vec::new();
    }
    let mut losses = of_limits(&old.limits, &new.limits, scrutiny);
    let lacks_measurement = losses.iter().any(|(kind, _)| *kind == WeakeningKind::Measurement);
    let assertions = of_assertions(&old.assertions, &new.assertions, scrutiny).into_iter();
    losses.extend(assertions.filter(|(kind, _)| !(lacks_measurement && *kind == WeakeningKind::Measurement)));
    if scrutiny.is_strict && scrutiny.was_edited && old.parameters.is_some() && old.parameters != new.parameters {
        losses.push((WeakeningKind::Assertion, "the values of its parameters changed".into()));
    }
    losses.dedup();
    losses
}

/// `old` with all that `new` adds or tightens.
pub fn strictest(mut old: Checks, new: Checks) -> Checks {
    old.excused_as = new.excused_as;
    let partners = partners(&new.limits, &old.limits);
    for (limit, partner) in new.limits.into_iter().zip(partners) {
        match partner.map(|position| &mut old.limits[position]) {
            Some(known) if looser_sides(known, &limit).is_empty() => (known.min, known.max) = (limit.min, limit.max),
            Some(_) => {}
            None => old.limits.push(limit),
        }
    }
    for assertion in new.assertions {
        match old.assertions.iter_mut().find(|known| known.key == assertion.key) {
            Some(known) if !is_looser(known, &assertion) => {
                *known = Assertion { unreached: known.unreached && assertion.unreached, ..assertion };
            }
            Some(_) => {}
            None => old.assertions.push(assertion),
        }
    }
    old
}

/// For each of `limits`, the position of the one in `others` that is the same use of the same name.
fn partners(limits: &[Limit], others: &[Limit]) -> Vec<Option<usize>> {
    let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
    others.iter().enumerate().rev().for_each(|(position, one)| by_name.entry(&one.name).or_default().push(position));
    limits.iter().map(|limit| by_name.get_mut(limit.name.as_str())?.pop()).collect()
}

fn of_limits(old: &[Limit], new: &[Limit], scrutiny: Scrutiny) -> Vec<Loss> {
    let Scrutiny { is_strict, is_complete, was_edited } = scrutiny;
    let mut losses = Vec::new();
    for (was, partner) in old.iter().zip(partners(old, new)) {
        let mut lose = |kind, what: String| losses.push((kind, format!("{}: {what}", text::head(&was.name, 100))));
        let Some(is) = partner.map(|position| &new[position]) else {
            let is_rarer = new.iter().any(|limit| limit.name == was.name);
            if is_complete && !is_rarer {
                lose(WeakeningKind::Measurement, "no longer measured against a limit".into());
            } else if is_complete && was_edited {
                lose(WeakeningKind::Measurement, "measured fewer times".into());
            }
            continue;
        };
        let sides = looser_sides(was, is);
        // Limits around a reference reading move from run to run.
        let has_only_moved = !was_edited && !looser_sides(is, was).is_empty();
        if !sides.is_empty() && !has_only_moved {
            lose(WeakeningKind::Limit, sides.join(", "));
        }
        if was_edited && is.points < was.points && (is_strict || is.points * 2 <= was.points) {
            lose(WeakeningKind::Measurement, format!("{} points -> {}", was.points, is.points));
        }
        if is_strict && was.unit.is_some() && is.unit != was.unit {
            let unit = |limit: &Limit| limit.unit.clone().unwrap_or("none".into());
            lose(WeakeningKind::Measurement, format!("unit {} -> {}", unit(was), unit(is)));
        }
    }
    losses
}

fn looser_sides(was: &Limit, is: &Limit) -> Vec<String> {
    let sides = [("min", was.min, is.min, -1.0), ("max", was.max, is.max, 1.0)].into_iter();
    let word = |limit: Option<Number>| limit.map_or("none".into(), text::word);
    sides
        .filter(|(_, was, is, sign)| was.is_some_and(|was| is.is_none_or(|is| is.0 * sign > was.0 * sign)))
        .map(|(side, was, is, _)| format!("{side} {} -> {}", word(was), word(is)))
        .collect()
}

fn is_looser(was: &Assertion, is: &Assertion) -> bool {
    was.slack.iter().zip(&is.slack).any(|(was, is)| is.0 > was.0)
}

fn of_assertions(old: &[Assertion], new: &[Assertion], scrutiny: Scrutiny) -> Vec<Loss> {
    let kind = |one: &Assertion| if one.measures { WeakeningKind::Measurement } else { WeakeningKind::Assertion };
    let mut added: Vec<_> = new.iter().filter(|is| old.iter().all(|was| was.key != is.key)).collect();
    let reached = |all: &[Assertion]| all.iter().filter(|one| !one.unreached).count();
    // A case that passed may be rewritten, as long as it checks no less.
    let is_less = scrutiny.was_edited && reached(new) < reached(old);
    let counts_lost = scrutiny.is_complete && (scrutiny.is_strict || is_less);
    let mut losses = Vec::new();
    for was in old {
        // Two functions can assert the same with other limits.
        let twins = || new.iter().filter(|is| is.key == was.key);
        let detail = match twins().find(|is| !is_looser(was, is)).or(twins().next()) {
            Some(is) if is_looser(was, is) => format!("`{}` -> `{}`", was.text, is.text),
            Some(is) if counts_lost && is.unreached && !was.unreached => format!("`{}` is no longer reached", was.text),
            None if counts_lost => match added.iter().position(|is| is.measures == was.measures) {
                Some(position) => format!("`{}` -> `{}`", was.text, added.remove(position).text),
                None => format!("`{}` is no longer checked", was.text),
            },
            _ => continue,
        };
        losses.push((kind(was), detail));
    }
    losses
}
