//! Requirements, the evidence for them, and the verdict over several runs.

pub mod specification;
mod tally;
#[cfg(test)]
mod tally_tests;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use self::specification::Specification;
pub use self::tally::{Builds, Counts, RequirementEvidence, Source, Tally};
pub use self::verdict::{JudgedRequirement, Verdict};
use crate::record::{Mode, Outcome, Status, TargetKey, Weakening, WeakeningKind};
use crate::refusal::Result;
use crate::registry::Registry;
use crate::registry::plans::{PlanTable, Waiver};
use crate::text;

/// From best to worst. Also what one run or one case counts as.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum RequirementStatus {
    Pass,
    Waived,
    #[serde(rename = "NOT TESTED")]
    NotTested,
    Incomplete,
    Fail,
}

impl fmt::Display for RequirementStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&text::word(self))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanOutcome {
    Waived,
    MixedEvidence,
    /// That of the worst run, or `incomplete`.
    #[serde(untagged)]
    Plain(Outcome),
}

impl PlanOutcome {
    pub fn status(self) -> Status {
        match self {
            Self::Waived => Status::Pass,
            Self::MixedEvidence => Status::Skip,
            Self::Plain(outcome) => outcome.status(),
        }
    }
}

/// What runs are judged against. It is stored with them, so a later edit of the registry changes no document.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Criteria {
    /// The plan's name. Missing for `run_test_all`.
    pub plan: Option<String>,
    pub project: String,
    pub description: Option<String>,
    pub specification: Option<Specification>,
    pub waivers: Vec<Waiver>,
    /// By name.
    pub targets: BTreeMap<String, TargetCriteria>,
    /// What targets with a HIL mode verify, whether or not the plan runs them.
    pub needs_hardware: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<DroppedTarget>,
}

/// A target that the plan ran before, and no longer does.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DroppedTarget {
    pub name: String,
    pub was_failing: bool,
    /// A person approved it as a step of this plan.
    pub is_approved: bool,
}

impl DroppedTarget {
    pub fn as_weakening(&self) -> Weakening {
        let remark = if self.was_failing { ", which did not pass" } else { "" };
        let detail = format!("the plan no longer runs {}{remark}", self.name);
        Weakening { kind: WeakeningKind::Registry, case_id: None, detail }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetCriteria {
    pub verifies: Vec<String>,
    pub has_hil: bool,
    pub allow_skips: bool,
    /// It has no `prepare` in any mode.
    pub builds_nothing: bool,
    /// Of its parameters.
    pub units: BTreeMap<String, String>,
}

impl Criteria {
    pub fn of_targets<'a>(registry: &Registry, keys: impl IntoIterator<Item = &'a TargetKey>) -> Self {
        let of_target = |key: &TargetKey| {
            let (target, params) = (registry.target(key), registry.params_of(key).into_iter());
            let own = TargetCriteria {
                verifies: target.map_or(Vec::new(), |target| target.table.verifies.clone()),
                has_hil: target.is_some_and(|target| target.modes().contains(&Mode::Hil)),
                allow_skips: target.is_some_and(|target| target.table.allow_skips),
                builds_nothing: target.is_some_and(|it| it.modes().iter().all(|mode| it.prepare(*mode).is_empty())),
                units: params.filter_map(|(name, table)| Some((name.to_owned(), table.unit.clone()?))).collect(),
            };
            (key.name.clone(), own)
        };
        let with_hil = registry.targets().filter(|target| target.modes().contains(&Mode::Hil));
        Self {
            project: registry.project_name(),
            targets: keys.into_iter().collect::<BTreeSet<_>>().into_iter().map(of_target).collect(),
            needs_hardware: with_hil.flat_map(|target| &target.table.verifies).map(|id| key_of(id)).collect(),
            ..Self::default()
        }
    }

    pub fn of_plan(registry: &Registry, name: &str, plan: &PlanTable) -> Result<Self> {
        let keys = plan.steps.iter().map(|step| registry.lookup(&step.target, None)).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            plan: Some(name.to_owned()),
            description: plan.description.clone(),
            specification: plan
                .specification
                .as_ref()
                .map(|path| Specification::read(&registry.root, path))
                .transpose()?,
            waivers: plan.waivers.clone(),
            ..Self::of_targets(registry, &keys)
        })
    }

    /// What can be said before any run: rows that were passed over, each `verifies` of the registry that the
    /// specification lacks, and the tests of a requirement that the plan leaves out.
    pub fn warnings(&self, registry: &Registry) -> Vec<String> {
        let Some(specification) = &self.specification else { return Vec::new() };
        let known: BTreeSet<_> = specification.requirements.iter().map(|one| key_of(&one.id)).collect();
        let targets = registry.targets().filter(|target| self.targets.contains_key(target.name));
        let unknown = targets.flat_map(|target| target.table.verifies.iter().map(move |id| (target, id)));
        let unknown = unknown.filter(|(_, id)| !known.contains(&key_of(id))).take(20).map(|(target, id)| {
            let place = registry.place_of(&[target.test_type.as_str(), target.name, "verifies"]);
            specification.lacks(&format!("{place}: {}", target.name), id)
        });
        let left_out =
            registry.targets().filter(|target| !self.targets.contains_key(target.name)).filter_map(|target| {
                let id = target.table.verifies.iter().find(|id| known.contains(&key_of(id)))?;
                Some(format!("{} verifies {}, and is not in this plan.", target.name, text::head(id, 100)))
            });
        specification.warnings.iter().cloned().chain(unknown).chain(left_out.take(20)).collect()
    }
}

/// Letter case and outer spaces do not count in a requirement's id.
pub fn key_of(id: &str) -> String {
    id.trim().to_lowercase()
}

/// REQ-2 comes before REQ-10.
pub fn natural_order(id: &str) -> (String, usize, String) {
    (id.trim_end_matches(|letter: char| letter.is_ascii_digit()).to_owned(), id.len(), id.to_owned())
}
