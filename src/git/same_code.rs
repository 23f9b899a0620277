//! Whether two moments had the same code, although tests and builds wrote files in between.

use std::fs;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use super::{Repository, is_source};
use crate::record::{Artifact, Git};
use crate::store::Store;

const SETTINGS: [&str; 8] = ["toml", "ini", "cfg", "yaml", "yml", "ld", "s", "sh"];
const BUILT_FOLDERS: [&str; 3] = ["build", "target", "node_modules"];
const MAX_FILES: usize = 50_000;

/// The code as it was at one moment.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeState {
    git: Git,
    /// Where git knows nothing: a digest of the source and settings files.
    #[serde(skip_serializing_if = "Option::is_none")]
    sources: Option<String>,
}

impl CodeState {
    pub fn now(store: &Store, generated: &[String]) -> Self {
        let git = super::RunSnapshot::begin(store, generated).finish(&mut |_, _| {}).0;
        Self { sources: git.dirty.is_none().then(|| digest_of_sources(store)), git }
    }

    /// What differs now, if anything. `artifacts` are built from the code, and are not part of it.
    pub fn change(&self, store: &Store, generated: &[String], artifacts: &[Artifact]) -> Option<String> {
        let now = Self::now(store, generated);
        let in_git = || code_change(store, &self.git, &now.git, artifacts);
        (self.sources != now.sources).then(|| "a source or settings file".to_owned()).or_else(in_git)
    }

    /// With git, the last run says what it started on, which includes what a `prepare` has generated.
    pub fn as_of(&self, last_run: Option<&Git>) -> Self {
        Self { git: last_run.unwrap_or(&self.git).clone(), sources: self.sources.clone() }
    }
}

/// Names a difference in the code. A file that git does not track counts only if it is source or settings.
pub fn code_change(store: &Store, one: &Git, other: &Git, artifacts: &[Artifact]) -> Option<String> {
    let is_same_tree = (&one.commit, &one.tree, &one.left_out) == (&other.commit, &other.tree, &other.left_out);
    if is_same_tree || (one.fingerprint.is_some() && one.fingerprint == other.fingerprint) {
        return None;
    }
    let compare = || {
        let repository = Repository::of(store, &[])?;
        let [from, to] = [one, other].map(|git| repository.tested_tree(git).filter(|(_, is_exact)| *is_exact));
        let comparison = repository.compare(&from?.0, &to?.0).ok()?;
        let is_tracked = |path: &str| {
            let mut commits = one.commit.iter().chain(&other.commit);
            commits.any(|commit| repository.resolve(&format!("{commit}:{}{path}", repository.prefix)).is_some())
        };
        let left_out = one.left_out.keys().chain(other.left_out.keys());
        let left_out = left_out.filter(|path| one.left_out.get(*path) != other.left_out.get(*path));
        let left_out = left_out.filter_map(|path| path.strip_prefix(&repository.prefix));
        let mut paths = comparison.changes.iter().map(|change| change.path.as_str()).chain(left_out);
        let path =
            paths.find(|path| artifacts.iter().all(|built| built.path != *path) && (is_code(path) || is_tracked(path)));
        let outside = comparison.outside > 0 && one.commit != other.commit;
        Some(path.map(str::to_owned).or(outside.then(|| "a file outside the project".into())))
    };
    compare()
        .unwrap_or_else(|| Some(if one.commit == other.commit { "an uncommitted file" } else { "the commit" }.into()))
}

fn is_code(path: &str) -> bool {
    is_source(path) || path.rsplit_once('.').is_some_and(|(_, ending)| SETTINGS.contains(&&*ending.to_lowercase()))
}

fn digest_of_sources(store: &Store) -> String {
    let own_folders = [store.dir(), store.docs_dir()];
    let is_foreign = |folder: &DirEntry| {
        let name = folder.file_name().to_string_lossy();
        name.starts_with('.')
            || BUILT_FOLDERS.contains(&&*name)
            || own_folders.iter().any(|own| own == folder.path())
            || ["pyvenv.cfg", "CMakeCache.txt"].iter().any(|mark| folder.path().join(mark).exists())
    };
    let walk = WalkDir::new(&store.root).sort_by_file_name().into_iter();
    let walk = walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_type().is_dir() || !is_foreign(entry));
    let mut digest = Sha256::new();
    for entry in walk.flatten().take(MAX_FILES).filter(|entry| is_code(&entry.file_name().to_string_lossy())) {
        digest.update(store.relative(entry.path()));
        digest.update(Sha256::digest(fs::read(entry.path()).unwrap_or_default()));
    }
    hex::encode(&digest.finalize()[..20])
}
