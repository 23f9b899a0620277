//! However a run is stopped: teardown, kill, `safe_state`, result.

use super::bench::{self, assert_stopped_in_order, story};
use crate::common::*;

#[test]
fn a_timeout_names_the_case_and_the_line_that_hung() {
    let project = bench::new();
    let run = project.serve().call("run_test_pytest", json!({"test_id": "CT-1", "timeout_seconds": 10}));
    assert_stopped_in_order(&project, "timeout");
    assert_eq!(each(&run["failures"], "id"), ["tests/test_it.py::test_waits"]);
    assert_eq!(run["failures"][0]["location"], "tests/test_it.py:15");
    assert_contains(project.log(&run), "waiting for the board");
}

#[test]
fn a_caller_cannot_extend_the_registrys_time_limit() {
    let project = Project::new();
    project.registry("[pytest.CT-1]\npath = 'tests/test_it.py'\ntimeout_seconds = 1");
    project.tests("def test_it(): time.sleep(30)");
    let run = project.serve().call("run_test_pytest", json!({"test_id": "CT-1", "timeout_seconds": 600}));
    assert_verdict(&run, "ERROR", "timeout");
}

#[test]
fn a_long_run_can_be_watched_and_cancelled_from_another_process() {
    let project = bench::new();
    let mut host = project.serve();
    let run = bench::launch(&project, &mut host);
    let id = text(&run["execution_id"]);
    eventually("the running case is named", || {
        host.call("get_run", json!({"execution_id": id, "wait_seconds": 0}))["running"]
            .to_string()
            .contains("test_waits")
    });
    eventually("the log is live", || project.cli(&["log", id]).stdout.contains("waiting for the board"));
    assert_verdict(&project.json(&["cancel", id]), "ERROR", "cancelled");
    assert_stopped_in_order(&project, "cancelled");
    assert_verdict(&host.cancel(&run), "ERROR", "cancelled");
}

#[test]
fn cancelling_the_request_cancels_the_run() {
    let project = bench::new();
    let mut host = project.serve();
    let request = host.begin("run_test_pytest", json!({"test_id": "CT-1"}));
    project.pid("runner.pid");
    host.notify("notifications/cancelled", json!({"requestId": request}));
    assert_stopped_in_order(&project, "cancelled");
}

#[test]
fn cancelling_a_poll_leaves_the_run_alone() {
    let project = bench::new();
    let mut host = project.serve();
    let run = bench::launch(&project, &mut host);
    let poll = host.begin("get_run", json!({"execution_id": run["execution_id"]}));
    // A later cancellation that does stop its run shows that the server has dealt with the first.
    let witness = host.begin("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "mock"}));
    let journals = || project.files("reports/.live").iter().filter(|file| file.ends_with("journal.jsonl")).count();
    eventually("the second run is accepted", || journals() == 2);
    for request in [poll, witness] {
        host.notify("notifications/cancelled", json!({"requestId": request}));
    }
    assert_verdict(&bench::only_result(&project), "ERROR", "cancelled");
    project.write("go", "");
    assert_verdict(&host.wait(&run), "PASS", "passed");
}

#[test]
fn ctrl_c_in_a_terminal_stops_the_run_in_order() {
    use std::os::unix::process::CommandExt;

    let project = bench::new();
    let mut command = project.command(&["run", "CT-1"]);
    let mut cli = Background::start(command.process_group(0).stdout(std::process::Stdio::null()));
    project.pid("runner.pid");
    // SAFETY: the call takes plain integers. A terminal signals the whole foreground group.
    unsafe { libc::killpg(cli.0.id() as i32, libc::SIGINT) };
    assert_eq!(cli.0.wait().unwrap().code(), Some(3));
    assert_stopped_in_order(&project, "cancelled");
}

#[test]
fn a_server_that_goes_away_leaves_the_bench_safe() {
    let ways: [fn(&mut Host); 3] = [|host| assert!(host.close()), Host::kill, |host| signal(host.pid(), libc::SIGTERM)];
    for go_away in ways {
        let project = bench::new();
        let mut host = project.serve();
        host.begin("run_test_pytest", json!({"test_id": "CT-1"}));
        project.pid("runner.pid");
        go_away(&mut host);
        assert_stopped_in_order(&project, "interrupted");
    }
}

#[test]
fn a_case_that_will_not_stop_is_killed_after_the_grace_time() {
    let project = bench::new();
    project.registry(&format!("{}grace_seconds = 1", bench::REGISTRY));
    project.tests(
        "
        def test_stubborn():
            Path('runner.pid').write_text(str(os.getpid()))
            while True:
                try: time.sleep(300)
                except BaseException: pass",
    );
    let mut host = project.serve();
    let run = bench::launch(&project, &mut host);
    let stopped = host.cancel(&run);
    assert_verdict(&stopped, "ERROR", "cancelled");
    assert_contains(&stopped["failures"][0]["location"], "tests/test_it.py:");
    assert!(!alive(project.pid("runner.pid")));
    assert_eq!(story(&project), "check off");
}

#[test]
fn a_teardown_in_progress_may_finish() {
    let project = bench::new();
    project.tests(
        "
        @pytest.fixture
        def supply():
            yield
            Path('runner.pid').write_text(str(os.getpid()))
            time.sleep(1.5)
            print('ramped-down', file=open('psu.log', 'a'))
        def test_it(supply): pass
        def test_next(): time.sleep(300)",
    );
    let mut host = project.serve();
    let run = bench::launch(&project, &mut host);
    assert_verdict(&host.cancel(&run), "ERROR", "cancelled");
    assert_eq!(story(&project), "check ramped-down off");
}

#[test]
fn what_a_passing_run_leaves_behind_is_killed_and_named() {
    let project = bench::new();
    project.write("go", "");
    let run = project.serve().run("CT-1");
    assert_verdict(&run, "PASS", "passed");
    assert!(!alive(project.pid("daemon.pid")));
    assert_contains(&run["warnings"], "sleep");
    assert_eq!(story(&project), "check teardown off");
}

#[test]
fn an_orphan_with_its_own_session_and_an_empty_environment_is_killed_too() {
    let project = Project::new();
    project.tests(
        "
        def test_it():
            script = '/bin/sleep 300 & echo $! > daemon.pid'
            subprocess.run(['/bin/sh', '-c', script], env={}, start_new_session=True)",
    );
    assert_verdict(&project.serve().run("CT-1"), "PASS", "passed");
    assert!(!alive(project.pid("daemon.pid")));
}

#[test]
fn a_runner_that_finishes_its_tests_but_never_exits_does_not_hold_the_run() {
    let project = Project::new();
    project.registry("grace_seconds = 1\n[pytest.CT-1]\npath = 'tests/test_it.py'");
    project.tests(
        "
        import threading
        def test_it():
            Path('runner.pid').write_text(str(os.getpid()))
            threading.Thread(target=time.sleep, args=[300]).start()",
    );
    let run = project.serve().run("CT-1");
    assert_verdict(&run, "PASS", "passed");
    assert_contains(&run["warnings"], "exit");
    assert!(!alive(project.pid("runner.pid")));
}

#[test]
fn a_detached_run_outlives_its_server_and_lets_other_runs_pass() {
    let project = bench::new();
    project.registry(&format!(
        "{}detach = true\n[unittest.quick]\npath = 'tests/test_it.py::test_before'",
        bench::REGISTRY
    ));
    let mut host = project.serve();
    let run = bench::launch(&project, &mut host);
    assert!(host.close());
    project.cli(&["run", "quick"]).expect(0);
    assert_eq!(bench::psu_state(&project), "busy");
    project.write("go", "");
    assert_eq!(counts(&project.serve().wait(&run)), "3 passed");
}

#[test]
fn a_flood_of_output_costs_neither_memory_nor_disk() {
    let project = Project::new();
    project.registry("[reports]\nmax_log_mb = 1\n[pytest.CT-1]\npath = 'tests/test_it.py'");
    project.tests(
        "
        def test_floods():
            print('first', 'line')
            for _ in range(150): os.write(1, b'x' * 1_000_000)
            Path('supervisor').write_text(Path(f'/proc/{os.getppid()}/status').read_text())
            print('last', 'line')",
    );
    let run = project.serve().run("CT-1");
    let log = project.log(&run);
    assert!(log.len() <= 1 << 20 && log.contains("first line") && log.contains("last line"), "{} bytes", log.len());
    let status = project.read("supervisor");
    let kb = |key| status.split_whitespace().skip_while(|word| *word != key).nth(1).unwrap().parse::<u64>().unwrap();
    // How much of the program's own file is in memory depends on the machine's cache.
    assert!(kb("VmHWM:") - kb("RssFile:") < 20_000, "{status}");
}
