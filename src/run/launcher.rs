//! Starts supervisors, and keeps a few waiting with a standby pytest.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, Weak};
use std::thread;
use std::time::Duration;

use super::recovery::{self, RecoveryJob};
use super::standby::Launch;
use super::watcher::Watcher;
use super::{Instruction, SupervisorReply};
use crate::record::{ExecutionId, RunRecord, TargetKey};
use crate::refusal::{Code, Refusal, Result};
use crate::run_plan::RunPlan;
use crate::store::Store;
use crate::{process, registry};

/// Targets share a standby unless their interpreter, `args`, `env` or pytest settings differ.
const MAX_STANDBYS: usize = 3;
/// How long a starting server waits for a recovery to begin.
const RECOVERY_START: Duration = Duration::from_secs(3);
/// A supervisor that has reported is gone by then, unless it asks a model for a diagnosis.
const EXIT_TIME: Duration = Duration::from_millis(50);

type Pipe = Mutex<Option<ChildStdin>>;

#[derive(Clone, Default)]
pub struct Launcher {
    keeps_standbys: bool,
    state: Arc<Mutex<Supervisors>>,
    /// Each recovery reads it.
    taking_over: Arc<RwLock<()>>,
}

#[derive(Default)]
struct Supervisors {
    /// The least recently used first.
    idle: Vec<Idle>,
    pipes: Vec<Weak<Pipe>>,
    is_shut_down: bool,
}

struct Idle {
    supervisor: Supervisor,
    launch: Launch,
    signature: String,
}

pub(super) struct Supervisor {
    /// Its reader thread holds this too, so the pipe stays open while a run that nobody waits for goes on.
    orders: Arc<Pipe>,
    reports: Receiver<SupervisorReply>,
}

/// One accepted run. Dropping this does not stop it.
pub struct Handle {
    id: ExecutionId,
    store: Store,
    target: TargetKey,
    /// With the record, if it could not be stored.
    ending: Receiver<Result<Option<Box<RunRecord>>>>,
}

impl Launcher {
    /// For a process that stays, and so gains from starting the next pytest early.
    pub fn with_standbys() -> Self {
        Self { keeps_standbys: true, ..Self::default() }
    }

    /// `id` is for a run that was named elsewhere.
    pub fn start(&self, plan: RunPlan, id: Option<ExecutionId>) -> Result<Handle> {
        let (store, target) = (plan.store.clone(), plan.target.clone());
        let ahead = Launch::ahead_of(&plan, &plan.parts[0]).zip(plan.standby_seconds).filter(|_| self.keeps_standbys);
        let standby = self.take_standby(&plan.registry_digest, ahead.as_ref().map(|(launch, _)| launch));
        let is_watched = Watcher::is_wanted(&plan);
        let order = Instruction::Run { plan: Box::new(plan), id };
        // One that has idled out is gone, and never admitted the run.
        let (supervisor, answer) = match standby.and_then(|supervisor| supervisor.ask(&order)) {
            Some(answered) => answered,
            None => self.spawn().map_err(cannot_start)?.ask(&order).ok_or_else(|| cannot_start("it ended at once"))?,
        };
        let id = match answer {
            SupervisorReply::Accepted(id) => id,
            SupervisorReply::Refused(refusal) => return Err(refusal),
            _ => return Err(cannot_start("it is another release")),
        };
        let watcher = is_watched.then(|| Watcher::start(&supervisor, &store, &id)).flatten();
        let (sender, ending) = mpsc::channel();
        let launcher = self.clone();
        let (orphan_store, orphan_id) = (store.clone(), id.clone());
        thread::spawn(move || {
            let Ok(SupervisorReply::Done(unstored)) = supervisor.reports.recv() else {
                let _busy = launcher.taking_over.read();
                let unstored = recovery::take_over(&orphan_store, &orphan_id);
                watcher.into_iter().for_each(Watcher::dismiss);
                return drop(
                    sender.send(unstored.map_or(Ok(None), |problem| Err(Code::StorageError.because(problem)))),
                );
            };
            watcher.into_iter().for_each(Watcher::dismiss);
            let _ = sender.send(Ok(unstored));
            // So that the two supervisors do not hold their memory at the same time.
            let _ = supervisor.reports.recv_timeout(EXIT_TIME);
            ahead.into_iter().for_each(|(launch, idle_seconds)| launcher.stand_by(launch, idle_seconds));
        });
        Ok(Handle { id, store, target, ending })
    }

    /// For a server that starts: if the gate is open, runs the `safe_state` that the project's equipment is owed.
    /// Returns once that has begun. What fails goes to stderr, and stays marked unsafe.
    pub fn make_equipment_safe(&self, registry_path: Option<&Path>) {
        let job = registry::locate(registry_path).map(RecoveryJob::Project);
        let Some(job) = job.ok().filter(RecoveryJob::touches_equipment) else { return };
        let ((sender, begun), launcher) = (mpsc::channel(), self.clone());
        thread::spawn(move || {
            let _busy = launcher.taking_over.read();
            let problems = job.run_apart(&|| sender.send(()).unwrap_or_default());
            problems.still_unsafe.iter().for_each(|problem| drop(writeln!(io::stderr(), "test-envs: {problem}")));
        });
        let _ = begun.recv_timeout(RECOVERY_START);
    }

    /// Tells every supervisor that the server has gone, as the end of this process would.
    pub fn shut_down(&self) {
        let mut state = self.state();
        state.is_shut_down = true;
        state.pipes.drain(..).filter_map(|pipe| pipe.upgrade()).for_each(|pipe| close(&pipe));
    }

    /// A process that is about to end must first finish for the supervisors that were killed.
    pub fn await_take_overs(&self) {
        drop(self.taking_over.write());
    }

    pub fn is_shut_down(&self) -> bool {
        self.state().is_shut_down
    }

    fn take_standby(&self, registry_digest: &str, wanted: Option<&Launch>) -> Option<Supervisor> {
        let mut state = self.state();
        let signature = wanted.filter(|_| !state.idle.is_empty()).map(Launch::signature);
        let found = state.idle.iter().position(|idle| Some(&idle.signature) == signature.as_ref());
        let found = found.map(|position| state.idle.remove(position).supervisor);
        let is_outdated = |idle: &mut Idle| {
            idle.launch.registry_digest != registry_digest
                || (found.is_none() && idle.launch.signature() != idle.signature)
        };
        state.idle.extract_if(.., is_outdated).for_each(|idle| close(&idle.supervisor.orders));
        found
    }

    fn stand_by(&self, launch: Launch, idle_seconds: u64) {
        let signature = launch.signature();
        let Ok(supervisor) = self.spawn() else { return };
        let mut state = self.state();
        let is_replaced = |idle: &mut Idle| idle.signature == signature;
        state.idle.extract_if(.., is_replaced).for_each(|idle| close(&idle.supervisor.orders));
        if state.idle.len() >= MAX_STANDBYS {
            close(&state.idle.remove(0).supervisor.orders);
        }
        supervisor.send(&Instruction::StandBy { launch: Box::new(launch.clone()), idle_seconds });
        state.idle.push(Idle { supervisor, launch, signature });
    }

    fn spawn(&self) -> io::Result<Supervisor> {
        let mut state = self.state();
        if state.is_shut_down {
            return Err(io::Error::other("the server is shutting down"));
        }
        let supervisor = Supervisor::spawn()?;
        state.pipes.retain(|pipe| pipe.strong_count() > 0);
        state.pipes.push(Arc::downgrade(&supervisor.orders));
        Ok(supervisor)
    }

    fn state(&self) -> MutexGuard<'_, Supervisors> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Supervisor {
    pub fn spawn() -> io::Result<Self> {
        Self::spawn_with(&[])
    }

    pub fn spawn_with(arguments: &[&str]) -> io::Result<Self> {
        let mut command = own_command()?;
        command.arg("supervise").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = process::spawn_apart(&mut command)?;
        let orders = Arc::new(Mutex::new(child.stdin.take()));
        let ((sender, reports), kept_open) = (mpsc::channel(), orders.clone());
        thread::spawn(move || {
            let lines = child.stdout.take().into_iter().flat_map(|stdout| BufReader::new(stdout).lines());
            let reports = lines.map_while(|line| serde_json::from_str(&line.ok()?).ok());
            reports.for_each(|report| drop(sender.send(report)));
            drop((sender, kept_open));
            child.wait()
        });
        Ok(Self { orders, reports })
    }

    /// Nothing once it has ended.
    pub fn next_reply(&self) -> Option<SupervisorReply> {
        self.reports.recv().ok()
    }

    pub fn send(&self, order: &Instruction) -> Option<()> {
        let line = serde_json::to_string(order).ok()? + "\n";
        self.orders.lock().ok()?.as_mut()?.write_all(line.as_bytes()).ok()
    }

    fn ask(self, order: &Instruction) -> Option<(Self, SupervisorReply)> {
        self.send(order)?;
        let answer = self.next_reply()?;
        Some((self, answer))
    }
}

impl Handle {
    pub fn id(&self) -> &ExecutionId {
        &self.id
    }

    /// The result, once the run has ended.
    pub fn wait(&self, limit: Duration) -> Option<Result<RunRecord>> {
        match self.ending.recv_timeout(limit) {
            Err(RecvTimeoutError::Timeout) => None,
            Ok(Err(refusal)) => Some(Err(refusal)),
            Ok(Ok(Some(unstored))) => Some(Ok(*unstored)),
            Ok(Ok(None)) | Err(RecvTimeoutError::Disconnected) => Some(self.store.read(&self.target, &self.id)),
        }
    }
}

fn close(pipe: &Pipe) {
    pipe.lock().unwrap_or_else(PoisonError::into_inner).take();
}

/// This very program, even if an upgrade has replaced its file.
pub fn own_command() -> io::Result<Command> {
    let path = std::env::current_exe()?;
    Ok(Command::new(if cfg!(target_os = "linux") && !path.exists() { "/proc/self/exe".into() } else { path }))
}

fn cannot_start(cause: impl std::fmt::Display) -> Refusal {
    Code::Unavailable.because(format!("The run's supervisor could not be started: {cause}. Restart the server."))
}
