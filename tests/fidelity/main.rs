//! Settings, environments and result files that must mean to us what they mean to the project's own tools.

#[path = "../common/mod.rs"]
mod common;

use common::*;

#[test]
fn a_project_can_require_our_plugin_but_still_needs_the_others() {
    let project = Project::with_python(python());
    project.tests("def test_it(ct_result): pass");
    project.write("pytest.ini", "[pytest]\nrequired_plugins = test-envs>=0.1 pytest-xdist\naddopts = -n1");
    assert_verdict(&project.json(&["run", "CT-1"]), "PASS", "passed");
    project.write("pytest.ini", "[pytest]\nrequired_plugins = test-envs test-envs-extra");
    assert_contains(project.json(&["run", "CT-1"]), "Missing required plugins: test-envs-extra");
}

#[test]
fn a_junit_verdict_counts_wherever_the_case_gives_it() {
    let project = Project::new();
    let cases = [
        ("outcome='Failed'>", "failed"),
        ("verdict='inconclusive'>", "error"),
        ("><status>failed</status>", "failed"),
        ("status='run'><Result> <![CDATA[FAIL]]> </Result>", "failed"),
        ("><status value='skipped'/>", "skipped"),
        ("><status>odd</status>", "error"),
        ("><result><failure/></result>", "failed"),
        ("><status>passed</status><error/>", "error"),
        ("outcome='Passed'><result>3.3</result><status/>", "passed"),
        ("><system-out><status>failed</status></system-out>", "passed"),
    ];
    let xml = cases.map(|(inner, _)| format!("<testcase name='a' {inner}</testcase>")).concat();
    project.write("report.xml", &format!("<testsuite>{xml}</testsuite>"));
    let run = project.json(&["import", "report.xml", "--as", "CT-1"]);
    assert_eq!(each(&project.result(&run)["cases"], "status"), cases.map(|(_, status)| status));
}

#[test]
fn a_shell_s_own_forms_in_env_get_a_warning() {
    let project = Project::new();
    project.tests("def test_it(): pass");
    project.registry(
        "env = { A = '$(pwd)/lib', B = '${SDK:-/opt}', C = '$env:PATH', D = '${PATH}', E = '$$(a) 5$ $(' }
        [pytest.CT-1]
        path = 'tests/test_it.py'",
    );
    let said = project.cli(&["check"]).expect(0).all();
    let is_named = |name: &&str| said.contains(&format!("{name} in `env` has a form that only a shell understands"));
    assert_eq!(["A", "B", "C", "D", "E"].into_iter().filter(is_named).collect::<String>(), "ABC", "{said}");
}

#[test]
fn pipenv_s_virtualenv_is_used_and_never_hidden() {
    let project = Project::new();
    let home = project.root.with_file_name("virtualenvs");
    let project = project.env("WORKON_HOME", &home).env("PIP_NO_INDEX", "1");
    let project = project.env("PIP_FIND_LINKS", tools().join("wheels"));
    project.write("Pipfile", "[packages]");
    project.write("test_envs.toml", "version = 1\n[unittest.t]\npath = 'tests'");
    // The name is Pipenv's: the folder, then a digest of the Pipfile's path.
    let name = "import base64, hashlib, os; digest = hashlib.sha256(os.path.abspath('Pipfile').encode()).digest(); \
                print('bench-' + base64.urlsafe_b64encode(digest[:6]).decode())";
    let name = Output::of(project.program(plain_python()).args(["-c", name])).expect(0).stdout.trim().to_owned();
    let packages = project.virtualenv(&format!("../virtualenvs/{name}"));
    for package in ["pytest", "coverage"] {
        project.write(&format!("{packages}/{package}/__init__.py"), "");
    }
    assert_contains(project.cli(&["setup"]).expect(0).all(), &name);
    assert!(!project.has(".venv"));
}

#[test]
fn a_skip_that_only_a_rerun_causes_is_no_pass_and_no_weaker_check() {
    let project = Project::new();
    project.write("board.py", "BOOTS = False");
    project.tests(
        "
        import board
        flashed = []
        def test_flash(): flashed.append(True)
        def test_boot():
            if not flashed: pytest.skip('not flashed')
            assert board.BOOTS
        ",
    );
    assert_verdict(&project.json(&["run", "CT-1"]), "FAIL", "failed");
    project.write("board.py", "BOOTS = True");
    let rerun = project.json(&["rerun"]);
    assert_eq!(rerun["status"], "SKIP");
    assert_lacks(&rerun, "weakened");
}

#[cfg(unix)]
#[test]
fn recovery_takes_captured_output_into_the_log_and_masks_it() {
    let project = Project::new();
    let temporary = project.root.with_file_name("temporary");
    std::fs::create_dir(&temporary).unwrap();
    let project = project.env("TMPDIR", &temporary).env("LAB_TOKEN", "sesame-123456");
    project.registry("pass_env = ['LAB_TOKEN']\n[pytest.CT-1]\npath = 'tests/test_it.py'");
    // PyDLL keeps the GIL, so the runner cannot copy the line itself.
    project.tests(
        r#"
        def test_it():
            import ctypes
            ctypes.PyDLL(None).system(b'echo "last words $LAB_TOKEN"; echo $PPID > runner.pid; sleep 600')
        "#,
    );
    let mut host = project.serve();
    let run = host.launch("CT-1");
    let runner = project.pid("runner.pid");
    kill(parent_of(runner));
    let run = host.wait(&run);
    assert_verdict(&run, "ERROR", "interrupted");
    assert_contains(project.log(&run), "last words ***");
    assert_eq!(project.files("../temporary").into_iter().find(|file| file.contains("test-envs-output")), None);
}

#[test]
fn finalizers_run_at_the_end_as_under_plain_pytest() {
    let project = Project::new();
    let supply = "class Supply:\n    def __del__(self, write=open('left', 'wb', 0).write): write(b'off')\n";
    let mut host = project.serve();
    for kept in ["supply = Supply()", "log = open('left', 'w'); log.write('off')"] {
        project.tests(&format!("{supply}class TestIt:\n    {kept}\n    def test_it(self): pass"));
        assert_verdict(&host.run("CT-1"), "PASS", "passed");
        assert_eq!(project.read("left"), "off", "{kept}");
    }
}

#[test]
fn a_database_that_a_test_left_open_is_closed() {
    let project = Project::new();
    let opening = "db = __import__('sqlite3').connect('out'); db.execute('pragma journal_mode=wal'); db.execute('create table a(b)')";
    project.tests(&format!("{opening}\ndef test_it(): pass"));
    assert_verdict(&project.json(&["run", "CT-1"]), "PASS", "passed");
    assert!(project.has("out") && !project.has("out-wal"));
}

#[test]
fn a_variable_that_is_looked_for_in_a_copy_of_the_environment_gets_its_warning() {
    let project = Project::new().env("VENDOR_KIT", "1");
    project.tests("COPY = dict(os.environ)\ndef test_it(): assert 'VENDOR_KIT' not in COPY");
    assert_contains(&project.json(&["run", "CT-1"])["warnings"], "may depend on VENDOR_KIT");
}
