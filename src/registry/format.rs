//! `test_envs.toml` as it is written. The doc comments become the schema that editors show.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

pub use super::params::ParamTable;
use super::plans::PlanTable;
use crate::record::Mode;

/// A program and its arguments. No shell reads it. `{python}` stands for the project's interpreter.
pub type Argv = Vec<String>;

/// The tests that test-envs may run.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "test_envs.toml")]
pub struct RegistryFile {
    /// The format of this file: 1.
    pub version: u32,
    #[serde(default)]
    pub project: ProjectTable,
    #[serde(default)]
    pub reports: ReportsTable,
    pub ollama: Option<OllamaTable>,
    pub lab: Option<LabTable>,
    /// Instruments and boards, by a name that means the same thing in every project on the machine.
    #[serde(default)]
    pub equipment: IndexMap<String, EquipmentTable>,
    /// TEST IDs.
    #[serde(default)]
    pub pytest: IndexMap<String, TargetTable>,
    /// Unit-test scopes. They never run against hardware.
    #[serde(default)]
    pub unittest: IndexMap<String, TargetTable>,
    /// Several runs with one verdict and one document.
    #[serde(default)]
    pub plan: IndexMap<String, PlanTable>,
}

/// Settings for every target.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ProjectTable {
    /// Shown in reports. Default: the folder's name.
    pub name: Option<String>,
    /// An interpreter, a virtualenv or a conda environment. Default: the project's own, then VIRTUAL_ENV, then PATH.
    pub python: Option<String>,
    /// What `test-envs setup` installs, besides pytest and coverage.
    pub requirements: Option<String>,
    /// Whether `test-envs setup` also installs the project itself, if pyproject.toml makes it a package.
    pub install_project: bool,
    /// What coverage measures. Default: the whole project.
    pub source: Vec<String>,
    /// More files that judge, such as limits or expected data. `*` is a wildcard.
    pub harness: Vec<String>,
    /// Variables of the server that tests may see. `*` is a wildcard.
    pub pass_env: Vec<String>,
    /// Variables to set for tests.
    pub env: BTreeMap<String, String>,
    /// How long a run may take, not counting its time in the queue.
    pub timeout_seconds: u64,
    /// Time for teardown, between the request to stop and the kill.
    pub grace_seconds: u64,
    /// Whether the server starts the next pytest ahead of time.
    pub standby: bool,
    /// How long an unused standby pytest stays.
    pub standby_idle_seconds: u64,
    /// Installed modules that the standby imports ahead, such as numpy.
    pub preload: Vec<String>,
}

impl Default for ProjectTable {
    fn default() -> Self {
        Self {
            name: None,
            python: None,
            requirements: None,
            install_project: true,
            source: Vec::new(),
            harness: Vec::new(),
            pass_env: Vec::new(),
            env: BTreeMap::new(),
            timeout_seconds: 3600,
            grace_seconds: 10,
            standby: true,
            standby_idle_seconds: 600,
            preload: Vec::new(),
        }
    }
}

/// Where results and reports go.
#[derive(Debug, Clone, serde::Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ReportsTable {
    /// The folder for results, logs and reports.
    pub dir: String,
    /// The folder that publishing writes MkDocs pages into.
    pub docs_dir: String,
    /// A file in this folder replaces the built-in template of that name.
    pub templates: String,
    /// A Word file whose styles replace the built-in ones. Default: pandocs/reference.docx under `dir`, if it is there.
    pub reference_docx: Option<String>,
    /// Past this size a log keeps its start and its end.
    pub max_log_mb: u64,
}

impl Default for ReportsTable {
    fn default() -> Self {
        Self {
            dir: "reports".into(),
            docs_dir: "docs/tests".into(),
            templates: "templates".into(),
            reference_docx: None,
            max_log_mb: 64,
        }
    }
}

/// A local model that comments on failed runs. Without this table no model is called.
#[derive(Debug, Clone, serde::Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct OllamaTable {
    /// Default: OLLAMA_HOST, else http://127.0.0.1:11434.
    pub url: Option<String>,
    pub model: String,
    pub timeout_seconds: u64,
}

impl Default for OllamaTable {
    fn default() -> Self {
        Self { url: None, model: "llama3.2:3b".into(), timeout_seconds: 120 }
    }
}

/// The broker that joins this machine to other stations. Without this table nothing connects anywhere.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LabTable {
    /// `tls://host:port`. Plain `nats://` is allowed only on loopback.
    pub url: String,
    /// How long a request from this machine waits for a station before it expires.
    pub queue_seconds: u64,
}

impl Default for LabTable {
    fn default() -> Self {
        Self { url: "tls://127.0.0.1:4222".into(), queue_seconds: 300 }
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct EquipmentTable {
    /// Runs before a HIL run. If it fails, no test starts.
    pub check: Option<Argv>,
    /// Runs after every HIL run, however that ended.
    pub safe_state: Option<Argv>,
    /// The time limit of each of the two, and of each `on_failure` command.
    pub timeout_seconds: u64,
}

impl Default for EquipmentTable {
    fn default() -> Self {
        Self { check: None, safe_state: None, timeout_seconds: 30 }
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct TargetTable {
    /// A folder, file or pytest node id, or a list of them.
    pub path: Option<Paths>,
    /// In place of `path`: a runner that writes JUnit XML to `{junit}`.
    pub command: Option<Argv>,
    /// For a `command` that picks its own file names: where its JUnit files appear. `*` is a wildcard.
    pub junit: Option<Paths>,
    /// What runs `path`. Default: pytest.
    pub runner: Option<PythonRunner>,
    pub description: Option<String>,
    pub category: Option<String>,
    pub fixture_id: Option<String>,
    /// TEST IDs only. Default: ["mock"].
    pub fixture_modes: Option<Vec<Mode>>,
    /// TEST IDs only. Default: the first of `fixture_modes`.
    pub default_mode: Option<Mode>,
    /// TEST IDs only: what a HIL run locks. One that names nothing locks the whole bench.
    pub equipment: Vec<String>,
    /// TEST IDs only: lets a HIL run with skipped cases pass.
    pub allow_skips: bool,
    /// Files to hash before the tests start, such as the firmware. `*` is a wildcard.
    pub artifacts: Vec<String>,
    /// More files that judge, such as limits or expected data. `*` is a wildcard.
    pub harness: Vec<String>,
    /// Files to copy beside the result, however the run ends. `*` is a wildcard.
    pub collect: Vec<String>,
    /// The values that a caller may choose for a run, by name.
    pub params: IndexMap<String, ParamTable>,
    /// The requirements that this target is evidence for.
    pub verifies: Vec<String>,
    /// A hint for whoever diagnoses a failure.
    pub prompt: Option<String>,
    /// Lets the run outlive the server and hold only its equipment.
    pub detach: bool,
    /// Confines runs that are not HIL (Linux, with bubblewrap).
    pub sandbox: bool,
    /// Replaces the project's interpreter.
    pub python: Option<String>,
    /// More variables of the server that tests may see.
    pub pass_env: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// More installed modules for the standby to import ahead.
    pub preload: Vec<String>,
    /// More arguments for the runner.
    pub args: Argv,
    /// Commands that run before the tests.
    pub prepare: Vec<Argv>,
    /// Commands that run at the first failing case or at the timeout, before any teardown. Their output is evidence.
    pub on_failure: Vec<Argv>,
    pub timeout_seconds: Option<u64>,
    pub grace_seconds: Option<u64>,
    /// TEST IDs only: settings for mock runs.
    pub mock: Option<ModeTable>,
    /// TEST IDs only: settings for HIL runs.
    pub hil: Option<ModeTable>,
}

/// `args`, `env`, `prepare` and `on_failure` add to the target's. The others replace them.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ModeTable {
    pub args: Argv,
    pub env: BTreeMap<String, String>,
    pub command: Option<Argv>,
    pub prepare: Vec<Argv>,
    pub on_failure: Vec<Argv>,
    pub timeout_seconds: Option<u64>,
    pub grace_seconds: Option<u64>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a path in quotes, or a list of them")]
pub enum Paths {
    One(String),
    Many(Vec<String>),
}

impl Paths {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(path) => std::slice::from_ref(path),
            Self::Many(paths) => paths,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PythonRunner {
    #[default]
    Pytest,
    /// Python's own, which needs no pytest.
    Unittest,
}
