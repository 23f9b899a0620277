//! `run_test_all` on a station.

use crate::common::*;
use crate::rig::*;

const SECOND_TARGET: &str = "[pytest.CT-2]\npath = 'tests/test_it.py'";

/// Starts a batch of two targets, and returns while the first is held.
fn begin(lab: &Lab, station: &Station, caller: &Project) -> (Host, Value) {
    [caller, &station.project].iter().for_each(|project| lab.configure(project, SECOND_TARGET));
    station.hold();
    let mut host = caller.serve();
    let batch = host.call("run_test_all", json!({"station": "bench", "wait_seconds": 0}));
    eventually("the first test has started", || station.starts().len() == 1);
    (host, batch)
}

#[test]
fn a_batch_whose_caller_died_can_still_be_followed_and_cancelled() {
    let lab = Lab::new(&["bench"]);
    let (station, caller) = (lab.station("bench"), lab.caller());
    let (mut host, batch) = begin(&lab, &station, &caller);
    let repeat = json!({"test_id": "CT-1", "fixture_mode": "mock", "station": "bench"});
    assert_eq!(host.refusal("run_test_pytest", repeat).code, "already_running");
    host.kill();

    assert_eq!(caller.json(&["show", &id(&batch)])["counts"], json!({"ERROR": 1, "RUNNING": 1}));
    caller.write("test_envs.toml", &(caller.read("test_envs.toml") + "\noops"));
    let cancelled = caller.json(&["cancel", &id(&batch)]);
    assert_eq!(each(&cancelled["pytest"], "outcome"), ["cancelled", "interrupted"]);
    assert_eq!(station.starts(), [id(&caller.result(&cancelled["pytest"][0]))]);
}

#[test]
fn a_cancel_that_cannot_reach_the_station_is_refused_and_the_run_is_not_forgotten() {
    let mut lab = Lab::new(&["bench"]);
    let (station, caller) = (lab.station("bench"), lab.caller());
    let (mut host, batch) = begin(&lab, &station, &caller);
    lab.kill_broker();
    assert_contains(caller.cli(&["cancel", &id(&batch)]).expect(2).stderr, &station.starts()[0]);

    lab.start_broker();
    station.release();
    assert_eq!(each(&host.wait(&batch)["pytest"], "outcome"), ["passed", "cancelled"]);
    assert_contains(caller.cli(&["show", &id(&batch)]).expect(0).stdout, "ran its own checkout");
}

#[test]
fn a_batch_says_that_its_station_is_lost_and_asks_it_only_once() {
    let lab = Lab::new(&["bench"]);
    let (mut station, caller) = (lab.station("bench"), lab.caller());
    lab.configure(&caller, &format!("queue_seconds = 6\n{SECOND_TARGET}"));
    let mut host = caller.serve();
    eventually("the station is listed", || listed(&mut host, "bench")["state"] == "free");
    station.kill();
    let call = json!({"name": "run_test_all", "arguments": {"station": "bench"}, "_meta": {"progressToken": 1}});
    let batch = Host::reply_in(&host.request("tools/call", call), false);
    assert_eq!(each(&batch["refused"], "code"), ["expired"; 2]);
    assert_contains(json!(host.notifications("notifications/progress")), "bench, which is lost");
}
