//! The reply about one case of a run.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value};

use super::runs::ShortRun;
use crate::record::{Answer, Attachment, Attempt, CaseStatus, FailureHistory, FirmwareFrame, Measurement, Phase};

#[derive(Debug, Serialize)]
pub struct CaseReply {
    #[serde(flatten)]
    pub run: ShortRun,
    pub case: CaseInFull,
}

#[derive(Debug, Serialize)]
pub struct CaseInFull {
    pub id: String,
    pub status: CaseStatus,
    pub duration_seconds: f64,
    pub flaky: bool,
    pub history: Option<FailureHistory>,
    pub reason: Option<String>,
    pub note: Option<String>,
    pub phase: Option<Phase>,
    pub message: String,
    pub location: Option<String>,
    pub traceback: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub firmware_frames: Vec<FirmwareFrame>,
    /// For each frame, from the innermost out.
    pub locals: IndexMap<String, IndexMap<String, String>>,
    pub later_faults: Vec<LaterFault>,
    pub output: String,
    pub attempts: Vec<Attempt>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Answer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub verifies: Vec<String>,
    pub measurements: Vec<Measurement>,
    pub metrics: Map<String, Value>,
    pub statistics: Map<String, Value>,
    pub attachments: Vec<Attachment>,
}

#[derive(Debug, Serialize)]
pub struct LaterFault {
    pub phase: Option<Phase>,
    pub message: String,
    pub location: Option<String>,
}
