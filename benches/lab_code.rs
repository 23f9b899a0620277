//! What it costs to test a one-line edit on a station, in a large repository.
//!
//!     cargo bench --bench lab_code [-- FILES PAIRS]

#[path = "../tests/common/mod.rs"]
mod common;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/lab/rig.rs"]
mod rig;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/lab/twins.rs"]
mod twins;

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use self::common::*;
use self::rig::*;

const TARGET_MILLISECONDS: f64 = 500.0;
const TARGET_BYTES: usize = 10_000;
const FILES_IN_A_FOLDER: usize = 100;
/// An agent's thinking time, in which the next standby pytest starts.
const PAUSE: Duration = Duration::from_secs(2);

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> ExitCode {
    let given: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    let [files, pairs] = [(0, 60_000), (1, 11)].map(|(place, default)| given.get(place).copied().unwrap_or(default));
    let lab = Lab::new(&["bench"]);
    let project = lab.machine("station", "bench");
    project.tests("def test_it(): pass");
    for number in 0..files {
        project.write(&format!("src/{}/{number}.c", number / FILES_IN_A_FOLDER), &format!("int value = {number};\n"));
    }
    let (_station, caller) = lab.accepting(project);
    let mut host = caller.serve();
    let mut round = |number: usize| {
        caller.write("src/0/0.c", &format!("int value = -{number};\n"));
        ["station", "caller"].map(|code| {
            thread::sleep(PAUSE);
            let started = Instant::now();
            let mut run = host.call("run_test_pytest", json!({"test_id": "CT-1", "station": "bench", "code": code}));
            while run["status"] == "RUNNING" {
                run = host.wait(&run);
            }
            assert_eq!((text(&run["status"]), text(&run["tested_code"])), ("PASS", code), "{run:#}");
            started.elapsed().as_secs_f64() * 1000.0
        })
    };
    let [_, first] = round(0);
    let rounds: Vec<_> = (1..=pairs.max(1)).map(round).collect();
    let [own, sent] = [0, 1].map(|column| median(rounds.iter().map(|round| round[column]).collect()));
    let added = median(rounds.iter().map(|[own, sent]| sent - own).collect());
    let bytes = lab.sent_bytes("bench").into_iter().max().unwrap();
    println!("{files} files, medians of {pairs}: the station's code {own:.0} ms, the caller's {sent:.0} ms");
    println!("the first run, which writes the scratch checkout: {first:.0} ms");
    println!("sent: {bytes} bytes (target: under {TARGET_BYTES})");
    println!("added: {added:.0} ms (target: under {TARGET_MILLISECONDS})");
    if added < TARGET_MILLISECONDS && bytes < TARGET_BYTES { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
