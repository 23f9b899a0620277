//! Records which code and firmware a run tests.

use std::cell::LazyCell;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use super::session::Session;
use crate::git::RunSnapshot;
use crate::harness::Survey;
use crate::record::event::Event;
use crate::record::{Artifact, HarnessRecord, Kind};
use crate::record::{Tested, TestedCode};
use crate::registry::paths;
use crate::run_plan::{PartPlan, RunPlan};
use crate::store::Store;
use crate::store::index::{Index, RunFilter, RunRow};
use crate::{files, git};

/// How far back a file is recognized as one that a run of the target wrote.
const RUNS_THAT_WROTE: usize = 50;

/// What has been read of the files, and is not in the journal yet.
pub struct Unrecorded {
    survey: Survey,
    snapshot: RunSnapshot,
    artifacts: Vec<Artifact>,
}

/// Call it after the part's `prepare`, which may build its artifacts. Only the first call for a part counts.
pub fn record(session: &mut Session, part: &PartPlan) {
    read_files(session, part);
    let Some(Unrecorded { mut survey, snapshot, artifacts }) = session.unrecorded.take() else { return };
    let (git, warning) = snapshot.finish(&mut |path, version| survey.add(path, version));
    session.record(Event::Harness(survey.finish(git.fingerprint.is_some(), &artifacts).into()));
    warning.into_iter().for_each(|warning| session.record(Event::Warning(warning)));
    if git.fingerprint.is_some() && git.fingerprint == session.plan.callers_fingerprint {
        session.record(Event::Tested(Tested { tested_code: Some(TestedCode::Caller), ..Tested::default() }));
    }
    session.record(Event::Provenance { git, artifacts });
}

/// The first half of `record`. Once it has returned, the tests may start and change files.
pub fn read_files(session: &mut Session, part: &PartPlan) {
    if !session.hashed_scopes.insert(part.scope.clone()) {
        return;
    }
    let (plan, root) = (session.plan.clone(), &part.context.root);
    let artifacts = artifacts_of(&plan, part);
    for Artifact { path, .. } in artifacts.iter().filter(|artifact| artifact.sha256.is_none()) {
        session.record(Event::Warning(format!("The artifact {path} is missing or unreadable, so it has no hash.")));
    }
    if session.hashed_scopes.len() > 1 || plan.kind == Kind::Trial && plan.scratch.is_some() {
        return session.record(Event::Artifacts(artifacts));
    }
    let mut survey = Survey::begin(&plan.harness, root, &plan.store.cache_dir());
    let snapshot = plan.scratch.is_none().then(|| RunSnapshot::begin(&plan.store, &plan.generated));
    let runs = LazyCell::new(|| times_of_latest_runs(&plan));
    let is_from_a_run = |path: &str| {
        let written = root.join(path).metadata().and_then(|file| file.modified());
        written.is_ok_and(|time| runs.iter().any(|run| run.contains(&time)))
    };
    match snapshot.as_ref().filter(|snapshot| snapshot.knows_every_file()) {
        Some(snapshot) => survey.note_untracked(&plan.store.cache_dir(), snapshot.untracked(), is_from_a_run),
        None => survey.add_from_disk(root),
    }
    if let Some(snapshot) = snapshot {
        session.unrecorded = Some(Unrecorded { survey, snapshot, artifacts });
    } else {
        // A scratch checkout holds what earlier builds left, so only its tree says whether two runs had the same code.
        session.record(Event::Harness(HarnessRecord { code: None, ..survey.finish(false, &artifacts) }.into()));
        session.record(Event::Artifacts(artifacts));
    }
}

fn times_of_latest_runs(plan: &RunPlan) -> Vec<Range<SystemTime>> {
    let rows = Index::new(&plan.store).runs(&plan.target, &RunFilter::default(), RUNS_THAT_WROTE).unwrap_or_default();
    let span = |row: RunRow| {
        let start = SystemTime::from(row.started_at);
        Some(start..start.checked_add(Duration::try_from_secs_f64(row.duration_seconds).ok()?)?)
    };
    rows.into_iter().filter(|row| row.kind != Kind::Import).filter_map(span).collect()
}

pub fn artifacts_of(plan: &RunPlan, part: &PartPlan) -> Vec<Artifact> {
    part.artifacts.iter().flat_map(|pattern| hashed(&plan.code_store(), pattern)).collect()
}

fn hashed(store: &Store, pattern: &str) -> Vec<Artifact> {
    let found = paths::matching(&store.root, pattern);
    if found.is_empty() {
        return vec![Artifact { path: paths::with_slashes(pattern), sha256: None }];
    }
    found.iter().map(|path| Artifact { path: store.relative(path), sha256: files::sha256(path).ok() }).collect()
}

/// Rounds that tested different code say nothing of flakiness.
pub fn notice_edits(session: &mut Session) {
    let plan = session.plan.clone();
    let repository = git::Repository::of(&plan.store, &plan.generated);
    if let Some(path) = repository.and_then(|repository| repository.source_edited_since(&session.fold.git)) {
        session.record(Event::CodeChanged);
        session.record(Event::Warning(format!(
            "{path} changed during the check. If the run itself writes it, add it to .gitignore."
        )));
    }
}
