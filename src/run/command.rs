//! Runs the commands that have no channel to us: bench steps, and runners that write JUnit XML.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant, SystemTime};

use indexmap::IndexSet;

use super::child::{self, Wiring};
use super::session::{Message, Session, Stop};
use super::{Deadline, on_failure, provenance};
use crate::record::Outcome;
use crate::record::event::Event;
use crate::registry::paths;
use crate::run_plan::{Context, PartPlan, RunPlan};
use crate::{files, junit, process, text};

/// A longer turn of the loop means that the machine was frozen, which does not count against a step's own limit.
const LONGEST_TURN: Duration = Duration::from_millis(250);

pub enum StepFailure {
    Stopped(Stop),
    /// It timed out or was killed.
    CutShort(String),
    Failed(String),
}

pub struct Step<'a> {
    pub label: &'a str,
    pub context: &'a Context,
    pub sandbox: &'a [String],
    pub argv: &'a [String],
    /// Its own limit: past it the step has failed.
    pub limit: Option<Duration>,
    /// The run's limit. A step that has none, as `safe_state`, also ignores every request to stop.
    pub deadline: Option<Deadline>,
    pub grace: Duration,
}

impl Step<'_> {
    /// Runs it to its end. A failure says how it ended and what it printed last.
    pub fn run(&self, session: &mut Session) -> Result<(), StepFailure> {
        session.record(Event::Step(self.label.to_owned()));
        session.print(&format!("[test-envs] {}: {}", self.label, self.argv.join(" ")));
        let start = session.log_size();
        let (cause, is_cut_short) = match self.wait(session, |_| {}) {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => (process::describe_exit(status), process::was_killed(status)),
            Err(StepFailure::CutShort(cause)) => (cause, true),
            Err(StepFailure::Failed(cause)) => (cause, false),
            Err(stopped) => return Err(stopped),
        };
        session.sweep_and_warn();
        let said = session.log().as_ref().map(|log| log.last_words_since(start)).unwrap_or_default();
        let cause = if said.trim().is_empty() { cause } else { format!("{cause}: {}", said.trim()) };
        Err(if is_cut_short { StepFailure::CutShort(cause) } else { StepFailure::Failed(cause) })
    }

    /// `at_timeout` is called at the run's time limit, before the interrupt.
    fn wait(&self, session: &mut Session, at_timeout: impl Fn(&mut Session)) -> Result<ExitStatus, StepFailure> {
        let stop_now = |session: &mut Session| self.deadline.and_then(|deadline| deadline.stop_request(session));
        if let Some(stop) = stop_now(session) {
            return Err(StepFailure::Stopped(stop));
        }
        let mut variables = session.variables();
        // The `safe_state` that an earlier run owes gets that run's parameters, which are in its context.
        if self.deadline.is_none() && self.context.env.contains_key(process::OWNER_VARIABLE) {
            session.plan.about.params.variables().for_each(|(name, _)| drop(variables.remove(&name)));
        }
        let child = child::spawn(self.context, self.sandbox, self.argv, &variables, Wiring::Plain);
        let pid = session.attend(child.map_err(StepFailure::Failed)?);
        let tree = session.trees.len() - 1;
        let (mut awake, mut last_turn) = (Duration::ZERO, Instant::now());
        let (mut failure, mut kill_at) = (None, None);
        loop {
            if let Some(Message::Exited(exited, status)) = session.next_message()
                && exited == pid
            {
                // A wrapper script dies of the interrupt at once, while its runner is still tearing down.
                while kill_at.is_some_and(|at| Instant::now() < at) && session.trees[tree].is_busy() {
                    session.next_message();
                }
                return failure.map_or(status.ok_or(StepFailure::Failed("it was lost".into())), Err);
            }
            awake += std::mem::replace(&mut last_turn, Instant::now()).elapsed().min(LONGEST_TURN);
            if failure.is_none() {
                let overdue = self.limit.filter(|limit| awake > *limit);
                let overdue =
                    overdue.map(|limit| StepFailure::CutShort(format!("timed out after {} s", limit.as_secs())));
                failure = stop_now(session).map(StepFailure::Stopped).or(overdue);
                if matches!(failure, Some(StepFailure::Stopped(Stop { outcome: Outcome::Timeout, .. }))) {
                    at_timeout(session);
                }
                if failure.is_some() {
                    let was_asked = session.trees[tree].interrupt();
                    kill_at = Some(Instant::now() + if was_asked { self.grace } else { Duration::ZERO });
                }
            }
            if let Some(overdue) = kill_at.and_then(|at| Instant::now().checked_duration_since(at)) {
                session.trees[tree].kill();
                if let Some(failure) = failure.take_if(|_| overdue > super::UNKILLABLE) {
                    return Err(failure);
                }
            }
        }
    }
}

/// Runs a `command` target and reads the JUnit files that this run of it wrote.
pub fn run_tests(session: &mut Session, part: &PartPlan, argv: &[String], patterns: &[String], deadline: Deadline) {
    let root = &part.context.root;
    let ours = session.journal.folder.join("junit.xml");
    let _ = std::fs::remove_file(&ours);
    let is_told_where = argv.iter().chain(&part.args).any(|word| word.contains("{junit}"));
    let argv: Vec<_> =
        argv.iter().chain(&part.args).map(|word| word.replace("{junit}", &ours.to_string_lossy())).collect();
    let reports = || -> HashMap<PathBuf, Option<(SystemTime, u64)>> {
        let found = patterns
            .iter()
            .flat_map(|pattern| paths::matching(root, pattern))
            .chain(ours.exists().then(|| ours.clone()));
        found
            .map(|path| (path.clone(), path.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len())))))
            .collect()
    };
    let before = reports();
    if part.only.is_some() {
        session.record(Event::Warning("A `command` cannot run single cases, so all its cases ran.".into()));
    }
    provenance::record(session, part);
    if let Ok(mut resolved) = part.context.resolve(&argv) {
        if !argv[0].contains('{') {
            resolved[0].clone_from(&argv[0]);
        }
        session.record(Event::Command(resolved));
    }
    session.record(Event::Step(format!("running {}", argv[0])));
    let grace = Duration::from_secs(part.grace_seconds);
    let step = Step {
        label: "",
        context: &part.context,
        sandbox: &part.sandbox,
        argv: &argv,
        limit: None,
        deadline: Some(deadline),
        grace,
    };
    let ending = step.wait(session, |session| on_failure::run(session, part, None));
    // `on_failure` may need an emulator that `prepare` or the command left running.
    if part.on_failure.is_empty() || ending.is_err() {
        session.sweep_and_warn();
    }

    let mut written: Vec<_> = reports().into_iter().filter(|(path, stamp)| before.get(path) != Some(stamp)).collect();
    written.sort();
    let fresh: HashSet<_> = written.iter().map(|(path, _)| path).collect();
    // A runner may write one report both where it was told and in its own place.
    let our_hash = LazyCell::new(|| files::sha256(&ours).ok());
    let is_copy = |path: &PathBuf| *path != ours && fresh.contains(&ours) && files::sha256(path).ok() == *our_hash;
    let mut unreadable = Vec::new();
    let mut awaited = Awaited::of(&session.plan, part);
    for (path, _) in written.iter().filter(|(path, _)| !is_copy(path)) {
        let read = junit::read(path, root, &mut |event| {
            if let Event::WholeCase(case) = &event {
                awaited.tick_off(&case.id);
            }
            session.record(event)
        });
        unreadable.extend(read.err().map(|cause| text::head(&cause, 1000)));
    }
    // A case that was asked for and is gone stays in the run as not run, so the rest cannot pass in its name.
    if let Some(gone) = awaited.ids.first().filter(|_| unreadable.is_empty() && !written.is_empty()) {
        session.record(Event::Warning(format!("No longer reported: {gone}. Run the whole target.")));
    }
    session.record(Event::Collected(awaited.ids.into_iter().collect()));
    let status = match ending {
        Ok(status) => status,
        Err(StepFailure::Stopped(stop)) => return session.record_stop(stop),
        Err(StepFailure::Failed(cause) | StepFailure::CutShort(cause)) => {
            return session.problem(Outcome::EnvironmentError, cause);
        }
    };
    let description = process::describe_exit(status);
    let is_unmet = |pattern: &&str| !paths::matching(root, pattern).iter().any(|path| fresh.contains(path));
    let unmet = match is_told_where {
        true => Vec::from_iter((!fresh.contains(&ours)).then_some("{junit}")),
        false => patterns.iter().map(String::as_str).filter(is_unmet).collect(),
    };
    if !unmet.is_empty() || fresh.is_empty() {
        let places = unmet.join(", ");
        unreadable.push(format!("The command ended ({description}) without writing JUnit XML to {places}."));
    }
    if let Some(code) = status.code().filter(|_| unreadable.is_empty()) {
        session.record(Event::Finished(code));
    }
    on_failure::run_after_exit(session, part, !status.success() || !unreadable.is_empty());
    unreadable.into_iter().for_each(|cause| session.problem(Outcome::Crashed, cause));
    session.record(Event::Exited { code: status.code(), description });
}

/// The cases that a rerun or a flaky check asked for, and that no file has had yet.
struct Awaited {
    ids: IndexSet<String>,
    repeats: text::Repeats,
}

impl Awaited {
    fn of(plan: &RunPlan, part: &PartPlan) -> Self {
        // In a run of `all` the numbers count other scopes' cases too.
        let numbered =
            plan.numbered_cases.iter().filter(|case| case.scope.is_none()).map(|case| case.recorded_id().into());
        Self { ids: part.only.iter().flatten().cloned().chain(numbered).collect(), repeats: text::Repeats::default() }
    }

    fn tick_off(&mut self, id: &str) {
        if !self.ids.is_empty() {
            self.ids.swap_remove(self.repeats.numbered(id).as_deref().unwrap_or(id));
        }
    }
}
