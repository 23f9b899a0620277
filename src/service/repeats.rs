//! What this server answered `RUNNING` for. Asking for it again is a mistake, not a wish for a second run.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::api::campaigns::Stage;
use crate::campaign::{self, CampaignHandle};
use crate::lab::member::token;
use crate::launch::RunHandle;
use crate::record::{ExecutionId, Mode, Params, Status};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::Registry;
use crate::run_plan::RunRequest;

/// A target's name in lower case, its mode, and the key of its parameters.
type Key = (String, Option<Mode>, String);

#[derive(Default)]
pub struct Answered(Mutex<Vec<Promise>>);

#[derive(Clone)]
struct Promise {
    id: ExecutionId,
    station: Option<String>,
    /// Missing for a campaign.
    run: Option<Key>,
}

fn key(registry: &Registry, name: &str, mode: Option<Mode>, given: &Params) -> Key {
    let params = registry.lookup(name, None).and_then(|target| registry.resolve_params(&target, given));
    (name.to_lowercase(), mode.or_else(|| registry.default_mode(name)), params.as_ref().unwrap_or(given).key())
}

fn place(station: Option<&str>) -> Option<String> {
    station.map(|station| token(station.trim()))
}

impl Answered {
    /// `request` is missing for a campaign.
    pub fn add(&self, registry: &Registry, id: &ExecutionId, station: Option<&str>, request: Option<&RunRequest>) {
        let run = request.map(|request| key(registry, &request.target, request.mode, &request.params));
        self.all().push(Promise { id: id.clone(), station: place(station), run });
    }

    /// For each of `requests`, the refusal if that very run goes on. One that a campaign has yet to finish refuses all.
    pub fn check(
        &self,
        registry: &Registry,
        station: Option<&str>,
        requests: &[RunRequest],
    ) -> Result<Vec<Result<()>>> {
        let (mut checked, station) = (vec![Ok(()); requests.len()], place(station));
        let answers: Vec<_> = self.all().iter().filter(|answer| answer.station == station).cloned().collect();
        let keys = requests
            .iter()
            .filter(|_| !answers.is_empty())
            .map(|request| key(registry, &request.target, request.mode, &request.params));
        let positions: HashMap<_, _> = keys.zip(0..).collect();
        for Promise { id, run, .. } in answers {
            let goes_on = match &run {
                None => refuse_overlap(registry, &id, &positions)?,
                Some(run) if !positions.contains_key(run) => continue,
                Some(run) => {
                    let goes_on = RunHandle::goes_on(registry, &id).unwrap_or(false);
                    if goes_on {
                        checked[positions[run]] = Err(still_running(registry, run, &id, station.as_deref()));
                    }
                    goes_on
                }
            };
            self.all().retain(|answer| goes_on || answer.id != id);
        }
        Ok(checked)
    }

    fn all(&self) -> MutexGuard<'_, Vec<Promise>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn still_running(registry: &Registry, (name, mode, _): &Key, id: &ExecutionId, station: Option<&str>) -> Refusal {
    let advice = "Call get_run with that execution_id to wait for it, or cancel_run.";
    Code::AlreadyRunning.because(match station {
        Some(station) => format!(
            "That request to {station} is still running as {id}. {advice} For a second run at once, name another \
             station."
        ),
        None => {
            let (name, mode) = (registry.named(name).map_or(&**name, |target| target.name), mode.unwrap_or(Mode::Mock));
            format!("{name} is still running in {mode} mode as {id}. {advice}")
        }
    })
}

/// Returns whether the campaign goes on.
fn refuse_overlap(registry: &Registry, id: &ExecutionId, asked: &HashMap<Key, usize>) -> Result<bool> {
    let is_driven = campaign::driven_ids(&registry.store()).contains(id);
    let Some(handle) = CampaignHandle::open(registry, id)?.filter(|_| is_driven) else { return Ok(false) };
    let mut unfinished = handle.campaign().runs.iter().filter(|run| run.status() == Status::Running);
    let Some(run) = unfinished.find(|run| asked.contains_key(&key(registry, &run.target.name, run.mode, &run.params)))
    else {
        return Ok(true);
    };
    let own_id = if let Stage::Accepted(id) = &run.state { format!(", as {id}") } else { String::new() };
    Err(Code::AlreadyRunning.because(format!(
        "{} has not finished yet in the batch {id}{own_id}. Call get_run with that execution_id to wait for it, or \
         cancel_run.",
        run.target.name
    )))
}
