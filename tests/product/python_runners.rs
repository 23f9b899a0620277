//! The pytest and unittest runners. scripts/compatibility runs these on other versions of Python and pytest.

mod collection;
mod faults;
mod hangs;
mod layout;
mod plugins;
mod settings;
mod unittest;

use crate::common::*;

const TARGET: &str = "[pytest.CT-1]\npath = 'tests/test_it.py'\n";

fn run(project: &Project) -> Value {
    project.json(&["run", "CT-1"])
}

/// Each case as "name status", sorted, without the file in its id.
fn outcomes(project: &Project, run: &Value) -> Vec<String> {
    let describe = |case: &Value| {
        let id = text(&case["id"]);
        format!("{} {}", id.split_once("::").map_or(id, |(_, name)| name), text(&case["status"]))
    };
    let mut outcomes: Vec<_> = list(&project.result(run)["cases"]).iter().map(describe).collect();
    outcomes.sort();
    outcomes
}

#[track_caller]
fn case(project: &Project, run: &Value, name: &str) -> Value {
    let result = project.result(run);
    let found = list(&result["cases"]).iter().find(|case| text(&case["id"]).ends_with(name));
    found.unwrap_or_else(|| panic!("no {name} in {result:#}")).clone()
}

/// Starts CT-1, and cancels it once a test has made the file `hanging`.
fn cancel_when_hanging(project: &Project) -> Value {
    let mut host = project.serve();
    let running = host.launch("CT-1");
    project.wait_for("hanging");
    let run = host.cancel(&running);
    assert_verdict(&run, "ERROR", "cancelled");
    run
}
