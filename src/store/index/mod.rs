//! Answers questions about past runs from a SQLite index. The index is derived: any fault rebuilds it.

mod case_history;
mod filter;
mod levels;
mod order;
mod row;
mod trends;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};
use serde::de::DeserializeOwned;

pub use self::case_history::CaseHistory;
pub use self::filter::RunFilter;
use self::filter::WHOLE;
pub(super) use self::levels::insert_levels;
pub use self::levels::judged_points;
pub use self::order::Position;
pub use self::row::RunRow;
pub use self::trends::{Point, Trend, points_of};
use super::Store;
use super::sync::{self, Folder};
use crate::files;
use crate::record::{RunRecord, Status, TargetKey, TestType};
use crate::refusal::{AtPath, Result};

pub struct Index {
    store: Store,
    db: RefCell<Option<Connection>>,
}

/// The stamps of a results folder around a change of our own that added no result.
#[derive(Debug, Clone, Default)]
pub struct OwnChange(Option<String>, Option<String>);

impl OwnChange {
    pub fn around<T>(store: &Store, target: &TargetKey, change: impl FnOnce() -> T) -> (Self, T) {
        let folder = store.target_dir("results", target);
        let (before, made) = (sync::stamp(&folder), change());
        (Self(before, sync::stamp(&folder)), made)
    }
}

impl Index {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), db: RefCell::new(None) }
    }

    /// Newest first.
    pub fn runs(&self, target: &TargetKey, filter: &RunFilter, limit: usize) -> Result<Vec<RunRow>> {
        self.synced(target, |db, target| {
            if filter.upper_bound(db, target)? == 0 {
                return Ok(Vec::new());
            }
            let (source, values) = filter.source(db, target)?;
            let case_status = if filter.case_id.is_some() { "cases.status" } else { "NULL" };
            let limit = i64::try_from(limit).unwrap_or(i64::MAX);
            let mut query =
                db.prepare(&format!("SELECT row, {case_status} {source} ORDER BY position DESC LIMIT {limit}"))?;
            let rows = query.query_map(values, |row| {
                let case_status = row.get::<_, Option<String>>(1)?.and_then(|word| word.parse().ok());
                Ok(RunRow { case_status, ..from_json(row, 0)? })
            })?;
            rows.collect()
        })
    }

    /// The median of the latest runs that reached a verdict.
    pub fn usual_seconds(&self, target: &TargetKey, filter: &RunFilter) -> Option<f64> {
        let rows = self.runs(target, filter, 9).ok()?;
        let mut seconds: Vec<_> =
            rows.iter().filter(|row| row.status != Status::Error).map(|row| row.duration_seconds).collect();
        seconds.sort_by(f64::total_cmp);
        seconds.get(seconds.len() / 2).copied()
    }

    pub fn latest(&self, target: &TargetKey, filter: &RunFilter) -> Result<Option<RunRow>> {
        Ok(self.runs(target, filter, 1)?.pop())
    }

    /// The latest run of each target that has one, newest first.
    pub fn latest_of_each(&self, test_type: Option<TestType>, filter: &RunFilter) -> Result<Vec<(TargetKey, RunRow)>> {
        let mut latest = Vec::new();
        for target in self.store.stored_targets() {
            if test_type.is_none_or(|wanted| wanted == target.test_type) {
                latest.extend(self.latest(&target, filter)?.map(|row| (target, row)));
            }
        }
        latest.sort_by_cached_key(|(_, run)| Reverse(run.position()));
        Ok(latest)
    }

    /// The latest full run or import for each mode and station.
    pub fn latest_by_mode_and_station(&self, target: &TargetKey) -> Result<Vec<RunRow>> {
        self.synced(target, |db, target| {
            let mut query = db.prepare(&format!(
                "SELECT (SELECT row FROM runs WHERE target = ?1 AND mode = totals.mode AND station = totals.station
                         AND {WHOLE} ORDER BY position DESC LIMIT 1)
                 FROM totals WHERE target = ?1 AND {WHOLE} AND total > 0 GROUP BY mode, station"
            ))?;
            query.query_map([target], |row| from_json(row, 0))?.collect()
        })
    }

    /// The same for each set of parameters.
    pub fn latest_by_conditions(&self, target: &TargetKey) -> Result<Vec<RunRow>> {
        self.synced(target, |db, target| {
            let mut query = db.prepare(&format!(
                "SELECT (SELECT row FROM runs WHERE target = ?1 AND mode = totals.mode AND station = totals.station
                         AND params = totals.params AND {WHOLE} ORDER BY position DESC LIMIT 1)
                 FROM totals WHERE target = ?1 AND {WHOLE} AND total > 0 GROUP BY mode, station, params"
            ))?;
            query.query_map([target], |row| from_json(row, 0))?.collect()
        })
    }

    pub fn count(&self, target: &TargetKey, filter: &RunFilter) -> Result<u64> {
        let count: i64 = self.synced(target, |db, target| {
            let is_anyones = !filter.without_lab && !filter.without_other_code && filter.sender.is_none();
            if filter.case_id.is_none() && filter.before.is_none() && is_anyones {
                return filter.upper_bound(db, target);
            }
            let (source, values) = filter.source(db, target)?;
            db.query_row(&format!("SELECT count(*) {source}"), values, |row| row.get(0))
        })?;
        Ok(count.unsigned_abs())
    }

    /// A message for each result file that cannot be read.
    pub fn damaged(&self, target: &TargetKey) -> Result<Vec<String>> {
        self.synced(target, |db, target| {
            db.prepare("SELECT message FROM damaged WHERE target = ?")?.query_map([target], |row| row.get(0))?.collect()
        })
    }

    /// The history of each case of `record` that fails now or has ever failed, by its position in `record.cases`.
    pub fn history_of(&self, record: &RunRecord) -> Result<BTreeMap<usize, CaseHistory>> {
        self.synced(&record.target(), |db, target| case_history::of(db, target, record))
    }

    /// Spares the next query a rescan that `change` alone would cause.
    pub fn accept_own_change(&self, target: &TargetKey, change: &OwnChange) -> Result<()> {
        self.with_db(|db| {
            let folder = Folder { db, store: &self.store, key: target };
            match folder.known()? {
                Some((target, stamp)) if stamp == change.0 => folder.set_stamp(target, change.1.clone()),
                _ => Ok(()),
            }
        })
    }

    /// Writes the result file, once, and indexes it. A fault in the index does not lose the result.
    pub fn add_result(&self, record: &RunRecord) -> Result<()> {
        let (key, path) = (record.target(), self.store.files_of(record).result);
        let (change, written) = OwnChange::around(&self.store, &key, || files::write_json(&path, record));
        written.at(&path)?;
        let _ = self.with_db(|db| {
            let folder = Folder { db, store: &self.store, key: &key };
            let transaction = db.unchecked_transaction()?;
            if let Some((target, stamp)) = folder.known()?
                && stamp == change.0
            {
                folder.insert(target, record)?;
                folder.set_stamp(target, change.1.clone())?;
            }
            transaction.commit()
        });
        Ok(())
    }

    fn synced<T>(&self, key: &TargetKey, query: impl Fn(&Connection, i64) -> rusqlite::Result<T>) -> Result<T> {
        self.with_db(|db| query(db, Folder { db, store: &self.store, key }.sync()?))
    }

    /// Tries the file, then a rebuilt file, then memory, so that a read-only folder can still be queried.
    fn with_db<T>(&self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let attempt = |open: &dyn Fn() -> rusqlite::Result<Connection>| {
            let db = self.db.take().map_or_else(|| open().and_then(prepare), Ok)?;
            let answer = work(&db)?;
            self.db.replace(Some(db));
            Ok::<T, rusqlite::Error>(answer)
        };
        let open_file = || {
            let _ = files::create_ignored_folder(&self.store.cache_dir());
            Connection::open(self.path())
        };
        attempt(&open_file)
            .or_else(|_| {
                let _ = fs::remove_file(self.path());
                attempt(&open_file)
            })
            .or_else(|_| attempt(&Connection::open_in_memory))
            .at(&self.path())
    }

    fn path(&self) -> PathBuf {
        self.store.cache_dir().join("index-6.sqlite")
    }
}

fn prepare(mut db: Connection) -> rusqlite::Result<Connection> {
    db.set_transaction_behavior(TransactionBehavior::Immediate);
    db.busy_timeout(Duration::from_secs(60))?;
    // No WAL, which fails on network drives. No syncing, since the result files are the record.
    db.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE;")?;
    db.execute_batch(sync::TABLES)?;
    Ok(db)
}

fn from_json<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?)
        .map_err(|cause| rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, cause.into()))
}
