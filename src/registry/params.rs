//! The allowlist of values: what a target's parameters may be, and the check of what a caller gives.

use std::collections::HashSet;
use std::fmt;

use indexmap::IndexMap;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FILE_NAME, Registry};
use crate::record::{ParamValue, Params, TargetKey, TestType};
use crate::refusal::{Code, Refusal, Result};
use crate::text;

const MAX_PARAMS: usize = 50;
const MAX_NAME_BYTES: usize = 64;
const MAX_TEXT_BYTES: usize = 200;
/// All values of one run, as JSON. Every reply about the run has them whole.
const MAX_TOTAL_BYTES: usize = 2000;

/// A value that a caller may choose. It has `min` and `max`, or `choices`, or a `pattern`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default, expecting = "a table such as { min = 3.0, max = 3.6, default = 3.3 }")]
pub struct ParamTable {
    /// The lowest number. If `min`, `max` and `default` are whole numbers, the value must be one too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<ParamValue>,
    /// The highest number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<ParamValue>,
    /// The allowed texts, numbers, or true and false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choices: Option<Vec<ParamValue>>,
    /// A regular expression that the whole text must match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// Without a default, every run must give a value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<ParamValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum ValueType {
    Bool,
    Integer,
    Float,
    Text,
}

impl ValueType {
    fn of(value: &ParamValue) -> Self {
        match value {
            ParamValue::Bool(_) => Self::Bool,
            ParamValue::Integer(_) => Self::Integer,
            ParamValue::Float(_) => Self::Float,
            ParamValue::Text(_) | ParamValue::Unparsed { .. } => Self::Text,
        }
    }

    fn parse(self, text: &str) -> Option<ParamValue> {
        match self {
            Self::Bool => text.to_lowercase().parse().ok().map(ParamValue::Bool),
            Self::Integer | Self::Float => {
                text.parse().map(ParamValue::Integer).or_else(|_| text.parse().map(ParamValue::Float)).ok()
            }
            Self::Text => Some(ParamValue::Text(text.to_owned())),
        }
    }

    /// JSON has one kind of number, so 5 and 5.0 stand for each other.
    fn convert(self, value: &ParamValue) -> Option<ParamValue> {
        match (self, value) {
            (_, ParamValue::Unparsed { text }) => self.convert(&self.parse(text)?),
            (Self::Integer, ParamValue::Float(number)) => {
                (number.fract() == 0.0 && number.abs() < 1e15).then_some(ParamValue::Integer(*number as i64))
            }
            // Adding zero turns -0.0 into 0.0.
            (Self::Float, _) => value.as_f64().filter(|it| it.is_finite()).map(|it| ParamValue::Float(it + 0.0)),
            (Self::Text, ParamValue::Text(text)) if text.len() > MAX_TEXT_BYTES || text.contains(char::is_control) => {
                None
            }
            _ => (self == Self::of(value)).then(|| value.clone()),
        }
    }
}

impl ParamTable {
    /// The value in this parameter's type, or the end of a sentence that says why it is not allowed.
    pub fn check(&self, given: &ParamValue) -> Result<ParamValue, String> {
        self.value_type().convert(given).filter(|value| self.allows(value)).ok_or_else(|| {
            let shown = match given {
                ParamValue::Text(text) | ParamValue::Unparsed { text } => format!("{:?}", text::head(text, 100)),
                other => other.to_string(),
            };
            format!("must be {self}, not {shown}")
        })
    }

    fn value_type(&self) -> ValueType {
        let declared = self.choices.iter().flatten().chain(&self.min).chain(&self.max);
        match declared.clone().next().map_or(ValueType::Text, ValueType::of) {
            ValueType::Integer if declared.chain(&self.default).any(|it| matches!(it, ParamValue::Float(_))) => {
                ValueType::Float
            }
            first => first,
        }
    }

    fn allows(&self, value: &ParamValue) -> bool {
        use ParamValue::{Integer, Text};
        match (&self.choices, &self.pattern, self.min.as_ref().zip(self.max.as_ref()), value) {
            (Some(choices), ..) => {
                let value_type = ValueType::of(value);
                choices.iter().any(|choice| value_type.convert(choice).as_ref() == Some(value))
            }
            (_, Some(pattern), _, Text(text)) => whole_text(pattern).is_ok_and(|pattern| pattern.is_match(text)),
            (.., Some((Integer(min), Integer(max))), Integer(number)) => (min..=max).contains(&number),
            (.., Some((min, max)), _) => min.as_f64() <= value.as_f64() && value.as_f64() <= max.as_f64(),
            _ => false,
        }
    }

    /// What is wrong with the declaration itself.
    fn validate(&self) -> Result<(), String> {
        let is_range = self.min.is_some() || self.max.is_some();
        if [is_range, self.choices.is_some(), self.pattern.is_some()].into_iter().filter(|set| *set).count() != 1 {
            return Err("needs `min` and `max`, or `choices`, or a `pattern`: exactly one of the three".into());
        }
        let number = |bound: &Option<ParamValue>| bound.as_ref()?.as_f64().filter(|number| number.is_finite());
        if is_range && number(&self.min).zip(number(&self.max)).is_none_or(|(min, max)| min > max) {
            return Err(
                "needs both `min` and `max`, as finite numbers without quotes, and `min` not above `max`".into()
            );
        }
        let value_type = self.value_type();
        if self
            .choices
            .as_ref()
            .is_some_and(|all| all.is_empty() || all.iter().any(|it| value_type.convert(it).is_none()))
        {
            return Err(format!(
                "needs `choices` of one type: numbers, true and false, or one-line texts of at most {MAX_TEXT_BYTES} bytes"
            ));
        }
        if let Some(Err(cause)) = self.pattern.as_deref().map(whole_text) {
            let cause = cause.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            return Err(format!("has a `pattern` that is not a valid regular expression: {cause}"));
        }
        let default = self.default.as_ref().map(|default| self.check(default)).transpose();
        default.map(drop).map_err(|cause| format!("has a `default` that {cause}"))
    }
}

/// The values that it allows, in words.
impl fmt::Display for ParamTable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if let Some((min, max)) = self.min.as_ref().zip(self.max.as_ref()) {
            let whole = if self.value_type() == ValueType::Integer { "whole " } else { "" };
            write!(formatter, "a {whole}number from {min} to {max}")?;
        }
        if let Some(choices) = &self.choices {
            let choices: Vec<_> = choices.iter().map(|choice| serde_json::json!(choice).to_string()).collect();
            write!(formatter, "one of {}", text::head(&choices.join(", "), 600))?;
        }
        if let Some(pattern) = &self.pattern {
            write!(
                formatter,
                "one line of at most {MAX_TEXT_BYTES} bytes that matches `{}`",
                text::head(pattern, 300)
            )?;
        }
        self.unit.iter().try_for_each(|unit| write!(formatter, " {}", text::head(unit, 40)))
    }
}

fn whole_text(pattern: &str) -> Result<Regex, regex::Error> {
    // Alone first: `a)|(b` would be valid inside the group, and would escape from the anchors.
    Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")))
}

/// The first parameter of a target that is declared wrongly, and what is wrong.
pub(super) fn first_problem(tables: &IndexMap<String, ParamTable>) -> Option<(&str, String)> {
    let mut variables = HashSet::new();
    tables.iter().enumerate().find_map(|(position, (name, table))| {
        let is_word = name.starts_with(|sign: char| sign.is_ascii_alphabetic())
            && name.bytes().all(|sign| sign.is_ascii_alphanumeric() || sign == b'_');
        let cause = if position >= MAX_PARAMS {
            format!("is one too many: a target may have {MAX_PARAMS} parameters")
        } else if !is_word || name.len() > MAX_NAME_BYTES {
            format!("needs another name: a letter, then letters, digits and `_`, {MAX_NAME_BYTES} at most")
        } else if !variables.insert(name.to_uppercase()) {
            "is declared twice (letter case does not count)".into()
        } else {
            table.validate().err()?
        };
        Some((name.as_str(), format!("`{}` {cause}.", text::head(name, 100))))
    })
}

impl Registry {
    /// The scope `all` has those of every scope.
    pub fn params_of(&self, key: &TargetKey) -> IndexMap<&str, &ParamTable> {
        let targets = self.target(key).map_or_else(|| self.targets_of(TestType::Scope).collect(), |one| vec![one]);
        targets.iter().flat_map(|target| &target.table.params).map(|(name, table)| (name.as_str(), table)).collect()
    }

    pub fn resolve_params(&self, key: &TargetKey, given: &Params) -> Result<Params> {
        resolve(key, self.params_of(key), given)
    }

    /// For each target, those of the given values that it declares. Every value must be of use to some target.
    pub fn share_params(&self, given: &Params, keys: &[TargetKey]) -> Result<Vec<Params>> {
        if given.is_empty() {
            return Ok(vec![Params::default(); keys.len()]);
        }
        let declared: Vec<_> = keys.iter().map(|key| self.params_of(key)).collect();
        let known: IndexMap<_, _> = declared.iter().flatten().map(|(name, _)| (*name, ())).collect();
        if let Some(name) = given.keys().find(|name| !known.contains_key(name.as_str())) {
            return Err(undeclared("None of the targets has a", name, known.into_keys().collect()));
        }
        let share = |(key, tables): (&TargetKey, &IndexMap<&str, &ParamTable>)| {
            let own = given.iter().filter_map(|(name, value)| Some((name, tables.get(name.as_str())?.check(value))));
            own.map(|(name, value)| Ok((name.clone(), value.map_err(|cause| wrong(key, name, &cause))?))).collect()
        };
        keys.iter().zip(&declared).map(share).collect()
    }
}

/// A value for each declared parameter. A wrong one is refused, and never replaced by the default.
pub fn resolve(key: &TargetKey, declared: IndexMap<&str, &ParamTable>, given: &Params) -> Result<Params> {
    if let Some(name) = given.keys().find(|name| !declared.contains_key(name.as_str())) {
        return Err(undeclared(&format!("{} has no", key.name), name, declared.keys().copied().collect()));
    }
    let resolve = |(name, table): (&str, &ParamTable)| {
        let value = given.get(name).or(table.default.as_ref());
        let value = value.ok_or_else(|| format!("has no default, so give it a value: {table}"));
        Ok((name.to_owned(), value.and_then(|value| table.check(value)).map_err(|cause| wrong(key, name, &cause))?))
    };
    let params = declared.into_iter().map(resolve).collect::<Result<Params>>()?;
    if text::json_size(&params) > MAX_TOTAL_BYTES {
        return Err(Code::InvalidArgument.because(format!(
            "The parameters of {} take more than {MAX_TOTAL_BYTES} bytes in all. Keep long data in a file.",
            key.name
        )));
    }
    Ok(params)
}

fn wrong(key: &TargetKey, name: &str, cause: &str) -> Refusal {
    Code::InvalidArgument.because(format!("The parameter `{name}` of {} {cause}.", key.name))
}

fn undeclared(start: &str, name: &str, known: Vec<&str>) -> Refusal {
    let hint = text::did_you_mean(name, known.iter().copied());
    let allowed = if known.is_empty() { "none".into() } else { text::head(&known.join(", "), 600) };
    Code::InvalidArgument
        .because(format!("{start} parameter `{}`.{hint} {FILE_NAME} declares {allowed}.", text::head(name, 100)))
}
