//! Tells a data file that tests write from one that somebody edits, among the files that git does not track.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::{self, Durability};

#[derive(PartialEq, Serialize, Deserialize)]
struct Versions {
    latest: String,
    /// The last one that no run wrote. Missing if a run made the file.
    edited: Option<String>,
}

#[derive(Default)]
pub struct Outputs {
    file: PathBuf,
    /// For each such file, whether it was last written during a run.
    is_from_a_run: HashMap<String, bool>,
    before: BTreeMap<String, Versions>,
    now: BTreeMap<String, Versions>,
}

impl Outputs {
    pub fn open(cache_dir: &Path, is_from_a_run: HashMap<String, bool>) -> Self {
        let file = cache_dir.join("outputs-1.json");
        let before = if is_from_a_run.is_empty() { None } else { files::read_json(&file).ok() };
        Self { file, is_from_a_run, before: before.unwrap_or_default(), now: BTreeMap::new() }
    }

    /// The version that counts for `path`, which stays the same while only runs change the file.
    pub fn last_edited<'a>(&'a mut self, path: &str, version: &'a str) -> Option<&'a str> {
        let Some(is_from_a_run) = self.is_from_a_run.get(path) else { return Some(version) };
        let edited = match self.before.get(path) {
            Some(known) if *is_from_a_run || known.latest == version => known.edited.clone(),
            _ => (!is_from_a_run).then(|| version.to_owned()),
        };
        self.now.entry(path.to_owned()).or_insert(Versions { latest: version.to_owned(), edited }).edited.as_deref()
    }

    pub fn save(self) {
        if self.now != self.before {
            let _ = files::replace_with(&self.file, Durability::Derived, |file| {
                Ok(serde_json::to_writer(file, &self.now)?)
            });
        }
    }
}
