//! How a case ends under pytest, and what is said about it.

use super::*;

#[test]
fn each_way_to_end_has_its_status() {
    let project = Project::new();
    project.tests(
        r#"
        @pytest.mark.xfail(reason="errata 12")
        def test_known(): assert 0
        @pytest.mark.xfail(strict=True)
        def test_strict(): pass
        @pytest.mark.xfail
        def test_lenient(): pass
        def test_exits(): sys.exit(0)
        def test_no_fixture(absent): pass
        "#,
    );
    let run = run(&project);
    let expected = [
        "test_exits failed",
        "test_known xfailed",
        "test_lenient passed",
        "test_no_fixture error",
        "test_strict failed",
    ];
    assert_eq!(outcomes(&project, &run), expected);
    assert_eq!(case(&project, &run, "test_known")["reason"], "errata 12");
    let fault = &case(&project, &run, "test_no_fixture")["faults"][0];
    assert_eq!((text(&fault["message"]), text(&fault["phase"])), ("fixture 'absent' not found", "setup"));
    assert_eq!(fault["location"], "tests/test_it.py:9");
}

#[test]
fn a_case_whose_body_never_ran_has_not_passed() {
    let project = Project::new();
    project.registry(&format!("{TARGET}args = ['--setup-only']"));
    project.tests("def test_it(): assert 0");
    let run = run(&project);
    assert_eq!((verdict(&run).0, counts(&run).as_str()), ("ERROR", "1 not_run"));
}

#[test]
fn a_fault_is_bounded_and_has_the_projects_frames_whatever_the_test_did() {
    let project = Project::new();
    project.tests(
        r#"
        import json, logging
        class Hostile(Exception):
            def __repr__(self): raise SystemExit
            def __str__(self): raise RuntimeError
        def test_recursion(): test_recursion()
        def test_hostile():
            odd, huge = Hostile(), "x" * 10_000_000
            raise odd
        def test_patches(monkeypatch):
            for owner, name in ((json, "dumps"), (os, "write"), (time, "perf_counter")): monkeypatch.setattr(owner, name, None)
            logging.warning("brown-out")
            print("\ud800 온도")
            assert [1, 2] == [1, 3]
        "#,
    );
    let run = run(&project);
    assert_eq!(counts(&run), "3 failed");
    let recursion = &case(&project, &run, "test_recursion")["faults"][0];
    assert!(list(&recursion["frames"]).len() <= 12 && text(&recursion["traceback"]).len() < 17_000);
    let frame = &case(&project, &run, "test_hostile")["faults"][0]["frames"][0];
    assert_eq!((text(&frame["code"]), text(&frame["locals"]["odd"])), ("raise odd", "<unprintable Hostile>"));
    assert!(text(&frame["locals"]["huge"]).len() < 400);
    let patches = case(&project, &run, "test_patches");
    assert_contains(&patches["faults"][0]["message"], "At index 1 diff: 2 != 3");
    assert_contains(&patches["output"], "brown-out");
}

#[test]
fn no_part_of_a_secret_survives_shortening() {
    let project = Project::new().env("LAB_TOKEN", "qzjx".repeat(30));
    project.registry(&format!("pass_env = ['LAB_TOKEN']\n{TARGET}"));
    project.tests(
        r#"
        @pytest.mark.parametrize("token", [os.environ["LAB_TOKEN"]])
        def test_it(token, ct_result):
            ct_result.metrics[token] = padded = "-" * 100 + token + "-" * 30
            assert token is None
        "#,
    );
    assert_eq!(counts(&run(&project)), "1 failed");
    project.files("reports").iter().for_each(|file| assert_lacks(project.read(file), "qzjx"));
}

#[cfg(unix)]
#[test]
fn forks_and_a_nested_pytest_add_no_cases() {
    let project = Project::new();
    project.write("inner/test_inner.py", "def test_inner(): assert 0");
    project.tests(
        r#"
        import threading
        def test_nested():
            assert threading.active_count() == 1
            assert pytest.main(["-q", "-p", "no:cacheprovider", "inner"]) == 1
        def test_fork():
            child = os.fork()
            assert child, "the child goes on through the rest of the session"
            os.waitpid(child, 0)
        "#,
    );
    let run = run(&project);
    assert_verdict(&run, "PASS", "passed");
    assert_eq!(counts(&run), "2 passed");
}

#[test]
fn a_stop_runs_the_teardown_of_a_unittest_case_and_keeps_its_metrics() {
    let project = Project::new();
    project.tests(
        r#"
        import logging, unittest
        @pytest.fixture(autouse=True)
        def record(ct_result): ct_result.metrics["cycles"] = 41
        class Soak(unittest.TestCase):
            def setUp(self): self.addCleanup(Path("cleaned").touch)
            def tearDown(self): Path("off").touch()
            def test_hang(self):
                logging.warning("waiting for the board")
                Path("hanging").touch()
                time.sleep(100)
        "#,
    );
    let run = cancel_when_hanging(&project);
    assert!(project.has("off") && project.has("cleaned"));
    assert_eq!(case(&project, &run, "test_hang")["metrics"]["cycles"], 41);
    assert_contains(project.log(&run), "waiting for the board");
}

#[test]
fn a_case_that_swallows_the_interrupt_does_not_pass_and_is_the_last() {
    let project = Project::new();
    project.tests(
        r#"
        def test_deaf():
            try:
                Path("hanging").touch()
                time.sleep(100)
            except KeyboardInterrupt: pass
        def test_later(): Path("ran").touch()
        "#,
    );
    assert_eq!(counts(&cancel_when_hanging(&project)), "1 errors, 1 not_run");
    assert!(!project.has("ran"));
}

#[test]
fn a_stop_waits_for_a_teardown_inside_a_set_up_and_then_interrupts_the_case() {
    let project = Project::new();
    project.tests(
        r#"
        @pytest.fixture(scope="module", params=["3V3", "5V"])
        def psu(request):
            yield request.param
            Path("hanging").touch()
            time.sleep(1)
            Path(f"{request.param} off").touch()
        def test_it(psu):
            if psu == "5V": time.sleep(100)
        "#,
    );
    assert_eq!(counts(&cancel_when_hanging(&project)), "1 passed, 1 errors");
    assert!(project.has("3V3 off") && project.has("5V off"));
}
