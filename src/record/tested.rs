//! Whose code a run on a station tested.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RunRecord, TestedCode};

/// Empty for a run that nobody asked a station for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tested {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tested_code: Option<TestedCode>,
    /// The git tree that the caller sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tested_tree: Option<String>,
    /// Source files of the caller that are named like secrets, so that the run had other versions, or lacked their tests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source_not_sent: Vec<String>,
    /// The checkout that stores this result had other code, so the result says nothing of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub other_code: bool,
}

impl RunRecord {
    pub fn sender_of_other_code(&self) -> Option<&str> {
        let was_sent = self.tested.other_code && self.tested.tested_tree.is_some();
        self.requested_by.as_ref().filter(|_| was_sent).map(|by| by.user.as_str())
    }
}
