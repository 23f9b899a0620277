//! Gives the variables what `activate` or `conda activate` would give them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};
use std::{env, io};

use serde::Deserialize;

use super::{children, conda, name_of};
use crate::run_plan::environment::{Variables, canonical};
use crate::run_plan::interpreter;
use crate::{files, process};

const CONDA_PROGRAMS: &[&str] = match cfg!(windows) {
    true => &["", r"Library\mingw-w64\bin", r"Library\usr\bin", r"Library\bin", "Scripts", "bin"],
    false => &["bin"],
};
const SCRIPT_ENDING: &str = if cfg!(windows) { ".bat" } else { ".sh" };
const SCRIPT_LIMIT: Duration = Duration::from_secs(60);
const PRINT_VARIABLES: &str = "import json, os; print(json.dumps(dict(os.environ)))";
/// What `conda env config vars unset` leaves in place of a value.
const UNSET: &str = "***unset***";

type Scripts = Vec<(PathBuf, Option<SystemTime>)>;
/// The scripts, the variables that they got, and those that they left. So a server runs them only once.
static EARLIER: Mutex<Vec<(Scripts, Variables, Variables)>> = Mutex::new(Vec::new());

#[derive(Deserialize)]
struct CondaState {
    env_vars: Variables,
}

/// An error says which part was left out.
pub fn activate(python: &Path, is_sandboxed: bool, variables: &mut Variables) -> Result<(), String> {
    put_on_path(python, variables);
    let text = |path: &Path| path.to_string_lossy().into_owned();
    if let Some((folder, _)) = interpreter::virtualenv_of(python) {
        variables.remove("PYTHONHOME");
        variables.insert("VIRTUAL_ENV".into(), text(folder));
        return Ok(());
    }
    let Some(prefix) = conda::prefix_of(python) else { return Ok(()) };
    let name = match prefix.parent() {
        _ if prefix.join("condabin").is_dir() => "base".into(),
        Some(folder) if folder.ends_with("envs") => name_of(prefix).into(),
        _ => text(prefix),
    };
    variables.extend([("CONDA_PREFIX".into(), text(prefix)), ("CONDA_DEFAULT_ENV".into(), name)]);
    let of_packages = children(&prefix.join("etc/conda/env_vars.d"));
    let of_packages = of_packages.iter().filter_map(|file| files::read_json::<Variables>(file).ok());
    let of_user = files::read_json::<CondaState>(&prefix.join("conda-meta/state")).map(|state| state.env_vars);
    let stored: Variables = of_packages.chain(of_user).flatten().collect();
    variables.extend(stored.into_iter().filter(|(_, value)| value != UNSET).map(|(name, it)| (canonical(&name), it)));

    let folder = prefix.join("etc/conda/activate.d");
    let scripts = children(&folder).into_iter().filter(|path| name_of(path).ends_with(SCRIPT_ENDING));
    let scripts: Scripts = scripts.map(|it| (it.clone(), it.metadata().and_then(|it| it.modified()).ok())).collect();
    if scripts.is_empty() {
        return Ok(());
    }
    let left_out = |cause: &dyn std::fmt::Display| {
        format!("The scripts in {} set no variables ({cause}). Set what the tests need in `env`.", folder.display())
    };
    if is_sandboxed {
        return Err(left_out(&"they would run outside the sandbox"));
    }
    let mut earlier = EARLIER.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    if let Some((_, _, after)) = earlier.iter().find(|(ran, before, _)| *ran == scripts && before == variables) {
        variables.clone_from(after);
        return Ok(());
    }
    let after = run_scripts(python, variables).map_err(|cause| left_out(&cause))?;
    earlier.push((scripts, std::mem::replace(variables, after.clone()), after));
    Ok(())
}

/// Puts the environment's programs first on `PATH`.
pub fn put_on_path(python: &Path, variables: &mut Variables) {
    let programs = programs_of(python);
    if programs.is_empty() {
        return;
    }
    let others = variables.get("PATH").into_iter().flat_map(env::split_paths);
    if let Ok(path) = env::join_paths(programs.iter().cloned().chain(others.filter(|it| !programs.contains(it)))) {
        variables.insert("PATH".into(), path.to_string_lossy().into_owned());
    }
}

pub fn is_on_path(python: &Path, variables: &Variables) -> bool {
    let path: Vec<_> = variables.get("PATH").into_iter().flat_map(env::split_paths).collect();
    programs_of(python).iter().all(|folder| path.contains(folder))
}

fn programs_of(python: &Path) -> Vec<PathBuf> {
    match (interpreter::virtualenv_of(python), conda::prefix_of(python)) {
        (Some((_, programs)), _) => vec![programs.to_owned()],
        (None, Some(prefix)) => {
            CONDA_PROGRAMS.iter().map(|folder| prefix.join(folder).components().collect()).collect()
        }
        (None, None) => Vec::new(),
    }
}

fn run_scripts(python: &Path, before: &Variables) -> io::Result<Variables> {
    let scratch = tempfile::tempdir()?;
    let mut shell = if cfg!(windows) {
        let batch = scratch.path().join("activate.bat");
        let call = r#"for %%s in ("%CONDA_PREFIX%\etc\conda\activate.d\*.bat") do call "%%s" >&2"#;
        let print = format!(r#""%CONDA_PREFIX%\python.exe" -I -S -c "{PRINT_VARIABLES}""#);
        std::fs::write(&batch, format!("@echo off\r\n{call}\r\n{print}\r\n"))?;
        Command::new(batch)
    } else {
        let mut shell = process::tool("bash").or_else(|_| process::tool("sh"))?;
        let source = r#"for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$script" >&2; done"#;
        shell.arg("-c").arg(format!(r#"{source}; exec "$0" -I -S -c '{PRINT_VARIABLES}'"#)).arg(python);
        shell
    };
    shell.env_clear().envs(before).current_dir(before.get("PWD").map_or(scratch.path(), Path::new));
    let printed = process::capture(&mut shell, &[], SCRIPT_LIMIT)?.success()?;
    let mut after: Variables = serde_json::from_slice(&printed)?;
    after.retain(|name, _| !["_", "SHLVL", "PROMPT"].contains(&name.as_str()) && !name.starts_with('='));
    Ok(after)
}
