//! Code that is too large, a broker that is too old, and kills on the way.

use super::noise;
use crate::common::*;
use crate::rig::*;
use crate::twins::*;

#[test]
fn too_much_code_is_refused_and_an_old_broker_is_named() {
    let mut lab = Lab::new(&["bench"]);
    lab.kill_broker();
    let config = lab.folder.path().join("nats-server.conf");
    let earlier = std::fs::read_to_string(&config).unwrap().replace("LAB_CODE", "NONE").replace("lab.code.", "none.");
    std::fs::write(&config, earlier).unwrap();
    lab.start_broker();
    let (mut station, caller) = lab.accepting(lab.with_a_bug("bench"));
    assert_contains(station.said(), "run `test-envs lab init`");
    let mut host = caller.serve();

    std::fs::File::create(caller.path("capture.bin")).unwrap().set_len(101 << 20).unwrap();
    let refused = host.refusal("run_test_pytest", hil_on("bench"));
    assert_eq!(refused.code, "invalid_argument");
    assert_contains(refused.message, "more than 100 MB, and the largest is capture.bin");
    caller.remove("capture.bin");

    caller.write("board.py", "GAIN = 1");
    assert_contains(host.refusal("run_test_pytest", hil_on("bench")).message, "run `test-envs lab init`");
    assert_eq!(run_on(&caller, "bench", &["--code", "station"])["status"], "FAIL");

    lab.init(&[]).expect(0);
    lab.kill_broker();
    lab.start_broker();
    station.wait_until_connected(2);
    assert_verdict(&run_on(&caller, "bench", &[]), "PASS", "passed");
}

#[test]
fn a_station_that_is_killed_while_code_arrives_runs_it_once() {
    let lab = Lab::new(&["bench"]);
    let project = lab.with_a_bug("bench");
    let starts = project.root.with_file_name("starts");
    let (mut station, caller) = lab.accepting(project);
    caller.tests(&format!("def test_it(): print(os.path.getsize('image.bin'), file=open({starts:?}, 'a'))"));
    caller.write_bytes("image.bin", noise(20 << 20));
    station.kill();
    let mut host = caller.serve();
    let run = submit(&mut host, "bench");
    host.kill();

    station.start();
    station.kill();
    let mut host = caller.serve();
    assert_eq!(peek(&mut host, &run)["outcome"], "queued", "it is claimed only once all of it is there");
    station.start();
    let run = host.wait(&run);
    assert_eq!((&run["status"], &run["tested_code"]), (&json!("PASS"), &json!("caller")), "{run:#}");
    assert_eq!(station.project.read("../starts").trim(), (20 << 20).to_string());
}

#[cfg(unix)]
#[test]
fn safe_state_follows_a_run_that_died_and_took_its_checkout_along() {
    let lab = Lab::new(&["bench"]);
    let (station, caller) = lab.accepting(lab.with_a_bug("bench"));
    let scratch = station.project.root.with_file_name("scratch");
    caller.tests(&format!(
        "import shutil\ndef test_it():\n    shutil.rmtree({scratch:?})\n    os.kill(os.getppid(), 9)\n    time.sleep(60)"
    ));
    assert_verdict(&run_on(&caller, "bench", &["--mode", "hil"]), "ERROR", "interrupted");
    assert_eq!(station.project.read("safe").trim(), "off");
    caller.tests("def test_it(): pass");
    assert_verdict(&run_on(&caller, "bench", &["--mode", "hil"]), "PASS", "passed");
}
