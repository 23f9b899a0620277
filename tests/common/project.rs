//! A project in a temporary folder, and the binary pointed at it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;
use wait_timeout::ChildExt;

use super::{Host, PATIENCE, binary, dedent, eventually, plain_python, text, tools};

/// What the binary inherits from the test's own environment. The gates are not among them.
const INHERITED: &[&str] =
    &["HOME", "TMPDIR", "SystemRoot", "SystemDrive", "ComSpec", "PATHEXT", "TEMP", "TMP", "USERPROFILE", "WINEPREFIX"];

pub struct Project {
    pub root: PathBuf,
    /// Stands for one machine: it holds the projects and their equipment state.
    machine: Arc<TempDir>,
    python: PathBuf,
    variables: BTreeMap<String, OsString>,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// Its registry has one TEST ID, `CT-1`, for the file that `tests` writes.
    pub fn new() -> Self {
        Self::with_python(plain_python())
    }

    pub fn with_python(python: impl Into<PathBuf>) -> Self {
        Self::on(Arc::new(tempfile::tempdir().unwrap()), "Prüfstand 台 1", python.into())
    }

    /// Another project on the same machine, so with the same equipment.
    pub fn neighbour(&self, name: &str) -> Self {
        Self::on(self.machine.clone(), name, self.python.clone())
    }

    fn on(machine: Arc<TempDir>, name: &str, python: PathBuf) -> Self {
        let root = dunce::canonicalize(machine.path()).unwrap().join(name);
        let mut variables: BTreeMap<_, _> =
            INHERITED.iter().filter_map(|name| Some((name.to_string(), env::var_os(name)?))).collect();
        let ours = [super::python().parent().unwrap().to_owned(), tools().join("pandoc/bin")];
        let path = env::var_os("PATH").unwrap_or_default();
        variables.insert("PATH".into(), env::join_paths(ours.into_iter().chain(env::split_paths(&path))).unwrap());
        let project = Self { root, machine, python, variables };
        project.registry("[pytest.CT-1]\npath = 'tests/test_it.py'");
        let (state, scratch) = (project.state_dir(), project.machine.path().join("scratch"));
        let project = project.env("TEST_ENVS_SCRATCH_DIR", scratch);
        project.env("TEST_NAME", "bench_1").env("LANG", "C.UTF-8").env("TEST_ENVS_STATE_DIR", state)
    }

    /// Sets a variable for every later `command`, `cli` and `serve`.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn allow_hil(self) -> Self {
        self.env("PYTEST_HIL_ALLOW", "true")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.root.with_file_name("state")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Writes text without its common indentation.
    pub fn write(&self, name: &str, content: &str) {
        self.write_bytes(name, dedent(content));
    }

    pub fn write_bytes(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Copies a folder's content to `name` in the project.
    pub fn copy(&self, folder: &Path, name: &str) {
        for file in files_under(folder) {
            self.write_bytes(&format!("{name}/{file}"), fs::read(folder.join(&file)).unwrap());
        }
    }

    /// Writes the registry. Keys before the first table belong to `[project]`, which already names the interpreter.
    pub fn registry(&self, rest: &str) {
        let python = toml::Value::from(self.python.to_str().unwrap());
        self.write("test_envs.toml", &format!("version = 1\n[project]\npython = {python}\n{}\n", dedent(rest)));
    }

    /// Writes tests/test_it.py, with `os`, `subprocess`, `sys`, `time`, `pytest` and `Path` imported on line 1.
    pub fn tests(&self, source: &str) {
        let imports = "import os, subprocess, sys, time, pytest; from pathlib import Path";
        self.write("tests/test_it.py", &format!("{imports}\n{}\n", dedent(source)));
    }

    /// Creates a virtualenv that borrows the plain interpreter's pytest, and returns its own folder of packages.
    pub fn virtualenv(&self, name: &str) -> String {
        let create = "
            import pathlib, pytest, sys, venv
            venv.create(sys.argv[1])
            packages = next(pathlib.Path(sys.argv[1]).rglob('site-packages'))
            (packages / 'pytest.pth').write_text(str(pathlib.Path(pytest.__file__).parents[1]))
            print(packages)";
        let created = Output::of(self.program(plain_python()).args(["-c", &dedent(create), name]));
        created.expect(0).stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        match fs::read(self.path(name)) {
            Ok(content) => String::from_utf8_lossy(&content).into_owned(),
            Err(cause) => panic!("cannot read {name}: {cause}"),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn remove(&self, name: &str) {
        let path = self.path(name);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
    }

    /// The files under a folder, sorted, with paths from the project root.
    pub fn files(&self, folder: &str) -> Vec<String> {
        files_under(&self.path(folder)).iter().map(|file| format!("{folder}/{file}")).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, name: &str) {
        eventually(&format!("{name} exists"), || self.has(name));
    }

    /// Waits for a file with a process id in it.
    #[track_caller]
    pub fn pid(&self, name: &str) -> u32 {
        eventually(&format!("{name} holds a pid"), || self.has(name) && !self.read(name).is_empty());
        self.read(name).trim().parse().unwrap()
    }

    /// The result file of a run.
    #[track_caller]
    pub fn result(&self, run: &Value) -> Value {
        serde_json::from_str(&self.read(text(&run["result_path"]))).unwrap()
    }

    #[track_caller]
    pub fn log(&self, run: &Value) -> String {
        self.read(text(&run["reports"]["log"]))
    }

    /// Any program, in the project's folder and environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).env_clear().envs(&self.variables).stdin(Stdio::null());
        command
    }

    /// The binary, ready to be adjusted and given to `Output::of` or `Host::start`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(binary());
        command.args(arguments);
        command
    }

    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    /// What a command prints with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        Output::of(self.command(arguments).arg("--json")).json()
    }

    pub fn serve(&self) -> Host {
        self.serve_with(&[])
    }

    pub fn serve_with(&self, variables: &[(&str, &str)]) -> Host {
        let mut host = Host::start(self.command(&["serve"]).envs(variables.iter().copied()));
        host.initialize();
        host
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let settings = ["user.name=Test", "user.email=test@example.invalid", "commit.gpgsign=false"];
        let mut git = self.program("git");
        git.args(settings.iter().flat_map(|setting| ["-c", setting])).args(arguments);
        Output::of(&mut git).expect(0).stdout.trim().to_owned()
    }

    /// Commits everything, in a new repository on the branch `main` if need be, and returns the commit.
    pub fn commit(&self) -> String {
        if !self.has(".git") {
            self.write(".gitignore", "reports/\n__pycache__/\n.pytest_cache/\n");
            self.git(&["init", "--initial-branch=main"]);
        }
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message=A change"]);
        self.git(&["rev-parse", "HEAD"])
    }
}

impl Output {
    /// Runs a command to its end. Files take the output, so a process that it leaves behind cannot block us.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let spawned = command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap()).spawn();
        let mut child = spawned.unwrap_or_else(|cause| panic!("cannot start {:?}: {cause}", command.get_program()));
        let status = child.wait_timeout(PATIENCE * 2).unwrap();
        let _ = child.kill();
        child.wait().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|mut file| {
            let mut content = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut content)).unwrap();
            String::from_utf8_lossy(&content).into_owned()
        });
        let code = status.and_then(|status| status.code());
        Self {
            code: code.unwrap_or_else(|| panic!("it hung or was killed: {status:?}\n{stdout}{stderr}")),
            stdout,
            stderr,
        }
    }

    /// Checks the exit code.
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.all());
        self
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("not JSON ({cause}):\n{}", self.all()))
    }
}

/// A run may still be tidying up, so files that vanish are passed over.
fn files_under(folder: &Path) -> Vec<String> {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let mut names: Vec<_> =
        files.map(|file| file.path().strip_prefix(folder).unwrap().to_string_lossy().replace('\\', "/")).collect();
    names.sort();
    names
}
