//! A plan on the stations of a lab.

use crate::common::*;
use crate::rig::Lab;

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
