//! What `test-envs approve` is about to accept.

use serde::Serialize;

use super::runs::RunHead;
use crate::record::Weakening;

#[derive(Debug, Serialize)]
pub struct ApprovalReply {
    pub test_id: String,
    pub runs: Vec<ApprovedRun>,
    /// The lock's path, once it is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct ApprovedRun {
    pub run: RunHead,
    pub cases: usize,
    pub limits: usize,
    pub assertions: usize,
    /// The whole of the run's `weakened`.
    pub accepted: Vec<Weakening>,
}
