//! Finds the environments that conda, mamba and micromamba make.

use std::env;
use std::path::{Path, PathBuf};

use super::{name_of, text_of, with_home};
use crate::host;

const IN_PROJECT: [&str; 3] = [".conda", "env", "envs"];

/// The conda environment that `python` belongs to.
pub fn prefix_of(python: &Path) -> Option<&Path> {
    python.ancestors().nth(if cfg!(windows) { 1 } else { 2 }).filter(|folder| is_environment(folder))
}

/// The one that the server was started in. `base` is active in most terminals, and belongs to no project.
pub fn active() -> Option<PathBuf> {
    let is_base = host::setting("CONDA_DEFAULT_ENV").is_some_and(|name| name == "base");
    host::setting("CONDA_PREFIX").filter(|_| !is_base).map(PathBuf::from)
}

/// The file in which the project describes its environment.
pub fn description(root: &Path) -> Option<PathBuf> {
    let mut files = ["environment.yml", "environment.yaml"].into_iter().map(|name| root.join(name));
    // Other tools use this name too.
    files.find(|path| text_of(path).is_some_and(|text| text.lines().any(|line| line.starts_with("dependencies:"))))
}

/// The environment in the project's folder, or the one that its description names.
pub fn environment(root: &Path) -> Option<PathBuf> {
    let local = IN_PROJECT.iter().map(|name| root.join(name)).find(|folder| is_environment(folder));
    local.or_else(|| {
        let text = text_of(&description(root)?)?;
        let value = |key: &str| {
            let written = text.lines().find_map(|line| line.strip_prefix(key))?;
            Some(written.split(" #").next()?.trim().trim_matches(['"', '\'']))
        };
        let named = value("name:").into_iter().flat_map(places_of);
        named.chain(value("prefix:").map(|path| root.join(with_home(path)))).find(|folder| is_environment(folder))
    })
}

fn places_of(name: &str) -> Vec<PathBuf> {
    let configured = ["CONDA_ENVS_PATH", "CONDA_ENVS_DIRS"].into_iter().filter_map(host::setting);
    let mut folders: Vec<_> = configured.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>()).collect();
    folders.extend(host::setting("MAMBA_ROOT_PREFIX").map(|root| Path::new(&root).join("envs")));
    folders.extend(host::setting("CONDA_EXE").and_then(|it| Some(Path::new(&it).ancestors().nth(2)?.join("envs"))));
    // Each of the tools lists here what it creates, so a host that passes no variables finds it too.
    let listed = text_of(&with_home("~/.conda/environments.txt")).unwrap_or_default();
    let listed = listed.lines().rev().map(|line| PathBuf::from(line.trim()));
    let known = active().into_iter().chain(folders.iter().map(|folder| folder.join(name))).chain(listed);
    known.filter(|folder| name_of(folder) == name).collect()
}

fn is_environment(folder: &Path) -> bool {
    folder.join("conda-meta").is_dir()
}
