//! One test case in a result.

use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use super::{Answer, Asserted, CaseStatus, Phase};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Case {
    /// Unique within the run: a name that repeats gets ` #2`, ` #3` and so on.
    pub id: String,
    pub status: CaseStatus,
    #[serde(default)]
    pub duration_seconds: f64,
    #[serde(default)]
    pub measurements: Vec<Measurement>,
    #[serde(default)]
    pub metrics: Map<String, Value>,
    #[serde(default)]
    pub statistics: Map<String, Value>,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    /// It has both passed and failed on identical code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flaky: bool,
    /// Why it was skipped, or expected to fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What went wrong, in order: there are several when subtests fail or a teardown raises too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Fault>,
    /// Every try, the last included, if there was more than one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    /// The end of what a failing case printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The bytes of the log that were written while it ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_range: Option<(u64, u64)>,
    /// In a run of `all`: the scope that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// The runner's own name for it, where `id` had to differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner_id: Option<String>,
    #[serde(default, skip_serializing_if = "Asserted::is_empty")]
    pub asserted: Asserted,
    /// The requirements that its `verifies` markers name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verifies: Vec<String>,
    /// What a person answered to its questions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Answer>,
}

impl Case {
    pub fn new(id: String, status: CaseStatus) -> Self {
        Self {
            id,
            status,
            duration_seconds: 0.0,
            measurements: Vec::new(),
            metrics: Map::new(),
            statistics: Map::new(),
            attachments: Vec::new(),
            flaky: false,
            reason: None,
            faults: Vec::new(),
            attempts: Vec::new(),
            output: None,
            log_range: None,
            scope: None,
            runner_id: None,
            asserted: Asserted::default(),
            verifies: Vec::new(),
            answers: Vec::new(),
        }
    }
}

/// How far a running case says that it has come.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CaseProgress {
    pub done: Number,
    pub total: Number,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Fault {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    pub message: String,
    /// `path:line` of the deepest frame in the project's own code.
    pub location: Option<String>,
    /// The project's own frames, outermost first.
    pub frames: Vec<Frame>,
    /// The whole traceback, other people's frames included.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub traceback: String,
}

impl Fault {
    pub fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Frame {
    pub path: String,
    pub line: u32,
    pub function: String,
    pub code: String,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub locals: IndexMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub status: CaseStatus,
    #[serde(default)]
    pub duration_seconds: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub name: String,
    /// Relative to the project root.
    pub path: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    pub name: String,
    pub value: Reading,
    pub unit: Option<String>,
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub passed: bool,
    /// How far the (lowest) value is above `min`. Negative when out of limits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub margin_to_min: Option<Number>,
    /// How far the (highest) value is below `max`. Negative when out of limits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub margin_to_max: Option<Number>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series: Option<Series>,
    /// Present for an integer of 16 to 21 digits, and where floats would hide on which side of a limit a value lies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exact: Option<ExactNumbers>,
    /// What a series was measured against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub x: Option<Box<Axis>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Axis {
    pub name: Option<String>,
    pub unit: Option<String>,
    /// One for each point in the measurement's `value`.
    pub values: Vec<Number>,
}

impl Measurement {
    pub fn has_limits(&self) -> bool {
        self.min.or(self.max).is_some()
    }

    /// The lowest and the highest value, NaN aside.
    pub fn extremes(&self) -> Option<[f64; 2]> {
        let extremes = match (&self.value, &self.series) {
            (Reading::One(value), _) => [value.0; 2],
            (_, series) => series.as_ref().map(|series| [series.min.0, series.max.0])?,
        };
        Some(extremes).filter(|[lowest, _]| !lowest.is_nan())
    }
}

/// Decimal numbers, with the digits that show on which side of each limit the values lie.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExactNumbers {
    pub lowest: String,
    pub highest: String,
    pub min: Option<String>,
    pub max: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Reading {
    One(Number),
    /// Past 1,000 points, the lowest and highest of each of 500 equal stretches, in order. With any NaN there are
    /// 333 stretches, and each has a third number: NaN if it holds one, else a repeat of its second.
    Many(Vec<Number>),
}

/// Figures over every point of a series. `min`, `max` and `mean` pass over NaN.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    pub count: u64,
    pub min: Number,
    pub max: Number,
    pub mean: Number,
    pub out_of_limits: u64,
    #[serde(default)]
    pub nan_count: u64,
    /// A file with every point, where `value` was thinned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// A float whose non-finite values are the strings `NaN`, `Infinity` and `-Infinity` in JSON.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "WrittenNumber")]
pub struct Number(pub f64);

#[derive(Deserialize)]
#[serde(untagged)]
enum WrittenNumber {
    Finite(f64),
    Word(String),
}

impl TryFrom<WrittenNumber> for Number {
    type Error = std::num::ParseFloatError;

    fn try_from(written: WrittenNumber) -> Result<Self, Self::Error> {
        match written {
            WrittenNumber::Finite(value) => Ok(Self(value)),
            WrittenNumber::Word(word) => word.parse().map(Self),
        }
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            f64::INFINITY => serializer.serialize_str("Infinity"),
            f64::NEG_INFINITY => serializer.serialize_str("-Infinity"),
            value if value.is_nan() => serializer.serialize_str("NaN"),
            value if value.fract() == 0.0 && value.abs() < 1e15 => serializer.serialize_i64(value as i64),
            value => serializer.serialize_f64(value),
        }
    }
}

impl JsonSchema for Number {
    fn schema_name() -> Cow<'static, str> {
        "Number".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]})
    }
}
