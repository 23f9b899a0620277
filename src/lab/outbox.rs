//! A station's record, on its own disk, of the requests that it took. It says what the station still owes.

use std::fs::{self, File};
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::link::json;
use super::messages::ReportOptions;
use crate::files::{self, Durability, Lock};
use crate::record::ExecutionId;
use crate::refusal::{AtPath, Code, Refusal, Result};
use crate::store::Store;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OutboxEntry {
    pub id: ExecutionId,
    #[serde(rename = "wishes")]
    pub reports: ReportOptions,
    /// Set if the station refused instead of starting.
    pub refusal: Option<Refusal>,
    /// When the broker last acknowledged the end.
    pub delivered_at: Option<DateTime<Utc>>,
}

const FOLDER: &str = ".lab";

/// Whether a station in this project has yet to deliver the run, or may have to send it again.
pub fn is_owed(store: &Store, id: &ExecutionId) -> bool {
    Outbox { folder: store.dir().join(FOLDER) }.has(id)
}

#[derive(Clone)]
pub struct Outbox {
    folder: PathBuf,
}

impl Outbox {
    /// The lock keeps a second station out of this project.
    pub fn open(store: &Store) -> Result<(Self, Lock)> {
        let folder = store.dir().join(FOLDER);
        files::create_ignored_folder(&folder).at(&folder)?;
        let lock = Lock::try_exclusive(&folder.join("lock")).at(&folder)?.ok_or_else(|| {
            Code::Conflict.because("A station already runs in this project. Stop it first, or use another checkout.")
        })?;
        Ok((Self { folder }, lock))
    }

    pub fn has(&self, id: &ExecutionId) -> bool {
        self.path(id).exists()
    }

    /// Does not wait for the disk: `sync` does, once the run is on its way.
    pub fn write(&self, entry: &OutboxEntry) -> Result<()> {
        let path = self.path(&entry.id);
        files::create_ignored_folder(&self.folder).at(&self.folder)?;
        files::replace(&path, &json(entry), Durability::Derived).at(&path)
    }

    pub fn sync(&self, id: &ExecutionId) -> Result<()> {
        let path = self.path(id);
        let file = File::options().write(true).open(&path);
        file.and_then(|file| file.sync_all()).and_then(|()| files::sync_folder(&self.folder)).at(&path)
    }

    pub fn entries(&self) -> Vec<Result<OutboxEntry>> {
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.map(|path| files::read_json(&path).at(&path)).collect()
    }

    pub fn remove(&self, id: &ExecutionId) {
        let _ = fs::remove_file(self.path(id));
    }

    fn path(&self, id: &ExecutionId) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }
}
