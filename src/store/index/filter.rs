//! Chooses runs, in SQL.

use rusqlite::{Connection, ToSql};

use super::{Position, RunRow};
use crate::record::{ExecutionId, Params, Requester, RunMode, RunRecord, Status};
use crate::store::sync::case_key;

pub(super) const WHOLE: &str = "kind IN ('full', 'import')";

/// Which of a target's runs count. The default is all but the trials.
#[derive(Debug, Clone, Default)]
pub struct RunFilter<'a> {
    pub mode: Option<RunMode>,
    pub station: Option<&'a str>,
    /// Only runs with exactly these.
    pub params: Option<&'a Params>,
    pub branch: Option<&'a str>,
    pub status: Option<Status>,
    /// Only runs that recorded this case.
    pub case_id: Option<&'a str>,
    /// Only full runs and imports.
    pub whole: bool,
    pub without_imports: bool,
    /// Leaves out the runs that somebody asked a station for.
    pub without_lab: bool,
    /// Leaves out the runs of a lab that tested other code than this checkout had.
    pub without_other_code: bool,
    /// Only the runs of code that this lab caller sent.
    pub sender: Option<&'a str>,
    /// Only the trials of campaigns.
    pub trials: bool,
    pub with_coverage: bool,
    pub before: Option<&'a ExecutionId>,
    /// Where the run that `before` names belongs, in case it is not one of the target's stored runs.
    pub position_of_before: Option<Position>,
}

impl<'a> RunFilter<'a> {
    /// The earlier runs that `record` can be compared with: same mode, station and parameters.
    pub fn whole_before(record: &'a RunRecord) -> Self {
        Self {
            before: Some(&record.execution_id),
            position_of_before: Some(RunRow::of(record).position()),
            ..Self::whole_like(record)
        }
    }

    /// The full runs and imports under the conditions of `record`.
    pub fn whole_like(record: &'a RunRecord) -> Self {
        Self { params: Some(&record.about.params), ..Self::whole_on(record.fixture_mode, &record.station) }
    }

    /// The full runs and imports in one mode on one station.
    pub fn whole_on(mode: RunMode, station: &'a str) -> Self {
        Self { mode: Some(mode), station: Some(station), whole: true, ..Self::default() }
    }

    fn conditions(&self) -> (String, Vec<Box<dyn ToSql>>) {
        let (mut sql, mut values) = (String::new(), Vec::<Box<dyn ToSql>>::new());
        for (condition, value) in [
            ("mode = ?", self.mode.map(RunMode::as_str)),
            ("station = ?", self.station),
            ("params = ?", self.params.map(Params::key).as_deref()),
            ("branch = ?", self.branch),
            ("runs.status = ?", self.status.map(Status::as_str)),
            ("row ->> 'sender' = ?", self.sender),
            ("requester != ?", self.without_lab.then(|| Requester::Lab.as_str())),
        ] {
            if let Some(value) = value {
                sql += &format!(" AND {condition}");
                values.push(Box::new(value.to_owned()));
            }
        }
        for (condition, wanted) in
            [(WHOLE, self.whole), ("kind != 'import'", self.without_imports), ("covered", self.with_coverage)]
        {
            sql.extend(wanted.then(|| format!(" AND {condition}")));
        }
        sql += if self.trials { " AND kind = 'trial'" } else { " AND kind != 'trial'" };
        sql.extend(self.without_other_code.then_some(" AND row ->> 'other_code' IS NULL"));
        (sql, values)
    }

    /// How many runs match if `case_id`, `before` and whose run it was are left aside, without visiting any.
    pub(super) fn upper_bound(&self, db: &Connection, target: i64) -> rusqlite::Result<i64> {
        let (conditions, values) =
            Self { without_lab: false, without_other_code: false, sender: None, ..self.clone() }.conditions();
        let sql = format!("SELECT coalesce(sum(total), 0) FROM totals AS runs WHERE target = {target}{conditions}");
        db.query_row(&sql, rusqlite::params_from_iter(values), |row| row.get(0))
    }

    /// The `FROM` and `WHERE` of a query, with `cases` joined if a case is named.
    pub(super) fn source(
        &self,
        db: &Connection,
        target: i64,
    ) -> rusqlite::Result<(String, impl rusqlite::Params + use<>)> {
        let join = self.case_id.map_or(String::new(), |id| {
            format!("CROSS JOIN cases ON cases.run = runs.run AND cases.key = {}", case_key(id))
        });
        let (mut conditions, mut values) = self.conditions();
        if let Some(id) = self.before {
            conditions += " AND position < ?";
            values.push(Box::new(Position::look_up(db, target, id, self.position_of_before.as_ref())?.text()));
        }
        Ok((format!("FROM runs {join} WHERE target = {target}{conditions}"), rusqlite::params_from_iter(values)))
    }
}
