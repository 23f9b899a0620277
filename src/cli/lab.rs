//! Commands for a lab of stations.

use std::path::PathBuf;
use std::process::ExitCode;

use signal_hook::consts::{SIGINT, SIGTERM};

use super::gate::terms_text;
use super::print::{self, safe};
use super::project::facts;
use super::reports::warnings;
use super::{Terminal, flag_set_by, questions};
use crate::api::lab::StationReply;
use crate::host::LAB_CREDENTIALS;
use crate::lab::init::{self, Changes, Written};
use crate::refusal::Result;
use crate::registry::{self, Registry};
use crate::service::lab;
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
    pub fn run(self, cli: &Terminal) -> Result<ExitCode> {
        match self {
            Self::Station => {
                let must_stop = flag_set_by(&[SIGINT, SIGTERM]);
                let registry = Registry::load(&registry::locate(cli.service.registry_path())?)?;
                questions::attend_station(cli, registry.clone());
                station::run(&registry, &must_stop)?;
            }
            Self::Lab(Lab::Init { folder, host, port, station, caller, remove }) => {
                let written =
                    init::init(&folder, Changes { hosts: host, port, stations: station, callers: caller, remove })?;
                cli.show_uncut(written, next_steps);
            }
            Self::Lab(Lab::Stations { name }) => {
                let reply = lab::stations(&cli.service.registry()?, name.as_deref())?;
                // Whole, unlike a tool's reply.
                cli.show_uncut(reply, |reply| table(&reply.stations));
            }
            Self::Lab(Lab::Sync) => cli.show_uncut(lab::sync(&cli.service)?, |reply| {
                format!("{}Results fetched: {}", warnings(&reply.warnings), reply.fetched)
            }),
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

fn table(stations: &[StationReply]) -> String {
    let mut rows = vec![["STATION", "STATE", "COMMIT", "HIL", "EQUIPMENT", "RUNNING"].map(String::from).to_vec()];
    let mut notes = String::new();
    for station in stations {
        let equipment = station.equipment.iter().map(|one| format!("{} {}", safe(&one.name), facts(&one.state)));
        rows.push(vec![
            safe(&station.name),
            facts(&station.state),
            facts(&station.commit),
            match (station.hil_needs_grant, station.pytest_hil_allow) {
                (true, _) => "ask",
                (false, true) => "allowed",
                (false, false) => "closed",
            }
            .into(),
            equipment.collect::<Vec<_>>().join(", "),
            facts(&station.running),
        ]);
        notes.extend(station.accepts_code.then(|| format!("{} accepts your code.\n", station.name)));
        notes.extend(station.problem.iter().map(|problem| format!("{}: {problem}\n", station.name)));
        let targets = station.details.iter().flat_map(|details| &details.targets);
        notes.extend(targets.map(|target| {
            let grant = target.grant.as_ref().map_or(String::new(), |terms| format!(", allowed {}", terms_text(terms)));
            format!("  {} ({}){grant}\n", target.name, facts(&target.fixture_modes))
        }));
    }
    if stations.is_empty() { "No station has joined this lab.".into() } else { print::table(&rows) + &safe(&notes) }
}
