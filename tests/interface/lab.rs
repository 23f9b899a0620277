//! Runs on another station.

use crate::common::*;
use crate::rig::{Lab, Station, listed};
use crate::transcript::*;

#[test]
fn a_station() {
    let lab = Lab::new(&["bench"]);
    let (bench, caller) = (lab.machine("station", "bench"), lab.caller());
    for project in [&bench, &caller] {
        lab.configure(project, &format!("[unittest.crc]\n{}", copying("fail.xml")));
    }
    bench.write("fail.xml", FAILING_XML);
    let _station = Station::on(bench);
    let mut t = Transcript::new(&caller);
    t.stable.mask_path(lab.folder.path(), "[lab]");
    let station = listed(&mut t.host, "bench");
    t.add_json("get_test_envs: one of `stations`", &station);
    t.both("lab stations");
    t.both("lab stations bench");
    let run = id(&t.tool("run_test_unittest", json!({"scope": "crc", "station": "bench"})));
    t.tool("get_run", json!({"execution_id": run}));
    t.tool("rerun_failed", json!({"execution_id": run}));
    t.both("run crc --station any");
    t.tool("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "hil", "station": "bench"}));
    t.tool("run_test_unittest", json!({"scope": "crc", "station": "bnech"}));
    t.both("lab sync");
    t.command("history crc");
    t.command("lab init ../second --station bench --caller alice");
    t.check("lab");
}
