//! `setup`: fills the project's environment with its own tool, or makes a virtualenv if it has none.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::process;
use crate::refusal::{Code, Refusal, Result};
use crate::registry::{Registry, paths};
use crate::run_plan::interpreter::{self, DEFAULT_VIRTUALENV};
use crate::run_plan::python_env::{self, Manager, Pyproject, conda, poetry};

const OUR_NEEDS: [&str; 2] = ["pytest", "coverage"];

struct Installer<'a> {
    root: &'a Path,
    requirements: Option<PathBuf>,
    pyproject: Option<Pyproject>,
    with_project: bool,
}

/// The interpreters that are ready. The installers' output goes to stderr.
pub fn environments(registry: &Registry) -> Result<Vec<PathBuf>> {
    let (root, project) = (&registry.root, &registry.file.project);
    let requirements = project.requirements.as_ref().map(|path| root.join(paths::as_on_disk(root, path)));
    if let Some(missing) = requirements.as_ref().filter(|path| !path.is_file()) {
        let message =
            format!("{} does not exist. Create it, or fix `requirements` in test_envs.toml.", missing.display());
        return Err(Code::InvalidRegistry.because(message));
    }
    let installer = Installer {
        root,
        requirements,
        pyproject: python_env::pyproject_of(root),
        with_project: project.install_project,
    };
    let of_targets = registry.targets().filter_map(|target| target.table.python.as_deref()).map(Some);
    let wanted: BTreeSet<_> = of_targets.chain([project.python.as_deref()]).collect();
    wanted.into_iter().map(|configured| installer.prepare(configured)).collect()
}

impl Installer<'_> {
    fn prepare(&self, configured: Option<&str>) -> Result<PathBuf> {
        let own = python_env::find(self.root);
        let existing = match configured {
            Some(_) => interpreter::find(self.root, configured).ok(),
            None => own.clone().map_err(failed)?.or_else(|| self.active_conda()),
        };
        if let Some(python) = existing.as_ref().filter(|python| interpreter::virtualenv_of(python).is_none()) {
            return as_it_is(python);
        }
        let folder = virtualenv_folder(&self.root.join(configured.unwrap_or(DEFAULT_VIRTUALENV)));
        if existing.is_none() {
            self.refuse_to_shadow(configured, &folder)?;
        }
        // The project's tool decides where its environment goes, and what is in it.
        let is_the_tools = configured.is_none() || existing.is_some() && own.is_ok_and(|own| own == existing);
        let python = match (self.own_tool(), existing) {
            (Some(mut tool), existing) if is_the_tools => {
                // uv deletes a virtualenv whose Python is not the one that it would choose.
                tool.envs(existing.map(|python| ("UV_PYTHON", python)));
                self.run(&mut tool)?;
                interpreter::find(self.root, configured).map_err(failed)?
            }
            (tool, existing) => {
                let python = existing.map_or_else(|| self.create(&folder), Ok)?;
                match (tool, interpreter::virtualenv_of(&python)) {
                    (Some(mut tool), Some((folder, _))) => {
                        tool.env("VIRTUAL_ENV", folder).env("UV_PROJECT_ENVIRONMENT", folder).env("UV_PYTHON", &python);
                        self.run(&mut tool)?;
                    }
                    _ => return self.install(&python, self.declared(&python)).map(|()| python),
                }
                python
            }
        };
        // Poetry can be told to use no virtualenv.
        if interpreter::virtualenv_of(&python).is_none() {
            return if python_env::has_package(&python, "pytest") { Ok(python) } else { as_it_is(&python) };
        }
        self.install(&python, Vec::new()).map(|()| python)
    }

    /// One that lacks pytest is not meant for a project that has a list for pip.
    fn active_conda(&self) -> Option<PathBuf> {
        let python = interpreter::in_folder(&conda::active()?)?;
        (self.requirements.is_none() || python_env::has_package(&python, "pytest")).then_some(python)
    }

    /// Neither command removes a package that the user has added.
    fn own_tool(&self) -> Option<Command> {
        let pyproject = self.pyproject.as_ref()?;
        let (name, args, without_project) = match pyproject.manager()? {
            Manager::Uv if pyproject.is_standard() => ("uv", ["sync", "--inexact"], "--no-install-project"),
            Manager::Uv => return None,
            Manager::Poetry => ("poetry", ["install", "--no-interaction"], "--no-root"),
        };
        let mut tool = with_args(process::tool(name).ok()?, &args);
        tool.args((!self.with_project).then_some(without_project));
        let (extras, groups) =
            (pyproject.for_tests("project.optional-dependencies"), pyproject.for_tests("dependency-groups"));
        match pyproject.manager()? {
            Manager::Uv => tool
                .args(extras.map(|name| format!("--extra={name}")))
                .args(groups.map(|name| format!("--group={name}"))),
            Manager::Poetry => tool
                .args(extras.chain(pyproject.for_tests("tool.poetry.extras")).map(|name| format!("--extras={name}"))),
        };
        Some(tool)
    }

    /// What pip is to install from pyproject.toml. It keeps away from versions that a lock file has chosen.
    fn declared(&self, python: &Path) -> Vec<String> {
        let is_locked = |project: &Pyproject| project.is_locked() && python_env::has_package(python, "pytest");
        let own = self.pyproject.as_ref().filter(|project| project.folder == self.root && !is_locked(project));
        own.map(|project| project.pip_arguments(self.with_project)).unwrap_or_default()
    }

    fn refuse_to_shadow(&self, configured: Option<&str>, folder: &Path) -> Result<()> {
        let refuse = |message: String| Err(Code::Unavailable.because(message));
        let has_other_source = self.requirements.is_some() || self.own_tool().is_some();
        if let Some(project) = self.pyproject.as_ref().filter(|project| project.manager() == Some(Manager::Poetry)) {
            let hidden = poetry::environment(project).map_err(failed)?.filter(|hidden| hidden.is_dir());
            if let Some(hidden) = hidden.filter(|_| folder == project.folder.join(DEFAULT_VIRTUALENV)) {
                return refuse(format!(
                    "A new .venv would hide Poetry's virtualenv, {}. Remove `python` from test_envs.toml to use that.",
                    hidden.display()
                ));
            }
            if !has_other_source && !project.is_standard() {
                return refuse("This project uses Poetry, which is not on PATH. Install it, then try again.".into());
            }
        }
        let has_conda = || ["conda", "mamba", "micromamba"].iter().any(|name| process::tool(name).is_ok());
        let has_list_for_pip =
            self.requirements.is_some() || self.pyproject.as_ref().is_some_and(Pyproject::is_standard);
        let is_for_conda = configured.is_none() && self.own_tool().is_none() && (!has_list_for_pip || has_conda());
        match conda::description(self.root).filter(|_| is_for_conda) {
            Some(file) => refuse(format!(
                "The conda environment of {} does not exist yet. Run `conda env create`. \
                 To use a virtualenv instead, set `python = \".venv\"` in test_envs.toml.",
                python_env::name_of(&file)
            )),
            None => Ok(()),
        }
    }

    fn create(&self, folder: &Path) -> Result<PathBuf> {
        let mut create = match (process::tool("uv"), interpreter::on_path()) {
            (Ok(uv), _) => with_args(uv, &["venv", "--allow-existing"]),
            (_, Some(python)) => with_args(Command::new(python), &["-m", "venv"]),
            (_, None) => return Err(failed("neither uv nor Python is on PATH")),
        };
        self.run(create.arg(folder))?;
        crate::files::create_ignored_folder(folder).map_err(failed)?;
        interpreter::in_folder(folder).ok_or_else(|| failed("the new virtualenv has no Python"))
    }

    fn install(&self, python: &Path, mut arguments: Vec<String>) -> Result<()> {
        arguments.extend(OUR_NEEDS.into_iter().filter(|name| !python_env::has_package(python, name)).map(Into::into));
        arguments.extend(self.requirements.iter().flat_map(|path| ["-r".into(), path.to_string_lossy().into_owned()]));
        if arguments.is_empty() {
            return Ok(());
        }
        let mut install = match process::tool("uv") {
            Ok(uv) => with_args(uv, &["pip", "install", "--python", &python.to_string_lossy()]),
            Err(_) => {
                with_args(Command::new(python), &["-m", "pip", "install", "--quiet", "--disable-pip-version-check"])
            }
        };
        self.run(install.args(arguments))
    }

    fn run(&self, command: &mut Command) -> Result<()> {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        eprintln!("{}", words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "));
        let status = command.current_dir(self.root).stdin(Stdio::null()).stdout(io::stderr()).status();
        match status.map_err(failed)? {
            status if status.success() => Ok(()),
            status => Err(failed(format!("the last command ended with {}", process::describe_exit(status)))),
        }
    }
}

/// pip could damage a conda environment or the system's Python, so nothing is installed there.
fn as_it_is(python: &Path) -> Result<PathBuf> {
    match conda::prefix_of(python) {
        Some(prefix) if python_env::has_package(python, "pytest") => {
            eprintln!("{} is a conda environment. It has pytest, and stays as it is.", prefix.display());
            Ok(python.to_owned())
        }
        Some(prefix) => Err(Code::Unavailable.because(format!(
            "The conda environment {0} has no pytest, and setup does not change conda environments. \
             Run `conda install --prefix \"{0}\" pytest coverage`.",
            prefix.display()
        ))),
        None => Err(Code::InvalidRegistry.because(format!(
            "`{}` is not a virtualenv, and setup installs into nothing else. \
             Set `python = \".venv\"` in test_envs.toml, or install pytest there yourself.",
            python.display()
        ))),
    }
}

fn failed(cause: impl std::fmt::Display) -> Refusal {
    let cause = cause.to_string();
    let cause = cause.trim_end_matches('.');
    Code::Unavailable.because(format!("Setup failed: {cause}. Fix that, then run `test-envs setup` again."))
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
