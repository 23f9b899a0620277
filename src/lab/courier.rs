//! The thread of a station that reports each run's start and end, and keeps at it until the broker has them.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use sha2::{Digest, Sha256};

use super::ledger::{Entry, Ledger};
use super::link::{Link, json};
use super::messages::{self, CHUNK_BYTES, Ended, Parcel, Started};
use super::subjects::{self, FILES, RUNS};
use super::{bundle, say};
use crate::record::{ExecutionId, RunRecord};
use crate::refusal::{AtPath, Result};
use crate::run::live;
use crate::store::Store;

const RETRY_EVERY: Duration = Duration::from_secs(1);
/// The broker syncs its disk only every two minutes, so what it acknowledged is checked again later.
const AUDIT_EVERY: Duration = Duration::from_secs(3600);
const KEEP_DELIVERED: TimeDelta = TimeDelta::days(1);
/// An upload that broke the link, as on a full broker, must not break each new one at once.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub enum Errand {
    Connected(Arc<Link>),
    Taken(Entry),
    /// Some run has ended.
    Look,
    Stop,
}

struct Duty {
    entry: Entry,
    /// What the present link is known to have been told.
    told_start: bool,
    told_end: bool,
    failures: u32,
    not_before: Instant,
}

impl Duty {
    fn new(entry: Entry) -> (ExecutionId, Self) {
        (entry.id.clone(), Self { entry, told_start: false, told_end: false, failures: 0, not_before: Instant::now() })
    }
}

struct Courier {
    store: Store,
    ledger: Ledger,
}

pub fn start(store: Store, ledger: Ledger) -> (Sender<Errand>, JoinHandle<()>) {
    let entries = ledger.entries().into_iter().filter_map(|entry| entry.inspect_err(|cause| say(cause)).ok());
    let mut duties: BTreeMap<_, _> = entries.map(Duty::new).collect();
    let courier = Courier { store, ledger };
    let (sender, errands) = mpsc::channel();
    let thread = thread::spawn(move || {
        let (mut link, mut audited, mut stopping) = (None, Instant::now(), false);
        while !stopping {
            let mut audit = audited.elapsed() > AUDIT_EVERY;
            match errands.recv_timeout(RETRY_EVERY) {
                Ok(Errand::Connected(new)) => (link, audit) = (Some(new), true),
                Ok(Errand::Taken(entry)) => {
                    let _ = courier.ledger.sync(&entry.id).inspect_err(|cause| say(cause));
                    duties.extend([Duty::new(entry)]);
                }
                Ok(Errand::Look) | Err(RecvTimeoutError::Timeout) => {}
                Ok(Errand::Stop) | Err(RecvTimeoutError::Disconnected) => stopping = true,
            }
            if audit {
                audited = Instant::now();
                duties.values_mut().for_each(|duty| (duty.told_start, duty.told_end) = (false, false));
            }
            if let Some(link) = &link {
                duties.retain(|_, duty| courier.attend(link, duty));
            }
        }
    });
    (sender, thread)
}

impl Courier {
    /// Returns whether the duty remains.
    fn attend(&self, link: &Link, duty: &mut Duty) -> bool {
        if duty.told_end || link.is_broken() || Instant::now() < duty.not_before {
            return true;
        }
        if let Err(cause) = self.report(link, duty) {
            say(format_args!("{} is not delivered yet: {cause}", duty.entry.id));
            duty.not_before = Instant::now() + REST_AFTER_FAILURE * duty.failures.min(60);
            duty.failures += 1;
        }
        let settled = duty.told_end && duty.entry.delivered_at.is_some_and(|time| Utc::now() - time > KEEP_DELIVERED);
        if settled {
            self.ledger.remove(&duty.entry.id);
        }
        !settled
    }

    fn report(&self, link: &Link, duty: &mut Duty) -> Result<()> {
        let (me, id) = (&link.access.member, &duty.entry.id);
        if duty.entry.delivered_at.is_none() || !is_on_broker(link, id)? {
            let Some(ended) = self.end_of(link, &duty.entry)? else {
                if !duty.told_start {
                    link.store(
                        subjects::started(&me.token(), id.as_str()),
                        json(&Started { station: me.name.clone() }),
                    )?;
                    duty.told_start = true;
                }
                return Ok(());
            };
            link.store(subjects::ended(&me.token(), id.as_str()), json(&ended))?;
            duty.entry.delivered_at = Some(Utc::now());
            self.ledger.write(&duty.entry)?;
        }
        duty.told_end = true;
        Ok(())
    }

    /// Nothing while the run goes on.
    fn end_of(&self, link: &Link, entry: &Entry) -> Result<Option<Ended>> {
        if let Some(refusal) = &entry.refusal {
            return Ok(Some(Ended::Refused(refusal.clone())));
        }
        // In this order: a run has its result before it stops being live.
        if live::ids(&self.store).contains(&entry.id) {
            return Ok(None);
        }
        if self.store.target_of(&entry.id).is_none() {
            return Ok(Some(Ended::Refused(messages::not_started(&link.access.member.name))));
        }
        Ok(Some(match self.store.find(&entry.id) {
            Ok(record) => Ended::Finished(self.upload(link, entry, record)?),
            Err(unreadable) => Ended::Refused(unreadable),
        }))
    }

    fn upload(&self, link: &Link, entry: &Entry, record: RunRecord) -> Result<Parcel> {
        say(format_args!("{} ended: {} {}", entry.id, record.status, record.outcome));
        let folder = self.store.dir();
        let mut archive = tempfile::spooled_tempfile_in(4 * CHUNK_BYTES as usize, &folder);
        bundle::pack(&self.store, record, &mut archive).at(&folder)?;
        let bytes = archive.stream_position().at(&folder)?;
        archive.rewind().at(&folder)?;
        let mut digest = Sha256::new();
        for number in 0..bytes.div_ceil(CHUNK_BYTES) {
            let mut chunk = Vec::new();
            archive.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk).at(&folder)?;
            digest.update(&chunk);
            link.store(subjects::chunk(&link.access.member.token(), entry.id.as_str(), number), chunk)?;
        }
        Ok(Parcel { bytes, sha256: hex::encode(digest.finalize()), wishes: entry.wishes.clone() })
    }
}

fn is_on_broker(link: &Link, id: &ExecutionId) -> Result<bool> {
    let me = link.access.member.token();
    let ended = link.last(RUNS, subjects::ended(&me, id.as_str()))?;
    Ok(match ended.and_then(|message| serde_json::from_slice(&message.payload).ok()) {
        // A stream loses its newest messages first, so the last chunk vouches for the others.
        Some(Ended::Finished(parcel)) => {
            link.last(FILES, subjects::chunk(&me, id.as_str(), parcel.chunks().saturating_sub(1)))?.is_some()
        }
        Some(Ended::Refused(_)) => true,
        None => false,
    })
}
