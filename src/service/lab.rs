//! The lab's stations, and the results that they hold.

use std::time::{Duration, Instant};

use super::Service;
use crate::api::lab::{StationDetails, StationReply, StationState, StationTarget, StationsReply, SyncReply};
use crate::lab::caller::{Caller, KnownStation};
use crate::lab::member::{Access, Role, token};
use crate::lab::{collect, obstacles};
use crate::record::Mode;
use crate::refusal::{Code, Refusal, Result};
use crate::registry::Registry;
use crate::text;

/// How long history or publishing may spend on fetching results.
const CATCH_UP_TIME: Duration = Duration::from_secs(15);
const BENCHES_NAMED: usize = 3;
const SHORT_COMMIT: usize = 12;

pub fn sync(service: &Service) -> Result<SyncReply> {
    let registry = service.registry()?;
    let collected = collect::all(&Caller::connect(&registry)?, &registry, None)?;
    Ok(SyncReply { fetched: collected.fetched.len(), warnings: collected.warnings })
}

/// Fetches the lab's new results before an operation that reads the store. Returns warnings.
pub fn catch_up(registry: &Registry) -> Vec<String> {
    // A machine without a caller's credentials, such as a station, is not expected to have the others' results.
    if Access::of(registry, Role::Caller).is_err() {
        return Vec::new();
    }
    let deadline = Instant::now() + CATCH_UP_TIME;
    match Caller::connect(registry).and_then(|caller| collect::all(&caller, registry, Some(deadline))) {
        Ok(collected) => collected.warnings.into_iter().rev().take(3).collect(),
        Err(cause) => vec![format!("Results from other stations may be missing. {cause}")],
    }
}

/// Every station, or `only` one with its targets.
pub fn stations(registry: &Registry, only: Option<&str>) -> Result<StationsReply> {
    let caller = Caller::connect(registry)?;
    let mut announced = caller.announcements()?;
    if let Some(name) = only {
        let place = announced.iter().position(|station| token(&station.name) == token(name));
        let place = place.ok_or_else(|| obstacles::unknown_station(name, &announced))?;
        announced = vec![announced.swap_remove(place)];
    }
    let stations = caller.with_status(announced)?.into_iter().map(|station| describe(station, only.is_some()));
    Ok(StationsReply { stations: stations.collect(), more_stations: None })
}

/// The stations that answer and allow HIL, with the free ones first. None if this machine cannot ask a lab.
pub fn open_benches(registry: &Registry) -> Vec<KnownStation> {
    let ask = || {
        let caller = Caller::connect(registry)?;
        caller.with_status(caller.announcements()?.into_iter().filter(|it| it.pytest_hil_allow).collect())
    };
    let mut stations = if registry.file.lab.is_some() { ask().unwrap_or_default() } else { Vec::new() };
    stations.retain(|station| station.status.is_some());
    stations.sort_by_key(|station| station.status.as_ref().is_some_and(|now| !now.is_free));
    stations
}

/// The first few of `benches` that offer `target` in HIL.
pub fn offering_hil(benches: &[KnownStation], target: &str) -> Vec<String> {
    let offers = |station: &&KnownStation| {
        let mut offers = station
            .announced
            .targets
            .iter()
            .filter(|offer| !station.announced.hil_needs_grant || offer.grant.is_some());
        offers.any(|offer| offer.name.eq_ignore_ascii_case(target) && offer.modes.contains(&Mode::Hil))
    };
    benches.iter().filter(offers).take(BENCHES_NAMED).map(|station| station.announced.name.clone()).collect()
}

/// Adds to the gate's refusal where in the lab `target` could run. `benches` is asked only for that refusal.
pub fn point_to_bench<'a>(mut refusal: Refusal, target: &str, benches: impl FnOnce() -> &'a [KnownStation]) -> Refusal {
    if refusal.code == Code::HilNotAllowed
        && let Some(name) = offering_hil(benches(), target.trim()).first()
    {
        refusal.message = format!(
            "The lab's station {name} can run {} in HIL: pass `station` (--station) as `{name}` or `any`. {}",
            target.trim(),
            refusal.message
        );
    }
    refusal
}

fn describe(KnownStation { announced, status }: KnownStation, in_full: bool) -> StationReply {
    let (state, equipment, running) = match status {
        Some(now) if now.is_free => (StationState::Free, now.equipment, Some(now.running)),
        Some(now) => (StationState::Busy, now.equipment, Some(now.running)),
        None => (StationState::Lost, announced.equipment, None),
    };
    let targets = announced.targets.into_iter().map(|offer| StationTarget {
        name: offer.name,
        fixture_modes: offer.modes,
        grant: offer.grant,
    });
    StationReply {
        name: announced.name,
        state,
        commit: announced.commit.map(|commit| commit.chars().take(SHORT_COMMIT).collect()),
        pytest_hil_allow: announced.pytest_hil_allow,
        hil_needs_grant: announced.hil_needs_grant,
        accepts_code: announced.accepts_code == Some(true),
        equipment,
        running,
        problem: announced.problem.map(|problem| text::head(&problem, 300)),
        details: in_full.then(|| StationDetails {
            os: announced.os,
            version: announced.version,
            targets: targets.collect(),
        }),
    }
}
