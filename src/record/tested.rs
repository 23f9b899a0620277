//! Whose code a run on a station tested.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TestedCode;

/// Empty for a run that nobody asked a station for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tested {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tested_code: Option<TestedCode>,
    /// The git tree that the caller sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tested_tree: Option<String>,
    /// The checkout that stores this result had other code, so the result says nothing of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub other_code: bool,
}
