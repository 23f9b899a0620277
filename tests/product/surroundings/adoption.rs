use crate::common::*;

fn unadopted() -> Project {
    let project = Project::new();
    project.remove("test_envs.toml");
    project.tests("def test_it(): pass");
    project
}

#[test]
fn init_asks_for_setup_only_where_it_is_needed_and_a_run_leaves_git_clean() {
    let project = unadopted();
    project.write("reports/README.md", "Ours");
    Output::of(project.program(plain_python()).args(["-m", "venv", "--without-pip", ".venv"])).expect(0);
    assert_contains(project.cli(&["init"]).expect(0).stdout, "`test-envs setup`");
    project.registry("[unittest.tests]\npath = 'tests'");
    assert_lacks(project.cli(&["init"]).expect(0).stdout, "`test-envs setup`");

    project.commit();
    project.write(".gitignore", "__pycache__/\n");
    project.commit();
    assert_eq!(project.git(&["ls-files", "reports"]), "reports/.gitignore\nreports/README.md");
    project.cli(&["run", "--all"]).expect(0);
    assert_eq!(project.git(&["status", "--porcelain"]), "");
}

#[test]
#[cfg(target_os = "linux")]
fn what_only_a_plugin_or_a_conftest_collects_gets_a_scope() {
    let project = Project::with_python(super::extras().join("python"));
    project.registry("[unittest.tests]\npath = 'tests'");
    project.tests("def test_it(): pass");
    project.write("requirements.txt", "pytest-cpp");
    project.write("mkdocs.yaml", "");
    project.write("specs/test_boot.yaml", "");
    project.write("manual/test_sum.txt", ">>> 1 + 1\n2");
    project.write(
        "conftest.py",
        "
        import pytest
        class Spec(pytest.Item):
            def runtest(self): pass
        class Specs(pytest.File):
            def collect(self): yield Spec.from_parent(self, name='spec')
        def pytest_collect_file(parent, file_path):
            if file_path.suffix == '.yaml' and file_path.name.startswith('test'):
                return Specs.from_parent(parent, path=file_path)",
    );
    assert_contains(project.cli(&["check"]).stdout, "Build them");
    project.write("native/test_ring.cpp", "#include <gtest/gtest.h>\nTEST(Ring, Wraps) { FAIL(); }");
    let build = ["native/test_ring.cpp", "-o", "native/test_ring", "-lgtest_main", "-lgtest", "-pthread"];
    Output::of(project.program("g++").args(build)).expect(0);

    assert_contains(project.cli(&["check"]).stdout, "manual/test_sum.txt (and 2 more)");
    assert_eq!(each(&project.json(&["init"])["added"], "name"), ["manual", "native", "specs"]);
    assert_eq!(counts(&project.json(&["run", "all"])), "3 passed, 1 failed");
    assert_contains(Output::of(&mut project.program(super::extras().join("pytest"))).stdout, "1 failed, 3 passed");
}

#[test]
fn preload_is_suggested_for_large_packages_until_it_is_set() {
    let project = unadopted();
    project.write(
        "tests/conftest.py",
        "import os, numpy as np, bench.scope\nimport pandas\ndef later():\n    import sympy",
    );
    project.write("bench/scope.py", "from scipy import signal, fft  # filters");
    project.write("pandas.py", "");
    assert_contains(project.cli(&["init"]).stdout, r#"preload = ["numpy", "scipy.fft", "scipy.signal"]"#);
    assert_contains(project.cli(&["check", "--strict"]).expect(0).stdout, "preload = ");
    project.registry("preload = ['numpy']\n[unittest.tests]\npath = 'tests'");
    assert_lacks(project.cli(&["check"]).stdout, "preload");
}

#[test]
fn check_says_where_a_bare_pytest_would_run_other_files_or_read_other_settings() {
    for (settings, file, said) in [
        ("testpaths = tests smoke.py", "smoke.py", "name smoke.py"),
        ("addopts = -q tests extra/checks.py", "extra/checks.py", "name extra/checks.py"),
        ("addopts = -o python_files=check_*.py", "more/check_a.py", "more/check_a.py"),
        ("xfail_strict = true", "tests/pytest.ini", "from tests/pytest.ini"),
    ] {
        let project = Project::new();
        project.tests("def test_it(): pass");
        project.write("pytest.ini", &format!("[pytest]\n{settings}"));
        project.write(file, if file.ends_with(".py") { "def test_it(): assert False" } else { "[pytest]\nx = 1" });
        assert_contains(&project.json(&["check"])["warnings"], said);
    }
}
