//! Ways in which a Python run could pass with less than it claims, or reach hardware behind a closed gate.

use crate::common::*;

const TARGET: &str = "[pytest.CT-1]\npath = 'tests'\nfixture_modes = ['hil']\n";
const RUNNERS: [&str; 2] = ["pytest", "unittest"];

fn bench() -> Project {
    let project = Project::with_python(plain_python()).allow_hil();
    project.registry(TARGET);
    project
}

fn run(project: &Project) -> Value {
    project.json(&["run", "CT-1"])
}

fn unittest_class(body: &str) -> String {
    format!("import unittest\nclass TestIt(unittest.TestCase):\n    def test_it(self): {body}")
}

#[test]
fn a_mode_option_that_lacks_the_mode_stops_the_run_until_args_give_it() {
    for conftest in ["tests/board/conftest.py", "conftest.py"] {
        let project = bench();
        project.write("tests/board/test_it.py", "def test_it(request): open(request.config.option.fixture_mode, 'w')");
        let option = "parser.addoption('--fixture-mode', choices=['mock', 'real'], default='mock')";
        project.write(conftest, &format!("def pytest_addoption(parser): {option}"));
        let refused = run(&project);
        assert_verdict(&refused, "ERROR", "collection_error");
        assert_contains(&refused, "does not take 'hil', only mock, real");
        assert!(!project.has("mock"));
        if conftest == "conftest.py" {
            project.registry(&format!("{TARGET}args = ['--fixture-mode', 'real']"));
            assert_verdict(&run(&project), "PASS", "passed");
            assert!(project.has("real"));
        }
    }
}

#[test]
fn addopts_do_not_resume_from_an_earlier_run() {
    for option in ["--lf", "--sw"] {
        let project = bench();
        project.write("pytest.ini", &format!("[pytest]\naddopts = {option}"));
        project.write("tests/test_a.py", "import os\ndef test_a(): assert not os.path.exists('fix')");
        project.tests("def test_it(): assert os.path.exists('fix')");
        assert_eq!(counts(&run(&project)), "1 passed, 1 failed");
        project.write("fix", "");
        assert_eq!(counts(&run(&project)), "1 passed, 1 failed", "{option}");
    }
}

#[test]
fn test_files_that_addopts_ignore_make_a_hil_run_incomplete() {
    let project = bench();
    project.tests("def test_it(): pass");
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--fixture-mode', required=True)");
    for file in ["tests/slow/test_soak.py", "tests/data/table.py", "other/test_other.py"] {
        project.write(file, "def test_more(): pass");
    }
    for (addopts, args, outcome) in [
        ("--ignore=tests/slow", "", "incomplete"),
        ("--ignore-glob=*soak.py", "", "incomplete"),
        ("--ignore=tests/data --ignore=other", "", "passed"),
        ("--ignore=tests/slow", "'--ignore-glob=*soak.py'", "passed"),
    ] {
        project.write("pytest.ini", &format!("[pytest]\naddopts = {addopts}"));
        project.registry(&format!("{TARGET}args = [{args}]"));
        assert_eq!(run(&project)["outcome"], outcome, "{addopts} {args}");
    }
}

#[test]
fn unittest_finds_packages_of_any_name_and_obeys_their_load_tests() {
    let project = bench();
    project.registry("[unittest.CT-1]\npath = 'tests'\nrunner = 'unittest'");
    project.write("tests/__init__.py", "");
    project.write("tests/build/__init__.py", "");
    project.write("tests/build/test_b.py", &format!("from .. import build\n{}", unittest_class("assert 0")));
    project.write("tests/dist/test_copy.py", &unittest_class("assert 0"));
    project.tests(&unittest_class("pass"));
    assert_eq!(counts(&run(&project)), "1 passed, 1 failed");

    project.write(
        "tests/__init__.py",
        "
        import os, unittest
        def load_tests(loader, tests, pattern):
            tests.addTests(loader.discover(os.path.dirname(__file__), pattern))
            tests.addTest(unittest.FunctionTestCase(lambda: 1 / 0))
            return tests",
    );
    let loaded = run(&project);
    assert_eq!(counts(&loaded), "1 passed, 2 failed");
    assert!(each(&loaded["failures"], "id").contains(&"tests/build/test_b.py::TestIt::test_it"));
    project.tests("import no_such_driver");
    assert_verdict(&run(&project), "ERROR", "collection_error");
}

#[test]
fn the_gate_holds_for_inherited_and_imported_cases() {
    for runner in RUNNERS {
        let project = bench();
        project.registry(&format!(
            "[pytest.HW]\npath = 'tests/test_hw.py::TestIt'\nfixture_modes = ['hil']\n\
             [unittest.CT-1]\npath = 'tests/test_it.py'\nrunner = '{runner}'"
        ));
        project.write("tests/test_hw.py", &unittest_class("open('touched', 'w')"));
        project.tests(
            "
            import unittest
            from test_hw import TestIt
            class TestChild(TestIt): pass
            class TestOwn(TestIt):
                def test_it(self): pass
            @pytest.mark.hil
            class Base(unittest.TestCase): pass
            @pytest.mark.slow
            class TestMarked(Base):
                def test_it(self): open('touched', 'w')",
        );
        assert_eq!(counts(&run(&project)), "1 passed, 3 skipped", "{runner}");
        assert!(!project.has("touched"));
    }
}

#[test]
fn the_gate_comes_before_the_projects_hooks_and_still_closes_fixtures() {
    let project = bench();
    project.registry("[pytest.CT-1]\npath = 'tests'");
    project.write(
        "tests/conftest.py",
        "
        import pytest
        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_setup(item):
            if item.get_closest_marker('hil'): open('touched', 'w')
        def pytest_runtest_teardown(item): pytest_runtest_setup(item)",
    );
    project.tests(
        "
        @pytest.fixture(scope='module')
        def port():
            yield
            Path('closed').touch()
        def test_mock(port): pass
        @pytest.mark.hil
        def test_board(port): pass",
    );
    project.write("tests/test_later.py", "import os\ndef test_later(): assert os.path.exists('closed')");
    assert_eq!(counts(&run(&project)), "2 passed, 1 skipped");
    assert!(!project.has("touched"));
}

#[test]
fn skipped_subtests_keep_a_hil_run_from_passing() {
    let with_fixture = "
        def test_it(subtests):
            for rail in range(3):
                with subtests.test(rail=rail):
                    if rail < SKIPPED: pytest.skip('no probe')";
    let with_unittest = "
        import unittest
        class TestIt(unittest.TestCase):
            def test_it(self):
                for rail in range(3):
                    with self.subTest(rail=rail):
                        if rail < SKIPPED: self.skipTest('no probe')";
    for (runner, source) in [("pytest", with_fixture), ("pytest", with_unittest), ("unittest", with_unittest)] {
        let project = bench();
        project.registry(&format!("{TARGET}runner = '{runner}'"));
        for (skipped, outcome) in [("0", "passed"), ("1", "incomplete"), ("3", "all_skipped")] {
            project.tests(&source.replace("SKIPPED", skipped));
            assert_eq!(run(&project)["outcome"], outcome, "{runner} {source}");
        }
    }
}

#[cfg(target_os = "linux")]
mod processes {
    use super::*;
    use crate::standby::paused;

    fn with_plugin(source: &str) -> Project {
        let project = Project::with_python(python());
        project.write("vendor/site-packages/plug.py", &format!("import os, pathlib\n{source}"));
        project.registry(
            "[pytest.CT-1]\npath = 'tests'\nargs = ['-p', 'plug']\nenv = { PYTHONPATH = 'vendor/site-packages' }",
        );
        project
    }

    #[test]
    fn a_plugin_sees_the_projects_files_as_they_are_now() {
        let project = with_plugin(
            "COPY = dict(os.environ)\nBOARD = os.path.exists('board.cfg') and pathlib.Path('board.cfg').read_text()",
        );
        let source = "import plug\ndef test_it(): Path('seen').write_text(f'{plug.BOARD} {os.getpid()}')";
        project.tests(source);
        let mut host = project.serve();
        host.run("CT-1");
        let mut after = |change: &dyn Fn()| {
            let standbys = paused(&host);
            change();
            host.run("CT-1");
            let seen = project.read("seen");
            let (board, pid) = seen.split_once(' ').unwrap();
            (board.trim().to_owned(), standbys.contains(&pid.parse().unwrap()))
        };
        assert_eq!(after(&|| project.write("board.cfg", "a")).0, "a");
        assert_eq!(after(&|| project.write("board.cfg", "b")).0, "b");
        assert_eq!(after(&|| project.tests(source)), ("b".into(), true));
        assert_eq!(after(&|| project.remove("board.cfg")).0, "False");
    }

    #[test]
    fn a_plugin_sees_the_variables_of_its_own_run() {
        let project = with_plugin("ID = os.getenv('TEST_EXECUTION_ID')");
        project.tests("import plug\ndef test_it(): assert plug.ID == os.environ['TEST_EXECUTION_ID']");
        let mut host = project.serve();
        for _ in 0..2 {
            assert_verdict(&host.run("CT-1"), "PASS", "passed");
        }
    }

    #[test]
    fn a_module_beside_the_tests_wins_over_one_that_the_standby_loaded() {
        for path in ["tests", "tests/unit/test_it.py"] {
            let project = bench();
            project.registry(&format!("[pytest.CT-1]\npath = '{path}'"));
            project.write("tests/unit/test_it.py", "import getpass\ndef test_it(): assert getpass.IS_STUB");
            let mut host = project.serve();
            assert_verdict(&host.run("CT-1"), "FAIL", "failed");
            paused(&host);
            project.write("tests/unit/getpass.py", "IS_STUB = True");
            assert_verdict(&host.run("CT-1"), "PASS", "passed");
        }
    }

    #[test]
    fn a_runner_that_lost_its_supervisor_ends_its_children_after_teardown() {
        let project = bench();
        project.registry("[pytest.CT-1]\npath = 'tests'");
        project.tests(
            "
            def test_it(request):
                request.addfinalizer(Path('torn down').touch)
                Path('supervisor.pid').write_text(str(os.getppid()))
                Path('child.pid').write_text(str(subprocess.Popen(['/bin/sleep', '120'], env={}).pid))
                time.sleep(120)",
        );
        let mut host = project.serve();
        host.launch("CT-1");
        let child = project.pid("child.pid");
        kill(project.pid("supervisor.pid"));
        wait_until_dead(child);
        assert!(project.has("torn down"));
    }
}
