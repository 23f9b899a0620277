//! The words that runners put in a case's attributes or child elements to say how it went.

use crate::record::CaseStatus;

pub const KEYS: [&str; 4] = ["status", "result", "outcome", "verdict"];

const WORDS: [(CaseStatus, &str); 4] = [
    (CaseStatus::Passed, "pass passed success successful succeeded ok run completed"),
    (CaseStatus::Skipped, "disabled notrun notexecuted skip skipped suppressed ignored pending untested blocked"),
    (CaseStatus::Failed, "fail failed failure"),
    (CaseStatus::Error, "error errored timeout timedout aborted interrupted crashed broken cancelled canceled"),
];

/// Nothing for an unknown word.
pub fn stated(word: &str) -> Option<CaseStatus> {
    let word = word.to_ascii_lowercase().replace([' ', '_', '-'], "");
    WORDS.iter().find(|(_, words)| words.split(' ').any(|known| known == word)).map(|(status, _)| *status)
}

/// Whether it says that a suite was cut short. The other words for an error may only sum up its cases.
pub fn is_stop(word: &str) -> bool {
    stated(word) == Some(CaseStatus::Error) && !["error", "errored", "broken"].contains(&&*word.to_ascii_lowercase())
}

pub fn worse(one: CaseStatus, other: CaseStatus) -> CaseStatus {
    let ranked = [CaseStatus::Failed, CaseStatus::Error, CaseStatus::Skipped];
    ranked.into_iter().find(|status| [one, other].contains(status)).unwrap_or(CaseStatus::Passed)
}
