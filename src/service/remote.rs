//! The operations on runs, for those that are on another station, and the lab's own.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::diff::generated_globs;
use super::run_log::LogArgs;
use super::waiting::{Patience, Waited};
use super::{Call, Service, budget, locked, run_reply};
use crate::git;
use crate::lab::caller::{Caller, RequestState, Station};
use crate::lab::member::{Access, Member, Role, token};
use crate::lab::messages::Query;
use crate::lab::subjects::{ANY, LabId};
use crate::lab::watch::{self, Watch};
use crate::lab::{collect, obstacles, own_requests};
use crate::record::{ExecutionId, Git, Mode, Requester, RunRecord, Status};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::run::live;
use crate::run_plan::RunRequest;
use crate::{host, text};

/// How long history or publishing may spend on fetching results.
const CATCH_UP_TIME: Duration = Duration::from_secs(15);
/// What get_test_envs can spare for stations in full. The names of 200 more still fit beside it.
const STATIONS_BYTES: usize = 2500;
const SHORT_COMMIT: usize = 12;

/// A request for which this server answered `RUNNING`.
#[derive(Clone)]
pub struct Answered {
    target: String,
    mode: Option<Mode>,
    run: LabId,
}

/// A new id for a request to `station`, which is a name or `any`.
pub fn address(station: &str) -> Result<LabId> {
    let station = station.trim();
    if !station.eq_ignore_ascii_case(ANY) {
        Member::new(Role::Station, station)?;
    }
    LabId::new(station).ok_or_else(|| Code::InvalidArgument.because("That is not a station's name."))
}

/// Refuses a batch as a whole if none of its requests could be submitted.
pub fn check_ready(registry: &Registry, station: &str) -> Result<()> {
    let is_for_any = address(station)?.is_for_any();
    Caller::connect(registry)?;
    let began = Instant::now();
    while !is_for_any && let Err(refusal) = stations(registry, Some(station.trim())) {
        if refusal.code != Code::NotFound || began.elapsed() > watch::ARRIVAL_TIME {
            return Err(refusal);
        }
        std::thread::sleep(watch::ARRIVAL_TIME / 20);
    }
    Ok(())
}

pub fn run(
    service: &Service,
    call: &Call,
    registry: &Registry,
    request: RunRequest,
    station: &str,
    patience: Patience,
) -> Result<Value> {
    let asked = admit(service, registry, &request, station)?;
    // A run of the lab outlives the server that asked for it.
    let must_cancel = || call.is_cancelled() && !service.launcher.is_shut_down();
    match submit_and_wait(registry, call, asked.run.clone(), &request, patience, must_cancel)? {
        Waited::Ended(record) => Ok(run_reply::of(&registry.store(), &record)),
        Waited::Running(reply) => {
            locked(&service.answered_remote).extend((reply["status"] == Status::Running.as_str()).then_some(asked));
            Ok(reply)
        }
    }
}

pub fn submit_and_wait(
    registry: &Registry,
    call: &Call,
    run: LabId,
    request: &RunRequest,
    patience: Patience,
    must_cancel: impl Fn() -> bool,
) -> Result<Waited> {
    let mut watch = Watch::submit(registry, run, request)?;
    own_requests::remember(&registry.store(), &watch.run.id);
    let ours = our_code(registry);
    Ok(with_commit_warning(watch.wait(call, patience, must_cancel)?, || ours))
}

pub(super) fn admit(service: &Service, registry: &Registry, request: &RunRequest, station: &str) -> Result<Answered> {
    let mode = request.mode.or_else(|| registry.default_mode(&request.target));
    let asked = Answered { target: request.target.to_lowercase(), mode, run: address(station)? };
    refuse_repeat(service, registry, &asked).map(|()| asked)
}

fn refuse_repeat(service: &Service, registry: &Registry, asked: &Answered) -> Result<()> {
    let is_same = |old: &Answered| (&old.target, old.mode, &old.run.to) == (&asked.target, asked.mode, &asked.run.to);
    let Some(old) = locked(&service.answered_remote).iter().find(|old| is_same(old)).cloned() else { return Ok(()) };
    let goes_on = match Caller::connect(registry)?.state(&old.run)? {
        RequestState::Waiting(order) => !watch::has_expired(&old.run, &order),
        RequestState::Taken { .. } => registry.store().target_of(&old.run.id).is_none(),
        RequestState::Ended { .. } | RequestState::Cancelled | RequestState::Unknown => false,
    };
    if goes_on {
        return Err(Code::AlreadyRunning.because(format!(
            "That request to {} is still going as {}. Call get_run with that execution_id to wait for it, or \
             cancel_run. For a second run at once, name another station.",
            old.run.to, old.run.id
        )));
    }
    locked(&service.answered_remote).retain(|other| other.run != old.run);
    Ok(())
}

/// The run, if it is one of the lab's and not being run from this very checkout.
pub fn elsewhere(registry: &Registry, id: &ExecutionId) -> Option<LabId> {
    LabId::parse(id.as_str()).filter(|_| !live::is_alive(&registry.store(), id))
}

/// Waits for a run of the lab, after cancelling it if `cancel` is set. One that is stored needs no broker.
pub fn wait(registry: &Registry, call: &Call, run: LabId, patience: Patience, cancel: bool) -> Result<Waited> {
    let store = registry.store();
    let waited = match store.target_of(&run.id) {
        Some(target) => Waited::Ended(store.read(&target, &run.id)?.into()),
        None => Watch::new(registry, run).wait(call, patience, || cancel)?,
    };
    Ok(with_commit_warning(waited, || our_code(registry)))
}

/// Whether this is a run of the lab that has not ended. One that has is in the store afterwards.
pub fn goes_on(registry: &Registry, call: &Call, id: &ExecutionId) -> Result<bool> {
    let Some(run) = elsewhere(registry, id) else { return Ok(false) };
    let waited = wait(registry, call, run, Patience::new(call, Some(0.0))?, false)?;
    Ok(matches!(waited, Waited::Running(reply) if reply["status"] == Status::Running.as_str()))
}

/// A page of the log of a run that goes on elsewhere. Nothing once the run is in this store.
pub fn log(registry: &Registry, call: &Call, run: LabId, args: &LogArgs) -> Result<Option<Value>> {
    if registry.store().target_of(&run.id).is_some() {
        return Ok(None);
    }
    let caller = Caller::connect(registry)?;
    let empty = |running: bool| json!({"text": "", "next_cursor": running.then_some("0"), "running": running});
    match caller.state(&run)? {
        RequestState::Waiting(order) => Ok(Some(empty(!watch::has_expired(&run, &order)))),
        RequestState::Cancelled => Ok(Some(empty(false))),
        RequestState::Unknown => Err(watch::forgotten(&run)),
        RequestState::Ended { .. } => wait(registry, call, run, Patience::new(call, Some(0.0))?, false).map(|_| None),
        RequestState::Taken { station } => {
            let question = Query::Log { id: run.id, search: args.search.clone(), cursor: args.cursor.clone() };
            let answer = caller.ask(&station, &question)?;
            let page = answer.unwrap_or_else(|| Err(watch::lost(&station, "its log is out of reach")))?;
            let text = text::printable(page["text"].as_str().unwrap_or_default().as_bytes());
            let mut shown = json!({"station": station});
            run_reply::extend(&mut shown, page);
            shown["text"] = json!(text);
            Ok(Some(shown))
        }
    }
}

/// Where a run has to be repeated, if not here.
pub fn station_of(registry: &Registry, earlier: &RunRecord) -> Option<String> {
    let is_at_the_bench =
        token(&earlier.station) == token(&host::station_name()) && Access::of(registry, Role::Caller).is_err();
    (earlier.test_request == Requester::Lab && !is_at_the_bench).then(|| earlier.station.clone())
}

/// Only the reply has it: the stored result is the same for every caller.
fn with_commit_warning(mut waited: Waited, ours: impl FnOnce() -> Git) -> Waited {
    if let Waited::Ended(record) = &mut waited
        && let Some(warning) = difference(&record.station, &record.git, &ours())
    {
        record.warnings.insert(0, warning);
    }
    waited
}

fn our_code(registry: &Registry) -> Git {
    git::snapshot(&registry.store(), &generated_globs(registry))
}

/// Why the code that `station` tested may not be the caller's.
fn difference(station: &str, theirs: &Git, ours: &Git) -> Option<String> {
    let shown = |git: &Git| git.commit.as_deref().map_or("no known commit".into(), short);
    let is_same_code = ours.fingerprint.is_some() && ours.fingerprint == theirs.fingerprint;
    let doubt = "The result may not hold for your code.";
    if theirs.commit != ours.commit {
        Some(format!("{station} ran its own checkout, at {}, and yours is at {}. {doubt}", shown(theirs), shown(ours)))
    } else if is_same_code {
        None
    } else if ours.commit.is_none() {
        Some(format!("{station} ran its own checkout, and neither its commit nor yours is known. {doubt}"))
    } else if ours.dirty == Some(true) {
        let own = if theirs.dirty == Some(true) { ", with changes of its own" } else { "" };
        Some(format!("Your uncommitted changes were not tested: {station} ran its checkout of your commit{own}."))
    } else {
        (theirs.dirty == Some(true))
            .then(|| format!("{station} is at your commit, but its checkout has uncommitted changes."))
    }
}

fn short(commit: &str) -> String {
    commit.chars().take(SHORT_COMMIT).collect()
}

/// `lab sync`
pub fn sync(registry: &Registry) -> Result<collect::Collected> {
    collect::all(&Caller::connect(registry)?, registry, None)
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

pub fn add_warnings(reply: &mut Value, warnings: Vec<String>) {
    if let Some(list) = reply["warnings"].as_array_mut() {
        list.extend(warnings.into_iter().map(Value::from));
    }
}

/// What get_test_envs says of the lab: every station, or `only` one with its targets.
pub fn overview(registry: &Registry, only: Option<&str>) -> Result<Value> {
    let mut all = stations(registry, only)?;
    if only.is_some() {
        return Ok(json!({"stations": budget::shrink(all.into(), 2 * STATIONS_BYTES)}));
    }
    let shown = budget::take(all.iter().cloned(), STATIONS_BYTES);
    let rest = all.split_off(shown.len());
    let mut overview = json!({"stations": shown});
    if !rest.is_empty() {
        let named = |state: &str| {
            let names = rest.iter().filter(|one| one["state"] == state).filter_map(|one| one["name"].as_str());
            names.collect::<Vec<_>>().join(" ")
        };
        let more = "Call get_test_envs with `station` for one of these in full.";
        overview["more_stations"] =
            json!({"lost": named("lost"), "busy": named("busy"), "free": named("free"), "more": more});
    }
    Ok(overview)
}

pub fn stations(registry: &Registry, only: Option<&str>) -> Result<Vec<Value>> {
    let caller = Caller::connect(registry)?;
    let mut announced = caller.announcements()?;
    if let Some(name) = only {
        let place = announced.iter().position(|station| token(&station.name) == token(name));
        let place = place.ok_or_else(|| obstacles::unknown_station(name, &announced))?;
        announced = vec![announced.swap_remove(place)];
    }
    Ok(caller.with_status(announced)?.into_iter().map(|station| describe(station, only.is_some())).collect())
}

fn describe(Station { announced, status }: Station, in_full: bool) -> Value {
    let mut shown = json!({
        "name": announced.name,
        "state": status.as_ref().map_or("lost", |status| if status.is_free { "free" } else { "busy" }),
        "commit": announced.commit.as_deref().map(short),
        "pytest_hil_allow": announced.pytest_hil_allow,
        "equipment": status.as_ref().map_or(&announced.equipment, |status| &status.equipment),
        "running": status.as_ref().map(|status| &status.running),
    });
    if let Some(problem) = &announced.problem {
        shown["problem"] = json!(text::head(problem, 300));
    }
    if in_full {
        let targets = announced.targets.iter().map(|offer| json!({"name": offer.name, "fixture_modes": offer.modes}));
        let more = json!({"os": announced.os, "version": announced.version, "targets": targets.collect::<Vec<_>>()});
        run_reply::extend(&mut shown, more);
    }
    shown
}
