//! Asks the local model about a failed run, once, and keeps its answer beside the result.

use std::fs;
use std::path::PathBuf;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::ollama::{Ollama, Trouble};
use super::prompt::{self, ModelAnswer};
use super::{Mask, evidence};
use crate::files::{self, Lock};
use crate::record::{Diagnosis, ModelState, PandocFormat, RunRecord, Status};
use crate::registry::format::OllamaTable;
use crate::report;
use crate::store::Store;
use crate::store::index::{Index, OwnChange};

/// How long a model that was too slow, or talked nonsense, is left alone about the same run.
const REST: TimeDelta = TimeDelta::minutes(5);

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    diagnosis: Diagnosis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retry_after: Option<DateTime<Utc>>,
}

/// Whether the run has something that a model could explain.
pub fn is_wanted(record: &RunRecord) -> bool {
    matches!(record.status, Status::Fail | Status::Error)
        && !(record.failures.is_empty() && record.collection_errors.is_empty())
}

/// Blocks until the model has answered, here or in another process.
pub fn ensure(store: &Store, ollama: &OllamaTable, record: &RunRecord, secrets: &[String]) -> Diagnosis {
    if !is_wanted(record) {
        return without_answer(ModelState::Skipped, "No case failed.");
    }
    let lock_path = lock_path(store, record);
    // In a folder that cannot be written, each caller asks for itself.
    let _one_asker = files::create_ignored_folder(&store.cache_dir()).and_then(|()| Lock::wait(&lock_path));
    let diagnosis = settled(store, ollama, record).unwrap_or_else(|| {
        let secrets = crate::run_plan::Secrets::line_by_line(secrets);
        let stored = consult(store, ollama, record, &|text| secrets.mask(text));
        keep(store, record, &stored);
        stored.diagnosis
    });
    let _ = fs::remove_file(lock_path);
    diagnosis
}

pub fn without_answer(state: ModelState, reason: impl Into<String>) -> Diagnosis {
    Diagnosis { state, name: None, cause: None, suggestion: None, reason: Some(reason.into()) }
}

/// What `ensure` would return at once: the answer is stored, and the reports show it.
pub fn at_hand(store: &Store, ollama: &OllamaTable, record: &RunRecord) -> Option<Diagnosis> {
    settled(store, ollama, record).filter(|_| !Lock::is_held(&lock_path(store, record)))
}

fn lock_path(store: &Store, record: &RunRecord) -> PathBuf {
    store.cache_dir().join(format!("diagnosis-{}.lock", record.execution_id))
}

/// What is stored, unless it is worth asking again.
fn settled(store: &Store, ollama: &OllamaTable, record: &RunRecord) -> Option<Diagnosis> {
    let Stored { diagnosis, retry_after } = files::read_json(&store.files_of(record).diagnosis).ok()?;
    let resting = retry_after.is_some_and(|time| Utc::now() < time) && diagnosis.name.as_ref() == Some(&ollama.model);
    (diagnosis.state == ModelState::Done || resting).then_some(diagnosis)
}

fn consult(store: &Store, settings: &OllamaTable, record: &RunRecord, mask: Mask) -> Stored {
    let answer = Ollama::of(settings).and_then(|ollama| {
        let question = prompt::question(record, &evidence::of(store, record, prompt::BUDGET, mask));
        let reply = ollama.ask(prompt::INSTRUCTIONS, &question, &prompt::answer_schema())?;
        ModelAnswer::parse(&mask(&reply)).ok_or_else(|| {
            Trouble::NoAnswer("The model's answer was not a cause and a suggestion. Try another [ollama] model.".into())
        })
    });
    let retry_after = matches!(answer, Err(Trouble::NoAnswer(_))).then(|| Utc::now() + REST);
    let name = Some(settings.model.clone());
    let diagnosis = match answer {
        Ok(ModelAnswer { cause, suggestion }) => {
            Diagnosis { state: ModelState::Done, name, cause: Some(cause), suggestion: Some(suggestion), reason: None }
        }
        Err(trouble) => Diagnosis { name, ..without_answer(ModelState::Unavailable, mask(&trouble.to_string())) },
    };
    Stored { diagnosis, retry_after }
}

/// The caller gets the answer even if it cannot be kept.
fn keep(store: &Store, record: &RunRecord, stored: &Stored) {
    let (target, paths) = (record.target(), store.files_of(record));
    // The run may have been pruned while the model was thinking.
    if !paths.result.is_file() {
        return;
    }
    let (change, _) = OwnChange::around(store, &target, || files::write_json(&paths.diagnosis, stored));
    let _ = Index::new(store).accept_own_change(&target, &change);
    if stored.diagnosis.state == ModelState::Done {
        let pandoc = PandocFormat::of(paths.docx.is_file(), paths.html.is_file());
        report::write(store, record, paths.markdown.is_file(), pandoc);
    }
}
