//! Reads the coverage that a run stored: one part for each of its runners.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde::Deserialize;

use crate::files;
use crate::record::{CoverageSummary, ExecutionId, TargetKey};
use crate::refusal::{Code, Result};
use crate::store::Store;
use crate::store::index::{Index, RunFilter, RunRow};

#[derive(Debug, Default, Deserialize)]
pub struct Coverage {
    /// By path from the project root.
    pub files: BTreeMap<String, FileCoverage>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct FileCoverage {
    pub statements: BTreeSet<u32>,
    pub missing: BTreeSet<u32>,
    /// The cases that executed any of it.
    pub cases: IndexSet<String>,
}

/// Nothing if the run stored no coverage that can be read.
pub fn summary(store: &Store, target: &TargetKey, id: &ExecutionId) -> Option<CoverageSummary> {
    let coverage = Coverage::read(store, target, id).ok()?;
    let folder = store.files(target, id).coverage;
    let pages = entries(store, target, id, "html").into_iter().map(|html| html.join("index.html"));
    Some(CoverageSummary {
        percent: percent(coverage.files.values()),
        path: store.relative(&folder),
        html: pages.into_iter().find(|page| page.is_file()).map(|page| store.relative(&page)),
    })
}

/// The latest run with coverage of each target, newest first. Partial runs, and those in which no case ran, come last.
pub fn latest_runs(store: &Store, index: &Index) -> Result<Vec<(TargetKey, RunRow)>> {
    let mut runs = Vec::new();
    for target in store.stored_targets() {
        let latest = |whole| {
            let recent = index.runs(&target, &RunFilter { with_coverage: true, whole, ..RunFilter::default() }, 10)?;
            let ran_cases = recent.iter().find(|run| run.summary.passed + run.summary.failed > 0);
            Ok(ran_cases.or(recent.first()).cloned())
        };
        runs.extend(latest(true)?.map_or_else(|| latest(false), |run| Result::Ok(Some(run)))?.map(|run| (target, run)));
    }
    runs.sort_by_cached_key(|(_, run)| std::cmp::Reverse(run.position()));
    Ok(runs)
}

/// To two decimals, and 100 only if nothing is missing.
pub fn percent<'a>(files: impl IntoIterator<Item = &'a FileCoverage>) -> f64 {
    let (statements, missing) =
        files.into_iter().fold((0, 0), |sum, file| (sum.0 + file.statements.len(), sum.1 + file.missing.len()));
    if missing == 0 {
        return 100.0;
    }
    ((10_000.0 * statements.saturating_sub(missing) as f64 / statements.max(1) as f64).round() / 100.0).min(99.99)
}

impl Coverage {
    pub fn read(store: &Store, target: &TargetKey, id: &ExecutionId) -> Result<Self> {
        let mut merged = Self::default();
        for (name, file) in Self::parts(store, target, id)?.into_iter().flat_map(|part| part.files) {
            merged.files.entry(name).or_default().add(file);
        }
        Ok(merged)
    }

    /// One for each runner.
    pub fn parts(store: &Store, target: &TargetKey, id: &ExecutionId) -> Result<Vec<Self>> {
        let unusable = |cause: String| Code::NotFound.because(format!("{cause}. Run it with coverage=\"terminal\"."));
        let mut parts = entries(store, target, id, "part-");
        parts.retain(|part| part.extension().is_some_and(|extension| extension == "json"));
        if parts.is_empty() {
            return Err(unusable(format!("Run {id} of {} has no coverage", target.name)));
        }
        let unreadable = |path: &Path, cause| unusable(format!("{} is unreadable: {cause}", store.relative(path)));
        parts.iter().map(|path| files::read_json(path).map_err(|cause| unreadable(path, cause))).collect()
    }

    /// The file at `path`, in any letter case, and its stored name.
    pub fn take(&mut self, path: &str) -> Option<(String, FileCoverage)> {
        self.files.remove_entry(path).or_else(|| {
            let name = self.files.keys().find(|name| name.to_lowercase() == path.to_lowercase())?.clone();
            self.files.remove_entry(&name)
        })
    }
}

impl FileCoverage {
    pub fn add(&mut self, other: Self) {
        let executed: BTreeSet<u32> = self.executed().chain(other.executed()).collect();
        self.statements.extend(other.statements);
        self.missing = &self.statements - &executed;
        self.cases.extend(other.cases);
    }

    pub fn was_executed(&self) -> bool {
        self.executed().next().is_some()
    }

    fn executed(&self) -> impl Iterator<Item = u32> {
        self.statements.difference(&self.missing).copied()
    }

    /// Such as `5` and `12-18`. As in coverage.py's report, a range spans lines that hold no statement.
    pub fn missing_ranges(&self) -> Vec<String> {
        let statements: Vec<_> = self.statements.iter().collect();
        let stretches = statements.split(|line| !self.missing.contains(line));
        let range = |lines: &[&u32]| match lines {
            [] => None,
            [only] => Some(only.to_string()),
            [first, .., last] => Some(format!("{first}-{last}")),
        };
        stretches.filter_map(range).collect()
    }
}

fn entries(store: &Store, target: &TargetKey, id: &ExecutionId, start: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(store.files(target, id).coverage).into_iter().flatten().flatten();
    let named = all.filter(|entry| entry.file_name().to_string_lossy().starts_with(start));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_missing_only_if_no_part_executed_it() {
        let part = |missing: &[u32]| FileCoverage {
            statements: [1, 2, 5, 6, 9, 12].into(),
            missing: missing.iter().copied().collect(),
            cases: IndexSet::new(),
        };
        let mut merged = part(&[2, 5, 6, 9, 12]);
        merged.add(part(&[1, 2, 5, 6, 12]));
        assert_eq!(merged.missing_ranges(), ["2-6", "12"]);
        assert_eq!(percent([&merged]), 33.33);
    }
}
