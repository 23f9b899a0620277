//! Replies in words, for a terminal. Colour follows NO_COLOR, and a test's text can move no cursor.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use console::{StyledObject, style};
use indexmap::IndexSet;
use serde_json::Value;

use crate::record::{Status, Summary};
use crate::text;

/// A closed pipe, as with `| head`, is no error.
pub fn line(text: &str) {
    let _ = writeln!(io::stdout(), "{}", text.trim_end());
}

pub fn safe(text: &str) -> String {
    text::printable(text.as_bytes())
}

/// A reply's value as plain text. Null is empty.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => safe(text),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn status(value: &Value) -> StyledObject<String> {
    let word = style(plain(value)).bold();
    match status_of(value) {
        Some(Status::Pass) => word.green(),
        Some(Status::Fail | Status::Error) => word.red(),
        _ => word.yellow(),
    }
}

pub fn exit_code(reply: &Value) -> ExitCode {
    ExitCode::from(match status_of(&reply["status"]) {
        Some(Status::Pass) => 0,
        Some(Status::Fail) => 1,
        Some(Status::Skip) => 4,
        _ => 3,
    })
}

pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| console::measure_text_width(cell)).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let row = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| console::pad_str(cell, *width, console::Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(row).collect()
}

pub fn headline(run: &Value) -> Vec<String> {
    let summary = serde_json::from_value::<Summary>(run["summary"].clone()).map(|summary| summary.to_string());
    let outcome = Some(plain(&run["outcome"])).filter(|word| !["passed", "failed", ""].contains(&word.as_str()));
    vec![
        status(&run["status"]).to_string(),
        plain(&run["test_id"])
            + &run["fixture_mode"].as_str().map_or(String::new(), |mode| format!(" ({})", safe(mode))),
        outcome.into_iter().chain(summary).collect::<Vec<_>>().join(": "),
        run["duration_seconds"].as_f64().map_or(String::new(), |seconds| format!("{seconds:.2} s")),
        style(plain(&run["execution_id"])).dim().to_string(),
    ]
}

pub fn run(run: &Value) -> String {
    let mut out = String::new();
    for fault in items(&run["collection_errors"]).iter().chain(items(&run["failures"])) {
        let title = fault["id"].as_str().map_or("collection error".into(), safe);
        out += &format!("{} {}\n", style(title).red().bold(), style(plain(&fault["history"])).dim());
        for frame in items(&fault["frames"]) {
            let place = format!("{}:{}", plain(&frame["path"]), frame["line"]);
            out += &format!("  {}  {}\n", style(place).cyan(), text::first_line(&plain(&frame["code"])));
        }
        if items(&fault["frames"]).is_empty() && !fault["location"].is_null() {
            out += &format!("  {}\n", style(plain(&fault["location"])).cyan());
        }
        out += &indented(&plain(&fault["message"]));
    }
    if run["status"] == Status::Error.as_str() && out.is_empty() {
        out += &indented(&plain(&run["output_tail"]));
    }
    let mut rows = Vec::new();
    let mut add = |label: &str, text: String| {
        rows.extend((!text.is_empty()).then(|| vec![format!("  {}", style(label).dim()), text]))
    };
    if let Some(total) = run["failures_total"].as_u64() {
        add("more", format!("{} more failures are in the report", total - items(&run["failures"]).len() as u64));
    }
    for group in items(&run["groups"]) {
        add("cause", format!("{} cases: {}", group["count"], plain(&group["message"])));
    }
    if let Some(rate) = run["failure_rate"].as_f64() {
        add("pattern", format!("{} ({}, {:.0}% failed)", plain(&run["pattern"]), plain(&run["verdict"]), rate * 100.0));
    }
    add("running", plain(&run["running"]) + &plain(&run["activity"]));
    add("fixed", plain(&run["fixed"]));
    add(
        "coverage",
        run["coverage"]["percent"]
            .as_f64()
            .map_or(String::new(), |percent| format!("{percent:.1}% {}", plain(&run["coverage"]["html"]))),
    );
    items(&run["warnings"]).iter().for_each(|warning| add("warning", plain(warning)));
    add("note", plain(&run["note"]));
    add("next", in_commands(&plain(&run["next"])));
    add("result", plain(&run["result_path"]));
    run["reports"].as_object().into_iter().flatten().for_each(|(kind, path)| add(kind, plain(path)));
    out + &table(&[headline(run)]) + &table(&rows)
}

/// `pages` has one at least.
pub fn batch(pages: &[Value]) -> String {
    let (mut rows, mut remarks) = (Vec::new(), IndexSet::new());
    for page in pages {
        for run in items(&page["pytest"]).iter().chain(items(&page["unittest"])) {
            rows.push([headline(run), vec![plain(&run["message"])]].concat());
            remarks.extend(items(&run["warnings"]).iter().map(plain));
        }
        for refused in items(&page["refused"]) {
            rows.push(vec!["refused".into(), plain(&refused["test_id"]), plain(&refused["code"])]);
        }
    }
    // One message for each code is enough to say what to do.
    let refusals = pages.iter().flat_map(|page| items(&page["refused"])).rev();
    let messages: BTreeMap<_, _> =
        refusals.map(|refused| (plain(&refused["code"]), plain(&refused["message"]))).collect();
    let (first, last) = (&pages[0], &pages[pages.len() - 1]);
    remarks.extend(messages.into_values().chain([plain(&first["activity"]), plain(&last["more"])]));
    let remarks: String =
        remarks.iter().filter(|remark| !remark.is_empty()).map(|remark| format!("  {remark}\n")).collect();
    let counts: Vec<_> =
        first["counts"].as_object().into_iter().flatten().map(|(word, count)| format!("{count} {word}")).collect();
    let id = style(plain(&first["execution_id"])).dim();
    format!("{}{remarks}\n{}  {}  {id}", table(&rows), status(&first["status"]), counts.join(", "))
}

pub fn case(case: &Value) -> String {
    let mut out = format!("{}  {}\n", style(plain(&case["id"])).bold(), plain(&case["status"]));
    for (key, value) in
        case.as_object().into_iter().flatten().filter(|(key, _)| !["id", "status"].contains(&key.as_str()))
    {
        let text = match value {
            Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join("\n"),
            Value::Object(fields) => {
                fields.iter().map(|(name, value)| format!("{}: {}\n", safe(name), plain(value))).collect()
            }
            Value::Bool(false) => String::new(),
            other => plain(other),
        };
        if !text.is_empty() {
            out += &format!("{}\n{}", style(key).dim(), indented(&text));
        }
    }
    out
}

/// Advice names tools; a person at a terminal needs the commands.
fn in_commands(advice: &str) -> String {
    let commands = [
        ("get_run with a case_id", "`test-envs show ID --case CASE`"),
        ("get_run_log", "`test-envs log ID`"),
        ("Call get_run with this execution_id", "Use `test-envs show ID --wait`"),
        ("cancel_run", "`test-envs cancel ID`"),
        ("diagnose_failure", "`test-envs diagnose ID`"),
        ("call rerun_failed", "use `test-envs rerun`"),
    ];
    commands.iter().fold(advice.to_owned(), |advice, (tool, command)| advice.replace(tool, command))
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect::<String>() + if text.is_empty() { "" } else { "\n" }
}

fn status_of(value: &Value) -> Option<Status> {
    value.as_str()?.parse().ok()
}
