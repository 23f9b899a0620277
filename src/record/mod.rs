//! The result of a run, as it is stored, and the pure fold that makes it from the journal's events.

pub mod advice;
mod case;
mod case_ref;
mod dialogue;
mod doubts;
pub mod event;
mod evidence;
mod firmware;
mod flaky;
pub mod fold;
#[cfg(test)]
mod fold_tests;
pub mod groups;
mod id;
mod params;
mod part;
mod people;
mod question;
mod tested;
mod vocabulary;

use std::collections::BTreeMap;

use chrono::{DateTime, FixedOffset, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::case::*;
pub use self::case_ref::CaseRef;
pub use self::doubts::{ABOUT_WEAKENED, Doubt};
pub use self::evidence::*;
pub use self::firmware::*;
pub use self::id::*;
pub use self::params::{ParamValue, Params};
pub use self::people::{AllowedBy, Initiator, RequestedBy};
pub use self::question::*;
pub use self::tested::Tested;
pub use self::vocabulary::*;

pub const SCHEMA_VERSION: u32 = 1;
/// An import's station or commit, when none was given.
pub const UNKNOWN: &str = "unknown";

/// The result of one run of test-envs. Ignore keys that you do not know.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(title = "test-envs result")]
pub struct RunRecord {
    pub schema_version: u32,
    pub execution_id: ExecutionId,
    pub test_type: TestType,
    /// The TEST ID or scope.
    pub test_id: String,
    pub fixture_mode: RunMode,
    pub kind: Kind,
    pub status: Status,
    pub outcome: Outcome,
    /// The checks that got weaker since the previous full run, or since the approval.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub weakened: Vec<Weakening>,
    /// The harness files that differ from the previous full run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub harness_changed: Vec<String>,
    /// The runner's own, if it exited by itself.
    pub exit_code: Option<i32>,
    /// Without the time in the queue.
    pub duration_seconds: f64,
    pub summary: Summary,
    /// The station.
    #[serde(rename = "test_name")]
    pub station: String,
    pub test_request: Requester,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_by: Option<RequestedBy>,
    /// Present if the run needed a grant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_by: Option<AllowedBy>,
    /// The station's local time, with its offset.
    pub started_at: DateTime<FixedOffset>,
    /// Takes the place of `started_at` in the order of runs, where a wrong clock would put this run before an earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order_time: Option<DateTime<Utc>>,
    #[serde(flatten)]
    pub about: About,
    #[serde(default)]
    pub os: String,
    /// The interpreter's version.
    pub python: Option<String>,
    /// Versions of test-envs, the runner and its plugins.
    #[serde(default)]
    pub tools: BTreeMap<String, String>,
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub git: Git,
    #[serde(default)]
    pub artifacts: Vec<Artifact>,
    /// A trial built what an earlier one had tested, so it ran no test.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub same_artifacts: bool,
    #[serde(flatten)]
    pub tested: Tested,
    /// What tests passed to `ct_result.device`.
    #[serde(default)]
    pub devices: Vec<Map<String, Value>>,
    /// One for each failed or errored case.
    #[serde(default)]
    pub failures: Vec<Failure>,
    /// Where the firmware was, if the run hung or crashed outside any case.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub firmware_frames: Vec<FirmwareFrame>,
    #[serde(default)]
    pub collection_errors: Vec<Fault>,
    /// Why the outcome is what it is, where the cases do not show it.
    #[serde(default)]
    pub problems: Vec<String>,
    /// Equipment that was not known to be safe when the run ended. It may be powered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsafe_equipment: Vec<String>,
    /// Cases that failed when last run and passed now, on changed code.
    #[serde(default)]
    pub fixed: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Doubt>,
    /// Measurements that have moved towards a limit by more than their noise explains.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Drift>,
    /// The full run or import before this one, in the same mode on the same station.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_run: Option<ExecutionId>,
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Those of `warnings` that are about writing the reports, and not about the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub report_warnings: Vec<String>,
    #[serde(default)]
    pub output_tail: String,
    /// Variables that a failure names, and that the server has but did not pass on to the tests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_back: Vec<String>,
    /// What to do now.
    #[serde(default)]
    pub next: String,
    #[serde(default)]
    pub result_path: String,
    #[serde(default)]
    pub reports: ReportPaths,
    /// Copies of the files that the target's `collect` names, and the output of `on_failure`.
    #[serde(default)]
    pub collected: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<CoverageSummary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flaky_check: Option<FlakyCheck>,
    #[serde(default)]
    pub cases: Vec<Case>,
    /// Missing in an import, a trial, and a run that ended before its tests could start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harness: Option<HarnessRecord>,
}

impl RunRecord {
    pub fn target(&self) -> TargetKey {
        TargetKey { test_type: self.test_type, name: self.test_id.clone() }
    }

    /// The collected files, then the attachments. A name that repeats gets ` #2`, ` #3` and so on.
    pub fn files(&self) -> Vec<Attachment> {
        let mut repeats = crate::text::Repeats::default();
        let all = self.collected.iter().chain(self.cases.iter().flat_map(|case| &case.attachments));
        let named = |file: &Attachment| {
            let mut name = file.name.clone();
            while let Some(numbered) = repeats.numbered(&name) {
                name = numbered;
            }
            Attachment { name, path: file.path.clone() }
        };
        all.map(named).collect()
    }

    pub fn add_report_warnings(&mut self, warnings: Vec<String>) {
        self.warnings.extend(warnings.iter().cloned());
        self.report_warnings.extend(warnings);
    }

    /// Before the reports are written again, which makes them stale.
    pub fn drop_report_warnings(&mut self) {
        let stale = std::mem::take(&mut self.report_warnings);
        self.warnings.retain(|warning| !stale.contains(warning));
    }
}

/// What the registry said of the target when the run was accepted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct About {
    pub project: String,
    pub description: Option<String>,
    pub category: Option<String>,
    pub fixture_id: Option<String>,
    pub verifies: Vec<String>,
    /// The equipment that the run locked.
    pub equipment: Vec<String>,
    pub prompt: Option<String>,
    /// The value of each parameter, defaults included.
    #[serde(skip_serializing_if = "Params::is_empty")]
    pub params: Params,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub total: u64,
    pub passed: u64,
    pub failed: u64,
    pub errors: u64,
    /// Expected failures included.
    pub skipped: u64,
    pub not_run: u64,
}

impl Summary {
    pub fn of<'a>(cases: impl IntoIterator<Item = &'a Case>) -> Self {
        let mut summary = Self::default();
        for case in cases {
            summary.total += 1;
            *match case.status {
                CaseStatus::Passed => &mut summary.passed,
                CaseStatus::Failed => &mut summary.failed,
                CaseStatus::Error => &mut summary.errors,
                CaseStatus::Skipped | CaseStatus::Xfailed => &mut summary.skipped,
                CaseStatus::NotRun => &mut summary.not_run,
            } += 1;
        }
        summary
    }
}

impl std::fmt::Display for Summary {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let counts = [
            (self.passed, "passed"),
            (self.failed, "failed"),
            (self.errors, if self.errors == 1 { "error" } else { "errors" }),
            (self.skipped, "skipped"),
            (self.not_run, "not run"),
        ];
        let parts: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(n, word)| format!("{n} {word}")).collect();
        formatter.pad(&if parts.is_empty() { "no cases".into() } else { parts.join(", ") })
    }
}

/// The short form of a case's first fault. The case itself has the traceback and the locals.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub id: String,
    pub message: String,
    pub location: Option<String>,
    #[serde(default)]
    pub frames: Vec<Frame>,
    /// From the innermost out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub firmware_frames: Vec<FirmwareFrame>,
    pub history: FailureHistory,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    pub case_id: String,
    /// The measurement.
    pub name: String,
    pub detail: String,
}

impl Drift {
    /// For a reply, where ids of any length would not fit.
    pub fn shortened(&self) -> Self {
        let cut = crate::text::head;
        Self { case_id: cut(&self.case_id, 200), name: cut(&self.name, 100), detail: cut(&self.detail, 300) }
    }
}

/// Empty outside a git repository.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Git {
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub dirty: Option<bool>,
    /// The git tree of the files as they were tested, if that differs from the commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<String>,
    /// Equal for two runs on identical files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The first changed files whose content `tree` lacks, each with a hash of its size and time. Null for a
    /// repository within this one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub left_out: BTreeMap<String, Option<String>>,
}

impl Git {
    /// Whether both left `path` out, and know that it had the same size and time.
    pub fn left_out_alike(&self, other: &Self, path: &str) -> bool {
        matches!(self.left_out.get(path), stamp @ Some(Some(_)) if stamp == other.left_out.get(path))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    pub path: String,
    /// Null if the file was missing.
    pub sha256: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReportPaths {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub markdown: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub docx: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub html: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CoverageSummary {
    pub percent: f64,
    /// The folder with the data for each file.
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub html: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FlakyCheck {
    /// A letter for each run: Passed, Failed, Error or Skipped.
    pub pattern: String,
    pub verdict: FlakyVerdict,
    pub failure_rate: f64,
    /// How many runs were asked for.
    pub runs: u32,
}

/// What the model said of a failed run. Stored beside the result, which is never changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub state: ModelState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default)]
    pub cause: Option<String>,
    #[serde(default)]
    pub suggestion: Option<String>,
    /// Why there is no answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}
