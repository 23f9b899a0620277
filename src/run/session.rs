//! The supervisor's state for one run, with its one owner: threads only read pipes and send messages here.

use std::collections::HashSet;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::child::Child;
use super::clock::Clock;
use super::live::Journal;
use super::provenance::Unrecorded;
use super::reserved::Reserved;
use super::standby::Standby;
use super::stream_mask::StreamMask;
use super::{log, pipes};
use crate::process::{self, OWNER_VARIABLE, Tree};
use crate::record::event::{Event, Header};
use crate::record::fold::Fold;
use crate::record::{ExecutionId, Mode, Outcome, Requester};
use crate::refusal::Refusal;
use crate::run_plan::environment::Variables;
use crate::run_plan::{RunPlan, Secrets};
use crate::scratch::Checkout;
use crate::{host, text};

const TICK: Duration = Duration::from_millis(10);

/// How long pipes may stay open after their processes are gone, as when one was handed to a system service.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

pub enum Message {
    /// A line from the Python runner with this pid.
    Line(u32, Vec<u8>),
    PipeClosed,
    Exited(u32, Option<ExitStatus>),
}

#[derive(Debug, Clone)]
pub struct Stop {
    pub outcome: Outcome,
    pub message: String,
}

pub struct Session {
    pub plan: Arc<RunPlan>,
    pub journal: Journal,
    pub fold: Fold,
    pub secrets: Secrets,
    pub equipment: Reserved,
    /// Locked, for a run of other code than the working tree.
    pub checkout: Option<Checkout>,
    /// What the runner prints between cases.
    pub marker: String,
    pub standbys: Vec<Standby>,
    /// Every tree started since the last sweep. A daemon that `prepare` starts lives as long as the tests.
    pub trees: Vec<Tree>,
    /// The parts whose artifacts are recorded.
    pub hashed_scopes: HashSet<Option<String>>,
    pub unrecorded: Option<Unrecorded>,
    pub clock: Clock,
    /// What `on_failure` printed, until it can go into the log.
    pub unlogged: Option<String>,
    pub questions_asked: u32,
    log: Arc<Mutex<Option<log::Writer>>>,
    server_gone: Arc<AtomicBool>,
    sender: SyncSender<Message>,
    receiver: Receiver<Message>,
    open_pipes: usize,
    next_look: Instant,
    stop: Option<Stop>,
}

impl Session {
    pub fn new(plan: RunPlan, journal: Journal, header: Header, server_gone: Arc<AtomicBool>) -> Self {
        let (sender, receiver) = mpsc::sync_channel(64);
        Self {
            secrets: Secrets::new(&plan.secret_values()),
            marker: format!("\x1e{}\x1e", header.owner),
            plan: Arc::new(plan),
            journal,
            fold: Fold::new(header),
            standbys: Vec::new(),
            trees: Vec::new(),
            hashed_scopes: HashSet::new(),
            unrecorded: None,
            clock: Clock::default(),
            unlogged: None,
            questions_asked: 0,
            log: Arc::default(),
            server_gone,
            equipment: Reserved::default(),
            checkout: None,
            sender,
            receiver,
            open_pipes: 0,
            next_look: Instant::now(),
            stop: None,
        }
    }

    pub fn id(&self) -> &ExecutionId {
        &self.fold.header.execution_id
    }

    pub fn description(&self) -> String {
        format!("run {} of {} in {}", self.id(), self.plan.target.name, self.plan.store.root.display())
    }

    /// The variables that no registry key overrides.
    pub fn variables(&self) -> Variables {
        let plan = &self.plan;
        let variables = [
            ("TEST_NAME", plan.station.as_str()),
            ("TEST_REQUEST", plan.requester.as_str()),
            ("TEST_ID", &plan.target.name),
            ("TEST_EXECUTION_ID", self.id().as_str()),
            ("TEST_FIXTURE_MODE", plan.mode().as_str()),
            (host::HIL_GATE, if plan.mode() == Mode::Hil { "true" } else { "false" }),
            (OWNER_VARIABLE, &self.fold.header.owner),
        ];
        let variables = variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned()));
        variables.chain(plan.about.params.variables()).collect()
    }

    pub fn record(&mut self, event: Event) {
        let line = serde_json::to_vec(&event).unwrap_or_default();
        self.record_line(&line, event);
    }

    /// Journals an event whose JSON is already at hand.
    pub fn record_line(&mut self, line: &[u8], event: Event) {
        if self.secrets.occur_in(line)
            && let Ok(mut value) = serde_json::from_slice::<Value>(line)
        {
            self.secrets.mask_json(&mut value);
            // A secret that spells one of our own words, such as `teardown`, is no leak.
            if let Ok(masked) = serde::Deserialize::deserialize(&value) {
                self.journal.append(value.to_string().as_bytes());
                return self.fold.apply(masked);
            }
        }
        self.journal.append(line);
        self.fold.apply(event);
    }

    pub fn problem(&mut self, outcome: Outcome, message: String) {
        self.record(Event::Problem { outcome, message });
    }

    pub fn record_stop(&mut self, Stop { outcome, message }: Stop) {
        self.record(Event::Stop { outcome, message });
    }

    pub fn log(&self) -> MutexGuard<'_, Option<log::Writer>> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn log_size(&self) -> u64 {
        self.log().as_ref().map_or(0, |log| log.written)
    }

    pub fn print(&self, line: &str) {
        if let Some(log) = self.log().as_mut() {
            log.write(format!("{}\n", self.secrets.mask(line)).as_bytes());
        }
    }

    pub fn copy_to_log(&self, output: impl std::io::Read) {
        pipes::copy_to_log(output, StreamMask::new(None, &self.secrets), &self.log);
    }

    /// Why the whole run must end, if it must.
    pub fn stop_request(&mut self) -> Option<Stop> {
        if self.stop.is_none() && Instant::now() >= self.next_look {
            self.next_look = Instant::now() + TICK;
            self.journal.check_presence();
            let stop = |outcome, message: &str| Some(Stop { outcome, message: message.to_owned() });
            self.stop = if self.journal.is_cancelled() {
                stop(Outcome::Cancelled, "The run was cancelled.")
            } else if process::is_asked_to_end() {
                stop(Outcome::Interrupted, "The run's supervisor was told to end.")
            } else if self.server_gone.load(Ordering::Relaxed) && !self.plan.detach {
                let starter = if self.plan.requester == Requester::Lab { "station" } else { "server or terminal" };
                stop(Outcome::Interrupted, &format!("The {starter} that started the run has ended."))
            } else {
                let fault = self.storage_fault().or_else(|| self.equipment.lock_loss());
                fault.and_then(|message| stop(Outcome::EnvironmentError, &message))
            };
        }
        self.stop.clone()
    }

    pub fn storage_fault(&self) -> Option<String> {
        let log = self.log();
        let cause = self.journal.error.as_ref().or(log.as_ref().and_then(|log| log.error.as_ref()))?;
        Some(Refusal::storage(&self.plan.store.dir(), cause).message)
    }

    /// Waits for one tick at most. The journal is flushed whenever nothing is waiting to go into it.
    pub fn next_message(&mut self) -> Option<Message> {
        self.equipment.watch();
        let message = self.receiver.try_recv().ok().or_else(|| {
            self.journal.flush();
            self.receiver.recv_timeout(TICK).ok()
        });
        self.open_pipes -= usize::from(matches!(message, Some(Message::PipeClosed)));
        message
    }

    /// Starts the threads that watch `child`, and returns its pid.
    pub fn attend(&mut self, child: Child) -> u32 {
        let Child { mut process, tree, output } = child;
        let pid = process.id();
        self.trees.push(tree);
        let (log, filter) = (self.log.clone(), StreamMask::new(Some(&self.marker), &self.secrets));
        self.read_pipe(move |_| pipes::copy_to_log(output, filter, &log));
        if let Some(events) = process.stdout.take() {
            self.read_pipe(move |sender| {
                pipes::lines(events).for_each(|line| drop(sender.send(Message::Line(pid, line))))
            });
        }
        let sender = self.sender.clone();
        thread::spawn(move || sender.send(Message::Exited(pid, process.wait().ok())));
        pid
    }

    /// Ends every process of the run that is left, then reads their pipes to the end.
    pub fn sweep(&mut self, mut on_line: impl FnMut(&mut Self, u32, Vec<u8>)) -> Vec<String> {
        let spared: Vec<_> = self.standbys.iter().map(|standby| &standby.child.tree).collect();
        let killed = self.trees.drain(..).flat_map(|tree| tree.sweep(&spared)).collect();
        let deadline = Instant::now() + DRAIN_LIMIT;
        while self.open_pipes > 0 {
            match self.next_message() {
                Some(Message::Line(pid, line)) => on_line(self, pid, line),
                None if Instant::now() > deadline => break,
                _ => {}
            }
        }
        killed
    }

    pub fn sweep_and_warn(&mut self) {
        let killed = self.sweep(|_, _, _| {});
        leftovers(&killed).into_iter().for_each(|warning| self.record(warning));
    }

    fn read_pipe(&mut self, read: impl FnOnce(&SyncSender<Message>) + Send + 'static) {
        self.open_pipes += 1;
        let sender = self.sender.clone();
        thread::spawn(move || {
            read(&sender);
            sender.send(Message::PipeClosed)
        });
    }
}

/// The warning that names the processes that had to be killed.
pub fn leftovers(killed: &[String]) -> Option<Event> {
    let names = text::head(&killed.join(", "), 600);
    (!killed.is_empty()).then(|| Event::Warning(format!("Processes were left running and were killed: {names}.")))
}
