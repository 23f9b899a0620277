//! Measurements over past runs.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Filter, Index, from_json};
use crate::record::{Case, ExecutionId, Number, RunMode, RunRecord, TargetKey};
use crate::refusal::Result;

/// One measurement over past runs in one mode on one station, oldest first.
#[derive(Debug, Clone, Serialize)]
pub struct Trend {
    pub case_id: String,
    pub name: String,
    pub fixture_mode: RunMode,
    pub test_name: String,
    pub points: Vec<Point>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub execution_id: ExecutionId,
    /// The mean, for a series or a name that a case measured more than once.
    pub value: Number,
    pub unit: Option<String>,
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub passed: bool,
}

/// What `case` adds to the trend of each name that it measured.
pub fn points_of<'a>(record: &RunRecord, case: &'a Case) -> impl Iterator<Item = (&'a str, Point)> {
    let mut by_name: IndexMap<&str, Vec<_>> = IndexMap::new();
    for measurement in &case.measurements {
        by_name.entry(&measurement.name).or_default().push(measurement);
    }
    by_name.into_iter().map(|(name, all)| {
        let point = Point {
            execution_id: record.execution_id.clone(),
            value: Number(all.iter().map(|measurement| measurement.typical()).sum::<f64>() / all.len() as f64),
            unit: all[0].unit.clone(),
            min: all[0].min,
            max: all[0].max,
            passed: all.iter().all(|measurement| measurement.passed),
        };
        (name, point)
    })
}

impl Index {
    /// The measurements of the newest `runs` runs.
    pub fn trends(&self, target: &TargetKey, filter: &Filter, runs: usize) -> Result<Vec<Trend>> {
        self.synced(target, |db, target| {
            if filter.upper_bound(db, target)? == 0 {
                return Ok(Vec::new());
            }
            let (source, values) = filter.source(target);
            let mut query = db.prepare(&format!(
                "SELECT case_id, name, mode, station, point
                 FROM (SELECT runs.run, id, mode, station {source} ORDER BY id DESC LIMIT {runs}) AS recent
                 CROSS JOIN measurements ON measurements.run = recent.run ORDER BY id, measurements.rowid"
            ))?;
            let mut trends: IndexMap<(String, String, String, String), Vec<Point>> = IndexMap::new();
            let mut rows = query.query(values)?;
            while let Some(row) = rows.next()? {
                trends.entry(row.try_into()?).or_default().push(from_json(row, 4)?);
            }
            trends.retain(|(case_id, ..), _| filter.case_id.is_none_or(|wanted| wanted == case_id));
            let trends = trends.into_iter().map(|((case_id, name, mode, test_name), points)| {
                let fixture_mode = mode.parse().unwrap_or(RunMode::Unknown);
                Trend { case_id, name, fixture_mode, test_name, points }
            });
            Ok(trends.collect())
        })
    }
}
