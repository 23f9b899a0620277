//! The verdict over several runs, for each way in which evidence can fall short.

use serde_json::{Value, json};

use super::specification::Specification;
use super::*;
use crate::record::{Case, RunMode, RunRecord, Summary};

/// `a` verifies R-1 and `b` verifies R-2. Only `b` has a waiver.
fn run(outcome: Outcome, statuses: [&str; 3], changes: Value) -> RunRecord {
    let cases = [("t.py::a", vec!["R-1"]), ("t.py::b[1]", vec!["r-2"]), ("t.py::bb", vec![])].into_iter().zip(statuses);
    let cases = cases.map(|((id, verifies), status)| json!({"id": id, "status": status, "verifies": verifies}));
    let cases: Vec<Case> = serde_json::from_value(cases.collect()).unwrap();
    let mut record = json!({
        "schema_version": 1, "execution_id": "1", "test_type": "pytest", "test_id": "CT-1", "fixture_mode": "hil",
        "kind": "full", "status": outcome.status(), "outcome": outcome, "duration_seconds": 1, "test_name": "bench",
        "summary": Summary::of(&cases), "test_request": "cli", "started_at": "2027-01-01T00:00:00Z", "cases": cases,
        "git": {"commit": "one"}, "artifacts": [{"path": "fw.bin", "sha256": "1"}],
    });
    record.as_object_mut().unwrap().extend(changes.as_object().cloned().unwrap_or_default());
    serde_json::from_value(record).unwrap()
}

fn judged(today: &str, runs: &[Option<RunRecord>]) -> String {
    let waiver = json!({"case": "t.py::b", "reason": "Erratum", "approved_by": "Quality", "expires": "2027-03-31"});
    let criteria = Criteria {
        specification: Some(Specification::parse("a.csv", b"id,title\nR-1,a\nR-2,b").unwrap()),
        waivers: vec![serde_json::from_value(waiver).unwrap()],
        targets: [("CT-1".to_owned(), TargetCriteria { has_hil: true, ..TargetCriteria::default() })].into(),
        ..Criteria::default()
    };
    let mut tally = Tally::new(&criteria, today.parse().unwrap());
    for run in runs {
        match run {
            Some(record) => _ = tally.add(record, record.git.commit.as_deref()),
            None => tally.add_missing("CT-1", RunMode::Hil, Outcome::Incomplete),
        }
    }
    let Verdict { outcome, requirements, .. } = tally.verdict();
    format!("{} {}: {}, {}", outcome.status(), text::word(outcome), requirements[0].status, requirements[1].status)
}

#[test]
fn only_whole_evidence_on_one_build_passes() {
    let passed = |changes| Some(run(Outcome::Passed, ["passed"; 3], changes));
    let failed = |statuses| Some(run(Outcome::Failed, statuses, json!({})));
    let (good, known) = (|| passed(json!({})), || failed(["passed", "failed", "passed"]));
    let rebuilt = json!([{"path": "fw.bin", "sha256": "2"}]);
    let rows = [
        (vec![good(), good()], "PASS passed: PASS, PASS"),
        (vec![good(), known()], "PASS waived: PASS, WAIVED"),
        (vec![known(), failed(["failed", "failed", "passed"])], "FAIL failed: FAIL, WAIVED"),
        (vec![failed(["passed", "failed", "failed"])], "FAIL failed: PASS, WAIVED"),
        (vec![failed(["passed", "failed", "error"])], "ERROR errored: PASS, WAIVED"),
        (vec![failed(["skipped", "failed", "passed"])], "SKIP incomplete: INCOMPLETE, WAIVED"),
        (vec![failed(["passed", "failed", "not_run"])], "SKIP incomplete: PASS, WAIVED"),
        (
            vec![Some(run(Outcome::Timeout, ["passed", "failed", "error"], json!({})))],
            "ERROR timeout: INCOMPLETE, INCOMPLETE",
        ),
        (
            vec![good(), Some(run(Outcome::Passed, ["skipped", "passed", "passed"], json!({"fixture_mode": "mock"})))],
            "PASS passed: PASS, PASS",
        ),
        (
            vec![Some(run(Outcome::Passed, ["passed", "passed", "skipped"], json!({"verifies": ["R-1"]})))],
            "SKIP incomplete: INCOMPLETE, PASS",
        ),
        (
            vec![passed(json!({"fixture_mode": "mock"})), passed(json!({"test_id": "CT-2"}))],
            "SKIP incomplete: INCOMPLETE, INCOMPLETE",
        ),
        (vec![good(), None], "SKIP incomplete: INCOMPLETE, INCOMPLETE"),
        (vec![None], "SKIP incomplete: NOT TESTED, NOT TESTED"),
        (vec![passed(json!({"fixture_mode": "mock"}))], "SKIP incomplete: INCOMPLETE, INCOMPLETE"),
        (vec![good(), passed(json!({"git": {"commit": "two"}}))], "SKIP mixed_evidence: INCOMPLETE, INCOMPLETE"),
        (vec![known(), passed(json!({"artifacts": rebuilt}))], "SKIP mixed_evidence: INCOMPLETE, INCOMPLETE"),
        (vec![good(), passed(json!({"artifacts": rebuilt, "params": {"rev": "C"}}))], "PASS passed: PASS, PASS"),
    ];
    for (mut runs, expected) in rows {
        assert_eq!(judged("2027-03-31", &runs), expected);
        runs.reverse();
        assert_eq!(judged("2027-03-31", &runs), expected, "in the other order");
    }
    assert_eq!(judged("2027-04-01", &[known()]), "FAIL failed: PASS, FAIL");
}
