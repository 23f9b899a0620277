//! Says of each case what earlier runs make of it: new, recurring, flaky or fixed.

use std::collections::HashMap;

use crate::record::{CaseStatus, FailureHistory, RunRecord, Status};
use crate::store::index::Index;
use crate::text;

const MAX_DAMAGE_WARNINGS: usize = 3;

/// Call it before the result is stored. A fault in the history is a warning and never costs the result.
pub fn annotate(index: &Index, record: &mut RunRecord) {
    let pasts = match index.past_of(record) {
        Ok(pasts) => pasts,
        Err(refusal) => return record.warnings.push(format!("Earlier runs were not compared. {refusal}")),
    };
    let mut histories = HashMap::new();
    let mut lucky = Vec::new();
    record.fixed.clear();
    for (position, past) in pasts {
        let case = &mut record.cases[position];
        if case.status != CaseStatus::Passed {
            case.flaky |= past.passed_on_this_code;
            let history = match (past.failed_last_time, case.flaky || past.was_flaky) {
                (true, _) => FailureHistory::Recurring,
                (false, true) => FailureHistory::Flaky,
                (false, false) => FailureHistory::New,
            };
            histories.insert(case.id.clone(), history);
        } else if past.failed_last_time {
            // A pass on retry has just failed on this very code, so it is no fix either.
            case.flaky |= past.on_same_code;
            if case.flaky { &mut lucky } else { &mut record.fixed }.push(case.id.clone());
        }
    }
    if let Some(first) = lucky.first().filter(|_| record.status == Status::Pass) {
        let others = if lucky.len() > 1 { format!(" and {} more", lucky.len() - 1) } else { String::new() };
        record.next = format!(
            "Flaky, not fixed: {}{others} failed and passed on the same code. flaky_check measures how often.",
            text::head(first, 200)
        );
    }
    for failure in &mut record.failures {
        failure.history = histories.get(&failure.id).copied().unwrap_or(FailureHistory::New);
    }
    record.warnings.extend(damage_warnings(index.damaged(&record.target()).unwrap_or_default()));
}

/// The first few messages about unreadable result files, and how many more there are.
pub fn damage_warnings(mut messages: Vec<String>) -> Vec<String> {
    if messages.len() > MAX_DAMAGE_WARNINGS {
        let more = messages.split_off(MAX_DAMAGE_WARNINGS).len();
        messages.push(format!("Unreadable result files not listed here: {more}."));
    }
    messages
}
