//! `test-envs approve`: shows what it is about to accept, and asks if a person is at the terminal.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use super::print::{self, safe, table};
use super::print_runs::headline;
use super::{REFUSED, Terminal};
use crate::api::approval::ApprovalReply;
use crate::refusal::Result;
use crate::service::approve::approve;

#[derive(clap::Args)]
pub struct Args {
    /// A TEST ID or scope
    name: String,
    /// Show what would be accepted, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask. Without a terminal it never asks
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub fn run(self, cli: &Terminal) -> Result<ExitCode> {
        let asks = !self.yes && !cli.json && io::stdin().is_terminal() && io::stdout().is_terminal();
        let reply = approve(&cli.service, &self.name, |reply| {
            if !cli.json {
                print::line(&in_words(reply));
            }
            !self.dry_run && (!asks || is_confirmed())
        })?;
        cli.show_uncut(&reply, |reply| match &reply.written {
            Some(lock) => format!("Approved. Review {lock} and commit it."),
            None => "Nothing was approved.".into(),
        });
        Ok(ExitCode::from(if reply.written.is_some() || self.dry_run { 0 } else { REFUSED }))
    }
}

fn in_words(reply: &ApprovalReply) -> String {
    let mut out = String::new();
    for one in &reply.runs {
        out += &table(&[headline(&one.run)]);
        out += &format!("  cases: {}, limits: {}, assertions: {}\n", one.cases, one.limits, one.assertions);
        out.extend(one.accepted.iter().map(|entry| format!("  accepts as weaker: {}\n", safe(&entry.to_string()))));
    }
    out
}

fn is_confirmed() -> bool {
    print::line("Approve these checks? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok() && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}
