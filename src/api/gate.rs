//! `test-envs allow` and `test-envs activity`. No tool offers them.

use std::time::Duration;

use serde::Serialize;

use crate::gate::Terms;
use crate::gate::activity::BenchRun;

pub struct AllowArgs {
    pub names: Vec<String>,
    pub duration: Duration,
    /// For each name.
    pub runs: Option<u32>,
    /// A parameter's name, and its range or values as they were typed.
    pub params: Vec<(String, String)>,
}

#[derive(Serialize)]
pub struct GrantsReply {
    pub grants: Vec<ShownGrant>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct ShownGrant {
    pub test_id: String,
    #[serde(flatten)]
    pub terms: Terms,
    /// Why it lets no run start any more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<String>,
}

#[derive(Serialize)]
pub struct ActivityReply {
    /// Newest first.
    pub runs: Vec<BenchRun>,
    pub total: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}
