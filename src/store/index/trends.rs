//! Measurements over past runs.

use indexmap::IndexMap;
use indexmap::map::Entry;
use serde::{Deserialize, Serialize};

use super::{Index, RunFilter, RunRow, from_json};
use crate::record::{Case, ExecutionId, Measurement, Number, Params, Reading, RunMode, RunRecord, TargetKey};
use crate::refusal::Result;

/// One measurement over past runs with one mode, station and set of parameters, oldest first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trend {
    pub case_id: String,
    pub name: String,
    pub fixture_mode: RunMode,
    #[serde(rename = "test_name")]
    pub station: String,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    pub points: Vec<Point>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub execution_id: ExecutionId,
    /// Its first 10 digits, then `+` if the run had uncommitted edits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Of several readings, the one with the worst margin against its own limits. Without limits, their mean.
    pub value: Number,
    /// How many readings it stands for: the points of a series, and each time that the case measured the name.
    pub readings: u64,
    pub unit: Option<String>,
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub passed: bool,
}

impl Point {
    fn without_limits(record: &RunRecord, value: f64) -> Self {
        let edits = if record.git.dirty == Some(true) { "+" } else { "" };
        Self {
            execution_id: record.execution_id.clone(),
            commit: record.git.commit.as_ref().map(|commit| format!("{commit:.10}{edits}")),
            value: Number(value),
            readings: 1,
            unit: None,
            min: None,
            max: None,
            passed: true,
        }
    }
}

/// What `case` adds to the trend of each name that it measured, and of each number in its `metrics`.
pub fn points_of<'a>(record: &RunRecord, case: &'a Case) -> impl Iterator<Item = (&'a str, Point)> {
    let mut points: IndexMap<_, _> = measured_points(record, case).collect();
    for (name, value) in case.metrics.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_f64()?))) {
        points.entry(name).or_insert_with(|| Point::without_limits(record, value));
    }
    points.into_iter()
}

pub(super) fn measured_points<'a>(record: &RunRecord, case: &'a Case) -> impl Iterator<Item = (&'a str, Point)> {
    let mut by_name: IndexMap<&str, Vec<_>> = IndexMap::new();
    for measurement in &case.measurements {
        by_name.entry(&measurement.name).or_default().push(measurement);
    }
    by_name.into_iter().map(|(name, all)| {
        let judged = all.iter().filter(|one| one.has_limits()).map(|one| (*one, worst_reading(one)));
        let worst = judged.min_by(|(a, (_, a_margin)), (b, (_, b_margin))| {
            a.passed.cmp(&b.passed).then(a_margin.total_cmp(b_margin))
        });
        let (chosen, value) = worst.map_or_else(|| (all[0], mean(&all)), |(one, (value, _))| (one, value));
        let point = Point {
            readings: all.iter().map(|one| one.series.as_ref().map_or(1, |series| series.count)).sum(),
            unit: chosen.unit.clone(),
            min: chosen.min,
            max: chosen.max,
            passed: chosen.passed,
            ..Point::without_limits(record, value)
        };
        (name, point)
    })
}

/// The reading nearest to a limit or farthest beyond one, and its margin. NaN if no number explains a failure.
fn worst_reading(measurement: &Measurement) -> (f64, f64) {
    let margins =
        measurement.extremes().into_iter().flatten().zip([measurement.margin_to_min, measurement.margin_to_max]);
    let worst = margins.filter_map(|(value, margin)| Some((value, margin?.0))).min_by(|a, b| a.1.total_cmp(&b.1));
    worst.filter(|(_, margin)| measurement.passed || *margin < 0.0).unwrap_or((f64::NAN, 0.0))
}

/// Over every number in the first one's unit.
fn mean(all: &[&Measurement]) -> f64 {
    let parts = all.iter().filter(|one| one.unit == all[0].unit).filter_map(|one| match (&one.value, &one.series) {
        (Reading::One(value), _) => Some((value.0, 1.0)),
        (_, series) => {
            series.as_ref().map(|series| (series.mean.0, series.count.saturating_sub(series.nan_count) as f64))
        }
    });
    let parts: Vec<_> = parts.filter(|(mean, _)| !mean.is_nan()).collect();
    let count: f64 = parts.iter().map(|(_, count)| count).sum();
    parts.iter().map(|(mean, part)| mean * (part / count)).reduce(|a, b| a + b).unwrap_or(f64::NAN)
}

impl Index {
    /// The measurements of the newest `runs` runs.
    pub fn trends(&self, target: &TargetKey, filter: &RunFilter, runs: usize) -> Result<Vec<Trend>> {
        self.synced(target, |db, target| {
            if filter.upper_bound(db, target)? == 0 {
                return Ok(Vec::new());
            }
            let (source, values) = filter.source(db, target)?;
            let mut query = db.prepare(&format!(
                "SELECT case_id, name, mode, station, params, point, row
                 FROM (SELECT runs.run, position, mode, station, params, row {source}
                       ORDER BY position DESC LIMIT {runs}) AS recent
                 CROSS JOIN measurements ON measurements.run = recent.run ORDER BY position, measurements.rowid"
            ))?;
            let mut trends: IndexMap<(String, String, String, String, String), Trend> = IndexMap::new();
            let mut rows = query.query(values)?;
            while let Some(row) = rows.next()? {
                let trend = match trends.entry(row.try_into()?) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        let (case_id, name, ..) = new.key().clone();
                        let RunRow { fixture_mode, station, params, .. } = from_json(row, 6)?;
                        new.insert(Trend { case_id, name, fixture_mode, station, params, points: Vec::new() })
                    }
                };
                trend.points.push(from_json(row, 5)?);
            }
            trends.retain(|(case_id, ..), _| filter.case_id.is_none_or(|wanted| wanted == case_id));
            Ok(trends.into_values().collect())
        })
    }
}
