//! What callers and stations say, as JSON. Unknown keys are ignored, so that a lab can upgrade one PC at a time.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::code::CallersCode;
use crate::equipment::Standing;
use crate::gate::Terms;
use crate::record::{ExecutionId, GivenAnswer, Mode, PandocFormat, Params, TargetKey, TestType};
use crate::refusal::{Code, Refusal};
use crate::registry::params::{self, ParamTable};
use crate::run_plan::RunRequest;

/// The broker's limit is 1 MB a message, and it hands stored ones out in base64.
pub const CHUNK_BYTES: u64 = 512 << 10;

/// Holds a request that has parameters. A station that does not know them would ignore the key and run without them,
/// but it cannot read this, and so refuses.
const WITH_PARAMS: &str = "with_params";
/// The same for a request that only the caller's code may answer.
const WITH_CODE: &str = "with_code";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Submission {
    /// A `RunRequest`. Kept as JSON, so that a station can refuse one that it cannot read.
    pub request: Value,
    pub queue_seconds: u64,
    /// The name of the caller's MCP client.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<Box<CallersCode>>,
}

impl Submission {
    pub fn new(request: &RunRequest, queue_seconds: u64, client: Option<String>, code: Option<CallersCode>) -> Self {
        let request = if request.params.is_empty() { json!(request) } else { json!({ WITH_PARAMS: request }) };
        let request =
            if code.as_ref().is_some_and(|code| code.required) { json!({ WITH_CODE: request }) } else { request };
        Self { request, queue_seconds, client, code: code.map(Box::new) }
    }

    pub fn read(&self) -> serde_json::Result<RunRequest> {
        let request = self.request.get(WITH_CODE).unwrap_or(&self.request);
        RunRequest::deserialize(request.get(WITH_PARAMS).unwrap_or(request))
    }

    /// Nothing if it comes from a release that we cannot read.
    pub fn request(&self) -> Option<RunRequest> {
        self.read().ok()
    }
}

/// The first claim on a request decides it, for good.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    Taken { station: String },
    Cancelled {},
    Withdrawn(Refusal),
}

/// Unlike a claim, this survives a restart of the broker.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Started {
    pub station: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ended {
    Refused(Refusal),
    Finished(Parcel),
    /// Only the caller that waits for it fetches it. An earlier release passes it over.
    Trial(Parcel),
}

/// Describes an archive whose chunks are already on the broker.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Parcel {
    pub bytes: u64,
    pub sha256: String,
    #[serde(rename = "wishes")]
    pub reports: ReportOptions,
}

impl Parcel {
    pub fn chunks(&self) -> u64 {
        self.bytes.div_ceil(CHUNK_BYTES)
    }
}

/// Who asked for the run, and with which reports. Callers write those themselves, from the checked result.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReportOptions {
    pub caller: String,
    pub markdown: bool,
    pub pandoc: PandocFormat,
}

/// Asked of a station directly and never stored. The answer is a `Result<Value, Refusal>`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Query {
    Status {},
    /// What it has of the code. `commits` are the caller's.
    Code {
        commits: Vec<String>,
    },
    Progress {
        id: ExecutionId,
    },
    Log {
        id: ExecutionId,
        search: Option<String>,
        cursor: Option<String>,
    },
    Answer {
        id: ExecutionId,
        given: GivenAnswer,
    },
    Cancel {
        id: ExecutionId,
    },
}

impl Query {
    pub fn run(&self) -> Option<&ExecutionId> {
        match self {
            Self::Status {} | Self::Code { .. } => None,
            Self::Progress { id } | Self::Log { id, .. } | Self::Cancel { id } | Self::Answer { id, .. } => Some(id),
        }
    }
}

/// What a station offers. Stored whenever it changes, so that a lost station is still known.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Announcement {
    pub name: String,
    pub os: String,
    pub version: String,
    pub commit: Option<String>,
    pub pytest_hil_allow: bool,
    /// Its gate is `ask`, so only offers with a `grant` run in HIL.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hil_needs_grant: bool,
    /// An earlier release does not say.
    pub accepts_code: Option<bool>,
    pub targets: Vec<Offer>,
    pub equipment: Vec<Standing>,
    /// Why it can run nothing, such as a broken registry.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub name: String,
    pub test_type: TestType,
    pub modes: Vec<Mode>,
    pub default_mode: Mode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Terms>,
    /// `ParamTable`s by name. Kept as JSON, since a later release may declare them with keys that we refuse.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub params: Map<String, Value>,
}

impl Offer {
    /// Refuses the values that the station would.
    pub fn check_params(&self, given: &Params) -> Result<(), Refusal> {
        let tables =
            self.params.iter().map(|(name, table)| Some((name.as_str(), ParamTable::deserialize(table).ok()?)));
        let Some(tables) = tables.collect::<Option<Vec<_>>>() else { return Ok(()) };
        let key = TargetKey { test_type: self.test_type, name: self.name.clone() };
        params::resolve(&key, tables.iter().map(|(name, table)| (*name, table)).collect(), given).map(drop)
    }
}

/// The answer to `Query::Status`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StationStatus {
    pub is_free: bool,
    pub running: Vec<ExecutionId>,
    pub equipment: Vec<Standing>,
}

pub fn expired(queue_seconds: u64) -> Refusal {
    Code::Expired.because(format!(
        "No station took the request within {queue_seconds} s, so it expired and will never start. get_test_envs \
         (`test-envs envs`) shows which stations are busy or lost. Submit it again, or raise [lab] queue_seconds."
    ))
}

pub fn not_started(station: &str) -> Refusal {
    Code::Unavailable.because(format!(
        "{station} took the request but has no such run: it stopped or lost the broker just before starting, or its \
         reports folder was emptied. The request will not be taken again. Submit a new one."
    ))
}
