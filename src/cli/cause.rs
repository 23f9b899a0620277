//! `cause` and `verify`, and their replies in words.

use std::process::ExitCode;

use console::style;

use super::Terminal;
use super::print::{self, safe, table};
use super::print_runs::{COMMAND_NAMES, Details, indented};
use super::runs::attended;
use crate::api::cause::{CauseArgs, CauseFindings, Conclusion, FixFindings, InquiryReply, Side, TrialArgs};
use crate::record::Artifact;
use crate::refusal::Result;
use crate::service::cause;
use crate::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find the commit and the lines that make a run fail
    Cause {
        #[command(flatten)]
        flags: TrialFlags,
        /// A commit that passes. Default: the code of the last pass
        #[arg(long, value_name = "COMMIT")]
        good: Option<String>,
    },
    /// Prove that today's code fixes a failed run
    Verify(TrialFlags),
}

#[derive(clap::Args)]
pub struct TrialFlags {
    /// Default: the latest run that failed
    execution_id: Option<String>,
    /// Stop after this many trials. Default: 100
    #[arg(long, value_name = "COUNT")]
    max_runs: Option<u32>,
    /// Run the trials on this station of the lab, or on `any` that can
    #[arg(long, value_name = "NAME")]
    station: Option<String>,
}

impl TrialFlags {
    fn into_args(self, cli: &Terminal) -> Result<TrialArgs> {
        let execution_id = self.execution_id.map_or_else(|| cause::latest_failure(&cli.service), Ok)?;
        Ok(TrialArgs { execution_id, max_runs: self.max_runs, wait_seconds: None, station: self.station })
    }
}

impl Command {
    pub fn run(self, cli: &Terminal) -> Result<ExitCode> {
        attended(cli, |call| match self {
            Self::Cause { flags, good } => {
                cause::find_cause(&cli.service, call, CauseArgs { trials: flags.into_args(cli)?, good })
            }
            Self::Verify(flags) => cause::verify_fix(&cli.service, call, flags.into_args(cli)?),
        })
    }
}

pub fn cause_in_words(reply: &InquiryReply<CauseFindings>) -> String {
    let (found, mut details) = (&reply.inquiry.found, Details::default());
    let hunks = found.hunks.iter().map(|hunk| (format!("{}:{}", hunk.path, hunk.line), &hunk.diff));
    let places = hunks.chain(found.suspects.iter().map(|suspect| (suspect.location.clone(), &suspect.code)));
    let places: String =
        places.map(|(place, code)| format!("{}\n{}", style(safe(&place)).cyan(), indented(code))).collect();
    let commit = |hash: &Option<String>, subject: &Option<String>| {
        Some(format!("{:.12} {}", hash.as_ref()?, subject.as_deref().unwrap_or_default()))
    };
    details.add("commit", commit(&found.commit, &found.subject));
    let left = found.commits.iter().map(|it| commit(&it.commit, &it.subject).unwrap_or("uncommitted edits".into()));
    details.add("left", left.chain(found.commits_total.map(|total| format!("{total} in all"))));
    details.add("hunks", found.hunks_total.map(|total| format!("{total} in all")));
    details.add("confirmed", found.confirmed.then_some("the failing code passes without these lines"));
    places + &in_words(reply, text::word(found.verdict), details)
}

pub fn fix_in_words(reply: &InquiryReply<FixFindings>) -> String {
    let (found, mut details) = (&reply.inquiry.found, Details::default());
    for (label, Side { runs, failures, artifacts, execution_id }) in
        [("before", &found.before), ("after", &found.after)]
    {
        let id = text::word(execution_id);
        details.add(label, [format!("{failures} of {runs} failed  {id}{}", hashes(artifacts))]);
    }
    in_words(reply, text::word(found.verdict), details)
}

fn in_words<Found: Conclusion>(reply: &InquiryReply<Found>, verdict: String, mut details: Details) -> String {
    let inquiry = &reply.inquiry;
    details.add("UNSAFE", [reply.unsafe_equipment.join(", ")]);
    details.add("running", &reply.activity);
    details.add("question", reply.question.as_ref().map(|open| &open.question.text));
    details.add("message", &inquiry.message);
    details.add("on board", inquiry.left_on_board.as_ref().map(|it| it.to_string() + &hashes(&it.artifacts)));
    details.add("warning", &inquiry.warnings);
    details.add("next", [reply.next_step(&COMMAND_NAMES)]);
    let headline = vec![
        print::status(reply.status).to_string(),
        format!("{} ({})", safe(&inquiry.test_id), inquiry.fixture_mode),
        reply.outcome.map_or(verdict, |outcome| outcome.to_string()),
        format!("{} {}", reply.runs, if reply.runs == 1 { "trial" } else { "trials" }),
        style(&reply.execution_id).dim().to_string(),
    ];
    table(&[headline]) + &table(&details.0)
}

fn hashes(artifacts: &[Artifact]) -> String {
    artifacts.iter().map(|it| format!("  {} {:.12}", it.path, it.sha256.as_deref().unwrap_or("missing"))).collect()
}
