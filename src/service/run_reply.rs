//! A run as a reply: the verdict, and as much of the evidence as fits.

use chrono::Local;
use serde_json::{Value, json};

use super::budget;
use crate::record::fold::Fold;
use crate::record::{Failure, Fault, Frame, Kind, Outcome, RunRecord, Status, Summary};
use crate::store::Store;
use crate::store::index::{Index, RunFilter};
use crate::store::notes::Notes;
use crate::{record, text};

const MESSAGE_BYTES: usize = 700;
const FRAMES: usize = 4;
const SLOWEST: usize = 3;
/// Room for the keys that say a list was cut, and for what a caller adds.
const SPARE_BYTES: usize = 500;

pub fn of(store: &Store, record: &RunRecord) -> Value {
    page(store, record, 0)
}

/// The reply whose `failures` start at `offset`.
pub fn page(store: &Store, record: &RunRecord, offset: usize) -> Value {
    let notes = store.notes(&record.target()).unwrap_or_default();
    let mut reply = identity(record);
    extend(
        &mut reply,
        json!({"exit_code": record.exit_code, "test_name": record.station, "test_request": record.test_request}),
    );
    if let Some(check) = &record.flaky_check {
        extend(&mut reply, json!(check));
    }
    reply["failures"] = json!([]);
    let groups: Vec<_> = record::groups::of(&record.failures).into_iter().filter(|_| offset == 0).collect();
    if groups.iter().any(|group| group.case_ids.len() > 1) {
        let shown = groups.iter().map(|group| {
            let (message, example) =
                (text::head(text::first_line(&group.message), 200), text::head(&group.case_ids[0], 200));
            json!({"count": group.case_ids.len(), "message": message, "location": group.location, "example": example})
        });
        add_list(&mut reply, "groups", shown, 1200);
    }
    add_list(&mut reply, "collection_errors", record.collection_errors.iter().map(collection_error), 2200);
    add_list(
        &mut reply,
        "fixed",
        record.fixed.iter().map(|id| json!(id)),
        if record.failures.is_empty() { 3000 } else { 800 },
    );
    add_list(&mut reply, "warnings", record.warnings.iter().map(|warning| json!(text::head(warning, 500))), 1200);
    let mut slow: Vec<_> = record.cases.iter().filter(|case| case.duration_seconds >= 0.01 && offset == 0).collect();
    slow.sort_by(|a, b| b.duration_seconds.total_cmp(&a.duration_seconds));
    let slowest = slow.iter().take(SLOWEST).map(|case| {
        json!({"id": text::head(&case.id, 150), "duration_seconds": (case.duration_seconds * 1000.0).round() / 1000.0})
    });
    extend(&mut reply, json!({"slowest": slowest.collect::<Vec<_>>()}));
    if let Some(coverage) = &record.coverage {
        reply["coverage"] = json!(coverage);
    }
    if let Some(note) = &notes.target {
        reply["note"] = json!(text::head(&note.text, 400));
    }
    // Failures tell their own story; without any, the output is the evidence.
    let tail_bytes =
        if offset == 0 && record.failures.is_empty() && record.status != Status::Pass { 1500 } else { 400 };
    extend(
        &mut reply,
        json!({
            "output_tail": text::tail(&record.output_tail, tail_bytes),
            "next": record.next,
            "result_path": record.result_path,
            "reports": store.existing_reports(record),
        }),
    );

    let mut reply =
        budget::shrink(reply, budget::LIMIT - SPARE_BYTES - if record.failures.is_empty() { 0 } else { 1500 });
    let room = budget::LIMIT.saturating_sub(budget::size(&reply) + SPARE_BYTES);
    let failures = budget::take(record.failures.iter().skip(offset).map(|one| failure(one, &notes)), room);
    let shown = offset + failures.len();
    reply["failures"] = json!(failures);
    if shown < record.failures.len() {
        let more =
            format!("{} more failures: call get_run with next_cursor as `cursor`.", record.failures.len() - shown);
        extend(
            &mut reply,
            json!({"failures_total": record.failures.len(), "next_cursor": shown.to_string(), "more": more}),
        );
    }
    reply
}

/// One entry of `run_test_all`.
pub fn short(record: &RunRecord) -> Value {
    let mut reply = identity(record);
    reply["result_path"] = json!(record.result_path);
    // Unsafe equipment comes last among the problems, and matters more than any failure.
    let cause = record.problems.last().filter(|_| record.outcome <= Outcome::EnvironmentError);
    let cause = cause.or(record.failures.first().map(|failure| &failure.message));
    let cause = cause.or(record.collection_errors.first().map(|fault| &fault.message)).or(record.problems.first());
    if let Some(cause) = cause {
        reply["message"] = json!(text::head(text::first_line(cause), 160));
    }
    if !record.warnings.is_empty() {
        reply["warnings"] = json!([text::head(&record.warnings.join(" "), 200)]);
    }
    reply
}

/// A run that has not ended.
pub fn running(store: &Store, fold: &Fold) -> Value {
    let (header, progress) = (&fold.header, fold.progress());
    let elapsed =
        fold.started_at.map_or(0.0, |start| (Local::now().fixed_offset() - start).num_milliseconds() as f64 / 1000.0);
    let failures = fold.cases().filter_map(crate::record::fold::failure_of).map(|one| failure(&one, &Notes::default()));
    json!({
        "execution_id": header.execution_id,
        "test_type": header.target.test_type,
        "test_id": header.target.name,
        "fixture_mode": header.fixture_mode,
        "kind": header.kind,
        "status": Status::Running,
        "outcome": if fold.started_at.is_some() { Outcome::Running } else { Outcome::Queued },
        "duration_seconds": elapsed,
        "usual_seconds": usual_seconds(store, fold),
        "summary": Summary::of(fold.cases()),
        "progress": {"done": progress.done, "total": progress.total},
        "running": progress.running,
        "activity": progress.activity,
        "failures": budget::take(failures, 3000),
        "next": "Call get_run with this execution_id to wait for the verdict. get_run_log shows output; cancel_run stops it.",
        "reports": {"log": store.relative(&store.files(&header.target, &header.execution_id).log)},
    })
}

pub fn extend(reply: &mut Value, more: Value) {
    if let (Some(reply), Value::Object(more)) = (reply.as_object_mut(), more) {
        reply.extend(more);
    }
}

fn identity(record: &RunRecord) -> Value {
    json!({
        "execution_id": record.execution_id,
        "test_type": record.test_type,
        "test_id": record.test_id,
        "fixture_mode": record.fixture_mode,
        "kind": record.kind,
        "status": record.status,
        "outcome": record.outcome,
        "duration_seconds": record.duration_seconds,
        "summary": record.summary,
    })
}

fn add_list(reply: &mut Value, key: &str, items: impl ExactSizeIterator<Item = Value>, room: usize) {
    let total = items.len();
    let shown = budget::take(items, room);
    let is_cut = shown.len() < total;
    reply[key] = json!(shown);
    if is_cut {
        reply[format!("{key}_total")] = json!(total);
        reply["more"] = json!("Lists with a `_total` were cut. The file at result_path has them whole.");
    }
}

fn failure(failure: &Failure, notes: &Notes) -> Value {
    let mut shown = json!({
        "id": failure.id,
        "message": text::head(&failure.message, MESSAGE_BYTES),
        "location": failure.location,
        "frames": frames(&failure.frames),
        "history": failure.history,
    });
    if let Some(note) = notes.cases.get(&failure.id) {
        shown["note"] = json!(text::head(&note.text, 300));
    }
    shown
}

fn collection_error(fault: &Fault) -> Value {
    json!({"message": text::head(&fault.message, MESSAGE_BYTES), "location": fault.location, "frames": frames(&fault.frames)})
}

fn frames(frames: &[Frame]) -> Vec<Frame> {
    let deepest = &frames[frames.len().saturating_sub(FRAMES)..];
    deepest
        .iter()
        .map(|frame| Frame { code: text::head(&frame.code, 200), locals: Default::default(), ..frame.clone() })
        .collect()
}

/// The median of the latest full runs that reached a verdict.
fn usual_seconds(store: &Store, fold: &Fold) -> Option<f64> {
    let header = &fold.header;
    let filter =
        RunFilter { mode: Some(header.fixture_mode), whole: true, without_imports: true, ..RunFilter::default() };
    let rows = Index::new(store).runs(&header.target, &filter, 9).ok().filter(|_| header.kind == Kind::Full)?;
    let mut seconds: Vec<_> =
        rows.iter().filter(|row| row.status != Status::Error).map(|row| row.duration_seconds).collect();
    seconds.sort_by(f64::total_cmp);
    seconds.get(seconds.len() / 2).copied()
}
