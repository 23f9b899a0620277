//! Taking over a project.

use std::path::PathBuf;

use serde::Serialize;

use super::runs::{ImportedRun, ImportedRuns, RunReply};
use crate::adopt::check::Checked;

#[derive(Serialize)]
pub struct SetupReply {
    /// The interpreters.
    pub ready: Vec<PathBuf>,
}

#[derive(Serialize)]
pub struct CheckReply {
    #[serde(flatten)]
    pub checked: Checked,
    #[serde(skip)]
    pub registry: PathBuf,
}

pub enum ImportReply {
    One(Box<ImportedRun<RunReply>>),
    Each(ImportedRuns),
}
