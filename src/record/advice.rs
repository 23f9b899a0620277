//! The `next` of a result: what to do about its outcome.

use super::{CaseStatus, FlakyVerdict, Kind, Outcome, RunRecord};
use crate::text;

pub fn next_step(record: &RunRecord) -> String {
    let sentences: Vec<_> =
        record.problems.iter().map(|said| said.trim_end().trim_end_matches('.').to_owned() + ".").collect();
    let problem = text::head(&sentences.join(" "), 1500);
    let name = &record.test_id;
    if record.flaky_check.as_ref().is_some_and(|check| check.verdict == FlakyVerdict::Flaky) {
        return "It both passes and fails on the same code: look for timing, order or shared state. \
                get_run with a case_id lists the attempts."
            .into();
    }
    let advice = match record.outcome {
        Outcome::Timeout => {
            "`failures` shows where it hung. Mend that, or raise timeout_seconds in test_envs.toml.".into()
        }
        Outcome::Cancelled | Outcome::Interrupted => "What had finished is kept. Run it again for a verdict.".into(),
        Outcome::EnvironmentError => String::new(),
        Outcome::CollectionError => "Mend what `collection_errors` shows, then run it again.".into(),
        Outcome::Crashed => "`output_tail` and get_run_log show its last words.".into(),
        Outcome::Aborted => "get_run_log shows why the session ended early. Then run the whole target again.".into(),
        Outcome::Failed | Outcome::Errored if record.failures.is_empty() => "get_run_log shows the cause.".into(),
        Outcome::Failed | Outcome::Errored if record.kind == Kind::Import => {
            "get_run with a case_id shows a failure in full.".into()
        }
        Outcome::Failed | Outcome::Errored => "get_run with a case_id shows a failure in full, and diagnose_failure \
            what changed since the last pass. After a fix, call rerun_failed."
            .into(),
        Outcome::NoTests => {
            format!("Check the `path` and `args` of {name}, and any -k or -m in the project's addopts.")
        }
        Outcome::AllSkipped | Outcome::Incomplete => {
            let reason = record.cases.iter().find_map(|case| case.reason.as_deref());
            let reason = reason.map_or(String::new(), |reason| format!(" (first reason: {})", text::head(reason, 200)));
            match record.outcome {
                Outcome::AllSkipped => format!("Nothing passed{reason}, so this run shows nothing."),
                _ => format!("Not every case ran on the hardware{reason}. Mend that, or set allow_skips for {name}."),
            }
        }
        Outcome::Passed if record.kind == Kind::Rerun => {
            match record.cases.iter().find(|case| case.status != CaseStatus::Passed) {
                Some(case) => {
                    format!("Not all of them pass: {} was skipped. Run all of {name}.", text::head(&case.id, 200))
                }
                None => format!("These cases pass. Run all of {name} to confirm."),
            }
        }
        Outcome::Passed | Outcome::Queued | Outcome::Running => String::new(),
    };
    format!("{problem} {advice}").trim().to_owned()
}
