//! The pytest that is started ahead makes a run faster, and never different.

use crate::common::*;

const NOTES_ITS_PID: &str = "def test_it(): Path('runner.pid').write_text(str(os.getpid()))";

/// The pytest processes below a server that is running nothing.
fn idle_pytests(host: &Host) -> Vec<u32> {
    let is_python =
        |pid: &u32| std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name.starts_with("py"));
    descendants(host.pid()).into_iter().filter(is_python).collect()
}

/// A standby that has read its settings waits for its order, in a `read` from a pipe.
fn is_paused(pid: u32) -> bool {
    let call = std::fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap_or_default();
    let arguments = call.strip_prefix(&format!("{} 0x", libc::SYS_read));
    let descriptor = arguments.and_then(|words| u32::from_str_radix(words.split(' ').next()?, 16).ok());
    let file = descriptor.and_then(|descriptor| std::fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok());
    file.is_some_and(|file| file.to_string_lossy().starts_with("pipe:"))
}

/// Waits until all that is below the server is pairs of a supervisor and its paused standby.
pub fn paused(host: &Host) -> Vec<u32> {
    let mut standbys = Vec::new();
    eventually("a standby is paused", || {
        standbys = idle_pytests(host);
        !standbys.is_empty()
            && standbys.iter().copied().all(is_paused)
            && descendants(host.pid()).len() == 2 * standbys.len()
    });
    standbys
}

/// Its interpreter notes each of its starts in `../starts`: the pid, and the run that it is for or `ahead`.
fn noting_starts() -> Project {
    let project = Project::with_python("bin/python");
    let note = "echo $$ ${TEST_EXECUTION_ID:-ahead} >> ../starts";
    project.write("bin/python", &format!("#!/bin/sh\n{note}\nexec '{}' \"$@\"\n", plain_python().display()));
    Output::of(project.program("chmod").args(["+x", "bin/python"])).expect(0);
    project.tests(NOTES_ITS_PID);
    project
}

fn warmed(project: &Project) -> (Host, Vec<u32>) {
    let mut host = project.serve();
    host.run("CT-1");
    let standbys = paused(&host);
    (host, standbys)
}

#[test]
fn a_repeat_run_uses_the_standby_once_and_gets_its_own_id() {
    let project = Project::new();
    project.tests(&format!("{NOTES_ITS_PID}\ndef test_id(): Path('id').write_text(os.environ['TEST_EXECUTION_ID'])"));
    let (mut host, standbys) = warmed(&project);
    let run = host.run("CT-1");
    let used = project.pid("runner.pid");
    assert!(standbys.contains(&used));
    assert_eq!(run["execution_id"], project.read("id"));
    assert!(!paused(&host).contains(&used));
}

#[test]
fn edits_to_code_settings_and_the_registry_all_count() {
    let project = Project::new();
    project.write("limit.py", "VALUE = 1");
    project.tests(
        "
        import limit
        def test_it(): assert limit.VALUE == 1
        def check_board(): assert 'BOARD' not in os.environ",
    );
    let (mut host, _) = warmed(&project);
    let mut after = |file: &str, content: &str| {
        paused(&host);
        project.write(file, content);
        counts(&host.run("CT-1"))
    };
    assert_eq!(after("limit.py", "VALUE = 22"), "1 failed");
    assert_eq!(after("pytest.ini", "[pytest]\npython_functions = check_*"), "1 passed");
    assert_eq!(
        after("tests/pytest.ini", "[pytest]\npython_functions = check_* test_*\npythonpath = .."),
        "1 passed, 1 failed"
    );
    assert_eq!(
        after("test_envs.toml", &format!("{}env = {{ BOARD = 'c' }}", project.read("test_envs.toml"))),
        "2 failed"
    );
    assert_eq!(after("tests/conftest.py", "def pytest_runtest_setup(): raise OSError"), "2 errors");
}

#[test]
fn a_newly_installed_plugin_counts() {
    let project = Project::with_python(".venv");
    let packages = project.virtualenv(".venv");
    project.tests("def test_it(board): pass");
    let (mut host, _) = warmed(&project);

    project.write(&format!("{packages}/boards.py"), "import pytest\n@pytest.fixture\ndef board(): pass");
    project.write(&format!("{packages}/boards-1.dist-info/METADATA"), "Name: boards\nVersion: 1");
    project.write(&format!("{packages}/boards-1.dist-info/entry_points.txt"), "[pytest11]\nboards = boards");
    assert_verdict(&host.run("CT-1"), "PASS", "passed");
}

#[test]
fn no_code_of_the_project_runs_until_asked() {
    let notes_import = "print('imported', file=open('imports', 'a'))";
    for (file, settings) in [("conftest.py", ""), ("own_plugin.py", "addopts = -p own_plugin")] {
        let project = noting_starts();
        project.write(file, notes_import);
        project.write("pytest.ini", &format!("[pytest]\n{settings}"));
        let mut host = project.serve();
        assert_verdict(&host.run("CT-1"), "PASS", "passed");
        eventually("the standby has paused, or has given up", || {
            let starts = project.read("../starts");
            let standby = starts.lines().find_map(|line| line.strip_suffix(" ahead")?.parse().ok());
            standby.is_some_and(|pid| is_paused(pid) || !alive(pid))
        });
        assert_eq!(project.read("imports"), "imported\n", "{file}");
    }
}

#[test]
fn a_hil_run_always_starts_afresh() {
    let project = Project::new().allow_hil();
    project.registry("[pytest.CT-1]\npath = 'tests/test_it.py'\nfixture_modes = ['mock', 'hil']");
    project.tests(NOTES_ITS_PID);
    let (mut host, _) = warmed(&project);
    for _ in 0..2 {
        let standbys = idle_pytests(&host);
        host.call("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "hil"}));
        assert!(!standbys.contains(&project.pid("runner.pid")));
    }
}

#[test]
fn alternating_targets_gain_too_and_idle_processes_stay_few() {
    let project = Project::new();
    let target = |number| format!("[pytest.CT-{number}]\npath = 'tests/test_it.py'\nenv = {{ N = '{number}' }}\n");
    project.registry(&(1..=6).map(target).collect::<String>());
    project.tests(NOTES_ITS_PID);
    let mut host = project.serve();
    for number in 1..=6 {
        host.run(&format!("CT-{number}"));
    }
    for name in ["CT-5", "CT-6"] {
        let standbys = paused(&host);
        assert!(standbys.len() <= 3, "{standbys:?}");
        host.run(name);
        assert!(standbys.contains(&project.pid("runner.pid")), "{name}");
    }
}

#[test]
fn a_standby_that_died_is_not_missed() {
    let project = Project::new();
    project.tests(NOTES_ITS_PID);
    let (mut host, standbys) = warmed(&project);
    standbys.iter().copied().for_each(kill);
    standbys.into_iter().for_each(wait_until_dead);
    assert_verdict(&host.run("CT-1"), "PASS", "passed");
}

#[test]
fn it_goes_with_the_server_or_when_idle() {
    let project = Project::new();
    project.tests(NOTES_ITS_PID);
    let (mut host, _) = warmed(&project);
    let helpers = descendants(host.pid());
    host.kill();
    helpers.into_iter().for_each(wait_until_dead);

    project.registry("standby_idle_seconds = 10\n[pytest.CT-1]\npath = 'tests/test_it.py'");
    let mut host = project.serve();
    host.run("CT-1");
    eventually("a standby starts", || !idle_pytests(&host).is_empty());
    eventually("the standby goes", || idle_pytests(&host).is_empty());
}

#[test]
fn it_can_be_turned_off() {
    let project = noting_starts();
    project.registry("standby = false\n[pytest.CT-1]\npath = 'tests/test_it.py'");
    let mut host = project.serve();
    let runs = json!([host.run("CT-1"), host.run("CT-1")]);
    let starts = project.read("../starts");
    let started_for: Vec<_> = starts.lines().filter_map(|line| line.split(' ').nth(1)).collect();
    assert_eq!(started_for, each(&runs, "execution_id"));
}

#[test]
fn an_edit_to_a_file_of_arguments_counts() {
    let project = Project::new();
    project.write("pytest.ini", "[pytest]\naddopts = @options.txt");
    project.write("options.txt", "-q");
    project.tests("import warnings\ndef test_it(): warnings.warn('old')");
    let (mut host, _) = warmed(&project);
    project.write("options.txt", "-o\nfilterwarnings=error");
    assert_verdict(&host.run("CT-1"), "FAIL", "failed");
}

#[test]
fn a_projects_sitecustomize_runs_only_with_a_run() {
    let project = Project::new();
    project.registry("env = { PYTHONPATH = 'src' }\n[pytest.CT-1]\npath = 'tests'");
    project.write("src/sitecustomize.py", "import os; print(os.getenv('TEST_ID'), file=open('starts', 'a'))");
    project.tests("def test_it(): pass");
    let mut host = project.serve();
    assert_eq!([counts(&host.run("CT-1")), counts(&host.run("CT-1"))], ["1 passed"; 2]);
    assert_eq!(project.read("starts"), "CT-1\nCT-1\n");
}
