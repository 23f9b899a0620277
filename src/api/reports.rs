//! Reports of runs that have ended: writing, publishing and pruning them.

use std::path::PathBuf;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::{ExecutionId, PandocFormat, RunMode, Status, TestType};

#[derive(Debug, Deserialize, JsonSchema)]
pub struct PublishArgs {
    pub test_type: TestType,
    /// Default: the one run last
    pub test_id: Option<String>,
    /// Default: its latest full run
    pub execution_id: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct UpdateArgs {
    #[serde(flatten)]
    pub run: PublishArgs,
    /// Default true
    pub markdown: Option<bool>,
    /// Extra reports
    pub pandoc: Option<PandocFormat>,
}

/// The path `-` asks for the text in place of a file.
pub struct ExportArgs {
    pub name_or_id: Option<String>,
    pub markdown: bool,
    pub pandoc: PandocFormat,
    pub junit: Option<PathBuf>,
    pub summary: Option<PathBuf>,
}

pub struct ExportReply {
    pub run: super::runs::RunReply,
    /// The exports whose path was `-`.
    pub text: String,
    pub summary_warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct PublishReply {
    pub updated: bool,
    pub files_changed: usize,
    pub execution_id: ExecutionId,
    /// Missing for a plan, as is the mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_type: Option<TestType>,
    pub test_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixture_mode: Option<RunMode>,
    pub status: Status,
    pub mkdocs: String,
    pub markdown: Option<String>,
    pub result_path: String,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct PublishAllReply {
    pub updated: bool,
    pub total: usize,
    pub published: Vec<PublishReply>,
}

pub struct PruneArgs {
    pub name: Option<String>,
    pub older_than: Option<TimeDelta>,
    pub keep: Option<usize>,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct PruneReply {
    pub dry_run: bool,
    pub total: usize,
    pub bytes: u64,
    /// Of the runs that could not be removed. The others still go.
    pub errors: Vec<String>,
    pub runs: Vec<PrunedRun>,
}

#[derive(Serialize)]
pub struct PrunedRun {
    pub test_type: TestType,
    pub test_id: String,
    pub execution_id: ExecutionId,
}

#[derive(Serialize)]
pub struct ReferenceDocxReply {
    pub path: String,
}

#[derive(Default, Serialize)]
pub struct TemplatesReply {
    pub written: Vec<String>,
    pub kept: Vec<String>,
}
