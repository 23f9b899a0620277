//! `on_failure` runs once, while the board is as it failed.

use crate::common::*;

const NOTE: &str = "def note(word): print(word, file=open('bench.log', 'a'))";

/// `probe` is the body of the command. `rest` is the rest of the target's table, and its `args` need pytest's plugins.
fn bench(probe: &str, rest: &str) -> Project {
    let project = Project::with_python(if rest.contains("args") { python() } else { plain_python() }).allow_hil();
    project.write("bench.py", NOTE);
    project.write("probe.py", &format!("import time\nfrom bench import note\nnote('probe')\nprint('halted')\n{probe}"));
    project.registry(&format!(
        r#"
        [equipment.psu]
        safe_state = ["{{python}}", "-c", "import bench; bench.note('off')"]
        timeout_seconds = 10
        [pytest.CT-1]
        on_failure = [["{{python}}", "probe.py"]]
        {rest}
        "#
    ));
    project
}

const HIL: &str = "fixture_modes = ['hil']\nequipment = ['psu']\npath = 'tests/test_it.py'";
const BOARD: &str = "
from bench import note
@pytest.fixture
def board():
    yield
    note('teardown')
";

#[track_caller]
fn assert_order(project: &Project, expected: &str) {
    assert_eq!(project.read("bench.log").split_whitespace().collect::<Vec<_>>().join(" "), expected);
    project.remove("bench.log");
}

#[test]
fn a_probe_that_hangs_changes_no_verdict_and_uses_none_of_the_runs_time() {
    let project = bench("time.sleep(600)", &format!("{HIL}\ntimeout_seconds = 10"));
    project.tests(&format!("{BOARD}def test_a(board): assert False\ndef test_b(board): assert False"));
    let run = project.json(&["run", "CT-1"]);
    assert_eq!((verdict(&run), &*counts(&run)), (("FAIL", "failed"), "2 failed"));
    assert_order(&project, "probe teardown teardown off");
    assert_contains(&run["warnings"], "timed out after 10 s");
    assert_contains(project.log(&run), "halted");
    let diagnosis = project.json(&["diagnose", text(&run["execution_id"])]);
    assert_eq!(each(&diagnosis["evidence"]["collected"], "name"), ["on_failure.log"]);
}

#[test]
fn only_a_real_failure_calls_it() {
    let project = bench("", &format!("{HIL}\nallow_skips = true"));
    let expected = "@pytest.mark.xfail\ndef test_known(): assert False\ndef test_skip(): pytest.skip()";
    project.tests(&format!("{BOARD}{expected}\ndef test_it(board): pass"));
    assert_verdict(&project.json(&["run", "CT-1"]), "PASS", "passed");
    assert_order(&project, "teardown off");

    project.tests(&format!("{BOARD}def test_it(board, ct_result): ct_result.measure('v', 2, max=1)"));
    assert_verdict(&project.json(&["run", "CT-1"]), "FAIL", "failed");
    assert_order(&project, "probe teardown off");

    project.tests(&format!("{BOARD}def test_it(board): os._exit(9)"));
    assert_verdict(&project.json(&["run", "CT-1"]), "ERROR", "crashed");
    assert_order(&project, "probe off");
}

#[test]
fn at_a_timeout_it_comes_before_the_interrupt_even_if_the_runner_is_stuck() {
    let project = bench("", &format!("{HIL}\ntimeout_seconds = 10\ngrace_seconds = 5"));
    project.tests(&format!("{BOARD}def test_it(board): time.sleep(600)"));
    assert_verdict(&project.json(&["run", "CT-1"]), "ERROR", "timeout");
    assert_order(&project, "probe teardown off");

    let holds_the_gil = "import ctypes\n    while True: ctypes.PyDLL(None).system(b'trap \"\" INT; sleep 600')";
    project.tests(&format!("{BOARD}def test_it(board):\n    {holds_the_gil}"));
    assert_verdict(&project.json(&["run", "CT-1"]), "ERROR", "timeout");
    assert_order(&project, "probe off");
}

#[test]
fn a_test_case_is_held_before_its_tear_down_by_both_runners() {
    for runner in ["pytest", "unittest"] {
        let project = bench("", &format!("{HIL}\nrunner = '{runner}'"));
        project.write(
            "tests/test_it.py",
            "
            import unittest
            from bench import note
            class Test(unittest.TestCase):
                @classmethod
                def tearDownClass(cls): print('power off')
                def tearDown(self): note('teardown')
                @unittest.expectedFailure
                def test_a(self): self.fail()
                def test_b(self):
                    print('last words')
                    self.fail()
            ",
        );
        let run = project.json(&["run", "CT-1"]);
        assert_order(&project, "teardown probe teardown off");
        let result = project.result(&run);
        assert_contains(&result["cases"][1]["output"], "last words");
        assert_lacks(&result["cases"][1]["output"], "power off");
    }
}

#[test]
fn xdist_workers_wait_for_it_past_the_limit_of_pytest_timeout() {
    let project = bench("time.sleep(4)", "path = 'tests/test_it.py'\nargs = ['-n', '2', '--timeout=3']");
    project.tests(&format!("{BOARD}def test_a(board): assert False\ndef test_b(board): assert False"));
    assert_eq!(counts(&project.json(&["run", "CT-1"])), "2 failed");
    assert_order(&project, "probe teardown teardown");
}

#[test]
fn a_command_gets_it_after_its_exit_or_at_its_timeout() {
    let table = "fixture_modes = ['hil']\ntimeout_seconds = 10\ncommand = ['{python}', 'runner.py', '{junit}']";
    let project = bench("exit(3)", table);
    let writing = |case: &str| format!("import sys\nopen(sys.argv[1], 'w').write('<testsuite>{case}</testsuite>')");
    for (runner, outcome, order) in [
        (writing(r#"<testcase name="a"/>"#), "passed", "off"),
        (writing(r#"<testcase name="a"><failure/></testcase>"#), "failed", "probe off"),
        ("import bench, time\ntry: time.sleep(600)\nfinally: bench.note('end')".into(), "timeout", "probe end off"),
    ] {
        project.write("runner.py", &runner);
        assert_eq!(project.json(&["run", "CT-1"])["outcome"], outcome);
        assert_order(&project, order);
    }
}

#[test]
fn a_cancel_ends_it_and_the_bench_is_left_safe() {
    let project = bench("open('probing', 'w')\ntime.sleep(600)", HIL);
    project.tests("def test_it(): assert False");
    let mut server = project.serve();
    let run = server.launch("CT-1");
    project.wait_for("probing");
    let run = server.cancel(&run);
    assert_verdict(&run, "ERROR", "cancelled");
    assert_contains(&run["warnings"], "the run was stopped");
    assert_order(&project, "probe off");
}
