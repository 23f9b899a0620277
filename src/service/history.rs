//! `get_test_history`: a target's runs, its notes and the trends of its measurements.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Service, budget, remote};
use crate::lab::subjects::LabId;
use crate::record::{ExecutionId, Kind, Mode, Number, TargetKey};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::store::index::{Index, RunFilter, RunRow, Trend};
use crate::store::notes::Notes;
use crate::text;
use crate::triage::history::damage_warnings;

const DEFAULT_LIMIT: usize = 20;
/// More than fit in one reply.
const MOST_RUNS: usize = 100;
const TREND_BYTES: usize = 2_400;
const CASE_NOTE_BYTES: usize = 800;

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct HistoryArgs {
    /// TEST ID or scope.
    pub test_id: String,
    pub case_id: Option<String>,
    pub fixture_mode: Option<Mode>,
    pub branch: Option<String>,
    /// Default 20.
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

pub fn get_test_history(service: &Service, _: &Call, args: HistoryArgs) -> Result<Value> {
    let registry = service.registry()?;
    let store = registry.store();
    let mut warnings = remote::catch_up(&registry);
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
    let mut reply = json!({
        "test_id": target.name,
        "test_type": target.test_type,
        "total": index.count(&target, &wanted)?,
        "runs": [],
        // A stand-in of the right size until the page is cut.
        "next_cursor": rows.first().map(|row| &row.execution_id),
        "warnings": warnings,
    });
    add_notes(&mut reply, &notes, args.case_id.as_deref());
    add_trends(&mut reply, index.trends(&target, &page, limit)?);
    let runs = budget::take(rows.iter().take(limit).map(short_run), budget::room_in(&reply));
    let last_shown = rows[..runs.len()].last().filter(|_| runs.len() < rows.len());
    reply["next_cursor"] = json!(last_shown.map(|row| &row.execution_id));
    reply["runs"] = runs.into();
    Ok(budget::fit(reply))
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

fn short_run(row: &RunRow) -> Value {
    let mut run = json!({
        "execution_id": row.execution_id,
        "kind": row.kind,
        "status": row.status,
        "outcome": row.outcome,
        "case_status": row.case_status,
        "counts": row.summary.to_string(),
        "fixture_mode": row.fixture_mode,
        "test_name": text::head(&row.station, 80),
        "duration_seconds": (row.duration_seconds * 100.0).round() / 100.0,
        "commit": row.commit.as_deref().map(|commit| commit.get(..10).unwrap_or(commit)),
        "branch": row.branch.as_deref().map(|branch| text::head(branch, 80)),
        "dirty": row.dirty.filter(|dirty| *dirty),
    });
    run.as_object_mut().into_iter().for_each(|run| run.retain(|_, value| !value.is_null()));
    run
}

fn add_notes(reply: &mut Value, notes: &Notes, case_id: Option<&str>) {
    let of_case = case_id.and_then(|case_id| notes.cases.get(case_id));
    reply["note"] = json!(of_case.or(notes.target.as_ref()).map(|note| &note.text));
    if case_id.is_none() && !notes.cases.is_empty() {
        let short = (notes.cases.iter())
            .map(|(case_id, note)| json!({"case_id": text::head(case_id, 300), "text": text::head(&note.text, 200)}));
        add_list(reply, "case_notes", short, CASE_NOTE_BYTES);
    }
}

fn add_trends(reply: &mut Value, mut trends: Vec<Trend>) {
    trends.sort_by_key(|trend| trend.points.iter().all(|point| point.passed));
    add_list(reply, "trends", trends.iter().map(short_trend), TREND_BYTES);
}

fn add_list(reply: &mut Value, key: &str, items: impl ExactSizeIterator<Item = Value>, bytes: usize) {
    let total = items.len();
    let shown = budget::take(items, bytes);
    if shown.len() < total {
        reply[format!("more_{key}")] = format!("{} more: narrow with case_id or limit.", total - shown.len()).into();
    }
    reply[key] = shown.into();
}

/// Values are oldest first. Those in another unit than the latest would not compare, and are left out.
fn short_trend(trend: &Trend) -> Value {
    let Some(latest) = trend.points.last() else { return Value::Null };
    let points: Vec<_> = trend.points.iter().filter(|point| point.unit == latest.unit).collect();
    let rounded = |value: f64| Number(format!("{value:.8e}").parse().unwrap_or(value));
    json!({
        "case_id": text::head(&trend.case_id, 300),
        "name": text::head(&trend.name, 100),
        "unit": latest.unit.as_deref().map(|unit| text::head(unit, 30)),
        "fixture_mode": trend.fixture_mode,
        "test_name": text::head(&trend.station, 80),
        "min": latest.min,
        "max": latest.max,
        "values": points.iter().map(|point| rounded(point.value.0)).collect::<Vec<_>>(),
        "change": rounded(latest.value.0 - points[0].value.0),
        "out_of_limits": points.iter().filter(|point| !point.passed).count(),
    })
}
