//! Names the files as they are now, uncommitted and untracked ones included.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use sha2::{Digest, Sha256};

use super::command::{self, Filters};
use super::edit::{self, Base, Edit, TreeEntry};
use super::index::{self, TrackedFile};
use super::work_tree::{Dirty, Scan, WorkTree, both};
use super::{Repository, looks_secret};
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
    pub(super) edited_outputs: Vec<Dirty>,
    /// Why git could not store the changes.
    pub(super) not_stored: Option<io::Error>,
}

/// All that a snapshot needs of the work tree. The files may change while the rest is worked out.
pub struct FilesRead {
    work_tree: WorkTree,
    snapshot: Snapshot,
    /// The user's index, as `index::LIST` prints it.
    listing: String,
    stored: Vec<Dirty>,
    /// One for each file that is left out.
    stamps: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("the repository at {} ignores this project", .0.display())]
pub struct Ignored(PathBuf);

impl FilesRead {
    /// Whether the snapshot will have a fingerprint.
    pub fn knows_every_file(&self) -> bool {
        self.snapshot.not_stored.is_none() && !self.snapshot.left_out.iter().any(|file| file.opaque)
    }

    /// From the project root.
    pub fn untracked(&self) -> impl Iterator<Item = &str> {
        let untracked = self.stored.iter().chain(&self.snapshot.left_out).filter(|file| file.untracked);
        untracked.filter_map(|file| file.path.strip_prefix(&self.work_tree.repository.prefix))
    }

    /// If it knows every file, `see` gets each one's path from the project root, and what stands for its content.
    pub(super) fn finish(self, see: &mut dyn FnMut(&str, &str)) -> io::Result<Snapshot> {
        let knows_every_file = self.knows_every_file();
        let Self { work_tree, mut snapshot, listing, stored, stamps } = self;
        if snapshot.not_stored.is_some() {
            return Ok(snapshot);
        }
        let repository = &work_tree.repository;
        let changed = if stored.is_empty() { String::new() } else { work_tree.listing()? };
        let mut edits: BTreeMap<_, _> = stored.iter().map(|file| (file.path.as_str(), None)).collect();
        edits.extend(index::entries(&changed).map(|file| (file.path, Some(file))));
        let mut files: Vec<_> = index::entries(&listing).filter(|file| !edits.contains_key(file.path)).collect();
        files.extend(edits.values().flatten());
        files.sort_by_key(|file| file.path);
        files.retain(|file| !repository.is_generated(file.path));

        let left_out = || snapshot.left_out.iter().map(|file| file.path.as_str()).zip(&stamps);
        let show_each = || {
            let left_out = left_out().map(|(path, stamp)| (path, stamp.as_str()));
            for (path, version) in files.iter().map(|file| (file.path, file.object)).chain(left_out) {
                match path.strip_prefix(&repository.prefix) {
                    Some(within) => see(within, version),
                    None => see(&format!("../{path}"), version),
                }
            }
        };
        let commit = snapshot.git.commit.as_deref();
        let write = || (!edits.is_empty() || commit.is_none()).then(|| repository.write_tree(commit, &edits));
        let (_, (mut digest, tree)) = both(|| knows_every_file.then(show_each), || both(|| digest_of(&files), write));
        left_out().for_each(|(path, stamp)| digest.update(format!("{path} {stamp}\0")));
        match tree.transpose() {
            Ok(tree) => snapshot.git.tree = tree,
            Err(cause) => return Ok(snapshot.without(stored, cause)),
        }
        let recorded = snapshot.left_out.iter().zip(stamps).take(MAX_RECORDED);
        snapshot.git.left_out =
            recorded.map(|(file, stamp)| (file.path.clone(), (!file.opaque).then_some(stamp))).collect();
        snapshot.git.fingerprint = knows_every_file.then(|| hex::encode(&digest.finalize()[..20]));
        Ok(snapshot)
    }
}

impl Snapshot {
    /// A repository that cannot be written to still has a commit and a branch to record.
    fn without(mut self, files: Vec<Dirty>, cause: io::Error) -> Self {
        self.left_out.splice(..0, files);
        Self { not_stored: Some(cause), ..self }
    }
}

/// A tree's own id would change when someone commits reports.
fn digest_of(files: &[TrackedFile]) -> Sha256 {
    let mut digest = Sha256::new();
    for file in files {
        // As `git ls-tree` prints it. Stored fingerprints depend on that.
        let kind = if file.is_submodule() { " commit " } else { " blob " };
        [file.mode, kind, file.object, "\t", file.path, "\0"].iter().for_each(|part| digest.update(part));
    }
    digest
}

impl Repository {
    /// Runs none of the project's programs.
    pub fn snapshot(&self) -> io::Result<Snapshot> {
        self.snapshot_with(Filters::Off)
    }

    pub(super) fn snapshot_with(&self, filters: Filters) -> io::Result<Snapshot> {
        self.read_work_tree(filters)?.finish(&mut |_, _| {})
    }

    pub(super) fn read_work_tree(&self, filters: Filters) -> io::Result<FilesRead> {
        let mut work_tree = WorkTree::of(self.clone(), filters)?;
        let Scan { mut git, dirty, edited_outputs, listing } = work_tree.scan()?;
        let paths = || index::entries(&listing).map(|file| file.path).chain(dirty.iter().map(|file| &*file.path));
        if !paths().any(|path| path.starts_with(&self.prefix) && !self.is_generated(path)) {
            return Err(io::Error::other(Ignored(self.top.clone())));
        }
        git.dirty = Some(!dirty.is_empty());
        let (mut stored, left_out) = self.within_limits(dirty);
        let stamps = left_out.iter().map(|file| self.stamp_of(file)).collect();
        let mut snapshot = Snapshot { git, left_out, edited_outputs, not_stored: None };
        if !stored.is_empty()
            && let Err(cause) = work_tree.store(&stored, &listing)
        {
            snapshot = snapshot.without(std::mem::take(&mut stored), cause);
        }
        Ok(FilesRead { work_tree, snapshot, listing, stored, stamps })
    }

    fn write_tree(&self, commit: Option<&str>, files: &BTreeMap<&str, Option<TrackedFile>>) -> io::Result<String> {
        let entry = |file: TrackedFile| TreeEntry { mode: file.mode.into(), id: file.object.into() };
        let edits: Vec<_> =
            files.iter().map(|(&path, file)| Edit { path: path.into(), entry: file.map(entry) }).collect();
        let script = edit::script(commit.map_or(Base::Empty, Base::Commit), &edits);
        let answer = command::output(&mut self.git(&edit::APPLY)?, script.as_bytes())?;
        edit::tree_in(&answer).map_or_else(|| self.empty_tree(), Ok)
    }

    fn stamp_of(&self, file: &Dirty) -> String {
        let metadata = fs::symlink_metadata(self.top.join(&file.path)).ok();
        let stamp = metadata.map(|metadata| (metadata.len(), metadata.modified().ok()));
        hex::encode(&Sha256::digest(format!("{stamp:?}"))[..6])
    }

    fn within_limits(&self, mut dirty: Vec<Dirty>) -> (Vec<Dirty>, Vec<Dirty>) {
        // So that a build folder or virtualenv that nobody ignored does not crowd out the source.
        dirty.sort_by_key(|file| (file.untracked, file.path.matches('/').count()));
        let (mut count, mut total) = (0, 0);
        dirty.into_iter().partition(|file| {
            if file.opaque || file.needs_filter || count == MAX_FILES || (file.untracked && looks_secret(&file.path)) {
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
}
