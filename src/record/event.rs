//! The facts that a run's journal holds, one JSON object a line. The Python runners write the same lines.

use std::collections::BTreeMap;

use chrono::{DateTime, FixedOffset};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    About, AllowedBy, Answer, Artifact, Asserted, Attachment, Case, CaseMark, CaseProgress, CaseRef, CaseStatus, Elf,
    ExecutionId, Fault, Git, HarnessRecord, Kind, Measurement, OnFailureOutput, Outcome, RequestedBy, Requester,
    RunMode, TargetKey,
};

/// A journal's first line: all that recovery needs to know of the plan. It holds no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    pub execution_id: ExecutionId,
    pub target: TargetKey,
    pub fixture_mode: RunMode,
    pub kind: Kind,
    #[serde(rename = "test_name")]
    pub station: String,
    pub test_request: Requester,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requested_by: Option<RequestedBy>,
    pub accepted_at: DateTime<FixedOffset>,
    pub about: About,
    /// A skipped or deselected case makes the run `incomplete`.
    pub skips_matter: bool,
    /// How often a flaky check runs the target, and the case that it judges.
    pub rounds: u32,
    pub watched_case: Option<String>,
    /// Cases that are run again and keep the ` #2` that they had.
    pub numbered_cases: Vec<CaseRef>,
    pub collect: Vec<String>,
    pub max_log_bytes: u64,
    pub grace_seconds: u64,
    /// The mark in the environment of the run's processes.
    pub owner: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// Why a queued run has not started.
    Waiting(String),
    Started(DateTime<FixedOffset>),
    /// A grant has paid for the present round.
    Allowed(AllowedBy),
    /// What the run is doing apart from tests, such as a `prepare` command.
    Step(String),
    /// One start of a runner. A run of `all` has one for each scope, a flaky check one for each round.
    Part {
        round: u32,
        scope: Option<String>,
        command: Vec<String>,
    },
    /// The cases that a rerun has to show as fixed, as the present part's runner names them.
    #[serde(rename = "asked")]
    RerunCases(Vec<String>),
    Provenance {
        git: Git,
        artifacts: Vec<Artifact>,
    },
    /// Those of a later scope in a run of `all`.
    Artifacts(Vec<Artifact>),
    /// The run's code is in a scratch checkout, with this project root.
    InScratch(std::path::PathBuf),
    Tested(super::Tested),
    /// A trial ends after `prepare`, which built what an earlier one had tested.
    SameArtifacts,
    Harness(Box<HarnessRecord>),
    /// Source files were edited between the rounds of a flaky check.
    CodeChanged,
    /// The present part was told to stop: `timeout`, `cancelled` or `interrupted`.
    Stop {
        outcome: Outcome,
        message: String,
    },
    /// The present part's runner is gone. `code` is missing if a signal ended it.
    Exited {
        code: Option<i32>,
        description: String,
    },
    /// `environment_error`, or another outcome that the machinery found, with the cause and the fix.
    Problem {
        outcome: Outcome,
        message: String,
    },
    /// The equipment that is not known to be safe now. A later one replaces it.
    UnsafeEquipment(Vec<String>),
    /// The present part's command, with all that was filled in or added as it started.
    Command(Vec<String>),
    /// The present part's runner was given up for a new one. Nothing that it said about cases counts.
    Restarted,
    /// Where in the log each of the present part's cases started, then where the last one ended.
    LogMarks(Vec<u64>),
    /// This `collect` file was not written during the run.
    OldFile(String),
    /// One of the artifacts is an ELF file.
    Elf(Elf),
    OnFailure(OnFailureOutput),
    Collect(Vec<Attachment>),
    Warning(String),
    /// A person answered the running case's question.
    Answered(Answer),
    /// Why the running case's question has no answer.
    Unanswered(String),

    // From here on: what runners say.
    Hello {
        python: String,
        tools: BTreeMap<String, String>,
    },
    /// Cases that are expected to run, in order. May come more than once.
    Collected(Vec<String>),
    /// How many of the target's cases the project's `addopts` left out.
    Deselected(u64),
    /// Cases that were collected and that an option, a hook or a plugin then took out, each with its requirements.
    LeftOut(Vec<(String, Vec<String>)>),
    /// The tests looked for this variable, and it was not set.
    UnsetVariable(String),
    CollectionError(Fault),
    /// Opens a case, or its next attempt after a retry.
    CaseStart(String),
    /// Sent as soon as it is known. `status` is `failed` or `error`.
    CaseFault {
        id: String,
        status: CaseStatus,
        fault: Fault,
    },
    Measure {
        id: String,
        measurement: Measurement,
    },
    Attach {
        id: String,
        attachment: Attachment,
    },
    /// The requirements that a collected case's markers name.
    Verifies {
        id: String,
        requirements: Vec<String>,
    },
    CaseProgress {
        id: String,
        progress: CaseProgress,
    },
    /// Replaces the case's two dicts.
    Dicts {
        id: String,
        metrics: Map<String, Value>,
        statistics: Map<String, Value>,
    },
    Device(Map<String, Value>),
    CaseMark(CaseMark),
    /// The log has a mark here that opens no case: what follows is a shared fixture's teardown.
    OutputEnd {},
    /// Closes the attempt. A fault or a failed measurement in it outranks `status`.
    CaseEnd {
        id: String,
        status: CaseStatus,
        seconds: f64,
        #[serde(default)]
        reason: Option<String>,
        /// Only where the log cannot tell cases apart, as under xdist.
        #[serde(default)]
        output: Option<String>,
        #[serde(default)]
        asserted: Asserted,
    },
    /// A case that arrives whole: from JUnit XML or from a device. A repeated id is another case.
    WholeCase(Box<Case>),
    /// Where the runner was when it was stopped. It also acknowledges the request to stop.
    Stack(Fault),
    /// `pytest.exit`, or a KeyboardInterrupt that was not ours.
    Aborted(Fault),
    /// An error that belongs to no case.
    SuiteError(Fault),
    /// The runner reached its end and is about to exit with this code.
    Finished(i32),
}
