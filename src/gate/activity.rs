//! The machine's record of HIL runs: a small file for each, outside every project.
//!
//! A file is written when its run is accepted, so a run that is killed is there too. Files are replaced and never
//! appended to, which every account can do to every other's.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use chrono::{DateTime, FixedOffset, Local};
use serde::{Deserialize, Serialize};

use crate::files::{Durability, Lock};
use crate::host;
use crate::record::fold::Fold;
use crate::record::{
    AllowedBy, ExecutionId, Kind, Outcome, Params, RequestedBy, RunMode, RunRecord, Status, Summary, Weakening,
};
use crate::refusal::{AtPath, Result};
use crate::{state_folder, text};

/// The oldest go first.
const MAX_RUNS: usize = 20_000;
const WEAKENED_BYTES: usize = 2_500;
const ENTRY: &str = "json";
/// Locked while the run's supervisor lives.
const ALIVE: &str = "alive";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BenchRun {
    pub execution_id: ExecutionId,
    pub test_id: String,
    pub kind: Kind,
    pub status: Status,
    pub outcome: Outcome,
    pub project: String,
    pub root: String,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    /// When it was accepted, until it starts.
    pub started_at: DateTime<FixedOffset>,
    pub ended_at: Option<DateTime<FixedOffset>>,
    pub summary: Option<Summary>,
    pub requested_by: Option<RequestedBy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_by: Option<AllowedBy>,
    pub equipment: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsafe_equipment: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub weakened: Vec<Weakening>,
    /// Present if `weakened` was cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weakened_total: Option<usize>,
}

/// Says that a run goes on, until it is dropped or its process dies.
pub struct Presence(Option<Lock>, PathBuf);

impl Drop for Presence {
    fn drop(&mut self) {
        self.0 = None;
        let _ = fs::remove_file(&self.1);
    }
}

/// Enters a run that was just accepted. `root` is its project's.
pub fn accept(root: &Path, fold: &Fold) -> Result<Presence> {
    let alive = path_of(root, &fold.header.execution_id).with_extension(ALIVE);
    state_folder::prepare_subfolder(&folder()).at(&folder())?;
    let presence = Presence(Some(state_folder::open(&alive).and_then(Lock::wait_on).at(&alive)?), alive);
    forget_oldest(&folder(), MAX_RUNS - 1);
    write(root, &BenchRun::going(root, fold), Durability::Derived).map(|()| presence)
}

/// Before the run touches equipment.
pub fn start(root: &Path, fold: &Fold) -> Result<()> {
    write(root, &BenchRun::going(root, fold), Durability::Synced)
}

/// A run that another machine had accepted is not entered here.
pub fn end(root: &Path, record: &RunRecord) -> Result<()> {
    let path = (record.fixture_mode == RunMode::Hil).then(|| path_of(root, &record.execution_id));
    let Some(entered) = path.and_then(|path| state_folder::read_json::<BenchRun>(&path).ok()) else { return Ok(()) };
    let duration = chrono::TimeDelta::milliseconds((record.duration_seconds * 1000.0) as i64);
    let weakened = text::fitting(record.weakened.iter().cloned(), WEAKENED_BYTES);
    let run = BenchRun {
        status: record.status,
        outcome: record.outcome,
        started_at: record.started_at,
        ended_at: Some(record.started_at + duration),
        summary: Some(record.summary),
        unsafe_equipment: record.unsafe_equipment.clone(),
        weakened_total: Some(record.weakened.len()).filter(|total| *total > weakened.len()),
        weakened,
        ..entered
    };
    write(root, &run, Durability::Synced)
}

/// The runs that went on at `since` or later, newest first, and how many files could not be read.
pub fn read(since: Option<DateTime<Local>>) -> Result<(Vec<BenchRun>, usize)> {
    let (mut runs, mut unreadable) = (Vec::new(), 0);
    for path in entries(&folder()).at(&folder())? {
        // Asked first: a run that ends in between then has its verdict in the file.
        let is_alive = Lock::is_held(&path.with_extension(ALIVE));
        match state_folder::read_json::<BenchRun>(&path) {
            Ok(run) if run.status == Status::Running && !is_alive => {
                runs.push(BenchRun { status: Status::Error, outcome: Outcome::Interrupted, ..run });
            }
            Ok(run) => runs.push(run),
            Err(cause) => unreadable += usize::from(!state_folder::is_absent(&cause)),
        }
    }
    let is_recent = |run: &BenchRun| since.is_none_or(|since| run.ended_at.unwrap_or(run.started_at) >= since);
    runs.retain(|run| run.status == Status::Running || is_recent(run));
    runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
    Ok((runs, unreadable))
}

impl BenchRun {
    fn going(root: &Path, fold: &Fold) -> Self {
        let header = &fold.header;
        Self {
            execution_id: header.execution_id.clone(),
            test_id: header.target.name.clone(),
            kind: header.kind,
            status: Status::Running,
            outcome: if fold.started_at.is_some() { Outcome::Running } else { Outcome::Queued },
            project: header.about.project.clone(),
            root: root.to_string_lossy().into_owned(),
            params: header.about.params.clone(),
            started_at: fold.started_at.unwrap_or(header.accepted_at),
            ended_at: None,
            summary: None,
            requested_by: header.requested_by.clone(),
            allowed_by: fold.allowed_by.clone(),
            equipment: header.about.equipment.clone(),
            unsafe_equipment: Vec::new(),
            weakened: Vec::new(),
            weakened_total: None,
        }
    }
}

fn folder() -> PathBuf {
    host::state_dir().join("activity")
}

/// An id starts with its time, so the names sort by age.
fn path_of(root: &Path, id: &ExecutionId) -> PathBuf {
    folder().join(format!("{id}-{}.{ENTRY}", state_folder::name_of_project(root)))
}

fn write(root: &Path, run: &BenchRun, durability: Durability) -> Result<()> {
    let path = path_of(root, &run.execution_id);
    state_folder::prepare_subfolder(&folder()).at(&folder())?;
    state_folder::write(&path, &serde_json::to_vec(run).unwrap_or_default(), durability)
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let all = match fs::read_dir(folder) {
        Err(cause) if state_folder::is_absent(&cause) => return Ok(Vec::new()),
        all => all?,
    };
    let paths = all.flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.extension().is_some_and(|extension| extension == ENTRY)).collect())
}

fn forget_oldest(folder: &Path, keep: usize) {
    let mut entries = entries(folder).unwrap_or_default();
    let Some(surplus) = entries.len().checked_sub(keep).filter(|surplus| *surplus > 0) else { return };
    entries.select_nth_unstable_by(surplus - 1, |a, b| a.as_os_str().cmp(b.as_os_str()));
    for path in entries[..surplus].iter().filter(|path| !Lock::is_held(&path.with_extension(ALIVE))) {
        let _ = fs::remove_file(path.with_extension(ALIVE));
        let _ = fs::remove_file(path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_runs_are_forgotten_unless_they_go_on() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        for name in ["1.json", "2.json", "2.alive", "3.json", "4.json", "5.json"] {
            fs::write(path(name), "").unwrap();
        }
        let _going = Lock::wait(&path("1.alive")).unwrap();
        forget_oldest(folder.path(), 2);
        let mut left: Vec<_> = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        left.sort();
        assert_eq!(left, ["1.alive", "1.json", "4.json", "5.json"]);
    }
}
