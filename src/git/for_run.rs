//! The state of the code for a run's result, in two steps. Only the first must come before the tests.

use std::io;

use super::Repository;
use super::command::Filters;
use super::snapshot::{FilesRead, Ignored};
use crate::record::Git;
use crate::store::Store;

/// Nothing outside a repository.
pub struct RunSnapshot(Option<io::Result<FilesRead>>);

impl RunSnapshot {
    pub fn begin(store: &Store, generated: &[String]) -> Self {
        Self(Repository::of(store, generated).map(|repository| repository.read_work_tree(Filters::Run)))
    }

    pub fn knows_every_file(&self) -> bool {
        matches!(&self.0, Some(Ok(reading)) if reading.knows_every_file())
    }

    pub fn untracked(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().flat_map(FilesRead::untracked)
    }

    /// With a warning if git could not tell the state. If it has a fingerprint, `see` has had each file.
    pub fn finish(self, see: &mut dyn FnMut(&str, &str)) -> (Git, Option<String>) {
        let (git, cause) = match self.0.map(|reading| reading?.finish(see)) {
            Some(Ok(snapshot)) => (snapshot.git, snapshot.not_stored),
            Some(Err(cause)) if !cause.get_ref().is_some_and(|cause| cause.is::<Ignored>()) => {
                (Git::default(), Some(cause))
            }
            _ => (Git::default(), None),
        };
        let lack = if git.dirty.is_some() { "its uncommitted changes" } else { "its commit" };
        let warning = cause.map(|cause| {
            format!(
                "The result lacks {lack}, so it cannot be compared with other code. Make git work in the project for \
                 the account that runs the tests. It failed with: {cause}"
            )
        });
        (git, warning)
    }
}
