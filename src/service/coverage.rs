//! `get_test_coverage_for_file`: which lines of a file no test reached, and which cases executed it.

use std::fs;
use std::time::SystemTime;

use super::{Call, Service};
use crate::api::coverage::{CoverageArgs, CoverageReply, OtherRun};
use crate::record::{ExecutionId, TargetKey};
use crate::refusal::{Code, Result};
use crate::registry::paths;
use crate::store::Store;
use crate::store::index::{Index, RunRow};
use crate::triage::coverage::{self, Coverage, FileCoverage};
use crate::{api, text};

struct CoveredRun {
    target: TargetKey,
    run: RunRow,
    path: String,
    file: FileCoverage,
}

pub fn get_test_coverage_for_file(service: &Service, _: &Call, args: CoverageArgs) -> Result<CoverageReply> {
    let store = service.registry()?.store();
    let path = project_path(&store, &args.path)?;
    let offset = api::offset(args.cursor.as_deref())?;
    let runs = match args.execution_id {
        Some(id) => {
            let record = store.find(&ExecutionId::try_from(id)?)?;
            vec![(record.target(), RunRow::of(&record))]
        }
        None => coverage::latest_runs(&store, &Index::new(&store))?,
    };
    let mut measured = measurements(&store, runs, &path)?;
    measured.sort_by_key(|one| (one.file.cases.is_empty(), !one.file.was_executed(), !one.run.kind.is_whole()));
    let CoveredRun { target, run, path, file } = measured.remove(0);

    let others = measured.into_iter().filter(|other| other.file.was_executed()).take(5).map(|other| OtherRun {
        test_id: other.target.name,
        execution_id: other.run.execution_id,
        percent: coverage::percent([&other.file]),
    });
    let modified = fs::metadata(store.root.join(&path)).and_then(|metadata| metadata.modified());
    let ended = SystemTime::from(run.started_at + chrono::TimeDelta::seconds(run.duration_seconds.min(1e9) as i64));
    let ranges = file.missing_ranges();
    Ok(CoverageReply {
        path,
        test_id: target.name,
        execution_id: run.execution_id,
        kind: run.kind,
        fixture_mode: run.fixture_mode,
        percent: coverage::percent([&file]),
        statements: file.statements.len(),
        cases: file.cases.iter().skip(offset.saturating_sub(ranges.len())).map(|id| text::head(id, 1000)).collect(),
        missing: ranges.into_iter().skip(offset).collect(),
        total_cases: file.cases.len(),
        next_cursor: None,
        edited_since: !modified.is_ok_and(|time| time <= ended),
        other_runs: others.collect(),
        offset,
    })
}

pub(super) fn project_path(store: &Store, written: &str) -> Result<String> {
    paths::inside(&store.root, written).map(|path| paths::as_on_disk(&store.root, &path)).ok_or_else(|| {
        Code::InvalidArgument.because(format!(
            "`{}` is outside the project. Give a path from the project root.",
            text::head(written, 200)
        ))
    })
}

/// At least one, in the order of `runs`.
fn measurements(store: &Store, runs: Vec<(TargetKey, RunRow)>, path: &str) -> Result<Vec<CoveredRun>> {
    let (mut measured, mut known, mut unreadable) = (Vec::new(), Vec::new(), None);
    for (target, run) in runs {
        match Coverage::read(store, &target, &run.execution_id) {
            Ok(mut coverage) => {
                measured.extend(coverage.take(path).map(|(path, file)| CoveredRun { target, run, path, file }));
                known.extend(coverage.files.into_keys());
            }
            Err(refusal) => unreadable = Some(refusal),
        }
    }
    if !measured.is_empty() {
        return Ok(measured);
    }
    if known.is_empty() {
        let none = "No run has coverage yet. Run a target with coverage=\"terminal\" (`--coverage terminal`).";
        return Err(unreadable.unwrap_or_else(|| Code::NotFound.because(none)));
    }
    let same_name = known.iter().filter(|known| known.ends_with(&format!("/{path}")));
    let hint = same_name.map(|known| format!(" Did you mean `{known}`?")).next();
    Err(Code::NotFound.because(format!(
        "Coverage has no file `{}`.{} It measures the Python files under [project] source.",
        text::head(path, 200),
        hint.unwrap_or_else(|| text::did_you_mean(path, known.iter().map(String::as_str)))
    )))
}
