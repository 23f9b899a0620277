//! Removes old runs, when asked to.

use std::path::{Path, PathBuf};
use std::{fs, io};

use chrono::{DateTime, Utc};
use walkdir::WalkDir;

use super::index::{Index, RunFilter};
use super::{RunFiles, Store};
use crate::record::{ExecutionId, Status, TargetKey};
use crate::refusal::{Refusal, Result};

/// A run goes only if every rule that is given lets it.
pub struct Rules {
    pub before: Option<DateTime<Utc>>,
    /// How many of a target's newest runs stay.
    pub keep: Option<usize>,
}

/// The runs of `target` that may go, oldest first. The newest run, the latest whole one and the last pass for each
/// mode, station and set of parameters, and those for which `is_needed` holds never do. Nor does an unreadable
/// result, which a person should look at.
pub fn choose(
    index: &Index,
    target: &TargetKey,
    rules: &Rules,
    is_needed: impl Fn(&ExecutionId) -> bool,
) -> Result<Vec<ExecutionId>> {
    let runs = index.runs(target, &RunFilter::default(), usize::MAX)?;
    let mut kept = Vec::new();
    for latest in index.latest_by_conditions(target)? {
        // A diagnosis compares with the last pass.
        let passes = RunFilter {
            status: Some(Status::Pass),
            params: Some(&latest.params),
            ..RunFilter::whole_on(latest.fixture_mode, &latest.station)
        };
        kept.extend(index.latest(target, &passes)?.map(|run| run.execution_id));
        kept.extend(index.maybe_later_than(target, &latest)?);
        kept.push(latest.execution_id);
    }
    let trials = index.runs(target, &RunFilter { trials: true, ..RunFilter::default() }, usize::MAX)?;
    let mut beyond_count: Vec<_> = runs.into_iter().skip(rules.keep.unwrap_or(1).max(1)).chain(trials).collect();
    beyond_count.sort_by_cached_key(|run| std::cmp::Reverse(run.position()));
    let old = beyond_count.into_iter().filter(|run| {
        // A run under a slow clock is no older than the one before it. An import is as old as its arrival.
        let time = run.order_time.or(run.execution_id.time()).unwrap_or(run.started_at.to_utc());
        rules.before.is_none_or(|before| time < before)
    });
    let ids = old.map(|run| run.execution_id).rev();
    Ok(ids.filter(|id| !kept.contains(id) && !is_needed(id)).collect())
}

pub fn size(store: &Store, target: &TargetKey, id: &ExecutionId) -> u64 {
    let entries =
        paths(store.files(target, id)).into_iter().flat_map(|path| WalkDir::new(path).follow_root_links(false));
    entries
        .flatten()
        .filter_map(|entry| entry.metadata().ok())
        .filter(|entry| entry.is_file())
        .map(|file| file.len())
        .sum()
}

/// The result goes last, so a run that cannot be removed whole is still listed and can be pruned again.
pub fn remove(store: &Store, target: &TargetKey, id: &ExecutionId) -> Result<()> {
    for path in paths(store.files(target, id)) {
        match remove_any(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(Refusal::storage(&path, cause)),
            _ => {}
        }
    }
    Ok(())
}

/// A link is removed, never followed.
fn remove_any(path: &Path) -> io::Result<()> {
    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

fn paths(files: RunFiles) -> [PathBuf; 9] {
    let RunFiles { result, log, diagnosis, markdown, plots, docx, html, attachments, coverage } = files;
    [docx, html, markdown, plots, coverage, attachments, diagnosis, log, result]
}
