//! How well a plan spreads over stations, and what a long one costs.
//!
//!     cargo bench --bench plans [-- RUNS...]

#[path = "../tests/common/mod.rs"]
mod common;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/lab/rig.rs"]
mod rig;

use std::process::ExitCode;
use std::time::Instant;

use self::common::*;
use self::rig::*;

const TARGET_RATIO: f64 = 1.2;
const STATIONS: [&str; 4] = ["one", "two", "three", "four"];
const STEPS: usize = 12;
const STEP_SECONDS: f64 = 10.0;
const CASES: &str = "<testsuite><testcase name='a'/><testcase name='b'/></testsuite>";

fn main() -> ExitCode {
    let given: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    let ratio = spread();
    if given.is_empty() { vec![200, 2000] } else { given }.into_iter().for_each(length);
    if ratio <= TARGET_RATIO { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// A target that waits, and then reports two passed cases.
fn waiting(project: &Project, seconds: f64) -> String {
    project.write("cases.xml", CASES);
    format!("[unittest.step]\ncommand = ['sh', '-c', 'sleep {seconds}; cp cases.xml \"$0\"', '{{junit}}']\n")
}

fn run_plan(host: &mut Host, arguments: Value) -> f64 {
    let started = Instant::now();
    let mut plan = host.call("run_test_plan", arguments);
    while plan["status"] == "RUNNING" {
        plan = host.call("get_run", json!({"execution_id": plan["execution_id"]}));
    }
    assert_verdict(&plan, "PASS", "passed");
    started.elapsed().as_secs_f64()
}

/// The ideal is the steps' own waiting, shared evenly. All that test-envs adds counts against it.
fn spread() -> f64 {
    let lab = Lab::new(&STATIONS);
    let plan = format!("[plan.release]\nsteps = [{}]", ["{ target = 'step' }"; STEPS].join(", "));
    let ready = |project: Project| {
        lab.configure(&project, &(waiting(&project, STEP_SECONDS) + &plan));
        project
    };
    let _stations = STATIONS.map(|name| Station::on(ready(lab.machine("station", name))));
    let caller = ready(lab.caller());
    let seconds = run_plan(&mut caller.serve(), json!({"plan": "release", "station": "any"}));
    let ratio = seconds / (STEP_SECONDS * STEPS.div_ceil(STATIONS.len()) as f64);
    println!(
        "{STEPS} steps of {STEP_SECONDS} s on 4 stations: {seconds:.1} s, {ratio:.3} of the ideal (target: {TARGET_RATIO})"
    );
    ratio
}

/// The memory is the server's peak, which Linux tells. The server drives the plan and writes the document.
fn length(runs: usize) {
    let project = Project::new();
    project.registry(&format!(
        "{}[plan.release]\nsteps = [{{ target = 'step', repeat = {runs} }}]",
        waiting(&project, 0.0)
    ));
    let mut host = project.serve();
    let seconds = run_plan(&mut host, json!({"plan": "release", "pandoc": "both"}));
    let status = std::fs::read_to_string(format!("/proc/{}/status", host.pid())).unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).map_or("unknown", str::trim);
    println!("{runs} runs: {seconds:.1} s, {:.0} ms a run, peak memory {peak}", seconds * 1000.0 / runs as f64);
}
