//! What surrounds the tests of a HIL run: recovery, the unsafe mark, `check`, and `safe_state` however they end.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use super::Deadline;
use super::command::{Step, StepFailure};
use super::session::{Session, Stop};
use crate::equipment::{Mark, Reservation};
use crate::record::Outcome;
use crate::run_plan::{Context, Instrument, PartPlan, environment, secrets};

/// Time for a bench command that has overrun its limit to react to the interrupt.
const STEP_GRACE: Duration = Duration::from_secs(1);

pub fn guard(
    session: &mut Session,
    claim: &Reservation,
    part: &PartPlan,
    deadline: Deadline,
    tests: impl FnOnce(&mut Session),
) {
    let still_unsafe = make_safe(session, claim);
    if !still_unsafe.is_empty() {
        return session.problem(Outcome::EnvironmentError, still_unsafe.join(" "));
    }
    let plan = session.plan.clone();
    // Even a bug of ours must not skip `safe_state`.
    let ending = panic::catch_unwind(AssertUnwindSafe(|| {
        plan.instruments.iter().try_for_each(|instrument| mark_unsafe(session, instrument, part))?;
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
    for Instrument { name, safe_state: argv, timeout_seconds, .. } in &plan.instruments {
        let done = argv.iter().try_for_each(|argv| safe_state(session, name, &part.context, argv, *timeout_seconds));
        let done = done.map_err(|cause| {
            format!(
                "{name} is marked unsafe: look at the bench now. Its safe_state failed ({cause}). The next \
                 HIL run tries it again first; or make it safe by hand and run `test-envs equipment clear {name}`."
            )
        });
        if let Err(message) = done.and_then(|()| Mark::unset(name).map_err(|refusal| refusal.message)) {
            session.problem(Outcome::EnvironmentError, message);
        }
    }
}

/// Runs the `safe_state` that earlier runs owe. Returns what is still unsafe, and why.
pub fn make_safe(session: &mut Session, claim: &Reservation) -> Vec<String> {
    claim.make_safe(&mut |remedy| {
        // It may be another project's, with secrets of its own.
        session.secrets.add(&secrets::values_in(&remedy.context.env));
        safe_state(session, &remedy.equipment, &remedy.context, &remedy.argv, remedy.timeout_seconds)
    })
}

fn mark_unsafe(session: &Session, instrument: &Instrument, part: &PartPlan) -> Result<(), Stop> {
    let mark = Mark {
        run: session.description(),
        execution_id: session.id().clone(),
        configured: environment::configured(&part.context.env),
        identity: session.variables(),
        registry: session.plan.registry_path.clone(),
        target: session.plan.target.clone(),
        safe_state: instrument.safe_state.clone(),
        python: part.context.python.clone().ok(),
        timeout_seconds: instrument.timeout_seconds,
        owner: session.fold.header.owner.clone(),
        grace_seconds: part.grace_seconds,
    };
    mark.set(&instrument.name).map_err(|refusal| Stop { outcome: Outcome::EnvironmentError, message: refusal.message })
}

fn check(session: &mut Session, instrument: &Instrument, part: &PartPlan, deadline: Deadline) -> Result<(), Stop> {
    let Some(argv) = &instrument.check else { return Ok(()) };
    let (label, limit) =
        (format!("check of {}", instrument.name), Some(Duration::from_secs(instrument.timeout_seconds)));
    let step = Step {
        label: &label,
        context: &part.context,
        sandbox: &[],
        argv,
        limit,
        deadline: Some(deadline),
        grace: STEP_GRACE,
    };
    step.run(session).map_err(|failure| match failure {
        StepFailure::Stopped(stop) => stop,
        StepFailure::Failed(cause) => Stop {
            outcome: Outcome::EnvironmentError,
            message: format!("The {label} failed ({cause}), so no test started. See that it is on and connected."),
        },
    })
}

fn safe_state(
    session: &mut Session,
    name: &str,
    context: &Context,
    argv: &[String],
    seconds: u64,
) -> Result<(), String> {
    let (label, limit) = (format!("safe_state of {name}"), Some(Duration::from_secs(seconds)));
    let done =
        Step { label: &label, context, sandbox: &[], argv, limit, deadline: None, grace: STEP_GRACE }.run(session);
    session.sweep_and_warn();
    done.map_err(|(StepFailure::Failed(cause) | StepFailure::Stopped(Stop { message: cause, .. }))| cause)
}
