//! Keeps the index equal to the result files, without reading a folder that has not changed.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::UNIX_EPOCH;

use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};

use super::{RESULT_SUFFIX, Store};
use crate::record::{Case, CaseStatus, ExecutionId, Kind, Outcome, RunRecord, TargetKey};

/// A change to these tables needs a new file name in `index`, so that two releases can share a project.
pub const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS targets (
        target INTEGER PRIMARY KEY, type TEXT, name TEXT, stamp TEXT, UNIQUE (type, name));
    CREATE TABLE IF NOT EXISTS runs (
        run INTEGER PRIMARY KEY, target INTEGER, id TEXT, position TEXT, stamp TEXT, mode TEXT, station TEXT, kind TEXT,
        requester TEXT, status TEXT, branch TEXT, code TEXT, covered INTEGER, size INTEGER, row TEXT, params TEXT,
        UNIQUE (target, id));
    CREATE INDEX IF NOT EXISTS runs_in_order ON runs (target, position);
    CREATE INDEX IF NOT EXISTS runs_by_bench ON runs (target, mode, station, params, position);
    CREATE INDEX IF NOT EXISTS runs_on_station ON runs (target, mode, station, position);
    CREATE INDEX IF NOT EXISTS runs_by_code ON runs (target, mode, station, params, code, position)
        WHERE code IS NOT NULL;
    CREATE INDEX IF NOT EXISTS runs_covered ON runs (target, position) WHERE covered;
    CREATE INDEX IF NOT EXISTS runs_passed ON runs (target, position) WHERE status = 'PASS';
    CREATE TABLE IF NOT EXISTS totals (
        target INTEGER, mode TEXT, station TEXT, kind TEXT, status TEXT, branch TEXT, covered INTEGER, total INTEGER,
        params TEXT, PRIMARY KEY (target, mode, station, params, kind, status, branch, covered)) WITHOUT ROWID;
    CREATE TRIGGER IF NOT EXISTS count_run AFTER INSERT ON runs BEGIN
        INSERT INTO totals
        VALUES (new.target, new.mode, new.station, new.kind, new.status, new.branch, new.covered, 1, new.params)
        ON CONFLICT DO UPDATE SET total = total + 1;
    END;
    CREATE TRIGGER IF NOT EXISTS forget_run AFTER DELETE ON runs BEGIN
        UPDATE totals SET total = total - 1 WHERE (target, mode, station, params, kind, status, branch, covered)
            = (old.target, old.mode, old.station, old.params, old.kind, old.status, old.branch, old.covered);
        DELETE FROM cases WHERE run = old.run;
        DELETE FROM failures WHERE run = old.run;
        DELETE FROM measurements WHERE run = old.run;
        DELETE FROM levels WHERE run = old.run;
    END;
    CREATE TABLE IF NOT EXISTS cases (
        run INTEGER, key INTEGER, status TEXT, flaky INTEGER, PRIMARY KEY (run, key)) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS flaky_cases ON cases (key, run) WHERE flaky;
    CREATE TABLE IF NOT EXISTS failures (
        target INTEGER, mode TEXT, station TEXT, key INTEGER, position TEXT, run INTEGER, code TEXT, params TEXT,
        PRIMARY KEY (target, mode, station, params, key, position)) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS failures_by_run ON failures (run);
    CREATE TABLE IF NOT EXISTS measurements (run INTEGER, case_id TEXT, name TEXT, point TEXT);
    CREATE INDEX IF NOT EXISTS measurements_by_run ON measurements (run);
    CREATE TABLE IF NOT EXISTS levels (run INTEGER PRIMARY KEY, packed BLOB);
    CREATE TABLE IF NOT EXISTS damaged (target INTEGER, id TEXT, stamp TEXT, message TEXT, PRIMARY KEY (target, id));
";

/// Overwriting a file leaves its folder's time alone, so this many of the newest are looked at every time.
const RECENT_FILES: u32 = 30;

/// Changes whenever the file or the folder's listing does.
pub fn stamp(path: &Path) -> Option<String> {
    let metadata = fs::metadata(path).ok()?;
    Some(format!("{}:{}", metadata.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos(), metadata.len()))
}

/// Stands for a case id, which may be long, in every row.
pub fn case_key(id: &str) -> i64 {
    Sha256::digest(id).iter().take(8).fold(0, |key, byte| key << 8 | i64::from(*byte))
}

/// One target's results folder and its rows.
pub struct Folder<'a> {
    pub db: &'a Connection,
    pub store: &'a Store,
    pub key: &'a TargetKey,
}

impl Folder<'_> {
    pub fn stamp(&self) -> Option<String> {
        stamp(&self.store.target_dir("results", self.key))
    }

    /// The target's number, and the folder's stamp when it was last read.
    pub fn known(&self) -> rusqlite::Result<Option<(i64, Option<String>)>> {
        let mut query = self.db.prepare_cached("SELECT target, stamp FROM targets WHERE type = ? AND name = ?")?;
        query.query_row((self.key.test_type.as_str(), &self.key.name), |row| row.try_into()).optional()
    }

    /// The target's number, once its rows match its files.
    pub fn sync(&self) -> rusqlite::Result<i64> {
        let now = self.stamp();
        if let Some((target, then)) = self.known()?
            && then == now
            && self.recent_files_unchanged(target)?
        {
            return Ok(target);
        }
        let transaction = self.db.unchecked_transaction()?;
        let names = (self.key.test_type.as_str(), &self.key.name);
        self.db.execute("INSERT OR IGNORE INTO targets (type, name) VALUES (?, ?)", names)?;
        let (target, _) = self.known()?.ok_or(rusqlite::Error::QueryReturnedNoRows)?;
        self.rescan(target)?;
        self.set_stamp(target, now)?;
        transaction.commit()?;
        Ok(target)
    }

    pub fn set_stamp(&self, target: i64, stamp: Option<String>) -> rusqlite::Result<()> {
        self.db.execute("UPDATE targets SET stamp = ? WHERE target = ?", (stamp, target)).map(drop)
    }

    fn file_stamp(&self, id: &str) -> Option<String> {
        stamp(&self.store.target_dir("results", self.key).join(format!("{id}{RESULT_SUFFIX}")))
    }

    fn recent_files_unchanged(&self, target: i64) -> rusqlite::Result<bool> {
        let mut query = self.db.prepare_cached(
            "SELECT id, stamp FROM damaged WHERE target = ?1 UNION ALL
             SELECT * FROM (SELECT id, stamp FROM runs WHERE target = ?1 ORDER BY position DESC LIMIT ?2)",
        )?;
        let files: Vec<(String, Option<String>)> =
            query.query_map((target, RECENT_FILES), |row| row.try_into())?.collect::<Result<_, _>>()?;
        Ok(files.into_iter().all(|(id, stamp)| self.file_stamp(&id) == stamp))
    }

    fn rescan(&self, target: i64) -> rusqlite::Result<()> {
        let mut query = self.db.prepare("SELECT id, stamp FROM runs WHERE target = ?")?;
        let mut outdated: HashMap<String, Option<String>> =
            query.query_map([target], |row| row.try_into())?.collect::<Result<_, _>>()?;
        let entries = fs::read_dir(self.store.target_dir("results", self.key)).into_iter().flatten().flatten();
        let ids = entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(RESULT_SUFFIX)?.to_owned()));
        let mut fresh = Vec::new();
        for id in ids.filter_map(|id| ExecutionId::try_from(id).ok()) {
            if outdated.get(id.as_str()).is_some_and(|stamp| *stamp == self.file_stamp(id.as_str())) {
                outdated.remove(id.as_str());
            } else {
                fresh.push(id);
            }
        }
        self.db.execute("DELETE FROM damaged WHERE target = ?", [target])?;
        for id in outdated.keys() {
            self.forget(target, id)?;
        }
        fresh.sort();
        for id in fresh {
            let stamp = self.file_stamp(id.as_str());
            match self.store.read(self.key, &id) {
                Ok(record) => self.insert(target, &record)?,
                Err(refusal) => {
                    let row = (target, id.as_str(), stamp, refusal.message);
                    self.db.execute("INSERT INTO damaged VALUES (?, ?, ?, ?)", row)?;
                }
            }
        }
        self.correct_order(target)
    }

    pub fn forget(&self, target: i64, id: &str) -> rusqlite::Result<()> {
        self.db.prepare_cached("DELETE FROM runs WHERE target = ? AND id = ?")?.execute((target, id)).map(drop)
    }

    pub fn insert(&self, target: i64, record: &RunRecord) -> rusqlite::Result<()> {
        let id = record.execution_id.as_str();
        let (row, code) = (super::index::RunRow::of(record), code_of(record));
        let (position, params) = (row.position().text(), row.params.key());
        let mut insert = self
            .db
            .prepare_cached("INSERT OR IGNORE INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        let added = insert.execute(params![
            target,
            id,
            position,
            self.file_stamp(id),
            record.fixture_mode.as_str(),
            record.station,
            record.kind.as_str(),
            record.test_request.as_str(),
            record.status.as_str(),
            record.git.branch.as_deref().unwrap_or_default(),
            code,
            record.coverage.is_some(),
            record.summary.total.cast_signed(),
            serde_json::json!(row).to_string(),
            params,
        ])?;
        // What a trial or a board with the wrong firmware found on other code says nothing about a case today.
        if added == 0 || record.kind == Kind::Trial || record.outcome == Outcome::WrongFirmware {
            return Ok(());
        }
        let run = self.db.last_insert_rowid();
        let mut add_case = self.db.prepare_cached("INSERT OR IGNORE INTO cases VALUES (?, ?, ?, ?)")?;
        let mut add_failure =
            self.db.prepare_cached("INSERT OR IGNORE INTO failures VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
        let mut add_measurement = self.db.prepare_cached("INSERT INTO measurements VALUES (?, ?, ?, ?)")?;
        let mut keyed: Vec<_> = record.cases.iter().map(|case| (case_key(&case.id), case)).collect();
        // In any other order, a large run's rows would thrash SQLite's page cache.
        keyed.sort_by_key(|(key, _)| *key);
        for (key, case) in keyed {
            let status = if was_stopped_from_outside(record, case) { CaseStatus::NotRun } else { case.status };
            add_case.execute((run, key, status.as_str(), case.flaky))?;
            if status.is_failure() {
                add_failure.execute((
                    target,
                    record.fixture_mode.as_str(),
                    &record.station,
                    key,
                    &position,
                    run,
                    &code,
                    &params,
                ))?;
            }
        }
        for case in &record.cases {
            for (name, point) in super::index::points_of(record, case) {
                add_measurement.execute((run, &case.id, name, serde_json::json!(point).to_string()))?;
            }
        }
        super::index::insert_levels(self.db, run, record)
    }
}

/// A case that someone cancelled says nothing of the code, so its next pass is neither a fix nor luck.
pub fn was_stopped_from_outside(record: &RunRecord, case: &Case) -> bool {
    record.outcome.was_called_off()
        && case.status == CaseStatus::Error
        && case.faults.first().is_some_and(|fault| fault.phase.is_none())
}

/// Equal for two runs if no edit between them can have reached the second.
pub fn code_of(record: &RunRecord) -> Option<String> {
    let artifacts = record.artifacts.iter().filter_map(|artifact| artifact.sha256.as_deref());
    let own = record.harness.as_ref().and_then(|harness| harness.code.as_deref());
    let parts: Vec<_> = [own.or(record.git.fingerprint.as_deref())?].into_iter().chain(artifacts).collect();
    Some(hex::encode(Sha256::digest(parts.join(" "))))
}
