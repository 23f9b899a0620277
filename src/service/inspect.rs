//! Looking at a run, and stopping it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::batch::{self, Roll};
use super::waiting::{self, Patience, Waited};
use super::{Call, Service, budget, remote, run_reply};
use crate::record::{Case, ExecutionId, RunRecord};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::run::{live, log};
use crate::store::Store;
use crate::text;

const OUTPUT_BYTES: usize = 2000;
const TRACEBACK_BYTES: usize = 3000;

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct GetRunArgs {
    pub execution_id: String,
    /// Default 45
    pub wait_seconds: Option<f64>,
    /// Shows this case in full
    pub case_id: Option<String>,
    /// next_cursor, for more failures
    pub cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct CancelArgs {
    pub execution_id: String,
}

pub fn get_run(service: &Service, call: &Call, args: GetRunArgs) -> Result<Value> {
    let registry = service.registry()?;
    let store = registry.store();
    let (patience, offset) = (Patience::new(call, args.wait_seconds)?, crate::api::offset(args.cursor.as_deref())?);
    let id = ExecutionId::try_from(args.execution_id)?;
    if let Some(mut batch) = Roll::open(&store, &id).filter(|_| args.case_id.is_none()) {
        return batch::wait(&registry, &mut batch, call, patience).map(|()| batch.reply(offset));
    }
    let waited = match remote::elsewhere(&registry, &id) {
        Some(run) => remote::wait(&registry, call, run, patience, false)?,
        None => waiting::for_any(&store, call, &id, patience)?,
    };
    match (waited, args.case_id) {
        (Waited::Running(reply), _) => Ok(reply),
        (Waited::Ended(record), None) => Ok(run_reply::page(&store, &record, offset)),
        (Waited::Ended(record), Some(case_id)) => with_case(&store, &record, &case_id),
    }
}

pub fn cancel_run(service: &Service, call: &Call, args: CancelArgs) -> Result<Value> {
    let id = ExecutionId::try_from(args.execution_id);
    let registry = service.registry().or_else(|invalid| {
        let may_go_on = |registry: &Registry, id| {
            let store = registry.store();
            let is_in_the_lab = registry.file.lab.is_some() && remote::elsewhere(registry, id).is_some();
            live::is_alive(&store, id) || id.is_batch() || is_in_the_lab && store.target_of(id).is_none()
        };
        service
            .stand_in_registry()
            .filter(|registry| id.as_ref().is_ok_and(|id| may_go_on(registry, id)))
            .ok_or(invalid)
    })?;
    let (store, id) = (registry.store(), id?);
    if let Some(mut batch) = Roll::open(&store, &id) {
        return batch::cancel(&registry, &mut batch).map(|()| batch.reply(0));
    }
    let waited = match remote::elsewhere(&registry, &id) {
        Some(run) => remote::wait(&registry, call, run, Patience::ENDLESS, true)?,
        None => live::cancel(&store, &id).and_then(|()| waiting::for_any(&store, call, &id, Patience::ENDLESS))?,
    };
    Ok(match waited {
        Waited::Ended(record) => run_reply::of(&store, &record),
        Waited::Running(reply) => reply,
    })
}

fn with_case(store: &Store, record: &RunRecord, case_id: &str) -> Result<Value> {
    // A reply may have had to cut a very long id.
    let is_cut_from = |case: &&Case| case_id.strip_suffix('…').is_some_and(|start| case.id.starts_with(start));
    let case = record.cases.iter().find(|case| case.id == case_id).or_else(|| record.cases.iter().find(is_cut_from));
    let case = case.ok_or_else(|| {
        Code::NotFound.because(format!(
            "Run {} has no case `{}`.{} Its `failures` and its result file list the ids.",
            record.execution_id,
            text::head(case_id, 200),
            text::did_you_mean(case_id, record.cases.iter().map(|case| case.id.as_str()).filter(|id| id.len() < 300)),
        ))
    })?;
    let mut reply = run_reply::short(record);
    if let Some(reply) = reply.as_object_mut() {
        // It is that of the run's first failure, which may be another case.
        reply.retain(|key, _| key != "message");
    }
    let room = budget::LIMIT - budget::size(&reply) - 400;
    let whole = case_in_full(store, record, case);
    if budget::size(&whole) > room {
        reply["more"] = json!("The case was cut to fit. The file at result_path has it whole.");
    }
    reply["case"] = budget::shrink(whole, room);
    Ok(reply)
}

fn case_in_full(store: &Store, record: &RunRecord, case: &Case) -> Value {
    let fault = case.faults.first().cloned().unwrap_or_default();
    let from_log =
        || Some(log::Reader::sealed(&store.files_of(record).log).tail_of(case.log_range?, OUTPUT_BYTES as u64));
    let locals = fault.frames.iter().rev().filter(|frame| !frame.locals.is_empty());
    let locals =
        locals.map(|frame| (format!("{} ({}:{})", frame.function, frame.path, frame.line), json!(frame.locals)));
    let mut measurements: Vec<_> = case.measurements.iter().collect();
    measurements.sort_by_key(|measurement| measurement.passed);
    let later_faults = case.faults.iter().skip(1).map(
        |fault| json!({"phase": fault.phase, "message": text::head(&fault.message, 500), "location": fault.location}),
    );
    json!({
        "id": case.id,
        "status": case.status,
        "duration_seconds": case.duration_seconds,
        "flaky": case.flaky,
        "history": record.failures.iter().find(|failure| failure.id == case.id).map(|failure| failure.history),
        "reason": case.reason,
        "note": store.notes(&record.target()).ok().and_then(|mut notes| Some(notes.cases.remove(&case.id)?.text)),
        "phase": fault.phase,
        "message": fault.message,
        "location": fault.location,
        "traceback": text::tail(&fault.traceback, TRACEBACK_BYTES),
        "locals": locals.collect::<serde_json::Map<_, _>>(),
        "later_faults": later_faults.collect::<Vec<_>>(),
        "output": text::tail(&case.output.clone().or_else(from_log).unwrap_or_default(), OUTPUT_BYTES),
        "attempts": case.attempts,
        "measurements": measurements.into_iter().take(100).collect::<Vec<_>>(),
        "metrics": case.metrics,
        "statistics": case.statistics,
        "attachments": case.attachments,
    })
}
