//! What ran on the bench, and for whom.

use std::fs;

use crate::bench::{self, allow};
use crate::common::*;

#[test]
fn the_record_has_every_project_and_caller_and_outlives_them() {
    let project = bench::new();
    assert_eq!(project.json(&["activity"])["runs"], json!([]));
    allow(&project, "CT-1 --for 1h").expect(0);
    let mut host = project.serve();
    let plain = host.run("CT-1");
    let task = json!({"name": "run_test_pytest", "arguments": {"test_id": "CT-1"}, "task": {}});
    let task = host.request("tools/call", task);
    host.request("tasks/result", json!({"taskId": task["task"]["taskId"]}));
    host.call("run_test_all", json!({"pytest_test_id": "CT-1"}));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "new\nhost", "version": "1"},
    });
    let call = json!({"name": "run_test_pytest", "arguments": {"test_id": "CT-1"}, "_meta": meta});
    Host::start(&mut project.command(&["serve"])).request("tools/call", call);
    assert_contains(project.read(text(&plain["reports"]["markdown"])), ", with tests |");

    let other = bench::equip(project.neighbour("other")).allow_hil();
    other.cli(&["run", "CT-1", "--mode", "mock"]).expect(0);
    other.cli(&["run", "CT-2"]).expect(0);
    drop(host);
    project.remove("reports");
    project.remove("test_envs.toml");
    fs::write(project.state_dir().join("activity/0.json"), "{").unwrap();

    let activity = project.json(&["activity", "--since", "1h"]);
    let runs = list(&activity["runs"]);
    let clients: Value = runs.iter().map(|run| run["requested_by"]["client"].clone()).collect();
    assert_eq!(clients, json!([null, "new host", "tests", "tests", "tests"]));
    assert_eq!(each(&activity["runs"], "status"), ["PASS"; 5]);
    assert_eq!((text(&runs[0]["project"]), &runs[0]["params"]["vcc"]), ("other", &json!(3.3)));
    for key in ["execution_id", "test_id", "requested_by", "allowed_by"] {
        assert_eq!(runs[4][key], plain[key], "{key}");
    }
    assert_eq!(runs[4]["equipment"], json!(["psu"]));
    assert_contains(&activity["warnings"], "damaged");
    assert_contains(project.cli(&["activity"]).expect(0).stdout, "CT-2 (rev=B, vcc=3.3)");
    assert_eq!(project.json(&["activity", "--since", "0s"])["runs"], json!([]));
}

#[test]
fn the_record_says_what_was_weakened() {
    let project = bench::new().allow_hil();
    for limit in ["0.01", "1"] {
        project.tests(&format!("def test_it(ct_result): ct_result.measure('error', 0.05, max={limit})"));
        project.cli(&["run", "CT-1"]);
    }
    assert_eq!(each(&project.json(&["activity"])["runs"][0]["weakened"], "kind"), ["limit"]);
    assert_contains(project.cli(&["activity"]).stdout, "WEAKENED tests/test_it.py::test_it");
}

#[cfg(unix)]
#[test]
fn a_killed_run_is_on_record_and_its_safe_state_needs_no_grant() {
    use std::os::unix::fs::MetadataExt;

    let project = bench::new();
    let latest = || project.json(&["activity"])["runs"][0].take();
    allow(&project, "CT-1 --for 1h --runs 1").expect(0);
    project.write("hold", "");
    let mut host = project.serve();
    host.launch("CT-1");
    project.wait_for("starts");
    assert_verdict(&latest(), "RUNNING", "running");
    host.cut_power();
    eventually("the run shows as killed", || verdict(&latest()) == ("ERROR", "interrupted"));
    assert!(latest()["allowed_by"].is_object() && !project.has("safe"));

    let _next = project.serve();
    eventually("the run has its result", || latest()["summary"].is_object());
    assert!(project.has("safe"));
    let folder = project.state_dir().join("activity");
    let modes: Vec<_> = fs::read_dir(&folder).unwrap().map(|it| it.unwrap().metadata().unwrap().mode()).collect();
    assert!(folder.metadata().unwrap().mode() & 0o777 == 0o777 && modes.iter().all(|mode| mode & 0o444 == 0o444));
}
