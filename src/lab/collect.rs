//! Brings finished runs from the broker into this project's store.

use std::cell::LazyCell;
use std::io::{Seek, Write};
use std::time::Instant;

use async_nats::jetstream::message::StreamMessage;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::caller::Caller;
use super::link::{Link, json};
use super::member::token;
use super::messages::{CHUNK_BYTES, Claim, Ended, Parcel};
use super::subjects::{self, FILES, LabId, RUNS};
use super::{bundle, other_code};
use crate::files::{self, Durability, Lock};
use crate::record::{ExecutionId, Git, PandocFormat, RunRecord};
use crate::refusal::{AtPath, Code, Refusal, Result};
use crate::registry::Registry;
use crate::store::Store;
use crate::store::index::{Index, OwnChange};
use crate::{git, report};

/// How far this project has read. Losing it costs only time.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Bookmark {
    sequence: u64,
    /// A broker that lost its latest messages gives their numbers to others.
    subject: String,
    time: String,
}

impl Bookmark {
    fn at(message: &StreamMessage) -> Self {
        Self { sequence: message.sequence, subject: message.subject.to_string(), time: message.time.to_string() }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Fetched {
    pub fetched: Vec<ExecutionId>,
    pub warnings: Vec<String>,
}

/// Every run of the lab that has ended since the last call, whoever asked for it.
pub fn all(caller: &Caller, registry: &Registry, deadline: Option<Instant>) -> Result<Fetched> {
    let (link, store, mut collected) = (&caller.link, registry.store(), Fetched::default());
    let path = store.cache_dir().join("lab.json");
    let after = |sequence| link.next(RUNS, subjects::ended("*", "*"), sequence);
    let mut bookmark: Bookmark = files::read_json(&path).unwrap_or_default();
    if after(bookmark.sequence.saturating_sub(1))?.is_none_or(|message| Bookmark::at(&message) != bookmark) {
        bookmark = Bookmark::default();
    }
    files::create_ignored_folder(&store.cache_dir()).at(&path)?;
    let ours = LazyCell::new(|| git::snapshot(&store, &registry.generated_globs()));
    while let Some(message) = after(bookmark.sequence)? {
        if deadline.is_some_and(|deadline| Instant::now() > deadline) {
            collected
                .warnings
                .push("The lab has more results than were fetched so far. Run `test-envs lab sync`.".into());
            break;
        }
        if let Some((station, run)) = subjects::station_and_run(&message.subject)
            && let Ok(Ended::Finished(parcel)) = serde_json::from_slice(&message.payload)
            && store.target_of(&run.id).is_none()
            && caller
                .claim(&run)?
                .is_none_or(|claim| matches!(claim, Claim::Taken { station: taker } if taker == station))
        {
            match one(link, registry, station, &run, &parcel, || ours.clone()) {
                Ok(_) => collected.fetched.push(run.id),
                Err(refusal) if refusal.code == Code::StorageError || link.is_broken() => return Err(refusal),
                Err(rejected) => collected.warnings.push(rejected.message),
            }
        }
        bookmark = Bookmark::at(&message);
        files::replace(&path, &json(&bookmark), Durability::Derived).at(&path)?;
    }
    Ok(collected)
}

/// Stores one run and writes its reports. A result that is already there stays as it is. `ours` is this checkout's code.
pub fn one(
    link: &Link,
    registry: &Registry,
    station: &str,
    run: &LabId,
    parcel: &Parcel,
    ours: impl FnOnce() -> Git,
) -> Result<RunRecord> {
    let (store, cache) = (registry.store(), registry.store().cache_dir());
    let is_mine = parcel.reports.caller == link.access.member.token();
    let pandoc = if is_mine { parcel.reports.pandoc } else { PandocFormat::None };
    files::create_ignored_folder(&cache).at(&cache)?;
    let mut archive = tempfile::spooled_tempfile_in(4 * CHUNK_BYTES as usize, &cache);
    download(link, &store, station, run, parcel, &mut archive)?;
    archive.rewind().at(&cache)?;
    let mut record = bundle::inspect(&mut archive, station, run).map_err(|reason| rejected(station, run, &reason))?;
    // On Windows two spellings would be one folder, and on Linux two histories.
    if let Ok(known) = registry.lookup(&record.test_id, Some(record.test_type)) {
        record.test_id = known.name;
    }

    let _one_writer = Lock::wait(&cache.join("lab.lock")).at(&cache)?;
    if store.target_of(&run.id).is_some() {
        let mut stored = store.find(&run.id)?;
        if token(&stored.station) != station {
            return Err(rejected(station, run, &format!("that run is already stored, from {}", stored.station)));
        }
        stored.warnings.extend(report::write(&store, &stored, false, pandoc));
        return Ok(stored);
    }
    archive.rewind().at(&cache)?;
    let (index, target) = (Index::new(&store), record.target());
    let (change, unpacked) = OwnChange::around(&store, &target, || bundle::unpack(archive, &store, &mut record));
    match unpacked {
        // Such as a file and a folder of one name. Other faults are this disk's, and worth another try.
        Err(cause) if bundle::is_own_fault(&cause) => return Err(rejected(station, run, &cause.to_string())),
        unpacked => unpacked.at(&store.dir())?,
    }
    let _ = index.accept_own_change(&target, &change);
    other_code::mark(&store, &mut record, is_mine, ours);
    let warnings = report::write(&store, &record, parcel.reports.markdown, pandoc);
    record.add_report_warnings(warnings);
    record.reports = store.existing_reports(&record);
    index.add_result(&record)?;
    Ok(record)
}

fn download(
    link: &Link,
    store: &Store,
    station: &str,
    run: &LabId,
    parcel: &Parcel,
    into: &mut impl Write,
) -> Result<()> {
    if parcel.bytes > bundle::MAX_BYTES {
        return Err(rejected(station, run, "it is larger than a run may be"));
    }
    let mut digest = Sha256::new();
    for number in 0..parcel.chunks() {
        let chunk = link.last(FILES, subjects::chunk(station, run.id.as_str(), number))?;
        let chunk = chunk.ok_or_else(|| rejected(station, run, "the broker has lost a part of it"))?;
        digest.update(&chunk.payload);
        into.write_all(&chunk.payload).at(&store.cache_dir())?;
    }
    match hex::encode(digest.finalize()) == parcel.sha256 {
        true => Ok(()),
        false => Err(rejected(station, run, "its checksum is wrong")),
    }
}

fn rejected(station: &str, run: &LabId, reason: &str) -> Refusal {
    Code::Unavailable.because(format!(
        "The result of {} from {station} was not stored: {reason}. The original is in that station's reports folder.",
        run.id
    ))
}
