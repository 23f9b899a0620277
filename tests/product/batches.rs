//! `run_test_all`: one answer for many runs, which any process can follow.

use crate::common::*;

/// More TEST IDs than a batch queues at once. Each waits for the file `go`.
fn with_waiting_targets() -> Project {
    let project = Project::new();
    project.registry(&(1..=18).map(|n| format!("[pytest.CT-{n}]\npath = 'tests/test_it.py'\n")).collect::<String>());
    project.tests("def test_it():\n    Path('began').touch()\n    while not Path('go').exists(): time.sleep(0.01)");
    project
}

fn begin(project: &Project, host: &mut Host) -> Value {
    let batch = host.call("run_test_all", json!({"wait_seconds": 0}));
    assert_eq!(batch["status"], "RUNNING");
    project.wait_for("began");
    batch
}

/// Waits for the batch, and reads all of its pages.
fn outcomes(host: &mut Host, batch: &Value) -> Vec<String> {
    let first = host.wait(batch);
    let next = |page: &Value| {
        Some(host.call("get_run", json!({"execution_id": batch["execution_id"], "cursor": page.get("next_cursor")?})))
    };
    let runs = std::iter::successors(Some(first), next).flat_map(|page| list(&page["pytest"]).to_vec());
    runs.map(|run| text(&run["outcome"]).to_owned()).collect()
}

#[test]
fn another_process_can_cancel_a_batch() {
    let project = with_waiting_targets();
    let mut host = project.serve();
    let batch = begin(&project, &mut host);
    let id = text(&batch["execution_id"]);
    assert_eq!(project.json(&["envs"])["live_runs"][0], id);
    std::fs::remove_dir_all(project.path("reports/.cache")).unwrap();
    assert_eq!(project.json(&["show", id])["counts"], json!({"RUNNING": 18}));
    assert_contains(project.cli(&["cancel", id]).expect(0).stdout, "18 ERROR");
    assert_eq!(outcomes(&mut host, &batch), ["cancelled"; 18]);
    for tool in ["get_run_log", "rerun_failed", "diagnose_failure"] {
        assert_contains(host.refusal(tool, json!({"execution_id": id})).message, "names a batch");
    }
}

#[test]
fn a_batch_whose_server_was_killed_is_interrupted_to_its_last_member() {
    let project = with_waiting_targets();
    let mut host = project.serve();
    let batch = begin(&project, &mut host);
    host.kill();
    let mut host = project.serve();
    assert_eq!(outcomes(&mut host, &batch), ["interrupted"; 18]);
    let ended = host.wait(&batch);
    assert_eq!(ended["status"], "ERROR");
    assert_eq!(project.result(&ended["pytest"][0])["cases"][0]["status"], "error");
}

#[test]
fn the_pages_of_a_long_batch_outlive_its_process() {
    let project = Project::new();
    let target = |n| format!("[pytest.CT-{n}]\npath = 'tests/test_it.py'\nfixture_modes = ['hil']\n");
    project.registry(&(0..60).map(target).collect::<String>());
    let mut page = project.json(&["run", "--all"]);
    let mut refused = list(&page["refused"]).len();
    assert!(refused < 60);
    while let Some(cursor) = page["next_cursor"].as_str() {
        page = project.json(&["show", text(&page["execution_id"]), "--cursor", cursor]);
        refused += list(&page["refused"]).len();
    }
    assert_eq!((text(&page["status"]), refused), ("SKIP", 60));
}

#[test]
fn what_a_batch_has_yet_to_finish_is_not_started_again() {
    let project = with_waiting_targets();
    let mut host = project.serve();
    let batch = begin(&project, &mut host);
    for (tool, arguments) in [("run_test_all", json!({})), ("run_test_pytest", json!({"test_id": "ct-18"}))] {
        let refused = host.refusal(tool, arguments);
        assert_eq!(refused.code, "already_running");
        assert_contains(refused.message, text(&batch["execution_id"]));
    }
    host.cancel(&batch);
    project.write("go", "");
    assert_verdict(&host.run("CT-18"), "PASS", "passed");
}

#[test]
fn a_detached_run_holds_up_no_other_member() {
    let project = Project::new();
    let quick: String = (0..17).map(|n| format!("[pytest.CT-{n}]\npath = 'missing.py'\n")).collect();
    project.registry(&format!("[pytest.SOAK]\npath = 'tests/test_it.py'\ndetach = true\n{quick}"));
    project.tests("def test_it():\n    while Path('test_envs.toml').exists(): time.sleep(0.02)");
    let mut host = project.serve();
    let batch = host.call("run_test_all", json!({"wait_seconds": 0}));
    let poll = json!({"execution_id": batch["execution_id"], "wait_seconds": 0.1});
    eventually("all but the soak test have ended", || {
        host.call("get_run", poll.clone())["counts"] == json!({"ERROR": 17, "RUNNING": 1})
    });
    assert_eq!(host.cancel(&batch)["pytest"][0]["outcome"], "cancelled");
}

#[cfg(unix)]
#[test]
fn a_batch_can_be_cancelled_while_its_process_is_suspended() {
    let project = with_waiting_targets();
    let mut host = project.serve();
    let batch = begin(&project, &mut host);
    signal(host.pid(), libc::SIGSTOP);
    let cancelled = project.json(&["cancel", text(&batch["execution_id"])]);
    signal(host.pid(), libc::SIGCONT);
    assert_eq!(cancelled["counts"], json!({"ERROR": 18}));
    assert_eq!(outcomes(&mut host, &batch), ["cancelled"; 18]);
}

#[test]
fn after_a_batch_rerun_failed_names_the_runs_that_failed() {
    let project = Project::new();
    project.registry(
        "[pytest.BAD]\npath = 'tests/test_it.py::test_bad'\n[pytest.GOOD]\npath = 'tests/test_it.py::test_good'",
    );
    project.tests("def test_bad(): assert 0\ndef test_good(): pass");
    let mut host = project.serve();
    let batch = host.call("run_test_all", json!({}));
    let bad = format!("{} of BAD", text(&batch["pytest"][0]["execution_id"]));
    assert_contains(host.refusal("rerun_failed", json!({})).message, &bad);
}

#[test]
fn the_scope_all_of_a_batch_is_not_started_again() {
    let project = with_waiting_targets();
    project.registry("[unittest.slow]\npath = 'tests'");
    let mut host = project.serve();
    let batch = begin(&project, &mut host);
    assert_eq!(host.refusal("run_test_unittest", json!({})).code, "already_running");
    host.cancel(&batch);
}

#[test]
fn a_batch_has_a_record_until_its_last_result_is_pruned() {
    let project = Project::new();
    project.registry("[pytest.CT-1]\npath = 'missing.py'\nfixture_modes = ['mock', 'hil']");
    let ran = project.json(&["run", "--all", "--mode", "mock"]);
    let refused = project.json(&["run", "--all", "--mode", "hil"]);
    let has_record = |batch: &Value| project.has(&format!("reports/campaigns/{}.json", text(&batch["execution_id"])));
    assert_eq!(project.json(&["show", text(&ran["execution_id"])]), ran);
    assert_eq!(project.files("reports/.live/.batches"), [""; 0]);

    project.cli(&["prune", "--older-than", "1h"]).expect(0);
    assert_eq!([&ran, &refused].map(has_record), [true, true]);
    project.cli(&["prune", "--keep", "1"]).expect(0);
    assert_eq!([&ran, &refused].map(has_record), [true, false]);
    project.cli(&["run", "CT-1", "--mode", "mock"]).expect(3);
    project.cli(&["prune", "--keep", "1", "--dry-run"]).expect(0);
    assert!(has_record(&ran));
    project.cli(&["prune", "--keep", "1"]).expect(0);
    project.cli(&["show", text(&ran["execution_id"])]).expect(2);
}

#[test]
fn a_cancelled_batch_stays_cancelled_after_its_process_has_gone() {
    let project = with_waiting_targets();
    let (cancelled, mut host) = std::thread::scope(|scope| {
        let command = scope.spawn(|| project.json(&["run", "--all"]));
        project.wait_for("began");
        let mut host = project.serve();
        host.cancel(&json!({"execution_id": project.json(&["envs"])["live_runs"][0]}));
        (command.join().unwrap(), host)
    });
    assert_eq!(project.files("reports/.live/.batches"), [""; 0]);
    assert_eq!(outcomes(&mut host, &cancelled), ["cancelled"; 18]);
}

#[cfg(unix)]
#[test]
fn a_batch_whose_journal_is_deleted_still_names_unsafe_equipment() {
    let project = Project::new().allow_hil();
    project.registry(
        "[equipment.psu]\nsafe_state = ['false']\n[pytest.CT-1]\npath = 'tests/test_it.py'\nfixture_modes = ['hil']",
    );
    project.tests("def test_it():\n    os.rename('reports/.live', 'gone')\n    time.sleep(60)");
    let batch = project.json(&["run", "--all"]);
    assert_eq!(each(&batch["pytest"], "outcome"), ["environment_error"]);
    assert_eq!(batch["unsafe_equipment"], json!(["psu"]));
}
