//! Drives one Python runner over its channel: gives the order, journals its events, and stops it in order.

use std::io::Write;
use std::process::{ChildStdin, ExitStatus};
use std::time::{Duration, Instant, SystemTime};

use super::channel::{FromRunner, Handshake, Order, Request, RequestId, ToRunner};
use super::child::Child;
use super::questions::Questions;
use super::session::{Message, Session, leftovers};
use super::spools::Spools;
use super::standby::Launch;
use super::{Deadline, UNKILLABLE, crash, log, on_failure, provenance};
use crate::record::event::Event;
use crate::record::{Fault, Outcome};
use crate::refusal::Refusal;
use crate::registry::paths;
use crate::run_plan::PartPlan;
use crate::{process, text};

/// A runner that has not acknowledged a stop by then is stuck in native code, where only a signal reaches it.
const ACKNOWLEDGE_LIMIT: Duration = Duration::from_secs(1);

/// `number` counts the parts of the run.
pub fn run_tests(session: &mut Session, part: &PartPlan, launch: &Launch, number: usize, deadline: Deadline) {
    let root = &part.context.root;
    if let Some(missing) = launch.paths.iter().find(|path| !root.join(paths::split_node_id(path).0).exists()) {
        let message = format!("The path `{missing}` does not exist. Restore it, or fix `path` in test_envs.toml.");
        session.record(Event::CollectionError(Fault::saying(message)));
        return;
    }
    let spools = match Spools::create(session, part) {
        Ok(spools) => spools,
        Err(cause) => {
            return session
                .problem(Outcome::EnvironmentError, Refusal::storage(&session.journal.folder, &cause).message);
        }
    };
    let order = Order::new(session, part, &launch.paths, number, spools.folder());
    let signature = if session.standbys.is_empty() { String::new() } else { launch.signature() };
    let standby = session.standbys.iter().position(|standby| standby.signature == signature);
    if let Some(standby) = standby.map(|position| session.standbys.remove(position)) {
        let mut runner = PythonProcess::attend(session, standby.child, part, launch, &order, Some(standby.started));
        runner.watch(session, deadline);
        if runner.has_begun || runner.stopped_at.is_some() {
            return runner.conclude(session, &spools);
        }
        if runner.has_said_hello {
            session.record(Event::Restarted);
            session.print("[test-envs] A preloaded module cannot be used, so pytest starts again.");
            session.log().iter_mut().for_each(|log| log.marks.clear());
        }
    }
    match launch.start_cold(&session.variables()) {
        Ok(child) => {
            let mut runner = PythonProcess::attend(session, child, part, launch, &order, None);
            runner.watch(session, deadline);
            runner.conclude(session, &spools);
        }
        Err(cause) => session.problem(Outcome::EnvironmentError, cause),
    }
}

struct PythonProcess<'a> {
    part: &'a PartPlan,
    launch: &'a Launch,
    order: &'a Order,
    pid: u32,
    log_start: u64,
    tree: usize,
    control: Option<ChildStdin>,
    grace: Duration,
    questions: Questions,

    standby_since: Option<SystemTime>,
    /// It took its order. Until then a standby can be swapped for a cold start without a trace.
    has_begun: bool,
    has_said_hello: bool,
    stopped_at: Option<Instant>,
    was_interrupted: bool,
    finished: Option<i32>,
    kill_at: Option<Instant>,
    was_killed: bool,
    status: Option<ExitStatus>,
}

impl<'a> PythonProcess<'a> {
    fn attend(
        session: &mut Session,
        mut child: Child,
        part: &'a PartPlan,
        launch: &'a Launch,
        order: &'a Order,
        standby_since: Option<SystemTime>,
    ) -> Self {
        let control = child.process.stdin.take();
        let log_start = session.log_size();
        let pid = session.attend(child);
        // While Python starts, and before any of the project's code can change a file.
        match standby_since {
            Some(_) => provenance::read_files(session, part),
            None => provenance::record(session, part),
        }
        Self {
            part,
            launch,
            order,
            pid,
            log_start,
            tree: session.trees.len() - 1,
            control,
            grace: Duration::from_secs(part.grace_seconds),
            questions: Questions::default(),

            standby_since,
            has_begun: false,
            has_said_hello: false,
            stopped_at: None,
            was_interrupted: false,
            finished: None,
            kill_at: None,
            was_killed: false,
            status: None,
        }
    }

    fn watch(&mut self, session: &mut Session, deadline: Deadline) {
        let mut has_exited = false;
        loop {
            let message = session.next_message();
            let is_quiet = message.is_none();
            match message {
                Some(Message::Line(pid, line)) if pid == self.pid => self.hear(session, &line),
                Some(Message::Exited(pid, status)) if pid == self.pid => (self.status, has_exited) = (status, true),
                _ => {}
            }
            if let Some((request, answer)) = self.questions.look(session) {
                self.answer(&request, answer);
            }
            // The news of its exit can overtake its last lines, and a standby's may say that it never began.
            if has_exited && (is_quiet || self.finished.is_some()) {
                return;
            }
            if self.kill_at.is_none()
                && !has_exited
                && let Some(stop) = deadline.stop_request(session)
            {
                let is_timeout = stop.outcome == Outcome::Timeout;
                // Unanswered, since the stop ends the wait.
                self.questions.withdraw(session);
                session.record_stop(stop);
                if is_timeout && self.has_begun {
                    on_failure::run(session, self.part, None);
                }
                self.stopped_at = Some(Instant::now());
                // Without its order it has nothing to tear down.
                self.kill_at = Some(Instant::now() + if self.has_begun { self.grace } else { Duration::ZERO });
                self.say(&ToRunner::Stop);
            }
            let is_deaf = self.stopped_at.is_some_and(|at| at.elapsed() > ACKNOWLEDGE_LIMIT);
            if is_deaf && !self.was_interrupted {
                self.was_interrupted = session.trees[self.tree].interrupt();
            }
            if let Some(overdue) = self.kill_at.and_then(|at| Instant::now().checked_duration_since(at)) {
                self.was_killed = true;
                session.trees[self.tree].kill();
                if overdue > UNKILLABLE {
                    return;
                }
            }
        }
    }

    fn hear(&mut self, session: &mut Session, line: &[u8]) {
        let line = line.trim_ascii();
        match FromRunner::parse(line) {
            Ok(FromRunner::Handshake(handshake)) => {
                self.shake_hands(handshake);
                // A standby already works meanwhile.
                provenance::record(session, self.part);
            }
            Ok(FromRunner::Request(id, request)) => self.serve(session, &id, request),
            Ok(FromRunner::Fact(_)) if self.standby_since.is_some() && !self.has_begun => {}
            Ok(FromRunner::Fact(event)) => {
                if matches!(event, Event::CaseEnd { .. }) {
                    self.questions.withdraw(session).iter().for_each(|request| self.answer(request, None));
                }
                self.react_to(&event);
                session.record_line(line, event);
            }
            Err(_) if line.is_empty() => {}
            // A `sitecustomize` or a shim may print before the runner has taken over stdout.
            Err(_) if !self.has_begun => session.print(&text::printable(line)),
            // It may have been a failure, so the run must not pass.
            Err(cause) => {
                session.problem(Outcome::Errored, format!("A message from the runner is unreadable: {cause}."))
            }
        }
    }

    fn serve(&mut self, session: &mut Session, id: &RequestId, request: Request) {
        match request {
            Request::Ask(asked) if self.stopped_at.is_none() => self.questions.add(id.clone(), asked),
            Request::Ask(_) => {}
            Request::OnFailure { case_id } => {
                // A standby that has withdrawn reports nothing that counts.
                if self.has_begun && self.stopped_at.is_none() {
                    on_failure::run(session, self.part, Some(case_id));
                }
                self.say(&ToRunner::Reply(id, serde_json::json!({})));
            }
        }
    }

    fn answer(&mut self, request: &RequestId, answer: Option<String>) {
        self.say(&ToRunner::Reply(request, serde_json::json!({"answer": answer})));
    }

    fn shake_hands(&mut self, handshake: Handshake) {
        match handshake {
            Handshake::Ready { .. } if self.stopped_at.is_some() => {}
            Handshake::Ready { watch } => {
                if self.standby_since.is_some_and(|since| self.launch.is_outdated(&watch, since)) {
                    self.control = None;
                } else {
                    self.has_begun = self.say(&ToRunner::Order(self.order));
                }
            }
            Handshake::Stale {} => self.has_begun = false,
        }
    }

    fn react_to(&mut self, event: &Event) {
        match event {
            Event::Hello { .. } => self.has_said_hello = true,
            Event::Stack(_) if !self.was_interrupted => {
                self.was_interrupted = true;
                self.say(&ToRunner::Interrupt);
            }
            Event::Finished(code) => {
                self.finished = Some(*code);
                // Its `atexit` handlers get the grace time, but a thread that never ends does not hold the run.
                self.kill_at.get_or_insert(Instant::now() + self.grace.max(ACKNOWLEDGE_LIMIT));
            }
            _ => {}
        }
    }

    /// False if the runner is gone.
    fn say(&mut self, message: &ToRunner) -> bool {
        let open = self.control.as_mut().zip(message.line().ok());
        open.is_some_and(|(control, line)| control.write_all(line.as_bytes()).is_ok())
    }

    fn conclude(mut self, session: &mut Session, spools: &Spools) {
        self.control = None;
        self.questions.withdraw(session);
        // Before the sweep, which would end an emulator that the tests started.
        if self.has_begun && self.stopped_at.is_none() {
            on_failure::run_after_exit(session, self.part, self.finished.is_none());
        }
        let killed = session.sweep(|session, pid, line| {
            if pid == self.pid {
                self.hear(session, &line);
            }
        });
        leftovers(&killed).into_iter().for_each(|warning| session.record(warning));
        spools.copy_rest_to_log(session);
        if self.finished.is_none() {
            let own_bytes = (session.log_size() - self.log_start).min(crash::DUMP_BYTES);
            let output = log::open(&session.plan.store, &session.plan.target, session.id()).tail(own_bytes);
            crash::place(&session.plan.code_store(), &output)
                .into_iter()
                .for_each(|place| session.record(Event::Stack(place)));
        }
        let marks = session.log().as_mut().map(|log| [std::mem::take(&mut log.marks), vec![log.written]].concat());
        session.record(Event::LogMarks(marks.unwrap_or_default()));
        let (mut code, mut description) =
            (self.status.and_then(|status| status.code()), self.status.map(process::describe_exit));
        if self.was_killed {
            code = self.finished;
            description = code.map(|code| format!("exit code {code}"));
            let warning = match self.finished {
                Some(_) => {
                    "The runner finished its tests but did not exit, and was killed. Look for a thread that never ends."
                }
                None => {
                    "The runner did not stop within grace_seconds and was killed, so its teardown may not have run."
                }
            };
            if self.has_begun {
                session.record(Event::Warning(warning.into()));
            }
        }
        session.record(Event::Exited { code, description: description.unwrap_or("killed".into()) });
    }
}
