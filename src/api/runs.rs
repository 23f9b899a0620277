//! The replies about one run.

use serde::{Deserialize, Serialize};

use super::questions::OpenQuestion;
use crate::record::advice::Advice;
use crate::record::fold::Progress;
use crate::record::{
    AllowedBy, CaseProgress, CoverageSummary, Drift, ExecutionId, Failure, FirmwareFrame, FlakyCheck, Frame, Kind,
    Outcome, Params, Question, ReportPaths, RequestedBy, Requester, RunMode, RunRecord, Status, Summary, TestType,
    Tested, Weakening,
};
use crate::refusal::Refusal;
use crate::text;

/// How every reply about a finished run starts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunHead {
    pub execution_id: ExecutionId,
    pub test_type: TestType,
    pub test_id: String,
    pub fixture_mode: RunMode,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    pub kind: Kind,
    pub status: Status,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub weakened: Vec<Weakening>,
    /// How many there are, if the list was cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weakened_total: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsafe_equipment: Vec<String>,
    pub duration_seconds: f64,
    pub summary: Summary,
    #[serde(flatten)]
    pub tested: Tested,
}

impl RunHead {
    pub fn of(record: &RunRecord) -> Self {
        Self::with_room_for_weakened(record, 2000)
    }

    fn with_room_for_weakened(record: &RunRecord, bytes: usize) -> Self {
        let shortened = record
            .weakened
            .iter()
            .map(|entry| Weakening { case_id: entry.case_id.as_ref().map(|id| text::head(id, 200)), ..entry.clone() });
        let weakened = text::fitting(shortened, bytes);
        Self {
            weakened_total: Some(record.weakened.len()).filter(|total| *total > weakened.len()),
            weakened,
            execution_id: record.execution_id.clone(),
            test_type: record.test_type,
            test_id: record.test_id.clone(),
            fixture_mode: record.fixture_mode,
            params: record.about.params.clone(),
            kind: record.kind,
            status: record.status,
            outcome: record.outcome,
            unsafe_equipment: record.unsafe_equipment.clone(),
            duration_seconds: record.duration_seconds,
            summary: record.summary,
            tested: record.tested.clone(),
        }
    }
}

/// A run as one line of a list.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShortRun {
    #[serde(flatten)]
    pub head: RunHead,
    pub result_path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The first of the run's `drift`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Drift>,
}

impl ShortRun {
    pub fn of(record: &RunRecord) -> Self {
        // Unsafe equipment comes last among the problems, and matters more than any failure.
        let cause = record.problems.last().filter(|_| record.outcome <= Outcome::WrongFirmware);
        let cause = cause.or(record.failures.first().map(|failure| &failure.message));
        let cause = cause.or(record.collection_errors.first().map(|fault| &fault.message)).or(record.problems.first());
        Self {
            head: RunHead::with_room_for_weakened(record, 400),
            result_path: record.result_path.clone(),
            drift: record.drift.iter().take(1).map(Drift::shortened).collect(),
            message: cause.map(|cause| text::head(text::first_line(cause), 160)),
            warnings: Vec::from_iter(
                (!record.warnings.is_empty()).then(|| text::head(&record.warnings.join(" "), 200)),
            ),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct RunReply {
    #[serde(flatten)]
    pub head: RunHead,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub harness_changed: Vec<String>,
    pub exit_code: Option<i32>,
    #[serde(rename = "test_name")]
    pub station: String,
    pub test_request: Requester,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_by: Option<RequestedBy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_by: Option<AllowedBy>,
    #[serde(flatten)]
    pub flaky_check: Option<FlakyCheck>,
    pub failures: Vec<ShownFailure>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<ShownGroup>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub firmware_frames: Vec<FirmwareFrame>,
    pub collection_errors: Vec<CollectionError>,
    pub fixed: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<Drift>,
    pub warnings: Vec<String>,
    pub slowest: Vec<SlowCase>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<CoverageSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The names of its collected files and attachments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    pub output_tail: String,
    pub next: Advice,
    pub result_path: String,
    pub reports: ReportPaths,
    /// How many failures come before the first one here.
    #[serde(skip)]
    pub offset: usize,
    #[serde(flatten)]
    pub cut: CutLists,
}

/// The whole length of each list that was cut.
#[derive(Debug, Default, Serialize)]
pub struct CutLists {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub harness_changed_total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups_total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collection_errors_total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixed_total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift_total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warnings_total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files_total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures_total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShownFailure {
    #[serde(flatten)]
    pub failure: Failure,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// Failures with one cause.
#[derive(Debug, Serialize)]
pub struct ShownGroup {
    pub count: usize,
    pub message: String,
    pub location: Option<String>,
    pub example: String,
}

#[derive(Debug, Serialize)]
pub struct CollectionError {
    pub message: String,
    pub location: Option<String>,
    pub frames: Vec<Frame>,
}

#[derive(Debug, Serialize)]
pub struct SlowCase {
    pub id: String,
    pub duration_seconds: f64,
}

/// A run without a result: it goes on, or was withdrawn before a station took it. Stations send this too.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunningReply {
    pub execution_id: ExecutionId,
    pub test_type: Option<TestType>,
    pub test_id: Option<String>,
    pub fixture_mode: Option<RunMode>,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    pub kind: Option<Kind>,
    pub status: Status,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<Question>,
    /// Missing until a station has said how the run stands.
    #[serde(flatten)]
    pub so_far: Option<SoFar>,
    pub activity: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub station: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub station_state: Option<StationAnswer>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_deserializing)]
    pub next: Advice,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reports: Option<ReportPaths>,
    /// Why it goes on although it was asked to stop.
    #[serde(skip)]
    pub not_cancelled: Option<Refusal>,
}

impl RunningReply {
    pub fn open_question(&self) -> Option<OpenQuestion> {
        let (question, target) = (self.question.clone()?, self.test_id.as_deref().unwrap_or_default());
        Some(OpenQuestion::new(question, &self.execution_id, target, &self.params, self.station.as_deref()))
    }

    pub fn progress(&self) -> Progress {
        let (Count { done, total }, running) =
            self.so_far.as_ref().map(|so_far| (so_far.progress, so_far.running.clone())).unwrap_or_default();
        let case_progress = self.so_far.as_ref().and_then(|so_far| so_far.case_progress);
        Progress { done, total, running, case_progress, activity: self.activity.clone() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SoFar {
    pub duration_seconds: f64,
    pub usual_seconds: Option<f64>,
    pub summary: Summary,
    pub progress: Count,
    pub running: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case_progress: Option<CaseProgress>,
    pub failures: Vec<ShownFailure>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Count {
    pub done: u64,
    pub total: u64,
}

/// Whether the station that has, or is to get, a run answers.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StationAnswer {
    Busy,
    Lost,
}

/// Stations send this too.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LogPage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub station: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsafe_equipment: Vec<String>,
    pub text: String,
    pub next_cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
    pub running: bool,
    /// Set if the log already goes on after this page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct ImportedRun<Run> {
    #[serde(flatten)]
    pub run: Run,
    pub already_imported: bool,
}

#[derive(Debug, Serialize)]
pub struct ImportedRuns {
    pub runs: Vec<ImportedRun<ShortRun>>,
}
