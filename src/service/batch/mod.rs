//! `run_test_all`: many runs, fed to the queue a few at a time and answered as one.

mod driver;
mod follow;
mod reply;
mod roll;

use std::collections::{HashSet, VecDeque};
use std::thread;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use self::follow::{cancel, wait};
use self::roll::{Member, State, Writer};
pub use self::roll::{Roll, driven_ids};
use super::runs::{self, RunArgs};
use super::waiting::Patience;
use super::{Call, Service, locked, remote};
use crate::lab::member::token;
use crate::record::{ExecutionId, Mode, ModeChoice, Status, TestType};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::{ALL_SCOPES, Registry};
use crate::run_plan::RunRequest;

/// A batch for which this server answered `RUNNING`.
pub struct Answered {
    id: ExecutionId,
    station: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct AllArgs {
    /// Default: every TEST ID
    pub pytest_test_id: Option<String>,
    pub fixture_mode: Option<ModeChoice>,
    /// Default: all
    pub unittest_scope: Option<String>,
    #[serde(flatten)]
    pub run: RunArgs,
}

pub fn run_test_all(service: &Service, call: &Call, args: AllArgs) -> Result<Value> {
    let (registry, patience) = (service.registry()?, Patience::new(call, args.run.wait_seconds)?);
    let mut targets = match &args.pytest_test_id {
        Some(name) => vec![registry.lookup(name, Some(TestType::TestId))?],
        None => registry.targets_of(TestType::TestId).map(|target| target.key()).collect(),
    };
    let scope = args.unittest_scope.as_deref().unwrap_or(ALL_SCOPES);
    if !registry.file.unittest.is_empty() || !scope.eq_ignore_ascii_case(ALL_SCOPES) {
        targets.push(registry.lookup(scope, Some(TestType::Scope))?);
    }
    if args.run.timeout_seconds == Some(0) {
        return Err(Code::InvalidArgument.because("timeout_seconds must be at least 1."));
    }
    if let Some(station) = &args.run.station {
        remote::check_ready(&registry, station)?;
    }
    let (store, station) = (registry.store(), args.run.station.as_deref());
    let requests = targets.iter().map(|target| {
        let mode = args.fixture_mode.and_then(ModeChoice::explicit).filter(|_| target.test_type == TestType::TestId);
        RunRequest::full(&target.name, Some(target.test_type), mode, args.run.options())
    });
    let requests: Vec<_> = requests.collect();
    refuse_repeat(service, &registry, station, &requests)?;

    let (mut members, mut plans, mut sent) = (Vec::new(), VecDeque::new(), Vec::new());
    for (position, (target, request)) in targets.into_iter().zip(requests).enumerate() {
        let mut mode = request.mode;
        let admitted = match station {
            Some(station) => {
                remote::admit(service, &registry, &request, station).map(|_| sent.push((position, request)))
            }
            None => runs::admit(service, &registry, request).map(|plan| {
                mode = Some(plan.mode());
                plans.push_back((position, plan));
            }),
        };
        members.push(Member { target, mode, state: admitted.map_or_else(State::Refused, |()| State::Pending) });
    }
    let writer = Writer::create(&store, &members)?;
    let mut batch = Roll::open(&store, &writer.id).ok_or_else(|| Refusal::storage(&store.dir(), "it is unreadable"))?;
    if let Some(station) = args.run.station.clone() {
        let registry = registry.clone();
        thread::spawn(move || driver::drive_on(&station, &registry, writer, sent));
    } else {
        let driver = driver::Local::start(writer, store, service.launcher.clone(), plans);
        thread::spawn(move || driver.drive());
    }

    wait(&registry, &mut batch, call, patience)?;
    if call.is_cancelled() && !service.launcher.is_shut_down() {
        cancel(&registry, &mut batch)?;
    }
    if batch.status() == Status::Running {
        locked(&service.answered_batches).push(Answered { id: batch.id.clone(), station: station.map(token) });
    }
    Ok(batch.reply(0))
}

/// Refuses `requests` if a batch for which this server answered `RUNNING` has yet to finish one of them.
pub(super) fn refuse_repeat(
    service: &Service,
    registry: &Registry,
    station: Option<&str>,
    requests: &[RunRequest],
) -> Result<()> {
    let mut answered = locked(&service.answered_batches);
    if answered.is_empty() {
        return Ok(());
    }
    let (store, station) = (registry.store(), station.map(token));
    let driven = driven_ids(&store);
    answered.retain(|batch| driven.contains(&batch.id));
    let key = |name: &str, mode: Option<Mode>| (name.to_lowercase(), mode.or_else(|| registry.default_mode(name)));
    let asked: HashSet<_> = requests.iter().map(|request| key(&request.target, request.mode)).collect();
    let batches = answered.iter().filter(|batch| batch.station == station);
    for batch in batches.filter_map(|batch| Roll::open(&store, &batch.id)) {
        let mut unfinished = batch.members.iter().filter(|member| member.status() == Status::Running);
        if let Some(member) = unfinished.find(|member| asked.contains(&key(&member.target.name, member.mode))) {
            let run = if let State::Accepted(id) = &member.state { format!(", as {id}") } else { String::new() };
            return Err(Code::AlreadyRunning.because(format!(
                "{} is still to finish in the batch {}{run}. Call get_run with that execution_id to wait for it, or \
                 cancel_run.",
                member.target.name, batch.id
            )));
        }
    }
    Ok(())
}
