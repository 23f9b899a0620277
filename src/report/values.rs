//! The JSON values that tests record, as a line that people can read.

use serde_json::{Map, Value};

use super::numbers;
use crate::text;

/// `serial: A17, firmware: 1.4.2`, with every digit.
pub fn identity(device: &Map<String, Value>) -> String {
    pairs(device, |number| number.to_string())
}

/// A metric or a statistic, rounded like a reading.
pub fn metric(value: &Value) -> String {
    text::head(&line(value, |number| numbers::reading(number, [None; 2])), 300)
}

fn line(value: &Value, float: fn(f64) -> String) -> String {
    match value {
        Value::String(words) => text::head(words, 300),
        Value::Number(number) if number.is_f64() => number.as_f64().map(float).unwrap_or_default(),
        Value::Array(items) => items.iter().map(|item| nested(item, float)).collect::<Vec<_>>().join(", "),
        Value::Object(map) => pairs(map, float),
        other => other.to_string(),
    }
}

fn pairs(map: &Map<String, Value>, float: fn(f64) -> String) -> String {
    map.iter().map(|(key, value)| format!("{key}: {}", nested(value, float))).collect::<Vec<_>>().join(", ")
}

fn nested(value: &Value, float: fn(f64) -> String) -> String {
    if value.is_array() || value.is_object() { format!("({})", line(value, float)) } else { line(value, float) }
}
