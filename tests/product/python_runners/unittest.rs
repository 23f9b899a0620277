//! `runner = "unittest"`.

use super::*;

/// A project in which pytest cannot be imported.
fn project(path: &str) -> Project {
    let project = Project::new();
    project.registry(&format!("[pytest.CT-1]\npath = {path}\nrunner = 'unittest'"));
    project.write("pytest.py", "raise ImportError");
    project
}

#[test]
fn each_way_to_end_has_its_status() {
    let project = project("'tests'");
    project.write(
        "tests/test_it.py",
        r#"
        import unittest
        class A(unittest.IsolatedAsyncioTestCase):
            async def test_ok(self): pass
            def test_raises(self): 1 / 0
            @unittest.skip("later")
            def test_skip(self): pass
            @unittest.expectedFailure
            def test_known(self): self.fail()
            @unittest.expectedFailure
            def test_surprise(self): pass
            def test_sub(self):
                for n in (1, 2, 3):
                    with self.subTest(n=n): self.assertNotEqual(n, 2)
        class B(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise OSError("no port")
            def test_1(self): pass
            def test_2(self): pass
        class C(unittest.TestCase):
            def tearDown(self): raise OSError("stuck")
            def test_ok(self): pass
        class D(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise unittest.SkipTest("no board")
            def test_it(self): pass
        "#,
    );
    let run = run(&project);
    let expected = [
        "A::test_known xfailed",
        "A::test_ok passed",
        "A::test_raises failed",
        "A::test_skip skipped",
        "A::test_sub failed",
        "A::test_surprise failed",
        "B::test_1 error",
        "B::test_2 error",
        "C::test_ok error",
        "D::test_it skipped",
    ];
    assert_eq!(outcomes(&project, &run), expected);
    let fault = &case(&project, &run, "test_sub")["faults"][0];
    assert_eq!(
        (text(&fault["message"]), text(&fault["location"])),
        ("(n=2) AssertionError: 2 == 2", "tests/test_it.py:13")
    );
    assert_eq!(counts(&project.json(&["rerun"])), "3 failed, 3 errors");
}

#[test]
fn finds_folders_packages_and_single_cases() {
    let project = project("['tests/a', 'tests/b', 'tests/package/test_same.py::T::test_one']");
    let two =
        "import unittest\nclass T(unittest.TestCase):\n    def test_one(self): pass\n    def test_two(self): pass";
    project.write("tests/a/test_same.py", two);
    project.write("tests/b/deep/test_same.py", &two.replace("pass", "self.fail()"));
    project.write("tests/package/__init__.py", "VALUE = 1");
    project.write("tests/package/test_same.py", &format!("from . import VALUE\n{two}"));
    let run = run(&project);
    assert_eq!(counts(&run), "3 passed, 2 failed");
    assert_eq!(run["failures"][0]["id"], "tests/b/deep/test_same.py::T::test_one");
}

#[test]
fn nothing_found_a_broken_import_and_a_broken_module_teardown_are_errors() {
    let passing = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass\n";
    let sources = [
        (String::new(), "no_tests"),
        (format!("{passing}import no_such_driver"), "collection_error"),
        (format!("{passing}def tearDownModule(): raise OSError"), "errored"),
    ];
    for (source, outcome) in sources {
        let project = project("'tests'");
        project.write("tests/test_it.py", &source);
        assert_verdict(&run(&project), "ERROR", outcome);
    }
}

#[test]
fn a_stop_runs_every_teardown() {
    let project = project("'tests'");
    project.write(
        "tests/test_it.py",
        r#"
        import time, unittest
        def note(step):
            with open("steps", "a") as file: file.write(step + " ")
        def tearDownModule(): note("module")
        class T(unittest.TestCase):
            def setUp(self): self.addCleanup(note, "cleanup")
            def tearDown(self): note("case")
            @classmethod
            def tearDownClass(cls): note("class")
            def test_hang(self):
                for _ in range(3):
                    with self.subTest(): open("hanging", "w").close(); time.sleep(100)
            def test_later(self): pass
        "#,
    );
    let run = cancel_when_hanging(&project);
    assert_eq!(counts(&run), "1 errors, 1 not_run");
    assert_eq!(run["failures"][0]["location"], "tests/test_it.py:12");
    assert_eq!(project.read("steps"), "case cleanup class module ");
}

#[test]
fn a_method_whose_body_never_ran_is_no_pass_under_either_runner() {
    for runner in ["pytest", "unittest"] {
        let project = Project::new();
        project.registry(&format!("{TARGET}runner = '{runner}'"));
        project.tests(
            "
            import unittest
            class Plain(unittest.TestCase):
                async def test_async(self): pass
                def test_yields(self): yield
            class WithLoop(unittest.IsolatedAsyncioTestCase):
                async def test_awaited(self): pass",
        );
        let expected = ["Plain::test_async failed", "Plain::test_yields failed", "WithLoop::test_awaited passed"];
        assert_eq!(outcomes(&project, &run(&project)), expected, "{runner}");
    }
}

#[test]
fn warnings_are_on_as_under_plain_unittest() {
    let project = Project::new();
    project.registry(&format!("{TARGET}runner = 'unittest'"));
    project.tests(
        "
        import unittest, warnings
        class Quiet(unittest.TestCase):
            def test_it(self):
                with warnings.catch_warnings(record=True) as caught: warnings.warn('old', DeprecationWarning)
                self.assertEqual(caught, [])",
    );
    assert_verdict(&run(&project), "FAIL", "failed");
}
