//! A station whose gate is `ask`.

use crate::common::*;
use crate::rig::*;

#[test]
fn a_station_runs_what_a_person_has_granted_there_and_records_the_caller() {
    let lab = Lab::new(&["bench"]);
    let bench = Station::on(lab.machine("station", "bench").env("PYTEST_HIL_ALLOW", "ask"));
    let caller = lab.caller();
    let mut host = caller.serve();
    for station in ["bench", "any"] {
        let refused = host.refusal("run_test_pytest", hil_on(station));
        assert_eq!(refused.code, "hil_not_allowed");
        assert_contains(refused.message, "test-envs allow CT-1");
    }

    bench.project.cli(&["allow", "CT-1", "--for", "1h", "--runs", "2"]).expect(0);
    eventually("the station announces it", || listed(&mut host, "bench")["pytest_hil_allow"] == true);
    let rounds = json!({"test_id": "CT-1", "fixture_mode": "hil", "station": "any", "runs": 3});
    assert_contains(host.refusal("flaky_check", rounds).message, "has 2 left");
    let run = host.call("run_test_pytest", hil_on("any"));
    assert_verdict(&run, "PASS", "passed");
    assert_eq!(run["requested_by"], json!({"user": CALLER, "client": "tests"}));
    assert!(caller.result(&run)["allowed_by"].is_object());
    assert_eq!(bench.project.json(&["activity"])["runs"][0]["requested_by"], run["requested_by"]);
    assert_eq!(bench.starts().len(), 1);
}
