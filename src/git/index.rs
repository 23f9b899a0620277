//! Git's index: what it lists, and a spare one that can be changed in its place.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use tempfile::TempDir;

use super::Repository;

pub const LIST: [&str; 4] = ["ls-files", "--stage", "-v", "-z"];

#[derive(Clone, Copy)]
pub struct TrackedFile<'a> {
    /// `S` for skip-worktree, and in lower case for assume-unchanged.
    tag: &'a str,
    pub mode: &'a str,
    pub object: &'a str,
    pub path: &'a str,
    /// As `update-index --index-info` reads it.
    pub line: &'a str,
}

/// Reads what `LIST` prints.
pub fn entries(listing: &str) -> impl Iterator<Item = TrackedFile<'_>> {
    listing.split('\0').filter_map(|entry| {
        let (tag, line) = (entry.get(..1)?, entry.get(2..)?);
        let (about, path) = line.split_once('\t')?;
        // Between the six digits of the mode and the one of the stage.
        Some(TrackedFile { tag, mode: about.get(..6)?, object: about.get(7..about.len() - 2)?, path, line })
    })
}

impl TrackedFile<'_> {
    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    pub fn skips_worktree(&self) -> bool {
        self.tag.eq_ignore_ascii_case("S")
    }

    /// Git was told not to look at this file.
    pub fn is_hidden(&self) -> bool {
        self.skips_worktree() || self.tag.bytes().all(|letter| letter.is_ascii_lowercase())
    }
}

pub struct SpareIndex(TempDir);

impl SpareIndex {
    pub fn empty() -> io::Result<Self> {
        tempfile::tempdir().map(Self)
    }

    pub fn copy_of(repository: &Repository) -> io::Result<Self> {
        let copy = Self::empty()?;
        let index = match repository.top.join(".git") {
            git_dir if git_dir.is_dir() => git_dir.join("index"),
            _ => repository.top.join(repository.ask(&["rev-parse", "--git-path", "index"])?.trim_end()),
        };
        if let Ok(mut original) = File::open(index) {
            let mut file = File::create(copy.path())?;
            io::copy(&mut original, &mut file)?;
            // Git goes by the index's time to notice an edit made in the same second as the last `git add`.
            file.set_modified(original.metadata()?.modified()?)?;
        }
        Ok(copy)
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("index")
    }
}
