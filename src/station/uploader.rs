//! The thread of a station that reports each run's start and end, and keeps at it until the broker has them.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use sha2::{Digest, Sha256};

use super::say;
use crate::lab::bundle;
use crate::lab::link::{Link, json};
use crate::lab::messages::{self, CHUNK_BYTES, Ended, Parcel, Started};
use crate::lab::outbox::{Outbox, OutboxEntry};
use crate::lab::subjects::{self, FILES, RUNS};
use crate::record::{ExecutionId, Kind, RunRecord};
use crate::refusal::{AtPath, Result};
use crate::run::live;
use crate::store::Store;

const RETRY_EVERY: Duration = Duration::from_secs(1);
/// The broker syncs its disk only every two minutes, so what it acknowledged is checked again later.
const AUDIT_EVERY: Duration = Duration::from_secs(3600);
const KEEP_DELIVERED: TimeDelta = TimeDelta::days(1);
/// An upload that broke the link, as on a full broker, must not break each new one at once.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub enum Notice {
    Connected(Arc<Link>),
    Taken(OutboxEntry),
    /// Some run has ended.
    Look,
    Stop,
}

struct Delivery {
    entry: OutboxEntry,
    /// What the present link is known to have been told.
    told_start: bool,
    told_end: bool,
    failures: u32,
    not_before: Instant,
}

impl Delivery {
    fn new(entry: OutboxEntry) -> (ExecutionId, Self) {
        (entry.id.clone(), Self { entry, told_start: false, told_end: false, failures: 0, not_before: Instant::now() })
    }
}

struct Uploader {
    store: Store,
    outbox: Outbox,
}

pub fn start(store: Store, outbox: Outbox) -> (Sender<Notice>, JoinHandle<()>) {
    let entries = outbox.entries().into_iter().filter_map(|entry| entry.inspect_err(|cause| say(cause)).ok());
    let mut deliveries: BTreeMap<_, _> = entries.map(Delivery::new).collect();
    let uploader = Uploader { store, outbox };
    let (sender, notices) = mpsc::channel();
    let thread = thread::spawn(move || {
        let (mut link, mut audited, mut stopping) = (None, Instant::now(), false);
        while !stopping {
            let mut audit = audited.elapsed() > AUDIT_EVERY;
            match notices.recv_timeout(RETRY_EVERY) {
                Ok(Notice::Connected(new)) => (link, audit) = (Some(new), true),
                Ok(Notice::Taken(entry)) => {
                    let _ = uploader.outbox.sync(&entry.id).inspect_err(|cause| say(cause));
                    deliveries.extend([Delivery::new(entry)]);
                }
                Ok(Notice::Look) | Err(RecvTimeoutError::Timeout) => {}
                Ok(Notice::Stop) | Err(RecvTimeoutError::Disconnected) => stopping = true,
            }
            if audit {
                audited = Instant::now();
                deliveries.values_mut().for_each(|delivery| (delivery.told_start, delivery.told_end) = (false, false));
            }
            if let Some(link) = &link {
                deliveries.retain(|_, delivery| uploader.attend(link, delivery));
            }
        }
    });
    (sender, thread)
}

impl Uploader {
    /// Returns whether the delivery remains.
    fn attend(&self, link: &Link, delivery: &mut Delivery) -> bool {
        if delivery.told_end || link.is_broken() || Instant::now() < delivery.not_before {
            return true;
        }
        if let Err(cause) = self.report(link, delivery) {
            say(format_args!("{} is not delivered yet: {cause}", delivery.entry.id));
            delivery.not_before = Instant::now() + REST_AFTER_FAILURE * delivery.failures.min(60);
            delivery.failures += 1;
        }
        let settled =
            delivery.told_end && delivery.entry.delivered_at.is_some_and(|time| Utc::now() - time > KEEP_DELIVERED);
        if settled {
            self.outbox.remove(&delivery.entry.id);
        }
        !settled
    }

    fn report(&self, link: &Link, delivery: &mut Delivery) -> Result<()> {
        let (me, id) = (&link.access.member, &delivery.entry.id);
        if delivery.entry.delivered_at.is_none() || !is_on_broker(link, id)? {
            let Some(ended) = self.end_of(link, &delivery.entry)? else {
                if !delivery.told_start {
                    link.store(
                        subjects::started(&me.token(), id.as_str()),
                        json(&Started { station: me.name.clone() }),
                    )?;
                    delivery.told_start = true;
                }
                return Ok(());
            };
            link.store(subjects::ended(&me.token(), id.as_str()), json(&ended))?;
            delivery.entry.delivered_at = Some(Utc::now());
            self.outbox.write(&delivery.entry)?;
        }
        delivery.told_end = true;
        Ok(())
    }

    /// Nothing while the run goes on.
    fn end_of(&self, link: &Link, entry: &OutboxEntry) -> Result<Option<Ended>> {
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
            Ok(record) if record.kind == Kind::Trial => Ended::Trial(self.upload(link, entry, record)?),
            Ok(record) => Ended::Finished(self.upload(link, entry, record)?),
            Err(unreadable) => Ended::Refused(unreadable),
        }))
    }

    fn upload(&self, link: &Link, entry: &OutboxEntry, record: RunRecord) -> Result<Parcel> {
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
        Ok(Parcel { bytes, sha256: hex::encode(digest.finalize()), reports: entry.reports.clone() })
    }
}

fn is_on_broker(link: &Link, id: &ExecutionId) -> Result<bool> {
    let me = link.access.member.token();
    let ended = link.last(RUNS, subjects::ended(&me, id.as_str()))?;
    Ok(match ended.and_then(|message| serde_json::from_slice(&message.payload).ok()) {
        // A stream loses its newest messages first, so the last chunk vouches for the others.
        Some(Ended::Finished(parcel) | Ended::Trial(parcel)) => {
            link.last(FILES, subjects::chunk(&me, id.as_str(), parcel.chunks().saturating_sub(1)))?.is_some()
        }
        Some(Ended::Refused(_)) => true,
        None => false,
    })
}
