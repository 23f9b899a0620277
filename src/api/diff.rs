//! `get_branch_diff`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::git::Change;
use crate::record::{ExecutionId, Mode, RunMode};
use crate::triage::excerpt::Patch;

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct DiffArgs {
    /// Branch, tag or commit. Default: the main branch.
    pub base: Option<String>,
    /// TEST ID or scope, in place of base.
    pub since_last_pass: Option<String>,
    /// Of that pass. Default: the latest run's.
    pub fixture_mode: Option<Mode>,
    /// Only this file or folder.
    pub path: Option<String>,
    pub cursor: Option<String>,
}

#[derive(Serialize)]
pub struct DiffReply {
    #[serde(flatten)]
    pub since: Since,
    pub base_commit: Option<String>,
    pub branch: Option<String>,
    pub total: usize,
    pub changed_outside_project: usize,
    pub warnings: Vec<String>,
    pub next_cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_targets: Option<String>,
    pub files: Vec<ChangedFile>,
    pub targets: Vec<String>,
    pub targets_without_coverage: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff_cut: Option<&'static str>,
    /// As much of `patches` as the page holds.
    pub diff: String,
    /// One for each of `files`.
    #[serde(skip)]
    pub patches: Vec<Patch>,
    /// Set when one file was asked for. The cursor then counts the lines of its patch.
    #[serde(skip)]
    pub first_line: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Since {
    Base(String),
    LastPass { execution_id: ExecutionId, fixture_mode: RunMode, test_name: String },
}

#[derive(Serialize)]
pub struct ChangedFile {
    #[serde(flatten)]
    pub change: Change,
    pub targets: Vec<String>,
}
