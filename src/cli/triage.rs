//! Commands that look into a failure without running anything.

use std::process::ExitCode;

use console::style;
use serde_json::Value;

use super::Context;
use super::print::{self, items, plain};
use crate::one_of;
use crate::record::Mode;
use crate::refusal::{Code, Result};
use crate::service::coverage::{self, CoverageArgs};
use crate::service::diagnosis::{self, DiagnoseArgs};
use crate::service::diff::{self, DiffArgs};
use crate::service::history::{self, HistoryArgs};
use crate::service::notes::{self, NoteArgs};
use crate::store::index::{Index, RunFilter};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a target's runs, its notes and the trends of its measurements
    History {
        name: String,
        /// Only runs of this case
        #[arg(long, alias = "case-id")]
        case: Option<String>,
        /// Only runs in this mode
        #[arg(long, ignore_case = true, value_parser = one_of!(Mode))]
        mode: Option<Mode>,
        /// Only runs on this branch
        #[arg(long)]
        branch: Option<String>,
        /// Default: 20
        #[arg(long)]
        limit: Option<usize>,
        #[command(flatten)]
        page: Page,
    },
    /// Show why a run failed and what changed since the last pass
    Diagnose {
        /// Default: the latest run
        execution_id: Option<String>,
        /// How long to wait for the model. Default: until it answers
        #[arg(long, value_name = "SECONDS")]
        wait: Option<f64>,
    },
    /// Show what changed, and which targets cover it
    Diff {
        /// Only this file or folder
        path: Option<String>,
        /// A branch, tag or commit. Default: the main branch
        #[arg(long)]
        base: Option<String>,
        /// Start at the files that this target last passed on
        #[arg(long, value_name = "NAME")]
        since_last_pass: Option<String>,
        /// The mode of that pass. Default: that of the latest run
        #[arg(long, ignore_case = true, value_parser = one_of!(Mode))]
        mode: Option<Mode>,
        #[command(flatten)]
        page: Page,
    },
    /// Show a file's missed lines and the cases that executed it
    Coverage {
        /// From the project root
        path: String,
        /// Default: the latest run with coverage of it
        #[arg(long, alias = "run")]
        execution_id: Option<String>,
        #[command(flatten)]
        page: Page,
    },
    /// Set the note on a target or case. An empty text deletes it
    Note {
        name: String,
        text: String,
        #[arg(long, alias = "case-id")]
        case: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Page {
    /// Go on where an earlier reply ended
    #[arg(long)]
    cursor: Option<String>,
}

impl Command {
    pub fn run(self, cli: &Context) -> Result<ExitCode> {
        let (service, call) = (&cli.service, &cli.call());
        match self {
            Self::History { name, case, mode, branch, limit, page: Page { cursor } } => {
                let args = HistoryArgs { test_id: name, case_id: case, fixture_mode: mode, branch, limit, cursor };
                cli.show(history::get_test_history(service, call, args)?, history_text);
            }
            Self::Diagnose { execution_id, wait } => {
                let args =
                    DiagnoseArgs { execution_id: execution_id.map_or_else(|| latest(cli), Ok)?, wait_seconds: wait };
                cli.show(diagnosis::diagnose_failure(service, call, args)?, diagnosis_text);
            }
            Self::Diff { path, base, since_last_pass, mode, page: Page { cursor } } => {
                let args = DiffArgs { base, since_last_pass, fixture_mode: mode, path, cursor };
                cli.show(diff::get_branch_diff(service, call, args)?, diff_text);
            }
            Self::Coverage { path, execution_id, page: Page { cursor } } => {
                let args = CoverageArgs { path, execution_id, cursor };
                cli.show(coverage::get_test_coverage_for_file(service, call, args)?, coverage_text);
            }
            Self::Note { name, text, case } => {
                let reply = notes::set_note(service, call, NoteArgs { test_id: name, text, case_id: case })?;
                cli.show(reply.clone(), |reply| {
                    if reply["note"].is_null() { "Note deleted." } else { "Note saved." }.into()
                });
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn latest(cli: &Context) -> Result<String> {
    let runs = Index::new(&cli.service.registry()?.store()).latest_of_each(None, &RunFilter::default())?;
    let latest = runs.first().map(|(_, run)| run.execution_id.to_string());
    latest.ok_or_else(|| Code::NotFound.because("Nothing has run yet. Start with `test-envs run NAME`."))
}

fn history_text(reply: &Value) -> String {
    let row = |run: &Value| {
        let code = plain(&run["commit"]) + if run["dirty"] == true { "+edits" } else { "" };
        let mut cells = vec![plain(&run["execution_id"]), print::status(&run["status"]).to_string()];
        cells.extend(run.get("case_status").map(plain));
        cells.extend(["kind", "counts", "fixture_mode", "test_name", "branch"].map(|key| plain(&run[key])));
        cells.into_iter().chain([code]).collect()
    };
    let trend = |trend: &Value| {
        let [name, case, mode, station, unit] =
            ["name", "case_id", "fixture_mode", "test_name", "unit"].map(|key| plain(&trend[key]));
        let values: Vec<_> = items(&trend["values"]).iter().map(plain).collect();
        format!("{name} in {case} ({mode}, {station}), oldest first: {} {unit}", values.join(" "))
    };
    let case_note = |note: &Value| format!("{}: {}", plain(&note["case_id"]), plain(&note["text"]));
    let runs = items(&reply["runs"]);
    [
        print::table(&runs.iter().map(row).collect::<Vec<_>>()),
        format!("{} of {} runs of {}\n", runs.len(), reply["total"], plain(&reply["test_id"])),
        section("Trends", items(&reply["trends"]).iter().map(trend).chain(lines(&reply["more_trends"]))),
        section("Notes", lines(&reply["note"]).chain(items(&reply["case_notes"]).iter().map(case_note))),
        footer(reply),
    ]
    .concat()
}

fn diagnosis_text(reply: &Value) -> String {
    let (evidence, model) = (&reply["evidence"], &reply["model"]);
    let cause = |cause: &Value| {
        let more = cause["count"].as_u64().unwrap_or(0).saturating_sub(items(&cause["case_ids"]).len() as u64);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        let locals = cause["locals"].as_object().into_iter().flatten();
        let locals = locals.map(|(name, value)| format!("\n  {} = {}", print::safe(name), plain(value)));
        let [cases, history, location, message] =
            ["case_ids", "history", "location", "message"].map(|key| plain(&cause[key]));
        let title = format!("{cases}{more} {history}").trim().to_owned();
        format!("{title}\n  {location}  {}{}", message.replace('\n', "\n  "), locals.collect::<String>())
    };
    let changes =
        ["commits", "changed_artifacts", "changed_environment"].into_iter().flat_map(|key| lines(&evidence[key]));
    let said = ["cause", "suggestion", "reason"].into_iter().flat_map(|key| lines(&model[key]));
    [
        format!(
            "{}  {}  {}\n",
            print::status(&reply["status"]),
            plain(&reply["test_id"]),
            plain(&reply["execution_id"])
        ),
        section("Failures", items(&evidence["failures"]).iter().map(cause).chain(lines(&evidence["problems"]))),
        section("Source", lines(&evidence["source"])),
        section("Earlier runs, oldest first", lines(&evidence["earlier_runs"])),
        section("Last pass", lines(&evidence["last_pass"]["execution_id"])),
        section("Changes", changes.chain(lines(&evidence["diff"]).map(|diff| coloured(&diff)))),
        section("Remarks", lines(&evidence["remarks"]).chain(lines(&evidence["prompt"])).chain(lines(&reply["notes"]))),
        section(&format!("Model ({})", plain(&model["state"])), said.filter(|_| model["state"] != "skipped")),
    ]
    .concat()
}

fn diff_text(reply: &Value) -> String {
    let row = |file: &Value| {
        let counts = file.get("withheld").map_or_else(|| format!("+{} -{}", file["added"], file["removed"]), plain);
        vec![plain(&file["status"]), plain(&file["path"]), counts, plain(&file["targets"])]
    };
    let start = reply.get("base").unwrap_or(&reply["last_pass"]["execution_id"]);
    let cut = reply.get("diff_cut").map(|_| "The diff is cut. `test-envs diff PATH` shows the whole of one file's.\n");
    [
        format!("Files changed since {}: {}\n", plain(start), reply["total"]),
        print::table(&items(&reply["files"]).iter().map(row).collect::<Vec<_>>()),
        format!("\n{}{}", coloured(&plain(&reply["diff"])), cut.unwrap_or_default()),
        section("Targets that cover them", lines(&reply["targets"])),
        footer(reply),
    ]
    .concat()
}

fn coverage_text(reply: &Value) -> String {
    let [path, target, run] = ["path", "test_id", "execution_id"].map(|key| plain(&reply[key]));
    let percent = reply["percent"].as_f64().unwrap_or_default();
    let edited = if reply["edited_since"] == true { ", edited since" } else { "" };
    [
        format!("{path}: {percent}% of {} statements in {target} {run}{edited}\n", reply["statements"]),
        section("Missing lines", lines(&plain(&reply["missing"]).into())),
        section("Executed by", lines(&reply["cases"])),
        footer(reply),
    ]
    .concat()
}

fn footer(reply: &Value) -> String {
    let more = lines(&reply["next_cursor"]).map(|cursor| format!("\nFor more, add --cursor {cursor}\n"));
    section("Warnings", lines(&reply["warnings"])) + &more.collect::<String>()
}

/// A text, or each text of a list, unless it is empty.
fn lines(value: &Value) -> impl Iterator<Item = String> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .map(plain)
        .filter(|text| !text.is_empty())
}

fn section(title: &str, parts: impl Iterator<Item = String>) -> String {
    let body: String =
        parts.flat_map(|part| part.lines().map(|line| format!("  {line}\n")).collect::<Vec<_>>()).collect();
    if body.is_empty() { body } else { format!("\n{}\n{body}", style(title).bold()) }
}

fn coloured(diff: &str) -> String {
    let line = |line: &str| match line.chars().next() {
        Some('+') => format!("{}\n", style(line).green()),
        Some('-') => format!("{}\n", style(line).red()),
        _ => format!("{line}\n"),
    };
    diff.lines().map(line).collect()
}
