//! A campaign that has not ended, on the disk, so that any process can follow or cancel it.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Campaign, Ending};
use crate::api::campaigns::{CampaignRun, Findings, Stage};
use crate::files::{self, Lock};
use crate::record::ExecutionId;
use crate::refusal::{AtPath, Result};
use crate::run::live;
use crate::store::Store;

// These names are those of the first release, whose journals still open.
const JOURNAL: &str = "roll.jsonl";
const DRIVEN: &str = "driven.lock";
const CANCEL: &str = "cancel";

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum JournalLine {
    Changed(usize, Stage),
    Added(Vec<CampaignRun>),
    /// One line, so that a verdict is never read without its findings.
    Found {
        findings: Findings,
        ending: Option<Ending>,
    },
    Said {
        activity: String,
    },
}

impl JournalLine {
    fn apply(self, campaign: &mut Campaign) {
        match self {
            Self::Changed(position, stage) => {
                if let Some(run) = campaign.runs.get_mut(position) {
                    run.state = stage;
                }
            }
            Self::Added(runs) => campaign.runs.extend(runs),
            Self::Found { findings, ending } => (campaign.findings, campaign.ending) = (Some(findings), ending),
            Self::Said { activity } => campaign.activity = Some(activity),
        }
    }
}

fn folder(store: &Store, id: &ExecutionId) -> PathBuf {
    store.live_campaigns().join(id.as_str())
}

/// The campaigns that have a journal, oldest first.
pub fn ids(store: &Store) -> Vec<ExecutionId> {
    live::ids_in(&store.live_campaigns())
}

/// Those that some process is driving.
pub fn driven_ids(store: &Store) -> Vec<ExecutionId> {
    ids(store).into_iter().filter(|id| Lock::is_held(&folder(store, id).join(DRIVEN))).collect()
}

/// Stores the record. The journal goes only then, so one of the two is always there.
pub fn conclude(store: &Store, campaign: &Campaign) -> Result<()> {
    campaign.write(store).map(|()| remove(store, &campaign.execution_id))
}

pub fn remove(store: &Store, id: &ExecutionId) {
    let _ = fs::remove_dir_all(folder(store, id));
}

/// The driver's end.
pub struct JournalWriter {
    pub campaign: Campaign,
    folder: PathBuf,
    file: File,
    _driven: Lock,
}

impl JournalWriter {
    pub fn create(store: &Store, id: ExecutionId, runs: Vec<CampaignRun>, findings: Option<Findings>) -> Result<Self> {
        let (folder, campaign) = (folder(store, &id), Campaign::new(id, Vec::new()));
        let create = || {
            files::create_ignored_folder(&store.live_dir())?;
            fs::create_dir_all(&folder)?;
            let _driven = Lock::wait(&folder.join(DRIVEN))?;
            let mut writer = Self { campaign, file: File::create_new(folder.join(JOURNAL))?, folder, _driven };
            // First, or a driver that died here would leave runs whose status passes for the verdict.
            findings.map(|findings| writer.append(JournalLine::Found { findings, ending: None })).transpose()?;
            writer.append(JournalLine::Added(runs)).map(|()| writer)
        };
        create().at(&store.dir())
    }

    /// What a full disk keeps out of the file, a follower looks up in the store.
    pub fn set(&mut self, position: usize, stage: Stage) {
        self.note(JournalLine::Changed(position, stage));
    }

    pub fn note(&mut self, entry: JournalLine) {
        let _ = self.append(entry);
    }

    /// Without its folder, as after `git clean`, nobody could cancel it.
    pub fn is_cancelled(&self) -> bool {
        self.folder.join(CANCEL).exists() || !self.folder.join(JOURNAL).exists()
    }

    fn append(&mut self, entry: JournalLine) -> io::Result<()> {
        let line = serde_json::to_string(&entry)? + "\n";
        entry.apply(&mut self.campaign);
        self.file.write_all(line.as_bytes())
    }
}

/// Anyone else's end.
pub struct JournalReader {
    folder: PathBuf,
    file: BufReader<File>,
    /// Kept open, so that a driver does not seem dead after `git clean` has deleted its lock.
    driven: Option<File>,
    line: Vec<u8>,
}

impl JournalReader {
    pub fn open(store: &Store, id: &ExecutionId) -> Option<Self> {
        let folder = folder(store, id);
        let file = BufReader::new(File::open(folder.join(JOURNAL)).ok()?);
        Some(Self { file, driven: File::open(folder.join(DRIVEN)).ok(), folder, line: Vec::new() })
    }

    /// Returns whether it still has a driver.
    pub fn catch_up(&mut self, campaign: &mut Campaign) -> bool {
        // Asked first: once the driver has let go, the file has all that it will ever say.
        let is_driven =
            self.driven.as_ref().is_some_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)));
        while self.file.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            serde_json::from_slice(&self.line).into_iter().for_each(|entry: JournalLine| entry.apply(campaign));
            self.line.clear();
        }
        is_driven
    }

    pub fn is_cancelled(&self) -> bool {
        self.folder.join(CANCEL).exists()
    }

    /// Lets no more of its runs start.
    pub fn cancel(&self) -> Result<()> {
        live::leave_request(&self.folder.join(CANCEL))
    }
}
