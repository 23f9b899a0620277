//! Waits for a run to end, with progress on the way.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Call, run_reply};
use crate::record::fold::Progress;
use crate::record::{ExecutionId, RunRecord};
use crate::refusal::{Code, Result};
use crate::run::Handle;
use crate::run::live::{self, Follower};
use crate::store::Store;

pub const POLL: Duration = Duration::from_millis(25);
const MAX_WAIT_SECONDS: f64 = 86_400.0;

/// How long a call may still wait.
#[derive(Clone, Copy)]
pub struct Patience(Option<Instant>);

impl Patience {
    pub const ENDLESS: Self = Self(None);

    pub fn new(call: &Call, wait_seconds: Option<f64>) -> Result<Self> {
        let wait = match wait_seconds {
            None => call.default_wait,
            Some(seconds) if seconds >= 0.0 => Duration::from_secs_f64(seconds.min(MAX_WAIT_SECONDS)),
            Some(_) => {
                return Err(
                    Code::InvalidArgument.because("wait_seconds cannot be negative. Use 0 to get an answer at once.")
                );
            }
        };
        Ok(Self(Instant::now().checked_add(wait).into_iter().chain(call.deadline).min()))
    }

    pub fn is_spent(self) -> bool {
        self.0.is_some_and(|end| Instant::now() >= end)
    }
}

pub enum Waited {
    Ended(Box<RunRecord>),
    /// The `RUNNING` reply.
    Running(Value),
}

/// Tells a call's listener what has changed in a run.
pub struct Reporter {
    id: ExecutionId,
    follower: Option<Follower>,
    told: Option<Progress>,
}

impl Reporter {
    pub fn new(id: &ExecutionId) -> Self {
        Self { id: id.clone(), follower: None, told: None }
    }

    pub fn id(&self) -> &ExecutionId {
        &self.id
    }

    pub fn report(&mut self, store: &Store, call: &Call) {
        if call.on_progress.is_some()
            && let Some(progress) = self.follow(store).map(|follower| follower.fold.progress())
        {
            self.tell(call, progress);
        }
    }

    pub fn tell(&mut self, call: &Call, progress: Progress) {
        if let Some(listener) = call.on_progress.as_ref().filter(|_| self.told.as_ref() != Some(&progress)) {
            listener(&self.id, &progress);
            self.told = Some(progress);
        }
    }

    fn follow(&mut self, store: &Store) -> Option<&Follower> {
        match &mut self.follower {
            Some(follower) => follower.catch_up(),
            None => self.follower = Follower::open(store, &self.id),
        }
        self.follower.as_ref()
    }

    fn running(&mut self, store: &Store) -> Option<Waited> {
        self.follow(store).map(|follower| Waited::Running(run_reply::running(store, &follower.fold)))
    }
}

/// For the call that started the run. `must_cancel` says whether the caller has given up on it.
pub fn for_own(
    store: &Store,
    call: &Call,
    run: &Handle,
    patience: Patience,
    must_cancel: impl Fn() -> bool,
) -> Result<Waited> {
    let (mut reporter, mut is_cancelled) = (Reporter::new(run.id()), false);
    loop {
        if let Some(record) =
            run.wait(if patience.is_spent() && !is_cancelled { Duration::from_millis(1) } else { POLL })
        {
            return record.map(|record| Waited::Ended(Box::new(record)));
        }
        if !is_cancelled && must_cancel() {
            live::cancel(store, run.id())?;
            is_cancelled = true;
        }
        reporter.report(store, call);
        if let Some(running) = (patience.is_spent() && !is_cancelled).then(|| reporter.running(store)).flatten() {
            return Ok(running);
        }
    }
}

/// For any run of the project, live or stored. Giving up on the call leaves the run alone.
pub fn for_any(store: &Store, call: &Call, id: &ExecutionId, patience: Patience) -> Result<Waited> {
    let mut reporter = Reporter::new(id);
    while live::is_alive(store, id) {
        reporter.report(store, call);
        if let Some(running) = (patience.is_spent() || call.is_cancelled()).then(|| reporter.running(store)).flatten() {
            return Ok(running);
        }
        thread::sleep(POLL);
    }
    let unstored = live::await_result(store, id);
    let found = store.find(id).map_err(|missing| unstored.map_or(missing, |cause| Code::StorageError.because(cause)));
    found.map(|record| Waited::Ended(Box::new(record)))
}
