//! Runs a target's `on_failure` commands, while the board is as it failed, and keeps what they print.
//!
//! The supervisor takes no message meanwhile, so the runner's lines wait in their pipe and none is lost.

use std::io::Read;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::child::{self, Child, Wiring};
use super::session::Session;
use crate::record::event::Event;
use crate::record::{Attachment, OnFailureOutput};
use crate::registry::format::EquipmentTable;
use crate::run_plan::PartPlan;
use crate::{process, text};

/// Of each command's output, the start and the end are kept: this much of both.
const KEPT_BYTES: usize = 512 << 10;
const LOG_BYTES: usize = 4000;
const TICK: Duration = Duration::from_millis(10);
/// A daemon that the command started may keep its pipe open.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// Time to let go of the probe, between the interrupt and the kill.
const GRACE: Duration = Duration::from_secs(1);

/// Does nothing after the first call for a target. `case_id` defaults to the case in progress.
pub fn run(session: &mut Session, part: &PartPlan, case_id: Option<String>) {
    let is_done = session.fold.on_failure.iter().any(|output| output.scope == part.scope);
    if part.on_failure.is_empty() || is_done || session.stop_request().is_some() {
        return;
    }
    let case_id = case_id.or_else(|| session.fold.progress().running);
    session.record(Event::Step("on_failure".into()));
    session.journal.flush();
    // A slow probe must not turn a failure into a timeout.
    session.clock.pause();
    let mut output = String::new();
    for argv in &part.on_failure {
        output +=
            &format!("[test-envs] on_failure: {}\n", text::printable(argv.join(" ").as_bytes()).replace('\n', " "));
        if let Err(cause) = execute(session, part, argv, &mut output) {
            output += &format!("[test-envs] It failed: {cause}\n");
            session.record(Event::Warning(format!("The on_failure command `{}` failed ({cause}).", argv.join(" "))));
        }
        if session.stop_request().is_some() {
            break;
        }
    }
    session.clock.resume();
    keep(session, part, case_id, &output);
}

/// For a failure that the runner could not report in time: that of a `command`, or a crash.
pub fn run_after_exit(session: &mut Session, part: &PartPlan, has_ended_badly: bool) {
    if !part.on_failure.is_empty() && (has_ended_badly || session.fold.has_failure_in_part()) {
        run(session, part, None);
    }
}

/// Only once the runner is gone, so that this is not taken for the output of a case.
pub fn copy_to_log(session: &mut Session) {
    if let Some(output) = session.unlogged.take() {
        session.print(text::tail(&output, LOG_BYTES).trim_end());
    }
}

fn keep(session: &mut Session, part: &PartPlan, case_id: Option<String>, output: &str) {
    let (plan, output) = (session.plan.clone(), session.secrets.mask(output).to_string());
    let name = part.scope.as_ref().map_or("on_failure.log".into(), |scope| format!("on_failure-{scope}.log"));
    let folder = plan.store.files(&plan.target, session.id()).attachments.join("on_failure");
    let path = folder.join(&name);
    let written = fs::create_dir_all(&folder).and_then(|()| fs::write(&path, &output));
    if let Err(cause) = &written {
        session.record(Event::Warning(format!("{name} could not be written: {cause}.")));
    }
    let file = written.ok().map(|()| Attachment { name, path: plan.store.relative(&path) });
    let log_size = Some(session.log_size());
    session.record(Event::OnFailure(OnFailureOutput { scope: part.scope.clone(), case_id, file, log_size }));
    session.unlogged = Some(output);
}

fn time_limit(session: &Session) -> Duration {
    let equipment = session.plan.instruments.iter().filter(|one| !one.is_whole_bench());
    let longest = equipment.map(|one| one.timeout_seconds).max();
    Duration::from_secs(longest.unwrap_or(EquipmentTable::default().timeout_seconds))
}

fn execute(session: &mut Session, part: &PartPlan, argv: &[String], said: &mut String) -> Result<(), String> {
    let Child { mut process, tree, mut output } =
        child::spawn(&part.context, &part.sandbox, argv, &session.variables(), Wiring::Plain)?;
    let (sender, blocks) = mpsc::sync_channel(16);
    thread::spawn(move || {
        let mut block = [0; 1 << 14];
        while let Ok(size @ 1..) = output.read(&mut block) {
            let _ = sender.send(block[..size].to_vec());
        }
    });
    let (limit, started, mut bytes) = (time_limit(session), Instant::now(), Vec::new());
    let (mut ended, mut cut_short, mut is_open) = (None, None, true);
    loop {
        session.equipment.watch();
        match blocks.recv_timeout(TICK) {
            Ok(block) => bytes.extend(block),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) if is_open => is_open = false,
            Err(RecvTimeoutError::Disconnected) => thread::sleep(TICK),
        }
        if bytes.len() > 3 * KEPT_BYTES {
            bytes.splice(KEPT_BYTES..bytes.len() - KEPT_BYTES, *b"\n[...]\n");
        }
        ended = ended.or_else(|| process.try_wait().transpose().map(|status| (status.ok(), Instant::now())));
        if ended.is_none() && cut_short.is_none() {
            let overdue = (started.elapsed() > limit).then(|| format!("timed out after {} s", limit.as_secs()));
            let cause = overdue.or_else(|| session.stop_request().map(|_| "the run was stopped".into()));
            cut_short =
                cause.map(|cause| (cause, Instant::now() + if tree.interrupt() { GRACE } else { Duration::ZERO }));
        }
        let overdue = cut_short.as_ref().and_then(|(_, kill_at)| Instant::now().checked_duration_since(*kill_at));
        if overdue.is_some() {
            tree.kill();
        }
        let is_drained = ended.is_some_and(|(_, at)| !is_open || at.elapsed() > DRAIN_LIMIT);
        if is_drained || overdue.is_some_and(|overdue| overdue > super::UNKILLABLE) {
            break;
        }
    }
    // What it left running ends with the rest of the run's processes, before `safe_state`.
    session.trees.push(tree);
    said.extend(text::printable(&bytes).lines().map(|line| format!("{line}\n")));
    match (cut_short, ended.and_then(|(status, _)| status)) {
        (Some((cause, _)), _) => Err(cause),
        (None, Some(status)) if status.success() => Ok(()),
        (None, status) => Err(status.map_or("it was lost".into(), process::describe_exit)),
    }
}
