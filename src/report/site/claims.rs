//! What a published run says of requirements, and on which build it says so.

use std::collections::BTreeMap;

use chrono::{Local, NaiveDate};
use serde::{Deserialize, Serialize};

use crate::record::{Artifact, CaseStatus, RunMode, RunRecord};
use crate::registry::Registry;
use crate::report::values;
use crate::requirements::{Criteria, RequirementStatus, Tally};

const MAX_LISTED: usize = 20;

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
    /// When the first of the waivers that it needs runs out.
    pub waived_until: Option<NaiveDate>,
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
            waived_until: used.map(|(waiver, _)| waiver.expires).filter(|expires| *expires >= today).min(),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
