//! Starts git so that it runs none of the programs that a repository can configure.

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::{Repository, index};
use crate::process;

const TIME_LIMIT: Duration = Duration::from_secs(20);
/// A git hook exports these, and they would point every command at its repository.
const INHERITED: [&str; 6] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_LITERAL_PATHSPECS", "GIT_CONFIG"];
const SETTINGS: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "core.ignoreStat=false",
    // We write only throwaway copies of the index, and in a large repository their checksum is half of the work.
    "index.skipHash=true",
];
const MAX_SUBMODULE_DEPTH: usize = 16;

/// Whether git may run the programs that convert a file's content, such as Git LFS or git-crypt.
#[derive(Clone, Copy, PartialEq)]
pub enum Filters {
    /// For a test run, which starts the project's programs anyway.
    Run,
    Off,
}

impl Repository {
    /// For commands that read no file of the work tree, and so run no filter.
    pub(super) fn git(&self, args: &[&str]) -> io::Result<Command> {
        git(&self.top, &[], args)
    }

    pub(super) fn ask(&self, args: &[&str]) -> io::Result<String> {
        output(&mut self.git(args)?, &[])
    }
}

pub fn git(folder: &Path, settings: &[String], args: &[&str]) -> io::Result<Command> {
    let mut command = process::tool("git")?;
    for name in INHERITED {
        command.env_remove(name);
    }
    let settings = SETTINGS.into_iter().chain(settings.iter().map(String::as_str));
    command.args(settings.flat_map(|setting| ["-c", setting])).args(args).current_dir(folder);
    // A partial clone would fetch what it lacks, through whatever program its settings name.
    command.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "none")]);
    Ok(command)
}

pub fn output(command: &mut Command, input: &[u8]) -> io::Result<String> {
    let bytes = process::capture(command, input, TIME_LIMIT)?.success()?;
    Ok(String::from_utf8(bytes).unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned()))
}

/// The settings that turn off each named filter and hook of the repository at `folder` and of its submodules.
pub fn without_programs(folder: &Path, depth: usize) -> io::Result<Vec<String>> {
    let mut settings = Vec::new();
    for key in output(&mut git(folder, &[], &["config", "--list", "--name-only", "-z"])?, &[])?.split('\0') {
        let Some((section, _)) = key.rsplit_once('.') else { continue };
        let values: &[_] = match section.split_once('.') {
            Some(("filter", _)) => &["clean=", "smudge=", "process=", "required=false"],
            Some(("hook", _)) => &["enabled=false"],
            _ => continue,
        };
        if section.contains(['=', char::REPLACEMENT_CHARACTER]) {
            return Err(io::Error::other(format!("its setting `{section}` has a name that cannot be turned off")));
        }
        settings.extend(values.iter().map(|value| format!("{section}.{value}")));
    }
    let listing = output(&mut git(folder, &[], &index::LIST)?, &[])?;
    for submodule in index::entries(&listing).filter(|entry| entry.is_submodule()) {
        let inner = folder.join(submodule.path);
        if depth == MAX_SUBMODULE_DEPTH || submodule.path.contains(char::REPLACEMENT_CHARACTER) {
            return Err(io::Error::other(format!("the submodule {} cannot be examined", inner.display())));
        }
        if inner.join(".git").exists() {
            settings.extend(without_programs(&inner, depth + 1)?);
        }
    }
    settings.sort();
    settings.dedup();
    Ok(settings)
}
