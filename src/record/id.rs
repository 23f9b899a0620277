//! What names a run and a target. Both become file names, so both are checked on the way in.

use std::fmt;

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TestType;
use crate::refusal::{Code, Refusal};
use crate::text;

const FORMAT: &str = "%Y%m%d_%H%M%S_%6f";
const MAX_NAME: usize = 100;

/// Whether `name` may be a target, a station, equipment or a run.
pub fn is_valid_name(name: &str) -> bool {
    name.len() <= MAX_NAME
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
}

/// Opaque to programs. Ids sort by the time of acceptance.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ExecutionId(String);

impl ExecutionId {
    pub fn at(time: DateTime<Utc>) -> Self {
        Self(time.format(FORMAT).to_string())
    }

    /// The present time, or the next id after `last` if the clock has not passed it.
    pub fn after(last: Option<&Self>) -> Self {
        let earliest = last.and_then(Self::time).map(|time| time + TimeDelta::microseconds(1));
        Self::at(Utc::now().max(earliest.unwrap_or_default()))
    }

    /// `kind` lets a person, or a search for one kind, pass over the others without opening their records.
    pub fn for_campaign(kind: &str) -> Self {
        Self(format!("{}-{kind}", Self::after(None)))
    }

    pub fn time(&self) -> Option<DateTime<Utc>> {
        NaiveDateTime::parse_and_remainder(&self.0, FORMAT).ok().map(|(time, _)| time.and_utc())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ExecutionId {
    type Error = Refusal;

    fn try_from(id: String) -> Result<Self, Refusal> {
        if is_valid_name(&id) {
            return Ok(Self(id));
        }
        Err(Code::NotFound.because(format!(
            "`{}` is not an execution id. Take one from a run's reply or from get_test_history.",
            text::head(&id, 100)
        )))
    }
}

impl fmt::Display for ExecutionId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// A TEST ID or a scope.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TargetKey {
    pub test_type: TestType,
    pub name: String,
}
