//! Waiting for a run's turn in its project, and for its equipment.
//!
//! The order is fixed: earlier runs, then equipment, then the scratch checkout, then the project's lock. Whoever holds
//! that lock needs nothing more, so there is no deadlock.

use std::fs::{self, File};

use super::reserved::Reserved;
use super::session::{Session, Stop};
use super::{bench, in_scratch, live};
use crate::equipment::Ticket;
use crate::files::Lock;
use crate::host;
use crate::record::event::Event;
use crate::record::{ExecutionId, Outcome};
use crate::refusal::{AtPath, Result};
use crate::store::Store;

/// In a run's live folder: later runs need not wait for it.
const ASIDE: &str = "aside";

/// Whether a new run of the project would have its turn at once.
pub fn is_free(store: &Store) -> bool {
    !live::ids(store).iter().any(|id| holds_up_others(store, id))
}

pub fn holds_up_others(store: &Store, id: &ExecutionId) -> bool {
    live::is_alive(store, id) && !live::folder(store, id).join(ASIDE).exists()
}

/// Gives the session its equipment, and returns the project's lock, which a detached run does not keep.
pub fn wait(session: &mut Session) -> Result<Option<Lock>, Stop> {
    let (store, id) = (session.plan.store.clone(), session.id().clone());
    let aside = session.journal.folder.join(ASIDE);
    let mut earlier: Vec<_> = live::ids(&store).into_iter().filter(|other| *other < id).collect();
    until(session, || {
        let last_ahead = earlier.iter().rposition(|other| holds_up_others(&store, other));
        earlier.truncate(last_ahead.map_or(0, |position| position + 1));
        Ok(earlier.last().map_or(Ok(()), |other| Err(format!("waiting for run {other}"))))
    })?;

    let names: Vec<_> = session.plan.instruments.iter().map(|instrument| instrument.name.clone()).collect();
    if !names.is_empty() {
        let (state, user) = (host::state_dir(), session.description());
        let ticket = Ticket::draw(&names).at(&state).map_err(|refusal| Stop {
            message: format!(
                "{refusal} It holds the equipment's locks, and TEST_ENVS_STATE_DIR can name another folder."
            ),
            ..failed(refusal)
        })?;
        let reservation = until(session, || {
            // Equipment can be away for hours, and the project's other runs may not need it.
            Ok(ticket.try_reserve(&user).at(&state)?.inspect_err(|_| drop(File::create(&aside))))
        })?;
        session.equipment = Reserved::new(reservation);
        let _ = fs::remove_file(&aside);
    }

    if let Some(mut checkout) = in_scratch::checkout_of(&session.plan).map_err(failed)? {
        until(session, || {
            let is_ours = checkout.try_lock().at(&checkout.root())?;
            Ok(is_ours.then_some(()).ok_or("waiting for the scratch checkout".into()))
        })?;
        session.checkout = Some(checkout);
    }

    let path = store.live_dir().join("turn.lock");
    if !names.is_empty() && Lock::is_held(&path) {
        // Nobody else can make it safe while we wait. What fails now is tried again, and reported, at our turn.
        bench::make_safe(session);
    }
    let project = until(session, || Ok(Lock::try_exclusive(&path).at(&path)?.ok_or("waiting for another run".into())))?;
    if session.plan.detach {
        File::create(&aside).at(&aside).map_err(failed)?;
        return Ok(None);
    }
    Ok(Some(project))
}

/// Repeats `attempt` until it gives a value in place of a reason to wait.
fn until<T>(session: &mut Session, mut attempt: impl FnMut() -> Result<Result<T, String>>) -> Result<T, Stop> {
    let mut last_reason = String::new();
    loop {
        if let Some(stop) = session.stop_request() {
            return Err(stop);
        }
        match attempt().map_err(failed)? {
            Ok(value) => return Ok(value),
            Err(reason) if reason != last_reason => {
                session.record(Event::Waiting(reason.clone()));
                last_reason = reason;
            }
            Err(_) => {}
        }
        session.next_message();
    }
}

fn failed(refusal: crate::refusal::Refusal) -> Stop {
    Stop { outcome: Outcome::EnvironmentError, message: refusal.message }
}
