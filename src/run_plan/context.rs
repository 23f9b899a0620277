//! Where, and with what, a target's commands run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::environment::{self, Variables};
use super::interpreter;
use crate::record::Mode;
use crate::registry::{Registry, Target, paths};

const PYTHON: &str = "{python}";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Context {
    pub root: PathBuf,
    /// Or why there is none, which matters only to a command that needs it.
    pub python: Result<PathBuf, String>,
    pub env: Variables,
}

impl Context {
    pub fn new(registry: &Registry, target: Option<Target>, mode: Mode) -> Self {
        let (project, table) = (&registry.file.project, target.map(|target| target.table));
        let configured = table.and_then(|table| table.python.as_deref()).or(project.python.as_deref());
        let python = interpreter::find(&registry.root, configured);
        let patterns = project.pass_env.iter().chain(table.into_iter().flat_map(|table| &table.pass_env));
        let declared = declared(registry, target, mode);
        let env = environment::build(patterns, declared, python.as_deref().ok().and_then(interpreter::virtualenv_of));
        Self { root: registry.root.clone(), python, env }
    }

    /// Goes back to the values that a run had, except where the registry now sets one.
    pub fn restore(&mut self, mut earlier: Variables, now: Option<(&Registry, Option<Target>)>) {
        for (name, _) in now.into_iter().flat_map(|(registry, target)| declared(registry, target, Mode::Hil)) {
            earlier.remove(&environment::canonical(name));
        }
        self.env.extend(earlier);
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

    /// A command for an `argv` that has been resolved.
    pub fn command(&self, argv: &[String]) -> std::process::Command {
        let mut command = std::process::Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(&self.root).env_clear().envs(&self.env);
        command
    }
}

fn declared<'a>(
    registry: &'a Registry,
    target: Option<Target<'a>>,
    mode: Mode,
) -> impl Iterator<Item = (&'a String, &'a String)> {
    let for_mode = target.and_then(|target| target.mode_table(mode)).map(|table| &table.env);
    [Some(&registry.file.project.env), target.map(|target| &target.table.env), for_mode].into_iter().flatten().flatten()
}
