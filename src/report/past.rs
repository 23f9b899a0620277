//! What earlier runs add to a report. The cost depends on the run's size, not on the length of the history.

use indexmap::IndexMap;

use crate::record::{RunRecord, TargetKey};
use crate::refusal::Result;
use crate::store::Store;
use crate::store::index::{Filter, Index, Trend, points_of};
use crate::store::notes::Notes;

const TREND_RUNS: usize = 20;
/// A run with very many measurements gets shorter trends.
const MAX_TREND_POINTS: usize = 20_000;

#[derive(Default)]
pub struct Past {
    /// The last full run or import in the same mode on the same station.
    pub previous: Option<RunRecord>,
    /// One for each measurement of this run, which is its last point.
    pub trends: Vec<Trend>,
    pub notes: Notes,
}

impl Past {
    pub fn of(store: &Store, record: &RunRecord, warnings: &mut Vec<String>) -> Self {
        let target = record.target();
        let mut past = Self::default();
        let faults = [past.read_runs(store, &target, record), store.notes(&target).map(|notes| past.notes = notes)];
        warnings.extend(faults.into_iter().filter_map(Result::err).map(|refusal| refusal.message));
        past
    }

    fn read_runs(&mut self, store: &Store, target: &TargetKey, record: &RunRecord) -> Result<()> {
        let (index, earlier) = (Index::new(store), Filter { whole: true, ..Filter::earlier_than(record) });
        let last = index.latest(target, &earlier)?;
        let measured: usize = record.cases.iter().map(|case| case.measurements.len()).sum();
        let mut old_points = IndexMap::new();
        if last.is_some() && measured > 0 {
            let trends = index.trends(target, &earlier, (MAX_TREND_POINTS / measured).clamp(2, TREND_RUNS) - 1)?;
            old_points.extend(trends.into_iter().map(|trend| ((trend.case_id, trend.name), trend.points)));
        }
        for case in record.cases.iter().filter(|case| !case.measurements.is_empty()) {
            for (name, point) in points_of(record, case) {
                let key = (case.id.clone(), name.to_owned());
                let mut points = old_points.swap_remove(&key).unwrap_or_default();
                // Values in another unit do not belong on this axis.
                points.retain(|old| old.unit == point.unit);
                points.push(point);
                let (fixture_mode, test_name) = (record.fixture_mode, record.test_name.clone());
                self.trends.push(Trend { case_id: key.0, name: key.1, fixture_mode, test_name, points });
            }
        }
        self.previous = last.map(|row| store.read(target, &row.execution_id)).transpose()?;
        Ok(())
    }
}
