//! The closed vocabularies of a result.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

/// An enum that is one fixed word in JSON, TOML, the index and on the command line, read in any letter case.
macro_rules! vocabulary {
    ($(#[$about:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
        pub enum $name { $($(#[$meta])* #[serde(rename = $word)] $variant),+ }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.pad(self.as_str())
            }
        }

        impl FromStr for $name {
            type Err = serde::de::value::Error;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                let mut variants = [$(Self::$variant),+].into_iter();
                variants
                    .find(|variant| variant.as_str().eq_ignore_ascii_case(word))
                    .ok_or_else(|| serde::de::Error::unknown_variant(word, Self::WORDS))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

vocabulary!(TestType { TestId = "pytest", Scope = "unittest" });
vocabulary!(Mode { Mock = "mock", Hil = "hil" });
vocabulary!(
    /// How an answer was given: at the run's own terminal, with `test-envs answer`, or in an MCP host's form.
    Via { Terminal = "terminal", Command = "command", Form = "form" }
);
vocabulary!(
    /// `marker` is the target's default mode.
    ModeChoice { Marker = "marker", Mock = "mock", Hil = "hil" }
);
vocabulary!(
    /// `unknown` occurs only in imports.
    RunMode { Mock = "mock", Hil = "hil", Unknown = "unknown" }
);
vocabulary!(Kind { Full = "full", Rerun = "rerun", FlakyCheck = "flaky_check", Import = "import", Trial = "trial" });
vocabulary!(TestedCode { Caller = "caller", Station = "station" });
vocabulary!(CodeChoice { Auto = "auto", Caller = "caller", Station = "station" });
vocabulary!(Requester { Mcp = "mcp", Cli = "cli", Import = "import", Lab = "lab" });
vocabulary!(
    /// From best to worst.
    Status { Pass = "PASS", Skip = "SKIP", Fail = "FAIL", Error = "ERROR", Running = "RUNNING" }
);
vocabulary!(
    /// In the order of precedence: a run gets the first that fits.
    Outcome {
        Queued = "queued",
        Running = "running",
        Timeout = "timeout",
        Cancelled = "cancelled",
        Interrupted = "interrupted",
        EnvironmentError = "environment_error",
        WrongFirmware = "wrong_firmware",
        CollectionError = "collection_error",
        Crashed = "crashed",
        Aborted = "aborted",
        Failed = "failed",
        Errored = "errored",
        NoTests = "no_tests",
        AllSkipped = "all_skipped",
        Incomplete = "incomplete",
        Weakened = "weakened",
        Passed = "passed",
    }
);
vocabulary!(CaseStatus {
    Passed = "passed",
    Failed = "failed",
    Error = "error",
    Skipped = "skipped",
    Xfailed = "xfailed",
    NotRun = "not_run",
});
vocabulary!(Phase { Setup = "setup", Call = "call", Teardown = "teardown" });
vocabulary!(FailureHistory { New = "new", Recurring = "recurring", Flaky = "flaky" });
vocabulary!(WeakeningKind {
    Limit = "limit",
    Measurement = "measurement",
    Assertion = "assertion",
    CaseRemoved = "case_removed",
    CaseSkipped = "case_skipped",
    Registry = "registry",
});
vocabulary!(DoubtKind { Lucky = "lucky", Drifting = "drifting", OrderDependent = "order_dependent", WasFlaky = "was_flaky",
    HarnessEdited = "harness_edited",
    SameFirmware = "same_firmware", });
vocabulary!(FlakyVerdict {
    StablePass = "stable_pass",
    StableFail = "stable_fail",
    Flaky = "flaky",
    Inconclusive = "inconclusive",
});
vocabulary!(ModelState { Done = "done", Pending = "pending", Unavailable = "unavailable", Skipped = "skipped" });
vocabulary!(CoverageFormat { None = "none", Terminal = "terminal", Html = "html" });
vocabulary!(PandocFormat { None = "none", Docx = "docx", Html = "html", Both = "both" });
vocabulary!(Detail { Summary = "summary", Full = "full" });

#[allow(clippy::derivable_impls, reason = "the macro derives the same for every vocabulary")]
impl Default for CodeChoice {
    fn default() -> Self {
        Self::Auto
    }
}

impl TestType {
    pub fn noun(self) -> &'static str {
        match self {
            Self::TestId => "TEST ID",
            Self::Scope => "scope",
        }
    }
}

impl From<Mode> for RunMode {
    fn from(mode: Mode) -> Self {
        if mode == Mode::Hil { Self::Hil } else { Self::Mock }
    }
}

impl ModeChoice {
    pub fn explicit(self) -> Option<Mode> {
        match self {
            Self::Marker => None,
            Self::Mock => Some(Mode::Mock),
            Self::Hil => Some(Mode::Hil),
        }
    }
}

impl Kind {
    /// Whether such a run speaks for its whole target.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Full | Self::Import)
    }
}

impl Outcome {
    pub fn status(self) -> Status {
        match self {
            Self::Queued | Self::Running => Status::Running,
            Self::Failed => Status::Fail,
            Self::AllSkipped | Self::Incomplete | Self::Weakened => Status::Skip,
            Self::Passed => Status::Pass,
            _ => Status::Error,
        }
    }

    /// Stopped from outside, which says nothing of the tests.
    pub fn was_called_off(self) -> bool {
        matches!(self, Self::Cancelled | Self::Interrupted)
    }
}

impl CaseStatus {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Error)
    }
}

impl PandocFormat {
    pub fn docx(self) -> bool {
        matches!(self, Self::Docx | Self::Both)
    }

    pub fn html(self) -> bool {
        matches!(self, Self::Html | Self::Both)
    }

    pub fn of(docx: bool, html: bool) -> Self {
        match (docx, html) {
            (true, true) => Self::Both,
            (true, false) => Self::Docx,
            (false, true) => Self::Html,
            (false, false) => Self::None,
        }
    }
}
