//! `<failure>`, `<error>`, `<skipped>`, and the elements for retries.

use super::failed_check;
use super::xml::{Excerpt, Tag};
use crate::record::CaseStatus;
use crate::text;

pub const MAX_ID_BYTES: usize = 2000;
pub const MAX_MESSAGE_BYTES: usize = 2000;

/// An element that says how a case, or one try of it, went.
pub struct TryResult {
    pub status: CaseStatus,
    pub attempt: Try,
    message: Option<String>,
    kind: Option<String>,
    pub place: Option<FileLine>,
    pub seconds: f64,
    pub body: Excerpt,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Try {
    /// The one that decides the case.
    Deciding,
    /// It failed, and a later one passed.
    BeforeThePass,
    /// It failed, as the first had.
    AfterTheFailure,
}

pub type FileLine = (String, u32);

impl TryResult {
    pub fn of(tag: &Tag) -> Option<Self> {
        let (status, attempt) = match tag.name.as_str() {
            "failure" | "failed" => (CaseStatus::Failed, Try::Deciding),
            "error" => (CaseStatus::Error, Try::Deciding),
            "skipped" => (CaseStatus::Skipped, Try::Deciding),
            "flakyfailure" => (CaseStatus::Failed, Try::BeforeThePass),
            "flakyerror" => (CaseStatus::Error, Try::BeforeThePass),
            "rerunfailure" => (CaseStatus::Failed, Try::AfterTheFailure),
            "rerunerror" => (CaseStatus::Error, Try::AfterTheFailure),
            _ => return None,
        };
        Some(Self {
            status,
            attempt,
            message: tag.get("message").map(|message| text::printable(message.as_bytes())),
            kind: tag.get("type").map(str::to_owned),
            place: place_of(tag),
            seconds: seconds_of(tag),
            body: Excerpt::default(),
        })
    }

    pub fn message(&self, body: &str) -> Option<String> {
        let first_lines = || body.lines().take(5).collect::<Vec<_>>().join("\n");
        let in_body = || failed_check::in_output(body).map_or_else(first_lines, str::to_owned);
        let message = (failed_check::in_boost_text(body).map(|(message, _)| message))
            .or_else(|| self.message.clone().filter(|message| body.is_empty() || !failed_check::says_nothing(message)))
            .or_else(|| (!body.is_empty()).then(in_body))
            .or(self.kind.clone());
        message.map(|message| text::head(&message, MAX_MESSAGE_BYTES))
    }
}

pub fn place_of(tag: &Tag) -> Option<FileLine> {
    Some((text::head(tag.get("file")?, MAX_ID_BYTES), tag.get("line")?.parse().ok()?))
}

/// Java runners follow the locale: `1,234.56`, `1.234,56` or `0,5`. The last mark is the decimal one.
pub fn seconds_of(tag: &Tag) -> f64 {
    let written = tag.get("time").unwrap_or_default();
    let (whole, fraction) = written.rsplit_once(['.', ',']).unwrap_or((written, ""));
    let plain = || format!("{}.{fraction}", whole.replace(['.', ',', ' ', '\'', '\u{a0}', '\u{202f}'], "")).parse();
    written.parse().or_else(|_| plain()).ok().filter(|seconds: &f64| (0.0..1e9).contains(seconds)).unwrap_or(0.0)
}
