//! What this machine has: `get_test_envs`, and the equipment.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lab::StationsReply;
use crate::equipment::Standing;
use crate::record::ExecutionId;

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct EnvsArgs {
    /// Shows only this lab station, with its targets
    pub station: Option<String>,
}

#[derive(Serialize)]
pub struct EnvsReply {
    #[serde(rename = "test_name")]
    pub station: String,
    pub project: String,
    pub registry: PathBuf,
    pub version: &'static str,
    pub os: String,
    pub python: PythonProbe,
    pub pandoc: PandocProbe,
    pub mkdocs: MkdocsProbe,
    pub ollama: OllamaProbe,
    #[serde(rename = "mcp")]
    pub gates: Gates,
    pub equipment: Vec<Standing>,
    pub live_runs: Vec<ExecutionId>,
    pub problems: Vec<String>,
    #[serde(flatten)]
    pub lab: Option<StationsReply>,
}

#[derive(Default, Serialize)]
pub struct PythonProbe {
    #[serde(flatten)]
    pub versions: Option<PythonVersions>,
    pub available: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Null for a Python that works and is in no virtualenv.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub virtualenv: Option<Option<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct PythonVersions {
    pub version: String,
    pub pytest: Option<String>,
    pub coverage: Option<String>,
    pub mkdocs: Option<String>,
}

#[derive(Default, Serialize)]
pub struct ProgramProbe {
    pub available: bool,
    /// Null for a program that works and names no version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Option<String>>,
}

#[derive(Default, Serialize)]
pub struct PandocProbe {
    #[serde(flatten)]
    pub program: ProgramProbe,
    pub reference_docx: ReferenceDocx,
}

#[derive(Default, Serialize)]
pub struct ReferenceDocx {
    pub path: String,
    pub exists: bool,
}

#[derive(Default, Serialize)]
pub struct MkdocsProbe {
    #[serde(flatten)]
    pub program: ProgramProbe,
    pub docs_dir: String,
}

#[derive(Default, Serialize)]
pub struct OllamaProbe {
    pub configured: bool,
    pub available: bool,
    #[serde(flatten)]
    pub server: Option<OllamaServer>,
}

#[derive(Serialize)]
pub struct OllamaServer {
    pub url: Option<String>,
    pub model: String,
}

#[derive(Serialize)]
pub struct Gates {
    pub pytest_hil_allow: bool,
    /// The gate is `ask`: `pytest_hil_allow` then says whether any grant is in force.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hil_needs_grant: bool,
    pub mkdoc_update: bool,
}

#[derive(Default, Serialize)]
pub struct EquipmentReply {
    pub equipment: Vec<Standing>,
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}
