//! What a verdict does not count against a run, and a reader should still know.

use serde::Serialize;

use super::view::Capped;
use crate::record::{Case, CaseStatus, RunRecord};
use crate::text;

const MAX_CAVEATS: usize = 5;

#[derive(Serialize)]
pub struct Caveat<'a> {
    what: &'static str,
    case: &'a str,
    detail: Option<String>,
}

pub fn of(record: &RunRecord) -> Capped<Caveat<'_>> {
    let retried = record.cases.iter().filter(|case| case.status == CaseStatus::Passed).filter_map(|case| {
        Some(Caveat { what: "Passed only on a retry", case: &case.id, detail: Some(failed_attempt(case)?) })
    });
    let expected = record.cases.iter().filter(|case| case.status == CaseStatus::Xfailed).map(|case| Caveat {
        what: "Failed as expected (xfail), counted as skipped",
        case: &case.id,
        detail: case.reason.as_deref().map(|reason| text::head(reason, 200)),
    });
    // One of each kind comes first, so that neither hides the other.
    let (first, rest): (Vec<_>, Vec<_>) =
        retried.enumerate().chain(expected.enumerate()).partition(|(place, _)| *place == 0);
    Capped::of(first.into_iter().chain(rest).map(|(_, caveat)| caveat), MAX_CAVEATS)
}

/// The first one, such as `attempt 1 failed: vcc = 9 is above max 1`.
pub fn failed_attempt(case: &Case) -> Option<String> {
    let (attempt, number) = case.attempts.iter().zip(1..).find(|(attempt, _)| attempt.status.is_failure())?;
    let message = attempt.message.as_deref().map(|message| format!(": {}", text::head(text::first_line(message), 200)));
    Some(format!("attempt {number} failed{}", message.unwrap_or_default()))
}
