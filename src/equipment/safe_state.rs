//! How a `safe_state` command is tried, for a run and for recovery alike.

use std::io;
use std::time::Duration;

use super::Spare;
use crate::process;
use crate::registry::format::Argv;
use crate::run_plan::{Context, Secrets, secrets};

#[derive(Clone)]
pub struct SafeState {
    pub equipment: String,
    pub context: Context,
    pub argv: Argv,
    pub limit: Duration,
}

/// Why one try failed.
pub enum TryFailure {
    /// It timed out or was killed, which says nothing about the equipment: the machine may have been frozen.
    CutShort(String),
    Failed(String),
}

/// Runs the command once.
pub type Executor<'a> = &'a mut dyn FnMut(&SafeState) -> Result<(), TryFailure>;

impl SafeState {
    /// On success, names what was gone and had to be replaced from `spare`.
    pub fn run(&self, spare: &Spare, execute: Executor) -> Result<Vec<String>, String> {
        let mut is_last_try = false;
        loop {
            let gone = spare.gone(&self.context);
            let done = match spare.stand_in_for(self) {
                Ok((stand_in, _folder)) => execute(&stand_in),
                Err(cause) => Err(TryFailure::Failed(format!("its copy could not be written: {cause}"))),
            };
            let cause = match done {
                Ok(()) => return Ok(gone),
                // Files can also vanish while it runs.
                Err(TryFailure::Failed(cause)) if spare.gone(&self.context) == gone => cause,
                Err(TryFailure::Failed(cause) | TryFailure::CutShort(cause)) if is_last_try => cause,
                Err(_) => {
                    is_last_try = true;
                    continue;
                }
            };
            return Err(if gone.is_empty() { cause } else { format!("{}; without that: {cause}", gone.join(", ")) });
        }
    }

    /// The executor where there is no run, and so no log.
    pub(super) fn execute_quietly(&self) -> Result<(), TryFailure> {
        let argv = self.context.resolve(&self.argv).map_err(TryFailure::Failed)?;
        let done = process::capture(&mut self.context.command(&argv), &[], self.limit);
        let was_killed = done.as_ref().is_ok_and(|done| process::was_killed(done.status));
        done.and_then(process::Captured::success).map(drop).map_err(|cause| {
            let said = Secrets::new(&secrets::values_in(&self.context.env)).mask(&cause.to_string());
            let is_cut_short = was_killed || cause.kind() == io::ErrorKind::TimedOut;
            if is_cut_short { TryFailure::CutShort(said) } else { TryFailure::Failed(said) }
        })
    }
}
