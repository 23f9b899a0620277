//! Tool arguments: flat schemas that every host accepts, and parsing that says what to change.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::refusal::{Code, Result};
use crate::text;

/// No `$ref`, `anyOf`, null type or integer `format`: one schema that a host dislikes can disable all its tools.
pub fn of<T: JsonSchema>() -> Map<String, Value> {
    let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let schema = generator.into_root_schema_for::<T>().to_value();
    let properties = schema["properties"].as_object().into_iter().flatten();
    let properties: Map<_, _> = properties.map(|(name, property)| (name.clone(), flatten(property))).collect();
    let mut flat = Map::from_iter([("type".into(), json!("object")), ("properties".into(), properties.into())]);
    flat.extend(schema.get("required").map(|required| ("required".into(), required.clone())));
    flat
}

fn flatten(property: &Value) -> Value {
    let not_null = |value: &&Value| !value.is_null() && **value != "null";
    let mut flat = Map::new();
    for source in property["anyOf"].get(0).into_iter().chain([property]) {
        for key in ["type", "enum", "items", "minimum", "maximum", "minLength", "description"] {
            let value = match (key, &source[key]) {
                (_, Value::Null) => continue,
                ("type", Value::Array(types)) => json!(types.iter().find(not_null)),
                ("enum", Value::Array(words)) => words.iter().filter(not_null).cloned().collect(),
                (_, value) => value.clone(),
            };
            flat.insert(key.into(), value);
        }
    }
    flat.into()
}

pub fn parse<T: JsonSchema + DeserializeOwned>(mut arguments: Map<String, Value>) -> Result<T> {
    let schema = of::<T>();
    let known = || schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    for (name, value) in &mut arguments {
        let Some(property) = schema["properties"].get(name) else {
            let (hint, all) = (text::did_you_mean(name, known()), known().collect::<Vec<_>>().join(", "));
            let message = format!("There is no argument `{}`.{hint} This tool takes: {all}.", text::head(name, 100));
            return Err(Code::InvalidArgument.because(message));
        };
        if !is_left_out(value) {
            check(name, value, property)?;
        }
    }
    let takes_empty = |name: &str| schema["properties"][name]["minLength"] == 0;
    arguments.retain(|name, value| !is_left_out(value) || (value.is_string() && takes_empty(name)));
    serde_json::from_value(arguments.into()).map_err(|cause| {
        let cause = text::head(&cause.to_string().replace("field", "argument"), 300);
        Code::InvalidArgument
            .because(format!("{} Correct the arguments and call again.", text::with_nearest_name(&cause)))
    })
}

fn is_left_out(value: &Value) -> bool {
    value.is_null() || value == ""
}

/// serde's own errors do not name the argument when a struct is flattened.
fn check(name: &str, value: &mut Value, property: &Value) -> Result<()> {
    let kind = property["type"].as_str().unwrap_or_default();
    // JSON has one kind of number, and some hosts write 5 as 5.0.
    if let Some(whole) = value.as_f64().filter(|number| kind == "integer" && value.is_f64() && number.fract() == 0.0) {
        *value = json!(whole as i64);
    }
    let (least, most) = (property["minimum"].as_f64(), property["maximum"].as_f64());
    let in_range = value
        .as_f64()
        .is_some_and(|number| least.is_none_or(|least| number >= least) && most.is_none_or(|most| number <= most));
    let range = least.map_or(String::new(), |least| format!(" from {least}"))
        + &most.map_or(String::new(), |most| format!(" to {most}"));
    let (fits, expected) = match (kind, property["enum"].as_array()) {
        (_, Some(words)) => {
            let words: Vec<_> = words.iter().filter_map(Value::as_str).collect();
            let is_given = |word: &&str| value.as_str().is_some_and(|given| given.eq_ignore_ascii_case(word));
            (words.iter().any(is_given), format!("one of {}", words.join(", ")))
        }
        ("integer", _) => (in_range && !value.is_f64(), format!("a whole number{range}")),
        ("number", _) => (in_range, format!("a number{range}")),
        ("boolean", _) => (value.is_boolean(), "true or false".into()),
        ("string", _) => (value.is_string(), "a string".into()),
        ("object", _) => (value.is_object(), "an object of names and values".into()),
        _ => (true, String::new()),
    };
    if fits {
        return Ok(());
    }
    Err(Code::InvalidArgument
        .because(format!("`{name}` must be {expected}, not {}.", text::head(&value.to_string(), 100))))
}
