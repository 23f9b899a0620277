//! `fixed` and `new` need an edit that can have reached the run.

use crate::common::*;
use crate::{edit, run};

#[test]
fn edits_that_cannot_reach_the_run_neither_break_nor_fix_it() {
    for has_git in [true, false] {
        let project = Project::with_python(plain_python());
        project.registry("[pytest.CT-1]\npath = 'tests/test_it.py'\nartifacts = ['firmware.elf']");
        project.write("firmware.elf", "one");
        project.write("tests/test_it.py", "import os\ndef test_it(): assert not os.path.exists('reports/unlucky')\n");
        if has_git {
            project.commit();
        }
        run(&project);
        for file in ["README.md", "src/main.c", "tests/test_other.py"] {
            project.write(file, "# one");
        }
        project.write("reports/unlucky", "");
        assert_eq!(run(&project)["failures"][0]["history"], "flaky");

        edit(&project, "tests/test_it.py", "'reports/unlucky')", "\n    \"reports/unlucky\",\n)  # Why?");
        project.remove("reports/unlucky");
        let lucky = project.cli(&["run", "CT-1"]).all();
        assert_contains(&lucky, "Flaky, not fixed");
        assert_contains(&lucky, "`test-envs flaky`");
        assert_lacks(&lucky, "WEAKENED");

        project.write("reports/unlucky", "");
        run(&project);
        project.remove("reports/unlucky");
        project.write("firmware.elf", "two");
        assert_eq!(run(&project)["fixed"], json!(["tests/test_it.py::test_it"]));
    }
}

#[test]
fn a_package_with_its_own_tests_is_subject_and_a_glob_adds_to_the_harness() {
    let project = Project::with_python(plain_python());
    project.registry("[pytest.CT-1]\npath = 'pkg'\nharness = ['limits/*.txt']\nargs = ['--doctest-modules']");
    project.write("pkg/__init__.py", "'''\n>>> VALUE\n2\n'''\nVALUE = 1\n");
    project.write("pkg/test_it.py", "import pkg\ndef test_it(): assert pkg.VALUE == 2\n");
    project.write("limits/a.txt", "1");
    run(&project);
    edit(&project, "pkg/__init__.py", "VALUE = 1", "VALUE = 2");
    project.write("limits/a.txt", "2");
    let green = run(&project);
    assert_eq!((list(&green["fixed"]).len(), &green["harness_changed"]), (2, &json!(["limits/a.txt"])));
    assert_contains(&green["next"], "The harness changed along with the code");
}

#[test]
fn a_result_without_a_record_of_its_harness_raises_no_alarm() {
    let project = Project::with_python(plain_python());
    project.registry("[pytest.CT-1]\npath = 'tests'");
    project.write("tests/test_it.py", "def test_gone(): assert False\ndef test_it(): pass\n");
    let first = run(&project);
    let mut old = project.result(&first);
    old.as_object_mut().unwrap().remove("harness");
    project.write_bytes(text(&first["result_path"]), old.to_string());
    project.write("tests/test_it.py", "def test_it(): pass\n");
    let green = run(&project);
    assert_eq!((&green["weakened"], &green["harness_changed"]), (&Value::Null, &Value::Null));
}

#[test]
fn assertions_are_followed_under_xdist_and_leave_no_trace_for_the_project() {
    let project = Project::with_python(python());
    project.registry("[pytest.CT-1]\npath = 'tests'\nargs = ['-n', '1']");
    project.write(
        "tests/test_it.py",
        "
        import sys
        def test_it(request):
            assert sys.gettrace() is None and sys.getprofile() is None
            assert not request.config.getini('enable_assertion_pass_hook')
            assert [name for name in globals() if name.startswith('@')] == ['@py_builtins', '@pytest_ar']
        ",
    );
    let result = project.result(&run(&project));
    assert_verdict(&result, "PASS", "passed");
    let assertions = list(&result["cases"][0]["asserted"]["assertions"]);
    assert_eq!(assertions.iter().filter(|one| one["unreached"].is_null()).count(), 3);
    // The probes are not in the bytecode that plain pytest finds.
    Output::of(project.program(python()).args(["-m", "pytest", "tests"])).expect(0);
}

#[test]
fn text_that_becomes_bytes_is_an_edit() {
    let project = Project::with_python(plain_python());
    project.registry("[pytest.CT-1]\npath = 'tests'");
    project.write("tests/helpers.py", "REPLY = 'OK'");
    project.write("tests/test_it.py", "import helpers\ndef test_it(): assert helpers.REPLY == b'OK'");
    run(&project);
    project.write("tests/helpers.py", "REPLY = b'OK'");
    assert_contains(&run(&project)["weakened"], "passes after an edit of tests/helpers.py");
}

#[test]
fn a_file_that_the_tests_write_is_no_edit() {
    for file in ["capture.csv", "tests/capture.csv"] {
        let project = Project::with_python(plain_python());
        project.registry("[pytest.CT-1]\npath = 'tests'");
        project.tests(&format!(
            "def test_it():\n    Path('{file}').write_text(str(time.time()))\n    assert not Path('reports/unlucky').exists()"
        ));
        project.commit();
        run(&project);
        project.write("reports/unlucky", "");
        assert_eq!(run(&project)["failures"][0]["history"], "flaky", "{file}");

        project.remove("reports/unlucky");
        let lucky = run(&project);
        assert_eq!((&lucky["fixed"], &lucky["weakened"]), (&json!([]), &Value::Null), "{file}");
    }
}

#[test]
fn a_function_with_an_assertion_runs_where_there_are_no_probes() {
    let project = Project::with_python(plain_python());
    project.registry("[pytest.CT-1]\npath = 'tests'");
    // As joblib and cloudpickle send a function to a worker.
    project.write("worker.py", "import marshal, sys, types\ntypes.FunctionType(marshal.load(sys.stdin.buffer), {})(1)");
    project.tests(
        "
        import marshal
        def test_it():
            def job(limit): assert 0 < limit
            subprocess.run([sys.executable, 'worker.py'], input=marshal.dumps(job.__code__), check=True)",
    );
    assert_verdict(&run(&project), "PASS", "passed");
}

#[test]
fn an_output_that_is_written_again_between_runs_hides_no_fake() {
    let project = Project::with_python(plain_python());
    project.registry("[pytest.CT-1]\npath = 'tests'");
    project.write("board.py", "READY = False");
    project.tests("import board\ndef test_it():\n    Path('out.csv').write_text('1')\n    assert board.READY");
    project.commit();
    (0..2).for_each(|_| drop(run(&project)));
    project.write_bytes("out.csv", "1");
    project.write("tests/conftest.py", "import board\nboard.READY = True");
    assert_contains(&run(&project)["weakened"], "passes after an edit of tests/conftest.py");
}

#[test]
fn a_case_as_deep_as_python_allows_still_runs() {
    let project = Project::with_python(plain_python());
    project.registry("[pytest.CT-1]\npath = 'tests'");
    project.tests(&format!("def test_it():\n    with {}: assert os.sep", ["open(__file__)"; 19].join(", ")));
    assert_verdict(&run(&project), "PASS", "passed");
}
