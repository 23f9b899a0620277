//! Judges the rounds of a flaky check, and merges them into one result.

use indexmap::IndexMap;

use super::event::Header;
use super::fold::Round;
use super::part::attempt_of;
use super::{Case, CaseStatus, FlakyCheck, FlakyVerdict, Outcome};

pub fn judge(header: &Header, rounds: &[Round], was_edited: bool) -> FlakyCheck {
    let is_watched = |case: &&Case| header.watched_case.as_ref().is_none_or(|id| *id == case.id);
    let letter = |round: &Round| {
        let watched = round.cases.iter().find(is_watched).filter(|_| header.watched_case.is_some());
        match (round.outcome, watched.map(|case| case.status)) {
            (Outcome::Failed | Outcome::Errored, Some(CaseStatus::Passed)) if round.cases.len() > 1 => 'P',
            (_, Some(CaseStatus::Skipped | CaseStatus::Xfailed)) => 'S',
            (Outcome::Passed, None) if header.watched_case.is_some() => 'E',
            (Outcome::Passed, _) => 'P',
            (Outcome::Failed, _) => 'F',
            (Outcome::AllSkipped | Outcome::Incomplete, _) => 'S',
            _ => 'E',
        }
    };
    // A round that was cancelled or lacked its environment says nothing of the tests.
    let tests_failed = |round: &&Round| {
        use Outcome::{Aborted, Crashed, Errored, Failed, Timeout};
        letter(round) != 'P' && matches!(round.outcome, Failed | Errored | Timeout | Crashed | Aborted)
    };
    let pattern: String = rounds.iter().map(letter).collect();
    let (passes, failures) = (pattern.matches('P').count(), rounds.iter().filter(tests_failed).count());
    let retried = rounds.iter().flat_map(|round| &round.cases).filter(is_watched).any(|case| case.flaky);
    let verdict = match header.rounds as usize {
        _ if was_edited && !retried => FlakyVerdict::Inconclusive,
        _ if retried || (passes > 0 && failures > 0) => FlakyVerdict::Flaky,
        asked if passes == asked => FlakyVerdict::StablePass,
        asked if failures == asked => FlakyVerdict::StableFail,
        _ => FlakyVerdict::Inconclusive,
    };
    FlakyCheck { pattern, verdict, failure_rate: failures as f64 / rounds.len() as f64, runs: header.rounds }
}

/// Each case as it was in its worst round, with every round as an attempt.
pub fn merge(mut rounds: Vec<Round>, was_edited: bool) -> Round {
    if rounds.len() == 1 {
        return rounds.remove(0);
    }
    let outcome = rounds.iter().map(|round| round.outcome).min().unwrap_or(Outcome::NoTests);
    let mut tries: IndexMap<String, Vec<Case>> = IndexMap::new();
    for case in rounds.into_iter().flat_map(|round| round.cases) {
        tries.entry(case.id.clone()).or_default().push(case);
    }
    let cases = tries.into_values().filter_map(|tries| {
        let attempts_of =
            |case: &Case| if case.attempts.is_empty() { vec![attempt_of(case)] } else { case.attempts.clone() };
        let attempts: Vec<_> = tries.iter().flat_map(attempts_of).collect();
        let passed = attempts.iter().any(|attempt| attempt.status == CaseStatus::Passed);
        let flaky = passed && attempts.iter().any(|attempt| attempt.status.is_failure());
        let answers = tries.iter().flat_map(|case| case.answers.clone()).collect();
        let worst = tries.into_iter().min_by_key(|case| match case.status {
            CaseStatus::Failed => 0,
            CaseStatus::Error => 1,
            CaseStatus::Passed => 2,
            _ => 3,
        })?;
        Some(Case { attempts, answers, flaky: flaky && !outcome.was_called_off() && !was_edited, ..worst })
    });
    Round { outcome, cases: cases.collect() }
}
