//! `test-envs equipment`: what a person at the bench can do.

use std::process::ExitCode;

use serde_json::json;

use super::print::{self, items, plain};
use super::{Context, flag_set_by};
use crate::equipment::{self, State};
use crate::host;
use crate::refusal::Result;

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
    /// Run the safe_state of all that is unsafe. Needs PYTEST_HIL_ALLOW=true
    Recover,
}

impl Args {
    pub fn run(self, cli: &Context) -> Result<ExitCode> {
        let (registry, mut warnings) = match cli.service.registry() {
            Ok(registry) => (Some(registry), Vec::new()),
            Err(invalid) => {
                let stand_in = cli.service.stand_in_registry();
                if equipment::states(stand_in.as_ref()).is_empty() {
                    return Err(invalid);
                }
                (stand_in, vec![invalid.message])
            }
        };
        let registry = registry.as_ref();
        let registered = |name: &str| equipment::lookup(registry, name);
        let mut problems = Vec::new();
        match self.action.unwrap_or(Action::List) {
            Action::List => {}
            Action::Hold { name, reason } => {
                let person = host::setting("USER").or_else(|| host::setting("USERNAME")).unwrap_or("a person".into());
                let reason = reason.map_or(String::new(), |reason| format!(": {reason}"));
                let since = chrono::Local::now().format("%Y-%m-%d %H:%M");
                let holder = format!("{person} on {} since {since}{reason}", host::station_name());
                if equipment::hold(&registered(&name)?, &holder)? == State::Unsafe {
                    warnings.push(format!(
                        "{name} is held, but may be powered: make it safe by hand, then run `test-envs equipment clear {name}`."
                    ));
                }
            }
            Action::Release { name } => equipment::release(&registered(&name)?)?,
            Action::Clear { name } => equipment::clear(&registered(&name)?)?,
            Action::Recover => {
                // Leaving would free the lock while `safe_state` still runs.
                flag_set_by(signal_hook::consts::TERM_SIGNALS);
                problems = equipment::recover()?;
            }
        }
        cli.show(
            json!({"equipment": equipment::states(registry), "problems": problems, "warnings": warnings}),
            |reply| {
                let row = |one: &serde_json::Value| ["name", "state", "holder"].map(|key| plain(&one[key])).to_vec();
                let rows: Vec<_> = items(&reply["equipment"]).iter().map(row).collect();
                if rows.is_empty() {
                    problems
                        .first()
                        .map_or("The registry has no [equipment] tables.".into(), |problem| print::safe(problem))
                } else {
                    print::table(&rows) + &print::safe(&[&warnings[..], &problems].concat().join("\n"))
                }
            },
        );
        Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(3) })
    }
}
