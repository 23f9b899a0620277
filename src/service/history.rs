//! `get_test_history`: a target's runs, its notes and the trends of its measurements.

use super::lab;
use super::{Call, Service};
use crate::api::history::{CaseNote, HistoryArgs, HistoryReply, PastRun, ShortTrend};
use crate::lab::subjects::LabId;
use crate::record::{ExecutionId, Kind, Number, TargetKey};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::store::index::{Index, RunFilter, RunRow, Trend};
use crate::store::notes::Notes;
use crate::text;
use crate::triage::history::damage_warnings;

const DEFAULT_LIMIT: usize = 20;
/// More than fit in one reply.
const MOST_RUNS: usize = 100;

pub fn get_test_history(service: &Service, _: &Call, args: HistoryArgs) -> Result<HistoryReply> {
    let registry = service.registry()?;
    let store = registry.store();
    let mut warnings = lab::catch_up(&registry);
    let index = Index::new(&store);
    let target = known_target(&registry, &index, &args.test_id)?;
    if args.limit == Some(0) {
        return Err(Code::InvalidArgument.because("`limit` must be 1 or more. Leave it out for the latest 20 runs."));
    }
    if let Some(case_id) = &args.case_id {
        require_case(&index, &target, case_id)?;
    }
    let before = args.cursor.as_deref().map(run_cursor).transpose()?;
    let wanted = RunFilter {
        mode: args.fixture_mode.map(Into::into),
        branch: args.branch.as_deref(),
        case_id: args.case_id.as_deref(),
        ..RunFilter::default()
    };
    let page = RunFilter { before: before.as_ref(), ..wanted.clone() };
    let limit = args.limit.unwrap_or(DEFAULT_LIMIT).min(MOST_RUNS);
    let rows = index.runs(&target, &page, limit + 1)?;

    warnings.extend(damage_warnings(index.damaged(&target)?));
    let notes = store.notes(&target).unwrap_or_else(|refusal| {
        warnings.push(refusal.message);
        Notes::default()
    });
    let of_case = args.case_id.as_ref().and_then(|case_id| notes.cases.get(case_id));
    let case_notes = (notes.cases.iter().filter(|_| args.case_id.is_none()))
        .map(|(case_id, note)| CaseNote { case_id: text::head(case_id, 300), text: text::head(&note.text, 200) });
    let mut trends = index.trends(&target, &page, limit)?;
    // A page may have room for only the first: those that ever failed, then the others with limits.
    trends.sort_by_key(|trend| {
        let points = || trend.points.iter();
        (points().all(|point| point.passed), points().all(|point| point.min.or(point.max).is_none()))
    });
    Ok(HistoryReply {
        total: index.count(&target, &wanted)?,
        test_id: target.name,
        test_type: target.test_type,
        runs: rows.iter().take(limit).map(past_run).collect(),
        next_cursor: (rows.len() > limit).then(|| rows[limit - 1].execution_id.clone()),
        warnings,
        note: of_case.or(notes.target.as_ref()).map(|note| note.text.clone()),
        more_case_notes: None,
        case_notes: case_notes.collect(),
        more_trends: None,
        trends: trends.iter().filter_map(short_trend).collect(),
    })
}

/// The latest run of each target, newest first.
pub fn latest_runs(service: &Service) -> Result<Vec<(TargetKey, RunRow)>> {
    Index::new(&service.registry()?.store()).latest_of_each(None, &RunFilter::default())
}

pub fn latest_id(service: &Service) -> Result<String> {
    let latest = latest_runs(service)?.first().map(|(_, run)| run.execution_id.to_string());
    latest.ok_or_else(|| Code::NotFound.because("Nothing has run yet. Start with `test-envs run NAME`."))
}

/// A registered target, or a name under which results were imported or came from another station.
pub(super) fn known_target(registry: &Registry, index: &Index, name: &str) -> Result<TargetKey> {
    registry.lookup(name, None).or_else(|refusal| {
        let is_foreign = |target: &TargetKey| {
            let latest = index.latest(target, &RunFilter::default()).ok().flatten();
            latest.is_some_and(|row| row.kind == Kind::Import || LabId::parse(row.execution_id.as_str()).is_some())
        };
        let mut stored = registry.store().stored_targets().into_iter();
        stored.find(|target| target.name.eq_ignore_ascii_case(name) && is_foreign(target)).ok_or(refusal)
    })
}

pub(super) fn require_case(index: &Index, target: &TargetKey, case_id: &str) -> Result<()> {
    index.latest(target, &RunFilter { case_id: Some(case_id), ..RunFilter::default() })?.map(drop).ok_or_else(|| {
        Code::NotFound.because(format!(
            "No run of {} recorded the case `{}`. Take the whole id from a run's reply.",
            target.name,
            text::head(case_id, 200)
        ))
    })
}

fn run_cursor(cursor: &str) -> Result<ExecutionId> {
    ExecutionId::try_from(cursor.to_owned()).ok().filter(|id| id.time().is_some()).ok_or_else(|| {
        Code::InvalidArgument.because("That is not a cursor. Pass the last reply's `next_cursor`, or leave it out.")
    })
}

fn past_run(row: &RunRow) -> PastRun {
    PastRun {
        execution_id: row.execution_id.clone(),
        kind: row.kind,
        status: row.status,
        outcome: row.outcome,
        case_status: row.case_status,
        counts: row.summary.to_string(),
        fixture_mode: row.fixture_mode,
        station: text::head(&row.station, 80),
        params: row.params.clone(),
        duration_seconds: (row.duration_seconds * 100.0).round() / 100.0,
        commit: row.commit.as_deref().map(|commit| commit.get(..10).unwrap_or(commit).to_owned()),
        branch: row.branch.as_deref().map(|branch| text::head(branch, 80)),
        dirty: row.dirty == Some(true),
    }
}

/// Values in another unit than the latest would not compare, and are left out.
fn short_trend(trend: &Trend) -> Option<ShortTrend> {
    let latest = trend.points.last()?;
    let points: Vec<_> = trend.points.iter().filter(|point| point.unit == latest.unit).collect();
    let rounded = |value: f64| Number(format!("{value:.8e}").parse().unwrap_or(value));
    let has_commits = points.iter().any(|point| point.commit.is_some());
    Some(ShortTrend {
        case_id: text::head(&trend.case_id, 300),
        name: text::head(&trend.name, 100),
        unit: latest.unit.as_deref().map(|unit| text::head(unit, 30)),
        fixture_mode: trend.fixture_mode,
        station: text::head(&trend.station, 80),
        params: trend.params.clone(),
        min: latest.min,
        max: latest.max,
        values: points.iter().map(|point| rounded(point.value.0)).collect(),
        execution_ids: points.iter().map(|point| point.execution_id.clone()).collect(),
        commits: points.iter().filter(|_| has_commits).map(|point| point.commit.clone()).collect(),
        change: rounded(latest.value.0 - points[0].value.0),
        out_of_limits: points.iter().filter(|point| !point.passed).count(),
    })
}
