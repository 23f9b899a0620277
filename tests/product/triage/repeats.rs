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
    project.tests("def test_a(): pass\ndef test_b(): os._exit(1)\ndef test_c(): pass");
    let mut host = project.serve();
    let crashed = host.run("CT-1");
    assert_eq!(counts(&crashed), "1 passed, 1 errors, 1 not_run");
    project.tests("def test_a(): pass\ndef test_c(): pass");
    let without = host.call("rerun_failed", about(&crashed));
    assert!(without["status"] != "PASS" && fixed(&without).is_empty(), "{without:#}");
    project.tests("def test_a(): pass\ndef test_b(): pass\ndef test_c(): pass");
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
