//! What a run checked, what judged it, and what got weaker.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Case, CaseStatus, ExecutionId, Number, WeakeningKind};

/// A check that got weaker.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Weakening {
    pub kind: WeakeningKind,
    /// Null for the registry.
    pub case_id: Option<String>,
    pub detail: String,
}

impl fmt::Display for Weakening {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.case_id.as_deref().unwrap_or("registry"), self.detail)
    }
}

/// What a Python case asserts.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Asserted {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub assertions: Vec<Assertion>,
    /// A digest of the values that it was parametrized with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<String>,
    /// A digest of its function.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// It failed on a wrong name or import, and so says nothing about the subject.
    #[serde(skip_serializing_if = "Not::not")]
    pub has_slip: bool,
}

impl Asserted {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Assertion {
    pub text: String,
    /// Equal for two that assert the same, whatever their layout and numeric limits.
    pub key: String,
    /// Its numeric limits, each with the sign that makes a larger number looser.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slack: Vec<Number>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub unreached: bool,
    /// It is a call of `measure`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub measures: bool,
}

/// All that one case checks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Checks {
    /// Set if the case was skipped or expected to fail.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excused_as: Option<CaseStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<Limit>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub assertions: Vec<Assertion>,
}

impl Checks {
    pub fn of(case: &Case) -> Self {
        let limits = case.measurements.iter().filter(|measurement| measurement.has_limits()).map(|one| Limit {
            name: one.name.clone(),
            min: one.min,
            max: one.max,
            unit: one.unit.clone(),
            points: one.series.as_ref().map_or(1, |series| series.count),
        });
        let Asserted { assertions, parameters, .. } = &case.asserted;
        let excused_as = Some(case.status).filter(|status| matches!(status, CaseStatus::Skipped | CaseStatus::Xfailed));
        Self { excused_as, parameters: parameters.clone(), limits: limits.collect(), assertions: assertions.clone() }
    }
}

/// A measurement without its value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limit {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    pub points: u64,
}

/// What a target's registry entry demands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Demands {
    pub runner: String,
    pub has_hil: bool,
    pub allow_skips: bool,
    /// A run is HIL unless it asks for the mock.
    pub is_hil_first: bool,
    /// The program and the scripts of each command that runs before the tests, in each mode.
    pub prepare: BTreeMap<String, Vec<String>>,
    pub artifacts: Vec<String>,
    pub harness: Vec<String>,
    /// The cases that a test plan excuses.
    pub waivers: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub plans: BTreeMap<String, PlannedRuns>,
    pub equipment: BTreeMap<String, EquipmentCommands>,
}

/// What one test plan asks of a target.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PlannedRuns {
    pub runs: usize,
    /// Each mode, and each value of a parameter, such as `vcc=3.0`.
    pub conditions: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EquipmentCommands {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub safe_state: Option<String>,
}

/// Digests of the harness and the subject as the tests started.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Inputs {
    /// The registry file stands for the target's entries in it.
    pub files: BTreeMap<String, HarnessFile>,
    /// Null if there were too many files to read.
    pub subject: Option<SubjectDigest>,
    /// The files in `artifacts`, if all were there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifacts: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HarnessFile {
    pub content: String,
    /// Without layout, comments and test functions. Null if nothing in the file can reach a run.
    pub shared: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    pub is_bench: bool,
}

/// Without the files that cannot reach a run, such as a README.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SubjectDigest {
    /// Sources in a language such as C.
    pub compiled: String,
    pub others: String,
}

/// What judged a run, and what the next run is compared with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HarnessRecord {
    pub inputs: Inputs,
    /// Equal for two runs if no edit between them can have reached the second.
    pub code: Option<String>,
    /// By target: a run of `all` has several.
    pub demands: BTreeMap<String, Demands>,
    /// The cases that were collected and then left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deselected: Vec<String>,
    /// The requirements that their markers name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub deselected_verify: BTreeMap<String, Vec<String>>,
    /// The approved runs that this one was compared with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<ExecutionId>,
    #[serde(skip_serializing_if = "Carried::is_empty")]
    pub carried: Carried,
}

/// What the next run must be compared with, where this run itself is too weak or too incomplete.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Carried {
    pub cases: BTreeMap<String, Baseline>,
    pub demands: BTreeMap<String, Demands>,
    /// Of the runs that `failed_in` names.
    pub inputs: BTreeMap<String, Inputs>,
}

impl Carried {
    pub fn is_empty(&self) -> bool {
        self.cases.is_empty() && self.demands.is_empty()
    }
}

/// A case as it was.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Baseline {
    pub checks: Checks,
    pub body: Option<String>,
    /// The run in which it last failed, until it has passed with all of its checks.
    pub failed_in: Option<String>,
    /// The harness files whose edit made it pass.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<String>,
    /// In a run of `all`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
}

impl Baseline {
    /// `targets` are some of its run's.
    pub fn is_of_any(&self, targets: &[&str]) -> bool {
        self.scope.as_deref().map_or(!targets.is_empty(), |scope| targets.contains(&scope))
    }
}
