//! Follows one request of the lab to its end, across breaks of the connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use chrono::Utc;
use serde_json::{Value, json};

use super::caller::{Caller, RequestState};
use super::link::Subscription;
use super::messages::{self, Claim, Ended, Query, Submission};
use super::subjects::{self, LabId};
use super::{collect, obstacles};
use crate::record::fold::Progress;
use crate::record::{Outcome, Status};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::Registry;
use crate::run_plan::RunRequest;
use crate::service::waiting::{POLL, Patience, Waited};
use crate::service::{Call, run_reply};

/// The end of a run wakes its watcher at once. This is for everything else.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Each question makes the station read the run's journal, so it is asked only this often unless a reply is due.
const ASK_FOR_PROGRESS_EVERY: Duration = Duration::from_secs(1);
const ASK_EVERY: Duration = Duration::from_secs(5);
/// Time for a station that was started a moment ago to announce itself.
pub const ARRIVAL_TIME: Duration = Duration::from_secs(2);
/// Time for stations to reconnect to a restarted broker and report what they run.
const RETURN_TIME: Duration = Duration::from_secs(8);

pub struct Watch {
    registry: Registry,
    pub run: LabId,
    connection: Option<(Caller, Subscription)>,
    has_ended: Arc<AtomicBool>,
    order: Option<Submission>,
    /// Set until it is clear that some station could run what this watcher submitted.
    unchecked_since: Option<Instant>,
    unknown_since: Option<Instant>,
    /// Set while the station's last answer is fresh enough.
    asked_at: Option<Instant>,
    /// The keys of a `RUNNING` reply that say how things stand. Null until the broker has been seen to know the run.
    standing: Value,
}

impl Watch {
    pub fn new(registry: &Registry, run: LabId) -> Self {
        Self {
            registry: registry.clone(),
            run,
            connection: None,
            has_ended: Arc::default(),
            order: None,
            unchecked_since: None,
            unknown_since: None,
            asked_at: None,
            standing: Value::Null,
        }
    }

    pub fn submit(registry: &Registry, run: LabId, request: &RunRequest) -> Result<Self> {
        let mut watch = Self::new(registry, run);
        let caller = watch.connect()?;
        let queue_seconds = registry.file.lab.as_ref().map_or(0, |lab| lab.queue_seconds);
        let order = Submission { request: json!(request), queue_seconds };
        caller.submit(&watch.run, &order)?;
        (watch.order, watch.unchecked_since) = (Some(order), Some(Instant::now()));
        watch.standing = json!({"outcome": Outcome::Queued, "station": watch.run.to});
        Ok(watch)
    }

    /// Once `must_cancel` says so, stops the run and waits for that, whatever `patience` is left.
    pub fn wait(&mut self, call: &Call, patience: Patience, must_cancel: impl Fn() -> bool) -> Result<Waited> {
        let gives_up = || patience.is_spent() || call.is_cancelled();
        if self.unchecked_since.is_some() {
            self.pause(|| gives_up() || must_cancel());
        }
        loop {
            let (cancel, is_last) = (must_cancel(), gives_up());
            let every = if call.on_progress.is_some() { ASK_FOR_PROGRESS_EVERY } else { ASK_EVERY };
            self.asked_at.take_if(|when| cancel || is_last || when.elapsed() >= every);
            let looked = self.connect().and_then(|caller| self.look(&caller, cancel));
            let is_cut_off = self.connection.as_ref().is_none_or(|(caller, _)| caller.link.is_broken());
            match looked {
                Ok(Some(waited)) => return Ok(waited),
                Ok(None) => {}
                Err(cause) if is_cut_off && !cancel && !self.standing.is_null() => {
                    (self.unchecked_since, self.unknown_since) = (None, None);
                    let news = json!({"activity": "waiting for the lab's broker", "warnings": [cause.message]});
                    run_reply::extend(&mut self.standing, news);
                }
                Err(refusal) => return Err(refusal),
            }
            let reply = self.reply(Status::Running);
            call.on_progress.iter().for_each(|listener| listener(&self.run.id, &progress_in(&reply)));
            if is_last && !cancel && self.unchecked_since.is_none() {
                return Ok(Waited::Running(reply));
            }
            self.pause(|| (!is_last && gives_up()) || (!cancel && must_cancel()));
        }
    }

    fn pause(&self, is_over: impl Fn() -> bool) {
        let began = Instant::now();
        while began.elapsed() < LOOK_EVERY && !self.has_ended.swap(false, Ordering::SeqCst) && !is_over() {
            thread::park_timeout(POLL);
        }
    }

    fn connect(&mut self) -> Result<Caller> {
        self.connection.take_if(|(caller, _)| caller.link.is_broken());
        if let Some((caller, _)) = &self.connection {
            return Ok(caller.clone());
        }
        let (caller, has_ended, waiter) = (Caller::connect(&self.registry)?, self.has_ended.clone(), thread::current());
        let ended = subjects::stored(&subjects::ended(self.run.reporter(), self.run.id.as_str()));
        let subscription = caller.link.subscribe(ended, move |_| {
            has_ended.store(true, Ordering::SeqCst);
            waiter.unpark();
        })?;
        self.connection = Some((caller.clone(), subscription));
        Ok(caller)
    }

    /// The final reply, if there is one yet.
    fn look(&mut self, caller: &Caller, cancel: bool) -> Result<Option<Waited>> {
        let state = caller.state(&self.run)?;
        if !matches!(state, RequestState::Waiting(_)) {
            self.unchecked_since = None;
        }
        if !matches!(state, RequestState::Unknown) {
            self.unknown_since = None;
        }
        match state {
            RequestState::Ended { ended: Ended::Refused(refusal), .. } => return Err(refusal),
            RequestState::Ended { station, ended: Ended::Finished(parcel) } => {
                let record = collect::one(&caller.link, &self.registry, &station, &self.run, &parcel)?;
                return Ok(Some(Waited::Ended(record.into())));
            }
            RequestState::Cancelled => {
                self.recall_order(caller)?;
                let next = "It was cancelled before any station took it, so nothing ran and there is no result file.";
                self.standing = json!({"outcome": Outcome::Cancelled, "station": self.run.to, "next": next});
                return Ok(Some(Waited::Running(self.reply(Status::Error))));
            }
            RequestState::Waiting(order) => {
                if let Some(claim) = self.look_at_queue(caller, order, cancel)? {
                    caller.withdraw(&self.run, &claim)?;
                    return self.look(caller, cancel);
                }
            }
            RequestState::Taken { .. } if self.asked_at.is_some() => {}
            RequestState::Taken { station } => return self.look_at_station(caller, &station, cancel),
            RequestState::Unknown => {
                let since = *self.unknown_since.get_or_insert_with(Instant::now);
                if self.standing.is_null() || since.elapsed() > RETURN_TIME {
                    return Err(forgotten(&self.run));
                }
            }
        }
        Ok(None)
    }

    /// The claim with which to withdraw the request, if it should be.
    fn look_at_queue(&mut self, caller: &Caller, order: Submission, cancel: bool) -> Result<Option<Claim>> {
        let (order, to) = (self.order.insert(order), &self.run.to);
        if cancel {
            return Ok(Some(Claim::Cancelled {}));
        }
        if has_expired(&self.run, order) {
            return Ok(Some(Claim::Withdrawn(messages::expired(order.queue_seconds))));
        }
        if let Some(since) = self.unchecked_since {
            match obstacles::obstacle(caller, &self.run, order)? {
                Some(refusal) if since.elapsed() > ARRIVAL_TIME => return Ok(Some(Claim::Withdrawn(refusal))),
                Some(_) => {}
                None => self.unchecked_since = None,
            }
        }
        if self.run.is_for_any() {
            self.standing =
                json!({"outcome": Outcome::Queued, "station": to, "activity": "waiting for a free station"});
        } else if self.asked_at.is_none() {
            self.asked_at = Some(Instant::now());
            let state = if caller.ask(to, &Query::Status {})?.is_some() { "busy" } else { "lost" };
            let activity = format!("waiting for {to}, which is {state}");
            self.standing =
                json!({"outcome": Outcome::Queued, "station": to, "station_state": state, "activity": activity});
        }
        Ok(None)
    }

    fn look_at_station(&mut self, caller: &Caller, station: &str, cancel: bool) -> Result<Option<Waited>> {
        self.recall_order(caller)?;
        self.asked_at = Some(Instant::now());
        let id = self.run.id.clone();
        let answer = caller.ask(station, &if cancel { Query::Cancel { id } } else { Query::Progress { id } })?;
        self.standing = json!({"outcome": Outcome::Running, "station": station, "station_state": "busy"});
        match answer {
            Some(Ok(Value::Object(mut said))) => {
                // The verdict comes only with the result, and the station's paths mean nothing here.
                said.retain(|key, _| !["execution_id", "status", "station", "reports"].contains(&key.as_str()));
                run_reply::extend(&mut self.standing, said.into());
            }
            Some(Ok(_)) => self.standing["activity"] = json!(if cancel { "stopping" } else { "sending the result" }),
            // It may have ended since the last look.
            _ if matches!(caller.state(&self.run)?, RequestState::Ended { .. }) => return self.look(caller, cancel),
            Some(Err(refusal)) => return Err(refusal),
            None if cancel => return Err(lost(station, "the run was not cancelled")),
            None => {
                let activity = format!(
                    "{station} is lost. The run is not started elsewhere; its result arrives when {station} is back."
                );
                run_reply::extend(&mut self.standing, json!({"station_state": "lost", "activity": activity}));
            }
        }
        Ok(None)
    }

    fn recall_order(&mut self, caller: &Caller) -> Result<()> {
        if self.order.is_none() {
            self.order = caller.order(&self.run)?;
        }
        Ok(())
    }

    fn reply(&self, status: Status) -> Value {
        let asked = self.order.as_ref().map_or(&Value::Null, |order| &order.request);
        let mut reply = json!({
            "execution_id": self.run.id,
            "test_type": asked["test_type"],
            "test_id": asked["target"],
            "fixture_mode": asked["mode"],
            "kind": asked["kind"],
            "status": status,
            "next": "Call get_run with this execution_id to wait for the verdict. cancel_run stops it.",
        });
        run_reply::extend(&mut reply, self.standing.clone());
        reply
    }
}

/// By this machine's clock. If that is wrong the request is only withdrawn early or late: stations go by the broker's.
pub fn has_expired(run: &LabId, order: &Submission) -> bool {
    run.id.time().is_some_and(|asked| (Utc::now() - asked).as_seconds_f64() > order.queue_seconds as f64)
}

pub fn lost(station: &str, consequence: &str) -> Refusal {
    Code::Unavailable.because(format!(
        "{station} does not answer, so {consequence}. Try again when get_test_envs no longer shows it as lost, \
         or go to the bench."
    ))
}

pub fn forgotten(run: &LabId) -> Refusal {
    Code::NotFound.because(format!(
        "The lab's broker does not know {}. A restart of the broker forgets waiting requests, and they never start. \
         If a station had started it, get_run finds it once that station is back: look for lost ones in \
         get_test_envs before submitting it again.",
        run.id
    ))
}

pub fn progress_in(reply: &Value) -> Progress {
    let count = |key: &str| reply["progress"][key].as_u64().unwrap_or(0);
    let text = |key: &str| reply[key].as_str().map(str::to_owned);
    Progress { done: count("done"), total: count("total"), running: text("running"), activity: text("activity") }
}
