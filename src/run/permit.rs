//! A HIL run's entry in the machine's activity, and its grant.

use super::session::Session;
use crate::gate;
use crate::gate::activity::{self, Presence};
use crate::record::Mode;
use crate::record::event::Event;
use crate::refusal::{Refusal, Result};

pub fn enter(session: &mut Session) -> Option<Presence> {
    let entered = (session.plan.mode() == Mode::Hil).then(|| activity::accept(&session.plan.store.root, &session.fold));
    entered?.map_err(|refusal| session.record(Event::Warning(not_entered(&refusal)))).ok()
}

/// The last step before a round touches equipment: its grant may have ended since the run was accepted.
pub fn start_round(session: &mut Session, round: u32) -> Result<()> {
    let plan = session.plan.clone();
    if let Some(digest) = &plan.grant_digest {
        let grant = gate::spend(&plan.registry_path, &plan.target, digest, plan.rounds - round, &plan.about.params)?;
        session.record(Event::Allowed(grant));
    }
    if round == 0
        && let Err(refusal) = activity::start(&plan.store.root, &session.fold)
    {
        session.record(Event::Warning(not_entered(&refusal)));
    }
    Ok(())
}

pub fn not_entered(cause: &Refusal) -> String {
    format!("`test-envs activity` may not show this run. {cause}")
}
