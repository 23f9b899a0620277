//! The allowlist and the two gates: what must not run does not.

use crate::common::*;

/// Each case leaves a file, so a test can tell that it was never started.
fn bench() -> Project {
    let project = Project::new();
    project.registry(
        "
        env = { PYTEST_HIL_ALLOW = 'true', TEST_FIXTURE_MODE = 'hil' }
        [pytest.CT-1]
        path = 'tests/test_it.py'
        fixture_modes = ['mock', 'hil']
        [pytest.CT-MOCK]
        path = 'tests/test_it.py::test_mode'
        [pytest.CT-ERASE]
        path = 'tests/test_erase.py'
        fixture_modes = ['hil']
        [unittest.everything]
        path = 'tests'",
    );
    project.tests(
        "
        @pytest.fixture
        def relay(): Path('switched').touch()
        def test_mode(fixture_mode): Path(fixture_mode).write_text(os.environ['PYTEST_HIL_ALLOW'])
        @pytest.mark.hil
        def test_relay(relay): pass
        @pytest.mark.hardware
        class TestBoard:
            def test_relay(self, relay): pass
        @pytest.mark.ct(fixture_mode='hil')
        def test_marked(fixture_mode): Path('marked').write_text(fixture_mode)",
    );
    project.write("tests/test_erase.py", "def test_erase(): open('erased', 'w').close()");
    project
}

#[test]
fn only_a_registered_name_runs() {
    let project = bench();
    let mut host = project.serve();
    let long = "A".repeat(100_000);
    for name in ["tests/test_it.py", "CT-1::test_mode", "CT-*", "CT-1 CT-MOCK", "-k", "CT-1\0", "ＣＴ-1", "all", &long]
    {
        assert_eq!(host.refusal("run_test_pytest", json!({"test_id": name})).code, "unknown_target", "{name}");
    }
    assert_contains(host.refusal("run_test_pytest", json!({"test_id": "CT-MOK"})).message, "CT-MOCK");
    assert_contains(host.refusal("run_test_unittest", json!({"scope": "CT-ERASE"})).message, "run_test_pytest");
    assert!(!project.has("mock") && !project.has("erased"));
}

#[test]
fn only_the_word_true_in_the_servers_environment_allows_hil() {
    let project = bench();
    for closed in ["", "1", "yes", "on", "true1", "\"true\""] {
        let mut host = project.serve_with(&[("PYTEST_HIL_ALLOW", closed)]);
        for arguments in [json!({"test_id": "CT-ERASE"}), json!({"test_id": "CT-1", "fixture_mode": "hil"})] {
            assert_eq!(host.refusal("run_test_pytest", arguments).code, "hil_not_allowed", "{closed}");
        }
    }
    assert_contains(project.cli(&["run", "CT-ERASE"]).expect(2).stderr, "PYTEST_HIL_ALLOW");
    assert!(!project.has("erased"));
    assert_verdict(&project.serve_with(&[("PYTEST_HIL_ALLOW", " TRUE ")]).run("CT-ERASE"), "PASS", "passed");
}

#[test]
fn a_hil_run_cannot_be_repeated_through_a_closed_gate() {
    let project = bench();
    project.write("tests/test_erase.py", "def test_erase():\n    open('erased', 'w').close()\n    assert False");
    let run = project.serve_with(&[("PYTEST_HIL_ALLOW", "true")]).run("CT-ERASE");
    project.remove("erased");
    let mut host = project.serve();
    assert_eq!(host.refusal("rerun_failed", json!({"execution_id": run["execution_id"]})).code, "hil_not_allowed");
    assert_eq!(host.refusal("flaky_check", json!({"test_id": "CT-ERASE"})).code, "hil_not_allowed");
    assert!(!project.has("erased"));
}

#[test]
fn a_mode_that_the_target_lacks_is_refused() {
    let project = bench().allow_hil();
    let mut host = project.serve();
    for (test_id, mode) in [("CT-MOCK", "hil"), ("CT-ERASE", "mock")] {
        let refused = host.refusal("run_test_pytest", json!({"test_id": test_id, "fixture_mode": mode}));
        assert_eq!(refused.code, "invalid_argument", "{refused:?}");
    }
}

#[test]
fn a_mock_run_skips_hardware_cases_before_their_fixtures_even_with_the_gate_open() {
    let project = bench().allow_hil();
    let mut host = project.serve();
    assert_eq!(counts(&host.run("CT-1")), "2 passed, 2 skipped");
    assert_eq!([project.read("mock"), project.read("marked")], ["false", "mock"]);
    assert!(!project.has("switched"));

    let run = host.call("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "hil"}));
    assert_eq!(counts(&run), "4 passed");
    assert_eq!([project.read("hil"), project.read("marked")], ["true", "hil"]);
}

#[test]
fn a_scope_leaves_out_all_that_is_meant_for_hardware() {
    let project = bench().allow_hil();
    assert_eq!(counts(&project.serve().call("run_test_unittest", json!({}))), "1 passed, 4 skipped");
    assert!(!project.has("switched") && !project.has("marked") && !project.has("erased"));
}

#[test]
fn pytest_settings_cannot_widen_a_target() {
    let project = bench().env("PYTEST_ADDOPTS", "tests/test_erase.py");
    project.write("tests/test_erase.py", "open('erased', 'w').close()");
    project.write("pytest.ini", "[pytest]\naddopts = . tests/test_erase.py\ntestpaths = tests");
    assert_eq!(counts(&project.serve().run("CT-MOCK")), "1 passed");
    assert!(!project.has("marked") && !project.has("erased"));
}

#[test]
fn nothing_is_published_until_that_is_allowed() {
    let project = bench().allow_hil();
    project.cli(&["run", "CT-MOCK"]).expect(0);
    let publish = json!({"test_type": "pytest"});
    assert_eq!(
        project.serve_with(&[("MKDOC_UPDATE", "1")]).refusal("update_mkdocs", publish.clone()).code,
        "mkdocs_not_allowed"
    );
    assert!(!project.has("docs"));
    let published = project.serve_with(&[("MKDOC_UPDATE", "True")]).call("update_mkdocs", publish);
    assert_contains(project.read(text(&published["mkdocs"])), "PASS");
}
