//! `test-envs plan`, and a plan in words.

use std::process::ExitCode;

use console::style;
use indexmap::IndexSet;

use super::params::ParamFlags;
use super::print::{self, safe, table};
use super::reports::warnings;
use super::{Terminal, print_runs, runs};
use crate::api::campaigns::{CampaignRun, RunLine};
use crate::api::plans::{DryRun, DryRunReply, PlanArgs, PlanReply};
use crate::record::{CodeChoice, PandocFormat, Status};
use crate::refusal::Result;
use crate::report::duration;
use crate::requirements::RequirementStatus;
use crate::service::plans;
use crate::{one_of, text};

const MAX_RUN_WARNINGS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The NAME of a [plan.NAME] table
    name: String,
    /// Only list the runs and their usual time
    #[arg(long, conflicts_with = "detach")]
    dry_run: bool,
    /// Finish this earlier execution of the plan. Default: the last one
    #[arg(long, value_name = "EXECUTION_ID", num_args = 0..=1, default_missing_value = plans::LAST)]
    resume: Option<String>,
    /// Start it in a process of its own, and do not wait
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    params: ParamFlags,
    /// Also write the document in these formats
    #[arg(long, ignore_case = true, value_parser = one_of!(PandocFormat))]
    pandoc: Option<PandocFormat>,
    /// Run it on this station of the lab, or spread it over `any` that can
    #[arg(long, value_name = "NAME")]
    station: Option<String>,
    /// Whose code a station tests
    #[arg(long, ignore_case = true, value_parser = one_of!(CodeChoice))]
    code: Option<CodeChoice>,
}

impl Args {
    pub fn run(self, cli: &Terminal) -> Result<ExitCode> {
        let Self { name, dry_run, resume, detach, params, pandoc, station, code } = self;
        let args = PlanArgs { plan: name, params: params.given()?, resume, pandoc, station, code, wait_seconds: None };
        if dry_run {
            cli.show_uncut(plans::dry_run(&cli.service, &cli.call(), args)?, listed);
        } else if detach {
            let started = plans::run(&cli.service, &cli.call(), PlanArgs { wait_seconds: Some(0.0), ..args }, true)?;
            cli.show_whole(started, |started| format!("Started. `test-envs show {} --wait` follows it.", started.id()));
        } else {
            return runs::attended(cli, |call| plans::run_test_plan(&cli.service, call, args));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn times(count: usize) -> String {
    if count > 1 { format!("{count} times") } else { String::new() }
}

fn listed(reply: &DryRunReply) -> String {
    let row = |DryRun { test_id, fixture_mode, params, repeat, usual_seconds }: &DryRun| {
        let usual = usual_seconds.map_or("no usual time yet".into(), |seconds| duration(seconds * *repeat as f64));
        vec![format!("{test_id} ({fixture_mode})"), safe(&params.to_string()), times(*repeat), usual]
    };
    let time = match reply.runs_without_usual_time {
        0 => format!(", usually {}", duration(reply.usual_seconds)),
        unknown if unknown == reply.total => String::new(),
        unknown => format!(", usually {} for all but {unknown}", duration(reply.usual_seconds)),
    };
    let (rows, noun) = (reply.runs.iter().map(row).collect::<Vec<_>>(), if reply.total == 1 { "run" } else { "runs" });
    format!(
        "{}{}\n{}: {} {noun}{time}. Nothing was started.",
        table(&rows),
        warnings(&reply.warnings),
        reply.plan,
        reply.total
    )
}

/// Repeats that ended alike share the line of the first.
pub fn plan(reply: &PlanReply) -> String {
    let is_alike =
        |a: &CampaignRun, b: &CampaignRun| (&a.target, &a.params, a.status()) == (&b.target, &b.params, b.status());
    let run_row = |runs: &[CampaignRun]| {
        let (word, id, message) = match runs[0].line() {
            RunLine::Ended(run) => {
                (print::status(run.head.status).to_string(), Some(&run.head.execution_id), run.message.clone())
            }
            RunLine::NoResult { execution_id: None, status: Status::Running, .. } => ("queued".into(), None, None),
            RunLine::NoResult { status, execution_id, message, .. } => {
                (print::status(status).to_string(), execution_id, message)
            }
            RunLine::Refused { message, .. } => ("not run".into(), None, Some(message)),
        };
        let CampaignRun { target, mode, params, .. } = &runs[0];
        let (name, id) = (format!("{} ({})", target.name, text::word(mode)), style(text::word(id)).dim().to_string());
        vec![word, name, safe(&params.to_string()), times(runs.len()), id, safe(&message.unwrap_or_default())]
    };
    let runs: Vec<_> = reply.runs.chunk_by(is_alike).map(run_row).collect();
    let open = reply.requirements.iter().filter(|one| one.status != RequirementStatus::Pass);
    let open = open.map(|one| vec![one.status.to_string(), safe(&one.id), one.remark.clone().unwrap_or_default()]);

    let id = &reply.execution_id;
    let counts = reply.requirement_counts.iter().map(|(status, count)| format!("{count} {status}"));
    let next = match reply.status {
        Status::Running => format!("`test-envs show {id} --wait` waits for it."),
        _ if reply.runs.iter().all(|run| run.ended().is_some()) && reply.unsafe_equipment.is_empty() => String::new(),
        _ => format!("`test-envs plan {} --resume {id}` runs what is left.", reply.plan),
    };
    let question = reply.question.as_ref().map(|question| format!("{} `{}`", question.in_words(), question.command()));
    let mut details = print_runs::Details::default();
    details.add("UNSAFE", [reply.unsafe_equipment.join(", ")]);
    details.add("WEAKENED", reply.weakened.iter().map(ToString::to_string));
    details.add("WEAKENED", reply.weakened_total.map(|total| format!("{total} in all: see the document")));
    details.add("running", &reply.activity);
    details.add("question", question);
    details.add("requirements", [counts.collect::<Vec<_>>().join(", ")]);
    let of_runs = reply.runs.iter().filter_map(|run| Some((&run.target.name, run.ended()?.warnings.first()?)));
    let of_runs: IndexSet<_> = of_runs.map(|(target, warning)| format!("{target}: {warning}")).collect();
    details.add("warning", reply.warnings.iter().chain(of_runs.iter().take(MAX_RUN_WARNINGS)));
    details.add("next", [next]);
    details.add_reports(&reply.reports);
    let counts: Vec<_> = reply.counts.iter().map(|(word, count)| format!("{count} {word}")).collect();
    let (status, outcome) = (print::status(reply.status), text::word(reply.outcome));
    let headline = format!("{status}  {}  {outcome}: {}  {}\n", reply.plan, counts.join(", "), style(id).dim());
    let parts = [table(&runs), table(&open.collect::<Vec<_>>()), headline + &table(&details.0)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
