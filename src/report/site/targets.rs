//! What all stations together know of each target.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::published::{PublishedHistory, Station};
use crate::record::{RunMode, Status, TargetKey};
use crate::store::index::RunRow;

pub type Targets<'a> = BTreeMap<&'a TargetKey, Target<'a>>;

#[derive(Default)]
pub struct Target<'a> {
    pub ledgers: Vec<&'a PublishedHistory>,
    /// Its registered modes, and whether any station has run each.
    pub has_run: BTreeMap<RunMode, bool>,
    /// Empty once it is retired.
    pub verifies: BTreeSet<&'a str>,
    pub has_page: bool,
    /// No station registers it any more.
    pub is_retired: bool,
    unpublished: Vec<&'a RunRow>,
}

impl Target<'_> {
    /// The status of a newer run than the ledger's, if a station holds one that differs.
    pub fn unpublished_status(&self, ledger: &PublishedHistory) -> Option<Status> {
        let newer = self.unpublished.iter().filter(|run| ledger.is_overturned_by(run));
        newer.max_by_key(|run| run.started_at).map(|run| run.status)
    }
}

pub fn of<'a>(
    ledgers: &'a BTreeMap<PathBuf, PublishedHistory>,
    stations: &'a BTreeMap<PathBuf, Station>,
    ever_published: &'a [TargetKey],
) -> Targets<'a> {
    let mut targets = Targets::new();
    for registered in stations.values().flat_map(|station| &station.targets) {
        let target = targets.entry(&registered.target).or_default();
        target.verifies.extend(registered.verifies.iter().map(String::as_str));
        target.unpublished.extend(&registered.unpublished);
        for (mode, has_run) in &registered.has_run {
            *target.has_run.entry(*mode).or_default() |= has_run;
        }
    }
    for ledger in ledgers.values() {
        targets.entry(&ledger.target).or_default().ledgers.push(ledger);
    }
    for key in ever_published {
        targets.entry(key).or_default().has_page = true;
    }
    for target in targets.values_mut() {
        target.has_page |= !target.ledgers.is_empty();
        if target.has_run.is_empty() {
            target.is_retired = target.ledgers.is_empty() || target.ledgers.iter().any(|ledger| ledger.was_registered);
            let claims = target.ledgers.iter().filter(|_| !target.is_retired).flat_map(|ledger| &ledger.about.verifies);
            target.verifies.extend(claims.map(String::as_str));
        }
    }
    targets
}
