//! What `find_cause` and `verify_fix` have found.

use serde::{Deserialize, Serialize};

use crate::record::{Artifact, ExecutionId};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseVerdict {
    Found,
    NotReproduced,
    NotInCode,
    Inconclusive,
    Suspects,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FixVerdict {
    Fixed,
    NotFixed,
    NotReproduced,
    Inconclusive,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CauseFindings {
    /// Null until the search has ended.
    pub verdict: Option<CauseVerdict>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FixFindings {
    /// Null until the trials have ended.
    pub verdict: Option<FixVerdict>,
    pub before: Side,
    pub after: Side,
}

/// The trials of the old code, or of today's.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Side {
    pub runs: u32,
    pub failures: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Artifact>,
    /// The latest trial that failed, or else the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution_id: Option<ExecutionId>,
}
