//! The process that owns one run. It outlives a server that is killed, and so can still stop the run in order.

use std::io::{self, BufRead, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use chrono::Local;

use super::command::{Step, StepFailure};
use super::live::{self, Journal};
use super::session::{Session, Stop};
use super::standby::{Launch, Standby};
use super::{
    Deadline, Instruction, SupervisorReply, bench, collect, command, elves, finish, in_scratch, log, on_failure,
    permit, provenance, python, queue, watcher,
};
use crate::record::event::{Event, Header};
use crate::record::{ExecutionId, Kind, Mode, Outcome};
use crate::refusal::{Refusal, Result};
use crate::run_plan::{PartPlan, RunPlan, RunnerPlan};
use crate::store::index::OwnChange;
use crate::{gate, process, triage};

/// How many runners a flaky check or a run of `all` starts ahead of the one in progress.
const LOOKAHEAD: usize = 2;

const IN_HOSTS_JOB: &str = "The program that started test-envs keeps it in a Windows job. If that program quits during \
    a run, the run is killed, and safe_state waits for the next start. Let runs end before you close it.";

/// The body of `test-envs supervise`.
pub fn main() {
    process::catch_requests_to_end();
    process::adopt_orphans();
    let server_gone = Arc::<AtomicBool>::default();
    let orders = read_orders(server_gone.clone());
    let owner = format!("{}-{}", ExecutionId::after(None), std::process::id());
    let (mut standby, mut idle_until) = (None, None);
    while !process::is_asked_to_end() && idle_until.is_none_or(|end| Instant::now() < end) {
        match orders.recv_timeout(Duration::from_millis(500)) {
            Ok(Instruction::StandBy { launch, idle_seconds }) => {
                standby = launch.start_ahead(&owner);
                idle_until = Some(Instant::now() + Duration::from_secs(idle_seconds));
            }
            Ok(Instruction::Run { plan, id }) => {
                if let Err(refusal) = supervise(*plan, id, owner, standby.take(), server_gone, &orders) {
                    report(&SupervisorReply::Refused(refusal));
                }
                break;
            }
            Ok(Instruction::Recover(job)) => {
                process::delay_shutdown();
                report(&SupervisorReply::Recovered(job.run(&|| report(&SupervisorReply::Recovering))));
                break;
            }
            Ok(Instruction::Watch { store, id }) => return watcher::watch(&store, &id, &orders),
            Ok(Instruction::Proceed | Instruction::Dismiss) | Err(mpsc::RecvTimeoutError::Disconnected) => break,
            // It leaves by itself if the project's own code would load before the pause.
            Err(_) if standby.as_mut().is_some_and(|one| !matches!(one.child.process.try_wait(), Ok(None))) => break,
            Err(_) => {}
        }
    }
    dismiss(standby);
}

fn read_orders(server_gone: Arc<AtomicBool>) -> mpsc::Receiver<Instruction> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let lines = io::stdin().lock().lines().map_while(io::Result::ok);
        lines.map_while(|line| serde_json::from_str(&line).ok()).for_each(|order| drop(sender.send(order)));
        server_gone.store(true, Ordering::Relaxed);
    });
    receiver
}

fn report(report: &SupervisorReply) {
    let line = serde_json::to_string(report).unwrap_or_default();
    // Nobody may be listening any more.
    let _ = writeln!(io::stdout(), "{line}");
}

fn dismiss(standbys: impl IntoIterator<Item = Standby>) {
    for mut standby in standbys {
        standby.child.tree.kill();
        let _ = standby.child.process.wait();
    }
}

fn supervise(
    plan: RunPlan,
    id: Option<ExecutionId>,
    owner: String,
    standby: Option<Standby>,
    server_gone: Arc<AtomicBool>,
    orders: &mpsc::Receiver<Instruction>,
) -> Result<()> {
    if plan.mode() == Mode::Hil {
        gate::require_unlocked("This run")?;
        process::delay_shutdown();
    }
    let (journal, header) = Journal::admit(&plan.store, id, |id| header_of(&plan, id, owner))?;
    report(&SupervisorReply::Accepted(header.execution_id.clone()));
    watcher::await_start(&plan, orders);
    let mut session = Session::new(plan, journal, header, server_gone);
    session.standbys.extend(standby);
    let _presence = permit::enter(&mut session);
    if session.plan.tested.tested_code.is_some() {
        session.record(Event::Tested(session.plan.tested.clone()));
    }
    if (session.plan.mode() == Mode::Hil || session.plan.detach) && process::is_in_hosts_job() {
        session.record(Event::Warning(IN_HOSTS_JOB.into()));
    }

    let turn = queue::wait(&mut session);
    let (plan, started) = (session.plan.clone(), Instant::now());
    let (log_creation, opened) = OwnChange::around(&plan.store, &plan.target, || open_log(&session));
    let turn = turn.map_err(|stop| session.record_stop(stop)).ok();
    match (opened, &turn) {
        (Err(refusal), _) => session.problem(Outcome::EnvironmentError, refusal.message),
        (Ok(()), Some(_)) => execute(&mut session),
        (Ok(()), None) => {}
    }
    dismiss(std::mem::take(&mut session.standbys));
    if plan.rounds > 1 && plan.scratch.is_none() {
        provenance::notice_edits(&mut session);
    }
    let duration = started.elapsed().as_secs_f64();
    let collected = collect::collect(&plan.store, &session.fold, &session.secrets);
    collected.into_iter().for_each(|event| session.record(event));
    let left_unsafe = session.equipment.release();
    if !left_unsafe.is_empty() {
        session.record(Event::UnsafeEquipment(left_unsafe));
    }

    let (record, is_stored) = finish::conclude(session, duration, &log_creation);
    drop(turn);
    report(&SupervisorReply::Done((!is_stored).then(|| Box::new(record.clone()))));
    if let Some(ollama) = &plan.ollama
        && is_stored
        && triage::diagnosis::is_wanted(&record)
        && !record.outcome.was_called_off()
    {
        triage::diagnosis::ensure(&plan.store, ollama, &record, &plan.secret_values());
    }
    Ok(())
}

fn header_of(plan: &RunPlan, execution_id: ExecutionId, owner: String) -> Header {
    Header {
        execution_id,
        target: plan.target.clone(),
        fixture_mode: plan.mode().into(),
        kind: plan.kind,
        station: plan.station.clone(),
        test_request: plan.requester,
        requested_by: Some(plan.requested_by.clone()),
        accepted_at: Local::now().fixed_offset(),
        about: plan.about.clone(),
        skips_matter: plan.skips_matter,
        rounds: plan.rounds,
        watched_case: plan.watched_case.clone(),
        numbered_cases: plan.numbered_cases.clone(),
        collect: plan.collect.clone(),
        max_log_bytes: plan.store.settings.max_log_mb << 20,
        grace_seconds: plan.parts.iter().map(|part| part.grace_seconds).max().unwrap_or_default(),
        owner,
    }
}

fn open_log(session: &Session) -> Result<()> {
    let path = session.plan.store.files(&session.plan.target, session.id()).log;
    let log = log::Writer::create(&path, &session.journal.folder, session.fold.header.max_log_bytes);
    *session.log() = Some(log.map_err(|cause| Refusal::storage(&path, cause))?);
    Ok(())
}

fn execute(session: &mut Session) {
    let has_equipment = !session.plan.instruments.is_empty();
    if !has_equipment {
        // A run that died ahead of us in the queue may still have processes in the project.
        live::recover(&session.plan.store);
    }
    session.record(Event::Started(Local::now().fixed_offset()));
    if let Err(stop) = in_scratch::enter(session) {
        return session.record_stop(stop);
    }
    let plan = session.plan.clone();
    let overall = plan.options.timeout_seconds.map(|seconds| Deadline::after(seconds, session));
    let schedule: Vec<_> =
        (0..plan.rounds).flat_map(|round| plan.parts.iter().map(move |part| (round, part))).collect();
    let mut started_ahead = 1;
    for (number, (round, part)) in schedule.iter().enumerate() {
        session.record(Event::Part { round: *round, scope: part.scope.clone(), command: part.plain_command() });
        if let Some(asked) = part.only.clone().filter(|_| plan.kind == Kind::Rerun) {
            session.record(Event::RerunCases(asked));
        }
        let deadline = Deadline::after(part.timeout_seconds, session).or_sooner(overall);
        if let Some(stop) = deadline.stop_request(session) {
            return session.record_stop(stop);
        }
        while started_ahead < schedule.len().min(number + 1 + LOOKAHEAD) {
            let launch = Launch::ahead_of(&plan, schedule[started_ahead].1);
            session.standbys.extend(launch.and_then(|launch| launch.start_ahead(&session.fold.header.owner)));
            started_ahead += 1;
        }
        if has_equipment {
            bench::guard(session, part, *round, deadline, |session| run_part(session, part, number, deadline));
        } else {
            run_part(session, part, number, deadline);
        }
        provenance::record(session, part);
        if session.fold.was_called_off() || (plan.parts.len() == 1 && session.fold.is_hopeless()) {
            return;
        }
    }
}

fn run_part(session: &mut Session, part: &PartPlan, number: usize, deadline: Deadline) {
    match (prepare(session, part, deadline).map(|()| elves::keep(session, part)), &part.runner) {
        (Err(stop), _) => session.record_stop(stop),
        (Ok(()), _) if in_scratch::ends_as_known(session, part) => {}
        (Ok(()), RunnerPlan::Command { argv, junit }) => command::run_tests(session, part, argv, junit, deadline),
        (Ok(()), RunnerPlan::Python { runner, paths }) => {
            let launch = Launch::of(&session.plan, part, *runner, paths);
            python::run_tests(session, part, &launch, number, deadline);
        }
    }
    session.sweep_and_warn();
    on_failure::copy_to_log(session);
}

fn prepare(session: &mut Session, part: &PartPlan, deadline: Deadline) -> Result<(), Stop> {
    let (context, sandbox, grace) = (&part.context, &part.sandbox, Duration::from_secs(part.grace_seconds));
    part.prepare.iter().try_for_each(|argv| {
        let step = Step { label: "prepare", context, sandbox, argv, limit: None, deadline: Some(deadline), grace };
        step.run(session).map_err(|failure| match failure {
            StepFailure::Stopped(stop) => stop,
            StepFailure::Failed(cause) | StepFailure::CutShort(cause) => Stop {
                outcome: Outcome::EnvironmentError,
                message: format!("The prepare command `{}` failed ({cause}). Fix it, then run again.", argv.join(" ")),
            },
        })
    })
}
