//! The stations of a lab.

use serde::Serialize;

use crate::equipment::Standing;
use crate::gate::Terms;
use crate::record::{ExecutionId, Mode};

#[derive(Default, Serialize)]
pub struct StationsReply {
    pub stations: Vec<StationReply>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_stations: Option<MoreStations>,
}

#[derive(Serialize)]
pub struct StationReply {
    pub name: String,
    pub state: StationState,
    pub commit: Option<String>,
    pub pytest_hil_allow: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hil_needs_grant: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub accepts_code: bool,
    pub equipment: Vec<Standing>,
    pub running: Option<Vec<ExecutionId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// Only for a station that was asked for by name.
    #[serde(flatten)]
    pub details: Option<StationDetails>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StationState {
    Lost,
    Busy,
    Free,
}

#[derive(Serialize)]
pub struct StationDetails {
    pub os: String,
    pub version: String,
    pub targets: Vec<StationTarget>,
}

#[derive(Serialize)]
pub struct StationTarget {
    pub name: String,
    pub fixture_modes: Vec<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<Terms>,
}

/// The names of the stations that did not fit, by state.
#[derive(Serialize)]
pub struct MoreStations {
    pub lost: String,
    pub busy: String,
    pub free: String,
    pub more: &'static str,
}

#[derive(Serialize)]
pub struct SyncReply {
    pub fetched: usize,
    pub warnings: Vec<String>,
}
