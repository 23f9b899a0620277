//! Locks, holds and marks hold against clean-ups, a strict umask and files that cannot be read.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use super::bench::{self, assert_stopped_in_order, psu_state, story};
use crate::common::*;

/// The binary without the right of root to read any file.
fn unprivileged(project: &Project, arguments: &[&str]) -> Command {
    let mut command = project.program("bwrap");
    command.args(["--dev-bind", "/", "/", "--cap-drop", "ALL"]).arg(binary()).args(arguments);
    command
}

fn with_strict_umask(project: &Project, arguments: &[&str]) -> Command {
    let mut command = project.program("sh");
    command.args(["-c", "umask 077; exec \"$@\"", "sh"]).arg(binary()).args(arguments);
    command
}

#[track_caller]
fn assert_waits_for(host: &mut Host, run: &Value, reason: &str) {
    let poll = json!({"execution_id": run["execution_id"], "wait_seconds": 0});
    eventually(&format!("the run waits for {reason}"), || {
        host.call("get_run", poll.clone()).to_string().contains(reason)
    });
}

#[test]
fn every_account_can_read_the_files_and_systemd_cleans_none_away() {
    let project = bench::new();
    let mut host = Host::start(&mut with_strict_umask(&project, &["serve"]));
    host.initialize();
    let run = bench::launch(&project, &mut host);
    let _person = Background::start(
        with_strict_umask(&project, &["equipment", "hold", "psu"]).stdout(std::process::Stdio::null()),
    );
    let state = project.state_dir();
    eventually("the hold is placed", || state.join("psu.hold").exists());

    fs::write(state.join("litter"), "").unwrap();
    project.write("rule.conf", &format!("d {} - - - 0\n", state.display()));
    assert_eq!(state.metadata().unwrap().mode() & 0o777, 0o777);
    Output::of(project.program("systemd-tmpfiles").arg("--clean").arg(project.path("rule.conf"))).expect(0);
    assert!(!state.join("litter").exists());
    for name in ["@bench.lock", "psu.lock", "psu.user", "psu.unsafe", "psu.hold"] {
        assert_eq!(state.join(name).metadata().expect(name).mode() & 0o444, 0o444, "{name}");
    }
    project.write("go", "");
    assert_verdict(&host.wait(&run), "PASS", "passed");
}

#[test]
fn a_run_whose_lock_is_deleted_stops_in_order_and_the_next_one_waits_for_that() {
    let first = bench::new();
    let second = bench::equip(first.neighbour("second"));
    second.write("go", "");
    let (mut host, mut next) = (first.serve(), second.serve());
    bench::midway(&first, &mut host);
    // Frozen, it cannot notice the loss before the second run asks for the supply.
    let supervisor = parent_of(first.pid("runner.pid"));
    signal(supervisor, libc::SIGSTOP);
    fs::remove_dir_all(first.state_dir()).unwrap();
    let waiting = next.launch("CT-1");
    assert_waits_for(&mut next, &waiting, "waiting for psu");
    signal(supervisor, libc::SIGCONT);
    assert_stopped_in_order(&first, "environment_error");
    assert_contains(&bench::only_result(&first)["problems"], "was deleted during the run");
    assert_verdict(&next.wait(&waiting), "PASS", "passed");
}

#[test]
fn a_deleted_mark_is_put_back() {
    let project = bench::new();
    let mut host = project.serve();
    bench::launch(&project, &mut host);
    fs::remove_dir_all(project.state_dir()).unwrap();
    project.write("off.fails", "");
    assert_eq!(bench::only_result(&project)["unsafe_equipment"], json!(["psu"]));
    assert_eq!(psu_state(&project), "unsafe");
}

#[test]
fn what_cannot_be_read_counts_as_held_or_unsafe() {
    let project = bench::new();
    let mut host = Host::start(&mut unprivileged(&project, &["serve"]));
    host.initialize();
    fs::create_dir(project.state_dir()).unwrap();
    for (name, state) in [("psu.hold", "busy"), ("psu.lock", "busy"), ("psu.unsafe", "unsafe")] {
        let path = project.state_dir().join(name);
        File::create(&path).unwrap().set_permissions(Permissions::from_mode(0o000)).unwrap();
        let listed = Output::of(&mut unprivileged(&project, &["equipment", "--json"])).json();
        assert_eq!(listed["equipment"][0]["state"], state, "{name}");
        if state == "busy" {
            let run = host.launch("CT-1");
            assert_waits_for(&mut host, &run, "cannot be read");
            host.cancel(&run);
        } else {
            assert_verdict(&host.run("CT-1"), "ERROR", "environment_error");
        }
        fs::remove_file(path).unwrap();
    }
    fs::set_permissions(project.state_dir(), Permissions::from_mode(0o333)).unwrap();
    assert_verdict(&host.run("CT-1"), "ERROR", "environment_error");
    fs::set_permissions(project.state_dir(), Permissions::from_mode(0o777)).unwrap();
    assert_eq!(story(&project), "");
}

/// Version 0.1 knows only the lock on the file.
#[test]
fn a_plain_lock_on_the_file_excludes_a_run_and_is_excluded_by_it() {
    let project = bench::new();
    fs::create_dir(project.state_dir()).unwrap();
    let lock = File::create(project.state_dir().join("psu.lock")).unwrap();
    lock.lock().unwrap();
    let mut host = project.serve();
    let run = host.launch("CT-1");
    assert_waits_for(&mut host, &run, "waiting for psu");
    lock.unlock().unwrap();
    project.pid("runner.pid");
    assert!(lock.try_lock().is_err());
}
