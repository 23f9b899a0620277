//! examples/firmware: real C on a Cortex-M3 that QEMU emulates.

#![cfg(target_os = "linux")]

use std::net::TcpStream;

use sha2::{Digest, Sha256};

use crate::common::*;

const TEST_ID: &str = "FW-UART-001";

fn example() -> Project {
    let project = Project::new();
    for folder in ["src", "unit", "hil", "lab"] {
        project.copy(&repository("examples/firmware").join(folder), folder);
    }
    for file in ["test_envs.toml", "CMakeLists.txt", "pytest.ini"] {
        project.write_bytes(file, std::fs::read(repository("examples/firmware").join(file)).unwrap());
    }
    project
}

#[track_caller]
fn edit(project: &Project, file: &str, from: &str, to: &str) {
    assert_contains(project.read(file), from);
    project.write_bytes(file, project.read(file).replace(from, to));
}

fn hanging() -> Project {
    let project = example().allow_hil();
    edit(&project, "src/protocol.c", "uint16_t crc = 0xFFFF;", "uint16_t crc = 0xFFFF; for (;;) {}");
    project
}

fn control_port(project: &Project) -> u16 {
    serde_json::from_value(
        serde_json::from_str::<Value>(&project.read("build/powered.json")).unwrap()["control"].take(),
    )
    .unwrap()
}

#[track_caller]
fn assert_hang_is_on_record(project: &Project, run: &Value) {
    assert_eq!(run["failures"][0]["id"], "hil/test_uart.py::test_crc", "{run:#}");
    let transcript = project.read(text(&project.result(run)["collected"][0]["path"]));
    assert_eq!(transcript.lines().last(), Some("> CRC The quick brown fox"));
    assert!(!project.has("build/powered.json"));
}

#[test]
fn with_the_gate_closed_only_the_c_unit_tests_run() {
    let project = example();
    assert_eq!(project.serve().refusal("run_test_pytest", json!({"test_id": TEST_ID})).code, "hil_not_allowed");
    assert!(!project.has("build"));
    assert_eq!(counts(&project.json(&["run", "c"])), "3 passed");
    assert!(!project.has("build/firmware.elf"));
}

#[test]
fn with_the_gate_open_the_firmware_is_built_measured_and_switched_off() {
    let project = example().allow_hil();
    let run = project.json(&["run", TEST_ID]);
    assert_verdict(&run, "PASS", "passed");
    let result = project.result(&run);
    let firmware = std::fs::read(project.path("build/firmware.elf")).unwrap();
    assert_eq!(result["artifacts"][0]["sha256"], hex::encode(Sha256::digest(firmware)));
    let build_id = text(&result["devices"][0]["build_id"]);
    assert_eq!(build_id.len(), 40);
    assert_eq!(result["devices"], json!([{"product": "thermometer", "firmware": "1.0.0", "build_id": build_id}]));
    assert_eq!(result["cases"][1]["measurements"][0]["series"]["count"], 22);
    assert!(!project.has("build/powered.json"));

    // The switch works by itself, on a board that no run owns.
    let switch = |position| Output::of(project.program(python()).args(["lab/board.py", position])).expect(0);
    switch("on");
    let port = control_port(&project);
    switch("off");
    eventually("QEMU is gone", || TcpStream::connect(("127.0.0.1", port)).is_err());
}

#[test]
fn firmware_that_hangs_fails_its_test() {
    let project = hanging();
    let run = project.json(&["run", TEST_ID]);
    assert_eq!((verdict(&run), &*counts(&run)), (("FAIL", "failed"), "3 passed, 1 failed"));
    let frame = &run["failures"][0]["firmware_frames"][0];
    assert_eq!(*frame, json!({"function": "crc16", "location": "src/protocol.c:41", "found_in": "on_failure.log"}));
    assert_hang_is_on_record(&project, &run);
}

#[test]
fn safe_state_switches_a_hung_board_off_when_no_teardown_does() {
    let project = hanging();
    edit(&project, "test_envs.toml", "[project]", "[project]\nenv = { REPLY_SECONDS = '600' }");
    edit(&project, "hil/conftest.py", "board.off()", "pass");
    let mut server = project.serve();
    let run = server.launch(TEST_ID);
    eventually("the firmware hangs", || {
        project.has("build/uart.log") && project.read("build/uart.log").contains("fox")
    });
    let port = control_port(&project);
    let run = server.cancel(&run);
    assert_verdict(&run, "ERROR", "cancelled");
    assert_hang_is_on_record(&project, &run);
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}
