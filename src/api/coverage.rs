//! `get_test_coverage_for_file`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::{ExecutionId, Kind, RunMode};

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct CoverageArgs {
    pub path: String,
    /// Default: the latest run with coverage of it.
    pub execution_id: Option<String>,
    pub cursor: Option<String>,
}

#[derive(Serialize)]
pub struct CoverageReply {
    pub path: String,
    pub test_id: String,
    pub execution_id: ExecutionId,
    pub kind: Kind,
    pub fixture_mode: RunMode,
    pub percent: f64,
    pub statements: usize,
    pub missing: Vec<String>,
    pub cases: Vec<String>,
    pub total_cases: usize,
    pub next_cursor: Option<String>,
    pub edited_since: bool,
    pub other_runs: Vec<OtherRun>,
    /// One cursor goes through `missing` and then through `cases`.
    #[serde(skip)]
    pub offset: usize,
}

#[derive(Serialize)]
pub struct OtherRun {
    pub test_id: String,
    pub execution_id: ExecutionId,
    pub percent: f64,
}
