//! Ctrl-C while a run is out of reach. Exit code 2 would say that nothing was started.

use std::fs::File;

use wait_timeout::ChildExt;

use crate::common::*;
use crate::rig::*;

/// Presses Ctrl-C after `cut_off`, while the station has the run.
fn interrupt(what: &str, cut_off: impl FnOnce(&mut Lab, &Station)) {
    let mut lab = Lab::new(&["bench"]);
    let (station, caller) = (lab.station("bench"), lab.caller());
    station.hold();
    let mut command = caller.command(&["run", what, "--station", "bench"]);
    let mut command = Background::start(command.stdout(File::create(caller.path("said")).unwrap()));
    eventually("the test has started", || station.starts().len() == 1);
    cut_off(&mut lab, &station);
    signal(command.0.id(), libc::SIGINT);
    assert_eq!(command.0.wait_timeout(PATIENCE).unwrap().unwrap().code(), Some(3));
    for part in ["RUNNING", "may be going on", &station.starts()[0]] {
        assert_contains(caller.read("said"), part);
    }
    station.release();
    eventually("the run has its result", || station.project.files("reports/results").concat().contains("_result.json"));
}

#[test]
fn with_the_broker_down() {
    interrupt("CT-1", |lab, _| lab.kill_broker());
    interrupt("--all", |lab, _| lab.kill_broker());
}

#[test]
fn with_the_station_lost() {
    interrupt("CT-1", |_, station| kill(station.pid()));
    interrupt("--all", |_, station| kill(station.pid()));
}
