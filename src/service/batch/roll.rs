//! A batch on the disk, so that any process can follow or cancel it: its members, then a line for each change.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::files::{self, Durability, Lock};
use crate::lab::subjects::LabId;
use crate::record::fold::Progress;
use crate::record::{ExecutionId, Mode, Outcome, RunRecord, Status, TargetKey};
use crate::refusal::{AtPath, Code, Refusal, Result};
use crate::run::live;
use crate::service::run_reply;
use crate::service::waiting::Waited;
use crate::store::Store;

/// How many ended batches a project remembers. Their runs are stored like any other.
const REMEMBERED: usize = 100;
const ROLL: &str = "roll.jsonl";
const DRIVEN: &str = "driven.lock";
const CANCEL: &str = "cancel";
/// How the member that a station has is doing, as the driver last heard.
const PROGRESS: &str = "progress.json";

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub target: TargetKey,
    pub mode: Option<Mode>,
    pub state: State,
}

#[derive(Serialize, Deserialize)]
pub enum State {
    Pending,
    Accepted(ExecutionId),
    Ended(Status, Value),
    WithoutResult { id: Option<ExecutionId>, outcome: Outcome, message: String },
    Refused(Refusal),
}

impl State {
    pub fn ended(record: &RunRecord) -> Self {
        Self::Ended(record.status, run_reply::short(record))
    }

    pub fn without_result(id: &ExecutionId, outcome: Outcome, message: String) -> Self {
        Self::WithoutResult { id: Some(id.clone()), outcome, message }
    }

    pub fn cancelled() -> Self {
        Self::never_started(Outcome::Cancelled, "It was cancelled before it started.")
    }

    fn never_started(outcome: Outcome, message: &str) -> Self {
        Self::WithoutResult { id: None, outcome, message: message.into() }
    }

    /// From the end of the wait for a station.
    pub fn of_remote(id: &ExecutionId, waited: Result<Waited>) -> Self {
        match waited {
            Ok(Waited::Ended(record)) => Self::ended(&record),
            Ok(Waited::Running(_withdrawn)) => Self::cancelled(),
            // It may have started, so it cannot count as a mere refusal.
            Err(refusal) if matches!(refusal.code, Code::Unavailable | Code::NotFound) => {
                Self::without_result(id, Outcome::EnvironmentError, refusal.message)
            }
            Err(refusal) => Self::Refused(refusal),
        }
    }
}

/// The dot keeps it from being taken for a run.
fn all_batches(store: &Store) -> PathBuf {
    store.live_dir().join(".batches")
}

/// Oldest first.
fn folders(store: &Store) -> Vec<PathBuf> {
    let mut folders: Vec<_> =
        fs::read_dir(all_batches(store)).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    folders
}

/// The batches that some process is feeding to the queue.
pub fn driven_ids(store: &Store) -> Vec<ExecutionId> {
    let driven = folders(store).into_iter().filter(|folder| Lock::is_held(&folder.join(DRIVEN)));
    driven.filter_map(|folder| folder.file_name()?.to_str()?.to_owned().try_into().ok()).collect()
}

/// The end of the process that feeds the batch to the queue.
pub struct Writer {
    pub id: ExecutionId,
    folder: PathBuf,
    file: File,
    _driven: Lock,
}

impl Writer {
    pub fn create(store: &Store, members: &[Member]) -> Result<Self> {
        let id = ExecutionId::for_batch();
        let folder = all_batches(store).join(id.as_str());
        let create = || {
            files::create_ignored_folder(&store.live_dir())?;
            fs::create_dir_all(&folder)?;
            let driven = Lock::wait(&folder.join(DRIVEN))?;
            let file = File::create_new(folder.join(ROLL))?;
            append(&file, &members)?;
            io::Result::Ok((file, driven))
        };
        let (file, _driven) = create().at(&store.dir())?;
        forget_oldest(store);
        Ok(Self { id, folder, file, _driven })
    }

    /// What a full disk keeps out of the file, `Roll` looks up in the store.
    pub fn set(&self, position: usize, state: State) {
        let _ = fs::remove_file(self.folder.join(PROGRESS));
        let _ = append(&self.file, &(position, state));
    }

    pub fn tell(&self, progress: &Progress) {
        let _ =
            files::replace(&self.folder.join(PROGRESS), json!(progress).to_string().as_bytes(), Durability::Derived);
    }

    /// Without its folder, as after `git clean`, nobody could cancel it.
    pub fn is_cancelled(&self) -> bool {
        self.folder.join(CANCEL).exists() || !self.folder.join(ROLL).exists()
    }
}

fn append(mut file: &File, line: &impl Serialize) -> io::Result<()> {
    file.write_all(format!("{}\n", serde_json::to_string(line)?).as_bytes())
}

fn forget_oldest(store: &Store) {
    let ended = folders(store).into_iter().rev().skip(REMEMBERED).filter(|folder| !Lock::is_held(&folder.join(DRIVEN)));
    ended.for_each(|folder| drop(fs::remove_dir_all(folder)));
}

/// Anyone's view of a batch.
pub struct Roll {
    pub id: ExecutionId,
    pub members: Vec<Member>,
    pub is_driven: bool,
    /// That of the member that a station has.
    pub progress: Option<Progress>,
    store: Store,
    folder: PathBuf,
    file: BufReader<File>,
    line: Vec<u8>,
}

impl Roll {
    pub fn open(store: &Store, id: &ExecutionId) -> Option<Self> {
        let folder = all_batches(store).join(id.as_str());
        let mut file = BufReader::new(File::open(folder.join(ROLL)).ok()?);
        let members = serde_json::from_str(&(&mut file).lines().next()?.ok()?).ok()?;
        let mut roll = Self {
            id: id.clone(),
            members,
            is_driven: true,
            progress: None,
            store: store.clone(),
            folder,
            file,
            line: Vec::new(),
        };
        roll.catch_up();
        Some(roll)
    }

    pub fn catch_up(&mut self) {
        // Asked first: once the driver has let go, the file has all that it will ever say.
        self.is_driven = Lock::is_held(&self.folder.join(DRIVEN));
        while self.file.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            if let Ok((position, state)) = serde_json::from_slice::<(usize, State)>(&self.line)
                && let Some(member) = self.members.get_mut(position)
            {
                member.state = state;
            }
            self.line.clear();
        }
        self.progress = files::read_json(&self.folder.join(PROGRESS)).ok();
        // A cancel does not wait for the driver, which may be suspended.
        let is_cancelled = self.folder.join(CANCEL).exists();
        if is_cancelled || !self.is_driven {
            self.members.iter_mut().for_each(|member| settle(&self.store, member, is_cancelled));
        }
    }

    /// Lets no more of its runs start, and asks the others to stop.
    pub fn cancel(&self) -> Result<()> {
        let path = self.folder.join(CANCEL);
        File::create(&path).at(&path)?;
        // The last first, so that none starts in the gap that an earlier one leaves.
        self.accepted().rev().try_for_each(|(_, id)| live::cancel(&self.store, id))
    }

    pub fn accepted(&self) -> impl DoubleEndedIterator<Item = (usize, &ExecutionId)> {
        self.members.iter().enumerate().filter_map(|(position, member)| match &member.state {
            State::Accepted(id) => Some((position, id)),
            _ => None,
        })
    }
}

/// Finds out what became of a member without the driver's word. Only the lab knows that of a run on a station.
fn settle(store: &Store, member: &mut Member, is_cancelled: bool) {
    member.state = match &member.state {
        State::Pending if is_cancelled => State::cancelled(),
        State::Pending => State::never_started(
            Outcome::Interrupted,
            "The server or terminal that ran the batch went away before this started. Run it again.",
        ),
        State::Accepted(id) if LabId::parse(id.as_str()).is_none() && !live::is_alive(store, id) => {
            live::await_result(store, id);
            match store.read(&member.target, id) {
                Ok(record) => State::ended(&record),
                Err(refusal) => State::without_result(id, Outcome::Interrupted, refusal.message),
            }
        }
        _ => return,
    };
}
