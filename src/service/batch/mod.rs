//! `run_test_all`: many runs, fed to the queue a few at a time and answered as one.

mod driver;
mod reply;
mod roll;

use std::collections::VecDeque;
use std::thread;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use self::roll::Roll;
use self::roll::{Member, State, Writer};
use super::runs::{self, RunArgs};
use super::waiting::{POLL, Patience, Reporter};
use super::{Call, Service, locked, remote};
use crate::plan::Request;
use crate::record::{ModeChoice, Status, TestType};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::ALL_SCOPES;
use crate::store::Store;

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
        Some(name) => vec![registry.lookup(name, Some(TestType::Pytest))?],
        None => registry.targets_of(TestType::Pytest).map(|target| target.key()).collect(),
    };
    let scope = args.unittest_scope.as_deref().unwrap_or(ALL_SCOPES);
    if !registry.file.unittest.is_empty() || !scope.eq_ignore_ascii_case(ALL_SCOPES) {
        targets.push(registry.lookup(scope, Some(TestType::Unittest))?);
    }
    if args.run.timeout_seconds == Some(0) {
        return Err(Code::InvalidArgument.because("timeout_seconds must be at least 1."));
    }
    if let Some(station) = &args.run.station {
        remote::check_ready(&registry, station)?;
    }
    let (mut members, mut plans, mut requests) = (Vec::new(), VecDeque::new(), Vec::new());
    for target in targets {
        let mode = args.fixture_mode.and_then(ModeChoice::explicit).filter(|_| target.test_type == TestType::Pytest);
        let request = Request::full(&target.name, Some(target.test_type), mode, args.run.options());
        if args.run.station.is_some() {
            members.push(Member { target, mode, state: State::Pending });
            requests.push(request);
            continue;
        }
        match runs::admit(service, &registry, request) {
            Ok(plan) => {
                members.push(Member { target, mode: Some(plan.mode()), state: State::Pending });
                plans.push_back((members.len() - 1, plan));
            }
            Err(refusal) => members.push(Member { target, mode, state: State::Refused(refusal) }),
        }
    }
    let store = registry.store();
    let writer = Writer::create(&store, &members)?;
    let mut batch = Roll::open(&store, &writer.id).ok_or_else(|| Refusal::storage(&store.dir(), "it is unreadable"))?;
    if let Some(station) = args.run.station {
        thread::spawn(move || driver::drive_on(&station, &registry, writer, &requests));
    } else {
        let driver = driver::Local::start(writer, service.launcher.clone(), plans);
        thread::spawn(move || driver.drive());
    }

    wait(&store, &mut batch, call, patience);
    if call.is_cancelled() && !service.launcher.is_shut_down() {
        cancel(&mut batch)?;
    }
    let going = batch.accepted().filter_map(|(member, id)| Some((member.target.clone(), member.mode?, id.clone())));
    locked(&service.answered_running).extend(going);
    Ok(batch.reply(0))
}

pub fn wait(store: &Store, batch: &mut Roll, call: &Call, patience: Patience) {
    let mut reporter: Option<Reporter> = None;
    while goes_on(batch) && !patience.is_spent() && !call.is_cancelled() {
        if let Some((_, id)) = batch.accepted().next() {
            reporter.take_if(|reporter| reporter.id() != id);
            reporter.get_or_insert_with(|| Reporter::new(id)).report(store, call);
        }
        thread::sleep(POLL);
    }
}

/// Returns once every run has stopped.
pub fn cancel(batch: &mut Roll) -> Result<()> {
    while goes_on(batch) {
        batch.cancel()?;
        thread::sleep(POLL);
    }
    Ok(())
}

fn goes_on(batch: &mut Roll) -> bool {
    batch.catch_up();
    batch.status() == Status::Running
}
