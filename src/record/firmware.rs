//! What a run knows of the firmware on its board.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Attachment;

/// What a target's `on_failure` commands printed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OnFailureOutput {
    pub scope: Option<String>,
    /// The case that they ran for. Without one, that is the first that failed.
    pub case_id: Option<String>,
    pub file: Option<Attachment>,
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
