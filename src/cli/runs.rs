//! Commands that start, show and stop runs.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::params::ParamFlags;
use super::{Terminal, flag_set_by, print, print_runs, questions};
use crate::api::execution::Execution;
use crate::api::run_requests::{AllArgs, CancelArgs, FlakyArgs, GetRunArgs, LogArgs, RerunArgs, RunArgs};
use crate::one_of;
use crate::record::{CodeChoice, CoverageFormat, ModeChoice, PandocFormat};
use crate::refusal::{Refusal, Result};
use crate::run_plan::RunRequest;
use crate::service::{Call, campaigns, inspect, runs, setup};

/// Of a log that a person reads.
const LOG_PAGE_BYTES: usize = 1 << 18;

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
        code: CodeFlag,
        #[command(flatten)]
        mode: ModeFlag,
        #[command(flatten)]
        params: ParamFlags,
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
        /// One of the run's files, in place of its output
        #[arg(long, allow_hyphen_values = true)]
        file: Option<String>,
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
pub struct CodeFlag {
    /// Whose code a station tests. Default: yours, if the station accepts it
    #[arg(long, ignore_case = true, value_parser = one_of!(CodeChoice))]
    code: Option<CodeChoice>,
}

#[derive(clap::Args)]
pub struct RunFlags {
    #[command(flatten)]
    params: ParamFlags,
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
    #[command(flatten)]
    code: CodeFlag,
}

impl TryFrom<RunFlags> for RunArgs {
    type Error = Refusal;

    fn try_from(flags: RunFlags) -> Result<Self> {
        Ok(Self {
            params: flags.params.given()?,
            coverage: flags.coverage,
            markdown: Some(!flags.no_markdown),
            pandoc: flags.pandoc,
            timeout_seconds: flags.timeout,
            wait_seconds: None,
            station: flags.station,
            code: flags.code.code,
        })
    }
}

impl Command {
    pub fn run(self, cli: &Terminal) -> Result<ExitCode> {
        let service = &cli.service;
        match self {
            Self::Run { name, mode: ModeFlag { mode }, setup, flags, .. } => {
                let (registry, run) = (service.registry()?, RunArgs::try_from(flags)?);
                if setup {
                    setup::setup_for(&registry, name.as_deref())?;
                }
                attended(cli, |call| match name {
                    Some(name) => {
                        let request = RunRequest::full(&name, None, mode.and_then(ModeChoice::explicit), run.options());
                        runs::run(service, call, &registry, request, &run)
                    }
                    None => campaigns::run_test_all(
                        service,
                        call,
                        AllArgs { pytest_test_id: None, fixture_mode: mode, unittest_scope: None, run },
                    ),
                })
            }
            Self::Rerun { execution_id, flags } => attended(cli, |call| {
                runs::rerun_failed(service, call, RerunArgs { execution_id, run: flags.try_into()? })
            }),
            Self::Flaky { name, case, runs, station, code, mode, params } => {
                let args = FlakyArgs {
                    test_id: name,
                    case_id: case,
                    params: params.given()?,
                    runs,
                    fixture_mode: mode.mode,
                    wait_seconds: None,
                    station,
                    code: code.code,
                };
                attended(cli, |call| runs::flaky_check(service, call, args))
            }
            Self::Show { execution_id, case, wait, cursor } => {
                let args = GetRunArgs { execution_id, wait_seconds: (!wait).then_some(0.0), case_id: case, cursor };
                let mut call = cli.call();
                questions::attend(cli, &mut call, None);
                show(cli, inspect::get_run(service, &call, args)?);
                Ok(ExitCode::SUCCESS)
            }
            Self::Log { execution_id, file, search, follow, cursor } => {
                log(cli, LogArgs { execution_id, file, search, cursor }, follow)
            }
            Self::Cancel { execution_id } => {
                show(cli, inspect::cancel_run(service, &cli.call(), CancelArgs { execution_id })?);
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

/// Waits for what `start` starts, with progress on a terminal. Ctrl-C cancels it in order.
pub(super) fn attended(cli: &Terminal, start: impl FnOnce(&Call) -> Result<Execution>) -> Result<ExitCode> {
    let mut call = Call { cancelled: flag_set_by(&[signal_hook::consts::SIGINT]), ..cli.call() };
    let bar = io::stderr().is_terminal().then(progress_bar);
    if let Some(bar) = bar.clone() {
        let cancelled = call.cancelled.clone();
        call.on_progress = Some(Box::new(move |_, progress| {
            bar.set_length(progress.total);
            bar.set_position(progress.done);
            bar.set_prefix(if cancelled.load(std::sync::atomic::Ordering::Relaxed) { "stopping " } else { "" });
            bar.set_message(print::safe(&progress.in_words().unwrap_or_default()));
        }));
    }
    questions::attend(cli, &mut call, bar.clone());
    let reply = start(&call);
    bar.inspect(ProgressBar::finish_and_clear);
    let reply = reply?;
    let code = print::exit_code(reply.status());
    show(cli, reply);
    Ok(code)
}

fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {bar:20} {pos}/{len} {prefix}{wide_msg}");
    let bar = ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

fn show(cli: &Terminal, reply: Execution) {
    match reply {
        Execution::Campaign(_) | Execution::Plan(_) => cli.show_whole(reply, print_runs::execution),
        _ => cli.show(reply, print_runs::execution),
    }
}

fn log(cli: &Terminal, mut args: LogArgs, follow: bool) -> Result<ExitCode> {
    let call = if cli.json { cli.call() } else { Call { page_bytes: LOG_PAGE_BYTES, ..cli.call() } };
    loop {
        let page = inspect::get_run_log(&cli.service, &call, args.clone())?;
        if cli.json {
            cli.show(page, |_| String::new());
            return Ok(ExitCode::SUCCESS);
        }
        let is_printed = write!(io::stdout(), "{}", page.text).is_ok();
        let is_at_end = page.more.is_none();
        args.cursor = page.next_cursor;
        if !is_printed || args.cursor.is_none() || (is_at_end && !follow) {
            return Ok(ExitCode::SUCCESS);
        }
        if is_at_end {
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}
