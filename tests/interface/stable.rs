//! Takes out of a reply whatever differs between machines and between runs.

use std::sync::LazyLock;

use indexmap::IndexSet;
use regex::{Captures, Regex};

use crate::common::*;

const WIDTH: usize = 120;

/// Keys that are there or not, depending on how fast the machine was.
const DROPPED: &[&str] = &["slowest"];

/// Keys whose values describe the machine.
const OF_THE_MACHINE: &[&str] = &["os", "bytes", "size_bytes", "user"];

static ID: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d{8}_\d{6}_\d{6}(?:-[0-9a-f]{6}\b)?").unwrap());

static MASKS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let masks = [
        (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d| UTC)?", "[time]"),
        (r"\b\d+(\.\d+)? ?m?s\b", "[duration]"),
        (r"(duration_seconds\n  )\S+", "$1[duration]"),
        (r#"(\| Requested by \| |"requested_by" value="|on \S+, for )[^ ,."]+"#, "$1[user]"),
        (r"(?m)^os  .*", "os  [os]"),
        (r"\b\d+(\.\d+)? ([kKM]i?)?B\b", "[size]"),
        (r"127\.0\.0\.1:\d+", "[address]"),
        (r"\b\d+\.\d+\.\d+(\.\d+)?\b", "[version]"),
        (r"\b0x[0-9a-f]{6,}\b", "[pointer]"),
        (r"\b[0-9a-f]{7,64}\b", "[hash]"),
        (r"(?m)^ *[~^]+ *\n", ""),
        // The width of a table's column depends on all of the above.
        (r"(\S)  +", "$1  "),
    ];
    masks.map(|(pattern, mask)| (Regex::new(pattern).unwrap(), mask)).into()
});

pub struct Stabilizer {
    paths: Vec<(String, &'static str)>,
    /// Ids are numbered as they appear, so a snapshot still shows which run a reply means.
    ids: IndexSet<String>,
}

impl Stabilizer {
    pub fn new(project: &Project) -> Self {
        let paths = [
            (project.root.clone(), "[project]"),
            (project.root.parent().unwrap().to_owned(), "[machine]"),
            (binary(), "[test-envs]"),
            (plain_python(), "[python]"),
            (python(), "[python]"),
            (plain_python().ancestors().nth(2).unwrap().to_owned(), "[virtualenv]"),
        ];
        Self { paths: paths.map(|(path, mask)| (path.display().to_string(), mask)).into(), ids: IndexSet::new() }
    }

    pub fn mask_path(&mut self, path: &std::path::Path, mask: &'static str) {
        self.paths.push((path.display().to_string(), mask));
    }

    pub fn text(&mut self, text: &str) -> String {
        let text = self.paths.iter().fold(text.to_owned(), |text, (path, mask)| text.replace(path, mask));
        let text = ID.replace_all(&text, |id: &Captures| format!("[id{}]", self.ids.insert_full(id[0].into()).0 + 1));
        MASKS.iter().fold(text.into_owned(), |text, (pattern, mask)| pattern.replace_all(&text, *mask).into_owned())
    }

    /// JSON with sorted keys, in lines that are short enough to compare by eye.
    pub fn json(&mut self, value: &Value) -> String {
        lines(&self.value("", value), 0)
    }

    fn value(&mut self, key: &str, value: &Value) -> Value {
        match value {
            Value::String(_) | Value::Number(_) if OF_THE_MACHINE.contains(&key) => json!(format!("[{key}]")),
            Value::String(_) if key == "version" => json!("[version]"),
            Value::Number(_) if key.ends_with("_seconds") && value.is_f64() => json!("[duration]"),
            // Where a long text is cut depends on the digits of a duration in it.
            Value::String(text) if key == "output_tail" && text.starts_with('…') => {
                json!(self.text(&format!("…{}", text.lines().last().unwrap())))
            }
            Value::String(text) => json!(self.text(text)),
            Value::Array(items) => items.iter().map(|item| self.value(key, item)).collect(),
            Value::Object(fields) => {
                let mut keys: Vec<_> = fields.keys().filter(|key| !DROPPED.contains(&key.as_str())).collect();
                keys.sort();
                keys.into_iter().map(|key| (self.text(key), self.value(key, &fields[key]))).collect()
            }
            other => other.clone(),
        }
    }
}

fn lines(value: &Value, depth: usize) -> String {
    let (line, indent) = (value.to_string(), "  ".repeat(depth));
    let block = |open, parts: Vec<String>, close| {
        format!("{open}\n{indent}  {}\n{indent}{close}", parts.join(&format!(",\n{indent}  ")))
    };
    match value {
        _ if line.len() + indent.len() <= WIDTH => line,
        Value::Array(items) => block('[', items.iter().map(|item| lines(item, depth + 1)).collect(), ']'),
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| format!("{}: {}", json!(key), lines(value, depth + 1));
            block('{', fields.iter().map(field).collect(), '}')
        }
        _ => line,
    }
}
