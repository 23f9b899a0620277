//! The values that a run was given, such as a supply voltage.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Deref, DerefMut};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a parameter's value must be a number, a text, true or false")]
pub enum ParamValue {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    /// From a command line. Only the registry that runs it knows whether `7` is a number or a text.
    Unparsed {
        text: String,
    },
}

impl ParamValue {
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Integer(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            Self::Bool(_) | Self::Text(_) | Self::Unparsed { .. } => None,
        }
    }
}

impl fmt::Display for ParamValue {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(formatter, "{value}"),
            Self::Integer(number) => write!(formatter, "{number}"),
            Self::Float(number) => write!(formatter, "{number:?}"),
            Self::Text(text) | Self::Unparsed { text } => formatter.write_str(text),
        }
    }
}

impl JsonSchema for ParamValue {
    fn schema_name() -> Cow<'static, str> {
        "ParamValue".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["number", "string", "boolean"]})
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Params(BTreeMap<String, ParamValue>);

impl Params {
    pub const NONE: &Self = &Self(BTreeMap::new());

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Equal for two runs under the same conditions, and empty without parameters.
    pub fn key(&self) -> String {
        let entry = |(name, value): (&String, &ParamValue)| match value {
            // Without `.0`, so that history survives when a range of whole numbers starts to allow fractions.
            ParamValue::Float(number) => format!("{name}={number}"),
            ParamValue::Text(text) => format!("{name}={}", serde_json::json!(text)),
            other => format!("{name}={other}"),
        };
        self.0.iter().map(entry).collect::<Vec<_>>().join(",")
    }

    /// These, with the values of `newer` in place of their own.
    pub fn overlaid(&self, newer: &Self) -> Self {
        self.0.clone().into_iter().chain(newer.0.clone()).collect()
    }

    /// What every command of a run gets.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().map(|(name, value)| (format!("TEST_PARAM_{}", name.to_uppercase()), value.to_string()))
    }
}

impl Deref for Params {
    type Target = BTreeMap<String, ParamValue>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Params {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl FromIterator<(String, ParamValue)> for Params {
    fn from_iter<I: IntoIterator<Item = (String, ParamValue)>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl fmt::Display for Params {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let entries: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        formatter.pad(&entries.join(", "))
    }
}
