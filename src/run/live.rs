//! Runs that have no result yet. Each has a folder with its journal and a lock that its supervisor holds.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use chrono::{DateTime, Local};

use super::{finish, session, spools};
use crate::files::{self, Lock};
use crate::record::event::{Event, Header};
use crate::record::fold::Fold;
use crate::record::{ExecutionId, Outcome};
use crate::refusal::{AtPath, Code, Result};
use crate::store::Store;
use crate::{equipment, process};

/// How many runs of one project may be queued or running.
pub const QUEUE_LIMIT: usize = 64;
const JOURNAL: &str = "journal.jsonl";
const ALIVE: &str = "alive.lock";
const CANCEL: &str = "cancel";
const RECOVERY: &str = "recovery.lock";
/// The most of a journal that a power cut can take.
const SYNC_INTERVAL: Duration = Duration::from_millis(500);
/// How long a server or a watcher may need to begin the recovery of its run.
const TAKE_OVER_TIME: Duration = Duration::from_secs(1);

pub fn folder(store: &Store, id: &ExecutionId) -> PathBuf {
    store.live_dir().join(id.as_str())
}

/// Oldest first. A run whose supervisor has died is listed until it is recovered.
pub fn ids(store: &Store) -> Vec<ExecutionId> {
    ids_in(&store.live_dir())
}

/// The folders that are named by an id, oldest first.
pub fn ids_in(parent: &Path) -> Vec<ExecutionId> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut ids: Vec<_> = folders.filter_map(|entry| entry.file_name().into_string().ok()?.try_into().ok()).collect();
    ids.sort();
    ids
}

pub fn is_alive(store: &Store, id: &ExecutionId) -> bool {
    Lock::is_held(&folder(store, id).join(ALIVE))
}

/// Asks the supervisor to stop the run. Does nothing if the run has ended.
pub fn cancel(store: &Store, id: &ExecutionId) -> Result<()> {
    leave_request(&folder(store, id).join(CANCEL))
}

/// Creates an empty file, unless its folder has gone.
pub fn leave_request(path: &Path) -> Result<()> {
    match File::create(path) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause).at(path),
        _ => Ok(()),
    }
}

/// Turns the journal of every run whose supervisor has died into a result. Returns what could not be stored.
pub fn recover(store: &Store) -> Vec<String> {
    recover_with(store, &mut |_| Vec::new())
}

/// For a caller that needs no run in particular, and so does not wait while another recovers them.
pub fn recover_unless_busy(store: &Store) -> Vec<String> {
    if wait_for_take_over(store) { Vec::new() } else { recover(store) }
}

/// A dead run's server or watcher is about to make its bench safe. A result from before that would call it unsafe.
/// Returns whether another process is recovering.
fn wait_for_take_over(store: &Store) -> bool {
    let is_owed = || ids(store).iter().any(|id| !is_alive(store, id) && !equipment::left_unsafe_by(id).is_empty());
    let began = Instant::now();
    while !Lock::is_held(&store.live_dir().join(RECOVERY)) {
        if began.elapsed() > TAKE_OVER_TIME || !is_owed() {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}

/// Returns once a run that is no longer alive has its result, or else with what could not be stored.
pub fn await_result(store: &Store, id: &ExecutionId) -> Option<String> {
    folder(store, id).exists().then(|| {
        wait_for_take_over(store);
        recover(store).pop()
    })?
}

/// `make_safe` is called between the end of a run's processes and its result, and returns what went wrong.
pub fn recover_with(store: &Store, make_safe: &mut dyn FnMut(&ExecutionId) -> Vec<String>) -> Vec<String> {
    let dead = || ids(store).into_iter().filter(|id| !is_alive(store, id)).collect::<Vec<_>>();
    if dead().is_empty() {
        return Vec::new();
    }
    let Ok(_one_at_a_time) = Lock::wait(&store.live_dir().join(RECOVERY)) else { return Vec::new() };
    // A run that is being admitted is unlocked for a moment.
    let Ok(dead) = admission(store).map(|_admission| dead()) else { return Vec::new() };
    dead.iter().filter_map(|id| recover_one(store, id, make_safe).err()).map(|refusal| refusal.message).collect()
}

fn recover_one(store: &Store, id: &ExecutionId, make_safe: &mut dyn FnMut(&ExecutionId) -> Vec<String>) -> Result<()> {
    let live = folder(store, id);
    if let Some(Follower { mut fold, .. }) = Follower::open(store, id)
        && !store.files(&fold.header.target, id).result.exists()
    {
        let own = store.files(&fold.header.target, id);
        [own.result, own.markdown, own.docx, own.html].iter().for_each(|path| files::remove_drafts(path));
        let strays = process::end_strays(&fold.header.owner, Duration::from_secs(fold.header.grace_seconds));
        session::leftovers(&strays).into_iter().for_each(|warning| fold.apply(warning));
        let message = "The run's supervisor was killed, or the machine went down.".to_owned();
        fold.apply(Event::Stop { outcome: Outcome::Interrupted, message });
        let mut problems = make_safe(id);
        spools::recover(store, &fold.header);
        let left_unsafe = equipment::left_unsafe_by(id);
        problems.extend(left_unsafe.iter().map(|name| {
            format!(
                "{name} was still marked unsafe when this result was written: look at the bench. \
                 `test-envs equipment recover` runs its safe_state."
            )
        }));
        problems
            .into_iter()
            .for_each(|message| fold.apply(Event::Problem { outcome: Outcome::EnvironmentError, message }));
        fold.apply(Event::UnsafeEquipment(left_unsafe));
        let last_event = fs::metadata(live.join(JOURNAL)).and_then(|metadata| metadata.modified()).ok();
        let duration =
            last_event.zip(fold.started_at).map(|(end, start)| DateTime::<Local>::from(end).fixed_offset() - start);
        finish::recovered(store, fold, duration.map_or(0.0, |duration| duration.as_seconds_f64().max(0.0)))?;
    }
    remove(&live);
    Ok(())
}

fn admission(store: &Store) -> io::Result<Lock> {
    files::create_ignored_folder(&store.live_dir())?;
    Lock::wait(&store.live_dir().join("admission.lock"))
}

fn remove(live: &Path) {
    // The journal goes first: a folder without one is known to need no recovery.
    let _ = files::when_unblocked(|| fs::remove_file(live.join(JOURNAL)));
    let _ = fs::remove_dir_all(live);
}

/// The supervisor's end of a live run.
pub struct Journal {
    pub folder: PathBuf,
    file: BufWriter<File>,
    unsynced_since: Option<Instant>,
    /// The first write that failed.
    pub error: Option<io::Error>,
    alive: Lock,
}

impl Journal {
    /// Gives the run its id and its place in the queue.
    pub fn admit(
        store: &Store,
        id: Option<ExecutionId>,
        header: impl FnOnce(ExecutionId) -> Header,
    ) -> Result<(Self, Header)> {
        let _admission = admission(store).at(&store.dir())?;
        let live = ids(store);
        if live.iter().filter(|id| is_alive(store, id)).count() >= QUEUE_LIMIT {
            return Err(Code::Busy.because(format!(
                "{QUEUE_LIMIT} runs of this project are queued or running, which is the limit. \
                 Wait for some to end, or cancel some: the oldest is {}.",
                live[0]
            )));
        }
        if let Some(id) = id.as_ref().filter(|id| live.contains(id) || store.target_of(id).is_some()) {
            return Err(Code::Conflict.because(format!("There is already a run {id}. get_run shows it.")));
        }
        let header = header(id.unwrap_or_else(|| ExecutionId::after(live.last())));
        let folder = folder(store, &header.execution_id);
        let create = || {
            fs::create_dir(&folder)?;
            let alive = Lock::wait(&folder.join(ALIVE))?;
            let mut file = File::create(folder.join(JOURNAL))?;
            file.write_all(format!("{}\n", serde_json::to_string(&header)?).as_bytes())?;
            io::Result::Ok((alive, BufWriter::with_capacity(1 << 16, file)))
        };
        let (alive, file) = create().inspect_err(|_| remove(&folder)).at(&store.dir())?;
        Ok((Self { folder, file, unsynced_since: Some(Instant::now()), error: None, alive }, header))
    }

    /// `line` is one event, without its newline.
    pub fn append(&mut self, line: &[u8]) {
        self.unsynced_since.get_or_insert_with(Instant::now);
        self.attempt(|file| file.write_all(line).and_then(|()| file.write_all(b"\n")));
    }

    pub fn flush(&mut self) {
        self.attempt(BufWriter::flush);
        if self.unsynced_since.take_if(|since| since.elapsed() > SYNC_INTERVAL).is_some() {
            self.attempt(|file| file.get_ref().sync_data());
        }
    }

    /// Without its folder, as after `git clean`, a run can be neither seen nor cancelled.
    pub fn check_presence(&mut self) {
        if self.error.is_none() && !self.folder.join(JOURNAL).exists() {
            self.error =
                Some(io::Error::other("it was deleted during the run (keep it out of `git clean` and the like)"));
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.folder.join(CANCEL).exists()
    }

    /// Once the result is stored.
    pub fn remove(self) {
        let Self { folder, file, alive, .. } = self;
        drop(file);
        remove(&folder);
        drop(alive);
    }

    fn attempt(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if self.error.is_none() {
            self.error = write(&mut self.file).err();
        }
    }
}

/// Anyone else's view of a live run.
pub struct Follower {
    pub fold: Fold,
    file: BufReader<File>,
    line: Vec<u8>,
}

impl Follower {
    pub fn open(store: &Store, id: &ExecutionId) -> Option<Self> {
        let mut file = BufReader::new(File::open(folder(store, id).join(JOURNAL)).ok()?);
        let fold = Fold::new(read_header(&mut file)?);
        let mut follower = Self { fold, file, line: Vec::new() };
        follower.catch_up();
        Some(follower)
    }

    /// A line that is not whole yet waits for the next call.
    pub fn catch_up(&mut self) {
        while self.file.read_until(b'\n', &mut self.line).is_ok() && self.line.ends_with(b"\n") {
            if let Ok(event) = serde_json::from_slice(&self.line) {
                self.fold.apply(event);
            }
            self.line.clear();
        }
    }
}

pub fn header(store: &Store, id: &ExecutionId) -> Option<Header> {
    read_header(&mut BufReader::new(File::open(folder(store, id).join(JOURNAL)).ok()?))
}

fn read_header(journal: &mut impl BufRead) -> Option<Header> {
    serde_json::from_str(&journal.lines().next()?.ok()?).ok()
}
