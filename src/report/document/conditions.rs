//! The parameters that differ between a target's runs: as a grid, and as the axis of a plot.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::gathered::{Condition, RunGroup};
use crate::record::{ExecutionId, ParamValue, RunMode};
use crate::report::view::Capped;
use crate::requirements::{Counts, Criteria, RequirementStatus};

const MAX_COLUMNS: usize = 8;
const MAX_ROWS: usize = 200;

pub struct Conditions<'a> {
    pub group: &'a RunGroup,
    pub all: &'a IndexMap<String, Condition>,
    criteria: &'a Criteria,
    /// With their values: numbers from low to high, and others in the order of the runs.
    varying: IndexMap<&'a str, IndexSet<String>>,
}

#[derive(Serialize)]
pub struct Grid<'a> {
    target: &'a str,
    mode: RunMode,
    /// The parameters that are the same in every run.
    fixed: String,
    corner: String,
    columns: Vec<String>,
    rows: Capped<(String, Vec<Option<GridCell>>)>,
}

#[derive(Clone, Serialize)]
struct GridCell {
    status: RequirementStatus,
    counts: Option<String>,
}

#[derive(Serialize)]
pub struct RunsRow<'a> {
    target: &'a str,
    mode: RunMode,
    conditions: String,
    status: RequirementStatus,
    counts: String,
    stations: String,
    run: Option<&'a ExecutionId>,
}

/// Such as `197 passed, 3 failed`.
pub fn in_words(counts: &Counts) -> String {
    let Counts { passed, waived, failed, incomplete, not_run } = *counts;
    let parts =
        [(passed, "passed"), (failed, "failed"), (waived, "waived"), (incomplete, "incomplete"), (not_run, "not run")];
    let parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")).collect();
    parts.join(", ")
}

impl<'a> Conditions<'a> {
    pub fn of(criteria: &'a Criteria, group: &'a RunGroup, all: &'a IndexMap<String, Condition>) -> Self {
        let mut varying: IndexMap<_, IndexSet<_>> = IndexMap::new();
        for (name, value) in all.values().flat_map(|condition| condition.params.iter()) {
            varying.entry(name.as_str()).or_default().insert(value.to_string());
        }
        varying.retain(|_, values| values.len() > 1);
        let number = |value: &String| value.parse().unwrap_or(f64::MAX);
        varying.values_mut().for_each(|values| values.sort_by(|a, b| f64::total_cmp(&number(a), &number(b))));
        Self { group, all, criteria, varying }
    }

    pub fn unit(&self, name: &str) -> Option<&'a str> {
        Some(self.criteria.targets.get(&self.group.0)?.units.get(name)?)
    }

    fn setting(&self, name: &str, value: impl std::fmt::Display) -> String {
        format!("{name}={value}{}", self.unit(name).map_or(String::new(), |unit| format!(" {unit}")))
    }

    fn settings(&self, condition: &Condition, is_wanted: impl Fn(&str) -> bool) -> String {
        let wanted = condition.params.iter().filter(|(name, _)| is_wanted(name));
        wanted.map(|(name, value)| self.setting(name, value)).collect::<Vec<_>>().join(", ")
    }

    /// What tells a condition from the others, `without` one parameter.
    pub fn label(&self, position: usize, without: Option<&str>) -> String {
        self.settings(&self.all[position], |name| self.varying.contains_key(name) && Some(name) != without)
    }

    fn is_numeric(&self, name: &str) -> bool {
        self.all.values().all(|condition| condition.params.get(name).and_then(ParamValue::as_f64).is_some())
    }

    /// A number if one varies, and of those the one with the most values.
    pub fn axis(&self) -> Option<&'a str> {
        let best = self.varying.iter().max_by_key(|(name, values)| (self.is_numeric(name), values.len()));
        best.map(|(name, _)| *name)
    }

    /// Where each value of `name` lies between 0 and 1.
    pub fn places(&self, name: &str) -> IndexMap<String, f32> {
        let (values, is_numeric) = (&self.varying[name], self.is_numeric(name));
        let number =
            |(position, value): (usize, &String)| value.parse().ok().filter(|_| is_numeric).unwrap_or(position as f64);
        let numbers: Vec<f64> = values.iter().enumerate().map(number).collect();
        let (low, high) = numbers.iter().fold((f64::MAX, f64::MIN), |(low, high), at| (low.min(*at), high.max(*at)));
        let share =
            |number: &f64| Some(((number - low) / (high - low)) as f32).filter(|it| it.is_finite()).unwrap_or(0.5);
        let mut places: IndexMap<_, _> = values.iter().cloned().zip(numbers.iter().map(share)).collect();
        places.sort_by(|_, a, _, b| a.total_cmp(b));
        places
    }

    /// Nothing if no parameter varies.
    pub fn grid(&self) -> Option<Grid<'a>> {
        let fits = |name: &&str| self.varying[*name].len() <= MAX_COLUMNS;
        let across = Some(self.axis()?).filter(fits).or_else(|| self.varying.keys().copied().find(fits));
        let columns: Vec<_> = across.map_or(vec!["Result".into()], |name| {
            self.varying[name].iter().map(|value| self.setting(name, value)).collect()
        });
        let mut rows = IndexMap::new();
        for (position, Condition { params, counts, .. }) in self.all.values().enumerate() {
            let column = across.and_then(|name| self.varying[name].get_index_of(&params.get(name)?.to_string()));
            let row = rows.entry(self.label(position, across)).or_insert_with(|| vec![None; columns.len()]);
            let cell = GridCell { status: counts.status(), counts: (counts.total() > 1).then(|| in_words(counts)) };
            row[column.unwrap_or(0)] = Some(cell);
        }
        let down: Vec<_> = self.varying.keys().copied().filter(|name| Some(*name) != across).collect();
        Some(Grid {
            target: &self.group.0,
            mode: self.group.1,
            fixed: self.settings(&self.all[0], |name| !self.varying.contains_key(name)),
            corner: down.join(", "),
            columns,
            rows: Capped::of(rows, MAX_ROWS),
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = RunsRow<'a>> {
        self.all.values().map(|condition| RunsRow {
            target: &self.group.0,
            mode: self.group.1,
            conditions: self.settings(condition, |_| true),
            status: condition.counts.status(),
            counts: in_words(&condition.counts),
            stations: condition.stations.iter().cloned().collect::<Vec<_>>().join(", "),
            run: condition.example.as_ref().map(|(_, id)| id),
        })
    }
}
