//! Says of each case what earlier runs make of it: new, recurring, flaky or fixed.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::evidence;
use crate::record::{CaseStatus, Doubt, DoubtKind, FailureHistory, Kind, Outcome, RunRecord, Status, advice};
use crate::store::Store;
use crate::store::index::{CaseHistory, Index, RunFilter};

const MAX_DAMAGE_WARNINGS: usize = 3;

/// Call it before the result is stored. A fault in the history is a warning and never costs the result.
pub fn annotate(store: &Store, index: &Index, record: &mut RunRecord) {
    let placed = index.put_last(record);
    evidence::judge(store, index, record);
    match placed.and_then(|()| index.history_of(record)) {
        Ok(by_case) => {
            let previous = index.latest(&record.target(), &RunFilter::whole_before(record));
            record.previous_run = previous.ok().flatten().map(|row| row.execution_id);
            if record.outcome != Outcome::WrongFirmware {
                label_cases(record, by_case);
            }
            record.warnings.extend(damage_warnings(index.damaged(&record.target()).unwrap_or_default()));
        }
        Err(refusal) => record.warnings.push(format!("Earlier runs were not compared. {refusal}")),
    }
    record.next = advice::next_step(record);
}

fn label_cases(record: &mut RunRecord, by_case: BTreeMap<usize, CaseHistory>) {
    let weakened: HashSet<_> = record.weakened.iter().filter_map(|entry| entry.case_id.as_ref()).collect();
    let drifting: HashSet<_> = record.drift.iter().map(|drift| &drift.case_id).collect();
    let (mut histories, mut doubts, mut fixed) = (HashMap::new(), record.doubts.clone(), Vec::new());
    for (position, earlier) in by_case {
        let case = &mut record.cases[position];
        // A value that drifts across its limit passes and fails on the same code, and chance has no part in it.
        let drifts = drifting.contains(&case.id);
        let mut doubt = |kind, applies: bool| {
            if applies {
                Doubt::add(&mut doubts, kind, &case.id);
            }
        };
        if case.status != CaseStatus::Passed {
            doubt(DoubtKind::OrderDependent, earlier.passes_only_in_part && !drifts);
            doubt(DoubtKind::Drifting, drifts);
            case.flaky |= earlier.passed_on_this_code && !drifts;
            let history = match (earlier.failed_last_time, !drifts && (case.flaky || earlier.was_flaky)) {
                (true, _) => FailureHistory::Recurring,
                (false, true) => FailureHistory::Flaky,
                (false, false) => FailureHistory::New,
            };
            histories.insert(case.id.clone(), history);
        } else if weakened.contains(&case.id) {
            continue;
        } else if drifts && earlier.failed_last_time && earlier.on_same_code {
            doubt(DoubtKind::Drifting, true);
        } else {
            doubt(DoubtKind::OrderDependent, earlier.passes_only_in_part);
            if earlier.failed_last_time {
                // A pass on retry has just failed on this very code, so it is no fix either.
                case.flaky |= earlier.on_same_code;
                doubt(DoubtKind::Lucky, case.flaky && record.status == Status::Pass);
                doubt(DoubtKind::WasFlaky, !case.flaky && earlier.was_flaky && record.kind != Kind::FlakyCheck);
                fixed.extend((!case.flaky).then(|| case.id.clone()));
            }
        }
    }
    for failure in &mut record.failures {
        failure.history = histories.get(&failure.id).copied().unwrap_or(FailureHistory::New);
    }
    (record.doubts, record.fixed) = (doubts, fixed);
}

/// The first few messages about unreadable result files, and how many more there are.
pub fn damage_warnings(mut messages: Vec<String>) -> Vec<String> {
    if messages.len() > MAX_DAMAGE_WARNINGS {
        let more = messages.split_off(MAX_DAMAGE_WARNINGS).len();
        messages.push(format!("Unreadable result files not listed here: {more}."));
    }
    messages
}
