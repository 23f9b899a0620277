//! The values of the measurements with limits, packed into one row for each run.
//!
//! Every run looks for drift in all of them, and reading them as trends would take longer than most tests.

use std::collections::HashMap;

use rusqlite::Connection;

use super::trends::measured_points;
use super::{Index, Point, RunFilter};
use crate::record::{RunRecord, TargetKey};
use crate::refusal::Result;
use crate::store::sync::case_key;

/// A measurement that has a limit and a finite value.
pub struct JudgedPoint<'a> {
    /// Stands for the case, the name and the unit.
    pub key: i64,
    pub case_id: &'a str,
    pub name: &'a str,
    pub point: Point,
}

pub fn judged_points(record: &RunRecord) -> impl Iterator<Item = JudgedPoint<'_>> {
    let measuring = record.cases.iter().filter(|case| !case.measurements.is_empty());
    measuring.flat_map(move |case| {
        let points = measured_points(record, case);
        points.filter(|(_, point)| point.min.or(point.max).is_some() && point.value.0.is_finite()).map(
            |(name, point)| {
                let key = case_key(&format!("{}\0{name}\0{}", case.id, point.unit.as_deref().unwrap_or_default()));
                JudgedPoint { key, case_id: &case.id, name, point }
            },
        )
    })
}

pub fn insert_levels(db: &Connection, run: i64, record: &RunRecord) -> rusqlite::Result<()> {
    let pairs = judged_points(record).flat_map(|it| [it.key.to_le_bytes(), it.point.value.0.to_le_bytes()]);
    let packed: Vec<u8> = pairs.flatten().collect();
    if !packed.is_empty() {
        db.prepare_cached("INSERT INTO levels VALUES (?, ?)")?.execute((run, packed))?;
    }
    Ok(())
}

impl Index {
    /// For each `JudgedPoint::key`, its values in the newest `runs` runs that measured anything, oldest first.
    pub fn levels(&self, target: &TargetKey, filter: &RunFilter, runs: usize) -> Result<HashMap<i64, Vec<f64>>> {
        self.synced(target, |db, target| {
            let mut levels = HashMap::<_, Vec<_>>::new();
            if filter.upper_bound(db, target)? == 0 {
                return Ok(levels);
            }
            let (source, values) = filter.source(db, target)?;
            // The inner limit bounds the search where few runs have measured.
            let mut query = db.prepare(&format!(
                "SELECT packed FROM (SELECT runs.run, position {source} ORDER BY position DESC LIMIT {}) AS recent
                 CROSS JOIN levels ON levels.run = recent.run ORDER BY position DESC LIMIT {runs}",
                runs * 5
            ))?;
            let rows = query.query_map(values, |row| row.get(0))?.collect::<rusqlite::Result<Vec<Vec<u8>>>>()?;
            for [key, value] in rows.iter().rev().flat_map(|packed| packed.as_chunks::<8>().0.as_chunks::<2>().0) {
                levels.entry(i64::from_le_bytes(*key)).or_default().push(f64::from_le_bytes(*value));
            }
            Ok(levels)
        })
    }
}
