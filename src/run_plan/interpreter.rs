//! Finds the project's Python. A path is never canonicalized: that would step out of a virtualenv.

use std::path::{Path, PathBuf};

use super::python_env;
use crate::host;
use crate::registry::paths;

pub const DEFAULT_VIRTUALENV: &str = ".venv";
const IN_FOLDER: &[&str] =
    if cfg!(windows) { &[r"Scripts\python.exe", "python.exe"] } else { &["bin/python", "bin/python3"] };
const ON_PATH: [&str; 2] = if cfg!(windows) { ["python", "py"] } else { ["python3", "python"] };

/// The interpreter, or why there is none and how to get one.
pub fn find(root: &Path, configured: Option<&str>) -> Result<PathBuf, String> {
    let Some(configured) = configured else {
        let active = || in_folder(&root.join(host::setting("VIRTUAL_ENV")?));
        let missing = "There is no Python in the project or on PATH. Install Python, then run `test-envs setup`.";
        return python_env::find(root)?.or_else(active).or_else(on_path).ok_or(missing.into());
    };
    let path = root.join(paths::as_on_disk(root, configured));
    in_folder(&path)
        .or_else(|| {
            which::which_in_all(configured, std::env::var_os("PATH"), root).ok()?.find(|path| !is_store_stub(path))
        })
        .or_else(|| path.is_file().then(|| path.clone()))
        // `.venv/bin/python` and `.venv\Scripts\python.exe` mean the same virtualenv on either platform.
        .or_else(|| in_folder(virtualenv_of(&path)?.0))
        .ok_or_else(|| {
            format!(
                "There is no Python interpreter at `{configured}`. Run `test-envs setup` to create a virtualenv there, \
                 or fix `python` in test_envs.toml."
            )
        })
}

pub fn on_path() -> Option<PathBuf> {
    ON_PATH.iter().find_map(|name| which::which_all(name).ok()?.find(|path| !is_store_stub(path)))
}

/// Windows puts a `python.exe` on PATH that only opens the Store, unless the Store's Python is installed.
fn is_store_stub(python: &Path) -> bool {
    let Some(folder) = python.parent() else { return false };
    let is_python = |name: &str| name.starts_with("PythonSoftwareFoundation.");
    let mut packages = std::iter::once(folder).flat_map(std::fs::read_dir).flatten().flatten();
    folder.file_name().is_some_and(|name| name.eq_ignore_ascii_case("WindowsApps"))
        && !packages.any(|package| is_python(&package.file_name().to_string_lossy()))
}

pub fn in_folder(folder: &Path) -> Option<PathBuf> {
    IN_FOLDER.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// The virtualenv that `python` is in, and its folder of programs.
pub fn virtualenv_of(python: &Path) -> Option<(&Path, &Path)> {
    let programs = python.parent()?;
    programs.parent().filter(|folder| folder.join("pyvenv.cfg").is_file()).map(|folder| (folder, programs))
}
