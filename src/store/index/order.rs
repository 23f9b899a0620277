//! The order of runs. It is the order of their start, except where a clock was wrong.

use chrono::{DateTime, TimeDelta, Utc};
use rusqlite::{Connection, OptionalExtension, ToSql, params};

use super::{Index, RunFilter, RunRow, WHOLE, from_json};
use crate::record::{ExecutionId, RunRecord, Status, TargetKey};
use crate::refusal::Result;
use crate::store::sync::Folder;

/// The clocks of two machines may differ by this much without being called wrong.
const CLOCK_TOLERANCE: TimeDelta = TimeDelta::minutes(1);
const STEP: TimeDelta = TimeDelta::microseconds(1);

/// A run's place among the others. A later run has a greater one, in Rust and in SQL alike.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(String);

impl Position {
    fn new(time: DateTime<Utc>, id: &str) -> Self {
        Self(format!("{} {id}", ExecutionId::at(time)))
    }

    pub(in crate::store) fn text(&self) -> String {
        self.0.clone()
    }

    /// Of a stored run. A run that is not stored has `otherwise`, or else the place of its acceptance.
    pub(super) fn look_up(
        db: &Connection,
        target: i64,
        id: &ExecutionId,
        otherwise: Option<&Self>,
    ) -> rusqlite::Result<Self> {
        let mut query = db.prepare_cached("SELECT position FROM runs WHERE target = ? AND id = ?")?;
        let stored = query.query_row((target, id.as_str()), |row| row.get(0).map(Self)).optional()?;
        Ok(stored.or(otherwise.cloned()).unwrap_or_else(|| Self::new(id.time().unwrap_or_default(), id.as_str())))
    }
}

impl RunRow {
    pub fn position(&self) -> Position {
        Position::new(self.time_in_order(), self.execution_id.as_str())
    }

    pub fn is_in_the_future(&self) -> bool {
        self.time_in_order() > Utc::now() + CLOCK_TOLERANCE
    }

    /// The `order_time` that puts a run directly after this one.
    pub fn time_after(&self) -> DateTime<Utc> {
        self.time_in_order() + STEP
    }

    fn time_in_order(&self) -> DateTime<Utc> {
        self.order_time.unwrap_or(self.started_at.to_utc())
    }
}

impl Index {
    /// A stored run's row. Its position may differ from the one that its result file alone would give.
    pub fn row(&self, record: &RunRecord) -> Result<RunRow> {
        let stored = self.synced(&record.target(), |db, target| {
            let mut query = db.prepare_cached("SELECT row FROM runs WHERE target = ? AND id = ?")?;
            query.query_row((target, record.execution_id.as_str()), |row| from_json(row, 0)).optional()
        })?;
        Ok(stored.unwrap_or_else(|| RunRow::of(record)))
    }

    /// Makes a run that has just ended later than those that were stored before it, whatever their clocks said.
    pub fn put_last(&self, record: &mut RunRecord) -> Result<()> {
        let (own, now) = (RunRow::of(record), Utc::now());
        let on_this_bench =
            RunFilter { mode: Some(record.fixture_mode), station: Some(&record.station), ..RunFilter::default() };
        // Runs on one bench take turns. Only one that was called off can be stored out of its turn.
        let mut earlier = Vec::from_iter(self.latest(&record.target(), &on_this_bench)?);
        earlier.retain(|run| !run.outcome.was_called_off() && !record.outcome.was_called_off());
        for target in self.store.stored_targets() {
            earlier.extend(self.newest(&target)?.filter(|run| run.time_in_order() > now));
        }
        let Some(last) = earlier.iter().max_by_key(|run| run.position()) else { return Ok(()) };
        if last.position() > own.position() {
            record.order_time = Some(last.time_after());
        }
        // Later runs follow this one, so they do not repeat the warning.
        if last.is_in_the_future() && last.order_time.is_none() {
            record.warnings.push(format!(
                "Run {} on {} is dated {}, which is in the future. This run still counts as the later one. \
                 A clock was wrong then, or is wrong now: check it.",
                last.execution_id,
                last.station,
                last.started_at.format("%Y-%m-%d %H:%M %:z"),
            ));
        }
        Ok(())
    }

    /// The failed run before a pass, if the pass does not know of it. The pass may then be the earlier one, from a
    /// fast clock whose date has come since.
    pub fn maybe_later_than(&self, target: &TargetKey, latest: &RunRow) -> Result<Option<ExecutionId>> {
        let pass = self.store.read(target, &latest.execution_id).ok().filter(|run| run.status == Status::Pass);
        let Some(pass) = pass else { return Ok(None) };
        let failed = self.latest(target, &RunFilter::whole_before(&pass))?.filter(|run| run.status != Status::Pass);
        Ok(failed.map(|run| run.execution_id).filter(|id| pass.previous_run.as_ref() != Some(id)))
    }

    /// Every run asks this of every target, so it trusts the folder's stamp and looks at no file.
    fn newest(&self, key: &TargetKey) -> Result<Option<RunRow>> {
        self.with_db(|db| {
            let folder = Folder { db, store: &self.store, key };
            let target = match folder.known()? {
                Some((target, stamp)) if stamp == folder.stamp() => target,
                _ => folder.sync()?,
            };
            let mut query =
                db.prepare_cached("SELECT row FROM runs WHERE target = ? ORDER BY position DESC LIMIT 1")?;
            query.query_row([target], |row| from_json(row, 0)).optional()
        })
    }
}

impl Folder<'_> {
    /// Results from before `order_time` existed: a run from the future names the run before it, so the runs between
    /// the two were not there yet. They move behind it.
    pub fn correct_order(&self, target: i64) -> rusqlite::Result<()> {
        let rows = |sql: &str, values: &[&dyn ToSql]| -> rusqlite::Result<Vec<RunRow>> {
            self.db.prepare_cached(sql)?.query_map(values, |row| from_json(row, 0))?.collect()
        };
        let future = Position::new(Utc::now() + CLOCK_TOLERANCE, "");
        let first_of_each_bench = format!(
            "SELECT row, min(position) FROM runs INDEXED BY runs_in_order
             WHERE target = ? AND position > ? AND {WHOLE} GROUP BY mode, station"
        );
        let later_on_bench =
            "SELECT row FROM runs WHERE target = ? AND mode = ? AND station = ? AND position > ? ORDER BY position";
        for first in rows(&first_of_each_bench, params![target, future.0])? {
            let Ok(RunRecord { previous_run, .. }) = self.store.read(self.key, &first.execution_id) else { continue };
            let since = previous_run.as_ref().map(|id| Position::look_up(self.db, target, id, None)).transpose()?;
            let since = since.unwrap_or_default().0;
            let values = params![target, first.fixture_mode.as_str(), first.station, since];
            let (ahead, mut passed_over): (Vec<_>, Vec<_>) =
                rows(later_on_bench, values)?.into_iter().partition(RunRow::is_in_the_future);
            passed_over.drain(..passed_over.iter().take_while(|run| !run.kind.is_whole()).count());
            // A run that names none may come from an emptied reports folder. That is too little to favour a pass.
            let ends_in_pass = passed_over.iter().rfind(|run| run.kind.is_whole()).map(|run| run.status);
            if first.order_time.is_some() || previous_run.is_none() && ends_in_pass == Some(Status::Pass) {
                continue;
            }
            let mut time = ahead.iter().rfind(|run| run.order_time.is_none()).unwrap_or(&first).time_after();
            for run in passed_over {
                let Ok(record) = self.store.read(self.key, &run.execution_id) else { continue };
                self.forget(target, run.execution_id.as_str())?;
                self.insert(target, &RunRecord { order_time: Some(time), ..record })?;
                time += STEP;
            }
        }
        Ok(())
    }
}
