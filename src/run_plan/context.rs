//! Where, and with what, a target's commands run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::environment::{self, Variables};
use super::python_env::activation;
use super::{expansion, interpreter};
use crate::record::Mode;
use crate::registry::{Registry, Target, paths};

const PYTHON: &str = "{python}";
/// On Windows a pipe would get the ANSI code page, in which `print` can fail.
const AS_ON_A_TERMINAL: &[(&str, &str)] = match cfg!(windows) {
    true => &[("PYTHONUNBUFFERED", "1"), ("PYTHONIOENCODING", "utf-8")],
    false => &[("PYTHONUNBUFFERED", "1")],
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub root: PathBuf,
    /// Or why there is none, which matters only to a command that needs it.
    pub python: Result<PathBuf, String>,
    pub env: Variables,
    /// Where `env` is not what the registry or the Python environment asks for.
    pub warnings: Vec<String>,
}

impl Context {
    /// This runs a conda environment's activation scripts, so it is not for a tool that only reads.
    pub fn new(registry: &Registry, target: Option<Target>, mode: Mode) -> Self {
        Self::made_from(inherited(registry, target, mode), registry, target, mode)
    }

    pub(super) fn made_from(mut env: Variables, registry: &Registry, target: Option<Target>, mode: Mode) -> Self {
        let table = target.map(|target| target.table);
        let python = interpreter::find(&registry.root, registry.python_of(target));
        let mut warnings = Vec::new();
        if let Ok(python) = &python {
            let is_sandboxed = mode == Mode::Mock && table.is_some_and(|table| table.sandbox);
            warnings.extend(activation::activate(python, is_sandboxed, &mut env).err());
        }
        declared(registry, target, mode).for_each(|table| expansion::apply(table, &mut env, &mut warnings));
        if let Some(python) = python.as_ref().ok().filter(|python| !activation::is_on_path(python, &env)) {
            activation::put_on_path(python, &mut env);
        }
        Self { root: registry.root.clone(), python, env, warnings }
    }

    /// For a project whose registry is gone.
    pub fn without_registry(root: PathBuf, python: Result<PathBuf, String>) -> Self {
        Self { root, python, env: environment::passed([]), warnings: Vec::new() }
    }

    /// `argv` with `{python}` filled in and the program's full path, or why it cannot run.
    pub fn resolve(&self, argv: &[String]) -> Result<Vec<String>, String> {
        let fill = |word: &String| match &self.python {
            _ if !word.contains(PYTHON) => Ok(word.clone()),
            Ok(python) => Ok(word.replace(PYTHON, &python.to_string_lossy())),
            Err(missing) => Err(missing.clone()),
        };
        let mut argv = argv.iter().map(fill).collect::<Result<Vec<_>, _>>()?;
        let program = argv.first_mut().ok_or("The command is empty.")?;
        let written = paths::with_slashes(program);
        let found = which::which_in(&written, self.env.get("PATH"), &self.root)
            .or_else(|_| which::which_in(format!("./{written}"), self.env.get("PATH"), &self.root))
            .map_err(|_| {
                format!(
                    "The program `{program}` is not on PATH or is not executable. \
                     Install it, or give its path in test_envs.toml."
                )
            })?;
        *program = found.to_string_lossy().into_owned();
        Ok(argv)
    }

    /// A command for an `argv` that has been resolved. If it is Python, it prints to our pipe as to a terminal.
    pub fn command(&self, argv: &[String]) -> std::process::Command {
        let mut command = self.runner_command(argv);
        command.envs(AS_ON_A_TERMINAL.iter().copied().filter(|(name, _)| !self.env.contains_key(*name)));
        command
    }

    /// For our Python runner, which sets up its own output. So the programs that tests start see no difference.
    pub fn runner_command(&self, argv: &[String]) -> std::process::Command {
        let mut command = std::process::Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(&self.root).env_clear().envs(&self.env);
        command
    }
}

impl Registry {
    /// The `python` that applies to `target`.
    pub fn python_of<'a>(&'a self, target: Option<Target<'a>>) -> Option<&'a str> {
        target.and_then(|target| target.table.python.as_deref()).or(self.file.project.python.as_deref())
    }

    /// The variables and warnings of each target and mode that has an `env`, without activating anything.
    pub fn declared_variables(&self) -> impl Iterator<Item = (Variables, Vec<String>)> {
        let each = self.targets().flat_map(|target| target.modes().iter().map(move |mode| (Some(target), *mode)));
        let with_own = each.filter(|(target, mode)| declared(self, *target, *mode).skip(1).any(|it| !it.is_empty()));
        let basics = environment::passed(&environment::wanted_by(self));
        with_own.chain([(None, Mode::Mock)]).map(move |(target, mode)| {
            let (mut env, mut warnings) = (basics.clone(), Vec::new());
            for name in ["PWD", "VIRTUAL_ENV", "CONDA_PREFIX"] {
                env.entry(name.into()).or_default();
            }
            declared(self, target, mode).for_each(|table| expansion::apply(table, &mut env, &mut warnings));
            (env, warnings)
        })
    }
}

/// The names and patterns of what a run takes from the server.
pub(super) fn wanted(registry: &Registry, target: Option<Target>, mode: Mode) -> Vec<String> {
    let of_target = target.into_iter().flat_map(|target| &target.table.pass_env);
    let referred = declared(registry, target, mode).flat_map(|table| environment::wanted(&[], table));
    registry.file.project.pass_env.iter().chain(of_target).cloned().chain(referred).collect()
}

pub(super) fn inherited(registry: &Registry, target: Option<Target>, mode: Mode) -> Variables {
    let mut env = environment::passed(&wanted(registry, target, mode));
    env.insert("PWD".into(), registry.root.to_string_lossy().into_owned());
    env
}

/// The `env` tables, each of which overrides those before it.
pub(super) fn declared<'a>(
    registry: &'a Registry,
    target: Option<Target<'a>>,
    mode: Mode,
) -> impl Iterator<Item = &'a Variables> {
    let for_mode = target.and_then(|target| target.mode_table(mode)).map(|table| &table.env);
    [Some(&registry.file.project.env), target.map(|target| &target.table.env), for_mode].into_iter().flatten()
}
