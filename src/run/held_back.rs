//! Notices that a run failed for lack of a variable that the server has and did not pass on.

use crate::record::{Outcome, RunRecord, advice};
use crate::run_plan::{RunPlan, environment};

const CASES_SEARCHED: usize = 200;

pub fn hint(plan: &RunPlan, record: &mut RunRecord) {
    let mut held_back = plan.parts.iter().flat_map(|part| environment::held_back(&part.context.env));
    if let Some(name) = held_back.find(|name| is_named_by(record, name)) {
        record.next = format!("{} {}", advice::pass_on(&name), record.next);
        record.held_back.push(name);
    }
}

/// Whether something that went wrong mentions the variable.
fn is_named_by(record: &RunRecord, variable: &str) -> bool {
    if record.outcome == Outcome::Passed || variable.len() < 3 {
        return false;
    }
    let faults =
        record.cases.iter().flat_map(|case| &case.faults).take(CASES_SEARCHED).chain(&record.collection_errors);
    let said =
        faults.flat_map(|fault| [&fault.message].into_iter().chain(fault.frames.last().map(|frame| &frame.code)));
    let reasons = record.cases.iter().filter_map(|case| case.reason.as_ref()).take(CASES_SEARCHED);
    let last_words = record.failures.is_empty().then_some(&record.output_tail);
    let mut texts =
        said.chain(reasons).chain(&record.problems).chain(last_words).filter(|text| text.contains(variable));
    texts.any(|text| text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == variable))
}
