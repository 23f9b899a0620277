//! One round: a few clients start HIL runs at once, faults hit them, and all is left to end.

use std::collections::HashMap;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use fastrand::Rng;

use crate::client::Client;
use crate::common::*;
use crate::family::{self, CATCHABLE, Role};
use crate::supply::{self, Supply, TARGETS};

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    /// To the processes of one client that have these roles.
    Signal(i32, &'static [Role]),
    CancelTool,
    CancelCommand,
    CancelRequest,
    CloseInput,
    CloseOutput,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Signal(libc::SIGKILL, roles) => write!(f, "fault: SIGKILL to {roles:?}"),
            Self::Signal(_, roles) => write!(f, "fault: a catchable signal to {roles:?}"),
            other => write!(f, "fault: {other:?}"),
        }
    }
}

const VICTIMS: &[&[Role]] = {
    use Role::{Client, Runner, Supervisor, Watcher};
    &[
        &[Client],
        &[Supervisor],
        &[Supervisor],
        &[Runner],
        &[Client, Supervisor],
        &[Client, Supervisor, Runner],
        &[Client, Supervisor, Watcher, Runner],
    ]
};

/// What was done to one client and its supervisors.
#[derive(Default)]
struct Harm {
    /// By any signal, since one that has only just started catches none yet.
    hit_a_watcher: bool,
    lost_a_supervisor: bool,
}

pub struct Round<'a> {
    seed: u64,
    random: Rng,
    pub supply: &'a Supply,
    pub clients: Vec<Client<'a>>,
    /// Those that found something to hit.
    pub faults: Vec<Fault>,
    harm: HashMap<String, Harm>,
    story: Vec<String>,
}

impl<'a> Round<'a> {
    pub fn start(seed: u64, supply: &'a Supply) -> Self {
        let (mut random, mut clients, mut story) = (Rng::with_seed(seed), Vec::new(), Vec::new());
        for number in 0..random.usize(2..=3) {
            let (name, target) = (format!("client_{number}"), *random.choice(TARGETS).unwrap());
            let project = random.choice(&supply.projects).unwrap();
            let client = if random.u8(..3) == 0 {
                Client::command(name, project, &["run", target, "--json"])
            } else {
                let mut server = Client::server(name, project);
                server.call("run_test_pytest", json!({"test_id": target, "wait_seconds": random.choice([0, 45, 45])}));
                server
            };
            let (kind, folder) = (if client.is_server { "server" } else { "command" }, project.root.display());
            story.push(format!("{}: a {kind} runs {target} in {folder}", client.name));
            clients.push(client);
        }
        Self { seed, random, supply, clients, faults: Vec::new(), harm: HashMap::new(), story }
    }

    pub fn disturb(&mut self) {
        let clients = self.clients.len();
        for _ in 0..self.random.usize(1..=6) {
            // Most faults follow a step at the supply, so they land inside runs on a machine of any speed.
            let steps = self.random.usize(0..=2);
            let pause = Duration::from_micros(self.random.u64(..30_000));
            let choices = [(); 8].map(|()| (self.pick_fault(), self.random.usize(..clients)));
            let step = self.supply.log().len() + steps;
            self.attend_until("the next step", |round, have_ended| have_ended || round.supply.log().len() >= step);
            thread::sleep(pause);
            let line = self.supply.log().len();
            if let Some((fault, victim)) = choices.into_iter().find(|(fault, victim)| self.inject(*fault, *victim)) {
                self.story.push(format!("{}: {fault:?}, after line {line} of the log", self.clients[victim].name));
                self.faults.push(fault);
            }
        }
    }

    fn pick_fault(&mut self) -> Fault {
        use Fault::*;
        let (roles, signal) = (*self.random.choice(VICTIMS).unwrap(), *self.random.choice(CATCHABLE).unwrap());
        let other = self.random.choice([CancelTool, CancelCommand, CancelRequest, CloseInput, CloseOutput]).unwrap();
        match self.random.u8(..10) {
            0..4 => Signal(signal, roles),
            4..7 => Signal(libc::SIGKILL, roles),
            _ => other,
        }
    }

    /// Returns whether there was anything to hit.
    fn inject(&mut self, fault: Fault, victim: usize) -> bool {
        let client = &mut self.clients[victim];
        let harm = self.harm.entry(client.name.clone()).or_default();
        let is_listening = client.is_server && client.is_alive() && client.process.stdin.is_some();
        match (fault, supply::live_runs(client.project).first()) {
            (Fault::Signal(number, roles), _) => {
                let mut hit = family::living();
                hit.retain(|process| process.client == client.name && roles.contains(&process.role));
                for process in &hit {
                    signal(process.pid, number);
                    harm.hit_a_watcher |= process.role == Role::Watcher;
                    harm.lost_a_supervisor |= process.role == Role::Supervisor && number == libc::SIGKILL;
                }
                return !hit.is_empty();
            }
            (Fault::CancelTool, Some(run)) if is_listening => client.call("cancel_run", json!({"execution_id": run})),
            (Fault::CancelCommand, Some(run)) => {
                let cancel = Client::command("canceller".into(), client.project, &["cancel", run, "--json"]);
                self.clients.push(cancel);
            }
            (Fault::CancelRequest, _) if is_listening => return client.cancel_request(),
            (Fault::CloseInput, _) if is_listening => client.process.stdin = None,
            (Fault::CloseOutput, _) => return client.is_alive() && client.process.stdout.take().is_some(),
            _ => return false,
        }
        true
    }

    /// Returns when every server, command and supervisor has ended.
    pub fn finish(&mut self) {
        let is_ours =
            |process: &family::Process| matches!(process.role, Role::Client | Role::Supervisor | Role::Watcher);
        // A process that is handed to a new parent can slip through one look.
        for _ in 0..2 {
            self.attend_until("all have ended", |_, have_ended| have_ended && !family::living().iter().any(is_ours));
        }
    }

    fn attend_until(&mut self, what: &str, condition: impl Fn(&Self, bool) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let ended = self.clients.iter_mut().map(Client::attend).filter(|has_ended| *has_ended).count();
            if condition(self, ended == self.clients.len()) {
                return;
            }
            assert!(Instant::now() < deadline, "waited in vain for {what}: {:?}", family::living());
            thread::sleep(Duration::from_millis(4));
        }
    }

    /// Nothing can finish a run that has lost its supervisor, its watcher and its client.
    pub fn has_orphaned_run(&self) -> bool {
        self.harm.values().any(|harm| harm.lost_a_supervisor && harm.hit_a_watcher)
    }
}

impl Drop for Round<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            let read = |file| self.supply.projects[0].read(file);
            let (story, log, errors) = (self.story.join("\n"), read("../supply.log"), read("../stderr.log"));
            eprintln!("TEST_ENVS_FAULT_SEED={}\n{story}\nThe supply's log:\n{log}stderr:\n{errors}", self.seed);
        }
    }
}
