//! How the cost of history grows with the number of stored runs: `cargo bench --bench history [-- RUNS...]`.
//!
//! One target with 20 cases. A tenth of its runs are HIL, the code changes every 50 runs and one run in seven fails.

use std::fs;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta};
use serde_json::json;
use test_envs::record::{ExecutionId, RunMode, RunRecord, Status};
use test_envs::store::Store;
use test_envs::store::index::{Index, RunFilter};
use test_envs::triage::{history, last_pass};

fn record(number: i64) -> RunRecord {
    let time = DateTime::UNIX_EPOCH + TimeDelta::minutes(number);
    let fails = |case| number % 7 == 0 && number % 20 == case;
    let cases = (0..20).map(|case| {
        let measurement = json!({"name": "volts", "value": 3.3, "passed": true});
        json!({
            "id": format!("tests/test_board.py::test_{case}"),
            "status": if fails(case) { "failed" } else { "passed" },
            "measurements": if case == 0 { vec![measurement] } else { vec![] },
        })
    });
    let (status, outcome) = if number % 7 == 0 { ("FAIL", "failed") } else { ("PASS", "passed") };
    serde_json::from_value(json!({
        "schema_version": 1, "execution_id": ExecutionId::at(time), "test_type": "pytest", "test_id": "CT-1",
        "fixture_mode": if number % 10 == 1 { "hil" } else { "mock" }, "kind": "full", "status": status,
        "outcome": outcome, "duration_seconds": 1.0, "test_name": "bench", "test_request": "cli", "started_at": time,
        "summary": {"total": 20, "passed": 20, "failed": 0, "errors": 0, "skipped": 0, "not_run": 0},
        "git": {"branch": "main", "fingerprint": (number / 50).to_string()}, "cases": cases.collect::<Vec<_>>(),
    }))
    .unwrap()
}

/// Prints the median of `times` tries, each with a new connection as a call has.
fn measure<T>(what: &str, store: &Store, times: usize, mut work: impl FnMut(&Index) -> T) {
    let once = |_| {
        let start = Instant::now();
        std::hint::black_box(work(&Index::new(store)));
        start.elapsed()
    };
    let mut durations: Vec<Duration> = (0..times).map(once).collect();
    durations.sort();
    println!("  {what:<40} {:>10.2} ms", durations[times / 2].as_secs_f64() * 1e3);
}

fn main() {
    let asked: Vec<i64> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    for runs in if asked.is_empty() { vec![100, 10_000, 100_000] } else { asked } {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path().to_owned(), Default::default());
        let failed = record((runs / 70 + 1) * 70);
        let target = failed.target();
        fs::create_dir_all(store.target_dir("results", &target)).unwrap();
        for record in (0..runs).map(record) {
            fs::write(store.files_of(&record).result, serde_json::to_vec(&record).unwrap()).unwrap();
        }
        println!("{runs} runs");
        let all = RunFilter::default();
        measure("build the index", &store, 1, |index| index.count(&target, &all).unwrap());
        measure("judge a failed run", &store, 9, |index| history::annotate(&store, index, &mut failed.clone()));
        measure("its last pass", &store, 9, |index| {
            last_pass::of(&store, index, &target, RunFilter::whole_before(&failed)).unwrap()
        });
        measure("latest of each mode", &store, 9, |index| index.latest_by_mode_and_station(&target).unwrap());
        for (what, filter) in [
            ("history", all.clone()),
            ("history of HIL runs", RunFilter { mode: Some(RunMode::Hil), ..all.clone() }),
            ("history of an unknown branch", RunFilter { branch: Some("other"), ..all.clone() }),
            (
                "history of passes with coverage",
                RunFilter { with_coverage: true, status: Some(Status::Pass), ..all.clone() },
            ),
            ("history of one case", RunFilter { case_id: Some(&failed.cases[0].id), ..all.clone() }),
        ] {
            measure(what, &store, 9, |index| {
                let trends = index.trends(&target, &filter, 20).unwrap();
                (index.runs(&target, &filter, 20).unwrap(), index.count(&target, &filter).unwrap(), trends)
            });
        }
        let mut more = (runs..).map(record);
        measure("store a result", &store, 9, |index| index.add_result(&more.next().unwrap()).unwrap());
        measure("notice a removed file", &store, 1, |index| {
            fs::remove_file(store.files_of(&record(3)).result).unwrap();
            assert_eq!(index.count(&target, &all).unwrap(), runs.cast_unsigned() + 8);
        });
    }
}
