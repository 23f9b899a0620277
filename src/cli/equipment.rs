//! `test-envs equipment`: what a person at the bench can do.

use std::process::ExitCode;

use super::print::{self, safe};
use super::project::facts;
use super::{Terminal, flag_set_by};
use crate::api::envs::EquipmentReply;
use crate::refusal::Result;
use crate::service::equipment;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show what is free, busy or unsafe (the default)
    List,
    /// Keep HIL runs waiting while you work on it. Returns once no run is using it
    Hold {
        name: String,
        /// Shown to whoever waits
        #[arg(long)]
        reason: Option<String>,
    },
    /// End a hold
    Release { name: String },
    /// Say that you have made it safe by hand. Runs nothing
    Clear { name: String },
    /// Run the safe_state of all that is unsafe. Needs PYTEST_HIL_ALLOW=true or ask
    Recover,
}

impl Args {
    pub fn run(self, cli: &Terminal) -> Result<ExitCode> {
        let service = &cli.service;
        let reply = match self.action.unwrap_or(Action::List) {
            Action::List => equipment::list(service),
            Action::Hold { name, reason } => equipment::hold(service, &name, reason.as_deref()),
            Action::Release { name } => equipment::release(service, &name),
            Action::Clear { name } => equipment::clear(service, &name),
            Action::Recover => {
                // Leaving would free the lock while `safe_state` still runs.
                crate::process::catch_requests_to_end();
                flag_set_by(signal_hook::consts::TERM_SIGNALS);
                equipment::recover(service)
            }
        }?;
        let code = if reply.problems.is_empty() { 0 } else { 3 };
        cli.show_uncut(reply, equipment_text);
        Ok(ExitCode::from(code))
    }
}

fn equipment_text(EquipmentReply { equipment, problems, warnings }: &EquipmentReply) -> String {
    let rows: Vec<_> =
        equipment.iter().map(|one| vec![safe(&one.name), facts(&one.state), facts(&one.holder)]).collect();
    if rows.is_empty() {
        return safe(problems.first().map_or("The registry has no [equipment] tables.", String::as_str));
    }
    print::table(&rows) + &safe(&[&warnings[..], problems].concat().join("\n"))
}
