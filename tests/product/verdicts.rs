//! The verdict table, row by row, with real pytest.

use crate::common::*;

const PASSING: &str = "def test_first(): pass\n";

/// Runs `source` and checks the reply and the result file. `expected` reads "STATUS outcome: counts".
#[track_caller]
fn judged(project: &Project, source: &str, expected: &str) -> Value {
    project.tests(source);
    let run = project.json(&["run", "CT-1"]);
    for view in [&run, &project.result(&run)] {
        let (status, outcome) = verdict(view);
        assert_eq!(format!("{status} {outcome}: {}", counts(view)).trim(), expected, "{source}\n{view:#}");
    }
    run
}

#[track_caller]
fn after_a_pass(source: &str, expected: &str) -> Value {
    judged(&Project::new(), &format!("{PASSING}{}", dedent(source)), expected)
}

#[test]
fn a_failure_outranks_an_error_and_each_case_counts_once() {
    let fixture = "@pytest.fixture\ndef psu():\n    yield\n    raise OSError('stuck')\n";
    after_a_pass(&format!("{fixture}def test_it(psu): pass"), "ERROR errored: 1 passed, 1 errors");
    after_a_pass(&format!("{fixture}def test_it(psu): assert 0"), "FAIL failed: 1 passed, 1 failed");
    after_a_pass("def test_a(missing): pass\ndef test_b(): assert 0", "FAIL failed: 1 passed, 1 failed, 1 errors");
}

#[test]
fn nothing_passed_is_no_pass() {
    let project = Project::new();
    judged(&project, "", "ERROR no_tests:");
    judged(&project, "def test_it(): pytest.skip()", "SKIP all_skipped: 1 skipped");
    judged(&project, "@pytest.mark.xfail\ndef test_it(): assert 0", "SKIP all_skipped: 1 skipped");
    judged(&project, "@pytest.mark.xfail(strict=True)\ndef test_it(): pass", "FAIL failed: 1 failed");
}

#[test]
fn a_runner_that_dies_has_crashed_whatever_its_exit_code() {
    for death in ["os._exit(0)", "os._exit(1)", "os.abort()"] {
        let source = format!("def test_dies():\n    print('last', 'words')\n    {death}\ndef test_late(): pass");
        let run = after_a_pass(&source, "ERROR crashed: 1 passed, 1 errors, 1 not_run");
        assert_eq!(each(&run["failures"], "id"), ["tests/test_it.py::test_dies"]);
        assert_contains(&run["output_tail"], "last words");
    }
    judged(&Project::new(), "os._exit(0)", "ERROR crashed:");
}

#[test]
fn a_crash_in_native_code_is_located_in_the_projects_own_code() {
    let project = Project::new();
    project.write("scope.py", "import os\ndef capture():\n    os.abort()");
    let run = judged(&project, "import scope\ndef test_it(): scope.capture()", "ERROR crashed: 1 errors");
    assert_eq!(run["failures"][0]["location"], "scope.py:3");
    assert_eq!(each(&run["failures"][0]["frames"], "function"), ["test_it", "capture"]);
}

#[test]
fn a_run_that_ends_early_is_aborted_unless_a_case_failed() {
    let exits = "def test_a(): assert 0\ndef test_b(): pytest.exit('board lost', returncode=0)\ndef test_c(): pass";
    assert_contains(after_a_pass(exits, "ERROR aborted: 1 passed, 1 failed, 1 errors, 1 not_run"), "board lost");
    let stops = "def test_a(request): request.session.shouldstop = 'enough'\ndef test_b(): pass";
    after_a_pass(stops, "ERROR aborted: 2 passed, 1 not_run");

    let project = Project::new();
    project.write("pytest.ini", "[pytest]\naddopts = -x");
    judged(&project, "def test_a(): assert 0\ndef test_b(): pass", "FAIL failed: 1 failed, 1 not_run");
    project.write("pytest.ini", "[pytest]\naddopts = --collect-only");
    judged(&project, PASSING, "ERROR aborted: 1 not_run");
}

#[test]
fn the_exit_code_can_spoil_a_pass_but_never_make_one() {
    let project = Project::new();
    project.write("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 0");
    judged(&project, "def test_it(): assert 0", "FAIL failed: 1 failed");
    project.write("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 42");
    judged(&project, PASSING, "ERROR errored: 1 passed");
}

#[test]
fn what_cannot_be_collected_is_no_failing_test() {
    let broken = [
        ("tests/test_it.py", "def test_it(:", "SyntaxError"),
        ("tests/conftest.py", "import no_such_driver", "no_such_driver"),
        ("pytest.ini", "[pytest]\naddopts = --no-such-option", "--no-such-option"),
    ];
    for (file, content, cause) in broken {
        let project = Project::new();
        project.tests(PASSING);
        project.write(file, content);
        let run = project.serve().run("CT-1");
        assert_verdict(&run, "ERROR", "collection_error");
        assert_contains(&run["collection_errors"], cause);
        assert_eq!(run["failures"], json!([]));
    }
}

#[test]
fn a_missing_interpreter_or_pytest_is_named_with_the_mend() {
    let project = Project::with_python("bare");
    let run = judged(&project, PASSING, "ERROR environment_error:");
    assert_contains(&run["next"], "bare");
    Output::of(project.program(plain_python()).args(["-m", "venv", "--without-pip", "bare"])).expect(0);
    let run = judged(&project, PASSING, "ERROR environment_error:");
    for part in ["bare", "pytest", "test-envs setup"] {
        assert_contains(&run["next"], part);
    }
}

#[test]
fn a_hil_run_that_left_a_case_out_is_incomplete() {
    let project = Project::new().allow_hil();
    let target = "[pytest.CT-1]\npath = 'tests/test_it.py'\nfixture_modes = ['hil']";
    let skips = "def test_crc(): pass\ndef test_board(): pytest.skip('no board')";
    project.registry(target);
    judged(&project, skips, "SKIP incomplete: 1 passed, 1 skipped");
    project.write("pytest.ini", "[pytest]\naddopts = -k crc");
    assert_verdict(&project.json(&["run", "CT-1"]), "SKIP", "incomplete");
    project.remove("pytest.ini");
    project.registry(&format!("{target}\nallow_skips = true"));
    judged(&project, skips, "PASS passed: 1 passed, 1 skipped");
}

#[test]
fn a_failure_is_located_in_the_projects_own_code() {
    let project = Project::new();
    project.write("frames.py", "import json\n\ndef parse(line):\n    return json.loads(line)\n");
    let run = judged(&project, "import frames\ndef test_it(): frames.parse('{')", "FAIL failed: 1 failed");
    let failure = &run["failures"][0];
    assert_eq!(failure["location"], "frames.py:4");
    assert_contains(&failure["message"], "JSONDecodeError");
    assert_lacks(&failure["frames"], "decoder.py");
}

#[test]
fn a_test_that_prints_like_pytest_or_reads_input_changes_nothing() {
    let source = r#"
        def test_noise():
            os.write(1, b'\xff\x00\x1b[31m{"jsonrpc": "2.0", "id": 2, "result": {}}\n=== 2 passed ===\n')
            raise ValueError("\udc80")
        def test_asks(): input()"#;
    after_a_pass(source, "FAIL failed: 1 passed, 2 failed");
}
