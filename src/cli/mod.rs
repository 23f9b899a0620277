//! The command-line adapter: the same operations as the tools, printed for a person or as the tool's JSON.

mod adopt;
mod approve;
mod cause;
mod equipment;
mod gate;
mod help;
mod lab;
mod params;
mod plans;
pub mod print;
mod print_runs;
mod project;
mod questions;
mod reports;
mod runs;
mod triage;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use console::style;
use serde::Serialize;
use serde_json::json;

use crate::mcp::paging::Paged;
use crate::record::{Requester, Status};
use crate::refusal::{Code, Result};
use crate::service::plans::detached;
use crate::service::{Call, Service};
use crate::{mcp, process, run};

pub const REFUSED: u8 = 2;

/// Runs a project's allowlisted tests, for people and for AI agents.
#[derive(Parser)]
#[command(name = "test-envs", version, after_help = "Exit codes: 0 PASS, 1 FAIL, 2 refusal or usage, 3 ERROR, 4 SKIP.")]
struct Cli {
    /// The registry. Default: TEST_ENVS_REGISTRY, else the nearest test_envs.toml at or above this folder
    #[arg(long, global = true, value_name = "PATH")]
    registry: Option<PathBuf>,
    /// Print the reply that the MCP tool would give
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve MCP over stdio
    Serve,
    #[command(flatten)]
    Runs(runs::Command),
    /// Run a plan: every step, one verdict and one document
    Plan(plans::Args),
    #[command(flatten)]
    Triage(triage::Command),
    #[command(flatten)]
    Cause(cause::Command),
    #[command(flatten)]
    Project(project::Command),
    #[command(flatten)]
    Reports(reports::Command),
    #[command(flatten)]
    Adopt(adopt::Command),
    #[command(flatten)]
    Lab(lab::Command),
    #[command(flatten)]
    Gate(gate::Command),
    /// List, hold, release, clear or recover this machine's equipment
    Equipment(equipment::Args),
    /// Answer the question that a run is waiting on
    Answer(questions::AnswerArgs),
    /// Accept a target's checks as its latest runs had them, in test_envs.lock
    Approve(approve::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub struct Terminal {
    pub service: Service,
    pub json: bool,
}

impl Terminal {
    /// A call that waits to the end.
    pub fn call(&self) -> Call {
        Call::new(std::time::Duration::MAX, mcp::budget::LIMIT)
    }

    /// Prints the page of `reply` that a tool would give, as JSON or as `for_people` words it.
    pub fn show<T: Paged>(&self, reply: T, for_people: impl FnOnce(&T) -> String) {
        print::line(&if self.json { reply.to_json().to_string() } else { for_people(&reply.page()) });
    }

    /// The same, but a person gets all of it.
    pub fn show_whole<T: Paged>(&self, reply: T, for_people: impl FnOnce(&T) -> String) {
        print::line(&if self.json { reply.to_json().to_string() } else { for_people(&reply) });
    }

    /// For a reply that no tool gives.
    pub fn show_uncut<T: Serialize>(&self, reply: T, for_people: impl FnOnce(&T) -> String) {
        print::line(&if self.json { json!(reply).to_string() } else { for_people(&reply) });
    }
}

/// A second signal ends the process at once. Each supervisor still finishes its stop.
fn flag_set_by(signals: &[i32]) -> Arc<AtomicBool> {
    let flag = Arc::<AtomicBool>::default();
    for signal in signals {
        let _ = signal_hook::flag::register_conditional_shutdown(*signal, 3, flag.clone());
        let _ = signal_hook::flag::register(*signal, flag.clone());
    }
    flag
}

pub fn main() -> ExitCode {
    process::keep_std_handles_private();
    // Internal, and on the path of every run, so it is neither listed nor parsed.
    if std::env::args_os().nth(1).is_some_and(|word| word == "supervise") {
        run::supervisor::main();
        return ExitCode::SUCCESS;
    }
    if std::env::args_os().nth(1).is_some_and(|word| word == detached::COMMAND) {
        detached::main();
        return ExitCode::SUCCESS;
    }
    let words = help::grouped(Cli::command()).get_matches();
    let Cli { registry, json, command } = Cli::from_arg_matches(&words).unwrap_or_else(|usage| usage.exit());
    let cli = Terminal { service: Service::new(registry, Requester::Cli), json };
    dispatch(command, &cli).unwrap_or_else(|refusal| {
        if json {
            print::line(&json!({"error": refusal}).to_string());
        }
        eprintln!("{} {}", style("error:").red().bold().for_stderr(), print::safe(&refusal.message));
        if refusal.may_have_run { print::exit_code(Status::Error) } else { ExitCode::from(REFUSED) }
    })
}

fn dispatch(command: Command, cli: &Terminal) -> Result<ExitCode> {
    match command {
        Command::Serve => {
            let served = mcp::serve(Service::new(cli.service.registry_path().map(Into::into), Requester::Mcp));
            let cause = |cause| format!("The MCP session ended with an error: {cause}. Let an MCP host start `serve`.");
            served.map(|()| ExitCode::SUCCESS).map_err(|error| Code::Unavailable.because(cause(error)))
        }
        Command::Runs(command) => command.run(cli),
        Command::Plan(args) => args.run(cli),
        Command::Triage(command) => command.run(cli),
        Command::Cause(command) => command.run(cli),
        Command::Project(command) => command.run(cli),
        Command::Adopt(command) => command.run(cli),
        Command::Reports(command) => command.run(cli),
        Command::Lab(command) => command.run(cli),
        Command::Gate(command) => command.run(cli),
        Command::Equipment(args) => args.run(cli),
        Command::Answer(args) => args.run(cli),
        Command::Approve(args) => args.run(cli),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "test-envs", &mut script);
            print::line(&String::from_utf8_lossy(&script));
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// A flag that takes one of a vocabulary's words, which `--help` and completions then list.
#[macro_export]
macro_rules! one_of {
    ($words:ty) => {
        clap::builder::TypedValueParser::try_map(clap::builder::PossibleValuesParser::new(<$words>::WORDS), |word| {
            word.parse::<$words>()
        })
    };
}
