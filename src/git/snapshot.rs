//! Names the files as they are now, uncommitted and untracked ones included.

use std::fs::{self, File};
use std::io;

use sha2::{Digest, Sha256};

use super::{Repository, looks_secret, output};
use crate::record::Git;

/// Changed files past these limits are known by their size and time alone.
const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_TOTAL_BYTES: u64 = 32 << 20;
const MAX_FILES: usize = 1000;
/// How many of those a result names.
const MAX_RECORDED: usize = 20;

#[derive(Debug, Default)]
pub struct Snapshot {
    /// `tree` is set only where it differs from the commit's.
    pub git: Git,
    /// Changed files whose content the tree lacks.
    pub left_out: Vec<Dirty>,
}

#[derive(Debug)]
pub struct Dirty {
    pub path: String,
    pub untracked: bool,
    /// A repository within this one, whose changes git does not list here.
    opaque: bool,
}

impl Repository {
    pub fn snapshot(&self) -> io::Result<Snapshot> {
        let (mut git, dirty) = self.status()?;
        git.dirty = Some(!dirty.is_empty());
        let (kept, left_out) = self.within_limits(dirty);
        if !kept.is_empty() || git.commit.is_none() {
            // A repository that cannot be written to still has a commit and a branch to record.
            let Ok(tree) = self.write_tree(&kept) else {
                return Ok(Snapshot { git, left_out: kept.into_iter().chain(left_out).collect() });
            };
            git.tree = Some(tree);
        }
        let tree = git.tree.as_deref().or(git.commit.as_deref()).unwrap_or_default();
        // The tree's own id would change when someone commits reports, though the code is the same.
        let listing = self.ask(&["ls-tree", "-r", "-z", tree])?;
        let (mut digest, mut has_project) = (Sha256::new(), false);
        for entry in listing.split_inclusive('\0') {
            let path = entry.split_once('\t').unwrap_or_default().1.trim_end_matches('\0');
            if !self.is_generated(path) {
                has_project |= path.starts_with(&self.prefix);
                digest.update(entry);
            }
        }
        if !has_project && !left_out.iter().any(|file| file.path.starts_with(&self.prefix)) {
            return Err(io::Error::other(format!("the repository at {} ignores this project", self.top.display())));
        }
        for file in &left_out {
            let metadata = fs::symlink_metadata(self.top.join(&file.path)).ok();
            let stamp = metadata.map(|metadata| (metadata.len(), metadata.modified().ok()));
            let stamp = hex::encode(&Sha256::digest(format!("{stamp:?}"))[..6]);
            digest.update(format!("{} {stamp}\0", file.path));
            if git.left_out.len() < MAX_RECORDED {
                git.left_out.insert(file.path.clone(), (!file.opaque).then_some(stamp));
            }
        }
        git.fingerprint = (!left_out.iter().any(|file| file.opaque)).then(|| hex::encode(&digest.finalize()[..20]));
        Ok(Snapshot { git, left_out })
    }

    fn status(&self) -> io::Result<(Git, Vec<Dirty>)> {
        let mut status = self.git(&["status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-z", "-uall"])?;
        status.args(["--no-renames", "--ignore-submodules=none"]).args(self.without_own_folders());
        let (mut git, mut dirty) = (Git::default(), Vec::new());
        for entry in output(&mut status, &[])?.split('\0') {
            if let Some(commit) = entry.strip_prefix("# branch.oid ") {
                git.commit = (commit != "(initial)").then(|| commit.to_owned());
            } else if let Some(branch) = entry.strip_prefix("# branch.head ") {
                git.branch = (branch != "(detached)").then(|| branch.to_owned());
            } else {
                dirty.extend(Dirty::parse(entry).filter(|file| !self.is_generated(&file.path)));
            }
        }
        Ok((git, dirty))
    }

    fn within_limits(&self, mut dirty: Vec<Dirty>) -> (Vec<Dirty>, Vec<Dirty>) {
        // So that a build folder or virtualenv that nobody ignored does not crowd out the source.
        dirty.sort_by_key(|file| (file.untracked, file.path.matches('/').count()));
        let (mut count, mut total) = (0, 0);
        dirty.into_iter().partition(|file| {
            if file.opaque || count == MAX_FILES || (file.untracked && looks_secret(&file.path)) {
                return false;
            }
            let size = fs::symlink_metadata(self.top.join(&file.path)).map_or(0, |metadata| metadata.len());
            let fits = size <= MAX_FILE_BYTES && total + size <= MAX_TOTAL_BYTES;
            if fits {
                (count, total) = (count + 1, total + size);
            }
            fits
        })
    }

    /// Like `git stash create`, this adds objects that nothing refers to, and git removes them in time.
    fn write_tree(&self, files: &[Dirty]) -> io::Result<String> {
        let folder = tempfile::tempdir()?;
        let copy = folder.path().join("index");
        let index = match self.top.join(".git") {
            git_dir if git_dir.is_dir() => git_dir.join("index"),
            _ => self.top.join(self.ask(&["rev-parse", "--git-path", "index"])?.trim_end()),
        };
        if let Ok(mut original) = File::open(index) {
            let mut file = File::create(&copy)?;
            io::copy(&mut original, &mut file)?;
            // Git goes by the index's time to notice an edit made in the same second as the last `git add`.
            file.set_modified(original.metadata()?.modified()?)?;
        }
        let paths: String = files.iter().flat_map(|file| [&file.path, "\0"]).collect();
        let mut update = self.git(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"])?;
        output(update.env("GIT_INDEX_FILE", &copy), paths.as_bytes())?;
        Ok(output(self.git(&["write-tree"])?.env("GIT_INDEX_FILE", &copy), &[])?.trim_end().to_owned())
    }
}

impl Dirty {
    pub fn why_left_out(&self) -> &'static str {
        if self.opaque {
            "a repository of its own, or a name that is not UTF-8"
        } else {
            "too large, or one of too many"
        }
    }

    /// One entry of `git status --porcelain=v2`.
    fn parse(entry: &str) -> Option<Self> {
        let fields_before_path = match entry.split_once(' ')?.0 {
            "?" => 1,
            "1" => 8,
            "u" => 10,
            _ => return None,
        };
        let fields: Vec<_> = entry.splitn(fields_before_path + 1, ' ').collect();
        let path = *fields.get(fields_before_path)?;
        let edited_submodule = fields.get(2).is_some_and(|state| state.starts_with('S') && !state.ends_with(".."));
        let opaque = edited_submodule || path.ends_with('/') || path.contains(char::REPLACEMENT_CHARACTER);
        Some(Self { path: path.to_owned(), untracked: fields[0] == "?", opaque })
    }
}
