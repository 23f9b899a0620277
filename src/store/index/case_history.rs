//! What earlier runs under the same conditions say of a run's cases. No query reads all of them.

use std::collections::{BTreeMap, HashSet};

use rusqlite::types::Null;
use rusqlite::{Connection, OptionalExtension, Result, ToSql, Transaction, TransactionBehavior};

use super::RunRow;
use crate::record::{Case, CaseStatus, RunRecord};
use crate::store::sync::{case_key, code_of, was_stopped_from_outside};

const BENCH: &str = "target = ?1 AND mode = ?2 AND station = ?3 AND params = ?7";
/// How many failures of a case, and how many runs of one state of the code, are searched for a sign of flakiness.
const WINDOW: u32 = 100;

#[derive(Debug, Clone, Copy, Default)]
pub struct CaseHistory {
    pub failed_last_time: bool,
    /// That last failure was on the code that is being tested now.
    pub on_same_code: bool,
    /// For a case that fails now.
    pub passed_on_this_code: bool,
    /// For a case whose result differs from last time: it has both passed and failed on some identical code.
    pub was_flaky: bool,
    /// On this code, this run included, it passed only in runs of fewer cases than any in which it failed.
    pub passes_only_in_part: bool,
}

struct Earlier<'a> {
    db: &'a Connection,
    target: i64,
    record: &'a RunRecord,
    position: String,
    params: String,
    code: Option<String>,
}

pub fn of(db: &Connection, target: i64, record: &RunRecord) -> Result<BTreeMap<usize, CaseHistory>> {
    // Without one, each of the many small queries would lock and unlock the file.
    let _reading = Transaction::new_unchecked(db, TransactionBehavior::Deferred)?;
    let earlier = Earlier {
        db,
        target,
        record,
        position: RunRow::of(record).position().text(),
        params: record.about.params.key(),
        code: code_of(record),
    };
    let ever_failed = earlier.ever_failed()?;
    let judged = record.cases.iter().enumerate().filter(|(_, case)| match case.status {
        CaseStatus::Passed => !ever_failed.is_empty() && ever_failed.contains(&case_key(&case.id)),
        status => status.is_failure(),
    });
    judged.map(|(position, case)| Ok((position, earlier.history_of(case)?))).collect()
}

impl Earlier<'_> {
    /// Steps from key to key, so that the cost does not grow with the number of failed runs.
    fn ever_failed(&self) -> Result<HashSet<i64>> {
        let sql = format!("SELECT key FROM failures WHERE {BENCH} AND key > ?5 ORDER BY key LIMIT 1");
        let mut query = self.db.prepare_cached(&sql)?;
        let (mut keys, mut after) = (HashSet::new(), i64::MIN);
        while let Some(key) = query.query_row(self.values(after, &Null), |row| row.get(0)).optional()? {
            keys.insert(key);
            after = key;
        }
        Ok(keys)
    }

    fn history_of(&self, case: &Case) -> Result<CaseHistory> {
        let (key, fails) = (case_key(&case.id), case.status.is_failure());
        let mut history = CaseHistory::default();
        if let Some((since, failed_code)) = self.failures(key, 1)?.first() {
            let later_pass = "runs INDEXED BY runs_by_bench CROSS JOIN cases USING (run) WHERE position > ?6";
            history.failed_last_time = !self.exists(later_pass, "cases.status = 'passed'", key, since)?;
            history.on_same_code = self.code.is_some() && self.code == *failed_code;
        }
        if fails && !was_stopped_from_outside(self.record, case) {
            history.passed_on_this_code = self.passed_on(self.code.as_deref(), key)?;
        }
        if !case.flaky && if fails { history.passed_on_this_code } else { history.on_same_code } {
            history.passes_only_in_part = self.passes_only_in_part(key, fails)?;
        }
        if fails != history.failed_last_time {
            let failures = self.failures(key, WINDOW)?;
            history.was_flaky = self.exists("cases CROSS JOIN runs USING (run) WHERE ?6", "flaky", key, &true)?;
            for code in failures.iter().map(|(_, code)| code.as_deref()).collect::<HashSet<_>>() {
                history.was_flaky = history.was_flaky || self.passed_on(code, key)?;
            }
        }
        Ok(history)
    }

    /// The position and code of the latest failures of a case, newest first.
    fn failures(&self, key: i64, limit: u32) -> Result<Vec<(String, Option<String>)>> {
        let sql = format!(
            "SELECT position, code FROM failures WHERE {BENCH} AND position < ?4 AND key = ?5 ORDER BY position DESC LIMIT ?6"
        );
        self.db.prepare_cached(&sql)?.query_map(self.values(key, &limit), |row| row.try_into())?.collect()
    }

    fn passed_on(&self, code: Option<&str>, key: i64) -> Result<bool> {
        let Some(code) = code else { return Ok(false) };
        let recent = format!(
            "(SELECT run, target, mode, station, params, position FROM runs INDEXED BY runs_by_code
              WHERE {BENCH} AND code = ?6 AND position < ?4 ORDER BY position DESC LIMIT {WINDOW})
             CROSS JOIN cases USING (run) WHERE true"
        );
        self.exists(&recent, "(cases.status = 'passed' OR flaky)", key, &code)
    }

    fn passes_only_in_part(&self, key: i64, fails: bool) -> Result<bool> {
        let sql = format!(
            "SELECT max(size) FILTER (WHERE cases.status = 'passed'),
                    min(size) FILTER (WHERE EXISTS (SELECT 1 FROM failures WHERE {BENCH} AND key = ?5 AND position = recent.position))
             FROM (SELECT run, position, size FROM runs INDEXED BY runs_by_code
                   WHERE {BENCH} AND code = ?6 AND position < ?4 ORDER BY position DESC LIMIT {WINDOW}) AS recent
             CROSS JOIN cases USING (run) WHERE key = ?5"
        );
        let (passing, failing): (Option<i64>, Option<i64>) =
            self.db.prepare_cached(&sql)?.query_row(self.values(key, &self.code), |row| row.try_into())?;
        let size = self.record.cases.len() as i64;
        let largest_passing = passing.into_iter().chain((!fails).then_some(size)).max();
        let smallest_failing = failing.into_iter().chain(fails.then_some(size)).min();
        Ok(largest_passing.zip(smallest_failing).is_some_and(|(passing, failing)| passing < failing))
    }

    /// Whether an earlier run among `source`, which uses `extra` as `?6`, has the case in a state that fits `wanted`.
    fn exists(&self, source: &str, wanted: &str, key: i64, extra: &dyn ToSql) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {source} AND {BENCH} AND position < ?4 AND key = ?5 AND {wanted}");
        self.db.prepare_cached(&sql)?.exists(self.values(key, extra))
    }

    fn values<'a>(&'a self, key: i64, extra: &'a dyn ToSql) -> impl rusqlite::Params + 'a {
        let RunRecord { fixture_mode, station, .. } = self.record;
        (self.target, fixture_mode.as_str(), station, &self.position, key, extra, &self.params)
    }
}
