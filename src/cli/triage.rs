//! Commands that look into a failure without running anything.

use std::fmt::Display;
use std::process::ExitCode;

use console::style;

use super::Terminal;
use super::print::{self, safe};
use super::print_runs::with_params;
use crate::api::coverage::{CoverageArgs, CoverageReply};
use crate::api::diagnosis::{DiagnoseArgs, Diagnosed, DiagnosisReply};
use crate::api::diff::{ChangedFile, DiffArgs, DiffReply, Since};
use crate::api::history::{HistoryArgs, HistoryReply, NoteArgs, PastRun, ShortTrend};
use crate::record::{Mode, ModelState};
use crate::refusal::Result;
use crate::service::{coverage, diagnosis, diff, history, notes};
use crate::triage::evidence::{Cause, Evidence};
use crate::{one_of, text};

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
    pub fn run(self, cli: &Terminal) -> Result<ExitCode> {
        let (service, call) = (&cli.service, &cli.call());
        match self {
            Self::History { name, case, mode, branch, limit, page: Page { cursor } } => {
                let args = HistoryArgs { test_id: name, case_id: case, fixture_mode: mode, branch, limit, cursor };
                cli.show(history::get_test_history(service, call, args)?, history_text);
            }
            Self::Diagnose { execution_id, wait } => {
                let execution_id = execution_id.map_or_else(|| history::latest_id(service), Ok)?;
                let args = DiagnoseArgs { execution_id, wait_seconds: wait };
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
                cli.show(reply, |reply| if reply.note.is_none() { "Note deleted." } else { "Note saved." }.into());
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn history_text(reply: &HistoryReply) -> String {
    let row = |run: &PastRun| {
        let mut cells = vec![run.execution_id.to_string(), print::status(run.status).to_string()];
        cells.extend(run.case_status.map(|status| status.to_string()));
        cells.extend(
            [run.kind.as_str(), &run.counts, &with_params(run.fixture_mode.as_str(), &run.params), &run.station]
                .map(safe),
        );
        cells.extend([or_blank(&run.branch), or_blank(&run.commit) + if run.dirty { "+edits" } else { "" }]);
        cells
    };
    let trend = |ShortTrend { params, name, case_id, fixture_mode, station, unit, values, .. }: &ShortTrend| {
        let name = with_params(name, params);
        let values = values.iter().map(text::word).collect::<Vec<_>>().join(" ");
        format!("{name} in {case_id} ({fixture_mode}, {station}), oldest first: {values} {}", or_blank(unit))
    };
    let case_notes = reply.case_notes.iter().map(|note| format!("{}: {}", note.case_id, note.text));
    [
        print::table(&reply.runs.iter().map(row).collect::<Vec<_>>()),
        format!("{} of {} runs of {}\n", reply.runs.len(), reply.total, safe(&reply.test_id)),
        section("Trends", reply.trends.iter().map(trend).chain(reply.more_trends.clone())),
        section("Notes", reply.note.iter().cloned().chain(case_notes)),
        section("Warnings", &reply.warnings),
        footer(&reply.next_cursor),
    ]
    .concat()
}

fn diagnosis_text(reply: &DiagnosisReply) -> String {
    let (none, model) = (Evidence::default(), &reply.model);
    let evidence = reply.evidence.as_ref().unwrap_or(&none);
    let (status, test_id, id) = match &reply.run {
        Diagnosed::Ended { status, test_id, execution_id, .. } => (*status, test_id.clone(), execution_id.to_string()),
        Diagnosed::Running(run) => (run.status, run.test_id.clone().unwrap_or_default(), run.execution_id.to_string()),
    };
    let cause = |cause: &Cause| {
        let more = cause.count.saturating_sub(cause.case_ids.len());
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        let title = format!("{}{more} {}", cause.case_ids.join(", "), or_blank(&cause.history));
        let locals: String = cause.locals.iter().map(|(name, value)| format!("\n  {name} = {value}")).collect();
        let firmware: String = cause.firmware_frames.iter().map(|frame| format!("\n  firmware: {frame}")).collect();
        format!(
            "{}\n  {}  {}{locals}{firmware}",
            title.trim(),
            or_blank(&cause.location),
            cause.message.replace('\n', "\n  ")
        )
    };
    let changes = evidence.commits.iter().chain(&evidence.changed_artifacts).chain(&evidence.changed_environment);
    let said = [&model.cause, &model.suggestion, &model.reason].into_iter().flatten();
    [
        format!("{}  {}  {id}\n", print::status(status), safe(&test_id)),
        section("Failures", evidence.failures.iter().map(cause).chain(evidence.problems.clone())),
        section("Firmware", evidence.firmware_frames.iter().map(ToString::to_string)),
        section("Source", [&evidence.source]),
        evidence
            .collected
            .iter()
            .map(|file| section(&format!("The end of {}", safe(&file.name)), [&file.end]))
            .collect(),
        section("Earlier runs, oldest first", [&evidence.earlier_runs]),
        section("Last pass", evidence.last_pass.iter().map(|pass| pass.execution_id.as_str())),
        titled("Changes", changes.map(|change| safe(change)).chain([coloured(&evidence.diff)])),
        section("Remarks", evidence.remarks.iter().chain(&evidence.prompt).chain(&reply.notes)),
        section(&format!("Model ({})", model.state), said.filter(|_| model.state != ModelState::Skipped)),
    ]
    .concat()
}

fn diff_text(reply: &DiffReply) -> String {
    let row = |ChangedFile { change, targets }: &ChangedFile| {
        let counts = format!("+{} -{}", change.added.unwrap_or(0), change.removed.unwrap_or(0));
        let counts = change.withheld.map_or(counts, String::from);
        vec![text::word(change.status), safe(&change.path), counts, targets.join(", ")]
    };
    let start = match &reply.since {
        Since::Base(base) => base,
        Since::LastPass { execution_id, .. } => execution_id.as_str(),
    };
    let cut = reply.diff_cut.map(|_| "The diff is cut. `test-envs diff PATH` shows the whole of one file's.\n");
    [
        format!("Files changed since {}: {}\n", safe(start), reply.total),
        print::table(&reply.files.iter().map(row).collect::<Vec<_>>()),
        format!("\n{}{}", coloured(&reply.diff), cut.unwrap_or_default()),
        section("Targets that cover them", &reply.targets),
        section("Warnings", &reply.warnings),
        footer(&reply.next_cursor),
    ]
    .concat()
}

fn coverage_text(reply: &CoverageReply) -> String {
    let CoverageReply { path, percent, statements, test_id, execution_id, .. } = reply;
    let edited = if reply.edited_since { ", edited since" } else { "" };
    [
        safe(&format!("{path}: {percent}% of {statements} statements in {test_id} {execution_id}{edited}\n")),
        section("Missing lines", [reply.missing.join(", ")]),
        section("Executed by", &reply.cases),
        footer(&reply.next_cursor),
    ]
    .concat()
}

fn footer(next_cursor: &Option<impl Display>) -> String {
    next_cursor.iter().map(|cursor| format!("\nFor more, add --cursor {cursor}\n")).collect()
}

fn section(title: &str, texts: impl IntoIterator<Item: AsRef<str>>) -> String {
    titled(title, texts.into_iter().map(|text| safe(text.as_ref())))
}

/// Nothing if all `parts` are empty.
fn titled(title: &str, parts: impl Iterator<Item = String>) -> String {
    let body: String =
        parts.flat_map(|part| part.lines().map(|line| format!("  {line}\n")).collect::<Vec<_>>()).collect();
    if body.is_empty() { body } else { format!("\n{}\n{body}", style(title).bold()) }
}

fn or_blank(value: &Option<impl Display>) -> String {
    value.iter().map(|value| safe(&value.to_string())).collect()
}

fn coloured(diff: &str) -> String {
    let line = |line: &str| match line.chars().next() {
        Some('+') => format!("{}\n", style(line).green()),
        Some('-') => format!("{}\n", style(line).red()),
        _ => format!("{line}\n"),
    };
    safe(diff).lines().map(line).collect()
}
