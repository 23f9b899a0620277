//! `get_test_history` and `set_note`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::{CaseStatus, ExecutionId, Kind, Mode, Number, Outcome, Params, RunMode, Status, TestType};

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct HistoryArgs {
    /// TEST ID or scope.
    pub test_id: String,
    pub case_id: Option<String>,
    pub fixture_mode: Option<Mode>,
    pub branch: Option<String>,
    /// Default 20.
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

#[derive(Serialize)]
pub struct HistoryReply {
    pub test_id: String,
    pub test_type: TestType,
    pub total: u64,
    pub runs: Vec<PastRun>,
    pub next_cursor: Option<ExecutionId>,
    pub warnings: Vec<String>,
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_case_notes: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub case_notes: Vec<CaseNote>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_trends: Option<String>,
    pub trends: Vec<ShortTrend>,
}

#[derive(Serialize)]
pub struct PastRun {
    pub execution_id: ExecutionId,
    pub kind: Kind,
    pub status: Status,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case_status: Option<CaseStatus>,
    pub counts: String,
    pub fixture_mode: RunMode,
    #[serde(rename = "test_name")]
    pub station: String,
    #[serde(skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    pub duration_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dirty: bool,
}

#[derive(Serialize)]
pub struct CaseNote {
    pub case_id: String,
    pub text: String,
}

#[derive(Serialize)]
pub struct ShortTrend {
    pub case_id: String,
    pub name: String,
    pub unit: Option<String>,
    pub fixture_mode: RunMode,
    #[serde(rename = "test_name")]
    pub station: String,
    #[serde(skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    pub min: Option<Number>,
    pub max: Option<Number>,
    /// Oldest first.
    pub values: Vec<Number>,
    /// The run of each value. If a page is short of room, a trend without them has those of the trend before it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub execution_ids: Vec<ExecutionId>,
    /// The commit of each value, with `+` for uncommitted edits. Left out with `execution_ids`, and outside git.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<Option<String>>,
    pub change: Number,
    pub out_of_limits: usize,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct NoteArgs {
    /// TEST ID or scope.
    pub test_id: String,
    /// Empty deletes the note.
    #[schemars(length(min = 0))]
    pub text: String,
    pub case_id: Option<String>,
}

#[derive(Serialize)]
pub struct NoteReply {
    pub test_id: String,
    pub case_id: Option<String>,
    pub note: Option<String>,
}
