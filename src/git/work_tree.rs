//! Which files differ from the commit. In a large repository each question takes long, so they are asked at once.

use std::collections::{BTreeSet, HashSet};
use std::{io, panic, thread};

use super::Repository;
use super::command::{self, Filters};
use super::index::{self, SpareIndex};
use crate::record::Git;

pub struct WorkTree {
    pub repository: Repository,
    filters: Filters,
    /// What turns the filters off.
    settings: Vec<String>,
    /// Stands in for the user's index, once something has to be changed in it.
    index: Option<SpareIndex>,
}

pub struct Scan {
    pub git: Git,
    pub dirty: Vec<Dirty>,
    /// Tracked files that differ and do not count as code, since runs write such files.
    pub edited_outputs: Vec<Dirty>,
    /// The index, as `index::LIST` prints it.
    pub listing: String,
}

/// Where a changed file's content is to be found.
#[derive(Debug, PartialEq)]
enum Content {
    OnDisk,
    /// A sparse checkout may have it nowhere else.
    InIndex,
    /// Whatever is at its path now is listed by itself, or is ignored.
    Deleted,
    /// A submodule with edits of its own, by the commit that the project names for it.
    InSubmodule(String),
    /// A submodule's files as they are, by a tree or commit in its own repository.
    AsTree(String),
}

#[derive(Debug)]
pub struct Dirty {
    pub path: String,
    pub untracked: bool,
    content: Content,
    /// A repository within this one, whose changes git does not list here.
    pub(super) opaque: bool,
    /// Git would store it through a filter, and filters are off.
    pub(super) needs_filter: bool,
}

impl WorkTree {
    pub fn of(repository: Repository, filters: Filters) -> io::Result<Self> {
        let settings = match filters {
            Filters::Run => Vec::new(),
            Filters::Off => command::without_programs(&repository.top, 0)?,
        };
        Ok(Self { repository, filters, settings, index: None })
    }

    pub fn scan(&mut self) -> io::Result<Scan> {
        let list_untracked = || self.ask_of_code(&["ls-files", "--others", "--exclude-standard", "-z"]);
        let (status, (untracked, listing)) = both(|| self.status(), || both(list_untracked, || self.listing()));
        let (listing, untracked) = (listing?, untracked?);
        let (git, mut dirty) = if self.reveal_hidden_files(&listing)? { self.status()? } else { status? };
        dirty.extend(untracked.split_terminator('\0').map(|path| Dirty::new(path, true)));
        let edited_outputs =
            dirty.extract_if(.., |file| !file.untracked && self.repository.is_output(&file.path)).collect();
        dirty.retain(|file| !self.repository.is_generated(&file.path));
        dirty.retain_mut(|file| self.look_into_submodule(file));
        self.mark_filtered(&mut dirty)?;
        Ok(Scan { git, dirty, edited_outputs, listing })
    }

    /// A submodule's tree stands in for its commit, so that its edits can be run again. False if it has none that count.
    fn look_into_submodule(&self, file: &mut Dirty) -> bool {
        let Content::InSubmodule(named) = &file.content else { return true };
        let inner = self.repository.inner(&file.path).and_then(|inner| inner.snapshot_with(self.filters).ok());
        let whole = inner.filter(|inner| inner.git.fingerprint.is_some() && inner.left_out.is_empty());
        let Some(id) = whole.and_then(|inner| inner.git.tree.or(inner.git.commit)) else { return true };
        let differs = id != *named;
        (file.content, file.opaque) = (Content::AsTree(id), false);
        differs
    }

    /// Stores `files` as they are now. Afterwards `listing` has only them, since a large index is slow to write. Like
    /// `git stash create`, this adds objects that nothing refers to, and git removes them in time.
    pub fn store(&mut self, files: &[Dirty], listing: &str) -> io::Result<()> {
        let present = || files.iter().filter(|file| file.content != Content::Deleted);
        let paths: BTreeSet<_> = present().map(|file| file.path.as_str()).collect();
        self.index = Some(SpareIndex::empty()?);
        self.settings.push("core.sparseCheckout=false".into());
        // A file's old entry decides its mode and its line ends, where the file system cannot.
        let mut known =
            with_nuls(index::entries(listing).filter(|file| paths.contains(file.path)).map(|file| file.line));
        for file in files {
            if let Content::AsTree(id) = &file.content {
                known += &format!("160000 {id} 0\t{}\0", file.path);
            }
        }
        if !known.is_empty() {
            self.ask(&["update-index", "-z", "--index-info"], known.as_bytes())?;
        }
        let on_disk = present().filter(|file| file.content == Content::OnDisk);
        self.update_index(&["--add", "--remove", "--replace"], on_disk.map(|file| file.path.as_str()))
    }

    pub fn listing(&self) -> io::Result<String> {
        let listing = self.ask(&index::LIST, &[])?;
        let is_whole = listing.is_empty() || listing.ends_with('\0');
        if is_whole { Ok(listing) } else { Err(io::Error::other("the repository has too many files to list")) }
    }

    fn status(&self) -> io::Result<(Git, Vec<Dirty>)> {
        let options = ["--no-ahead-behind", "--untracked-files=no", "--no-renames", "--ignore-submodules=none"];
        let status = self.ask_of_code(&[["status", "--porcelain=v2", "--branch", "-z"], options].concat())?;
        let (mut git, mut dirty) = (Git::default(), Vec::new());
        for entry in status.split('\0') {
            if let Some(commit) = entry.strip_prefix("# branch.oid ") {
                git.commit = (commit != "(initial)").then(|| commit.to_owned());
            } else if let Some(branch) = entry.strip_prefix("# branch.head ") {
                git.branch = (branch != "(detached)").then(|| branch.to_owned());
            } else {
                dirty.extend(Dirty::parse(entry));
            }
        }
        Ok((git, dirty))
    }

    /// Tests read a file even if git was told to skip it or to assume it unchanged. False if there is none.
    fn reveal_hidden_files(&mut self, listing: &str) -> io::Result<bool> {
        let mut hidden: Vec<_> = index::entries(listing).filter(|file| file.is_hidden()).collect();
        hidden.retain(|file| !file.path.contains(char::REPLACEMENT_CHARACTER));
        let is_sparse =
            || self.ask(&["config", "--bool", "core.sparseCheckout"], &[]).is_ok_and(|is| is.trim() == "true");
        if hidden.iter().any(|file| file.skips_worktree()) && is_sparse() {
            hidden.retain(|file| {
                !file.skips_worktree() || self.repository.top.join(file.path).symlink_metadata().is_ok()
            });
        }
        if !hidden.is_empty() {
            // Git takes one of these at a time.
            for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
                self.update_index(&[flag], hidden.iter().map(|file| file.path))?;
            }
        }
        Ok(!hidden.is_empty())
    }

    /// Without its filter such a file would be stored raw, though the filter may be there to encrypt it.
    fn mark_filtered(&self, dirty: &mut [Dirty]) -> io::Result<()> {
        if self.settings.is_empty() || dirty.is_empty() {
            return Ok(());
        }
        let paths = with_nuls(dirty.iter().map(|file| file.path.as_str()));
        let answer = self.ask(&["check-attr", "-z", "--stdin", "filter"], paths.as_bytes())?;
        let fields: Vec<_> = answer.split('\0').collect();
        let is_off = |filter: &str| self.settings.contains(&format!("filter.{filter}.clean="));
        let filtered: HashSet<_> = fields.chunks_exact(3).filter(|row| is_off(row[2])).map(|row| row[0]).collect();
        for file in dirty.iter_mut().filter(|file| filtered.contains(file.path.as_str())) {
            file.needs_filter = self.repository.top.join(&file.path).exists();
        }
        Ok(())
    }

    fn update_index<'p>(&mut self, flags: &[&str], paths: impl Iterator<Item = &'p str>) -> io::Result<()> {
        if self.index.is_none() {
            self.index = Some(SpareIndex::copy_of(&self.repository)?);
        }
        self.ask(&[&["update-index"], flags, &["-z", "--stdin"]].concat(), with_nuls(paths).as_bytes()).map(drop)
    }

    fn ask_of_code(&self, args: &[&str]) -> io::Result<String> {
        let scope: Vec<_> = self.repository.without_own_folders().collect();
        self.ask(&args.iter().copied().chain(scope.iter().map(String::as_str)).collect::<Vec<_>>(), &[])
    }

    fn ask(&self, args: &[&str], input: &[u8]) -> io::Result<String> {
        let mut git = command::git(&self.repository.top, &self.settings, args)?;
        command::output(git.envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index.path()))), input)
    }
}

impl Dirty {
    pub fn why_left_out(&self) -> &'static str {
        if self.opaque {
            "a repository of its own, or a name that is not UTF-8"
        } else if self.needs_filter {
            "it may have changed, but only its git filter can tell, and a diff runs no filter"
        } else {
            "too large, or one of too many"
        }
    }

    fn new(path: &str, untracked: bool) -> Self {
        let opaque = path.ends_with('/') || path.contains(char::REPLACEMENT_CHARACTER);
        Self { path: path.to_owned(), untracked, content: Content::OnDisk, opaque, needs_filter: false }
    }

    /// One entry of `git status --porcelain=v2`.
    fn parse(entry: &str) -> Option<Self> {
        let fields_before_path = match entry.split_once(' ')?.0 {
            "1" => 8,
            "u" => 10,
            _ => return None,
        };
        let fields: Vec<_> = entry.splitn(fields_before_path + 1, ' ').collect();
        let mut file = Self::new(fields.get(fields_before_path)?, false);
        let has_edits_inside = fields[2].starts_with('S') && !fields[2].ends_with("..");
        file.opaque |= has_edits_inside;
        file.content = match (fields[0], fields[1].as_bytes()) {
            ("1", _) if has_edits_inside => Content::InSubmodule(fields[6].into()),
            ("1", [b'D', b'.'] | [_, b'D']) => Content::Deleted,
            ("1", [_, b'.']) => Content::InIndex,
            _ => Content::OnDisk,
        };
        Some(file)
    }
}

fn with_nuls<'p>(paths: impl Iterator<Item = &'p str>) -> String {
    paths.flat_map(|path| [path, "\0"]).collect()
}

pub fn both<A, B: Send>(one: impl FnOnce() -> A, other: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|scope| {
        let other = scope.spawn(other);
        (one(), other.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}
