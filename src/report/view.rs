//! What a run's templates see: the result itself, and the parts of it that are chosen, cut and formatted.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::assets::{Assets, Attached};
use super::caveats::{self, Caveat};
use super::changes::SinceLastRun;
use super::earlier_runs::EarlierRuns;
use super::measurements::{self, Figure, MeasurementRow, ShortNames};
use super::stored::StoredFile;
use super::values;
use crate::record::{
    Case, CaseStatus, Diagnosis, Failure, FailureHistory, Fault, ModelState, Outcome, RunRecord, Summary,
};
use crate::store::Store;
use crate::store::notes::Notes;
use crate::{record, text};

const MAX_CAUSES: usize = 25;
const MAX_CASES_OF_A_CAUSE: usize = 10;
const MAX_FAULTS: usize = 5;
const MAX_FRAMES: usize = 8;
const MAX_LOCALS: usize = 12;
const MAX_ROWS: usize = 200;
/// How the `ct_result` fixture prints. As a local variable it tells a reader nothing.
const RECORDER: &str = "<ct_result>";

/// The start of a list, and how many more there are.
#[derive(Clone, Serialize, Deserialize)]
pub struct Capped<T> {
    pub shown: Vec<T>,
    pub more: usize,
}

impl<T> Capped<T> {
    pub fn of(all: impl IntoIterator<Item = T>, limit: usize) -> Self {
        let mut all = all.into_iter();
        Self { shown: all.by_ref().take(limit).collect(), more: all.count() }
    }

    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Capped<U> {
        Capped { shown: self.shown.into_iter().map(change).collect(), more: self.more }
    }
}

#[derive(Serialize)]
pub struct View<'a> {
    run: &'a RunRecord,
    result_path: String,
    outcome: &'static str,
    counts: String,
    params: String,
    /// Those of the target, then those of its cases.
    requirements: Capped<&'a str>,
    answers: Capped<(&'a str, &'a record::Answer)>,
    caveats: Capped<Caveat<'a>>,
    note: Option<&'a str>,
    collection_errors: Capped<FaultView<'a>>,
    causes: Capped<CauseView<'a>>,
    output_tail: String,
    firmware_frames: String,
    measurements: Capped<MeasurementRow<'a>>,
    series: Capped<Figure<'a>>,
    trends: Capped<Figure<'a>>,
    metrics: Capped<Metric<'a>>,
    changes: Option<&'a SinceLastRun>,
    diagnosis: Option<Diagnosis>,
    attachments: Capped<AttachmentRow<'a>>,
    suites: Capped<SuiteView<'a>>,
    cases: Capped<CaseRow<'a>>,
    devices: Capped<String>,
}

/// Failures that share a message and a place, shown through the first of them.
#[derive(Serialize)]
struct CauseView<'a> {
    cases: Capped<FailedCase<'a>>,
    count: usize,
    faults: Capped<FaultView<'a>>,
    /// A line for each.
    firmware_frames: String,
    output: Option<String>,
}

#[derive(Serialize)]
struct FailedCase<'a> {
    id: &'a str,
    message: String,
    history: FailureHistory,
    note: Option<&'a str>,
}

#[derive(Serialize)]
struct FaultView<'a> {
    phase: Option<&'static str>,
    message: &'a str,
    location: Option<&'a str>,
    /// The project's frames with the last one's locals, else the end of the runner's own traceback.
    frames: String,
}

#[derive(Serialize)]
struct Metric<'a> {
    case: &'a str,
    name: &'a str,
    value: String,
}

#[derive(Serialize)]
struct AttachmentRow<'a> {
    case: &'a str,
    name: String,
    file: Attached,
}

#[derive(Serialize)]
struct SuiteView<'a> {
    name: &'a str,
    summary: Summary,
    duration_seconds: f64,
}

#[derive(Serialize)]
struct CaseRow<'a> {
    id: &'a str,
    status: CaseStatus,
    duration_seconds: f64,
    remark: String,
}

impl<'a> View<'a> {
    pub fn of(
        store: &Store,
        record: &'a RunRecord,
        earlier: &'a EarlierRuns,
        notes: &'a Notes,
        assets: &mut Assets,
    ) -> Self {
        let names = ShortNames::of(record.cases.iter().map(|case| case.id.as_str()));
        let metrics = record
            .cases
            .iter()
            .flat_map(|case| case.metrics.iter().chain(&case.statistics).map(move |(name, value)| (case, name, value)));
        let requirements = record.about.verifies.iter().chain(record.cases.iter().flat_map(|case| &case.verifies));
        let answers = record.cases.iter().flat_map(|case| case.answers.iter().map(|one| (names.get(&case.id), one)));
        Self {
            run: record,
            result_path: store.relative(&store.files_of(record).result),
            outcome: in_words(record.outcome),
            counts: record.summary.to_string(),
            params: record.about.params.to_string(),
            requirements: Capped::of(requirements.map(String::as_str).collect::<IndexSet<_>>(), MAX_ROWS),
            answers: Capped::of(answers, MAX_ROWS),
            caveats: caveats::of(record),
            note: notes.target.as_ref().map(|note| note.text.as_str()),
            collection_errors: Capped::of(&record.collection_errors, MAX_CAUSES).map(FaultView::of),
            causes: causes(record, notes),
            firmware_frames: lines_of(&record.firmware_frames),
            output_tail: text::tail(record.output_tail.trim(), 3_000),
            measurements: measurements::rows(record, &names),
            series: measurements::series(record, &names, assets),
            trends: measurements::trends(&earlier.trends, &names, assets),
            metrics: Capped::of(metrics, MAX_ROWS).map(|(case, name, value)| Metric {
                case: names.get(&case.id),
                name,
                value: values::metric(value),
            }),
            changes: earlier.changes.as_ref(),
            diagnosis: store.diagnosis(record).filter(|diagnosis| diagnosis.state == ModelState::Done),
            attachments: attachments(store, record, &names, assets),
            suites: suites(record),
            cases: case_rows(record, notes),
            devices: Capped::of(&record.devices, MAX_ROWS).map(values::identity),
        }
    }
}

pub fn in_words(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Queued | Outcome::Running => "The run has not ended",
        Outcome::Timeout => "The run was stopped at its time limit",
        Outcome::Cancelled => "The run was cancelled",
        Outcome::Interrupted => "The run was interrupted",
        Outcome::EnvironmentError => "The station or its equipment was not in order",
        Outcome::WrongFirmware => "The board ran another build than the one that was to be tested",
        Outcome::CollectionError => "The tests could not be loaded",
        Outcome::Crashed => "The test runner died before its end",
        Outcome::Aborted => "The tests stopped before their end",
        Outcome::Failed => "The run failed",
        Outcome::Errored => "The run had an error outside its test steps",
        Outcome::NoTests => "No test was found",
        Outcome::AllSkipped => "Nothing was tested",
        Outcome::Weakened => "Its checks are weaker than those that a person approved",
        Outcome::Incomplete => "The run left out cases that it needs",
        Outcome::Passed => "The run passed",
    }
}

fn lines_of(frames: &[record::FirmwareFrame]) -> String {
    frames.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

fn note_on<'a>(notes: &'a Notes, case_id: &str) -> Option<&'a str> {
    notes.cases.get(case_id).map(|note| note.text.as_str())
}

fn causes<'a>(record: &'a RunRecord, notes: &'a Notes) -> Capped<CauseView<'a>> {
    let failures: HashMap<_, &Failure> = record.failures.iter().map(|failure| (failure.id.as_str(), failure)).collect();
    Capped::of(record::groups::of(&record.failures), MAX_CAUSES).map(|group| {
        let members: Vec<_> = group.case_ids.iter().filter_map(|id| failures.get(&id[..]).copied()).collect();
        let case = members.first().and_then(|first| record.cases.iter().find(|case| case.id == first.id));
        let mut faults = Capped::of(case.iter().flat_map(|case| &case.faults), MAX_FAULTS).map(FaultView::of);
        if let (true, Some(first)) = (faults.shown.is_empty(), members.first()) {
            let (message, location) = (&first.message, first.location.as_deref());
            faults.shown.push(FaultView { phase: None, message, location, frames: String::new() });
        }
        let output = case.and_then(|case| case.output.as_deref()).map(str::trim).filter(|output| !output.is_empty());
        CauseView {
            firmware_frames: members.first().map(|first| lines_of(&first.firmware_frames)).unwrap_or_default(),
            count: members.len(),
            cases: Capped::of(members, MAX_CASES_OF_A_CAUSE).map(|failure| FailedCase {
                id: &failure.id,
                message: text::head(text::first_line(&failure.message), 200),
                history: failure.history,
                note: note_on(notes, &failure.id),
            }),
            faults,
            output: output.map(|output| text::tail(output, 2_000)),
        }
    })
}

impl<'a> FaultView<'a> {
    fn of(fault: &'a Fault) -> Self {
        let mut lines = Vec::new();
        let left_out = fault.frames.len().saturating_sub(MAX_FRAMES);
        lines.extend((left_out > 0).then(|| format!("({left_out} outer frames)")));
        for frame in &fault.frames[left_out..] {
            lines.push(format!("{}:{} in {}", frame.path, frame.line, frame.function));
            lines.extend(text::head(&frame.code, 400).lines().map(|line| format!("    {line}")));
        }
        let locals = fault.frames.last().into_iter().flat_map(|frame| &frame.locals);
        let locals = Capped::of(locals.filter(|(_, value)| *value != RECORDER), MAX_LOCALS);
        lines.extend((!locals.shown.is_empty()).then(|| "where".into()));
        lines.extend(locals.shown.iter().map(|(name, value)| format!("    {name} = {}", text::head(value, 160))));
        lines.extend((locals.more > 0).then(|| format!("    ({} more)", locals.more)));
        if lines.is_empty() && fault.traceback.trim() != fault.message.trim() {
            lines.push(text::tail(fault.traceback.trim_end(), 3_000));
        }
        let (phase, location) = (fault.phase.map(|phase| phase.as_str()), fault.location.as_deref());
        Self { phase, message: &fault.message, location, frames: lines.join("\n") }
    }
}

fn attachments<'a>(
    store: &Store,
    record: &'a RunRecord,
    names: &ShortNames,
    assets: &mut Assets,
) -> Capped<AttachmentRow<'a>> {
    let mut all: Vec<_> = record.collected.iter().map(|file| ("", file.name.clone(), &file.path)).collect();
    for case in &record.cases {
        let id = case.id.as_str();
        all.extend(case.attachments.iter().map(|file| (id, file.name.clone(), &file.path)));
        let measured = case.measurements.iter();
        all.extend(
            measured.filter_map(|one| Some((id, format!("{}.csv", one.name), one.series.as_ref()?.path.as_ref()?))),
        );
    }
    Capped::of(all, MAX_ROWS).map(|(case, name, path)| AttachmentRow {
        case: names.get(case),
        file: assets.attach(&name, StoredFile::find(store, record, path)),
        name,
    })
}

/// A case's file or class, and the rest of its id.
pub fn split_suite(id: &str) -> (&str, &str) {
    let name_end = id.find(['[', '(', ' ']).unwrap_or(id.len());
    let dotted = || id[..name_end].rfind('.').map(|dot| (&id[..dot], &id[dot + 1..]));
    id.split_once("::").or_else(dotted).unwrap_or(("", id))
}

/// Counts for each file or class, where the cases are too many to list.
fn suites(record: &RunRecord) -> Capped<SuiteView<'_>> {
    let mut members: IndexMap<&str, Vec<&Case>> = IndexMap::new();
    for case in record.cases.iter().filter(|_| record.cases.len() > MAX_ROWS) {
        members.entry(split_suite(&case.id).0).or_default().push(case);
    }
    members.sort_by_cached_key(|_, cases| !cases.iter().any(|case| case.status.is_failure()));
    Capped::of(members, MAX_ROWS).map(|(name, cases)| SuiteView {
        name,
        duration_seconds: cases.iter().map(|case| case.duration_seconds).sum(),
        summary: Summary::of(cases),
    })
}

/// Every case in order. Of too many, those that need a look, the worst first.
fn case_rows<'a>(record: &'a RunRecord, notes: &Notes) -> Capped<CaseRow<'a>> {
    let mut cases: Vec<_> = record.cases.iter().collect();
    if cases.len() > MAX_ROWS {
        cases.retain(|case| case.status != CaseStatus::Passed || case.flaky || note_on(notes, &case.id).is_some());
        cases.sort_by_key(|case| !case.status.is_failure());
    }
    Capped::of(cases, MAX_ROWS).map(|case| {
        let remarks = [
            case.faults.first().map(|fault| text::head(text::first_line(&fault.message), 120)),
            case.reason.as_deref().map(|reason| text::head(reason, 200)),
            case.flaky.then(|| "flaky".into()),
            (case.attempts.len() > 1).then(|| format!("{} attempts", case.attempts.len())),
            caveats::failed_attempt(case).filter(|_| case.faults.is_empty()),
            note_on(notes, &case.id).map(|note| format!("Note: {}", text::head(note, 200))),
        ];
        let remark = remarks.into_iter().flatten().collect::<Vec<_>>().join("; ");
        CaseRow { id: &case.id, status: case.status, duration_seconds: case.duration_seconds, remark }
    })
}
