//! Says of each case what earlier runs make of it: new, recurring, flaky or fixed.

use std::collections::HashMap;

use crate::record::{CaseStatus, FailureHistory, Kind, RunRecord, Status};
use crate::store::index::{Index, RunFilter};
use crate::text;

const MAX_DAMAGE_WARNINGS: usize = 3;

/// Call it before the result is stored. A fault in the history is a warning and never costs the result.
pub fn annotate(index: &Index, record: &mut RunRecord) {
    let by_case = match index.put_last(record).and_then(|()| index.history_of(record)) {
        Ok(by_case) => by_case,
        Err(refusal) => return record.warnings.push(format!("Earlier runs were not compared. {refusal}")),
    };
    let previous = index.latest(&record.target(), &RunFilter::whole_before(record));
    record.previous_run = previous.ok().flatten().map(|row| row.execution_id);
    let mut histories = HashMap::new();
    let mut doubts = Doubts::default();
    record.fixed.clear();
    for (position, earlier) in by_case {
        let case = &mut record.cases[position];
        doubts.order_dependent.extend(earlier.passes_only_in_part.then(|| case.id.clone()));
        if case.status != CaseStatus::Passed {
            case.flaky |= earlier.passed_on_this_code;
            let history = match (earlier.failed_last_time, case.flaky || earlier.was_flaky) {
                (true, _) => FailureHistory::Recurring,
                (false, true) => FailureHistory::Flaky,
                (false, false) => FailureHistory::New,
            };
            histories.insert(case.id.clone(), history);
        } else if earlier.failed_last_time {
            // A pass on retry has just failed on this very code, so it is no fix either.
            case.flaky |= earlier.on_same_code;
            if case.flaky { &mut doubts.lucky } else { &mut record.fixed }.push(case.id.clone());
            doubts.fixed_but_was_flaky.extend((!case.flaky && earlier.was_flaky).then(|| case.id.clone()));
        }
    }
    record.next = doubts.next_step(record);
    for failure in &mut record.failures {
        failure.history = histories.get(&failure.id).copied().unwrap_or(FailureHistory::New);
    }
    record.warnings.extend(damage_warnings(index.damaged(&record.target()).unwrap_or_default()));
}

/// The ids of the cases whose result should not be taken at face value.
#[derive(Default)]
struct Doubts {
    lucky: Vec<String>,
    order_dependent: Vec<String>,
    fixed_but_was_flaky: Vec<String>,
}

impl Doubts {
    fn next_step(&self, record: &RunRecord) -> String {
        let is_check = record.kind == Kind::FlakyCheck;
        let mut next = record.next.clone();
        if let Some(cases) = named(&self.lucky).filter(|_| record.status == Status::Pass) {
            let step = if is_check { &record.next } else { "flaky_check measures how often." };
            next = format!("Flaky, not fixed: {cases} failed and passed on the same code. {step}");
        }
        if let Some(cases) = named(&self.order_dependent) {
            next = format!(
                "{} On this code {cases} passed only in partial runs and failed in the full one, so it probably \
                 depends on test order: look for state that other cases leave behind.",
                next.trim_end()
            );
        }
        if let Some(cases) = named(&self.fixed_but_was_flaky).filter(|_| !is_check) {
            next += &format!(" Flaky in the past: {cases}. Confirm the fix with flaky_check.");
        }
        next.trim().to_owned()
    }
}

fn named(ids: &[String]) -> Option<String> {
    let first = text::head(ids.first()?, 200);
    Some(if ids.len() > 1 { format!("{first} and {} more", ids.len() - 1) } else { first })
}

/// The first few messages about unreadable result files, and how many more there are.
pub fn damage_warnings(mut messages: Vec<String>) -> Vec<String> {
    if messages.len() > MAX_DAMAGE_WARNINGS {
        let more = messages.split_off(MAX_DAMAGE_WARNINGS).len();
        messages.push(format!("Unreadable result files not listed here: {more}."));
    }
    messages
}
