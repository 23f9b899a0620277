//! The environment that a project's own tool has made for it. Finding it only reads files, which is quick.

pub mod activation;
pub mod conda;
mod pipenv;
pub mod poetry;
mod pyproject;

use std::path::{Path, PathBuf};

use base64::Engine;
use sha2::{Digest, Sha256};

pub use self::pyproject::{Manager, Pyproject};
use super::interpreter::{self, DEFAULT_VIRTUALENV};
use crate::host;
use crate::registry::paths;

/// The interpreter of the project's own environment, if it has one.
pub fn find(root: &Path) -> Result<Option<PathBuf>, String> {
    let in_root = |name: &str| interpreter::in_folder(&root.join(name));
    let managed = match pyproject_of(root).and_then(|project| Some((project.manager()?, project))) {
        Some((Manager::Uv, project)) => Some(of_uv(&project)),
        Some((Manager::Poetry, project)) => poetry::environment(&project)?,
        None => None,
    };
    Ok(managed
        .and_then(|folder| interpreter::in_folder(&folder))
        .or_else(|| in_root(DEFAULT_VIRTUALENV))
        .or_else(|| in_root("venv"))
        .or_else(|| pipenv::environment(root).and_then(|folder| interpreter::in_folder(&folder)))
        .or_else(|| conda::environment(root).and_then(|folder| interpreter::in_folder(&folder))))
}

/// The one that uv or Poetry would find, unless it is above the registry and a virtualenv is beside the registry.
pub fn pyproject_of(root: &Path) -> Option<Pyproject> {
    let has_virtualenv = [DEFAULT_VIRTUALENV, "venv"].iter().any(|name| root.join(name).is_dir());
    upwards(root).take(if has_virtualenv { 1 } else { usize::MAX }).find_map(Pyproject::in_folder)
}

/// Where uv keeps the project's environment, whether or not it exists yet.
fn of_uv(project: &Pyproject) -> PathBuf {
    let name = host::setting("UV_PROJECT_ENVIRONMENT").unwrap_or(DEFAULT_VIRTUALENV.into());
    project.uv_workspace().unwrap_or(project.folder.clone()).join(name)
}

/// The folders that hold the installed packages of `python`, as far as its place shows them.
pub fn package_folders(python: &Path) -> Vec<PathBuf> {
    let prefixes = python.ancestors().skip(1).take(2);
    let mut libraries: Vec<_> = prefixes.map(|prefix| prefix.join(if cfg!(windows) { "Lib" } else { "lib" })).collect();
    if interpreter::virtualenv_of(python).is_none() && conda::prefix_of(python).is_none() {
        libraries.extend(std::env::home_dir().map(|home| home.join(".local/lib")));
        libraries.extend(python.starts_with("/usr/bin").then(|| "/usr/local/lib".into()));
    }
    let versions = libraries.iter().flat_map(|library| children(library));
    let versions: Vec<_> = versions.filter(|folder| name_of(folder).starts_with("python")).collect();
    let folders = libraries.iter().chain(&versions);
    let folders = folders.flat_map(|folder| ["site-packages", "dist-packages"].map(|name| folder.join(name)));
    folders.filter(|folder| folder.is_dir()).collect()
}

pub fn has_package(python: &Path, name: &str) -> bool {
    package_folders(python).iter().any(|folder| !paths::matching(folder, &format!("{name}/__init__.py")).is_empty())
}

/// In order. None if the folder cannot be read.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut found: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    found.sort();
    found
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn text_of(path: &Path) -> Option<String> {
    path.is_file().then(|| crate::files::read_text(path).ok())?
}

/// A file that cannot be read counts as absent: its own tool will say what is wrong with it.
fn toml_of(path: &Path) -> Option<toml::Value> {
    Some(toml::Value::Table(text_of(path)?.parse().ok()?))
}

fn value_at<'a>(document: &'a toml::Value, keys: &str) -> Option<&'a toml::Value> {
    keys.split('.').try_fold(document, |table, key| table.get(key))
}

/// `root`, and the folders above it in the same repository.
fn upwards(root: &Path) -> impl Iterator<Item = &Path> {
    let top = root.ancestors().position(|folder| folder.join(".git").exists());
    root.ancestors().take(top.map_or(usize::MAX, |top| top + 1))
}

/// How Poetry and Pipenv put a path into the name of a virtualenv.
fn short_digest(path: &str) -> String {
    base64::engine::general_purpose::URL_SAFE.encode(&Sha256::digest(path)[..6])
}

fn with_home(path: &str) -> PathBuf {
    let below = path.strip_prefix("~/").or(path.strip_prefix("~\\"));
    below.and_then(|below| Some(std::env::home_dir()?.join(below))).unwrap_or(path.into())
}
