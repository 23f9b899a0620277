//! Each party dies in turn. No run starts twice, and no result is lost.

use crate::cable::Cable;
use crate::common::*;
use crate::rig::*;

/// Stations take requests in order, so once a new one has run, an older one that could run again would have.
#[track_caller]
fn assert_only_started(station: &Station, caller: &Project, runs: &[&Value]) {
    let last = caller.json(&["run", "CT-1", "--mode", "hil", "--station", "any"]);
    assert_verdict(&last, "PASS", "passed");
    assert_eq!(station.starts(), runs.iter().copied().chain([&last]).map(id).collect::<Vec<_>>());
}

#[test]
fn the_broker_is_killed_mid_run() {
    let mut lab = Lab::new(&["bench"]);
    let (mut station, caller) = (lab.station("bench"), lab.caller());
    station.hold();
    let mut host = caller.serve();
    let waiting = host.begin("run_test_pytest", hil_on("any"));
    eventually("the test has started", || station.starts().len() == 1);
    let (run, never_taken) = (json!({"execution_id": station.starts()[0]}), submit(&mut host, "bench"));

    lab.kill_broker();
    assert_eq!(host.refusal("run_test_pytest", hil_on("any")).code, "unavailable");
    station.release();
    station.project.wait_for(&format!("reports/results/pytest/CT-1/{}_result.json", id(&run)));
    lab.start_broker();

    assert_verdict(&host.finish(waiting), "PASS", "passed");
    station.wait_until_connected(2);
    assert_contains(host.refusal("get_run", json!({"execution_id": id(&never_taken)})).message, "restart");
    assert_only_started(&station, &caller, &[&run]);
}

#[test]
fn a_result_that_the_broker_loses_with_its_disk_is_sent_again() {
    let mut lab = Lab::new(&["bench"]);
    let (mut station, caller, late) = (lab.station("bench"), lab.caller(), lab.machine("caller", "bob"));
    let runs = [(); 2].map(|()| caller.json(&["run", "CT-1", "--station", "bench"]));
    lab.kill_broker();
    std::fs::remove_dir_all(lab.folder.path().join("data")).unwrap();
    lab.start_broker();
    station.wait_until_connected(2);

    eventually("both results have arrived", || {
        late.cli(&["lab", "sync"]).expect(0);
        runs.iter().all(|run| late.has(text(&run["result_path"])))
    });
    // Only the one who asked stores a warning about the code.
    let mut asked_for = caller.result(&runs[0]);
    asked_for["warnings"] = json!([]);
    assert_eq!(late.result(&runs[0]), asked_for);
    assert_eq!(station.starts(), runs.each_ref().map(id));
}

#[test]
fn no_result_is_passed_over_after_the_broker_lost_its_latest_writes() {
    let mut lab = Lab::new(&["first", "second"]);
    let (first, alice, bob) = (lab.station("first"), lab.caller(), lab.machine("caller", "bob"));
    let (data, earlier) = (lab.folder.path().join("data"), Project::new());
    lab.kill_broker();
    earlier.copy(&data, "data");
    lab.start_broker();
    for _ in 0..2 {
        bob.cli(&["run", "CT-1", "--station", "first"]).expect(0);
    }
    alice.cli(&["lab", "sync"]).expect(0);

    drop(first);
    lab.kill_broker();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(earlier.path("data"), &data).unwrap();
    lab.start_broker();
    let _second = lab.station("second");
    let run = bob.json(&["run", "CT-1", "--station", "second"]);
    alice.cli(&["lab", "sync"]).expect(0);
    assert!(alice.has(text(&run["result_path"])));
}

#[test]
fn the_stations_connection_is_lost_mid_run() {
    let lab = Lab::new(&["bench"]);
    let (cable, project, caller) = (Cable::to(lab.port), lab.machine("station", "bench").allow_hil(), lab.caller());
    let registry = project.read("test_envs.toml").replace(&format!(":{}", lab.port), &format!(":{}", cable.port));
    project.write("test_envs.toml", &registry);
    let station = Station::on(project);
    station.hold();
    let mut host = caller.serve();
    let run = submit(&mut host, "any");
    station.wait_for_start(&run);

    cable.pull();
    eventually("the station is lost", || peek(&mut host, &run)["station_state"] == "lost");
    let meanwhile = submit(&mut host, "bench");
    station.release();
    station.project.wait_for("safe");
    cable.plug_in();

    assert_verdict(&host.wait(&run), "PASS", "passed");
    assert_verdict(&host.wait(&meanwhile), "PASS", "passed");
    assert_only_started(&station, &caller, &[&run, &meanwhile]);
}

fn the_station_dies_mid_run(die: impl FnOnce(&mut Station)) {
    let lab = Lab::new(&["bench", "spare"]);
    let (mut station, caller) = (lab.station("bench"), lab.caller());
    station.hold();
    let mut host = caller.serve();
    let run = submit(&mut host, "any");
    station.wait_for_start(&run);
    eventually("the log has the test's output", || {
        text(&host.call("get_run_log", json!({"execution_id": id(&run)}))["text"]).contains("started on bench")
    });

    die(&mut station);
    let mut spare = lab.station("spare");
    assert_eq!(listed(&mut host, "bench")["state"], "lost");
    let meanwhile = peek(&mut host, &run);
    assert_eq!((text(&meanwhile["status"]), text(&meanwhile["station_state"])), ("RUNNING", "lost"));
    assert_eq!(host.refusal("cancel_run", json!({"execution_id": id(&run)})).code, "unavailable");
    assert_only_started(&spare, &caller, &[]);
    spare.kill();

    station.start();
    let ended = host.wait(&run);
    assert_verdict(&ended, "ERROR", "interrupted");
    assert_contains(caller.log(&ended), "started on bench");
    // Nobody has asked for another run: the station made its bench safe by itself.
    station.project.wait_for("safe");
    station.release();
    assert_only_started(&station, &caller, &[&run]);
}

#[test]
fn the_station_is_killed_mid_run() {
    the_station_dies_mid_run(Station::kill);
}

#[cfg(unix)]
#[test]
fn the_station_loses_power_mid_run() {
    the_station_dies_mid_run(|station| {
        kill_tree(station.pid());
        assert!(!station.project.has("safe"));
    });
}

#[cfg(unix)]
#[test]
fn a_station_that_is_asked_to_stop_delivers_its_run_first() {
    let lab = Lab::new(&["bench"]);
    let (station, caller) = (lab.station("bench"), lab.caller());
    station.hold();
    let mut host = caller.serve();
    let run = submit(&mut host, "bench");
    station.wait_for_start(&run);
    signal(station.pid(), libc::SIGTERM);
    wait_until_dead(station.pid());
    assert!(station.project.has("safe"));
    assert_eq!(host.wait(&run)["status"], "ERROR");
}

#[test]
fn the_caller_is_killed_mid_run() {
    let lab = Lab::new(&["bench"]);
    let (station, caller) = (lab.station("bench"), lab.caller());
    station.hold();
    let mut host = caller.serve();
    host.begin("run_test_pytest", hil_on("bench"));
    eventually("the test has started", || station.starts().len() == 1);
    host.kill();
    station.release();

    // The new server was never told the id.
    let mut host = caller.serve();
    let mut history = Value::Null;
    eventually("history has the run", || {
        history = host.call("get_test_history", json!({"test_id": "CT-1"}));
        history["total"] == 1
    });
    let run = host.wait(&history["runs"][0]);
    assert_verdict(&run, "PASS", "passed");
    assert_only_started(&station, &caller, &[&run]);
}

#[test]
fn a_request_that_nobody_takes_expires_even_if_its_caller_is_gone() {
    let lab = Lab::new(&["bench"]);
    let (mut station, caller) = (lab.station("bench"), lab.caller());
    station.kill();
    lab.configure(&caller, "queue_seconds = 1");
    let mut host = caller.serve();
    let abandoned = submit(&mut host, "bench");
    host.kill();

    let mut host = caller.serve();
    assert_eq!(host.refusal("run_test_pytest", hil_on("bench")).code, "expired");
    station.start();
    lab.configure(&caller, "");
    assert_only_started(&station, &caller, &[]);
    assert_eq!(host.refusal("get_run", json!({"execution_id": id(&abandoned)})).code, "expired");
}

#[test]
fn prune_keeps_a_result_that_is_not_delivered_yet() {
    let mut lab = Lab::new(&["bench"]);
    let (station, caller) = (lab.station("bench"), lab.caller());
    station.hold();
    let mut host = caller.serve();
    let run = submit(&mut host, "bench");
    station.wait_for_start(&run);
    lab.kill_broker();
    station.release();
    let local = [(); 2].map(|()| station.project.json(&["run", "CT-1", "--mode", "hil"]));
    let pruned = station.project.json(&["prune", "--keep", "1"]);
    assert_eq!(each(&pruned["runs"], "execution_id"), [id(&local[0])]);

    lab.start_broker();
    assert_verdict(&host.wait(&run), "PASS", "passed");
}

#[test]
fn a_command_whose_run_the_broker_forgets_does_not_exit_as_if_nothing_had_started() {
    let mut lab = Lab::new(&["bench"]);
    let (mut station, caller) = (lab.station("bench"), lab.caller());
    station.hold();
    std::thread::scope(|scope| {
        let command = scope.spawn(|| caller.cli(&["run", "CT-1", "--mode", "hil", "--station", "bench"]));
        eventually("the test has started", || station.starts().len() == 1);
        lab.kill_broker();
        station.kill();
        std::fs::remove_dir_all(lab.folder.path().join("data")).unwrap();
        lab.start_broker();
        assert_contains(command.join().unwrap().expect(3).stderr, "does not know");
    });
}
