//! What the lab costs a run, and whether many runs over many stations each start exactly once.
//!
//!     cargo bench --bench lab [-- RUNS STATIONS PAIRS]

#[path = "../tests/common/mod.rs"]
mod common;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/lab/rig.rs"]
mod rig;

use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use self::common::*;
use self::rig::*;

const TARGET_RATIO: f64 = 0.2;
/// An agent's thinking time, in which the next standby pytest starts.
const PAUSE: Duration = Duration::from_millis(800);

fn main() -> ExitCode {
    let given: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    let size = |place: usize, default| given.get(place).copied().unwrap_or(default).max(1);
    let ratio = overhead(size(2, 21));
    throughput(size(0, 500), size(1, 20));
    if ratio < TARGET_RATIO { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn milliseconds(action: impl FnOnce()) -> f64 {
    thread::sleep(PAUSE);
    let started = Instant::now();
    action();
    started.elapsed().as_secs_f64() * 1000.0
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The same two tests through one MCP server, locally and on a station, against plain pytest.
fn overhead(pairs: usize) -> f64 {
    let lab = Lab::new(&["bench"]);
    let (caller, bench) = (lab.caller(), lab.machine("station", "bench"));
    for project in [&caller, &bench] {
        project.tests("def test_a(): assert 1 + 1 == 2\ndef test_b(): assert 'a' in 'abc'");
        project.commit();
    }
    let (_station, mut host) = (Station::on(bench), caller.serve());
    let mut round = || {
        let pytest = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/test_it.py"];
        let plain =
            milliseconds(|| assert!(caller.program(plain_python()).args(pytest).output().unwrap().status.success()));
        let [local, named, any] = ["", "bench", "any"].map(|station| {
            let arguments = json!({"test_id": "CT-1", "station": station});
            milliseconds(|| assert_verdict(&host.call("run_test_pytest", arguments), "PASS", "passed"))
        });
        [plain, local, named, any]
    };
    round();
    let rounds: Vec<_> = (0..pairs).map(|_| round()).collect();
    let [plain, local, named, any] = [0, 1, 2, 3].map(|column| median(rounds.iter().map(|round| round[column])));
    println!(
        "medians of {pairs}: plain pytest {plain:.0} ms, local {local:.0} ms, named {named:.0} ms, any {any:.0} ms"
    );
    let [named, any] = [2, 3].map(|column| median(rounds.iter().map(|round| (round[column] - round[1]) / round[0])));
    println!("dispatch overhead in plain pytest starts: named {named:.3}, any {any:.3} (target: under {TARGET_RATIO})");
    named.max(any)
}

/// Twice as many callers as stations, so that there is always a queue to compete for.
fn throughput(runs: usize, stations: usize) {
    let names: Vec<_> = (1..=stations).map(|number| format!("bench_{number}")).collect();
    let lab = Lab::new(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let (benches, caller): (Vec<_>, _) = (names.iter().map(|name| lab.station(name)).collect(), lab.caller());
    let (submitted, started) = (AtomicUsize::new(0), Instant::now());
    let run_until_done = || {
        let mut passed = Vec::new();
        while submitted.fetch_add(1, Ordering::Relaxed) < runs {
            let run = caller.json(&["run", "CT-1", "--station", "any"]);
            assert_eq!(run["status"], "PASS", "{run:#}");
            passed.push(id(&run));
        }
        passed
    };
    let mut passed: Vec<_> = thread::scope(|scope| {
        let callers: Vec<_> = (0..2 * stations).map(|_| scope.spawn(run_until_done)).collect();
        callers.into_iter().flat_map(|caller| caller.join().unwrap()).collect()
    });
    let seconds = started.elapsed().as_secs_f64();

    // The test itself notes each start, so this does not rest on what the stations report.
    let each: Vec<_> = benches.iter().map(Station::starts).collect();
    let mut starts = each.concat();
    starts.sort();
    passed.sort();
    passed.dedup();
    assert_eq!((passed.len(), &starts), (runs, &passed), "every run starts exactly once");
    assert_eq!(caller.json(&["history", "CT-1"])["total"], runs, "every result is in the caller's store");
    let shares = || each.iter().map(Vec::len);
    println!(
        "{runs} runs over {stations} stations in {seconds:.1} s: each started once and stored; {} to {} a station",
        shares().min().unwrap(),
        shares().max().unwrap()
    );
}
