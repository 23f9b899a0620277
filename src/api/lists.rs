//! The three `get_test_list` tools.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::gate::Terms;
use crate::record::{Detail, ExecutionId, Mode, Params, Status};
use crate::registry::format::ParamTable;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct ListAllArgs {
    /// Text in a name, path, description or category
    pub query: Option<String>,
    /// full adds settings and the latest results
    pub detail: Option<Detail>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct ListArgs {
    #[serde(flatten)]
    pub list: ListAllArgs,
    pub cursor: Option<String>,
}

#[derive(Serialize)]
pub struct ListAllReply {
    #[serde(rename = "pytest")]
    pub test_ids: ListReply,
    #[serde(rename = "unittest")]
    pub scopes: ListReply,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plans: Vec<ListedPlan>,
}

#[derive(Serialize)]
pub struct ListedPlan {
    pub plan: String,
    pub runs: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

#[derive(Serialize)]
pub struct ListReply {
    #[serde(flatten)]
    pub entries: Entries,
    pub total: usize,
    pub next_cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more: Option<String>,
    #[serde(skip)]
    pub offset: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Entries {
    TestIds(Vec<ListEntry>),
    Scopes(Vec<ListEntry>),
}

#[derive(Serialize)]
pub struct ListEntry {
    #[serde(flatten)]
    pub target: ListedTarget,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths_total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub params: IndexMap<String, ParamTable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(flatten)]
    pub details: Option<TargetDetails>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum ListedTarget {
    TestId {
        test_id: String,
        path: ListedPath,
        fixture_modes: Vec<Mode>,
        default_mode: Mode,
        hil_available: bool,
        /// What a person has granted, where HIL runs need that.
        #[serde(skip_serializing_if = "Option::is_none")]
        grant: Option<Terms>,
        /// What a person has to type first.
        #[serde(skip_serializing_if = "Option::is_none")]
        hil_needs: Option<String>,
        /// Where in the lab it can run in HIL, if it cannot here.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        hil_stations: Vec<String>,
    },
    Scope {
        scope: String,
        path: ListedPath,
        tests: Vec<String>,
        tests_total: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        more: Option<&'static str>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum ListedPath {
    Command,
    One(String),
    Many(Vec<String>),
}

#[derive(Serialize)]
pub struct TargetDetails {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixture_id: Option<String>,
    pub equipment: Vec<String>,
    pub verifies: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    pub timeout_seconds: u64,
    pub latest: Vec<LatestRun>,
}

#[derive(Serialize)]
pub struct LatestRun {
    pub fixture_mode: Mode,
    #[serde(skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    pub status: Status,
    pub execution_id: ExecutionId,
}
