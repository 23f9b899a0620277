//! Waiting for a batch and cancelling it, from any process and whether or not its driver is still there.

use std::thread;

use super::roll::{Roll, State};
use crate::lab::caller::Caller;
use crate::lab::watch;
use crate::record::Status;
use crate::refusal::{Code, Refusal, Result};
use crate::registry::Registry;
use crate::service::waiting::{POLL, Patience, Reporter, Waited};
use crate::service::{Call, remote};

pub fn wait(registry: &Registry, batch: &mut Roll, call: &Call, patience: Patience) -> Result<()> {
    let (store, mut reporter) = (registry.store(), None::<Reporter>);
    loop {
        batch.catch_up();
        if !batch.is_driven {
            ask_station(registry, batch, call, patience, false)?;
        }
        if batch.status() != Status::Running || patience.is_spent() || call.is_cancelled() {
            return Ok(());
        }
        if let Some((_, id)) = batch.accepted().next() {
            reporter.take_if(|reporter| reporter.id() != id);
            let reporter = reporter.get_or_insert_with(|| Reporter::new(id));
            match batch.progress.clone() {
                Some(remote) => reporter.tell(call, remote),
                None => reporter.report(&store, call),
            }
        }
        thread::sleep(POLL);
    }
}

/// Returns once every run has stopped.
pub fn cancel(registry: &Registry, batch: &mut Roll) -> Result<()> {
    while batch.status() == Status::Running {
        batch.cancel()?;
        thread::sleep(POLL);
        batch.catch_up();
        ask_station(registry, batch, &Call::default(), Patience::ENDLESS, true)?;
    }
    Ok(())
}

/// Waits for the member that a station has, if there is one. It stays unsettled if the lab cannot be reached.
fn ask_station(registry: &Registry, batch: &mut Roll, call: &Call, patience: Patience, cancel: bool) -> Result<()> {
    let Some((position, run)) = batch.accepted().find_map(|(at, id)| Some((at, remote::elsewhere(registry, id)?)))
    else {
        return Ok(());
    };
    let id = run.id.clone();
    let out_of_reach = |cause: Refusal| cause.code.because(format!("Run {id} of this batch may be going on. {cause}"));
    if registry.store().target_of(&id).is_none() {
        // So that a fault of our own set-up is not taken for the station's refusal.
        Caller::connect(registry).map_err(out_of_reach)?;
    }
    match remote::wait(registry, call, run, patience, cancel) {
        Ok(Waited::Running(reply)) if reply["status"] == Status::Running.as_str() => {
            batch.progress = Some(watch::progress_in(&reply));
        }
        Err(refusal) if refusal.code == Code::Unavailable => return Err(out_of_reach(refusal)),
        // The driver is about to submit it.
        Err(refusal) if refusal.code == Code::NotFound && batch.is_driven => {}
        waited => batch.members[position].state = State::of_remote(&id, waited),
    }
    Ok(())
}
