//! A report's measurements: the table, and the plots of series and trends.

use std::collections::HashMap;

use serde::Serialize;

use super::assets::Assets;
use super::numbers;
use super::plot::Plot;
use super::view::Capped;
use crate::record::{Case, Measurement, Number, Reading, RunRecord, Series};
use crate::store::index::Trend;

const MAX_ROWS: usize = 500;
const MAX_SERIES: usize = 12;
pub const MAX_TRENDS: usize = 12;

#[derive(Serialize)]
pub struct Row<'a> {
    case: &'a str,
    name: &'a str,
    value: String,
    unit: Option<&'a str>,
    min: Option<String>,
    max: Option<String>,
    margin_to_min: Option<String>,
    margin_to_max: Option<String>,
    /// Missing without limits: nothing was judged.
    result: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Figure<'a> {
    case: &'a str,
    name: &'a str,
    unit: Option<&'a str>,
    caption: String,
    /// Markdown.
    image: String,
}

/// Each case's id without its file, where that is still unique.
pub struct ShortNames<'a>(HashMap<&'a str, Option<&'a str>>);

impl<'a> ShortNames<'a> {
    pub fn of(ids: impl Iterator<Item = &'a str>) -> Self {
        let mut owners = HashMap::new();
        for id in ids {
            let owner = owners.entry(without_file(id)).or_insert(Some(id));
            *owner = owner.filter(|owner| *owner == id);
        }
        Self(owners)
    }

    pub fn get<'b>(&self, id: &'b str) -> &'b str {
        if self.0.get(without_file(id)).is_some_and(|owner| *owner == Some(id)) { without_file(id) } else { id }
    }
}

fn without_file(id: &str) -> &str {
    id.split_once("::").map_or(id, |(_, name)| name)
}

/// Those out of limits first, so that a cut never hides one behind a pass.
fn worst_first(record: &RunRecord) -> Vec<(&Case, &Measurement)> {
    let mut all: Vec<_> =
        record.cases.iter().flat_map(|case| case.measurements.iter().map(move |one| (case, one))).collect();
    all.sort_by_key(|(_, measurement)| measurement.passed);
    all
}

fn limits(min: Option<Number>, max: Option<Number>) -> [Option<f64>; 2] {
    [min, max].map(|limit| limit.map(|limit| limit.0))
}

/// The extremes of a series pass over NaN, so they alone would not explain such a failure.
fn fails_only_by_nan(series: &Series, [min, max]: [Option<f64>; 2]) -> bool {
    series.out_of_limits > 0
        && series.min.0 >= min.unwrap_or(f64::NEG_INFINITY)
        && series.max.0 <= max.unwrap_or(f64::INFINITY)
}

pub fn rows<'a>(record: &'a RunRecord, names: &ShortNames) -> Capped<Row<'a>> {
    Capped::of(worst_first(record), MAX_ROWS).map(|(case, measurement)| {
        let limits = limits(measurement.min, measurement.max);
        let extremes = match (&measurement.value, &measurement.series) {
            (Reading::One(value), _) => vec![value.0],
            (_, Some(series)) if series.count > 0 => vec![series.min.0, series.max.0],
            _ => Vec::new(),
        };
        let readings: Vec<_> = extremes.into_iter().map(|value| numbers::reading(value, limits)).collect();
        let [min, max] = limits.map(|limit| Some(numbers::limit(limit?, &readings)));
        let margin = |margin: Option<Number>| margin.map(|margin| numbers::rounded(margin.0, 4));
        let is_judged = !measurement.passed || limits.iter().any(Option::is_some);
        Row {
            case: names.get(&case.id),
            name: &measurement.name,
            value: match (&measurement.value, &measurement.series) {
                (_, Some(series)) if fails_only_by_nan(series, limits) => {
                    format!("{} NaN, others {}", series.out_of_limits, readings.join(" to "))
                }
                (Reading::Many(values), _) if readings.is_empty() => format!("{} points", values.len()),
                _ => readings.join(" to "),
            },
            unit: measurement.unit.as_deref(),
            min,
            max,
            margin_to_min: margin(measurement.margin_to_min),
            margin_to_max: margin(measurement.margin_to_max),
            result: is_judged.then_some(if measurement.passed { "pass" } else { "fail" }),
        }
    })
}

pub fn series<'a>(record: &'a RunRecord, names: &ShortNames, assets: &mut Assets) -> Capped<Figure<'a>> {
    let all = worst_first(record).into_iter().filter_map(|(case, measurement)| match &measurement.value {
        Reading::Many(values) if !values.is_empty() => Some((case, measurement, values)),
        _ => None,
    });
    Capped::of(all, MAX_SERIES).map(|(case, measurement, values)| {
        let count = measurement.series.as_ref().map_or(values.len() as u64, |series| series.count);
        let mut caption = format!("{count} points");
        if let Some(series) = &measurement.series {
            caption += &format!(", mean {}", numbers::rounded(series.mean.0, 6));
            if measurement.min.or(measurement.max).is_some() {
                caption += &format!(", {} out of limits", series.out_of_limits);
            }
        }
        let plot = Plot::of_series(values, count, limits(measurement.min, measurement.max));
        let (name, unit) = (measurement.name.as_str(), measurement.unit.as_deref());
        Figure { case: names.get(&case.id), name, unit, caption, image: assets.plot(&plot, name) }
    })
}

/// The trends that have a past: first those that fail now, then those that ever did.
pub fn worth_plotting(trends: &[Trend]) -> Vec<&Trend> {
    let mut chosen: Vec<_> = trends.iter().filter(|trend| trend.points.len() > 1).collect();
    chosen.sort_by_key(|trend| {
        (trend.points.last().is_none_or(|point| point.passed), trend.points.iter().all(|point| point.passed))
    });
    chosen
}

pub fn trends<'a>(trends: &'a [Trend], names: &ShortNames, assets: &mut Assets) -> Capped<Figure<'a>> {
    Capped::of(worth_plotting(trends), MAX_TRENDS).map(|trend| {
        let newest = trend.points.iter().rev().take(2).rev();
        let newest = newest.map(|point| numbers::reading(point.value.0, limits(point.min, point.max)));
        Figure {
            case: names.get(&trend.case_id),
            name: &trend.name,
            unit: trend.points[0].unit.as_deref(),
            caption: newest.collect::<Vec<_>>().join(" → "),
            image: assets.plot(&Plot::of_trend(&trend.points), &trend.name),
        }
    })
}
