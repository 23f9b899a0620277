//! When only a run's supervisor is killed, its server makes the bench safe.

use std::process::Stdio;

use super::bench::{self, midway, psu_state, story};
use crate::common::*;

#[test]
fn when_the_supervisor_alone_is_killed_its_processes_end_before_safe_state() {
    let project = bench::new();
    let mut host = project.serve();
    let run = midway(&project, &mut host);
    let (runner, daemon) = (project.pid("runner.pid"), project.pid("daemon.pid"));
    kill(parent_of(runner));
    assert_verdict(&host.wait(&run), "ERROR", "interrupted");
    project.write("go", "");
    assert_verdict(&host.run("CT-1"), "PASS", "passed");
    assert!(!alive(runner) && !alive(daemon));
    assert_eq!(story(&project), "check teardown off check teardown off");
}

#[test]
fn neither_a_hold_nor_a_broken_registry_keeps_a_dead_supervisors_bench_powered() {
    let project = bench::new();
    let mut host = project.serve();
    midway(&project, &mut host);
    let _person = Background::start(project.command(&["equipment", "hold", "psu"]).stdout(Stdio::null()));
    eventually("the hold is placed", || project.state_dir().join("psu.hold").exists());
    project.write("test_envs.toml", "version = ");
    kill(parent_of(project.pid("runner.pid")));
    assert_verdict(&bench::only_result(&project), "ERROR", "interrupted");
    eventually("the supply is off", || story(&project) == "check teardown off");
}

#[test]
fn a_run_that_gets_a_dead_runs_equipment_makes_it_safe_before_it_waits_for_its_turn() {
    let project = bench::new();
    let mut host = project.serve();
    midway(&project, &mut host);
    let other = bench::equip(project.neighbour("other"));
    let mut second = other.serve();
    second.launch("CT-1");
    second.call("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "mock", "wait_seconds": 0}));
    other.pid("runner.pid");
    kill_tree(host.pid());
    eventually("the supply is off", || story(&project) == "check off");
    assert_eq!(story(&other), "");
}

#[test]
fn a_take_over_holds_up_no_other_call_and_is_finished_before_the_server_leaves() {
    let project = bench::new();
    project.registry(&format!("{}[unittest.quick]\npath = 'test_quick.py'", bench::REGISTRY));
    project.write("test_quick.py", "def test_it(): pass");
    let mut host = project.serve();
    host.call("run_test_unittest", json!({}));
    let standby = crate::standby::paused(&host)[0];
    midway(&project, &mut host);
    project.write("psu.py", "import os, time\nopen('began', 'w')\nwhile not os.path.exists('go'): time.sleep(0.02)");
    kill(parent_of(project.pid("runner.pid")));
    project.wait_for("began");
    assert_eq!(host.call("get_test_list_pytest", json!({}))["total"], 1);
    assert!(alive(standby));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // That shows that the server has begun to leave.
            wait_until_dead(standby);
            project.write("go", "");
        });
        assert!(host.close());
    });
    assert_eq!(psu_state(&project), "free");
}

#[test]
fn an_interrupted_result_says_that_the_bench_is_unsafe() {
    let project = bench::new();
    let mut host = project.serve();
    let run = midway(&project, &mut host);
    project.write("off.fails", "");
    kill(parent_of(project.pid("runner.pid")));
    let result = host.wait(&run);
    assert_verdict(&result, "ERROR", "interrupted");
    assert_contains(&result["next"], "psu was still marked unsafe");
}

#[test]
fn the_bench_is_made_safe_when_the_supervisor_and_its_server_are_both_killed() {
    let project = bench::new();
    let mut host = project.serve();
    midway(&project, &mut host);
    let supervisor = parent_of(project.pid("runner.pid"));
    signal(supervisor, libc::SIGSTOP);
    host.kill();
    kill(supervisor);
    assert_verdict(&bench::only_result(&project), "ERROR", "interrupted");
    assert_eq!(story(&project), "check teardown off");
}
