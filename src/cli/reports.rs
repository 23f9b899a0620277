//! Commands that write reports, publish them and prune old runs.

use std::path::PathBuf;
use std::process::ExitCode;

use chrono::TimeDelta;
use indicatif::DecimalBytes;

use super::print::{self, safe};
use super::{REFUSED, Terminal, print_runs};
use crate::api::reports::{ExportArgs, PruneArgs, PruneReply, PublishReply};
use crate::api::runs::RunReply;
use crate::one_of;
use crate::record::PandocFormat;
use crate::refusal::Result;
use crate::service::{exports, prune, publish};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a run's reports again, or export it for CI. Runs nothing
    Report {
        #[command(flatten)]
        run: Run,
        /// Also write these reports
        #[arg(long, ignore_case = true, value_parser = one_of!(PandocFormat))]
        pandoc: Option<PandocFormat>,
        /// Write no Markdown report
        #[arg(long)]
        no_markdown: bool,
        /// Write JUnit XML to this file, or print it with `-`
        #[arg(long, value_name = "FILE")]
        junit: Option<PathBuf>,
        /// Append a short summary to this file, such as $GITHUB_STEP_SUMMARY, or print it with `-`
        #[arg(long, value_name = "FILE")]
        summary: Option<PathBuf>,
    },
    /// Write a run's page and the overviews into the MkDocs tree. Needs MKDOC_UPDATE=true
    Publish {
        #[command(flatten)]
        run: Run,
        /// Each target's latest full run, for each mode and station
        #[arg(long, conflicts_with = "name_or_id")]
        all: bool,
        /// Also replace pages that someone else wrote or edited
        #[arg(long)]
        force: bool,
    },
    /// Delete old runs. Each latest and each published run stays
    #[command(group = clap::ArgGroup::new("rule").required(true).multiple(true))]
    Prune {
        /// Only this TEST ID or scope
        name: Option<String>,
        /// Only runs older than this, such as 12h, 90d or 8w
        #[arg(long, group = "rule", value_name = "AGE", value_parser = age)]
        older_than: Option<TimeDelta>,
        /// Keep this many of each target's newest runs
        #[arg(long, group = "rule", value_name = "COUNT")]
        keep: Option<usize>,
        /// Only list what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Write a Word file whose styles you can change to restyle DOCX reports
    ReferenceDocx,
    /// Copy the built-in report templates into the project, to change them
    Templates,
}

#[derive(clap::Args)]
pub struct Run {
    /// An execution id, or a TEST ID, scope or plan for its latest full run. Default: the latest full run of any
    name_or_id: Option<String>,
}

impl Command {
    pub fn run(self, cli: &Terminal) -> Result<ExitCode> {
        let service = &cli.service;
        match self {
            Self::Report { run: Run { name_or_id }, pandoc, no_markdown, junit, summary } => {
                let pandoc = pandoc.unwrap_or(PandocFormat::None);
                let args = ExportArgs { name_or_id, markdown: !no_markdown, pandoc, junit, summary };
                if let Some(campaign) = exports::export_document(service, &args)? {
                    cli.show_whole(campaign, print_runs::execution);
                    return Ok(ExitCode::SUCCESS);
                }
                let reply = exports::export(service, &args)?;
                eprint!("{}", warnings(&reply.summary_warnings));
                if reply.text.is_empty() {
                    cli.show(reply.run, |run| exported(run, &args));
                } else {
                    print::line(&reply.text);
                }
            }
            Self::Publish { all: true, force, .. } => {
                cli.show_uncut(publish::publish_all(service, force)?, |all| {
                    all.published.iter().map(published).collect()
                });
            }
            Self::Publish { run, force, .. } => cli.show(publish::publish(service, run.name_or_id, force)?, published),
            Self::Prune { name, older_than, keep, dry_run } => {
                let reply = prune::prune(service, PruneArgs { name, older_than, keep, dry_run })?;
                let code = if reply.errors.is_empty() { 0 } else { REFUSED };
                cli.show_uncut(reply, pruned);
                return Ok(code.into());
            }
            Self::ReferenceDocx => cli.show_uncut(exports::reference_docx(service)?, |reply| {
                format!("Wrote {}. DOCX reports take their styles from it.", reply.path)
            }),
            Self::Templates => cli.show_uncut(exports::templates(service)?, |reply| {
                let written = reply.written.iter().map(|path| format!("wrote {path}\n"));
                written.chain(reply.kept.iter().map(|path| format!("kept  {path}\n"))).collect()
            }),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn exported(run: &RunReply, args: &ExportArgs) -> String {
    let row = |label: &str, text: String| vec![format!("  {label}"), text];
    let written = print_runs::report_paths(&run.reports);
    let mut rows: Vec<_> = written.map(|(kind, path)| row(kind, safe(path))).collect();
    for (kind, path) in [("junit", &args.junit), ("summary", &args.summary)] {
        rows.extend(path.iter().map(|path| row(kind, path.display().to_string())));
    }
    print::table(&[print_runs::headline(&run.head)]) + &print::table(&rows) + &warnings(&run.warnings)
}

pub(super) fn warnings(all: &[String]) -> String {
    all.iter().map(|warning| format!("warning: {}\n", safe(warning))).collect()
}

fn published(reply: &PublishReply) -> String {
    let unchanged = if reply.files_changed == 0 { " (unchanged)" } else { "" };
    let mode = reply.fixture_mode.map_or(String::new(), |mode| format!(" ({mode})"));
    let page = safe(&format!("{}{mode}  {}", reply.test_id, reply.mkdocs));
    format!("{}  {page}{unchanged}\n{}", print::status(reply.status), warnings(&reply.warnings))
}

fn pruned(reply: &PruneReply) -> String {
    let rows: Vec<_> = reply.runs.iter().map(|run| vec![safe(&run.test_id), run.execution_id.to_string()]).collect();
    format!(
        "{}{}{} {} {} ({}).",
        print::table(&rows),
        warnings(&reply.errors),
        if reply.dry_run { "Would delete" } else { "Deleted" },
        reply.total,
        if reply.total == 1 { "run" } else { "runs" },
        DecimalBytes(reply.bytes),
    )
}

fn age(text: &str) -> Result<TimeDelta, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let hours = [("h", 1), ("d", 24), ("w", 24 * 7)]
        .into_iter()
        .find_map(|(unit, hours)| Some(i64::from(text.strip_suffix(unit)?.trim().parse::<u32>().ok()?) * hours));
    hours.and_then(TimeDelta::try_hours).ok_or("give whole hours, days or weeks, such as 12h, 90d or 8w")
}
