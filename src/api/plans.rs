//! `run_test_plan`: its arguments, what it stores, and its replies.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::campaigns::{CampaignRun, RunLine};
use super::questions::OpenQuestion;
use crate::git::CodeState;
use crate::record::{CodeChoice, ExecutionId, Mode, PandocFormat, Params, ReportPaths, Status, Weakening};
use crate::requirements::{Criteria, JudgedRequirement, PlanOutcome, RequirementStatus, Verdict};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct PlanArgs {
    /// A name from get_test_list_all
    pub plan: String,
    pub params: Option<Params>,
    /// An earlier execution_id to finish, or "last"
    pub resume: Option<String>,
    pub pandoc: Option<PandocFormat>,
    pub station: Option<String>,
    pub code: Option<CodeChoice>,
    pub wait_seconds: Option<f64>,
}

/// What the record of a plan, or of `run_test_all`, has beside its runs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanFindings {
    pub criteria: Criteria,
    /// As given, or as taken over from the plan that this one resumes.
    pub arguments: PlanArgs,
    pub requested_by: Option<String>,
    /// The caller's, at the start.
    pub code: CodeState,
    pub resumes: Option<ExecutionId>,
    /// The earlier runs that were cut short, and so ran again.
    pub repeated: Vec<String>,
    /// Those of them in which a case had failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_before: Vec<ExecutionId>,
    /// Known before the first run.
    pub warnings: Vec<String>,
    pub result_path: String,
    /// This and the rest are set at the end.
    pub verdict: Option<Verdict>,
    pub judged_on: Option<NaiveDate>,
    /// What changed in the code of a project without git.
    pub late_change: Option<String>,
    pub reports: ReportPaths,
    pub report_warnings: Vec<String>,
}

/// Its pages have the requirements first, and then the runs.
#[derive(Debug, Serialize)]
pub struct PlanReply {
    pub execution_id: ExecutionId,
    pub plan: String,
    pub status: Status,
    pub outcome: PlanOutcome,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsafe_equipment: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumes: Option<ExecutionId>,
    /// The runs by status, or `refused`.
    pub counts: BTreeMap<&'static str, usize>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub requirement_counts: BTreeMap<RequirementStatus, usize>,
    /// Empty until it has a verdict.
    pub requirements: Vec<JudgedRequirement>,
    #[serde(serialize_with = "as_lines")]
    pub runs: Vec<CampaignRun>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub weakened: Vec<Weakening>,
    /// Of the different entries, if the list was cut. The document has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weakened_total: Option<usize>,
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<OpenQuestion>,
    pub next: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_path: Option<String>,
    pub reports: ReportPaths,
    /// How many requirements and runs come before the first one here.
    #[serde(skip)]
    pub offset: usize,
    /// The ids of the first runs on later pages that failed or had an error.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failing_later: Vec<ExecutionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more: Option<String>,
}

/// Adds the parameters to the line of a refused run. The other lines have them.
#[derive(Serialize)]
pub struct PlanRunLine<'a> {
    #[serde(flatten)]
    line: RunLine<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<&'a Params>,
}

impl<'a> PlanRunLine<'a> {
    pub fn of(run: &'a CampaignRun) -> Self {
        let line = run.line();
        Self {
            params: (matches!(line, RunLine::Refused { .. }) && !run.params.is_empty()).then_some(&run.params),
            line,
        }
    }
}

fn as_lines<S: Serializer>(runs: &[CampaignRun], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(runs.iter().map(PlanRunLine::of))
}

#[derive(Serialize)]
pub struct DryRunReply {
    pub plan: String,
    /// Of runs, with their repeats.
    pub total: usize,
    /// Of the runs that have a usual time, one after the other.
    pub usual_seconds: f64,
    pub runs_without_usual_time: usize,
    /// With the reason, if the plan would be refused now.
    pub warnings: Vec<String>,
    pub runs: Vec<DryRun>,
}

#[derive(Serialize)]
pub struct DryRun {
    pub test_id: String,
    pub fixture_mode: Mode,
    #[serde(skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    pub repeat: usize,
    /// Of one run.
    pub usual_seconds: Option<f64>,
}
