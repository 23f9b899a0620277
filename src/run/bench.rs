//! What surrounds the tests of a HIL run: recovery, the unsafe mark, `check`, and `safe_state` however they end.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use super::command::{Step, StepFailure};
use super::session::{Session, Stop};
use super::{Deadline, live, permit};
use crate::equipment::{Mark, SafeState, Spare, TryFailure};
use crate::record::Outcome;
use crate::record::event::Event;
use crate::run_plan::{Instrument, PartPlan, environment, secrets};

/// Time for a bench command that has overrun its limit to react to the interrupt.
const STEP_GRACE: Duration = Duration::from_secs(1);

pub fn guard(session: &mut Session, part: &PartPlan, round: u32, deadline: Deadline, tests: impl FnOnce(&mut Session)) {
    let still_unsafe = make_safe(session);
    // Only now: whoever is writing a dead run's result may be waiting for its equipment to be safe.
    live::recover(&session.plan.store);
    if !still_unsafe.is_empty() {
        return session.problem(Outcome::EnvironmentError, still_unsafe.join(" "));
    }
    if let Err(refusal) = permit::start_round(session, round) {
        return session.problem(Outcome::EnvironmentError, refusal.message);
    }
    let plan = session.plan.clone();
    let spare_for = |one: &Instrument| Spare::of(part.bench_context(), one.safe_state.as_deref().unwrap_or_default());
    let spares: Vec<_> = plan.instruments.iter().map(spare_for).collect();
    // Even a bug of ours must not skip `safe_state`.
    let ending = panic::catch_unwind(AssertUnwindSafe(|| {
        spares.iter().enumerate().try_for_each(|(position, spare)| mark_unsafe(session, position, part, spare))?;
        plan.instruments.iter().try_for_each(|instrument| check(session, instrument, part, deadline))?;
        tests(session);
        Ok(())
    }));
    match ending {
        Ok(Ok(())) => {}
        Ok(Err(stop)) => session.record_stop(stop),
        Err(_) => {
            session.problem(Outcome::Crashed, "test-envs itself failed during the run. Please report this.".into())
        }
    }
    session.sweep_and_warn();
    if let Some(message) = session.equipment.check_locks() {
        session.problem(Outcome::EnvironmentError, message);
    }
    for (instrument, spare) in plan.instruments.iter().zip(&spares) {
        if let Err(message) = leave_safe(session, instrument, part, spare) {
            session.problem(Outcome::EnvironmentError, message);
        }
    }
}

/// Runs the `safe_state` that earlier runs owe. Returns what is still unsafe, and why.
pub fn make_safe(session: &mut Session) -> Vec<String> {
    let Some(reservation) = session.equipment.reservation() else { return Vec::new() };
    reservation.make_safe(&mut |safe_state| {
        // It may be another project's, with secrets of its own.
        session.secrets.add(&secrets::values_in(&safe_state.context.env));
        execute(session, safe_state)
    })
}

fn mark_unsafe(session: &mut Session, position: usize, part: &PartPlan, spare: &Spare) -> Result<(), Stop> {
    let instrument = session.plan.instruments[position].clone();
    let mark = Mark {
        run: session.description(),
        execution_id: session.id().clone(),
        configured: environment::configured(&part.bench_context().env),
        identity: session.variables(),
        registry: session.plan.registry_path.clone(),
        target: session.plan.target.clone(),
        safe_state: instrument.safe_state,
        python: part.bench_context().python.clone().ok(),
        timeout_seconds: instrument.timeout_seconds,
        owner: session.fold.header.owner.clone(),
        grace_seconds: part.grace_seconds,
        name: Some(instrument.name.clone()),
        position: Some(position),
        variable_sources: part.variable_sources.clone(),
        base_python: spare.base_python.clone(),
    };
    let marked = session.equipment.mark_unsafe(&instrument.name, mark);
    marked.map_err(|refusal| Stop { outcome: Outcome::EnvironmentError, message: refusal.message })
}

fn check(session: &mut Session, instrument: &Instrument, part: &PartPlan, deadline: Deadline) -> Result<(), Stop> {
    let Some(argv) = &instrument.check else { return Ok(()) };
    let (label, limit) =
        (format!("check of {}", instrument.name), Some(Duration::from_secs(instrument.timeout_seconds)));
    let step = Step {
        label: &label,
        context: part.bench_context(),
        sandbox: &[],
        argv,
        limit,
        deadline: Some(deadline),
        grace: STEP_GRACE,
    };
    step.run(session).map_err(|failure| match failure {
        StepFailure::Stopped(stop) => stop,
        StepFailure::Failed(cause) | StepFailure::CutShort(cause) => Stop {
            outcome: Outcome::EnvironmentError,
            message: format!(
                "The {label} failed ({cause}), so no test started. Check that the equipment is on and connected."
            ),
        },
    })
}

fn leave_safe(session: &mut Session, instrument: &Instrument, part: &PartPlan, spare: &Spare) -> Result<(), String> {
    let name = &instrument.name;
    if let Some(argv) = instrument.safe_state.clone() {
        let limit = Duration::from_secs(instrument.timeout_seconds);
        let safe_state = SafeState { equipment: name.clone(), context: part.bench_context().clone(), argv, limit };
        let gone = safe_state.run(spare, &mut |once| execute(session, once)).map_err(|cause| {
            format!(
                "{name} is marked unsafe: look at the bench now. Its safe_state failed ({cause}). The next HIL run \
                 tries it again first. Or make it safe by hand and run `test-envs equipment clear {name}`."
            )
        })?;
        if !gone.is_empty() {
            session
                .record(Event::Warning(format!("The safe_state of {name} succeeded, although {}.", gone.join(", "))));
        }
    }
    session.equipment.mark_safe(name).map_err(|refusal| refusal.message)
}

fn execute(session: &mut Session, safe_state: &SafeState) -> Result<(), TryFailure> {
    let SafeState { equipment, context, argv, limit } = safe_state;
    let (label, limit) = (format!("safe_state of {equipment}"), Some(*limit));
    let done =
        Step { label: &label, context, sandbox: &[], argv, limit, deadline: None, grace: STEP_GRACE }.run(session);
    session.sweep_and_warn();
    done.map_err(|failure| match failure {
        StepFailure::CutShort(cause) => TryFailure::CutShort(cause),
        StepFailure::Failed(cause) | StepFailure::Stopped(Stop { message: cause, .. }) => TryFailure::Failed(cause),
    })
}
