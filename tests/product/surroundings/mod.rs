//! A project's variables and Python environment give the verdict that its own tools give, or a warning says why not.

mod adoption;
mod advice;
#[cfg(unix)]
mod managers;
mod variables;

use std::env;
use std::path::PathBuf;

use crate::common::*;

/// The programs of a virtualenv with uv, Poetry, Robot Framework and pytest-cpp, which would change other tests.
fn extras() -> PathBuf {
    let folder = tools().join(if cfg!(windows) { "extras/Scripts" } else { "extras/bin" });
    assert!(folder.exists(), "{} is missing: run scripts/test", folder.display());
    folder
}

fn with_extras_on_path(project: Project) -> Project {
    let path = env::var_os("PATH").unwrap();
    project.env("PATH", env::join_paths(env::split_paths(&path).chain([extras()])).unwrap())
}
