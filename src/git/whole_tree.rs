//! Trees that hold all that a build needs: each submodule as a plain folder, and every uncommitted file.

use std::path::Path;
use std::{fs, io};

use super::command::Filters;
use super::edit::{Edit, FOLDER_MODE, TreeEntry};
use super::objects::{Objects, slow_output};
use super::{Repository, looks_secret};
use crate::record::Git;

const SUBMODULE_MODE: &str = "160000";

impl Objects {
    /// The state of the code as a result records it, and the tree of the files as they are now. New files that git
    /// ignores, or that are named like secrets, are not in it. It fails if large changes pass `max_bytes`.
    pub fn present(&self, max_bytes: u64) -> io::Result<(Git, String)> {
        let (git, tree) = self.present_of(&self.repository, max_bytes)?;
        Ok((git, self.with_submodules(&tree)?))
    }

    /// A submodule that was never checked out here stays empty.
    pub fn with_submodules(&self, tree: &str) -> io::Result<String> {
        let has_any = self.top().join(".gitmodules").exists() || self.common_dir.join("modules").exists();
        if has_any { self.with_submodules_below(tree, self.top()) } else { Ok(tree.into()) }
    }

    fn with_submodules_below(&self, tree: &str, top: &Path) -> io::Result<String> {
        let (listing, mut edits) = (self.list(tree)?, Vec::new());
        for file in listing.files().filter(|file| file.mode == SUBMODULE_MODE) {
            let folder = top.join(file.path);
            let is_checked_out = !file.path.split('/').any(|part| part == "..") && self.inner(&folder)?.is_some();
            match self.tree_of(file.id) {
                Some(inner) => edits.push(folder_at(file.path, self.with_submodules_below(&inner, &folder)?)),
                None if is_checked_out => {
                    return Err(io::Error::other(format!(
                        "the submodule {} lacks its commit {}; `git fetch` in it may get that",
                        file.path, file.id
                    )));
                }
                None => {}
            }
        }
        self.edit(tree, &edits)
    }

    fn present_of(&self, repository: &Repository, max_bytes: u64) -> io::Result<(Git, String)> {
        let snapshot = repository.snapshot_with(Filters::Run)?;
        let base = snapshot.git.tree.as_deref().or(snapshot.git.commit.as_deref()).and_then(|id| self.tree_of(id));
        let mut tree = base.map_or_else(|| self.empty_tree(), Ok)?;
        let wanted = snapshot.left_out.iter().filter(|file| !(file.untracked && looks_secret(&file.path)));
        let (repositories, files): (Vec<_>, Vec<_>) = wanted.partition(|file| file.opaque);
        // One target's output can be another's input, so a run elsewhere needs it as it is here.
        let paths: Vec<_> = files.into_iter().chain(&snapshot.edited_outputs).map(|file| file.path.as_str()).collect();
        if !paths.is_empty() {
            tree = self.with_files(repository, &tree, &paths, max_bytes)?;
        }
        let mut edits = Vec::new();
        for path in repositories.iter().map(|file| file.path.trim_end_matches('/')) {
            let Some(inner) = self.inner(&repository.top.join(path))? else {
                return Err(io::Error::other(format!("the name of {path} is not UTF-8; rename it, or ignore it")));
            };
            edits.push(folder_at(path, self.present_of(&inner, max_bytes)?.1));
        }
        Ok((snapshot.git, self.edit(&tree, &edits)?))
    }

    /// Adds what a snapshot leaves out to keep the user's repository small.
    fn with_files(&self, repository: &Repository, tree: &str, paths: &[&str], max_bytes: u64) -> io::Result<String> {
        let size = |path: &&str| fs::symlink_metadata(repository.top.join(path)).map_or(0, |file| file.len());
        if paths.iter().map(size).sum::<u64>() > max_bytes {
            return Err(too_large(max_bytes, paths.iter().copied().max_by_key(size).unwrap_or_default()));
        }
        let folder = tempfile::tempdir()?;
        let ask = |args: &[&str], input: &str| {
            let mut git = repository.git(&[&["-c", "core.sparseCheckout=false"], args].concat())?;
            git.env("GIT_INDEX_FILE", folder.path().join("index"));
            slow_output(git.env("GIT_OBJECT_DIRECTORY", self.dir.join("objects")), input.as_bytes())
        };
        ask(&["read-tree", tree], "")?;
        ask(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], &(paths.join("\0") + "\0"))?;
        Ok(ask(&["write-tree", "--missing-ok"], "")?.trim_end().to_owned())
    }

    /// The repository at `folder`, if there is one. Its objects are readable here afterwards.
    fn inner(&self, folder: &Path) -> io::Result<Option<Repository>> {
        let Some(inner) = Repository::at(folder.into()) else { return Ok(None) };
        self.see(&folder.join(inner.ask(&["rev-parse", "--git-path", "objects"])?.trim_end()))?;
        Ok(Some(inner))
    }
}

fn folder_at(path: &str, tree: String) -> Edit {
    Edit { path: path.into(), entry: Some(TreeEntry { mode: FOLDER_MODE.into(), id: tree }) }
}

pub(super) fn too_large(max_bytes: u64, largest: &str) -> io::Error {
    let message = format!("the changed files have more than {} MB, and the largest is {largest}", max_bytes >> 20);
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}
