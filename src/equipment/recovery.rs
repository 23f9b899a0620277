//! Runs the `safe_state` that is owed, where no supervisor is there to do it.

use std::time::Duration;

use super::{Mark, Remedy, Reservation, State, names, names_with, standing};
use crate::record::ExecutionId;
use crate::refusal::{AtPath, Result};
use crate::run_plan::{self, Secrets};
use crate::{host, process};

const USER: &str = "recovery";

/// For all equipment that nobody is using or holding. Returns what is still wrong.
pub fn recover() -> Result<Vec<String>> {
    let mut problems = Vec::new();
    for name in names(None).iter().filter(|name| standing(name).state == State::Unsafe) {
        run_plan::require_hil_gate(&format!("The safe_state of {name}"))?;
        match Reservation::try_take(std::slice::from_ref(name), USER).at(&host::state_dir())? {
            Ok(claim) => problems.extend(claim.make_safe(&mut run)),
            Err(reason) => {
                problems.push(format!("{name} is still unsafe: its safe_state is {reason}. Try again after that."))
            }
        }
    }
    Ok(problems)
}

/// The equipment that a run has marked unsafe, and that has a `safe_state`.
pub fn left_unsafe_by(id: &ExecutionId) -> Vec<String> {
    let is_left = |mark: Mark| mark.execution_id == *id && mark.safe_state.is_some();
    names_with("unsafe")
        .into_iter()
        .filter(|name| Mark::read(name).is_some_and(|mark| mark.is_ok_and(is_left)))
        .collect()
}

/// The last step of a run whose supervisor was killed. A hold does not stop it, since that waits for the run's end.
pub struct TakeOver {
    id: ExecutionId,
    tried: Vec<String>,
}

impl TakeOver {
    pub fn of(id: &ExecutionId) -> Self {
        Self { id: id.clone(), tried: Vec::new() }
    }

    /// Runs each `safe_state` once, unless another run has the equipment. Returns what went wrong.
    pub fn attempt(&mut self) -> Vec<String> {
        let mut problems = Vec::new();
        for name in self.untried() {
            if let Ok(Ok(claim)) = Reservation::try_take_despite_holds(std::slice::from_ref(&name), USER) {
                problems.extend(claim.make_safe(&mut run));
                self.tried.push(name);
            }
        }
        problems
    }

    pub fn is_done(&self) -> bool {
        self.untried().is_empty()
    }

    fn untried(&self) -> Vec<String> {
        left_unsafe_by(&self.id).into_iter().filter(|name| !self.tried.contains(name)).collect()
    }
}

fn run(Remedy { context, argv, timeout_seconds, .. }: &Remedy) -> Result<(), String> {
    let secrets = Secrets::new(&run_plan::secrets::values_in(&context.env));
    let done =
        process::capture(&mut context.command(&context.resolve(argv)?), &[], Duration::from_secs(*timeout_seconds));
    done.and_then(process::Captured::success).map(drop).map_err(|cause| secrets.mask(&cause.to_string()))
}
