//! A person accepts a target's checks as its latest runs had them. No tool leads here.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::Service;
use crate::api::approval::{ApprovalReply, ApprovedRun};
use crate::api::runs::RunHead;
use crate::evidence::lock::{Approval, Approvals};
use crate::harness::LOCK_FILE;
use crate::record::{Kind, Outcome, RunMode, RunRecord, TargetKey};
use crate::refusal::{AtPath, Code, Result};
use crate::registry::{Registry, Target};
use crate::store::index::{Index, RunFilter};
use crate::{files, host};

/// `agrees` sees what would be accepted. Nothing is written unless it says yes.
pub fn approve(service: &Service, name: &str, agrees: impl FnOnce(&ApprovalReply) -> bool) -> Result<ApprovalReply> {
    let registry = service.registry()?;
    let key = registry.lookup(name, None)?;
    let target = registry.target(&key).ok_or_else(|| {
        Code::InvalidArgument.because("Approve each scope by its own name. A run of `all` is compared with them all.")
    })?;
    Approvals::read(&registry.root)?;
    let runs = latest_runs(&registry, &key, target)?;
    let approvals = runs.iter().map(approval_of).collect::<Result<Vec<_>>>()?;
    let shown = runs.iter().zip(&approvals).map(|(run, approval)| ApprovedRun {
        run: RunHead::of(run),
        cases: approval.cases.len(),
        limits: approval.cases.values().map(|checks| checks.limits.len()).sum(),
        assertions: approval.cases.values().map(|checks| checks.assertions.len()).sum(),
        accepted: run.weakened.clone(),
    });
    let mut reply = ApprovalReply { test_id: key.name.clone(), runs: shown.collect(), written: None };
    if agrees(&reply) {
        let turn = registry.store().cache_dir().join("approve.lock");
        let _turn = files::create_ignored_folder(&registry.store().cache_dir())
            .and_then(|()| files::Lock::wait(&turn))
            .at(&turn)?;
        let mut lock = Approvals::read(&registry.root)?;
        lock.retain(&key.name, |approval| has_mode(target, approval.mode));
        let newest = approvals[0].registry.clone();
        approvals.into_iter().for_each(|approval| lock.add(&key.name, approval));
        // The registry entry is one for all modes, and the newest run had the newest.
        lock.set_registry(&key.name, &newest);
        lock.write(&registry.root, registry.targets().map(|target| target.name))?;
        reply.written = Some(LOCK_FILE.into());
    }
    Ok(reply)
}

fn has_mode(target: Target, mode: RunMode) -> bool {
    target.modes().iter().any(|own| RunMode::from(*own) == mode)
}

/// The latest full run of each mode and set of parameters, on any station. Newest first.
fn latest_runs(registry: &Registry, key: &TargetKey, target: Target) -> Result<Vec<RunRecord>> {
    let store = registry.store();
    let index = Index::new(&store);
    let mut rows = Vec::new();
    for row in index.latest_by_conditions(key)?.into_iter().filter(|row| has_mode(target, row.fixture_mode)) {
        let like = RunFilter::whole_on(row.fixture_mode, &row.station);
        rows.extend(index.latest(key, &RunFilter { without_imports: true, params: Some(&row.params), ..like })?);
    }
    rows.sort_by_cached_key(|row| Reverse(row.position()));
    let mut seen = HashSet::new();
    rows.retain(|row| row.kind == Kind::Full && seen.insert((row.fixture_mode, row.params.key())));
    if rows.is_empty() {
        let name = &key.name;
        return Err(
            Code::NotFound.because(format!("{name} has no full run to approve. Use `test-envs run {name}` first."))
        );
    }
    rows.iter().map(|row| store.read(key, &row.execution_id)).collect()
}

fn approval_of(run: &RunRecord) -> Result<Approval> {
    let refused = |why: &str| {
        Code::InvalidArgument.because(format!(
            "The latest {} run of {} ({}) {why}. Run it again in that mode, then approve.",
            run.fixture_mode, run.test_id, run.execution_id
        ))
    };
    // Or a caller would decide what a station's lock says.
    if run.tested.other_code && run.tested.tested_tree.is_some() {
        return Err(refused("tested code that was sent from another checkout"));
    }
    if run.outcome < Outcome::Failed || run.summary.not_run > 0 {
        return Err(refused(&format!("did not run all of its cases ({})", run.outcome)));
    }
    Approval::of(run, host::account()).ok_or_else(|| refused("has no record of its checks"))
}
