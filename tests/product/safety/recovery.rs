//! Killed processes and failing disks lose no result and leave no bench powered.

use std::time::Duration;

use super::bench::{self, STOPPED_MIDWAY, midway, psu_state, story};
use crate::common::*;

#[test]
fn after_a_power_cut_the_journal_becomes_a_result_and_the_bench_is_made_safe_first() {
    let project = bench::new();
    let mut host = project.serve();
    let run = midway(&project, &mut host);
    host.cut_power();
    assert_eq!(psu_state(&project), "unsafe");

    let mut host = project.serve();
    let recovered = host.wait(&run);
    assert_verdict(&project.result(&recovered), "ERROR", "interrupted");
    assert_eq!(counts(&recovered), STOPPED_MIDWAY);
    assert_contains(project.log(&recovered), "waiting for the board");
    project.write("go", "");
    assert_verdict(&host.run("CT-1"), "PASS", "passed");
    assert_eq!(story(&project), "check off check teardown off");
}

#[test]
fn recovery_from_another_terminal_has_the_variables_of_the_run() {
    let project = bench::new();
    project.registry(&format!("pass_env = ['PSU_*']\n{}", bench::REGISTRY));
    let mut host = project.serve_with(&[
        ("PSU_PORT", "COM7"),
        ("PSU_TOKEN", "not-for-the-mark"),
        ("PSU_URL", "x:not-for-the-mark@psu"),
    ]);
    midway(&project, &mut host);
    host.cut_power();
    assert_lacks(std::fs::read_to_string(project.state_dir().join("psu.unsafe")).unwrap(), "not-for-the-mark");
    project
        .write("psu.py", "import os; print(os.environ['PSU_PORT'], os.environ['TEST_ID'], file=open('psu.log', 'a'))");
    let project = project.env("PSU_PORT", "COM1");
    project.cli(&["equipment", "recover"]).expect(0);
    assert_eq!([story(&project), psu_state(&project)], ["check COM7 CT-1", "free"]);
}

#[test]
fn recovery_switches_off_what_the_run_switched_on_whatever_the_terminal_says() {
    let registry = format!("pass_env = ['RELAY_*']\nenv = {{ PSU = '$LAB_PSU' }}\n{}", bench::REGISTRY);
    for (old, new, said) in [
        ("", "", "check A 3 None"),
        ("PSU' }", "PSU', NEW = '1' }", "check A 3 None"),
        ("'RELAY_*'", "'RELAY_*', 'LICENCE'", "check A 3 None"),
        ("]\nenv = { PSU = '$LAB_PSU' }", ", 'PSU']", "check C 3 None"),
        ("'$LAB_PSU'", "'tcp-$LAB_PSU'", "check tcp-A 3 None"),
        ("'$LAB_PSU'", "'$LAB_PSU', RELAY_KEY = '${RELAY_KEY}0'", "check A 30 None"),
        ("[pytest.", "[pytest.NEW-", "check A 3 None"),
    ] {
        let project = bench::new();
        project.registry(&registry);
        let mut host = project.serve_with(&[("LAB_PSU", "A"), ("RELAY_KEY", "3")]);
        midway(&project, &mut host);
        host.cut_power();
        project.registry(&registry.replace(old, new));
        project.write(
            "psu.py",
            "import os; print(*map(os.getenv, ['PSU', 'RELAY_KEY', 'RELAY_BOX']), file=open('psu.log', 'a'))",
        );
        let project = project.env("LAB_PSU", "B").env("PSU", "C").env("RELAY_BOX", "other");
        project.cli(&["equipment", "recover"]).expect(0);
        assert_eq!(story(&project), said, "{new}");
    }
}

#[test]
fn a_run_can_be_cancelled_while_the_registry_is_broken() {
    let project = bench::new();
    let registry = format!("[reports]\ndir = 'out'\n{}", bench::REGISTRY.replace("grace_seconds = 20", ""));
    project.registry(&registry);
    let mut host = project.serve();
    let run = bench::launch(&project, &mut host);
    project.registry(&format!("{registry}\n[pytest.NEW\npth = "));
    assert_eq!(project.cli(&["equipment", "--json"]).expect(0).json()["equipment"][0]["state"], "busy");
    assert_verdict(&host.cancel(&run), "ERROR", "cancelled");
    assert_eq!(story(&project), "check teardown off");
    assert_eq!(host.refusal("cancel_run", json!({"execution_id": run["execution_id"]})).code, "invalid_registry");
}

#[test]
fn a_power_cut_at_any_moment_leaves_whole_results_and_no_stuck_lock() {
    let project = bench::new();
    project.tests("@pytest.mark.parametrize('n', range(50))\ndef test_it(n): pass");
    let mut accepted = Vec::new();
    for delay in (0..10).map(|step| Duration::from_millis(step * step * 8)) {
        let mut host = project.serve();
        accepted.push(host.call("run_test_pytest", json!({"test_id": "CT-1", "wait_seconds": 0})));
        std::thread::sleep(delay);
        host.cut_power();
    }
    let mut host = project.serve();
    assert_verdict(&host.run("CT-1"), "PASS", "passed");
    for run in accepted {
        let result = project.result(&host.wait(&run));
        assert!(result["outcome"] == "interrupted" || counts(&result) == "50 passed", "{result:#}");
    }
    let strange = |file: &String| !file.ends_with("_result.json") && !file.ends_with("_test.log");
    assert_eq!(project.files("reports/results").into_iter().find(strange), None);
}

#[test]
fn a_reports_folder_that_cannot_be_written_starts_nothing() {
    let project = bench::new();
    project.write("reports", "a file where the folder should be");
    let refused = project.serve().refusal("run_test_pytest", json!({"test_id": "CT-1"}));
    assert_eq!(refused.code, "storage_error");
    assert_contains(refused.message, "reports");
    assert_eq!(story(&project), "");
}

/// The reports folder is a small memory disk that only this run sees, and the test fills it.
#[test]
fn a_disk_that_fills_up_gives_no_pass_and_safe_state_still_runs() {
    let project = bench::new();
    project.write("reports/mount point", "");
    project.tests(
        "
        def test_fills():
            with pytest.raises(OSError): Path('reports/filler').write_bytes(bytes(4 << 20))
        @pytest.mark.parametrize('n', range(200))
        def test_more(n): print('x' * 100)",
    );
    let mut small_disk = project.program("bwrap");
    small_disk.args(["--dev-bind", "/", "/", "--size", "1048576", "--tmpfs"]).arg(project.path("reports"));
    let output = Output::of(small_disk.arg(binary()).args(["run", "CT-1"]));
    assert!([2, 3].contains(&output.code), "{output:?}");
    assert_contains(output.all(), "No space left on device");
    assert_eq!([story(&project), psu_state(&project)], ["check off", "free"]);
}

#[test]
fn a_report_that_cannot_be_written_is_a_warning_and_changes_no_verdict() {
    let project = Project::new();
    project.tests("def test_it(): pass");
    project.write("reports/markdown", "a file where the folder should be");
    let run = project.serve().run("CT-1");
    assert_verdict(&run, "PASS", "passed");
    assert_contains(&run["warnings"], "markdown");
}

#[test]
fn without_a_place_for_the_unsafe_mark_no_hil_test_starts() {
    let project = bench::new();
    std::fs::write(project.state_dir(), "a file where the folder should be").unwrap();
    let run = project.json(&["run", "CT-1"]);
    assert_verdict(&run, "ERROR", "environment_error");
    assert_contains(&run["next"], "TEST_ENVS_STATE_DIR");
    assert_eq!(story(&project), "");
}
