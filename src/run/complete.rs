//! Turns a run's fold into its record, with what the log, the coverage files and the history know.

use super::{crash, live, log};
use crate::firmware::{self, Clues};
use crate::record::event::Event;
use crate::record::fold::Fold;
use crate::record::{Kind, Outcome, RunRecord, advice};
use crate::store::Store;
use crate::store::index::Index;
use crate::{text, triage};

const OUTPUT_TAIL_BYTES: u64 = 2000;
const CASE_OUTPUT_BYTES: u64 = 4000;
/// Later failures have their output in the log only.
const CASES_WITH_OUTPUT: usize = 200;

pub fn complete(store: &Store, index: &Index, mut fold: Fold, duration: f64) -> RunRecord {
    let (target, id) = (fold.header.target.clone(), fold.header.execution_id.clone());
    let files = store.files(&target, &id);
    let gap = log::seal(&files.log, &live::folder(store, &id), fold.header.max_log_bytes).unwrap_or_else(|cause| {
        fold.apply(Event::Warning(format!("The end of the log could not be written: {cause}.")));
        log::Gap::default()
    });
    if gap.dropped > 0 {
        fold.apply(Event::Warning(format!(
            "The log grew larger than max_log_mb: {} bytes from its middle were left out.",
            gap.dropped
        )));
    }
    let clues = Clues {
        elves: fold.elves.clone(),
        on_failure: fold.on_failure.clone(),
        marks: std::mem::take(&mut fold.marks),
        old_files: std::mem::take(&mut fold.old_files),
    };
    let (mut record, log) = (fold.finish(duration), log::Reader::sealed(&files.log));
    for range in record.cases.iter_mut().filter_map(|case| case.log_range.as_mut()) {
        *range = (gap.place_of(range.0), gap.place_of(range.1));
    }
    for case in record.cases.iter_mut().filter(|case| case.status.is_failure()).take(CASES_WITH_OUTPUT) {
        case.output = case.output.take().or_else(|| Some(log.tail_of(case.log_range?, CASE_OUTPUT_BYTES)));
    }
    record.output_tail = match record.outcome {
        Outcome::Crashed => text::tail(crash::split(&log.tail(crash::DUMP_BYTES)).0, OUTPUT_TAIL_BYTES as usize),
        _ => log.tail(OUTPUT_TAIL_BYTES),
    };
    firmware::add_frames(store, &mut record, &clues);
    record.next = advice::next_step(&record);
    record.result_path = store.relative(&files.result);
    record.reports = store.existing_reports(&record);
    record.coverage = triage::coverage::summary(store, &target, &id);
    triage::drift::annotate(index, &mut record);
    if record.kind != Kind::Trial {
        triage::history::annotate(store, index, &mut record);
    }
    record
}
