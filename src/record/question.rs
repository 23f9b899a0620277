//! What a test asks a person, and what the person said.

use chrono::{DateTime, FixedOffset};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Via;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    /// The question.
    pub text: String,
    pub answer: String,
    /// The account that answered, or the lab's caller.
    pub by: String,
    pub via: Via,
    pub at: DateTime<FixedOffset>,
}
