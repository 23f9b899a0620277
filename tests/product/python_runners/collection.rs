//! Which cases pytest runs, and under which names.

use super::*;

#[test]
fn addopts_neither_import_nor_run_anything_outside_the_target() {
    let project = Project::new();
    project.registry("[pytest.CT-1]\npath = 'tests/test_it.py::test_a'");
    project.tests("@pytest.mark.parametrize('n', [1, 2])\ndef test_a(n): pass\ndef test_ab(): assert 0");
    project.write("other/conftest.py", "open('imported', 'w')");
    project.write("other/test_erase.py", "open('imported', 'w')");
    project.write("pytest.ini", "[pytest]\naddopts = other tests --capture=fd");
    assert_eq!(outcomes(&project, &run(&project)), ["test_a[1] passed", "test_a[2] passed"]);
    assert!(!project.has("imported"));
}

#[test]
fn ids_start_at_the_project_root_wherever_pytests_rootdir_is() {
    let project = Project::new();
    project.registry("[pytest.CT-1]\npath = 'tests'");
    project.tests("def test_it(): pass");
    project.write("tests/pytest.ini", "[pytest]");
    project.write("tests/test_optional.py", "import pytest\npytest.skip('no driver', allow_module_level=True)");
    let run = run(&project);
    assert_eq!(counts(&run), "1 passed, 1 skipped");
    assert_eq!(case(&project, &run, "test_it")["id"], "tests/test_it.py::test_it");
    assert_eq!(case(&project, &run, "tests/test_optional.py")["reason"], "no driver");
}

#[test]
fn only_what_addopts_deselect_makes_a_hil_run_incomplete() {
    let project = Project::new().allow_hil();
    project.tests("def test_quick(): pass\ndef test_slow(): pass");
    project.write("pytest.ini", "[pytest]\naddopts = -k quick");
    project.registry(&format!("{TARGET}fixture_modes = ['hil']"));
    assert_verdict(&run(&project), "SKIP", "incomplete");
    project.registry(&format!("{TARGET}fixture_modes = ['hil']\nargs = ['-k', 'slow']"));
    assert_verdict(&run(&project), "PASS", "passed");
}

#[test]
fn a_scope_skips_every_kind_of_hardware_case_before_its_fixtures() {
    let project = Project::new().allow_hil();
    project.registry(
        "
        [pytest.CT-HIL]
        path = ['tests/test_it.py::TestBoard', 'tests/test_it.py::test_shared']
        fixture_modes = ['hil']
        [pytest.CT-1]
        path = ['tests/test_it.py::test_shared', 'tests/test_it.py::test_ct']
        [unittest.unit]
        path = 'tests'
        ",
    );
    project.tests(
        r#"
        @pytest.fixture(scope="session")
        def relay(): Path("switched").touch()
        class TestBoard:
            def test_listed(self, relay): pass
        @pytest.mark.parametrize("n", [pytest.param(1, marks=pytest.mark.hil)])
        def test_marked(relay, n): pass
        @pytest.mark.ct(test_id="CT-1", fixture_mode="hil")
        def test_ct(fixture_mode): assert fixture_mode == "mock"
        def test_shared(): pass
        "#,
    );
    let expected =
        ["TestBoard::test_listed skipped", "test_ct skipped", "test_marked[1] skipped", "test_shared passed"];
    assert_eq!(outcomes(&project, &project.json(&["run", "unit"])), expected);
    assert!(!project.has("switched"));
    assert_eq!(counts(&run(&project)), "2 passed");
}

#[test]
fn a_project_keeps_its_own_options_and_recorder() {
    let project = Project::new();
    project.write(
        "tests/conftest.py",
        r#"
        import types, pytest
        def pytest_addoption(parser):
            parser.addoption("--fixture-mode", required=True, dest="bench", choices=["mock", "hil"])
            parser.addoption("--test-id", action="append")
        def pytest_collection_modifyitems(config, items):
            if wanted := config.getoption("--test-id"):
                items[:] = [item for item in items if item.get_closest_marker("ct").kwargs["test_id"] in wanted]
        @pytest.fixture
        def ct_result():
            result = types.SimpleNamespace(metrics={}, statistics={})
            yield result
            result.statistics["closed"] = True
        "#,
    );
    project.tests(
        r#"
        @pytest.mark.ct(test_id="CT-1")
        def test_one(request, ct_result): ct_result.metrics["options"] = [request.config.option.bench]
        @pytest.mark.ct(test_id="CT-2")
        def test_two(): pass
        "#,
    );
    project.registry(&format!("{TARGET}[pytest.CT-BOTH]\npath = 'tests'"));
    let run = run(&project);
    assert_eq!(counts(&run), "1 passed");
    let case = case(&project, &run, "test_one");
    assert_eq!((&case["metrics"], &case["statistics"]), (&json!({"options": ["mock"]}), &json!({"closed": true})));
    assert_eq!(counts(&project.json(&["run", "CT-BOTH"])), "2 passed");
}

#[test]
fn a_rerun_takes_any_id_and_does_not_pass_for_a_case_that_is_gone() {
    let project = Project::new();
    let odd = "@pytest.mark.parametrize('n', ['a::b [x] -k > 온', 'x' * 5000])\ndef test_odd(n):";
    project.tests(&format!("{odd} assert 0\ndef test_gone(): assert 0\ndef test_ok(): pass"));
    assert_eq!(counts(&run(&project)), "1 passed, 3 failed");
    project.tests(&format!("{odd} pass\ndef test_ok(): pass"));
    let again = project.json(&["rerun"]);
    assert_verdict(&again, "ERROR", "aborted");
    assert_eq!(counts(&again), "2 passed, 1 not_run");
    assert_contains(&again["warnings"], "test_gone");
}

#[test]
fn whatever_breaks_before_the_first_case_is_a_collection_error_with_its_cause() {
    let breakages = [
        ("pytest.ini", "[pytest]\naddopts = --no-such-option", "--no-such-option"),
        ("pytest.ini", "[pytest]\naddopts = -p no_such_plugin", "no_such_plugin"),
        ("tests/conftest.py", "raise SystemExit('no licence')", "no licence"),
        ("tests/conftest.py", "def pytest_collection_modifyitems(): 1 / 0", "ZeroDivisionError"),
        ("tests/test_it.py", "\ndef test_it(:", "SyntaxError"),
    ];
    for (file, content, cause) in breakages {
        let project = Project::new();
        project.tests("def test_it(): pass");
        project.write(file, content);
        let run = run(&project);
        assert_verdict(&run, "ERROR", "collection_error");
        assert_contains(&run["collection_errors"], cause);
    }
}

#[test]
fn under_plain_pytest_the_plugin_enforces_limits_and_the_gate() {
    let project = Project::new().env("PYTHONPATH", repository("python")).env("PYTHONDONTWRITEBYTECODE", "1");
    project.tests(
        r#"
        def test_rail(ct_result): ct_result.measure("vcc", 3.61, max=3.4)
        @pytest.mark.hardware
        def test_relay(fixture_mode): assert fixture_mode == "hil"
        @pytest.mark.ct(test_id="CT-1", fixture_mode="hil")
        def test_flash(): pass
        "#,
    );
    let pytest = |variables: &[(&str, &str)]| {
        let mut command = project.program(plain_python());
        command.args(["-m", "pytest", "--strict-markers", "-p", "pytest_test_envs.plugin"]);
        Output::of(command.envs(variables.iter().copied())).all()
    };
    let (allowed, hil) = (("PYTEST_HIL_ALLOW", "true"), ("TEST_FIXTURE_MODE", "hil"));
    assert_contains(pytest(&[allowed]), "1 failed, 2 skipped");
    assert_contains(pytest(&[hil]), "needs PYTEST_HIL_ALLOW=true");
    assert_contains(pytest(&[allowed, hil]), "1 failed, 2 passed");
}

#[test]
fn a_pass_warns_of_a_path_without_tests_and_of_a_thread_that_raised() {
    let project = Project::new();
    project.registry("[pytest.CT-1]\npath = ['tests/test_it.py', 'tests/test_none.py']");
    project.write("tests/test_none.py", "def check_typo(): pass");
    project.tests(
        "
        import threading
        def test_it():
            (reader := threading.Thread(target=lambda: int('garbled'))).start()
            reader.join()",
    );
    let run = run(&project);
    assert_verdict(&run, "PASS", "passed");
    assert_eq!(run["warnings"][0], "No test was collected from tests/test_none.py.");
    assert_contains(&run["warnings"][1], "test_it: ValueError");
}

#[test]
fn a_marked_case_that_the_path_leaves_out_is_named() {
    let project = Project::new();
    project.registry("[pytest.CT-1]\npath = ['tests/test_it.py::test_own[1]', 'tests/test_it.py::TestOwn::test_it']");
    project.write("shared.py", "def test_imported(): assert 0");
    project.tests(
        "
        from shared import test_imported
        pytestmark = pytest.mark.ct(test_id='ct-1')
        @pytest.mark.parametrize('n', [1, 2])
        def test_own(n): pass
        class TestOwn:
            def test_it(self): pass
        @pytest.mark.ct(test_id='OTHER')
        def test_other(): pass",
    );
    assert_contains(&run(&project)["warnings"], "test_it.py::test_imported has this TEST ID's marker");

    project.registry("[pytest.CT-1]\npath = 'tests/test_it.py::test_listed'");
    project.tests(
        "
        def test_listed(): pass
        @pytest.mark.ct(test_id='CT-1')
        class TestA:
            def test_it(self): pass
        class TestB:
            @pytest.mark.ct(test_id='CT-1')
            def test_it(self): pass",
    );
    assert_contains(&run(&project)["warnings"], "test_it.py::TestA (and 1 more) has");
}
