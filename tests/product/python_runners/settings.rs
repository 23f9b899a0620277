//! A project's hooks, plugins and settings get what plain pytest gives them, and the log stays live.

use super::*;

/// Notes the options and each report's captured output, and fails a case on `PANIC`.
const OBSERVER: &str = r#"
    import json, pytest
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(item):
        report = (yield).get_result()
        options = [getattr(item.config.option, name) for name in ("verbose", "tbstyle", "showcapture", "capture")]
        seen = [item.name, report.when, report.capstdout, report.capstderr, options]
        print(json.dumps(seen), file=open("seen", "a"))
        if report.when == "call" and "PANIC" in report.capstdout:
            report.outcome, report.longrepr = "failed", "the board panicked"
"#;

#[test]
fn hooks_and_junit_see_what_they_see_under_plain_pytest_and_the_log_has_it_once() {
    for options in ["-vv --tb=line", "--capture=sys", "-n1"] {
        let project = Project::with_python(python());
        project.write("pytest.ini", &format!("[pytest]\njunit_logging = all\naddopts = --junitxml=out.xml {options}"));
        project.write("conftest.py", OBSERVER);
        project.tests(
            r#"
            def test_prints(): print("uart:", "PANIC"); print("probe", "lost", file=sys.stderr)
            def test_child(): subprocess.run([sys.executable, "-c", "print('child', 'spoke')"])
            def test_own_capture(capfd): os.write(1, b"mine"); assert capfd.readouterr().out == "mine"
            def test_question(): assert sys.stdin.readline().strip() != "n"
            "#,
        );
        Output::of(project.program(python()).args(["-m", "pytest"])).expect(1);
        let plain = project.read("seen");
        project.remove("seen");
        let run = run(&project);
        assert_eq!(project.read("seen"), plain, "{options}");
        assert_eq!(counts(&run), "2 passed, 2 failed", "{options}");
        assert_contains(project.read("out.xml"), "uart: PANIC");
        let log = project.log(&run);
        assert_eq!(["uart: PANIC", "probe lost", "child spoke"].map(|said| log.matches(said).count()), [1; 3], "{log}");
    }
}

#[test]
fn without_capture_a_question_is_no_pass_either() {
    let project = Project::new();
    project.write("pytest.ini", "[pytest]\naddopts = -s");
    project.tests("def test_led(): assert sys.stdin.readline().strip() != 'n'");
    let run = run(&project);
    assert_verdict(&run, "FAIL", "failed");
    assert_contains(&run["warnings"], "standard input");
}

#[test]
fn native_output_is_live_and_the_last_words_of_a_crash_are_kept_and_masked() {
    let project = Project::new().env("LAB_TOKEN", "qzjx-1234-qzjx");
    project.registry(&format!("pass_env = ['LAB_TOKEN']\n{TARGET}"));
    project.tests(
        r#"
        def test_it():
            os.write(1, b"booting\n")
            while not Path("go").exists(): time.sleep(0.01)
            os.write(2, f"driver: bad key {os.environ['LAB_TOKEN']}\n".encode()); os.abort()
        "#,
    );
    let mut host = project.serve();
    let key = json!({"execution_id": host.launch("CT-1")["execution_id"]});
    eventually("the log is live", || text(&host.call("get_run_log", key.clone())["text"]).contains("booting"));
    project.write("go", "");
    let run = host.call("get_run", key);
    assert_verdict(&run, "ERROR", "crashed");
    assert_contains(&run["output_tail"], "driver: bad key ***");
    assert_eq!(run["failures"][0]["location"], "tests/test_it.py:5");
}

#[test]
fn a_flood_is_cut_for_hooks_with_a_warning_and_its_end_still_counts() {
    let project = Project::new();
    project.write("test_envs.toml", &format!("{}[reports]\nmax_log_mb = 1", project.read("test_envs.toml")));
    project.write("conftest.py", &OBSERVER.replace("print(json", "# print(json"));
    project.tests(
        r#"
        def test_it():
            for _ in range(300): sys.stdout.write("x" * 1_000_000)
            assert os.fstat(1).st_size < 100_000_000
            print("PANIC")
        "#,
    );
    let run = run(&project);
    assert_eq!(run["failures"][0]["message"], "the board panicked");
    assert_contains(&run["warnings"], "more than 64 MB");
    assert_contains(project.log(&run), "xPANIC");
}

#[test]
fn the_command_has_what_was_added_and_the_report_quotes_it() {
    let project = Project::new();
    project.registry(&format!("{TARGET}args = ['-k', 'not slow']"));
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--fixture-mode')");
    project.tests("def test_good(): pass\ndef test_bad(): assert 0");
    let arguments = |run: &Value| json!(list(&project.result(run)["command"])[1..]);
    let run = run(&project);
    assert_eq!(arguments(&run), json!(["-m", "pytest", "tests/test_it.py", "-k", "not slow", "--fixture-mode=mock"]));
    let quoted = if cfg!(windows) { "-k \"not slow\"" } else { "-k 'not slow'" };
    assert_contains(project.read(text(&run["reports"]["markdown"])).replace('\\', ""), quoted);
    assert_eq!(arguments(&project.json(&["rerun"]))[2], "tests/test_it.py::test_bad");
}

#[test]
fn a_hook_can_fail_a_case_as_its_report_is_logged() {
    let project = Project::new();
    project.write(
        "conftest.py",
        "
        def pytest_runtest_logreport(report):
            if report.when == 'call' and 'PANIC' in report.capstdout:
                report.outcome, report.longrepr = 'failed', 'the board panicked'",
    );
    project.tests("def test_a(): print('PANIC')\ndef test_b(): pass");
    let run = project.json(&["run", "CT-1"]);
    assert_eq!((verdict(&run), &*counts(&run)), (("FAIL", "failed"), "1 passed, 1 failed"));
    assert_contains(&run["failures"][0]["message"], "the board panicked");
}
