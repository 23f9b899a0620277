//! The plugins that change how pytest runs and counts cases.

use super::*;

fn with_args(args: &str) -> Project {
    let project = Project::with_python(python());
    project.registry(&format!("source = ['.']\n{TARGET}args = {args}"));
    project
}

#[cfg(unix)]
const SUBTESTS_AND_RETRIES: &str = r#"
    import unittest
    def tries(name):
        with open(name, "a") as file: file.write("x")
        return os.path.getsize(name)
    class Sub(unittest.TestCase):
        def test_each(self):
            for n in (1, 2, 3):
                with self.subTest(n=n): self.assertNotEqual(n, 2)
    def test_sub(subtests):
        for n in (1, 2, 3):
            with subtests.test(n=n): assert n != 2
    def test_good_subs(subtests):
        with subtests.test(): pytest.skip()
        with subtests.test(): pass
    @pytest.mark.flaky(reruns=2)
    def test_lucky(ct_result): ct_result.measure("try", tries("lucky"), min=3)
    @pytest.mark.flaky(reruns=1)
    def test_hopeless(): assert 0
    @pytest.mark.timeout(0.2)
    def test_slow(): time.sleep(100)
"#;

#[cfg(unix)] // On Windows pytest-timeout ends the process.
#[test]
fn subtests_retries_and_timeouts_count_once_with_and_without_workers() {
    for args in ["[]", "['-n', '2']"] {
        let project = with_args(args);
        project.tests(SUBTESTS_AND_RETRIES);
        let run = run(&project);
        let expected = [
            "Sub::test_each failed",
            "test_good_subs passed",
            "test_hopeless failed",
            "test_lucky passed",
            "test_slow failed",
            "test_sub failed",
        ];
        assert_eq!(outcomes(&project, &run), expected, "{args}");
        let lucky = case(&project, &run, "test_lucky");
        assert_eq!(each(&lucky["attempts"], "status"), ["failed", "failed", "passed"]);
        assert_eq!(lucky["flaky"], true);
    }
}

#[test]
fn a_dying_worker_costs_one_case_and_nothing_that_it_recorded() {
    let project = with_args("['-n', '2']");
    project.write("other/conftest.py", "open('imported', 'w')");
    project.write("pytest.ini", "[pytest]\naddopts = other");
    project.tests(
        r#"
        @pytest.mark.parametrize("n", range(6))
        def test_it(n, ct_result):
            print("board", n, end="\ud800" * (n == 0), flush=sys.stdout.fileno() == 1)
            ct_result.measure("n", n)
            if n == 3: os._exit(1)
            assert n != 4
        @pytest.mark.hardware
        def test_relay(): pass
        "#,
    );
    let run = run(&project);
    assert_eq!(counts(&run), "4 passed, 1 failed, 1 errors, 1 skipped");
    assert_eq!(case(&project, &run, "[3]")["measurements"][0]["value"], 3);
    let failed = case(&project, &run, "[4]");
    assert_eq!(
        (text(&failed["output"]).trim(), text(&failed["faults"][0]["location"])),
        ("board 4", "tests/test_it.py:7")
    );
    assert_contains(project.log(&run), "board 3");
    assert!(!project.has("imported"));
}

#[test]
fn workers_that_print_at_once_keep_their_lines_whole() {
    let project = with_args("['-n', '2']");
    project.tests(
        r#"
        @pytest.mark.parametrize("board", "ab")
        def test_it(board):
            Path(board).touch()
            while not (Path("a").exists() and Path("b").exists()): time.sleep(0.01)
            for n in range(500):
                print("board", board, end=" ")
                time.sleep(0.0001)
                print("reads", n)
        "#,
    );
    let log = project.log(&run(&project));
    for (board, n) in ["a", "b"].into_iter().flat_map(|board| (0..500).map(move |n| (board, n))) {
        assert_contains(&log, &format!("board {board} reads {n}\n"));
    }
}

#[test]
fn a_worker_that_dies_on_import_is_not_an_empty_collection() {
    let project = with_args("['-n', '1']");
    project.tests("os._exit(0)");
    assert_verdict(&run(&project), "ERROR", "collection_error");
}

#[test]
fn a_stop_reaches_the_workers() {
    let project = with_args("['-n', '1']");
    project.tests(
        r#"
        @pytest.fixture
        def psu():
            yield
            Path("off").touch()
        def test_hang(psu): print("waiting for the board", end=""); Path("hanging").touch(); time.sleep(100)
        def test_later(): pass
        "#,
    );
    let run = cancel_when_hanging(&project);
    assert_eq!(counts(&run), "1 errors, 1 not_run");
    assert_eq!(run["failures"][0]["location"], "tests/test_it.py:6");
    assert_contains(project.log(&run), "waiting for the board");
    assert!(project.has("off"));
}

#[test]
fn a_hil_run_has_no_workers() {
    let project = Project::with_python(python()).allow_hil();
    project.registry(&format!("{TARGET}fixture_modes = ['hil']"));
    project.write("pytest.ini", "[pytest]\naddopts = -n auto --dist loadfile");
    project.tests("@pytest.mark.hil\ndef test_it(worker_id): assert worker_id == 'master'");
    assert_verdict(&run(&project), "PASS", "passed");
}

#[test]
fn pytest_cov_runs_as_usual_and_gives_way_to_a_coverage_run() {
    let project = with_args("['--cov=shop', '-n', '1']");
    project.write("shop.py", "def used():\n    return 1\ndef unused():\n    return 0\n");
    project.tests("import shop\ndef test_uses(): shop.used()\ndef test_other(): pass");
    let mut host = project.serve();
    let measured = host.call("run_test_pytest", json!({"test_id": "CT-1", "coverage": "terminal"}));
    assert_eq!(counts(&measured), "2 passed");
    assert!(!project.has(".coverage"));
    let covered = host.call("get_test_coverage_for_file", json!({"path": "shop.py"}));
    assert_eq!((covered["percent"].as_f64(), &covered["cases"]), (Some(75.0), &json!(["tests/test_it.py::test_uses"])));
    assert_eq!(counts(&host.run("CT-1")), "2 passed");
    assert!(project.has(".coverage"));
}

#[test]
fn without_coverage_py_the_tests_still_run() {
    let project = Project::new();
    project.tests("def test_it(): pass");
    let run = project.serve().call("run_test_pytest", json!({"test_id": "CT-1", "coverage": "html"}));
    assert_verdict(&run, "PASS", "passed");
    assert_contains(&run["warnings"], "test-envs setup");
}

#[test]
fn cases_that_ran_on_a_device_are_kept_and_can_be_rerun() {
    let project = Project::with_python(embedded_python());
    let unity = |crc: &str| {
        project.tests(&format!(
            r#"
            def test_unity(dut):
                dut.write("main/test.c:10:adds:PASS\nmain/test.c:20:crc:{crc}\nmain/test.c:30:flash:IGNORE:no chip\n"
                          "\n-----------------------\n3 Tests 1 Failures 1 Ignored \nFAIL\n")
                dut.expect_unity_test_output(timeout=30)
            "#
        ));
    };
    unity("FAIL:Expected 1 Was 2");
    let run = run(&project);
    let expected =
        ["test_unity > adds passed", "test_unity > crc failed", "test_unity > flash skipped", "test_unity failed"];
    assert_eq!(outcomes(&project, &run), expected);
    let fault = &case(&project, &run, "crc")["faults"][0];
    assert_eq!((text(&fault["message"]), text(&fault["location"])), ("Expected 1 Was 2", "main/test.c:20"));
    unity("PASS");
    assert_eq!(counts(&project.json(&["rerun"])), "3 passed, 1 skipped");
}
