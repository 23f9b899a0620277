//! `rerun_failed` and `flaky_check`.

use super::*;

#[test]
fn a_rerun_takes_any_number_of_ids_with_any_characters() {
    let project = Project::new();
    project.tests(
        r#"
        ODD = ['a b', '-k x', '"\'', '::', '[', '%PATH% $HOME', 'é台', '\\', '\n', '@file', '*']
        @pytest.mark.parametrize('label', ODD + [f'{n:0300}' for n in range(500)])
        def test_it(label):
            if not Path('mended').exists(): pytest.fail('broken', pytrace=False)
        def test_fine(): pass
        "#,
    );
    assert_eq!(counts(&project.serve().run("CT-1")), "1 passed, 511 failed");
    project.write("mended", "");
    let mut host = project.serve();
    let rerun = host.call("rerun_failed", json!({}));
    assert_eq!(counts(&rerun), "511 passed");
    assert_eq!(list(&project.result(&rerun)["fixed"]).len(), 511);
    assert!(!host.refusal("rerun_failed", json!({})).message.is_empty());
}

#[test]
fn a_rerun_takes_the_cases_that_never_ran_and_a_deleted_case_is_not_fixed() {
    let project = Project::new();
    let all = "def test_a(): pass\ndef test_b(): os.path.exists('repaired') or os._exit(1)\ndef test_c(): pass";
    project.tests(all);
    let mut host = project.serve();
    let crashed = host.run("CT-1");
    assert_eq!(counts(&crashed), "1 passed, 1 errors, 1 not_run");
    project.tests("def test_a(): pass\ndef test_c(): pass");
    let without = host.call("rerun_failed", about(&crashed));
    assert!(without["status"] != "PASS" && fixed(&without).is_empty(), "{without:#}");
    project.tests(all);
    project.write("repaired", "");
    let rerun = host.call("rerun_failed", about(&crashed));
    assert_eq!((counts(&rerun).as_str(), fixed(&rerun)), ("2 passed", vec!["tests/test_it.py::test_b"]));
}

#[test]
fn a_flaky_check_uses_a_fresh_process_each_time() {
    let project = Project::new();
    project.tests(
        "
        def test_it():
            with open('pids', 'a') as pids: print(os.getpid(), file=pids)
            assert len(set(Path('pids').read_text().split())) % 2
        def test_fine(): pass
        def test_broken(): assert 0
        ",
    );
    let mut host = project.serve();
    let full = host.run("CT-1");
    let check =
        |case: &str, runs| json!({"test_id": "CT-1", "case_id": format!("tests/test_it.py::{case}"), "runs": runs});
    for (case, runs, pattern, verdict, rate) in [
        ("test_it", 4, "FPFP", "flaky", 0.5),
        ("test_fine", 2, "PP", "stable_pass", 0.0),
        ("test_broken", 2, "FF", "stable_fail", 1.0),
    ] {
        let reply = host.call("flaky_check", check(case, runs));
        assert_eq!(
            (text(&reply["pattern"]), text(&reply["verdict"]), reply["failure_rate"].as_f64()),
            (pattern, verdict, Some(rate))
        );
    }
    assert_eq!(host.refusal("flaky_check", check("test_it", 1)).code, "invalid_argument");
    assert_eq!(host.refusal("flaky_check", check("test_it", 101)).code, "invalid_argument");
    assert_eq!(host.refusal("flaky_check", check("test_unknown", 2)).code, "not_found");
    let latest = host.call("update_latest_result", json!({"test_type": "pytest"}));
    assert_eq!(latest["execution_id"], full["execution_id"]);
}

#[test]
fn repeats_on_hardware_need_the_gate_and_end_in_the_safe_state() {
    let project = Project::new();
    project.registry(&format!(
        "[equipment.psu]\nsafe_state = ['{{python}}', '-c', 'open(\"events\", \"a\").write(\"off \")']\n\
         {TARGET}fixture_modes = ['mock', 'hil']\nequipment = ['psu']"
    ));
    project.tests(
        "def test_it(fixture_mode):\n    with open('events', 'a') as f: f.write(fixture_mode + ' ')\n    assert 0",
    );
    let check = json!({"test_id": "CT-1", "fixture_mode": "hil", "runs": 2});
    let mut allowed = project.serve_with(&[("PYTEST_HIL_ALLOW", "true")]);
    allowed.call("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "hil"}));
    let mut host = project.serve();
    assert_eq!(host.refusal("rerun_failed", json!({})).code, "hil_not_allowed");
    assert_eq!(host.refusal("flaky_check", check.clone()).code, "hil_not_allowed");
    allowed.call("rerun_failed", json!({}));
    allowed.call("flaky_check", check);
    assert_eq!(project.read("events"), "hil off ".repeat(4));
}

#[test]
fn a_rerun_of_a_command_does_not_pass_once_the_failed_case_is_gone() {
    let project = Project::new();
    project.registry("[unittest.c]\ncommand = ['cp', 'canned.xml', '{junit}']");
    let write = |more| project.write("canned.xml", &format!("<testsuite><testcase name='a'/>{more}</testsuite>"));
    for failing in ["<testcase name='b'><failure/></testcase>", "<testcase name='a'><failure/></testcase>"] {
        write(failing);
        project.cli(&["run", "c"]).expect(1);
        assert_eq!(counts(&project.json(&["rerun"])), "1 passed, 1 failed");
        write("");
        let rerun = project.cli(&["rerun", "--json"]).expect(3).json();
        assert_eq!(counts(&rerun), "1 passed, 1 not_run");
        assert_contains(&rerun["warnings"], "No longer reported");
    }
}

#[test]
fn a_rerun_survives_a_typo_in_the_fix_and_says_when_a_case_only_skips() {
    let project = Project::new();
    project.tests("def test_a(): assert 0\ndef test_b(): assert 0");
    project.cli(&["run", "CT-1"]).expect(1);
    project.tests("def test_a(:");
    assert_verdict(&project.json(&["rerun"]), "ERROR", "collection_error");
    project.tests("def test_a(): pass\ndef test_b(): pytest.skip()");
    assert_contains(&project.json(&["rerun"])["next"], "test_b was skipped");
}

#[test]
fn a_case_that_two_scopes_share_keeps_its_id_in_a_rerun() {
    let project = Project::new();
    project.registry("[unittest.u]\npath = 'tests'\n[unittest.v]\npath = 'tests'\nenv = { BAD = '1' }");
    project.tests("def test_it(): assert 'BAD' not in os.environ");
    project.cli(&["run", "all"]).expect(1);
    let failure = &project.json(&["rerun"])["failures"][0];
    assert_eq!([&failure["id"], &failure["history"]], ["tests/test_it.py::test_it #2", "recurring"]);
    assert_eq!(project.json(&["run", "all"])["fixed"], json!([]));
}

#[test]
fn a_fix_in_the_middle_of_a_flaky_check_is_not_flakiness() {
    let project = Project::new();
    project.write("limit.py", "VALUE = 1");
    project.tests(
        "import limit\ndef test_it():\n    Path('limit.py').write_text('VALUE = 22')\n    assert limit.VALUE > 1",
    );
    project.commit();
    let check = project.json(&["flaky", "CT-1", "--runs", "2"]);
    assert_eq!([&check["pattern"], &check["verdict"]], ["FP", "inconclusive"]);
    assert_contains(&check["warnings"], "limit.py changed");

    project.tests("def test_it(): Path('limit.py').write_text(f'BUILT = {os.getpid()}')");
    assert_eq!(project.json(&["flaky", "CT-1", "--runs", "2"])["verdict"], "stable_pass");
}
