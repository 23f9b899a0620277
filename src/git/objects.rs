//! A repository of our own that sees the objects of the project's. Trees are built here, so the user's has none of them.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::edit::{self, Base, Edit, TreeEntry};
use super::{Repository, command};
use crate::files::{self, Durability};
use crate::process;

/// For commands that read or write every file of a tree.
pub(super) const SLOW_LIMIT: Duration = Duration::from_secs(600);

pub struct Objects {
    pub(super) dir: PathBuf,
    pub(super) repository: Repository,
    /// The project's `.git`, and what it shares with its other work trees.
    pub(super) git_dir: PathBuf,
    pub(super) common_dir: PathBuf,
    pub(super) format: String,
}

/// A line of a tree's listing.
pub struct TreeFile<'a> {
    pub mode: &'a str,
    pub id: &'a str,
    pub path: &'a str,
}

/// Every file of a tree, in the order of their paths.
pub struct TreeListing(String);

impl TreeListing {
    pub fn files(&self) -> impl Iterator<Item = TreeFile<'_>> {
        self.0.split_terminator('\0').filter_map(|line| {
            let (about, path) = line.split_once('\t')?;
            Some(TreeFile { mode: about.get(..6)?, id: about.rsplit_once(' ')?.1, path })
        })
    }
}

impl Objects {
    /// Creates `dir` if it is not there.
    pub fn open(dir: PathBuf, repository: Repository) -> io::Result<Self> {
        let about = repository.ask(&["rev-parse", "--show-object-format", "--git-dir", "--git-common-dir"])?;
        let [format, git_dir, common_dir] = about.lines().collect::<Vec<_>>()[..] else {
            return Err(io::Error::other("git does not say where the repository is"));
        };
        let (git_dir, common_dir) = (repository.top.join(git_dir), repository.top.join(common_dir));
        let objects = Self { dir, repository, git_dir, common_dir, format: format.into() };
        if !objects.dir.join("HEAD").exists() {
            create_repository(&objects.dir, format, true, "ref: refs/heads/none")?;
        }
        objects.see(&objects.common_dir.join("objects"))?;
        objects.see_modules(&objects.common_dir.join("modules"))?;
        objects.see_modules(&objects.git_dir.join("modules"))?;
        Ok(objects)
    }

    /// The top of the project's work tree.
    pub fn top(&self) -> &Path {
        &self.repository.top
    }

    /// The project root: empty, or ending in `/`.
    pub fn prefix(&self) -> &str {
        &self.repository.prefix
    }

    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    /// It has no refs, so `args` name objects by their hashes.
    pub fn git(&self, args: &[&str]) -> io::Result<Command> {
        let mut git = command::git(&self.dir, &[], args)?;
        git.env("GIT_DIR", &self.dir);
        Ok(git)
    }

    pub fn ask(&self, args: &[&str], input: &[u8]) -> io::Result<String> {
        slow_output(&mut self.git(args)?, input)
    }

    /// The tree of a commit, or the tree itself. `id` may come from anyone.
    pub fn tree_of(&self, id: &str) -> Option<String> {
        let tree = is_hash(id).then(|| self.ask(&["rev-parse", "--verify", "--quiet", &format!("{id}^{{tree}}")], &[]));
        Some(tree?.ok()?.trim_end().to_owned())
    }

    pub fn write_blob(&self, content: &[u8]) -> io::Result<String> {
        Ok(self.ask(&["hash-object", "-w", "--no-filters", "--stdin"], content)?.trim_end().to_owned())
    }

    /// `name` is a hash, or `TREE:PATH`.
    pub fn read_blob(&self, name: &str) -> io::Result<Vec<u8>> {
        process::capture(&mut self.git(&["cat-file", "blob", name])?, &[], SLOW_LIMIT)?.success()
    }

    pub fn empty_tree(&self) -> io::Result<String> {
        Ok(self.ask(&["mktree"], &[])?.trim_end().to_owned())
    }

    pub fn list(&self, tree: &str) -> io::Result<TreeListing> {
        let listing = self.ask(&["ls-tree", "-r", "-z", tree], &[])?;
        let is_whole = listing.is_empty() || listing.ends_with('\0');
        if is_whole { Ok(TreeListing(listing)) } else { Err(io::Error::other("the tree has too many files to list")) }
    }

    /// What makes `from` into `to`, file by file.
    pub fn differences(&self, from: &str, to: &str) -> io::Result<Vec<Edit>> {
        let listing = self.ask(&["diff-tree", "-r", "-z", "--raw", "--no-renames", "--no-abbrev", from, to], &[])?;
        let fields: Vec<_> = listing.split_terminator('\0').collect();
        let edit = |pair: &[&str]| {
            let [_, mode, _, id, status] = pair[0].split(' ').collect::<Vec<_>>()[..] else { return None };
            let entry = (status != "D").then(|| TreeEntry { mode: mode.into(), id: id.into() });
            Some(Edit { path: pair[1].into(), entry })
        };
        Ok(fields.chunks_exact(2).filter_map(edit).collect())
    }

    /// For each file that was moved, with or without changes, its path in `from` and its path in `to`.
    pub fn moves(&self, from: &str, to: &str) -> io::Result<HashMap<String, String>> {
        let listing = self.ask(&["diff-tree", "-r", "-z", "-M", "--name-status", "--diff-filter=R", from, to], &[])?;
        let fields: Vec<_> = listing.split_terminator('\0').collect();
        Ok(fields.chunks_exact(3).map(|moved| (moved[1].into(), moved[2].into())).collect())
    }

    pub fn edit(&self, tree: &str, edits: &[Edit]) -> io::Result<String> {
        if edits.is_empty() {
            return Ok(tree.into());
        }
        let answer = self.ask(&edit::APPLY, edit::script(Base::Tree(tree), edits).as_bytes())?;
        edit::tree_in(&answer).map_or_else(|| self.empty_tree(), Ok)
    }

    /// Makes the objects in `folder` readable here.
    pub(super) fn see(&self, folder: &Path) -> io::Result<()> {
        let (list, line) = (self.dir.join("objects/info/alternates"), folder.to_string_lossy());
        if fs::read_to_string(&list).unwrap_or_default().lines().any(|known| known == line) {
            return Ok(());
        }
        OpenOptions::new().create(true).append(true).open(list)?.write_all(format!("{line}\n").as_bytes())
    }

    /// Git keeps a submodule's objects there, also after the submodule has been removed.
    fn see_modules(&self, folder: &Path) -> io::Result<()> {
        if folder.join("HEAD").is_file() {
            self.see(&folder.join("objects"))?;
            return self.see_modules(&folder.join("modules"));
        }
        let mut below = fs::read_dir(folder).into_iter().flatten().flatten();
        below.try_for_each(|entry| if entry.file_type()?.is_dir() { self.see_modules(&entry.path()) } else { Ok(()) })
    }
}

/// `git init` would also copy the user's templates, hooks included.
pub(super) fn create_repository(dir: &Path, format: &str, is_bare: bool, head: &str) -> io::Result<()> {
    ["objects/info", "objects/pack", "refs"].iter().try_for_each(|folder| fs::create_dir_all(dir.join(folder)))?;
    let extension = if format == "sha1" { String::new() } else { format!("[extensions]\nobjectFormat = {format}\n") };
    let version = u8::from(!extension.is_empty());
    let config = format!("[core]\nrepositoryFormatVersion = {version}\nbare = {is_bare}\n[gc]\nauto = 0\n{extension}");
    files::replace(&dir.join("config"), config.as_bytes(), Durability::Derived)?;
    files::replace(&dir.join("HEAD"), format!("{head}\n").as_bytes(), Durability::Derived)
}

pub(super) fn slow_output(git: &mut Command, input: &[u8]) -> io::Result<String> {
    let bytes = process::capture(git, input, SLOW_LIMIT)?.success()?;
    Ok(String::from_utf8(bytes).unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned()))
}

pub fn is_hash(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
