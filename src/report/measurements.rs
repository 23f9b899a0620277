//! A report's measurements: the table, and the plots of series and trends.

use std::collections::HashMap;

use serde::Serialize;

use super::assets::Assets;
use super::numbers;
use super::plot::{Plot, XAxis};
use super::view::Capped;
use crate::record::{Case, CaseStatus, Measurement, Number, Reading, RunRecord};
use crate::store::index::{Point, Trend};

const MAX_ROWS: usize = 500;
const MAX_SERIES: usize = 12;

#[derive(Serialize)]
pub struct MeasurementRow<'a> {
    case: &'a str,
    name: &'a str,
    unit: Option<&'a str>,
    #[serde(flatten)]
    shown: Shown,
    /// To each limit that it has, `min` first.
    margins: Vec<String>,
    /// Missing without limits: nothing was judged.
    result: Option<&'static str>,
}

/// A measurement's value or range and its limits, as text without the unit.
#[derive(Serialize)]
pub struct Shown {
    pub value: String,
    pub min: Option<String>,
    pub max: Option<String>,
}

impl Shown {
    pub fn of(measurement: &Measurement) -> Self {
        let limits = limits(measurement.min, measurement.max);
        let (mut readings, [min, max]) = match &measurement.exact {
            Some(exact) => (vec![exact.lowest.clone(), exact.highest.clone()], [exact.min.clone(), exact.max.clone()]),
            None => {
                let extremes = measurement.extremes().into_iter().flatten();
                let readings: Vec<_> = extremes.map(|value| numbers::reading(value, limits)).collect();
                let limits = limits.map(|limit| Some(numbers::limit(limit?, &readings)));
                (readings, limits)
            }
        };
        readings.dedup();
        let range = readings.join(" to ");
        let value = match &measurement.series {
            Some(series) if series.count == 0 => "no points".into(),
            Some(_) if range.is_empty() => "all NaN".into(),
            Some(series) if series.nan_count > 0 => {
                format!("{range} (NaN in {} of {})", series.nan_count, series.count)
            }
            None if range.is_empty() => "NaN".into(),
            _ => range,
        };
        Self { value, min, max }
    }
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

pub fn rows<'a>(record: &'a RunRecord, names: &ShortNames) -> Capped<MeasurementRow<'a>> {
    Capped::of(worst_first(record), MAX_ROWS).map(|(case, measurement)| {
        let margins = [measurement.margin_to_min, measurement.margin_to_max].into_iter().flatten();
        MeasurementRow {
            case: names.get(&case.id),
            name: &measurement.name,
            unit: measurement.unit.as_deref(),
            shown: Shown::of(measurement),
            margins: margins.map(|margin| numbers::rounded(margin.0, 4)).collect(),
            result: match (measurement.passed, case.status) {
                (true, _) => measurement.has_limits().then_some("pass"),
                (false, CaseStatus::Xfailed) => Some("xfail"),
                (false, _) => Some("fail"),
            },
        }
    })
}

pub fn series<'a>(record: &'a RunRecord, names: &ShortNames, assets: &mut Assets) -> Capped<Figure<'a>> {
    let has_points =
        |(_, one): &(&Case, &Measurement)| matches!(&one.value, Reading::Many(values) if !values.is_empty());
    let Capped { shown, more } = Capped::of(worst_first(record).into_iter().filter(has_points), MAX_SERIES);
    let figures = shown.into_iter().filter_map(|(case, measurement)| {
        let ((plot, caption), name) = (plot_of_series(measurement)?, measurement.name.as_str());
        let unit = measurement.unit.as_deref();
        Some(Figure { case: names.get(&case.id), name, unit, caption, image: assets.plot(&plot, name) })
    });
    Capped { shown: figures.collect(), more }
}

/// With its caption. Nothing for a single value.
pub fn plot_of_series(measurement: &Measurement) -> Option<(Plot, String)> {
    let Reading::Many(values) = &measurement.value else { return None };
    let count = measurement.series.as_ref().map_or(values.len() as u64, |series| series.count);
    let mut caption = format!("{count} points");
    let axis = measurement.x.as_ref().filter(|x| x.values.len() == values.len()).map(|x| {
        let name = x.name.as_deref().unwrap_or("x");
        let axis = XAxis::of(&x.values, &x.unit.as_ref().map_or(name.into(), |unit| format!("{name} ({unit})")));
        caption += &format!(" over {name}");
        caption.extend(x.unit.as_ref().map(|unit| format!(" in {unit}")));
        caption += if axis.is_logarithmic { " (logarithmic)" } else { "" };
        axis
    });
    if let Some(series) = &measurement.series {
        if !series.mean.0.is_nan() {
            caption += &format!(", mean {}", numbers::rounded(series.mean.0, 6));
        }
        if measurement.has_limits() {
            caption += &format!(", {} out of limits", series.out_of_limits);
        }
        if series.nan_count > 0 {
            caption += &format!(", {} NaN (marked at the top edge)", series.nan_count);
        }
    }
    let limits = limits(measurement.min, measurement.max);
    let plot = axis.map_or_else(|| Plot::of_series(values, count, limits), |x| Plot::of_sweep(values, &x, limits));
    Some((plot, caption))
}

pub fn trends<'a>(trends: &'a Capped<Trend>, names: &ShortNames, assets: &mut Assets) -> Capped<Figure<'a>> {
    let figures = trends.shown.iter().filter_map(|trend| {
        let [.., before, latest] = &trend.points[..] else { return None };
        let shown = |point: &Point| numbers::reading(point.value.0, limits(point.min, point.max));
        let unit = latest.unit.as_ref().map_or(String::new(), |unit| format!(" {unit}"));
        let basis = match (latest.readings, latest.min.or(latest.max)) {
            (..=1, _) => String::new(),
            (count, Some(_)) => format!(" (worst of {count})"),
            (count, None) => format!(" (mean of {count})"),
        };
        let commits = before.commit.as_ref().zip(latest.commit.as_ref()).filter(|(old, new)| old != new);
        let commits = commits.map_or(String::new(), |(old, new)| format!(", commits {old} → {new}"));
        Some(Figure {
            case: names.get(&trend.case_id),
            name: &trend.name,
            unit: latest.unit.as_deref(),
            caption: format!("{} → {}{unit}{basis}{commits}", shown(before), shown(latest)),
            image: assets.plot(&Plot::of_trend(&trend.points), &trend.name),
        })
    });
    Capped { shown: figures.collect(), more: trends.more }
}
