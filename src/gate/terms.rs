//! What a grant covers: a time, a number of runs and values of parameters.

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, FixedOffset, TimeDelta};
use serde::{Deserialize, Serialize};

use crate::record::{AllowedBy, ParamValue, Params};
use crate::registry::format::ParamTable;
use crate::text;

/// A clock that is set back further than this would make a grant last longer than the person said.
const CLOCK_SLACK: TimeDelta = TimeDelta::minutes(5);

/// Stations announce this too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    #[serde(flatten)]
    pub allowed_by: AllowedBy,
    /// Missing if the runs are not counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runs_left: Option<u32>,
    /// A parameter that is not here may have any value that the registry allows.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, ParamLimits>,
}

/// Why a grant does not let a run start. It reads as the end of a sentence.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("it has none")]
    NoGrant,
    #[error("its grant ended at {}", .0.format("%F %R"))]
    Expired(DateTime<FixedOffset>),
    #[error("the clock was set back since its grant")]
    ClockSetBack,
    #[error("its registry entry or bench files have changed since its grant")]
    Lapsed,
    #[error("its registry entry or bench files changed while the run was waiting")]
    Outdated,
    #[error("the runs of its grant are used up")]
    UsedUp,
    #[error("this needs {needed} runs while its grant has {left} left")]
    TooFewRuns { left: u32, needed: u32 },
    #[error("its grant covers only {name}={allowed}, not {given}")]
    OtherValue { name: String, allowed: String, given: String },
    #[error("its grant cannot be checked ({})", .0.trim_end_matches('.'))]
    CannotCheck(String),
}

impl Terms {
    pub fn check_time(&self, now: DateTime<FixedOffset>) -> Result<(), Obstacle> {
        let AllowedBy { at, until, .. } = self.allowed_by;
        if now >= until {
            Err(Obstacle::Expired(until))
        } else if now + CLOCK_SLACK < at {
            Err(Obstacle::ClockSetBack)
        } else {
            Ok(())
        }
    }

    pub fn check_runs(&self, needed: u32) -> Result<(), Obstacle> {
        match self.runs_left {
            Some(0) => Err(Obstacle::UsedUp),
            Some(left) if left < needed => Err(Obstacle::TooFewRuns { left, needed }),
            _ => Ok(()),
        }
    }

    /// `params` has a value for each parameter of the target.
    pub fn check_params(&self, params: &Params) -> Result<(), Obstacle> {
        self.params.keys().try_for_each(|name| self.check_value(name, params.get(name)))
    }

    /// For values that no registry has checked yet. A default is known only there.
    pub fn check_given(&self, given: &Params) -> Result<(), Obstacle> {
        given.iter().try_for_each(|(name, value)| self.check_value(name, Some(value)))
    }

    fn check_value(&self, name: &str, value: Option<&ParamValue>) -> Result<(), Obstacle> {
        match self.params.get(name) {
            Some(limits) if !value.is_some_and(|value| limits.contains(value)) => Err(Obstacle::OtherValue {
                name: name.into(),
                allowed: text::head(&limits.to_string(), 300),
                given: value.map_or("a run without it".into(), |value| text::head(&value.to_string(), 200)),
            }),
            _ => Ok(()),
        }
    }
}

/// The values that a grant leaves to one parameter.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ParamLimits(Vec<AllowedValue>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum AllowedValue {
    Value(ParamValue),
    Range { min: f64, max: f64 },
}

impl ParamLimits {
    /// Adds `3.3`, `3.0..3.3` or `B,C`. The error is the end of a sentence about the parameter.
    pub fn add(&mut self, table: &ParamTable, written: &str) -> Result<(), String> {
        // A text may have a comma of its own.
        let spans = AllowedValue::parse(table, written)
            .map(|one| vec![one])
            .or_else(|_| written.split(',').map(|part| AllowedValue::parse(table, part.trim())).collect());
        self.0.extend(spans?);
        Ok(())
    }

    fn contains(&self, value: &ParamValue) -> bool {
        let number = match value {
            ParamValue::Unparsed { text } => text.parse().ok(),
            typed => typed.as_f64(),
        };
        self.0.iter().any(|span| match (span, value) {
            (AllowedValue::Range { min, max }, _) => number.is_some_and(|number| (*min..=*max).contains(&number)),
            (AllowedValue::Value(ParamValue::Integer(own)), ParamValue::Integer(given)) => own == given,
            (AllowedValue::Value(own), _) if own.as_f64().is_some() => own.as_f64() == number,
            (AllowedValue::Value(own), ParamValue::Unparsed { text }) => own.to_string().eq_ignore_ascii_case(text),
            (AllowedValue::Value(own), _) => own == value,
        })
    }
}

impl AllowedValue {
    fn parse(table: &ParamTable, written: &str) -> Result<Self, String> {
        let is_number = table.min.iter().chain(table.choices.iter().flatten()).any(|value| value.as_f64().is_some());
        let Some((min, max)) = written.split_once("..").filter(|_| is_number) else {
            return table.check(&ParamValue::Unparsed { text: written.into() }).map(Self::Value);
        };
        let number = |end: &str| end.trim().parse::<f64>().ok().filter(|number| number.is_finite());
        let (min, max) = number(min)
            .zip(number(max))
            .filter(|(min, max)| min <= max)
            .ok_or("needs a range with two numbers, the lower one first, such as 3.0..3.3")?;
        let ends = [min, max].map(ParamValue::Float);
        let declared = table.min.iter().chain(table.choices.iter().flatten()).filter_map(ParamValue::as_f64);
        let overlaps =
            ends.iter().any(|end| table.check(end).is_ok()) || declared.into_iter().any(|it| (min..=max).contains(&it));
        if overlaps {
            Ok(Self::Range { min, max })
        } else {
            Err(format!("must be {table}, which is outside {written}"))
        }
    }
}

impl fmt::Display for ParamLimits {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let spans = self.0.iter().map(|span| match span {
            AllowedValue::Value(value) => value.to_string(),
            AllowedValue::Range { min, max } => format!("{min}..{max}"),
        });
        formatter.write_str(&spans.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_grant_ends_on_time_and_does_not_outlast_a_clock_that_is_set_back() {
        let terms = json!({"user": "ada", "at": "2026-03-01T08:00:00+01:00", "until": "2026-03-01T16:00:00+01:00"});
        let terms: Terms = serde_json::from_value(terms).unwrap();
        let at = |time: &str| terms.check_time(format!("2026-03-01T{time}Z").parse().unwrap());
        assert_eq!([at("06:58:00"), at("14:59:59")], [Ok(()), Ok(())]);
        assert_eq!(at("15:00:00"), Err(Obstacle::Expired(terms.allowed_by.until)));
        assert_eq!(at("06:00:00"), Err(Obstacle::ClockSetBack));
    }
}
