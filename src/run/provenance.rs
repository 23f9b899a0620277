//! Records which code and firmware a run tests.

use super::session::Session;
use crate::record::Artifact;
use crate::record::event::Event;
use crate::registry::paths;
use crate::run_plan::{RunPlan, RunnerPlan};
use crate::{files, git};

/// Records which code and firmware are tested, once: after `prepare`, which may build them.
pub fn record(session: &mut Session) {
    if std::mem::replace(&mut session.has_provenance, true) {
        return;
    }
    let plan = session.plan.clone();
    let mut artifacts = Vec::new();
    for pattern in &plan.artifacts {
        let found = paths::matching(&plan.store.root, pattern);
        if found.is_empty() {
            artifacts.push(Artifact { path: paths::with_slashes(pattern), sha256: None });
        }
        artifacts.extend(
            found.iter().map(|path| Artifact { path: plan.store.relative(path), sha256: files::sha256(path).ok() }),
        );
    }
    for Artifact { path, .. } in artifacts.iter().filter(|artifact| artifact.sha256.is_none()) {
        session.record(Event::Warning(format!("The artifact {path} is missing or unreadable, so it has no hash.")));
    }
    session.record(Event::Provenance { git: git::snapshot(&plan.store, &generated(&plan)), artifacts });
}

/// Rounds that tested different code say nothing of flakiness.
pub fn notice_edits(session: &mut Session) {
    let plan = session.plan.clone();
    let repository = git::Repository::of(&plan.store, &generated(&plan));
    if let Some(path) = repository.and_then(|repository| repository.source_edited_since(&session.fold.git)) {
        session.record(Event::CodeChanged);
        session.record(Event::Warning(format!(
            "{path} changed during the check. If the run itself writes it, have git ignore it."
        )));
    }
}

/// The patterns of the files that the run itself writes.
fn generated(plan: &RunPlan) -> Vec<String> {
    let reports = plan.parts.iter().flat_map(|part| match &part.runner {
        RunnerPlan::Command { junit, .. } => junit.as_slice(),
        RunnerPlan::Python { .. } => &[],
    });
    plan.collect.iter().chain(reports).map(|pattern| paths::with_slashes(pattern)).collect()
}
