//! A document's measurements: for each, a table by condition and its plots.

use indexmap::IndexMap;
use serde::Serialize;

use super::conditions::Conditions;
use super::gathered::{Cell, Gathered, Measured};
use crate::record::RunMode;
use crate::report::assets::Assets;
use crate::report::measurements::{self, ShortNames};
use crate::report::numbers;
use crate::report::plot::{Plot, PlotPoint};
use crate::report::view::Capped;

const MAX_SECTIONS: usize = 60;
const MAX_ROWS: usize = 60;
const MAX_SINGLES: usize = 500;
/// For one measurement.
const MAX_HISTOGRAMS: usize = 6;
const FEWEST_FOR_A_HISTOGRAM: u64 = 2;

#[derive(Serialize)]
pub struct Figures<'a> {
    /// The measurements that were taken more than once, or are a series.
    sections: Capped<Section<'a>>,
    singles: Capped<Section<'a>>,
    readings_left_out: u64,
}

#[derive(Serialize)]
struct Section<'a> {
    target: &'a str,
    mode: RunMode,
    case: &'a str,
    name: &'a str,
    unit: Option<&'a str>,
    has_conditions: bool,
    has_repeats: bool,
    is_series: bool,
    rows: Capped<FigureRow>,
    plots: Vec<Picture>,
}

#[derive(Serialize)]
struct FigureRow {
    conditions: String,
    /// Missing without limits: nothing was judged.
    result: Option<&'static str>,
    readings: u64,
    out_of_limits: u64,
    range: String,
    limits: String,
    mean: Option<String>,
    deviation: Option<String>,
    cpk: Option<String>,
}

#[derive(Serialize)]
struct Picture {
    /// Markdown.
    image: String,
    caption: String,
}

impl<'a> Figures<'a> {
    pub fn of(gathered: &'a Gathered, groups: &[Conditions<'a>], assets: &mut Assets) -> Self {
        let names = ShortNames::of(gathered.measured.keys().map(|(_, case, _)| case.as_str()));
        let mut all: Vec<_> = gathered.measured.iter().collect();
        // Those out of limits first, so that a cut never hides one behind a pass.
        all.sort_by_key(|(_, measured)| measured.cells.values().all(|cell| cell.out_of_limits == 0));
        let (singles, sections): (Vec<_>, Vec<_>) = all.into_iter().partition(|(_, measured)| {
            measured.series.is_none() && measured.cells.values().map(|cell| cell.readings).sum::<u64>() == 1
        });
        let mut section = |((group, case, name), measured): (&'a (usize, String, String), &'a Measured)| {
            let conditions = &groups[*group];
            let mut cells: Vec<_> = measured.cells.iter().collect();
            if cells.len() > MAX_ROWS {
                cells.sort_by_key(|(_, cell)| cell.out_of_limits == 0);
            }
            Section {
                target: &conditions.group.0,
                mode: conditions.group.1,
                case: names.get(case),
                name,
                unit: measured.unit.as_deref(),
                has_conditions: conditions.all.len() > 1,
                has_repeats: measured.cells.values().any(|cell| cell.readings > 1),
                is_series: measured.cells.values().any(|cell| cell.is_series),
                rows: Capped::of(cells, MAX_ROWS)
                    .map(|(position, cell)| FigureRow::of(conditions.label(*position, None), cell)),
                plots: plots(name, measured, conditions, assets),
            }
        };
        Self {
            sections: Capped::of(sections, MAX_SECTIONS).map(&mut section),
            singles: Capped::of(singles, MAX_SINGLES).map(&mut section),
            readings_left_out: gathered.readings_left_out,
        }
    }
}

impl FigureRow {
    fn of(conditions: String, cell: &Cell) -> Self {
        let mut extremes: Vec<_> =
            cell.extremes.into_iter().flatten().map(|value| numbers::reading(value, cell.limits)).collect();
        let limits = match cell.limits.map(|limit| Some(numbers::limit(limit?, &extremes))) {
            _ if cell.limits_vary => "they vary".into(),
            [Some(min), Some(max)] => format!("{min} to {max}"),
            [Some(min), None] => format!("≥ {min}"),
            [None, Some(max)] => format!("≤ {max}"),
            [None, None] => String::new(),
        };
        extremes.dedup();
        let statistics = cell.statistics();
        Self {
            conditions,
            result: if cell.out_of_limits > 0 { Some("fail") } else { (!limits.is_empty()).then_some("pass") },
            readings: cell.readings,
            out_of_limits: cell.out_of_limits,
            range: if extremes.is_empty() { "no number".into() } else { extremes.join(" to ") },
            limits,
            mean: (statistics.count > 0).then(|| numbers::reading(statistics.mean, cell.limits)),
            deviation: statistics.deviation().map(|deviation| numbers::rounded(deviation, 3)),
            cpk: statistics.cpk(cell.limits).filter(|_| !cell.limits_vary).map(|cpk| format!("{cpk:.2}")),
        }
    }
}

fn plots(name: &str, measured: &Measured, conditions: &Conditions, assets: &mut Assets) -> Vec<Picture> {
    let under = |position: usize| match conditions.label(position, None) {
        label if label.is_empty() => label,
        label => format!(" at {label}"),
    };
    let mut plots = Vec::from_iter(against_parameter(name, measured, conditions));
    let mut repeated: Vec<_> =
        measured.cells.iter().filter(|(_, cell)| cell.statistics().count >= FEWEST_FOR_A_HISTOGRAM).collect();
    repeated.sort_by_key(|(_, cell)| cell.out_of_limits == 0);
    let histograms = repeated.into_iter().filter_map(|(position, cell)| {
        let bars = cell.statistics().histogram()?;
        let plot = Plot::histogram(
            bars.start,
            bars.width,
            &bars.counts,
            if cell.limits_vary { [None; 2] } else { cell.limits },
        );
        Some((plot, format!("Histogram of {} readings of {name}{}.", cell.statistics().count, under(*position))))
    });
    plots.extend(histograms.take(MAX_HISTOGRAMS));
    if let Some((position, measurement)) = &measured.series {
        let which = match measured.cells.values().map(|cell| cell.readings).sum() {
            1_u64 => "The series",
            _ if measurement.passed => "The first series",
            _ => "The first series that was out of limits",
        };
        let series = measurements::plot_of_series(measurement);
        plots.extend(series.map(|(plot, caption)| (plot, format!("{which}{}: {caption}.", under(*position)))));
    }
    plots.into_iter().map(|(plot, caption)| Picture { image: assets.plot(&plot, name), caption }).collect()
}

fn against_parameter(name: &str, measured: &Measured, conditions: &Conditions) -> Option<(Plot, String)> {
    let axis = conditions.axis().filter(|_| measured.cells.len() > 1)?;
    let (places, mut lines) = (conditions.places(axis), IndexMap::<_, Vec<_>>::new());
    for (position, cell) in measured.cells.iter().filter(|(_, cell)| cell.statistics().count > 0) {
        lines.entry(conditions.label(*position, Some(axis))).or_default().push(PlotPoint {
            place: *places.get(&conditions.all[*position].params.get(axis)?.to_string())?,
            mean: cell.statistics().mean,
            extremes: cell.extremes?,
            limits: cell.limits,
            passed: cell.out_of_limits == 0,
        });
    }
    lines.values_mut().for_each(|marks| marks.sort_by(|a, b| a.place.total_cmp(&b.place)));
    let ticks: Vec<_> = places.into_iter().map(|(value, place)| (place, value)).collect();
    let axis = format!("{axis}{}", conditions.unit(axis).map_or(String::new(), |unit| format!(" ({unit})")));
    Some((Plot::against(&Vec::from_iter(lines), &ticks, &axis), format!("{name} against {axis}.")))
}
