//! What a published run says of requirements, and on which build it says so.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{Local, NaiveDate};
use serde::{Deserialize, Serialize};

use crate::record::{Artifact, CaseStatus, RunMode, RunRecord};
use crate::registry::Registry;
use crate::report::values;
use crate::requirements::{Criteria, RequirementStatus, Tally};

const MAX_LISTED: usize = 20;

/// The last day of each waiver, by its scope.
pub type WaiverDates = BTreeMap<String, NaiveDate>;

pub fn latest_dates(waivers: impl Iterator<Item = (String, NaiveDate)>) -> WaiverDates {
    waivers.collect::<BTreeSet<_>>().into_iter().collect()
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    /// Equal for two runs on identical files.
    pub code: Option<String>,
    pub artifacts: Vec<Artifact>,
    pub devices: Vec<String>,
    /// From the target's `verifies` and from markers.
    pub requirements: BTreeMap<String, RequirementStatus>,
    pub has_expected_failure: bool,
    /// The scopes of the waivers that it needs.
    pub waivers: BTreeSet<String>,
}

impl Claims {
    /// Under the waivers of all plans.
    pub fn of(registry: &Registry, record: &RunRecord) -> Self {
        let waivers = registry.file.plan.values().flat_map(|plan| &plan.waivers).cloned().collect();
        let (criteria, today) =
            (Criteria { waivers, ..Criteria::of_targets(registry, [&record.target()]) }, Local::now().date_naive());
        let mut tally = Tally::new(&criteria, today);
        tally.add(record, None);
        let used = criteria.waivers.iter().zip(&tally.waiver_matches).filter(|(_, matches)| **matches > 0);
        let named = tally.evidence.values().filter(|evidence| evidence.counts.total() > 0);
        let devices = record.devices.iter().filter(|_| record.fixture_mode != RunMode::Mock);
        Self {
            code: record.git.fingerprint.clone(),
            artifacts: record.artifacts.iter().take(MAX_LISTED).cloned().collect(),
            devices: devices.take(MAX_LISTED).map(values::identity).collect(),
            requirements: named.map(|evidence| (evidence.id.clone(), evidence.counts.status())).collect(),
            has_expected_failure: record.cases.iter().any(|case| case.status == CaseStatus::Xfailed),
            waivers: used.filter(|(waiver, _)| waiver.expires >= today).map(|(waiver, _)| waiver.scope()).collect(),
        }
    }

    /// When the first of its waivers runs out. Nothing if one has, or has left the registry.
    pub fn waived_until(&self, registered: &WaiverDates) -> Option<NaiveDate> {
        let first = self.waivers.iter().map(|scope| registered.get(scope).copied()).min()?;
        first.filter(|until| *until >= Local::now().date_naive())
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
