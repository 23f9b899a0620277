//! uv, Poetry, conda and pip, which install only from the wheels that scripts/test has downloaded.

use crate::common::*;

/// A project that names no interpreter, on a machine with a home of its own.
fn project(pyproject: &str) -> Project {
    let project = Project::new();
    let (home, wheels) = (project.root.with_file_name("home"), tools().join("wheels"));
    std::fs::create_dir(&home).unwrap();
    project.write("test_envs.toml", "version = 1\n[unittest.t]\npath = 'tests'");
    project.write("pyproject.toml", pyproject);
    project.write("uv.toml", &format!("no-index = true\nfind-links = [{}]", json!(wheels)));
    project.env("HOME", home).env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", wheels).env("PIP_NO_COMPILE", "0")
}

#[track_caller]
fn tool(project: &Project, words: &[&str]) -> String {
    Output::of(project.program(words[0]).args(&words[1..])).expect(0).stdout.trim().to_owned()
}

/// The interpreter's folder and the variables that activation sets.
const REPORT: &str = "import os, shutil, sys; \
    seen = repr([sys.prefix, shutil.which('python'), *map(os.getenv, 'VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV SDK PORT'.split())])";

#[track_caller]
fn assert_runs_as(project: &Project, host: &mut Host, prefix: &[&str]) {
    let source = "class It(unittest.TestCase):\n    def test_it(self): Path('seen').write_text(seen)";
    project.write("tests/test_it.py", &format!("import unittest; from pathlib import Path; {REPORT}\n{source}"));
    let run = host.call("run_test_unittest", json!({"scope": "t"}));
    assert_eq!((verdict(&run), &run["warnings"]), (("PASS", "passed"), &json!([])), "{run:#}");
    assert_eq!(
        project.read("seen"),
        tool(project, &[prefix, &["python", "-c", &format!("{REPORT}; print(seen)")]].concat())
    );
}

#[test]
fn poetry_s_virtualenv_is_used_and_never_hidden() {
    let project = super::with_extras_on_path(project("[tool.poetry]\npackage-mode = false"));
    project.cli(&["setup"]).expect(0);
    assert!(!project.has(".venv"));
    assert_runs_as(&project, &mut project.serve(), &["poetry", "run"]);

    project.write("test_envs.toml", "version = 1\n[project]\npython = '.venv'");
    assert_contains(project.cli(&["setup"]).expect(2).stderr, "would hide Poetry's virtualenv");
    assert!(!project.has(".venv"));
}

#[test]
fn a_member_of_a_uv_workspace_uses_the_workspace_s_environment() {
    let workspace = project("[tool.uv.workspace]\nmembers = ['boards/*']");
    let mut project = super::with_extras_on_path(workspace);
    project.root = project.path("boards/a");
    project.write("pyproject.toml", "[project]\nname = 'a'\nversion = '1'\n[dependency-groups]\ndev = ['setuptools']");
    project.write("test_envs.toml", "version = 1\n[unittest.t]\npath = 'tests'");
    project.cli(&["setup"]).expect(0);
    assert!(!project.has(".venv"));
    assert_runs_as(&project, &mut project.serve(), &["uv", "run"]);
}

#[test]
fn uv_installs_the_extra_for_tests_and_keeps_a_virtualenv_with_another_python() {
    let declared = "[project]\nname = 'a'\nversion = '1'\noptional-dependencies.test = ['setuptools']\n[tool.uv]";
    let project = super::with_extras_on_path(project(declared));
    tool(&project, &["uv", "venv"]);
    project.write(".venv/mine", "");
    project.write(".python-version", "3.8");
    project.cli(&["setup"]).expect(0);
    assert!(project.has(".venv/mine"));
    assert_contains(tool(&project, &["uv", "pip", "list"]), "setuptools");
}

#[test]
fn without_such_a_tool_setup_installs_the_project_and_its_test_dependencies() {
    let project = super::with_extras_on_path(project(
        "
        [project]
        name = 'boardlib'
        version = '1'
        [dependency-groups]
        test = [{ include-group = 'build' }]
        build = ['BoardLib[tools]', 'boardlib[never]; os_name == \"other\"']
        docs = ['not-there']
        [project.optional-dependencies]
        tools = ['setuptools']
        never = ['not-there']",
    ));
    project.write("src/boardlib/__init__.py", "");
    project.tests("def test_it(): import setuptools, boardlib");
    let registry = project.read("test_envs.toml");
    project.write("test_envs.toml", &format!("{registry}\n[project]\ninstall_project = false"));
    assert_contains(&project.json(&["run", "t", "--setup"])["failures"], "No module named 'boardlib'");
    project.write("test_envs.toml", &registry);
    assert_verdict(&project.json(&["run", "t", "--setup"]), "PASS", "passed");
}

#[test]
fn a_conda_environment_is_activated_as_micromamba_does_and_left_as_it_is() {
    let project = project("");
    let mamba = project.root.with_file_name("mamba");
    let project = project.env("MAMBA_ROOT_PREFIX", &mamba);
    project.write("test_envs.toml", "version = 1\n[unittest.t]\npath = 'tests'\nrunner = 'unittest'");
    project.write("environment.yml", "name: bench  # ours\r\ndependencies:\r\n  - python\r\n");
    assert_contains(project.cli(&["setup"]).expect(2).stderr, "conda env create");

    tool(&project, &["micromamba", "create", "--yes", "--offline", "--name", "bench"]);
    let prefix = mamba.join("envs/bench");
    let inside = |path: &str| prefix.join(path).to_string_lossy().into_owned();
    project.write(&inside("etc/conda/activate.d/sdk.sh"), "echo x >> activations; export SDK=$CONDA_PREFIX/sdk");
    project.write(&inside("conda-meta/state"), r#"{"env_vars": {"PORT": "COM3"}}"#);
    std::fs::create_dir_all(prefix.join("bin")).unwrap();
    std::os::unix::fs::symlink(plain_python().canonicalize().unwrap(), prefix.join("bin/python")).unwrap();

    let mut host = project.serve();
    assert_runs_as(&project, &mut host, &["micromamba", "run", "--name", "bench"]);
    let activations = project.read("activations");
    assert_verdict(&host.call("run_test_unittest", json!({"scope": "t"})), "PASS", "passed");
    assert_eq!(project.read("activations"), activations);
    assert_contains(project.cli(&["setup"]).expect(2).stderr, "conda install");
    assert!(!project.has(".venv"));
}
