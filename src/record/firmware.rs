//! What a run knows of the firmware on its board.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Attachment;
use crate::text;

/// A board may report only the start of its build id, but no less than this.
const SHORTEST_BUILD_ID: usize = 8;

/// What a target's `on_failure` commands printed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OnFailureOutput {
    pub scope: Option<String>,
    /// The case that they ran for. Without one, that is the first that failed.
    pub case_id: Option<String>,
    pub file: Option<Attachment>,
    /// How long the log was then.
    pub log_size: Option<u64>,
}

/// Where the `collect` files ended when a case did.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CaseMark {
    pub case_id: String,
    pub has_passed: bool,
    pub files: HashMap<String, FileEnd>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileEnd {
    pub size: u64,
    /// Of its last bytes.
    pub sha256: String,
}

/// An ELF file among a run's artifacts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Elf {
    pub path: String,
    /// Names the copy that is kept.
    pub sha256: String,
    /// In lower case.
    pub build_id: Option<String>,
    /// The folder that held the project's code in this run.
    pub root: std::path::PathBuf,
}

impl Elf {
    pub fn has_build(&self, reported: &str) -> bool {
        self.build_id
            .as_ref()
            .is_some_and(|id| id == reported || reported.len() >= SHORTEST_BUILD_ID && id.starts_with(reported))
    }
}

/// The `build_id` of each device that has one, spelled like that of an `Elf`.
pub fn reported_builds(devices: &[Map<String, Value>]) -> impl Iterator<Item = String> {
    devices.iter().filter_map(|device| device.get("build_id")).filter(|id| !id.is_null()).map(|id| {
        let written = id.as_str().map_or_else(|| id.to_string(), str::to_ascii_lowercase);
        written.trim().trim_start_matches("0x").replace([' ', ':', '-', '\0'], "")
    })
}

/// The problem, if a board reported a build that is none of the run's.
pub(super) fn wrong_build(devices: &[Map<String, Value>], elves: &[Elf]) -> Option<String> {
    let built = elves.iter().filter_map(|elf| Some(format!("{} is {}", elf.path, elf.build_id.as_ref()?)));
    let built = Some(built.take(3).collect::<Vec<_>>().join(", ")).filter(|built| !built.is_empty())?;
    let stranger = reported_builds(devices).find(|build| !elves.iter().any(|elf| elf.has_build(build)))?;
    Some(format!(
        "The board reports build `{}`, but {built}. So this run says nothing about your firmware. Check that the \
         board is flashed with it and restarted, then run again.",
        text::head(&stranger, 80)
    ))
}

/// A place in the firmware that a program counter or a backtrace names.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FirmwareFrame {
    pub function: String,
    /// `path:line`. Null if the ELF has no debug information for it.
    pub location: Option<String>,
    /// Where its address was printed: `message`, `output`, or the name of one of the run's files.
    pub found_in: String,
}

impl std::fmt::Display for FirmwareFrame {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let place = self.location.as_ref().map(|location| format!(" at {location}")).unwrap_or_default();
        write!(formatter, "{}{place} (from {})", self.function, self.found_in)
    }
}
