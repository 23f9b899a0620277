//! Commands that take over an existing project and its results.

use std::path::PathBuf;
use std::process::ExitCode;

use console::style;

use super::{Terminal, print, print_runs};
use crate::adopt::hosts::McpHost;
use crate::adopt::import::{ImportRequest, Origin};
use crate::adopt::init;
use crate::api::runs::{ImportedRun, ShortRun};
use crate::api::setup::{CheckReply, ImportReply};
use crate::record::Mode;
use crate::refusal::Result;
use crate::service::{imports, setup};
use crate::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write test_envs.toml from the project's ct markers and test folders, or add what is new to it
    Init {
        /// Also add the server to this MCP host's project settings, with both gates closed
        #[arg(long, value_delimiter = ',', ignore_case = true)]
        host: Vec<McpHost>,
    },
    /// Validate the registry, and compare it with the project's files and ct markers
    Check {
        /// Exit with 1 if there is a warning
        #[arg(long)]
        strict: bool,
    },
    /// Add JUnit files from elsewhere to a target's history, once each
    Import {
        /// Files, folders or patterns. Together they are one run
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The TEST ID or scope that they belong to
        #[arg(long = "as")]
        name: String,
        /// Make a run of each file, oldest first
        #[arg(long)]
        each: bool,
        /// The branch that was tested
        #[arg(long)]
        branch: Option<String>,
        /// The hash of the commit that was tested. Default: unknown
        #[arg(long)]
        commit: Option<String>,
        /// The station that ran the tests. Default: unknown
        #[arg(long)]
        station: Option<String>,
        /// Default: unknown
        #[arg(long, value_parser = crate::one_of!(Mode), ignore_case = true)]
        mode: Option<Mode>,
        /// The runner's. One that is not 0 rules out a PASS
        #[arg(long, value_name = "CODE", allow_negative_numbers = true)]
        exit_code: Option<i32>,
    },
}

impl Command {
    pub fn run(self, cli: &Terminal) -> Result<ExitCode> {
        match self {
            Self::Init { host } => cli.show_uncut(setup::init(&cli.service, host)?, describe_init),
            Self::Check { strict } => {
                let reply = setup::check(&cli.service)?;
                let fails = strict && !reply.checked.warnings.is_empty();
                cli.show_uncut(reply, |CheckReply { checked, registry }| {
                    let counts = format!("TEST IDs: {}, scopes: {}.", checked.test_ids, checked.scopes);
                    format!("{}{} is valid. {counts}", remarks(&checked.warnings, &checked.hints), registry.display())
                });
                return Ok(u8::from(fails).into());
            }
            Self::Import { files, name, each, branch, commit, station, mode, exit_code } => {
                let origin = Origin { branch, commit, station, mode, exit_code };
                show_import(cli, imports::import(&cli.service, ImportRequest { files, name, each, origin })?);
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn warning_lines(warnings: &[String]) -> String {
    warnings.iter().map(|warning| format!("{} {}\n", style("warning:").yellow(), print::safe(warning))).collect()
}

fn remarks(warnings: &[String], hints: &[String]) -> String {
    let hints = hints.iter().map(|hint| format!("{} {}\n", style("hint:").cyan(), print::safe(hint)));
    [warning_lines(warnings)].into_iter().chain(hints).collect()
}

fn describe_init(adopted: &init::Adopted) -> String {
    let added = adopted.added.iter().map(|added| {
        let paths = print::safe(&text::head(&added.paths.join(", "), 100));
        vec![format!("+ {}", added.test_type.noun()), added.name.clone(), paths]
    });
    let files = adopted
        .files
        .iter()
        .map(|file| format!("{} {}\n", text::word(file.change), adopted.root.join(&file.path).display()));
    let table = print::table(&added.collect::<Vec<_>>());
    let next = match adopted.needs_setup {
        true => "run `test-envs setup`, and after that `test-envs run --all`",
        false => "try `test-envs run --all`",
    };
    format!(
        "{table}{}{}{}Read the registry: it is what an agent may run. Then {next}.",
        if table.is_empty() { "" } else { "\n" },
        remarks(&adopted.warnings, &adopted.hints),
        files.collect::<String>(),
    )
}

fn show_import(cli: &Terminal, reply: ImportReply) {
    let remark = |was_there| if was_there { "already imported" } else { "imported" };
    let row = |one: &ImportedRun<ShortRun>| {
        [print_runs::headline(&one.run.head), vec![remark(one.already_imported).into()]].concat()
    };
    match reply {
        ImportReply::One(one) => {
            cli.show(*one, |one| format!("{}\n{}", print_runs::run(&one.run), remark(one.already_imported)))
        }
        ImportReply::Each(each) => {
            cli.show_uncut(each, |each| print::table(&each.runs.iter().map(row).collect::<Vec<_>>()))
        }
    }
}
