//! What people and agents wrote down about a target or one of its cases.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use chrono::{DateTime, FixedOffset};
use serde::{Deserialize, Serialize};

use super::Store;
use crate::files::{self, Lock};
use crate::record::TargetKey;
use crate::refusal::{AtPath, Code, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub text: String,
    pub updated_at: DateTime<FixedOffset>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    pub target: Option<Note>,
    pub cases: BTreeMap<String, Note>,
}

impl Store {
    pub fn notes(&self, target: &TargetKey) -> Result<Notes> {
        let path = self.notes_path(target);
        match files::read_json(&path) {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(Notes::default())
            }
            read => read.map_err(|cause| {
                Code::StorageError
                    .because(format!("{} is unreadable: {cause}. Fix or remove it.", self.relative(&path)))
            }),
        }
    }

    /// `None` deletes the note.
    pub fn set_note(&self, target: &TargetKey, case_id: Option<&str>, note: Option<Note>) -> Result<()> {
        let (path, cache) = (self.notes_path(target), self.cache_dir());
        let _one_writer =
            files::create_ignored_folder(&cache).and_then(|()| Lock::wait(&cache.join("notes.lock"))).at(&cache)?;
        let mut notes = self.notes(target)?;
        match (case_id, note) {
            (None, note) => notes.target = note,
            (Some(case_id), Some(note)) => drop(notes.cases.insert(case_id.to_owned(), note)),
            (Some(case_id), None) => drop(notes.cases.remove(case_id)),
        }
        if notes.target.is_none() && notes.cases.is_empty() && path.exists() {
            return fs::remove_file(&path).at(&path);
        }
        files::write_json(&path, &notes).at(&path)
    }

    fn notes_path(&self, target: &TargetKey) -> PathBuf {
        files::storable_in(&self.dir().join("notes").join(target.test_type.as_str()), &format!("{}.json", target.name))
    }
}
