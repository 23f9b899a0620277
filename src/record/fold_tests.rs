//! The fold by itself: which journal gives which verdict.

use fastrand::Rng;
use serde_json::json;

use super::event::Event;
use super::fold::Fold;
use super::{Case, CaseStatus, Fault, Outcome, RunRecord, Status};

const IDS: [&str; 3] = ["a", "b", "c"];

fn fold(events: &[Event], skips_matter: bool) -> RunRecord {
    let header = json!({
        "execution_id": super::ExecutionId::after(None), "target": {"test_type": "pytest", "name": "CT-1"},
        "fixture_mode": "hil", "kind": "full", "test_name": "bench", "test_request": "cli",
        "accepted_at": "2026-01-01T00:00:00Z", "about": {}, "skips_matter": skips_matter, "rounds": 1,
        "numbered_cases": [], "collect": [], "max_log_bytes": 0, "grace_seconds": 0, "owner": "",
    });
    let mut fold = Fold::new(serde_json::from_value(header).unwrap());
    events.iter().for_each(|event| fold.apply(event.clone()));
    fold.finish(0.0)
}

fn start(id: &str) -> Event {
    Event::CaseStart(id.into())
}

fn end(id: &str, status: CaseStatus) -> Event {
    Event::CaseEnd { id: id.into(), status, seconds: 0.0, reason: None, output: None, asserted: Default::default() }
}

fn fault(id: &str, status: CaseStatus) -> Event {
    Event::CaseFault { id: id.into(), status, fault: Fault::saying("no") }
}

fn measure(id: &str, passed: bool) -> Event {
    let measurement = serde_json::from_value(json!({"name": "volts", "value": 3.3, "passed": passed})).unwrap();
    Event::Measure { id: id.into(), measurement }
}

fn exited(code: Option<i32>) -> Event {
    Event::Exited { code, description: String::new() }
}

fn part() -> Event {
    Event::Part { round: 0, scope: None, command: Vec::new() }
}

/// A part in which every case passes, with `more` before the runner's end.
fn passing_with(more: &[Event]) -> Vec<Event> {
    let cases = IDS.iter().flat_map(|id| [start(id), end(id, CaseStatus::Passed)]);
    let opening = [part(), Event::Collected(IDS.map(String::from).into())];
    opening.into_iter().chain(cases).chain(more.to_vec()).chain([Event::Finished(0), exited(Some(0))]).collect()
}

#[test]
fn each_mishap_has_its_outcome() {
    use CaseStatus::{Error, Failed, Passed, Skipped};
    let stop = |outcome| Event::Stop { outcome, message: String::new() };
    let rows = [
        (vec![], Outcome::Passed),
        (vec![start("d"), fault("d", Failed), end("d", Passed)], Outcome::Failed),
        (vec![start("d"), fault("d", Error), end("d", Passed)], Outcome::Errored),
        (vec![start("d"), measure("d", false), end("d", Passed)], Outcome::Failed),
        (vec![start("d"), end("d", Failed), start("d"), end("d", Passed)], Outcome::Passed),
        (vec![start("d"), end("d", Failed), start("d"), end("d", Skipped)], Outcome::Failed),
        (vec![start("d"), end("d", Skipped)], Outcome::Incomplete),
        (vec![Event::Deselected(1)], Outcome::Incomplete),
        (vec![start("d")], Outcome::Crashed),
        (vec![Event::Collected(vec!["d".into()])], Outcome::Aborted),
        (vec![Event::Aborted(Fault::default())], Outcome::Aborted),
        (vec![Event::SuiteError(Fault::default())], Outcome::Errored),
        (vec![Event::CollectionError(Fault::default())], Outcome::CollectionError),
        (vec![stop(Outcome::Timeout), stop(Outcome::Cancelled)], Outcome::Timeout),
        (vec![fault("a", Failed), Event::UnsafeEquipment(vec!["psu".into()])], Outcome::EnvironmentError),
    ];
    for (more, outcome) in rows {
        assert_eq!(fold(&passing_with(&more), true).outcome, outcome, "{more:?}");
    }
}

#[test]
fn a_journal_that_is_cut_short_keeps_its_finished_cases_and_does_not_pass() {
    let whole = passing_with(&[]);
    for length in 0..whole.len() {
        let record = fold(&whole[..length], false);
        let finished = whole[..length].iter().filter(|event| matches!(event, Event::CaseEnd { .. })).count();
        assert_eq!((record.status, record.summary.passed), (Status::Error, finished as u64), "after {length} events");
    }
}

fn any_event(random: &mut Rng) -> Event {
    use CaseStatus::{Error, Failed, NotRun, Passed, Skipped};
    let id = random.choice(["a", "b", "c", "d"]).unwrap();
    let status = random.choice([Passed, Passed, Failed, Error, Skipped, NotRun]).unwrap();
    let code = random.choice([0, 0, 1, 5]).unwrap();
    let events = [
        part(),
        start(id),
        end(id, status),
        fault(id, status),
        measure(id, random.bool()),
        Event::WholeCase(Box::new(Case::new(id.into(), status))),
        Event::Collected(vec![id.into()]),
        Event::Deselected(1),
        Event::Finished(code),
        exited(random.bool().then_some(code)),
        Event::Stop { outcome: Outcome::Cancelled, message: String::new() },
        Event::Problem { outcome: random.choice([Outcome::Passed, Outcome::Crashed]).unwrap(), message: String::new() },
        Event::Aborted(Fault::default()),
        Event::SuiteError(Fault::default()),
        Event::CollectionError(Fault::default()),
        Event::UnsafeEquipment(vec!["psu".into()]),
        Event::Warning(String::new()),
    ];
    random.choice(events).unwrap()
}

/// What a pass asks of one part, told without the fold's own bookkeeping.
fn has_evidence(part: &[Event], skips_matter: bool) -> bool {
    let is_good = |status| status == CaseStatus::Passed || (status == CaseStatus::Skipped && !skips_matter);
    let ends_well = |id: &String| {
        let last_try = part.rsplit(|event| matches!(event, Event::CaseStart(one) if one == id)).next().unwrap();
        let last_status = last_try.iter().rev().find_map(|event| match event {
            Event::CaseEnd { id: one, status, .. } if one == id => Some(*status),
            _ => None,
        });
        let is_fault = |event: &Event| match event {
            Event::CaseFault { id: one, .. } => one == id,
            Event::Measure { id: one, measurement } => one == id && !measurement.passed,
            Event::CaseEnd { id: one, status, .. } => one == id && status.is_failure(),
            _ => false,
        };
        last_status.is_some_and(is_good) && !last_try.iter().any(is_fault)
    };
    let allows_a_pass = |event: &Event| match event {
        Event::Collected(ids) => ids.iter().all(ends_well),
        Event::CaseStart(id) | Event::CaseEnd { id, .. } | Event::CaseFault { id, .. } | Event::Measure { id, .. } => {
            ends_well(id)
        }
        Event::WholeCase(case) => is_good(case.status),
        Event::Deselected(_) => !skips_matter,
        Event::Part { .. } | Event::Finished(_) | Event::Exited { .. } | Event::Warning(_) => true,
        _ => false,
    };
    let last = |is_wanted: fn(&&Event) -> bool| part.iter().rfind(is_wanted);
    part.iter().all(allows_a_pass)
        && matches!(last(|event| matches!(event, Event::Finished(_))), Some(Event::Finished(0)))
        && matches!(last(|event| matches!(event, Event::Exited { .. })), Some(Event::Exited { code: Some(0), .. }))
}

#[test]
fn no_sequence_of_events_gives_a_pass_without_its_evidence() {
    let mut passes = 0;
    for seed in 0..20_000 {
        let mut random = Rng::with_seed(seed);
        // A journal from nothing but chance would hardly ever pass, so each is a good one with a few changes.
        let mut events: Vec<_> = (0..random.usize(1..=2)).flat_map(|_| passing_with(&[])).collect();
        for _ in 0..random.usize(1..=4) {
            let (here, there) = (random.usize(1..events.len()), random.usize(1..events.len()));
            match random.u8(..4) {
                0 => drop(events.remove(here)),
                1 => events.swap(here, there),
                _ => events.insert(here + 1, any_event(&mut random)),
            }
        }
        let skips_matter = random.bool();
        if fold(&events, skips_matter).status != Status::Pass {
            continue;
        }
        passes += 1;
        let mut parts = events.chunk_by(|_, next| !matches!(next, Event::Part { .. }));
        let is_a_passed_case = |event: &Event| match event {
            Event::WholeCase(case) => case.status == CaseStatus::Passed,
            event => matches!(event, Event::CaseEnd { status: CaseStatus::Passed, .. }),
        };
        let is_proven = parts.all(|part| has_evidence(part, skips_matter)) && events.iter().any(is_a_passed_case);
        assert!(is_proven, "seed {seed}: {events:#?}");
    }
    assert!(passes > 1000, "only {passes} journals passed, which shows too little");
}
