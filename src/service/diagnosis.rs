//! `diagnose_failure`: the evidence for a failed run, and what the local model makes of it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::{Call, Service};
use crate::api::diagnosis::{DiagnoseArgs, Diagnosed, DiagnosisReply};
use crate::launch::{RunHandle, RunState, WaitLimit};
use crate::record::{Diagnosis, ExecutionId, ModelState, RunRecord, Status};
use crate::refusal::Result;
use crate::registry::Registry;
use crate::run_plan::Secrets;
use crate::text;
use crate::triage::diagnosis::{self, without_answer};
use crate::triage::evidence::{self, Budget};

const BUDGET: Budget = Budget { failures: 2_000, source: 1_300, diff: 3_000 };
/// Also the shortest wait, which is enough to find that Ollama is down.
const POLL: Duration = Duration::from_millis(200);

pub fn diagnose_failure(service: &Service, call: &Call, args: DiagnoseArgs) -> Result<DiagnosisReply> {
    let registry = service.registry()?;
    let store = registry.store();
    let limit = call.limit(args.wait_seconds)?;
    let mut run = RunHandle::open(&registry, &ExecutionId::try_from(args.execution_id)?);
    let record = match call.wait(&mut run, limit, || false)? {
        RunState::Refused(refusal) => return Err(refusal),
        RunState::Ended(record) => *record,
        RunState::Going(running) | RunState::Withdrawn(running) => {
            let (run, model) =
                (Diagnosed::Running(running), without_answer(ModelState::Pending, "The run has not ended."));
            return Ok(DiagnosisReply { run, evidence: None, model, next: None, notes: Vec::new() });
        }
    };
    let secrets = Secrets::of_registry_by_line(&registry);
    let model = model(&registry, &record, call, limit);
    let notes = store.notes(&record.target()).unwrap_or_default();
    let of_failures = record.failures.iter().filter_map(|failure| notes.cases.get(&failure.id));
    let mut reply = DiagnosisReply {
        run: Diagnosed::Ended {
            execution_id: record.execution_id.clone(),
            test_id: record.test_id.clone(),
            fixture_mode: record.fixture_mode,
            status: record.status,
            outcome: record.outcome,
            unsafe_equipment: record.unsafe_equipment.clone(),
        },
        evidence: None,
        next: Some(next_step(&record, &model)),
        model,
        notes: notes.target.iter().chain(of_failures).take(3).map(|note| text::head(&note.text, 200)).collect(),
    };
    if record.status != Status::Pass {
        for divisor in [1, 2, 4] {
            let budget = Budget { diff: BUDGET.diff / divisor, source: BUDGET.source / divisor.min(2), ..BUDGET };
            reply.evidence = Some(evidence::of(&store, &record, budget, &|text| secrets.mask(text)));
            if text::json_size(&reply) < call.page_bytes {
                break;
            }
        }
    }
    Ok(reply)
}

fn model(registry: &Registry, record: &RunRecord, call: &Call, limit: WaitLimit) -> Diagnosis {
    let store = registry.store();
    if !diagnosis::is_wanted(record) {
        return without_answer(ModelState::Skipped, "No case failed.");
    }
    let Some(ollama) = registry.file.ollama.clone() else {
        return without_answer(ModelState::Skipped, "The registry has no [ollama] table.");
    };
    if let Some(stored) = diagnosis::at_hand(&store, &ollama, record) {
        return stored;
    }
    let (record, secrets) = (record.clone(), Secrets::of_registry(registry));
    let (sender, answer) = mpsc::channel();
    // It goes on after this call has stopped waiting, and stores the answer for the next.
    thread::spawn(move || sender.send(diagnosis::ensure(&store, &ollama, &record, secrets.spellings())));
    loop {
        match answer.recv_timeout(POLL) {
            Ok(diagnosis) => return diagnosis,
            Err(RecvTimeoutError::Timeout) if !limit.is_reached() && !call.is_cancelled() => {}
            Err(_) => return without_answer(ModelState::Pending, "The model has not answered yet."),
        }
    }
}

fn next_step(record: &RunRecord, model: &Diagnosis) -> String {
    let fix = "If the cause is not clear yet, call find_cause. Edit the code, then rerun_failed or verify_fix.";
    match model.state {
        _ if record.failures.is_empty() => text::head(&record.next, 400),
        ModelState::Pending => "Work from the evidence, or call again for the model's answer.".into(),
        ModelState::Done => format!("The model may be wrong: check it against the evidence. {fix}"),
        ModelState::Unavailable | ModelState::Skipped => fix.into(),
    }
}
