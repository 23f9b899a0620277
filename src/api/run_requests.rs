//! The arguments of the operations that start, show and stop runs.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::record::{CodeChoice, CoverageFormat, ModeChoice, PandocFormat, Params};
use crate::run_plan::RunOptions;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct RunArgs {
    /// Values for the target's listed params
    pub params: Option<Params>,
    pub coverage: Option<CoverageFormat>,
    /// Default true
    pub markdown: Option<bool>,
    /// Extra reports
    pub pandoc: Option<PandocFormat>,
    /// Shortens the registry's limit
    #[schemars(range(min = 1))]
    pub timeout_seconds: Option<u64>,
    /// Then answers RUNNING. Default 45
    pub wait_seconds: Option<f64>,
    /// A lab station's name, or any. Default: here
    pub station: Option<String>,
    /// Whose code a station tests
    pub code: Option<CodeChoice>,
}

impl RunArgs {
    pub fn options(&self) -> RunOptions {
        let default = RunOptions::default();
        RunOptions {
            coverage: self.coverage.unwrap_or(default.coverage),
            markdown: self.markdown.unwrap_or(default.markdown),
            pandoc: self.pandoc.unwrap_or(default.pandoc),
            timeout_seconds: self.timeout_seconds,
            trace_steps: false,
            code: self.code.unwrap_or_default(),
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct PytestArgs {
    /// A name from get_test_list_pytest
    pub test_id: String,
    /// marker (default) is the target's own default
    pub fixture_mode: Option<ModeChoice>,
    #[serde(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct UnittestArgs {
    /// Default: all
    pub scope: Option<String>,
    #[serde(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct RerunArgs {
    /// Default: the latest run
    pub execution_id: Option<String>,
    #[serde(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct FlakyArgs {
    /// A TEST ID or scope
    pub test_id: String,
    /// Only this case, from an earlier run
    pub case_id: Option<String>,
    /// Default 5
    #[schemars(range(min = 2, max = 100))]
    pub runs: Option<u32>,
    pub params: Option<Params>,
    pub fixture_mode: Option<ModeChoice>,
    pub wait_seconds: Option<f64>,
    pub station: Option<String>,
    /// Whose code a station tests
    pub code: Option<CodeChoice>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct AllArgs {
    /// Default: every TEST ID
    pub pytest_test_id: Option<String>,
    pub fixture_mode: Option<ModeChoice>,
    /// Default: all
    pub unittest_scope: Option<String>,
    #[serde(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct GetRunArgs {
    pub execution_id: String,
    /// Default 45
    pub wait_seconds: Option<f64>,
    /// Shows this case in full
    pub case_id: Option<String>,
    /// next_cursor, for more failures
    pub cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct CancelArgs {
    pub execution_id: String,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct LogArgs {
    pub execution_id: String,
    /// One of the run's `files`, in place of its output
    pub file: Option<String>,
    /// Only lines with this literal text
    pub search: Option<String>,
    pub cursor: Option<String>,
}
