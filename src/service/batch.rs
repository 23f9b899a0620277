//! `run_test_all`: many runs, fed to the queue a few at a time and answered as one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::runs::{self, RunArgs};
use super::waiting::{POLL, Patience, Reporter, Waited};
use super::{Call, Service, budget, locked, remote, run_reply};
use crate::plan::{Request, RunPlan};
use crate::record::{ExecutionId, Mode, ModeChoice, Outcome, Status, TargetKey, TestType};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::{ALL_SCOPES, Registry};
use crate::run::{Handle, Launcher, live};
use crate::store::Store;
use crate::text;

/// How many of a batch's runs are in the project's queue at once, which leaves room for other callers.
const WINDOW: usize = 16;
/// How many batches a server remembers. Their runs are stored like any other.
const REMEMBERED: usize = 20;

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

pub struct Batch {
    id: String,
    store: Store,
    members: Mutex<Vec<Member>>,
    is_cancelled: AtomicBool,
}

struct Member {
    target: TargetKey,
    mode: Option<Mode>,
    state: State,
}

enum State {
    Pending,
    Accepted(ExecutionId),
    Ended(Status, Value),
    Refused(Refusal),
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
    let id = format!("{}-all", ExecutionId::after(None));
    let batch =
        Arc::new(Batch { id, store: registry.store(), members: Mutex::new(members), is_cancelled: false.into() });
    {
        let mut batches = locked(&service.batches);
        if let Some(oldest) = batches.iter().position(|batch| batch.has_ended()).filter(|_| batches.len() >= REMEMBERED)
        {
            batches.remove(oldest);
        }
        batches.push(batch.clone());
    }
    // The first runs are accepted before any answer, so that a `RUNNING` reply has their ids.
    let (launcher, mut accepted) = (service.launcher.clone(), VecDeque::new());
    batch.fill_window(&launcher, &mut plans, &mut accepted);
    let driven = batch.clone();
    thread::spawn(move || match args.run.station {
        Some(station) => driven.drive_on(&station, &registry, requests),
        None => driven.drive(&launcher, plans, accepted),
    });

    batch.wait(call, patience);
    if call.is_cancelled() && !service.launcher.is_shut_down() {
        batch.cancel()?;
    }
    for member in locked(&batch.members).iter() {
        if let (State::Accepted(id), Some(mode)) = (&member.state, member.mode) {
            locked(&service.answered_running).push((member.target.clone(), mode, id.clone()));
        }
    }
    Ok(batch.reply(0))
}

pub fn find(service: &Service, id: &str) -> Option<Arc<Batch>> {
    locked(&service.batches).iter().find(|batch| batch.id == id).cloned()
}

impl Batch {
    pub fn wait(&self, call: &Call, patience: Patience) {
        let mut reporter: Option<Reporter> = None;
        while !self.has_ended() && !patience.is_spent() && !call.is_cancelled() {
            if let Some(id) = self.accepted().first() {
                reporter.take_if(|reporter| reporter.id() != id);
                reporter.get_or_insert_with(|| Reporter::new(id)).report(&self.store, call);
            }
            thread::sleep(POLL);
        }
    }

    /// Returns once every run has stopped.
    pub fn cancel(&self) -> Result<()> {
        self.is_cancelled.store(true, Ordering::Relaxed);
        while !self.has_ended() {
            // The last first, so that none starts in the gap that an earlier one leaves.
            self.accepted().iter().rev().try_for_each(|id| live::cancel(&self.store, id))?;
            thread::sleep(POLL);
        }
        Ok(())
    }

    pub fn reply(&self, offset: usize) -> Value {
        let members = locked(&self.members);
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for member in members.iter() {
            *counts.entry(if member.is_refused() { "refused" } else { member.status().as_str() }).or_default() += 1;
        }
        let status = members.iter().map(Member::status).max().unwrap_or(Status::Skip);
        let mut reply = json!({"execution_id": self.id, "status": status, "counts": counts, "pytest": [], "unittest": [], "refused": []});
        let page = budget::take(members.iter().skip(offset).map(Member::entry), budget::LIMIT - 1400);
        let shown = offset + page.len();
        for (member, entry) in members.iter().skip(offset).zip(page) {
            let list = if member.is_refused() { "refused" } else { member.target.test_type.as_str() };
            reply[list].as_array_mut().into_iter().for_each(|list| list.push(entry.clone()));
        }
        reply["next"] = json!(match status {
            Status::Running => "Call get_run with this execution_id to wait for all of them; cancel_run stops them.",
            _ if members.is_empty() => "The registry has no targets. Add some, or run `test-envs init`.",
            Status::Pass => "",
            _ => "get_run with a run's execution_id shows its failures. `refused` says what did not start, and why.",
        });
        if shown < members.len() {
            let unseen =
                members.iter().skip(shown).filter(|member| matches!(member.status(), Status::Fail | Status::Error));
            let unseen = budget::take(unseen.map(|member| json!(member.target.name)), 600);
            let more = format!(
                "{} more: call get_run with this execution_id and next_cursor as `cursor`.",
                members.len() - shown
            );
            run_reply::extend(
                &mut reply,
                json!({"failing_later": unseen, "next_cursor": shown.to_string(), "more": more}),
            );
        }
        reply
    }

    fn has_ended(&self) -> bool {
        locked(&self.members).iter().all(|member| member.status() != Status::Running)
    }

    fn accepted(&self) -> Vec<ExecutionId> {
        let members = locked(&self.members);
        members
            .iter()
            .filter_map(|member| if let State::Accepted(id) = &member.state { Some(id.clone()) } else { None })
            .collect()
    }

    fn drive(
        &self,
        launcher: &Launcher,
        mut plans: VecDeque<(usize, RunPlan)>,
        mut accepted: VecDeque<(usize, Handle)>,
    ) {
        while !plans.is_empty() || !accepted.is_empty() {
            if let Some((position, run)) = accepted.front()
                && let Some(ending) = run.wait(POLL)
            {
                let member = &mut locked(&self.members)[*position];
                member.state = match ending {
                    Ok(record) => State::Ended(record.status, run_reply::short(&record)),
                    Err(refusal) => member.ended_without_result(Outcome::EnvironmentError, &refusal.message),
                };
                accepted.pop_front();
            }
            self.fill_window(launcher, &mut plans, &mut accepted);
        }
    }

    /// One at a time, since requests that wait behind each other would expire.
    fn drive_on(&self, station: &str, registry: &Registry, requests: Vec<Request>) {
        let is_cancelled = || self.is_cancelled.load(Ordering::Relaxed);
        for (position, request) in requests.iter().enumerate() {
            let waited = (!is_cancelled()).then(|| {
                let run = remote::address(station)?;
                locked(&self.members)[position].state = State::Accepted(run.id.clone());
                remote::submit_and_wait(registry, &Call::default(), run, request, Patience::ENDLESS, is_cancelled)
            });
            let member = &mut locked(&self.members)[position];
            member.state = match waited {
                Some(Ok(Waited::Ended(record))) => State::Ended(record.status, run_reply::short(&record)),
                // It may have started, so it cannot count as a mere refusal.
                Some(Err(refusal)) if matches!(refusal.code, Code::Unavailable | Code::NotFound) => {
                    member.ended_without_result(Outcome::EnvironmentError, &text::head(&refusal.message, 240))
                }
                Some(Err(refusal)) => State::Refused(refusal),
                None | Some(Ok(Waited::Running(_))) => {
                    member.ended_without_result(Outcome::Cancelled, "It was cancelled before it started.")
                }
            };
        }
    }

    fn fill_window(
        &self,
        launcher: &Launcher,
        plans: &mut VecDeque<(usize, RunPlan)>,
        accepted: &mut VecDeque<(usize, Handle)>,
    ) {
        while accepted.len() < WINDOW
            && let Some((position, plan)) = plans.pop_front()
        {
            let started = (!self.is_cancelled.load(Ordering::Relaxed)).then(|| launcher.start(plan.clone(), None));
            let member = &mut locked(&self.members)[position];
            member.state = match started {
                None => member.ended_without_result(Outcome::Cancelled, "It was cancelled before it was queued."),
                Some(Ok(run)) => {
                    let state = State::Accepted(run.id().clone());
                    accepted.push_back((position, run));
                    state
                }
                Some(Err(refusal)) if refusal.code == Code::Busy && !accepted.is_empty() => {
                    return plans.push_front((position, plan));
                }
                Some(Err(refusal)) => State::Refused(refusal),
            };
        }
    }
}

impl Member {
    fn status(&self) -> Status {
        match self.state {
            State::Pending | State::Accepted(_) => Status::Running,
            State::Ended(status, _) => status,
            State::Refused(Refusal { code: Code::StorageError, .. }) => Status::Error,
            State::Refused(_) => Status::Skip,
        }
    }

    fn is_refused(&self) -> bool {
        matches!(self.state, State::Refused(_))
    }

    fn entry(&self) -> Value {
        let test_id = &self.target.name;
        match &self.state {
            State::Pending => json!({"test_id": test_id, "status": Status::Running, "outcome": Outcome::Queued}),
            State::Accepted(id) => {
                json!({"execution_id": id, "test_id": test_id, "fixture_mode": self.mode, "status": Status::Running})
            }
            State::Ended(_, short) => short.clone(),
            State::Refused(refusal) => {
                json!({"test_id": test_id, "code": refusal.code, "message": text::head(&refusal.message, 240)})
            }
        }
    }

    fn ended_without_result(&self, outcome: Outcome, message: &str) -> State {
        let entry =
            json!({"test_id": self.target.name, "status": outcome.status(), "outcome": outcome, "message": message});
        State::Ended(outcome.status(), entry)
    }
}
