use crate::common::*;

#[test]
fn a_rerun_does_not_pass_while_one_of_its_cases_is_skipped() {
    let project = Project::new();
    project.tests(
        "
        flashed = []
        def test_flash(): flashed.append(1)
        def test_boot():
            if not flashed: pytest.skip('not flashed')
            assert False
        def test_crc(): assert Path('fixed').exists()",
    );
    project.cli(&["run", "CT-1"]).expect(1);
    project.write("fixed", "");
    let rerun = project.json(&["rerun"]);
    assert_verdict(&rerun, "SKIP", "incomplete");
    assert_contains(&rerun["next"], "test_boot was skipped (not flashed)");
}

#[test]
fn a_command_s_rerun_is_judged_by_the_cases_that_it_was_asked_for() {
    let project = Project::new();
    project.registry("[unittest.c]\ncommand = ['{python}', '-c', 'import shutil, sys; shutil.copy(\"in.xml\", sys.argv[1])', '{junit}']");
    let report = |a: &str, b: &str| {
        let cases = format!("<testcase name='a'>{a}</testcase><testcase name='b'>{b}</testcase><testcase name='c'/>");
        project.write("in.xml", &format!("<testsuite>{cases}</testsuite>"));
    };
    report("<failure/>", "<skipped/>");
    let first = project.json(&["run", "c"]);
    for (a, status) in [("<skipped/>", "SKIP"), ("", "PASS")] {
        report(a, "<skipped/>");
        assert_eq!(project.json(&["rerun", text(&first["execution_id"])])["status"], status);
    }
}

#[test]
fn next_promises_only_what_the_run_holds() {
    let project = Project::new();
    for (code, promised, absent) in [
        ("import os, time; os.close(2); time.sleep(60)", "printed nothing", "`failures`"),
        ("print(1); import time; time.sleep(60)", "get_run_log", "`failures`"),
        ("pass", "printed nothing", "output_tail"),
        ("print(1)", "output_tail", "printed nothing"),
        ("import sys; open(sys.argv[1], \"w\").write(\"<testsuite/>\")", "`command`", "addopts"),
    ] {
        let limit = if code.contains("sleep") { 2 } else { 60 };
        let command = format!("['{{python}}', '-c', '{code}', '{{junit}}']");
        project.registry(&format!("[unittest.c]\ncommand = {command}\ntimeout_seconds = {limit}"));
        let run = project.json(&["run", "c"]);
        assert_contains(&run["next"], promised);
        assert_lacks(&run["next"], absent);
    }
}
