//! The one error that callers see: a stable code, and a message with the cause and the next step.

use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidRegistry,
    InvalidArgument,
    UnknownTarget,
    HilNotAllowed,
    MkdocsNotAllowed,
    /// The station would test its own code, and the request is for the caller's.
    CodeNotAccepted,
    NotFound,
    Conflict,
    Busy,
    AlreadyRunning,
    /// No station of the lab took the request in time.
    Expired,
    /// Something that the operation needs is missing on this machine.
    Unavailable,
    /// A file of ours cannot be read or written.
    StorageError,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: Code,
    pub message: String,
    /// A request had already gone to the lab, so this does not mean that nothing was started.
    #[serde(skip)]
    pub may_have_run: bool,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { code: self, message: message.into(), may_have_run: false }
    }
}

impl Refusal {
    pub fn storage(path: &Path, cause: impl Display) -> Self {
        Code::StorageError.because(format!(
            "Cannot use {}: {cause}. Check that the disk has room and that the folder is writable, then try again.",
            path.display()
        ))
    }
}

/// Names the file in an I/O error.
pub trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> AtPath<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Refusal::storage(path, cause))
    }
}
