//! Names the files as they are now, uncommitted and untracked ones included.

use std::path::PathBuf;
use std::{fs, io};

use sha2::{Digest, Sha256};

use super::command::Filters;
use super::work_tree::{Dirty, Scan, WorkTree};
use super::{Repository, index, looks_secret};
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
    /// The files of the tree, as `index::LIST` prints them.
    pub(super) listing: String,
    /// Why git could not store the changes.
    pub(super) not_stored: Option<io::Error>,
}

#[derive(Debug, thiserror::Error)]
#[error("the repository at {} ignores this project", .0.display())]
pub struct Ignored(PathBuf);

impl Repository {
    /// Runs none of the project's programs.
    pub fn snapshot(&self) -> io::Result<Snapshot> {
        self.snapshot_with(Filters::Off)
    }

    pub(super) fn snapshot_with(&self, filters: Filters) -> io::Result<Snapshot> {
        let mut work_tree = WorkTree::of(self, filters)?;
        let Scan { mut git, dirty, mut listing } = work_tree.scan()?;
        git.dirty = Some(!dirty.is_empty());
        let (kept, left_out) = self.within_limits(dirty);
        let (mut digest, has_project) = if kept.is_empty() && git.commit.is_some() {
            self.digest_of(&listing)
        } else {
            match work_tree.write_tree(&kept, |listing| (self.digest_of(listing), listing.to_owned())) {
                Ok((tree, (digest, changed))) => {
                    (git.tree, listing) = (Some(tree), changed);
                    digest
                }
                // A repository that cannot be written to still has a commit and a branch to record.
                Err(cause) => {
                    let left_out = kept.into_iter().chain(left_out).collect();
                    return Ok(Snapshot { git, left_out, listing, not_stored: Some(cause) });
                }
            }
        };
        if !has_project && !left_out.iter().any(|file| file.path.starts_with(&self.prefix)) {
            return Err(io::Error::other(Ignored(self.top.clone())));
        }
        for file in &left_out {
            let stamp = self.stamp_of(file);
            digest.update(format!("{} {stamp}\0", file.path));
            if git.left_out.len() < MAX_RECORDED {
                git.left_out.insert(file.path.clone(), (!file.opaque).then_some(stamp));
            }
        }
        git.fingerprint = (!left_out.iter().any(|file| file.opaque)).then(|| hex::encode(&digest.finalize()[..20]));
        Ok(Snapshot { git, left_out, listing, not_stored: None })
    }

    /// Gives `see` each file's path from the project root, and what stands for its content.
    pub(super) fn each_file(&self, snapshot: &Snapshot, see: &mut dyn FnMut(&str, &str)) {
        let mut see = |path: &str, version: &str| match path.strip_prefix(&self.prefix) {
            Some(within) => see(within, version),
            None => see(&format!("../{path}"), version),
        };
        let files = index::entries(&snapshot.listing).filter(|file| !self.is_generated(file.path));
        files.for_each(|file| see(file.path, file.object));
        snapshot.left_out.iter().for_each(|file| see(&file.path, &self.stamp_of(file)));
    }

    fn stamp_of(&self, file: &Dirty) -> String {
        let metadata = fs::symlink_metadata(self.top.join(&file.path)).ok();
        let stamp = metadata.map(|metadata| (metadata.len(), metadata.modified().ok()));
        hex::encode(&Sha256::digest(format!("{stamp:?}"))[..6])
    }

    /// Of the code's files, and whether any is the project's. A tree's own id would change when someone commits reports.
    fn digest_of(&self, listing: &str) -> (Sha256, bool) {
        let (mut digest, mut has_project) = (Sha256::new(), false);
        for file in index::entries(listing).filter(|file| !self.is_generated(file.path)) {
            has_project |= file.path.starts_with(&self.prefix);
            // As `git ls-tree` prints it. Stored fingerprints depend on that.
            let kind = if file.is_submodule() { " commit " } else { " blob " };
            [file.mode, kind, file.object, "\t", file.path, "\0"].iter().for_each(|part| digest.update(part));
        }
        (digest, has_project)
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
