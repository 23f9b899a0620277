//! Records which code and firmware a run tests.

use super::session::Session;
use crate::harness::Survey;
use crate::record::event::Event;
use crate::record::{Artifact, HarnessRecord, Kind};
use crate::record::{Tested, TestedCode};
use crate::registry::paths;
use crate::run_plan::{PartPlan, RunPlan, RunnerPlan};
use crate::store::Store;
use crate::{files, git};

/// Call it after the part's `prepare`, which may build its artifacts. Only the first call for a part counts.
pub fn record(session: &mut Session, part: &PartPlan) {
    if !session.hashed_scopes.insert(part.scope.clone()) {
        return;
    }
    let plan = session.plan.clone();
    let artifacts = artifacts_of(&plan, part);
    for Artifact { path, .. } in artifacts.iter().filter(|artifact| artifact.sha256.is_none()) {
        session.record(Event::Warning(format!("The artifact {path} is missing or unreadable, so it has no hash.")));
    }
    let survey = || Survey::begin(&plan.harness, &part.context.root, &plan.store.cache_dir());
    let is_first = session.hashed_scopes.len() == 1;
    if is_first && plan.scratch.is_some() && plan.kind != Kind::Trial {
        // A scratch checkout holds what earlier builds left, so only its tree says whether two runs had the same code.
        session.record(Event::Harness(HarnessRecord { code: None, ..survey().finish(false, &artifacts) }.into()));
    }
    if is_first && plan.scratch.is_none() {
        let mut survey = survey();
        let (git, warning) =
            git::snapshot_for_run(&plan.store, &generated(&plan), &mut |path, version| survey.add(path, version));
        session.record(Event::Harness(survey.finish(git.fingerprint.is_some(), &artifacts).into()));
        warning.into_iter().for_each(|warning| session.record(Event::Warning(warning)));
        if git.fingerprint.is_some() && git.fingerprint == plan.callers_fingerprint {
            session.record(Event::Tested(Tested { tested_code: Some(TestedCode::Caller), ..Tested::default() }));
        }
        session.record(Event::Provenance { git, artifacts });
    } else {
        session.record(Event::Artifacts(artifacts));
    }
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
    let repository = git::Repository::of(&plan.store, &generated(&plan));
    if let Some(path) = repository.and_then(|repository| repository.source_edited_since(&session.fold.git)) {
        session.record(Event::CodeChanged);
        session.record(Event::Warning(format!(
            "{path} changed during the check. If the run itself writes it, add it to .gitignore."
        )));
    }
}

/// The patterns of the files that the run itself writes.
pub fn generated(plan: &RunPlan) -> Vec<String> {
    let reports = plan.parts.iter().flat_map(|part| match &part.runner {
        RunnerPlan::Command { junit, .. } => junit.as_slice(),
        RunnerPlan::Python { .. } => &[],
    });
    plan.collect.iter().chain(reports).map(|pattern| paths::with_slashes(pattern)).collect()
}
