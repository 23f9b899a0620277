//! Commands that write reports, publish them and prune old runs.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use chrono::TimeDelta;
use indicatif::DecimalBytes;
use serde_json::{Value, json};

use super::{Context, REFUSED, print};
use crate::files::{self, Durability};
use crate::one_of;
use crate::record::{ExecutionId, PandocFormat};
use crate::refusal::{AtPath, Code, Result};
use crate::report::{self, docx, junit, templates};
use crate::service::reports::{self, Choice, PruneArgs};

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
    /// An execution id, or a TEST ID or scope for its latest full run. Default: the latest full run of any
    name_or_id: Option<String>,
}

impl Run {
    fn choice(self, cli: &Context) -> Result<Choice> {
        let Some(word) = self.name_or_id else { return Ok(Choice::default()) };
        let registry = cli.service.registry()?;
        let is_id = |id: ExecutionId| id.time().is_some() || registry.store().target_of(&id).is_some();
        Ok(if registry.lookup(&word, None).is_err() && ExecutionId::try_from(word.clone()).is_ok_and(is_id) {
            Choice { execution_id: Some(word), ..Choice::default() }
        } else {
            Choice { name: Some(word), ..Choice::default() }
        })
    }
}

impl Command {
    pub fn run(self, cli: &Context) -> Result<ExitCode> {
        match self {
            Self::Report { run, pandoc, no_markdown, junit, summary } => {
                write_reports(cli, run, !no_markdown, pandoc.unwrap_or(PandocFormat::None), junit, summary)?;
            }
            Self::Publish { all: true, force, .. } => {
                let each = |reply: &Value| print::items(&reply["published"]).iter().map(published).collect();
                cli.show(reports::publish_all(&cli.service, force)?, each);
            }
            Self::Publish { run, force, .. } => {
                cli.show(reports::publish(&cli.service, run.choice(cli)?, force)?, published);
            }
            Self::Prune { name, older_than, keep, dry_run } => {
                let reply = reports::prune(&cli.service, PruneArgs { name, older_than, keep, dry_run })?;
                cli.show(reply.clone(), pruned);
                if !print::items(&reply["errors"]).is_empty() {
                    return Ok(ExitCode::from(REFUSED));
                }
            }
            Self::ReferenceDocx => write_reference_docx(cli)?,
            Self::Templates => write_templates(cli)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn write_reports(
    cli: &Context,
    run: Run,
    markdown: bool,
    pandoc: PandocFormat,
    junit: Option<PathBuf>,
    summary: Option<PathBuf>,
) -> Result<()> {
    let registry = cli.service.registry()?;
    let mut record = run.choice(cli)?.find(&registry)?;
    let is_stdout = |path: &Path| path == Path::new("-");
    let mut printed = String::new();
    if let Some(path) = &junit {
        let xml = junit::export(&record).at(path)?;
        if is_stdout(path) {
            printed += &String::from_utf8_lossy(&xml);
        } else {
            std::path::absolute(path).and_then(|path| files::replace(&path, &xml, Durability::Derived)).at(path)?;
        }
    }
    if let Some(path) = &summary {
        let (text, warnings) = report::summary(&registry.store(), &record).at(path)?;
        warnings.iter().for_each(|warning| eprintln!("warning: {}", print::safe(warning)));
        record.warnings.extend(warnings);
        if is_stdout(path) {
            printed += &text;
        } else {
            let file = create_parent(path).and_then(|()| OpenOptions::new().append(true).create(true).open(path));
            file.and_then(|mut file| write!(file, "\n{text}")).at(path)?;
        }
    }
    let reply = reports::rewrite(&registry, record, markdown, pandoc);
    if printed.is_empty() {
        cli.show(reply.clone(), |reply| {
            let row = |label: &str, text: String| vec![format!("  {label}"), text];
            let written = reply["reports"].as_object().into_iter().flatten();
            let mut rows: Vec<_> = written.map(|(kind, path)| row(kind, print::plain(path))).collect();
            for (kind, path) in [("junit", &junit), ("summary", &summary)] {
                rows.extend(path.iter().map(|path| row(kind, path.display().to_string())));
            }
            print::table(&[print::headline(reply)]) + &print::table(&rows) + &warnings(&reply["warnings"])
        });
    } else {
        print::line(&printed);
    }
    Ok(())
}

fn write_reference_docx(cli: &Context) -> Result<()> {
    let store = cli.service.registry()?.store();
    let path = store.reference_docx();
    let shown = store.relative(&path);
    if !create_new(&path, &docx::reference().at(&path)?)? {
        return Err(Code::Conflict.because(format!("{shown} already exists. Move it away to start again.")));
    }
    cli.show(json!({"path": shown}), |_| format!("Wrote {shown}. DOCX reports take their styles from it."));
    Ok(())
}

fn write_templates(cli: &Context) -> Result<()> {
    let store = cli.service.registry()?.store();
    let (mut written, mut kept) = (Vec::new(), Vec::new());
    for (name, source) in templates::BUILT_IN {
        let path = store.root.join(&store.settings.templates).join(name);
        if create_new(&path, source.as_bytes())? { &mut written } else { &mut kept }.push(store.relative(&path));
    }
    let lines =
        written.iter().map(|path| format!("wrote {path}\n")).chain(kept.iter().map(|path| format!("kept  {path}\n")));
    cli.show(json!({"written": written, "kept": kept}), |_| lines.collect());
    Ok(())
}

/// False if the file is already there.
fn create_new(path: &Path, content: &[u8]) -> Result<bool> {
    create_parent(path).at(path)?;
    match File::create_new(path) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        created => created.and_then(|mut file| file.write_all(content)).map(|()| true).at(path),
    }
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn warnings(all: &Value) -> String {
    print::items(all).iter().map(|warning| format!("warning: {}\n", print::plain(warning))).collect()
}

fn published(reply: &Value) -> String {
    let unchanged = if reply["files_changed"] == 0 { " (unchanged)" } else { "" };
    let [name, mode, page] = ["test_id", "fixture_mode", "mkdocs"].map(|key| print::plain(&reply[key]));
    format!("{}  {name} ({mode})  {page}{unchanged}\n{}", print::status(&reply["status"]), warnings(&reply["warnings"]))
}

fn pruned(reply: &Value) -> String {
    let row = |run: &Value| vec![print::plain(&run["test_id"]), print::plain(&run["execution_id"])];
    format!(
        "{}{}{} {} {} ({}).",
        print::table(&print::items(&reply["runs"]).iter().map(row).collect::<Vec<_>>()),
        warnings(&reply["errors"]),
        if reply["dry_run"] == true { "Would delete" } else { "Deleted" },
        reply["total"],
        if reply["total"] == 1 { "run" } else { "runs" },
        DecimalBytes(reply["bytes"].as_u64().unwrap_or(0)),
    )
}

fn age(text: &str) -> Result<TimeDelta, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let hours = [("h", 1), ("d", 24), ("w", 24 * 7)]
        .into_iter()
        .find_map(|(unit, hours)| Some(i64::from(text.strip_suffix(unit)?.trim().parse::<u32>().ok()?) * hours));
    hours.and_then(TimeDelta::try_hours).ok_or("give whole hours, days or weeks, such as 12h, 90d or 8w")
}
