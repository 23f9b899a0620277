//! A batch on the disk, so that any process can follow or cancel it: its members, then a line for each change.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files::{self, Lock};
use crate::record::{ExecutionId, Mode, Outcome, RunRecord, Status, TargetKey};
use crate::refusal::{AtPath, Refusal, Result};
use crate::run::live;
use crate::service::run_reply;
use crate::store::Store;

/// How many ended batches a project remembers. Their runs are stored like any other.
const REMEMBERED: usize = 100;
const ROLL: &str = "roll.jsonl";
const DRIVEN: &str = "driven.lock";
const CANCEL: &str = "cancel";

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
    WithoutResult(Outcome, String),
    Refused(Refusal),
}

impl State {
    pub fn ended(record: &RunRecord) -> Self {
        Self::Ended(record.status, run_reply::short(record))
    }
}

fn all_batches(store: &Store) -> PathBuf {
    store.cache_dir().join("batches")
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
        let id = ExecutionId::try_from(format!("{}-all", ExecutionId::after(None)))?;
        let folder = all_batches(store).join(id.as_str());
        let create = || {
            files::create_ignored_folder(&store.cache_dir())?;
            fs::create_dir_all(&folder)?;
            let driven = Lock::wait(&folder.join(DRIVEN))?;
            let mut file = File::create_new(folder.join(ROLL))?;
            append(&mut file, &members)?;
            io::Result::Ok((file, driven))
        };
        let (file, _driven) = create().at(&store.dir())?;
        forget_oldest(&all_batches(store));
        Ok(Self { id, folder, file, _driven })
    }

    /// What a full disk keeps out of the file, `Roll` looks up in the store.
    pub fn set(&mut self, position: usize, state: State) {
        let _ = append(&mut self.file, &(position, state));
    }

    pub fn is_cancelled(&self) -> bool {
        self.folder.join(CANCEL).exists()
    }
}

fn append(file: &mut File, line: &impl Serialize) -> io::Result<()> {
    file.write_all(format!("{}\n", serde_json::to_string(line)?).as_bytes())
}

fn forget_oldest(all: &Path) {
    let mut folders: Vec<_> = fs::read_dir(all).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    folders.sort();
    let ended = folders.iter().rev().skip(REMEMBERED).filter(|folder| !Lock::is_held(&folder.join(DRIVEN)));
    ended.for_each(|folder| drop(fs::remove_dir_all(folder)));
}

/// Anyone's view of a batch.
pub struct Roll {
    pub id: ExecutionId,
    pub members: Vec<Member>,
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
        let mut roll = Self { id: id.clone(), members, store: store.clone(), folder, file, line: Vec::new() };
        roll.catch_up();
        Some(roll)
    }

    pub fn catch_up(&mut self) {
        // Asked first: once the driver has let go, the file has all that it will ever say.
        let is_driven = Lock::is_held(&self.folder.join(DRIVEN));
        while self.file.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            if let Ok((position, state)) = serde_json::from_slice::<(usize, State)>(&self.line)
                && let Some(member) = self.members.get_mut(position)
            {
                member.state = state;
            }
            self.line.clear();
        }
        if !is_driven {
            self.members.iter_mut().for_each(|member| settle(&self.store, member));
        }
    }

    /// Lets no more of its runs start, and asks the others to stop.
    pub fn cancel(&self) -> Result<()> {
        let path = self.folder.join(CANCEL);
        File::create(&path).at(&path)?;
        // The last first, so that none starts in the gap that an earlier one leaves.
        self.accepted().rev().try_for_each(|(_, id)| live::cancel(&self.store, id))
    }

    pub fn accepted(&self) -> impl DoubleEndedIterator<Item = (&Member, &ExecutionId)> {
        self.members.iter().filter_map(|member| match &member.state {
            State::Accepted(id) => Some((member, id)),
            _ => None,
        })
    }
}

/// Finds out what became of a member whose driver has gone.
fn settle(store: &Store, member: &mut Member) {
    let gone = |rest: &str| {
        State::WithoutResult(Outcome::Interrupted, format!("The server or terminal that ran the batch went away{rest}"))
    };
    member.state = match &member.state {
        State::Pending => gone(" before this started. Run it again."),
        State::Accepted(id) if !live::is_alive(store, id) => {
            live::recover(store);
            let stored = store.read(&member.target, id);
            stored.map_or_else(|_| gone(&format!(". Call get_run for {id}.")), |record| State::ended(&record))
        }
        _ => return,
    };
}
