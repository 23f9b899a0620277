//! Commands that start, show and stop runs.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::{Context, flag_set_by, print};
use crate::one_of;
use crate::record::{CoverageFormat, ModeChoice, PandocFormat};
use crate::refusal::Result;
use crate::run_plan::RunRequest;
use crate::service::batch::{self, AllArgs};
use crate::service::inspect::{self, CancelArgs, GetRunArgs};
use crate::service::run_log::{self, LogArgs};
use crate::service::runs::{self, FlakyArgs, RerunArgs, RunArgs};
use crate::service::{Call, setup};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a TEST ID or a scope, and wait for its verdict
    Run {
        /// A name from `test-envs list`, or `all` for every scope
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        name: Option<String>,
        /// Run every TEST ID and every scope
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        mode: ModeFlag,
        /// Create or update the virtualenv first
        #[arg(long)]
        setup: bool,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Run the failed, errored and unrun cases of a run again
    Rerun {
        /// Default: the latest run
        execution_id: Option<String>,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Repeat a target in fresh processes, to see whether it is flaky
    Flaky {
        name: String,
        /// Only this case
        #[arg(long, alias = "case-id")]
        case: Option<String>,
        /// From 2 to 100. Default: 5
        #[arg(long)]
        runs: Option<u32>,
        /// Repeat it on this station of the lab, or on `any` that can
        #[arg(long, value_name = "NAME")]
        station: Option<String>,
        #[command(flatten)]
        mode: ModeFlag,
    },
    /// Show a run, or one of its cases in full
    Show {
        execution_id: String,
        #[arg(long, alias = "case-id")]
        case: Option<String>,
        /// Wait for a run that has not ended
        #[arg(long)]
        wait: bool,
        /// The next_cursor of an earlier --json reply
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Print a run's output
    Log {
        execution_id: String,
        /// Only lines with this literal text
        #[arg(long, allow_hyphen_values = true)]
        search: Option<String>,
        /// Keep printing until the run ends
        #[arg(long, short)]
        follow: bool,
        /// The next_cursor of an earlier --json reply
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Stop a run in order: teardown, kill, safe state, result
    Cancel { execution_id: String },
}

#[derive(clap::Args)]
pub struct ModeFlag {
    /// Default: the target's own
    #[arg(long, ignore_case = true, value_parser = one_of!(ModeChoice))]
    mode: Option<ModeChoice>,
}

#[derive(clap::Args)]
pub struct RunFlags {
    /// Also write these reports
    #[arg(long, ignore_case = true, value_parser = one_of!(PandocFormat))]
    pandoc: Option<PandocFormat>,
    /// Measure coverage
    #[arg(long, ignore_case = true, value_parser = one_of!(CoverageFormat))]
    coverage: Option<CoverageFormat>,
    /// Write no Markdown report
    #[arg(long)]
    no_markdown: bool,
    /// Shorten the registry's time limit
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,
    /// Run it on this station of the lab, or on `any` that can
    #[arg(long, value_name = "NAME")]
    station: Option<String>,
}

impl From<RunFlags> for RunArgs {
    fn from(flags: RunFlags) -> Self {
        Self {
            coverage: flags.coverage,
            markdown: Some(!flags.no_markdown),
            pandoc: flags.pandoc,
            timeout_seconds: flags.timeout,
            wait_seconds: None,
            station: flags.station,
        }
    }
}

impl Command {
    pub fn run(self, cli: &Context) -> Result<ExitCode> {
        let service = &cli.service;
        match self {
            Self::Run { name, mode: ModeFlag { mode }, setup, flags, .. } => {
                let (registry, run) = (service.registry()?, RunArgs::from(flags));
                if setup {
                    name.iter().try_for_each(|name| registry.lookup(name, None).map(drop))?;
                    setup::setup(&registry)?;
                }
                attended(cli, |call| match name {
                    Some(name) => {
                        let request = RunRequest::full(&name, None, mode.and_then(ModeChoice::explicit), run.options());
                        runs::run(service, call, &registry, request, &run)
                    }
                    None => batch::run_test_all(
                        service,
                        call,
                        AllArgs { pytest_test_id: None, fixture_mode: mode, unittest_scope: None, run },
                    ),
                })
            }
            Self::Rerun { execution_id, flags } => {
                attended(cli, |call| runs::rerun_failed(service, call, RerunArgs { execution_id, run: flags.into() }))
            }
            Self::Flaky { name, case, runs, station, mode } => {
                let args = FlakyArgs {
                    test_id: name,
                    case_id: case,
                    runs,
                    fixture_mode: mode.mode,
                    wait_seconds: None,
                    station,
                };
                attended(cli, |call| runs::flaky_check(service, call, args))
            }
            Self::Show { execution_id, case, wait, cursor } => {
                let args = GetRunArgs { execution_id, wait_seconds: (!wait).then_some(0.0), case_id: case, cursor };
                let reply = inspect::get_run(service, &cli.call(), args)?;
                cli.show(reply.clone(), |reply| in_words(cli, reply));
                Ok(ExitCode::SUCCESS)
            }
            Self::Log { execution_id, search, follow, cursor } => log(cli, &execution_id, search, follow, cursor),
            Self::Cancel { execution_id } => {
                let reply = inspect::cancel_run(service, &cli.call(), CancelArgs { execution_id })?;
                cli.show(reply.clone(), |reply| in_words(cli, reply));
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

/// Waits for what `start` starts, with progress on a terminal. Ctrl-C cancels it in order.
fn attended(cli: &Context, start: impl FnOnce(&Call) -> Result<Value>) -> Result<ExitCode> {
    let mut call = Call { cancelled: flag_set_by(&[signal_hook::consts::SIGINT]), ..cli.call() };
    let bar = io::stderr().is_terminal().then(progress_bar);
    if let Some(bar) = bar.clone() {
        let cancelled = call.cancelled.clone();
        call.on_progress = Some(Box::new(move |_, progress| {
            bar.set_length(progress.total);
            bar.set_position(progress.done);
            bar.set_prefix(if cancelled.load(std::sync::atomic::Ordering::Relaxed) { "stopping " } else { "" });
            bar.set_message(print::safe(
                progress.running.as_ref().or(progress.activity.as_ref()).map_or("", String::as_str),
            ));
        }));
    }
    let reply = start(&call);
    bar.inspect(ProgressBar::finish_and_clear);
    let reply = reply?;
    cli.show(reply.clone(), |reply| in_words(cli, reply));
    Ok(print::exit_code(&reply))
}

fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {bar:20} {pos}/{len} {prefix}{wide_msg}");
    let bar = ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

fn in_words(cli: &Context, reply: &Value) -> String {
    match reply.get("case") {
        Some(case) => print::case(case),
        None if reply.get("refused").is_some() => batch_lines(cli, reply),
        None => print::run(reply),
    }
}

fn batch_lines(cli: &Context, reply: &Value) -> String {
    let next_page = |page: &Value| {
        let (execution_id, cursor) = (print::plain(&page["execution_id"]), Some(page["next_cursor"].as_str()?.into()));
        let args = GetRunArgs { execution_id, wait_seconds: Some(0.0), case_id: None, cursor };
        inspect::get_run(&cli.service, &cli.call(), args).ok()
    };
    print::batch(&std::iter::successors(Some(reply.clone()), next_page).collect::<Vec<_>>())
}

fn log(
    cli: &Context,
    execution_id: &str,
    search: Option<String>,
    follow: bool,
    mut cursor: Option<String>,
) -> Result<ExitCode> {
    loop {
        let args = LogArgs { execution_id: execution_id.to_owned(), search: search.clone(), cursor };
        let page = run_log::get_run_log(&cli.service, &cli.call(), args)?;
        if cli.json {
            print::line(&page.to_string());
            return Ok(ExitCode::SUCCESS);
        }
        let is_printed = write!(io::stdout(), "{}", page["text"].as_str().unwrap_or_default()).is_ok();
        let is_at_end = page.get("more").is_none();
        cursor = page["next_cursor"].as_str().map(str::to_owned);
        if !is_printed || cursor.is_none() || (is_at_end && !follow) {
            return Ok(ExitCode::SUCCESS);
        }
        if is_at_end {
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}
