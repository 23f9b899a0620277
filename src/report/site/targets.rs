//! What all stations together know of each target.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::published::{PublishedHistory, StationTargets};
use crate::record::{RunMode, Status, TargetKey};
use crate::store::index::RunRow;

pub type Targets<'a> = BTreeMap<&'a TargetKey, SiteTarget<'a>>;

#[derive(Default)]
pub struct SiteTarget<'a> {
    pub histories: Vec<&'a PublishedHistory>,
    /// Its registered modes, and whether any station has run each.
    pub has_run: BTreeMap<RunMode, bool>,
    /// Empty once it is retired.
    pub verifies: BTreeSet<&'a str>,
    pub has_page: bool,
    /// No station registers it any more.
    pub is_retired: bool,
    unpublished: Vec<&'a RunRow>,
}

impl SiteTarget<'_> {
    /// The status of a newer run than the history's, if a station holds one that differs.
    pub fn unpublished_status(&self, history: &PublishedHistory) -> Option<Status> {
        let newer = self.unpublished.iter().filter(|run| history.is_overturned_by(run));
        newer.max_by_key(|run| run.position()).map(|run| run.status)
    }
}

pub fn of<'a>(
    histories: &'a BTreeMap<PathBuf, PublishedHistory>,
    stations: &'a BTreeMap<PathBuf, StationTargets>,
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
    for history in histories.values() {
        targets.entry(&history.target).or_default().histories.push(history);
    }
    for key in ever_published {
        targets.entry(key).or_default().has_page = true;
    }
    for target in targets.values_mut() {
        target.has_page |= !target.histories.is_empty();
        if target.has_run.is_empty() {
            target.is_retired =
                target.histories.is_empty() || target.histories.iter().any(|history| history.was_registered);
            let claims =
                target.histories.iter().filter(|_| !target.is_retired).flat_map(|history| &history.about.verifies);
            target.verifies.extend(claims.map(String::as_str));
        }
    }
    targets
}
