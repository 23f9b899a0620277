//! A plan in a process of its own, which outlives the server or terminal that started it.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::plans::PlanArgs;
use crate::record::{ExecutionId, Initiator, RequestedBy, Requester};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::run::{self, Launcher};
use crate::{campaign, process};

/// The first argument of that process.
pub const COMMAND: &str = "drive-plan";
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// It says no more than a caller can: the process checks the registry and the gate itself.
#[derive(Serialize, Deserialize)]
struct DetachedPlan {
    registry: PathBuf,
    via: Requester,
    by: RequestedBy,
    args: PlanArgs,
}

pub(super) fn start(registry: &Registry, Initiator { via, by }: Initiator, args: PlanArgs) -> Result<ExecutionId> {
    let order = DetachedPlan { registry: registry.path.clone(), via, by, args };
    let ask = || -> io::Result<Result<ExecutionId>> {
        let mut command = run::own_command()?;
        command.arg(COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = process::spawn_apart(&mut command)?;
        let (pipes, mut answer) = (child.stdin.take().zip(child.stdout.take()), String::new());
        thread::spawn(move || child.wait());
        let (orders, answers) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        serde_json::to_writer(orders, &order)?;
        BufReader::new(answers).read_line(&mut answer)?;
        Ok(serde_json::from_str(&answer)?)
    };
    ask().map_err(|cause| {
        Code::Unavailable.because(format!("The plan's own process did not start: {cause}. Try again."))
    })?
}

pub fn main() {
    let Ok(DetachedPlan { registry, via, by, args }) = serde_json::from_reader(io::stdin()) else { return };
    let launcher = Launcher::default();
    let started = Registry::load(&registry)
        .and_then(|registry| Ok((super::start(&registry, &launcher, Initiator { via, by }, args)?, registry.store())));
    let _ = writeln!(io::stdout(), "{}", serde_json::json!(started.as_ref().map(|(id, _)| id)));
    while started.as_ref().is_ok_and(|(id, store)| campaign::driven_ids(store).contains(id)) {
        thread::sleep(LOOK_EVERY);
    }
    launcher.await_take_overs();
}
