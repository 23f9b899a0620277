//! Whether hardware may be touched on this machine, and the record of what touched it.

pub mod activity;
pub mod grants;
mod terms;

use std::path::Path;

use chrono::Local;

use self::grants::{Grant, Grants};
pub use self::terms::{Obstacle, ParamLimits, Terms};
use crate::harness::bench_digest;
use crate::host::{self, HIL_GATE, HilGate};
use crate::record::{AllowedBy, Mode, Params, TargetKey};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::{Registry, Target};

/// Refuses `what` if the gate is closed. That is all that a `safe_state` needs: it never waits for a grant.
pub fn require_unlocked(what: &str) -> Result<()> {
    if host::hil_gate() != HilGate::Closed {
        return Ok(());
    }
    Err(Code::HilNotAllowed.because(format!(
        "{what} would touch hardware, and {HIL_GATE} is not `true` on this machine. A person who knows that the bench is \
         ready can set {HIL_GATE}=true in the server's environment and restart it, or set it to `ask` and grant single \
         tests with `test-envs allow`. No argument can."
    )))
}

/// Whether `runs` runs of a target may start now. Each round and each trial is one. It spends none of them.
pub fn check(registry: &Registry, key: &TargetKey, mode: Mode, runs: u32, params: &Params) -> Result<()> {
    admit(registry, key, mode, runs, params).map(drop)
}

/// `check`, which also returns the digest that the run's grant must still have when the run starts.
pub fn admit(registry: &Registry, key: &TargetKey, mode: Mode, runs: u32, params: &Params) -> Result<Option<String>> {
    if mode != Mode::Hil {
        return Ok(None);
    }
    require_unlocked(&format!("A HIL run of {}", key.name))?;
    if host::hil_gate() == HilGate::Open {
        return Ok(None);
    }
    let covered = Grants::read(&registry.path).map_err(unreadable).and_then(|grants| {
        let grant = grants.of(&key.name).ok_or(Obstacle::NoGrant)?;
        covers(grant, registry, runs, params).map(|()| Some(grant.digest.clone()))
    });
    covered.map_err(|obstacle| refusal(&registry.path, key, &obstacle))
}

/// Takes one run from the grant, if that still covers all `runs` that are to come. `admitted` is from `admit`.
pub fn spend(registry_path: &Path, key: &TargetKey, admitted: &str, runs: u32, params: &Params) -> Result<AllowedBy> {
    let take = |grants: &mut Grants| {
        let registry = Registry::load(registry_path).map_err(unreadable)?;
        let grant = grants.of_mut(&key.name).ok_or(Obstacle::NoGrant)?;
        covers(grant, &registry, runs, params)?;
        // The person has granted the entry as it is now, and this run was planned from an earlier one.
        if grant.digest != admitted {
            return Err(Obstacle::Outdated);
        }
        grant.terms.runs_left = grant.terms.runs_left.map(|left| left.saturating_sub(1));
        Ok(grant.terms.allowed_by.clone())
    };
    let spent = Grants::change(registry_path, take).map_err(unreadable).flatten();
    spent.map_err(|obstacle| refusal(registry_path, key, &obstacle))
}

/// What keeps `grant` from starting any run now.
pub fn obstacle_to(grant: &Grant, registry: &Registry) -> Option<Obstacle> {
    let has_lapsed = || registry.named(&grant.test_id).is_none_or(|now| bench_digest(registry, now) != grant.digest);
    let in_time = grant.terms.check_time(Local::now().fixed_offset());
    in_time.err().or_else(|| has_lapsed().then_some(Obstacle::Lapsed)).or(grant.terms.check_runs(1).err())
}

fn covers(grant: &Grant, registry: &Registry, runs: u32, params: &Params) -> Result<(), Obstacle> {
    obstacle_to(grant, registry).map_or(Ok(()), Err)?;
    grant.terms.check_runs(runs)?;
    grant.terms.check_params(params)
}

/// How the gate stands for the targets of one project.
pub struct Openings {
    gate: HilGate,
    grants: Grants,
}

impl Openings {
    /// Grants that cannot be read open nothing.
    pub fn of(registry_path: &Path) -> Self {
        let gate = host::hil_gate();
        let grants = (gate == HilGate::Ask).then(|| Grants::read(registry_path).ok()).flatten();
        Self { gate, grants: grants.unwrap_or_default() }
    }

    pub fn needs_grants(&self) -> bool {
        self.gate == HilGate::Ask
    }

    /// The terms of the target's grant, if one is needed and in force.
    pub fn terms(&self, registry: &Registry, target: Target) -> Option<&Terms> {
        let grant = self.grants.of(target.name).filter(|grant| obstacle_to(grant, registry).is_none());
        grant.map(|grant| &grant.terms)
    }

    pub fn is_open_for(&self, registry: &Registry, target: Target) -> bool {
        target.modes().contains(&Mode::Hil) && (self.gate == HilGate::Open || self.terms(registry, target).is_some())
    }

    pub fn is_open_for_any(&self, registry: Option<&Registry>) -> bool {
        self.gate == HilGate::Open || registry.is_some_and(|it| it.targets().any(|one| self.is_open_for(it, one)))
    }
}

fn unreadable(cause: Refusal) -> Obstacle {
    Obstacle::CannotCheck(cause.message)
}

/// What a person types to allow a target.
pub fn command_for(name: &str) -> String {
    format!("test-envs allow {name} --for 8h")
}

fn refusal(registry_path: &Path, key: &TargetKey, obstacle: &Obstacle) -> Refusal {
    let step = match obstacle {
        Obstacle::Outdated => "Start it again.".into(),
        _ => format!(
            "Ask a person who knows that the bench is ready to type `{}` on {}, in {}. No restart is needed, and no \
             tool or argument can grant it.",
            command_for(&key.name),
            host::station_name(),
            registry_path.parent().unwrap_or(registry_path).display()
        ),
    };
    Code::HilNotAllowed.because(format!("A HIL run of {} needs a person's grant, and {obstacle}. {step}", key.name))
}
