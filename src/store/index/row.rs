//! What the index keeps of each run.

use chrono::{DateTime, FixedOffset, Utc};
use serde::{Deserialize, Serialize};

use crate::record::{CaseStatus, ExecutionId, Kind, Outcome, Params, RunMode, RunRecord, Status, Summary};

/// A run without its cases.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunRow {
    pub execution_id: ExecutionId,
    pub kind: Kind,
    pub status: Status,
    pub outcome: Outcome,
    /// Whether it has any entry in `weakened`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub weakened: bool,
    pub fixture_mode: RunMode,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    #[serde(rename = "test_name")]
    pub station: String,
    pub started_at: DateTime<FixedOffset>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order_time: Option<DateTime<Utc>>,
    pub duration_seconds: f64,
    pub summary: Summary,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub dirty: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub other_code: bool,
    /// The lab caller who sent that other code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// Set when the filter names a case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case_status: Option<CaseStatus>,
}

impl RunRow {
    pub fn of(record: &RunRecord) -> Self {
        Self {
            execution_id: record.execution_id.clone(),
            kind: record.kind,
            status: record.status,
            outcome: record.outcome,
            weakened: !record.weakened.is_empty(),
            fixture_mode: record.fixture_mode,
            params: record.about.params.clone(),
            station: record.station.clone(),
            started_at: record.started_at,
            order_time: record.order_time,
            duration_seconds: record.duration_seconds,
            summary: record.summary,
            commit: record.git.commit.clone(),
            branch: record.git.branch.clone(),
            dirty: record.git.dirty,
            other_code: record.tested.other_code,
            sender: record.sender_of_other_code().map(str::to_owned),
            case_status: None,
        }
    }
}
