//! Commands for a lab of stations.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Value, json};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::print::{self, items, plain};
use super::{Context, flag_set_by};
use crate::host::LAB_CREDENTIALS;
use crate::lab::init::{self, Changes, Written};
use crate::refusal::Result;
use crate::registry::{self, Registry};
use crate::service::remote;
use crate::station;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take runs from the lab's broker, until stopped
    Station,
    /// Set up a lab of stations, list them, or fetch their results
    #[command(subcommand)]
    Lab(Lab),
}

#[derive(clap::Subcommand)]
pub enum Lab {
    /// Write or update the broker's configuration and each member's credentials
    Init {
        /// A folder outside the project, on the broker's machine
        folder: PathBuf,
        /// A name or address under which members reach the broker. Repeatable. Default: 127.0.0.1
        #[arg(long)]
        host: Vec<String>,
        /// Default: 4222
        #[arg(long)]
        port: Option<u16>,
        /// Add a station, by its TEST_NAME. Repeatable
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        station: Vec<String>,
        /// Add somebody who may submit runs. Repeatable
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        caller: Vec<String>,
        /// Revoke a member's credentials. Repeatable
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        remove: Vec<String>,
    },
    /// List the stations, or show one with its targets
    Stations { name: Option<String> },
    /// Fetch every result of the lab that this project lacks
    Sync,
}

impl Command {
    pub fn run(self, cli: &Context) -> Result<ExitCode> {
        match self {
            Self::Station => {
                let must_stop = flag_set_by(&[SIGINT, SIGTERM]);
                station::run(&Registry::load(&registry::locate(cli.service.registry_path())?)?, &must_stop)?;
            }
            Self::Lab(Lab::Init { folder, host, port, station, caller, remove }) => {
                let written =
                    init::init(&folder, Changes { hosts: host, port, stations: station, callers: caller, remove })?;
                cli.show(json!(written), |_| next_steps(&written));
            }
            Self::Lab(Lab::Stations { name }) => {
                let stations = remote::stations(&cli.service.registry()?, name.as_deref())?;
                // Whole, unlike a tool's reply.
                print::line(&if cli.json { json!({"stations": stations}).to_string() } else { table(&stations) });
            }
            Self::Lab(Lab::Sync) => {
                let collected = remote::sync(&cli.service.registry()?)?;
                cli.show(json!({"fetched": collected.fetched.len(), "warnings": collected.warnings}), |reply| {
                    let warnings =
                        items(&reply["warnings"]).iter().map(|warning| format!("warning: {}\n", plain(warning)));
                    format!("{}Results fetched: {}", warnings.collect::<String>(), reply["fetched"])
                });
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn next_steps(written: &Written) -> String {
    let mut text = format!("Start or restart the broker:\n  nats-server -c \"{}\"\n", written.config.display());
    if !written.removed.is_empty() {
        text += &format!("From then on it refuses the old credentials of {}.\n", written.removed.join(", "));
    }
    text += &format!("\nIn test_envs.toml:\n  [lab]\n  url = \"{}\"\n", written.url);
    if !written.credentials.is_empty() {
        text += &format!("\nGive each member its folder, and set {LAB_CREDENTIALS} to it there:\n");
        text.extend(written.credentials.iter().map(|folder| format!("  {}\n", folder.display())));
    }
    text
}

fn table(stations: &[Value]) -> String {
    let mut rows = vec![["STATION", "STATE", "COMMIT", "HIL", "EQUIPMENT", "RUNNING"].map(String::from).to_vec()];
    let mut notes = String::new();
    for station in stations {
        let equipment =
            items(&station["equipment"]).iter().map(|one| format!("{} {}", plain(&one["name"]), plain(&one["state"])));
        rows.push(vec![
            plain(&station["name"]),
            plain(&station["state"]),
            plain(&station["commit"]),
            if station["pytest_hil_allow"] == true { "allowed" } else { "closed" }.into(),
            equipment.collect::<Vec<_>>().join(", "),
            plain(&station["running"]),
        ]);
        notes
            .extend(station.get("problem").map(|problem| format!("{}: {}\n", plain(&station["name"]), plain(problem))));
        let targets = items(&station["targets"]).iter();
        notes.extend(
            targets.map(|target| format!("  {} ({})\n", plain(&target["name"]), plain(&target["fixture_modes"]))),
        );
    }
    if stations.is_empty() { "No station has joined this lab.".into() } else { print::table(&rows) + &notes }
}
