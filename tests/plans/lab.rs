//! A plan on the stations of a lab.

use crate::common::*;
use crate::rig::{Lab, Station};

#[test]
fn steps_spread_over_the_free_stations() {
    let lab = Lab::new(&["one", "two"]);
    let (caller, stations) = (lab.caller(), ["one", "two"].map(|name| lab.station(name)));
    lab.configure(&caller, "[plan.release]\nsteps = [{ target = 'CT-1', mode = 'hil', repeat = 4 }]");
    stations.iter().for_each(|station| station.project.write("hold", ""));
    let mut server = caller.serve();
    let plan = server.call("run_test_plan", json!({"plan": "release", "station": "any", "wait_seconds": 0}));
    stations.iter().for_each(|station| station.project.wait_for("starts"));
    stations.iter().for_each(|station| station.project.remove("hold"));
    let plan = server.wait(&plan);
    assert_verdict(&plan, "PASS", "passed");
    assert_eq!(stations.iter().map(|station| station.starts().len()).sum::<usize>(), 4);
    crate::assert_line(&caller.read(text(&plan["reports"]["markdown"])), &["| Stations |", "one", "two"]);
}

#[test]
fn a_value_that_only_the_station_refuses_stops_the_plan_before_its_first_run() {
    let lab = Lab::new(&["bench"]);
    let (caller, project) = (lab.caller(), lab.machine("station", "bench").allow_hil());
    let vcc = |max| format!("[pytest.CT-1.params]\nvcc = {{ min = 3.0, max = {max}, default = 3.0 }}\n");
    lab.configure(&project, &vcc(3.3));
    let station = Station::on(project);
    let plan = "[plan.release]\nsteps = [{ target = 'CT-1', mode = 'hil', matrix = { vcc = [3.0, 3.6] } }]";
    lab.configure(&caller, &(vcc(3.6) + plan));
    for name in ["bench", "any"] {
        let refused = caller.serve().refusal("run_test_plan", json!({"plan": "release", "station": name}));
        assert_eq!(refused.code, "invalid_argument");
        assert_contains(refused.message, "On bench: The parameter `vcc` of CT-1 must be a number from 3.0 to 3.3");
    }
    assert_eq!(station.starts().len(), 0);
}
