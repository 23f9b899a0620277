//! What each operating system does in its own way. These tests need only Python and pytest, and run everywhere.

mod common;
#[path = "platform/equipment.rs"]
mod equipment;

use common::*;

/// A case that starts a child, which starts a grandchild and exits. The case then waits for the file `go`.
const LEAVES_A_GRANDCHILD: &str = "
    ORPHANER = '''
    import subprocess, sys
    flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.DETACHED_PROCESS if sys.platform == 'win32' else 0
    sleeper = [sys.executable, '-c', 'import time; time.sleep(300)']
    child = subprocess.Popen(sleeper, creationflags=flags, start_new_session=sys.platform == 'linux')
    open('grandchild.pid', 'w').write(str(child.pid))
    '''
    @pytest.fixture
    def supply():
        yield
        Path('torn down').touch()
    def test_it(supply):
        subprocess.run([sys.executable, '-c', ORPHANER], check=True)
        Path('runner.pid').write_text(str(os.getpid()))
        while not Path('go').exists(): time.sleep(0.05)";

const BENCH: &str = r#"
    [equipment.psu]
    safe_state = ['{python}', '-c', 'open("off", "w").close()']
    [pytest.CT-1]
    path = 'tests\test_it.py'
    fixture_modes = ['hil']
    equipment = ['psu']"#;

fn bench(project: Project) -> Project {
    project.registry(BENCH);
    project.tests(LEAVES_A_GRANDCHILD);
    project.allow_hil()
}

#[track_caller]
fn assert_left_safe(project: &Project) {
    assert!(project.has("torn down") && project.has("off"));
    assert!(!alive(project.pid("runner.pid")) && !alive(project.pid("grandchild.pid")));
}

#[test]
fn a_pytest_run_goes_from_the_tool_call_to_the_report() {
    let project = Project::new();
    project.tests(
        "
        def test_ripple(ct_result): ct_result.measure('ripple', 4.5, unit='µV', max=10)
        def test_fails():
            print('Grüße 台')
            assert 1 == 2",
    );
    let run = project.serve().run("CT-1");
    assert_eq!(counts(&run), "1 passed, 1 failed", "{run:#}");
    assert_eq!(run["failures"][0]["location"], "tests/test_it.py:5");
    assert_eq!(project.result(&run)["cases"][0]["measurements"][0]["unit"], "µV");
    assert_contains(project.log(&run), "Grüße 台");
    assert_contains(project.read(text(&run["reports"]["markdown"])), "FAIL");
    assert_lacks(&run["result_path"], "\\");
}

#[test]
fn a_timeout_runs_teardown_and_kills_the_grandchild() {
    let project = bench(Project::new());
    let run = project.serve().call("run_test_pytest", json!({"test_id": "CT-1", "timeout_seconds": 10}));
    assert_verdict(&run, "ERROR", "timeout");
    assert_left_safe(&project);
}

#[test]
fn a_passing_run_leaves_no_grandchild() {
    let project = bench(Project::new());
    project.write("go", "");
    let run = project.cli(&["run", "CT-1", "--json"]).expect(0).json();
    assert_left_safe(&project);
    assert_contains(&run["warnings"], &project.pid("grandchild.pid").to_string());
}

#[test]
fn a_killed_server_leaves_the_bench_safe_and_a_result() {
    let project = bench(Project::new());
    let mut host = project.serve();
    let run = host.launch("CT-1");
    project.pid("runner.pid");
    assert!(alive(project.pid("grandchild.pid")));
    host.kill();
    assert_verdict(&project.serve().wait(&run), "ERROR", "interrupted");
    assert_left_safe(&project);
}

#[test]
fn equipment_is_locked_across_projects_until_its_run_is_cancelled() {
    let first = bench(Project::new());
    let second = bench(first.neighbour("second"));
    second.write("go", "");
    let (mut holder, mut waiter) = (first.serve(), second.serve());
    let holding = holder.launch("CT-1");
    first.pid("runner.pid");
    assert_eq!(second.json(&["equipment"])["equipment"][0]["state"], "busy");
    let waiting = waiter.launch("CT-1");
    wait_until_blocked(&mut waiter, &waiting, "psu");
    assert_verdict(&holder.cancel(&holding), "ERROR", "cancelled");
    assert_left_safe(&first);
    assert_verdict(&waiter.wait(&waiting), "PASS", "passed");
}

#[test]
fn a_script_is_a_program_and_its_arguments_arrive_whole() {
    let project = Project::new();
    project.write(
        "write.py",
        "import sys\nopen(sys.argv[1], 'w').write('<testsuite><testcase name=\"%s\"/></testsuite>' % sys.argv[2])",
    );
    #[cfg(windows)]
    project.write("tools/run tests.cmd", "@%1 write.py %2 %3\r\n");
    #[cfg(unix)]
    {
        project.write("tools/run tests", "#!/bin/sh\nexec \"$1\" write.py \"$2\" \"$3\"\n");
        Output::of(project.program("chmod").args(["+x", "tools/run tests"])).expect(0);
    }
    project.registry("[unittest.script]\ncommand = ['tools/run tests', '{python}', '{junit}', 'two words']");
    let run = project.cli(&["run", "script", "--json"]).expect(0).json();
    assert_contains(&project.result(&run)["cases"][0]["id"], "two words");
}

#[test]
fn a_repeat_run_gets_a_pytest_that_was_started_before_it_was_asked_for() {
    let project = Project::new();
    let with_plugin =
        "args = ['-p', 'herald']\nenv = { PYTHONPATH = 'lib/site-packages', PYTHONDONTWRITEBYTECODE = '1' }";
    project.registry(&format!("[pytest.CT-1]\npath = 'tests/test_it.py'\n{with_plugin}"));
    // A standby loads installed plugins. This one leaves a folder, since a standby watches the files that it opens.
    project.write("lib/site-packages/herald.py", "import os\nos.mkdir(f'../started/{os.getpid()}')");
    project.tests("def test_it(): Path('runner.pid').write_text(str(os.getpid()))");
    std::fs::create_dir(project.path("../started")).unwrap();
    let mut host = project.serve();
    assert_verdict(&host.run("CT-1"), "PASS", "passed");
    let first = project.pid("runner.pid");
    let standby = || {
        let names = std::fs::read_dir(project.path("../started")).unwrap().map(|entry| entry.unwrap().file_name());
        names.filter_map(|name| name.to_str()?.parse::<u32>().ok()).find(|pid| *pid != first)
    };
    eventually("a second pytest has started", || standby().is_some());
    let standby = standby();
    assert_verdict(&host.run("CT-1"), "PASS", "passed");
    assert_eq!(Some(project.pid("runner.pid")), standby);
}

#[test]
fn the_projects_own_virtualenv_is_found_and_activated() {
    let project = Project::new();
    project.write("test_envs.toml", "version = 1\n[pytest.CT-1]\npath = 'tests/test_it.py'");
    project.virtualenv(".venv");
    project.tests(
        "
        import shutil
        def test_it():
            assert Path(sys.prefix).samefile('.venv')
            assert Path(shutil.which('python')).parents[1].samefile('.venv')",
    );
    let run = project.serve().run("CT-1");
    assert_verdict(&run, "PASS", "passed");
    assert_eq!(run["warnings"], json!([]));
}

#[test]
fn a_case_that_cannot_be_interrupted_is_killed_and_the_bench_is_still_made_safe() {
    let project = bench(Project::new());
    project.registry(&format!("{BENCH}\n    grace_seconds = 1"));
    let stubborn = "while True:\n            try: time.sleep(300)\n            except BaseException: pass";
    project.tests(&LEAVES_A_GRANDCHILD.replace("while not Path('go').exists(): time.sleep(0.05)", stubborn));
    let mut host = project.serve();
    let run = host.launch("CT-1");
    let runner = project.pid("runner.pid");
    assert_verdict(&host.cancel(&run), "ERROR", "cancelled");
    assert!(project.has("off") && !alive(runner) && !alive(project.pid("grandchild.pid")));
}

#[test]
fn wildcards_match_below_a_root_of_any_spelling() {
    use test_envs::registry::paths;
    let project = Project::new().neighbour("[odd] name");
    for name in ["Out/a.XML", "Out/deep/b.xml", "Out/c.txt"] {
        project.write(name, "");
    }
    // Like the `\\?\UNC\` of a mapped drive, this prefix names no drive letter. It needs no file server.
    let plain = project.root.to_str().unwrap();
    let root = std::path::PathBuf::from(match std::env::var("WINEPREFIX") {
        _ if cfg!(unix) => plain.to_owned(),
        Ok(_) if plain.starts_with("Z:") => format!(r"\\?\unix{}", &plain[2..]),
        Ok(wine) => format!(r"\\?\unix{}\drive_c{}", wine.replace('/', r"\"), &plain[2..]),
        Err(_) => format!(r"\\?\GLOBALROOT\??\{plain}"),
    });
    assert!(root.is_dir(), "{}", root.display());
    let found = |pattern: &str| -> Vec<_> {
        let files = paths::matching(&root, pattern).into_iter();
        files.map(|file| paths::inside(&root, file.to_str().unwrap()).unwrap().to_lowercase()).collect()
    };
    assert_eq!(found(r"out\**\*.xml"), ["out/a.xml", "out/deep/b.xml"]);
    assert_eq!(found("./*/?.txt"), ["out/c.txt"]);
    assert_eq!(paths::matching(&root, &format!("{}/*/*.txt", project.root.with_file_name("*name").display())).len(), 1);
}

#[test]
fn the_stores_stub_is_not_taken_for_python() {
    let project = Project::new();
    project.tests("def test_it(): pass");
    let names = if cfg!(windows) { ["python.exe", "python3.exe"] } else { ["python", "python3"] };
    project.write("WindowsApps/readme", "");
    for name in names {
        std::fs::copy(binary(), project.path("WindowsApps").join(name)).unwrap();
    }
    let folders = [project.path("WindowsApps"), plain_python().parent().unwrap().to_owned()];
    let project = project.env("PATH", std::env::join_paths(folders).unwrap());
    for setting in ["", "python = 'python'"] {
        project.write("test_envs.toml", &format!("version = 1\n[project]\n{setting}\n[pytest.CT-1]\npath = 'tests'"));
        assert_verdict(&project.json(&["run", "CT-1"]), "PASS", "passed");
    }
}
