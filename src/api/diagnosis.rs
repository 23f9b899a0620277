//! `diagnose_failure`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::runs::RunningReply;
use crate::record::{Diagnosis, ExecutionId, Outcome, RunMode, Status};
use crate::triage::evidence::Evidence;

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct DiagnoseArgs {
    pub execution_id: String,
    /// For the model. Default 45.
    pub wait_seconds: Option<f64>,
}

#[derive(Serialize)]
pub struct DiagnosisReply {
    #[serde(flatten)]
    pub run: Diagnosed,
    /// A run that passed or has not ended has none.
    #[serde(serialize_with = "or_empty")]
    pub evidence: Option<Evidence>,
    pub model: Diagnosis,
    /// A run that has not ended brings its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Diagnosed {
    Ended {
        execution_id: ExecutionId,
        test_id: String,
        fixture_mode: RunMode,
        status: Status,
        outcome: Outcome,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        unsafe_equipment: Vec<String>,
    },
    Running(Box<RunningReply>),
}

fn or_empty<S: Serializer>(evidence: &Option<Evidence>, serializer: S) -> Result<S::Ok, S::Error> {
    match evidence {
        Some(evidence) => evidence.serialize(serializer),
        None => serde_json::json!({"failures": [], "diff": ""}).serialize(serializer),
    }
}
