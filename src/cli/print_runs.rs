//! Runs, cases and campaigns in words, for a terminal.

use std::collections::BTreeMap;

use console::style;
use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Map, Value};

use super::cause;
use super::print::{self, safe, table};
use crate::api::campaigns::{CampaignReply, RunLine};
use crate::api::cases::CaseInFull;
use crate::api::execution::Execution;
use crate::api::runs::{RunHead, RunReply, RunningReply, ShownFailure};
use crate::record::advice::OperationNames;
use crate::record::{Drift, ExecutionId, Frame, Outcome, ReportPaths, RunMode, Status, Summary};
use crate::text;

pub(super) const COMMAND_NAMES: OperationNames = OperationNames {
    show_case: "`test-envs show ID --case CASE`",
    log: "`test-envs log ID`",
    diagnose: "`test-envs diagnose ID`",
    find_cause: "`test-envs cause ID`",
    verify: "`test-envs verify ID`",
    cancel: "`test-envs cancel ID`",
    flaky: "`test-envs flaky`",
    rerun: "use `test-envs rerun`",
    wait: "Use `test-envs show ID --wait`",
};

pub fn execution(reply: &Execution) -> String {
    match reply {
        Execution::Ended(reply) => run(reply),
        Execution::Unfinished(reply) => unfinished(reply),
        Execution::Case(reply) => case(&reply.case),
        Execution::Campaign(reply) => campaign(reply),
        Execution::Plan(reply) => super::plans::plan(reply),
        Execution::Cause(reply) => cause::cause_in_words(reply),
        Execution::Fix(reply) => cause::fix_in_words(reply),
    }
}

pub fn headline(run: &RunHead) -> Vec<String> {
    let is_weaker_pass = run.outcome == Outcome::Passed && !run.weakened.is_empty();
    let outcome = if is_weaker_pass { Outcome::Weakened } else { run.outcome };
    let figures = Some((run.summary, run.duration_seconds));
    cells(
        run.status,
        &with_params(&run.test_id, &run.params),
        Some(run.fixture_mode),
        Some(outcome),
        figures,
        Some(&run.execution_id),
    )
}

pub fn with_params(name: &str, params: &crate::record::Params) -> String {
    if params.is_empty() { name.to_owned() } else { format!("{name} [{params}]") }
}

fn cells(
    status: Status,
    name: &str,
    mode: Option<RunMode>,
    outcome: Option<Outcome>,
    figures: Option<(Summary, f64)>,
    id: Option<&ExecutionId>,
) -> Vec<String> {
    let outcome = outcome.filter(|outcome| !matches!(outcome, Outcome::Passed | Outcome::Failed));
    let verdict =
        outcome.map(|outcome| outcome.to_string()).into_iter().chain(figures.map(|(summary, _)| summary.to_string()));
    vec![
        print::status(status).to_string(),
        safe(name) + &mode.map_or(String::new(), |mode| format!(" ({mode})")),
        verdict.collect::<Vec<_>>().join(": "),
        figures.map_or(String::new(), |(_, seconds)| format!("{seconds:.2} s")),
        style(id.map_or("", ExecutionId::as_str)).dim().to_string(),
    ]
}

/// The labelled lines under a headline. One without text is left out.
#[derive(Default)]
pub(super) struct Details(pub(super) Vec<Vec<String>>);

impl Details {
    pub(super) fn add(&mut self, label: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) {
        let texts = texts.into_iter().map(|text| safe(text.as_ref())).filter(|text| !text.is_empty());
        self.0.extend(texts.map(|text| vec![format!("  {}", style(label).dim()), text]));
    }

    pub(super) fn add_reports(&mut self, reports: &ReportPaths) {
        report_paths(reports).for_each(|(kind, path)| self.add(kind, [path]));
    }
}

pub fn report_paths(ReportPaths { log, markdown, docx, html }: &ReportPaths) -> impl Iterator<Item = (&str, &String)> {
    let all = [("log", log), ("markdown", markdown), ("docx", docx), ("html", html)];
    all.into_iter().filter_map(|(kind, path)| Some((kind, path.as_ref()?)))
}

pub fn run(run: &RunReply) -> String {
    let errors = run.collection_errors.iter();
    let errors = errors.map(|error| fault("collection error", "", &error.frames, &error.location, &error.message));
    let mut out: String = errors.chain(run.failures.iter().map(failure)).collect();
    if run.head.status == Status::Error && out.is_empty() {
        out += &indented(&run.output_tail);
    }
    let mut details = Details::default();
    details.add("UNSAFE", [run.head.unsafe_equipment.join(", ")]);
    details.add("WEAKENED", weakened(&run.head));
    details.add("harness changed", [run.harness_changed.join(", ")]);
    let left_out = run.cut.failures_total.map(|total| total - run.failures.len());
    details.add("more", left_out.map(|count| format!("{count} more failures are in the report")));
    details.add("cause", run.groups.iter().map(|group| format!("{} cases: {}", group.count, group.message)));
    let check = run.flaky_check.as_ref();
    details.add(
        "pattern",
        check.map(|it| format!("{} ({}, {:.0}% failed)", it.pattern, it.verdict, it.failure_rate * 100.0)),
    );
    details.add("fixed", [run.fixed.join(", ")]);
    details.add("drift", run.drift.iter().map(drift));
    details
        .add("drift", run.cut.drift_total.map(|total| format!("{} more are in the report", total - run.drift.len())));
    details
        .add("allowed", run.allowed_by.iter().map(|it| format!("by {} until {}", it.user, it.until.format("%F %R"))));
    let coverage = run.coverage.as_ref();
    details
        .add("coverage", coverage.map(|it| format!("{:.1}% {}", it.percent, it.html.as_deref().unwrap_or_default())));
    details.add("code", run.head.tested.tested_code.map(|whose| format!("the {whose}'s")));
    details.add("firmware", run.firmware_frames.iter().map(ToString::to_string));
    details.add("files", [run.files.join(", ")]);
    details.add("warning", &run.warnings);
    details.add("note", &run.note);
    details.add("next", [run.next.in_words(&COMMAND_NAMES)]);
    details.add("result", [&run.result_path]);
    details.add_reports(&run.reports);
    out + &table(&[headline(&run.head)]) + &table(&details.0)
}

fn weakened(run: &RunHead) -> impl Iterator<Item = String> {
    let more = run.weakened_total.map(|total| format!("{} more are in the result file", total - run.weakened.len()));
    run.weakened.iter().map(ToString::to_string).chain(more)
}

fn drift(Drift { case_id, name, detail }: &Drift) -> String {
    format!("{name} ({case_id}): {detail}")
}

fn unfinished(run: &RunningReply) -> String {
    let (so_far, progress, mut details) = (run.so_far.as_ref(), run.progress(), Details::default());
    let failures: String = so_far.iter().flat_map(|so_far| &so_far.failures).map(failure).collect();
    details.add("running", progress.in_words());
    details.add("question", run.question.as_ref().map(|question| question.in_words()));
    details.add("warning", &run.warnings);
    details.add("next", [run.next.in_words(&COMMAND_NAMES)]);
    run.reports.iter().for_each(|reports| details.add_reports(reports));
    let (name, figures) =
        (run.test_id.as_deref().unwrap_or_default(), so_far.map(|it| (it.summary, it.duration_seconds)));
    let headline = cells(
        run.status,
        &with_params(name, &run.params),
        run.fixture_mode,
        Some(run.outcome),
        figures,
        Some(&run.execution_id),
    );
    failures + &table(&[headline]) + &table(&details.0)
}

fn failure(ShownFailure { failure, .. }: &ShownFailure) -> String {
    let firmware: String = failure.firmware_frames.iter().map(|frame| format!("firmware: {frame}\n")).collect();
    fault(&failure.id, failure.history.as_str(), &failure.frames, &failure.location, &failure.message)
        + &indented(&firmware)
}

fn fault(title: &str, history: &str, frames: &[Frame], location: &Option<String>, message: &str) -> String {
    let mut out = format!("{} {}\n", style(safe(title)).red().bold(), style(history).dim());
    for frame in frames {
        let place = format!("{}:{}", safe(&frame.path), frame.line);
        out += &format!("  {}  {}\n", style(place).cyan(), text::first_line(&safe(&frame.code)));
    }
    if let Some(location) = location.as_ref().filter(|_| frames.is_empty()) {
        out += &format!("  {}\n", style(safe(location)).cyan());
    }
    out + &indented(message)
}

fn campaign(reply: &CampaignReply) -> String {
    let (mut rows, mut refused, mut remarks, mut refusals) = (Vec::new(), Vec::new(), IndexSet::new(), BTreeMap::new());
    for run in &reply.runs {
        match run.line() {
            RunLine::Ended(run) => {
                rows.push([headline(&run.head), vec![safe(run.message.as_deref().unwrap_or_default())]].concat());
                remarks.extend(run.warnings.iter().cloned());
                remarks.extend(weakened(&run.head).map(|entry| format!("WEAKENED in {}: {entry}", run.head.test_id)));
                remarks.extend(run.drift.iter().map(|one| format!("drift: {}", drift(one))));
            }
            RunLine::NoResult { params, test_id, fixture_mode, status, execution_id, outcome, message } => {
                let headline = cells(
                    status,
                    &with_params(test_id, params),
                    fixture_mode.map(Into::into),
                    outcome,
                    None,
                    execution_id,
                );
                rows.push([headline, vec![safe(&message.unwrap_or_default())]].concat());
            }
            RunLine::Refused { test_id, code, message } => {
                refused.push(vec!["refused".into(), safe(test_id), text::word(code)]);
                // One message for each code is enough to say what to do.
                refusals.entry(text::word(code)).or_insert(message);
            }
        }
    }
    remarks.extend(refusals.into_values().chain(reply.activity.clone()));
    remarks
        .extend(reply.question.as_ref().map(|open| format!("{} Answer with `{}`.", open.in_words(), open.command())));
    remarks
        .extend((!reply.unsafe_equipment.is_empty()).then(|| format!("UNSAFE: {}", reply.unsafe_equipment.join(", "))));
    remarks.extend(reply.warnings.iter().cloned());
    remarks.extend(reply.reports.iter().flat_map(report_paths).map(|(kind, path)| format!("{kind}: {path}")));
    let remarks: String = remarks.iter().map(|remark| format!("  {}\n", safe(remark))).collect();
    let counts: Vec<_> = reply.counts.iter().map(|(word, count)| format!("{count} {word}")).collect();
    let (status, id) = (print::status(reply.status), style(&reply.execution_id).dim());
    format!("{}{remarks}\n{status}  {}  {id}", table(&[rows, refused].concat()), counts.join(", "))
}

fn case(case: &CaseInFull) -> String {
    fn json_lines(items: &[impl Serialize]) -> String {
        items.iter().map(|item| format!("{}\n", serde_json::json!(item))).collect()
    }
    let own_values = |values: &Map<String, Value>| {
        values.iter().map(|(name, value)| format!("{name}: {}\n", plain(value))).collect()
    };
    let optional = |text: &Option<String>| text.clone().unwrap_or_default();
    let sections = [
        ("duration_seconds", format!("{:?}", case.duration_seconds)),
        ("flaky", if case.flaky { "true" } else { "" }.into()),
        ("history", text::word(case.history)),
        ("reason", optional(&case.reason)),
        ("note", optional(&case.note)),
        ("phase", text::word(case.phase)),
        ("message", case.message.clone()),
        ("location", optional(&case.location)),
        ("traceback", case.traceback.clone()),
        ("firmware_frames", case.firmware_frames.iter().map(|frame| format!("{frame}\n")).collect()),
        ("locals", case.locals.iter().map(|(frame, values)| format!("{frame}: {}", json_lines(&[values]))).collect()),
        ("later_faults", json_lines(&case.later_faults)),
        ("output", case.output.clone()),
        ("attempts", json_lines(&case.attempts)),
        ("answers", json_lines(&case.answers)),
        ("verifies", case.verifies.join(", ")),
        ("measurements", json_lines(&case.measurements)),
        ("metrics", own_values(&case.metrics)),
        ("statistics", own_values(&case.statistics)),
        ("attachments", json_lines(&case.attachments)),
    ];
    let sections = sections.iter().filter(|(_, text)| !text.is_empty());
    let body: String = sections.map(|(title, text)| format!("{}\n{}", style(title).dim(), indented(text))).collect();
    format!("{}  {}\n{body}", style(safe(&case.id)).bold(), case.status)
}

/// A value of the tests' own.
fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

pub(super) fn indented(text: &str) -> String {
    safe(text).lines().map(|line| format!("  {line}\n")).collect::<String>() + if text.is_empty() { "" } else { "\n" }
}
