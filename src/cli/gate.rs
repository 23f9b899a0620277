//! `test-envs allow` and `test-envs activity`.

use std::process::ExitCode;
use std::time::Duration;

use chrono::Local;

use super::Terminal;
use super::print::{self, safe};
use crate::api::gate::{ActivityReply, AllowArgs, GrantsReply, ShownGrant};
use crate::gate::Terms;
use crate::gate::activity::BenchRun;
use crate::record::{Kind, Outcome};
use crate::refusal::{Code, Result};
use crate::service::gate;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Grant hardware runs for a time, where PYTEST_HIL_ALLOW=ask. Alone, it lists the grants
    Allow {
        /// TEST IDs
        names: Vec<String>,
        /// How long, such as 30m, 8h or 2d
        #[arg(long = "for", value_name = "TIME", value_parser = duration, requires = "names")]
        duration: Option<Duration>,
        /// At most this many runs of each. Every round of a flaky check and every trial is one
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), requires = "names")]
        runs: Option<u32>,
        /// Only this range or these values of a parameter, such as vcc=3.0..3.3 or rev=B,C. Can be repeated
        #[arg(long = "param", value_name = "NAME=VALUES", value_parser = name_and_values, requires = "names")]
        params: Vec<(String, String)>,
        /// End the grants of these TEST IDs, or all of this project's
        #[arg(long, conflicts_with_all = ["duration", "runs", "params"])]
        revoke: bool,
    },
    /// List the hardware runs of this machine, from all projects
    Activity {
        /// All runs of this time, such as 8h or 7d. Default: the latest 100
        #[arg(long, value_name = "TIME", value_parser = duration)]
        since: Option<Duration>,
    },
}

impl Command {
    pub fn run(self, cli: &Terminal) -> Result<ExitCode> {
        let service = &cli.service;
        match self {
            Self::Allow { names, revoke: true, .. } => cli.show_uncut(gate::revoke(service, &names)?, grants_text),
            Self::Allow { names, .. } if names.is_empty() => cli.show_uncut(gate::grants(service)?, grants_text),
            Self::Allow { names, duration, runs, params, .. } => {
                let duration =
                    duration.ok_or_else(|| Code::InvalidArgument.because("Say how long, as in --for 8h."))?;
                cli.show_uncut(gate::allow(service, &AllowArgs { names, duration, runs, params })?, grants_text);
            }
            Self::Activity { since } => cli.show_uncut(gate::activity(since)?, activity_text),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    // The parser takes a capital M for months.
    humantime::parse_duration(&text.trim().to_lowercase()).or(Err("give a time with its unit, such as 30m, 8h or 2d"))
}

fn name_and_values(text: &str) -> Result<(String, String), &'static str> {
    let (name, values) = text.split_once('=').ok_or("write it as vcc=3.0..3.3 or rev=B,C")?;
    Ok((name.trim().into(), values.into()))
}

/// Such as `until 2026-03-01 16:00, 3 runs left, vcc=3..3.3`.
pub fn terms_text(terms: &Terms) -> String {
    let until = format!("until {}", terms.allowed_by.until.with_timezone(&Local).format("%F %R"));
    let runs = terms.runs_left.map(|left| format!("{left} {} left", if left == 1 { "run" } else { "runs" }));
    let params = terms.params.iter().map(|(name, limits)| format!("{name}={limits}"));
    safe(&[until].into_iter().chain(runs).chain(params).collect::<Vec<_>>().join(", "))
}

fn grants_text(GrantsReply { grants, warnings }: &GrantsReply) -> String {
    let row = |ShownGrant { test_id, terms, ended }: &ShownGrant| {
        let state = match ended {
            Some(cause) => format!("not allowed: {cause}"),
            None => format!("allowed by {} {}", terms.allowed_by.user, terms_text(terms)),
        };
        vec![safe(test_id), safe(&state)]
    };
    let rows: Vec<_> = grants.iter().map(row).collect();
    let none = "Nothing is granted in this project. `test-envs allow NAME --for 8h` grants a TEST ID.\n";
    (if rows.is_empty() { none.into() } else { print::table(&rows) }) + &safe(&warnings.join("\n"))
}

fn activity_text(ActivityReply { runs, total, warnings }: &ActivityReply) -> String {
    let titles = ["STARTED", "STATUS", "TEST", "PROJECT", "REQUESTED BY", "ALLOWED BY", "EQUIPMENT", "RUN"];
    let rows: Vec<_> = [titles.map(String::from).to_vec()].into_iter().chain(runs.iter().map(activity_row)).collect();
    let table = if runs.is_empty() { "No hardware run is on record.\n".into() } else { print::table(&rows) };
    let more = (*total > runs.len()).then(|| format!("The latest {} of {total}. --since shows more.", runs.len()));
    let remarks: Vec<_> = runs.iter().flat_map(remarks).chain(more).chain(warnings.iter().cloned()).collect();
    table + &safe(&remarks.join("\n"))
}

fn activity_row(run: &BenchRun) -> Vec<String> {
    let is_plain = matches!(run.outcome, Outcome::Passed | Outcome::Failed | Outcome::Running);
    let outcome = if is_plain { String::new() } else { format!(" {}", run.outcome) };
    let kind = (run.kind != Kind::Full).then(|| run.kind.to_string());
    let conditions: Vec<_> = kind.into_iter().chain((!run.params.is_empty()).then(|| run.params.to_string())).collect();
    let conditions = if conditions.is_empty() { String::new() } else { format!(" ({})", conditions.join(", ")) };
    vec![
        run.started_at.with_timezone(&Local).format("%F %R").to_string(),
        format!("{}{outcome}", print::status(run.status)),
        safe(&format!("{}{conditions}", run.test_id)),
        safe(&run.project),
        safe(&run.requested_by.as_ref().map(ToString::to_string).unwrap_or_default()),
        safe(run.allowed_by.as_ref().map_or("", |grant| &grant.user)),
        safe(&run.equipment.join(", ")),
        run.execution_id.to_string(),
    ]
}

fn remarks(run: &BenchRun) -> Vec<String> {
    let left_unsafe = run.unsafe_equipment.iter().map(|name| format!("left {name} UNSAFE"));
    let weakened = run.weakened.iter().map(|check| format!("WEAKENED {check}"));
    let more = run.weakened_total.map(|total| format!("{total} checks were weakened in all"));
    let all = left_unsafe.chain(weakened).chain(more);
    all.map(|remark| format!("{} of {}: {remark}", run.execution_id, run.test_id)).collect()
}
