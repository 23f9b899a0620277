//! The whole loop on examples/firmware under QEMU, with nobody touching the station.

#![cfg(target_os = "linux")]

use super::state_of;
use crate::common::*;
use crate::rig::*;

fn to_the_end(host: &mut Host, tool: &str, arguments: Value) -> Value {
    let mut reply = host.call(tool, arguments);
    while reply["status"] == "RUNNING" {
        reply = host.call("get_run", json!({"execution_id": id(&reply)}));
    }
    reply
}

#[test]
fn a_failure_on_a_station_is_traced_to_its_line_and_its_fix_is_proved_there() {
    let lab = Lab::new(&["bench"]);
    let (project, example) = (lab.machine("station", "bench").allow_hil(), repository("examples/firmware"));
    ["src", "hil", "lab"].iter().for_each(|folder| project.copy(&example.join(folder), folder));
    let read = |file| std::fs::read_to_string(example.join(file)).unwrap();
    let table = format!("\n[lab]\nurl = 'tls://127.0.0.1:{}'\n", lab.port);
    project.write_bytes("test_envs.toml", read("test_envs.toml") + &table);
    project.write_bytes("pytest.ini", read("pytest.ini"));
    project.commit();
    project.write(".gitignore", "build/\nreports/\n__pycache__/\n");
    let (station, caller) = lab.accepting(project);
    let (before, mut host) = (state_of(&station.project), caller.serve());
    let on_the_bench = json!({"test_id": "FW-UART-001", "station": "bench"});
    assert_verdict(&to_the_end(&mut host, "run_test_pytest", on_the_bench.clone()), "PASS", "passed");

    let edit = |from: &str, to: &str| {
        assert_contains(caller.read("src/protocol.c"), from);
        caller.write_bytes("src/protocol.c", caller.read("src/protocol.c").replace(from, to));
    };
    let mut commits = Vec::new();
    for number in 0..4 {
        caller.write("notes.txt", &number.to_string());
        if number == 2 {
            edit("0x1021", "0x1023");
        }
        commits.push(caller.commit());
    }
    let failed = to_the_end(&mut host, "run_test_pytest", on_the_bench);
    assert_verdict(&failed, "FAIL", "failed");

    let cause = to_the_end(&mut host, "find_cause", json!({"execution_id": id(&failed), "station": "any"}));
    assert_eq!((&cause["verdict"], text(&cause["commit"])), (&json!("found"), &*commits[2]), "{cause:#}");
    assert_eq!((each(&cause["hunks"], "path"), &cause["confirmed"]), (vec!["src/protocol.c"], &json!(true)));
    assert_contains(&cause["hunks"][0]["diff"], "0x1023");

    edit("0x1023", "0x1021");
    let proof = to_the_end(&mut host, "verify_fix", json!({"execution_id": id(&failed)}));
    assert_eq!((&proof["status"], &proof["verdict"]), (&json!("PASS"), &json!("fixed")), "{proof:#}");
    assert_eq!(caller.json(&["history", "FW-UART-001"])["total"], 2, "trials are no part of the history");
    assert_eq!(state_of(&station.project), before);
    assert!(!station.project.has("build"));
}
