//! Finds the targets that a plan used to run. No run of theirs can say that they are gone.

use std::collections::BTreeMap;

use super::documents::Documented;
use crate::evidence::lock::Approvals;
use crate::record::Status;
use crate::registry::Registry;
use crate::requirements::{Criteria, DroppedTarget};

pub fn targets(registry: &Registry, plan: &str, now: &Criteria) -> Vec<DroppedTarget> {
    let lock = Approvals::read(&registry.root).unwrap_or_default();
    let mut dropped = BTreeMap::new();
    if let Some(Documented { campaign, findings }) = Documented::latest(registry, plan) {
        let ran = campaign.runs.iter().map(|run| (&run.target.name, run.status() != Status::Pass));
        let still_owed = findings.criteria.dropped.iter().filter(|one| one.was_failing);
        // Nobody can approve a target that has left the registry.
        let still_owed = still_owed.filter(|one| registry.named(&one.name).is_some()).map(|one| (&one.name, true));
        let is_settled = |name| lock.approvals_of(name).any(|(_, approval)| approval.run > campaign.execution_id);
        for (name, was_failing) in ran.chain(still_owed).filter(|(name, _)| !is_settled(name.as_str())) {
            let entry = DroppedTarget { name: name.clone(), was_failing, is_approved: false };
            dropped.entry(name.to_lowercase()).or_insert(entry).was_failing |= was_failing;
        }
    }
    for key in lock.targets_in_plan(plan) {
        let name = registry.named(key).map_or(key, |target| target.name).to_owned();
        dropped.insert(key.to_owned(), DroppedTarget { name, was_failing: false, is_approved: true });
    }
    dropped.into_values().filter(|one| !now.targets.keys().any(|name| name.eq_ignore_ascii_case(&one.name))).collect()
}
