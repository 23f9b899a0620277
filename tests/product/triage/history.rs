//! History, its index, notes, and the words new, recurring, flaky and fixed.

use super::*;

const IT: &str = "tests/test_it.py::test_it";
const RESULTS: &str = "reports/results/pytest/CT-1";

/// Its one test does what the file `reports/bench` says, which git does not see.
fn moody() -> Project {
    let project = Project::new().allow_hil();
    project.registry(&format!("{TARGET}fixture_modes = ['mock', 'hil']\nartifacts = ['reports/fw.elf']"));
    project.write("reports/fw.elf", "1");
    project.tests("def test_it(): exec(Path('reports/bench').read_text())");
    project.commit();
    project
}

fn run_doing(project: &Project, host: &mut Host, code: &str) -> Value {
    project.write("reports/bench", code);
    host.run("CT-1")
}

fn history(host: &mut Host) -> Value {
    host.call("get_test_history", json!({"test_id": "ct-1"}))
}

#[test]
fn a_failure_is_new_then_recurring_then_fixed_across_restarts() {
    let project = shop(Project::new());
    project.serve().run("CT-1");
    break_shop(&project);
    assert_eq!(each(&project.serve().run("CT-1")["failures"], "history"), ["new"]);
    let again = project.serve().call("rerun_failed", json!({}));
    assert_eq!((counts(&again).as_str(), each(&again["failures"], "history")), ("1 failed", vec!["recurring"]));
    project.write("shop.py", GOOD);
    assert_eq!(fixed(&project.serve().call("rerun_failed", json!({}))), [QUARTER]);

    let mut host = project.serve();
    let runs = &history(&mut host)["runs"];
    assert_eq!(each(runs, "status"), ["PASS", "FAIL", "FAIL", "PASS"]);
    assert_eq!(each(runs, "kind"), ["rerun", "rerun", "full", "full"]);
    let other = host.call("get_test_history", json!({"test_id": "CT-1", "case_id": "tests/test_it.py::test_none"}));
    assert_eq!(each(&other["runs"], "case_status"), ["passed", "passed"]);
    assert_contains(project.cli(&["history", "CT-1"]).expect(0).stdout, text(&again["execution_id"]));
}

#[test]
fn a_lucky_pass_is_flaky_even_if_edits_and_reports_were_committed_meanwhile() {
    let project = moody();
    let mut host = project.serve();
    project.write("driver.py", "edited = True");
    let failed = run_doing(&project, &mut host, "assert 0");
    project.write("docs/tests/index.md", "Published");
    project.commit();
    project.write("reports/bench", "pass");
    let lucky = host.call("rerun_failed", json!({}));
    assert_eq!((fixed(&lucky), &project.result(&lucky)["cases"][0]["flaky"]), (vec![], &json!(true)));
    assert_contains(&lucky["next"], "Flaky, not fixed");
    assert_lacks(&lucky["next"], "test order");
    let latest = host.call("update_latest_result", json!({"test_type": "pytest", "test_id": "CT-1"}));
    assert_eq!(latest["execution_id"], failed["execution_id"]);

    project.write("driver.py", "edited = 'again'");
    assert_eq!(each(&run_doing(&project, &mut host, "assert 0")["failures"], "history"), ["flaky"]);

    project.write("driver.py", "edited = 'once more'");
    let mended = run_doing(&project, &mut host, "pass");
    assert_eq!(fixed(&mended), [IT]);
    assert_contains(&mended["next"], "Confirm the fix with flaky_check");
}

#[test]
fn a_case_that_passes_only_alone_is_said_to_depend_on_order() {
    let project = Project::new();
    project.tests("left = []\ndef test_first(): left.append(1)\ndef test_it(): assert not left");
    project.commit();
    let mut host = project.serve();
    assert_lacks(&host.run("CT-1")["next"], "test order");
    let check = host.call("flaky_check", json!({"test_id": "CT-1", "case_id": IT, "runs": 2}));
    assert_lacks(&check["next"], "flaky_check");
    assert_contains(&check["next"], "probably depends on test order");
    assert_contains(&host.run("CT-1")["next"], "probably depends on test order");
}

#[test]
fn new_firmware_makes_a_pass_a_fix_and_a_failure_on_the_same_is_flaky() {
    let project = moody();
    let mut host = project.serve();
    run_doing(&project, &mut host, "assert 0");
    project.write("reports/fw.elf", "2");
    let mended = run_doing(&project, &mut host, "pass");
    assert_eq!(fixed(&mended), [IT]);
    assert_lacks(&mended["next"], "flaky_check");
    assert_eq!(each(&run_doing(&project, &mut host, "assert 0")["failures"], "history"), ["flaky"]);
}

#[test]
fn only_a_pass_in_the_same_mode_on_the_same_station_is_a_fix() {
    let project = moody();
    let (mut host, hil) = (project.serve(), json!({"test_id": "CT-1", "fixture_mode": "hil"}));
    project.write("reports/bench", "assert 0");
    host.call("run_test_pytest", hil.clone());
    project.write("driver.py", "edited = True");
    project.write("reports/bench", "pytest.skip('no board')");
    assert!(fixed(&host.call("run_test_pytest", hil.clone())).is_empty());
    assert!(fixed(&run_doing(&project, &mut host, "pass")).is_empty());
    assert_eq!(
        host.refusal("get_branch_diff", json!({"since_last_pass": "CT-1", "fixture_mode": "hil"})).code,
        "not_found"
    );
    assert!(fixed(&project.serve_with(&[("TEST_NAME", "bench_2")]).call("run_test_pytest", hil.clone())).is_empty());
    assert_eq!(fixed(&host.call("run_test_pytest", hil.clone())), [IT]);
    assert_eq!(each(&host.call("get_test_history", hil)["runs"], "status"), ["PASS", "PASS", "SKIP", "FAIL"]);
}

#[test]
fn the_index_follows_the_files() {
    let project = moody();
    let mut host = project.serve();
    let run = run_doing(&project, &mut host, "pass");
    let result = project.read(text(&run["result_path"]));
    assert_eq!(history(&mut host)["total"], 1);
    for day in 10..70 {
        let saved_on_windows = format!("\u{feff}{}", result.replace('\n', "\r\n"));
        project.write(&format!("{RESULTS}/20200101_000000_0000{day}_result.json"), &saved_on_windows);
    }
    let all = pages(&mut host, "get_test_history", json!({"test_id": "CT-1", "limit": 1000}));
    assert_eq!((&all[0]["total"], list(&joined(&all, "runs")).len()), (&json!(61), 61));

    project.remove(&format!("{RESULTS}/20200101_000000_000010_result.json"));
    assert_eq!(history(&mut host)["total"], 60);
    project.write(&format!("{RESULTS}/20200101_000000_000069_result.json"), "{\"cut off");
    let damaged = history(&mut host);
    assert_eq!(damaged["total"], 59);
    assert_contains(&damaged["warnings"], "20200101_000000_000069_result.json");
    assert_contains(&host.run("CT-1")["warnings"], "20200101_000000_000069_result.json");

    for file in project.files("reports/.cache").iter().filter(|file| file.ends_with(".sqlite")) {
        project.write(file, &"This is no database. ".repeat(500));
    }
    assert_eq!(history(&mut host)["total"], 60);
    project.remove("reports/.cache");
    assert_eq!(history(&mut host)["total"], 60);
}

#[test]
fn trends_keep_modes_apart_and_history_can_be_narrowed() {
    let project = moody();
    project.tests("def test_it(ct_result): ct_result.measure('rail', float(Path('reports/bench').read_text()), unit='V', max=3.4)");
    let mut host = project.serve();
    run_doing(&project, &mut host, "3.3");
    project.git(&["checkout", "-b", "regulator"]);
    run_doing(&project, &mut host, "3.5");
    host.call("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "hil"}));
    let all = history(&mut host);
    let trend = &all["trends"][0];
    assert_eq!(each(&all["trends"], "fixture_mode"), ["mock", "hil"]);
    assert_eq!(
        json!([trend["values"], trend["change"], trend["max"], trend["out_of_limits"]]),
        json!([[3.3, 3.5], 0.2, 3.4, 1])
    );
    assert_contains(project.cli(&["history", "CT-1"]).expect(0).stdout, "3.3 3.5");

    let on_main = host.call("get_test_history", json!({"test_id": "CT-1", "branch": "main"}));
    assert_eq!((each(&on_main["runs"], "status"), &on_main["total"]), (vec!["PASS"], &json!(1)));
    for (arguments, code) in [
        (json!({"test_id": "../CT-1"}), "unknown_target"),
        (json!({"test_id": "CT-1", "case_id": "' OR 1=1 --"}), "not_found"),
        (json!({"test_id": "CT-1", "limit": 0}), "invalid_argument"),
        (json!({"test_id": "CT-1", "cursor": "x"}), "invalid_argument"),
    ] {
        assert_eq!(host.refusal("get_test_history", arguments).code, code);
    }
}

#[test]
fn notes_are_kept_shown_and_deleted() {
    let project = moody().env("LAB_TOKEN", "hunter2hunter2");
    project.registry(&format!("pass_env = ['LAB_TOKEN']\n{TARGET}"));
    let mut host = project.serve();
    assert_eq!(host.refusal("set_note", json!({"test_id": "CT-1", "case_id": IT, "text": "x"})).code, "not_found");
    let failed = run_doing(&project, &mut host, "assert 0");
    project.cli(&["note", "CT-1", "Cable 3 is loose"]).expect(0);
    host.call("set_note", json!({"test_id": "CT-1", "case_id": IT, "text": "Log in with hunter2hunter2"}));
    assert_eq!(host.refusal("set_note", json!({"test_id": "CT-1", "text": "x".repeat(9000)})).code, "invalid_argument");
    assert_eq!(host.refusal("set_note", json!({"test_id": "CT-1"})).code, "invalid_argument");
    assert_lacks(project.read("reports/notes/pytest/CT-1.json"), "hunter2");

    assert_eq!(history(&mut host)["note"], "Cable 3 is loose");
    assert_contains(host.call("get_test_list_pytest", json!({"detail": "full"})), "Cable 3");
    for reply in [history(&mut host), host.call("diagnose_failure", about(&failed)), host.run("CT-1")] {
        assert_contains(&reply, "Cable 3");
        assert_contains(&reply, "Log in with");
    }
    assert!(host.call("set_note", json!({"test_id": "CT-1", "text": ""}))["note"].is_null());
    assert!(history(&mut host)["note"].is_null());

    project.write("reports/notes/pytest/CT-1.json", "<<<<<<< HEAD");
    assert_contains(host.refusal("set_note", json!({"test_id": "CT-1", "text": "x"})).message, "CT-1.json");
    assert_contains(&history(&mut host)["warnings"], "CT-1.json");
    assert_eq!(project.read("reports/notes/pytest/CT-1.json"), "<<<<<<< HEAD");
}

#[test]
fn notes_written_at_once_are_all_kept() {
    let project = Project::new();
    project.tests("@pytest.mark.parametrize('n', range(6))\ndef test_it(n): pass");
    project.cli(&["run", "CT-1"]).expect(0);
    std::thread::scope(|scope| {
        for case in (0..6).map(|n| format!("{IT}[{n}]")) {
            let project = &project;
            scope.spawn(move || project.cli(&["note", "CT-1", "Slow", "--case", &case]).expect(0));
        }
    });
    assert_eq!(list(&project.json(&["history", "CT-1"])["case_notes"]).len(), 6);
}
