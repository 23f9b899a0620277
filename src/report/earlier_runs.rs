//! What earlier runs add to a report. The cost depends on the run's size, not on the length of the history.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::changes::SinceLastRun;
use super::view::Capped;
use crate::record::RunRecord;
use crate::refusal::Result;
use crate::store::Store;
use crate::store::index::{Index, RunFilter, Trend, points_of};

const MAX_TRENDS: usize = 12;
const TREND_RUNS: usize = 20;
/// A run with very many measurements gets shorter trends.
const MAX_TREND_POINTS: usize = 20_000;

#[derive(Serialize, Deserialize)]
pub struct EarlierRuns {
    /// Against the record's `previous_run`, if its result can still be read.
    pub changes: Option<SinceLastRun>,
    /// Each ends with this run. First come those that fail now, then those that drift, then those that ever failed.
    pub trends: Capped<Trend>,
}

impl EarlierRuns {
    pub fn of(store: &Store, record: &RunRecord, warnings: &mut Vec<String>) -> Self {
        let previous = record.previous_run.as_ref().and_then(|id| store.read(&record.target(), id).ok());
        let mut trends = trends(store, record).unwrap_or_else(|refusal| {
            warnings.push(refusal.message);
            Vec::new()
        });
        let drifting: HashSet<_> = record.drift.iter().map(|drift| (&drift.case_id, &drift.name)).collect();
        trends.sort_by_cached_key(|trend| {
            let (latest, is_steady) = (trend.points.last(), !drifting.contains(&(&trend.case_id, &trend.name)));
            let has_no_limits = latest.is_none_or(|point| point.min.or(point.max).is_none());
            let always_passed = trend.points.iter().all(|point| point.passed);
            (latest.is_none_or(|point| point.passed), is_steady, always_passed, has_no_limits)
        });
        Self {
            changes: previous.map(|previous| SinceLastRun::between(&previous, record)),
            trends: Capped::of(trends, MAX_TRENDS),
        }
    }
}

/// One for each measurement of this run that an earlier run has too.
fn trends(store: &Store, record: &RunRecord) -> Result<Vec<Trend>> {
    let measured: usize = record.cases.iter().map(|case| case.measurements.len() + case.metrics.len()).sum();
    if measured == 0 {
        return Ok(Vec::new());
    }
    let earlier = RunFilter::whole_before(record);
    let runs = (MAX_TREND_POINTS / measured).clamp(2, TREND_RUNS) - 1;
    let old = Index::new(store).trends(&record.target(), &earlier, runs)?.into_iter();
    let mut old: IndexMap<_, _> = old.map(|trend| ((trend.case_id.clone(), trend.name.clone()), trend)).collect();
    let mut trends = Vec::new();
    for case in &record.cases {
        for (name, point) in points_of(record, case) {
            let Some(mut trend) = old.swap_remove(&(case.id.clone(), name.to_owned())) else { continue };
            // Values in another unit do not belong on this axis.
            trend.points.retain(|old| old.unit == point.unit);
            trend.points.push(point);
            trends.extend((trend.points.len() > 1).then_some(trend));
        }
    }
    Ok(trends)
}
