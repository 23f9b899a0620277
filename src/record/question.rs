//! What a test asks a person, and what the person said.

use chrono::{DateTime, FixedOffset};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Via;
use crate::refusal::{Code, Result};
use crate::text;

const MAX_ANSWER_BYTES: usize = 1000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// Unique among all runs, so that an answer cannot reach a later question.
    pub id: String,
    pub text: String,
    /// Empty if any text will do.
    #[serde(default)]
    pub choices: Vec<String>,
}

impl Question {
    /// The answer as the test gets it. A choice may be typed in any letter case.
    pub fn accept(&self, typed: &str) -> Result<String> {
        if typed.len() > MAX_ANSWER_BYTES {
            let message = format!("An answer may have {MAX_ANSWER_BYTES} bytes at most. Give a shorter one.");
            return Err(Code::InvalidArgument.because(message));
        } else if self.choices.is_empty() || self.choices.iter().any(|choice| choice == typed) {
            return Ok(typed.to_owned());
        }
        let mut alike = self.choices.iter().filter(|choice| choice.to_lowercase() == typed.trim().to_lowercase());
        alike.next().filter(|_| alike.next().is_none()).cloned().ok_or_else(|| {
            Code::InvalidArgument.because(format!(
                "`{}` is not one of the choices. Answer with one of: {}.",
                text::head(typed, 100),
                self.choices.join(", ")
            ))
        })
    }

    /// The text with its choices.
    pub fn in_words(&self) -> String {
        if self.choices.is_empty() { self.text.clone() } else { format!("{} [{}]", self.text, self.choices.join("/")) }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    /// The question.
    pub text: String,
    pub answer: String,
    /// The account that answered. For an answer through the lab, the caller's name follows it.
    pub by: String,
    pub via: Via,
    pub at: DateTime<FixedOffset>,
}

/// What a person said, on its way to the run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GivenAnswer {
    pub question_id: String,
    pub value: String,
    pub by: String,
    pub via: Via,
}
