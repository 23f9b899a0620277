//! Takes over a project: its registry and its virtualenvs. No tool offers this, so no tool installs anything.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Service;
use crate::adopt::hosts::McpHost;
use crate::adopt::{check, init};
use crate::api::setup::{CheckReply, SetupReply};
use crate::process;
use crate::refusal::{Code, Result};
use crate::registry::{Registry, paths};
use crate::run_plan::interpreter::{self, DEFAULT_VIRTUALENV};

pub fn init(service: &Service, mut hosts: Vec<McpHost>) -> Result<init::Adopted> {
    hosts.sort();
    hosts.dedup();
    init::init(&init::registry_path(service.registry_path()), &hosts)
}

pub fn check(service: &Service) -> Result<CheckReply> {
    service.registry().map(|registry| CheckReply { checked: check::check(&registry), registry: registry.path })
}

/// The installers' output goes to stderr.
pub fn setup(registry: &Registry) -> Result<SetupReply> {
    let (root, project) = (&registry.root, &registry.file.project);
    let requirements = project.requirements.as_ref().map(|path| root.join(paths::as_on_disk(root, path)));
    if let Some(missing) = requirements.as_ref().filter(|path| !path.is_file()) {
        let message =
            format!("{} does not exist. Create it, or mend `requirements` in test_envs.toml.", missing.display());
        return Err(Code::InvalidRegistry.because(message));
    }
    let default =
        [DEFAULT_VIRTUALENV, "venv"].into_iter().find(|name| interpreter::in_folder(&root.join(name)).is_some());
    let main = project.python.as_deref().or(default).unwrap_or(DEFAULT_VIRTUALENV);
    let wanted: BTreeSet<_> =
        registry.targets().filter_map(|target| target.table.python.as_deref()).chain([main]).collect();
    let ready = wanted.into_iter().map(|configured| prepare(root, configured, requirements.as_deref()));
    Ok(SetupReply { ready: ready.collect::<Result<_>>()? })
}

fn prepare(root: &Path, configured: &str, requirements: Option<&Path>) -> Result<PathBuf> {
    let failed = |cause: &dyn std::fmt::Display| {
        Code::Unavailable
            .because(format!("Setting up `{configured}` failed: {cause}. Mend that, then run `test-envs setup` again."))
    };
    let uv = || process::tool("uv").ok();
    if interpreter::find(root, Some(configured)).is_err() {
        let folder = virtualenv_folder(&root.join(configured));
        let mut create = match (uv(), interpreter::on_path()) {
            (Some(uv), _) => with_args(uv, &["venv", "--allow-existing"]),
            (None, Some(python)) => with_args(Command::new(python), &["-m", "venv"]),
            (None, None) => return Err(failed(&"neither uv nor Python is on PATH")),
        };
        run(create.arg(&folder), root).map_err(|cause| failed(&cause))?;
        crate::files::create_ignored_folder(&folder).map_err(|cause| failed(&cause))?;
    }
    let python = interpreter::find(root, Some(configured)).map_err(|cause| failed(&cause))?;
    if interpreter::virtualenv_of(&python).is_none() {
        return Err(Code::InvalidRegistry.because(format!(
            "`{configured}` is not a virtualenv, and setup installs into nothing else. \
             Set `python = \".venv\"` in test_envs.toml, or install pytest there yourself."
        )));
    }
    let mut install = match uv() {
        Some(uv) => with_args(uv, &["pip", "install", "--python", &python.to_string_lossy()]),
        None => with_args(Command::new(&python), &["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]),
    };
    install.args(["pytest", "coverage"]).args(requirements.iter().flat_map(|path| ["-r".as_ref(), path.as_os_str()]));
    run(&mut install, root).map_err(|cause| failed(&cause))?;
    Ok(python)
}

/// `.venv/bin/python` names the virtualenv `.venv`.
fn virtualenv_folder(path: &Path) -> PathBuf {
    let programs = path.parent().filter(|folder| folder.ends_with("bin") || folder.ends_with("Scripts"));
    programs.and_then(Path::parent).unwrap_or(path).to_owned()
}

fn with_args(mut command: Command, args: &[&str]) -> Command {
    command.args(args);
    command
}

fn run(command: &mut Command, root: &Path) -> io::Result<()> {
    let words: Vec<_> =
        [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    eprintln!("{}", words.join(" "));
    let status = command.current_dir(root).stdin(Stdio::null()).stdout(io::stderr()).status()?;
    if status.success() {
        Ok(())
    } else {
        Err(io::Error::other(format!("the last command ended with {}", process::describe_exit(status))))
    }
}
