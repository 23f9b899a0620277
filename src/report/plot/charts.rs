//! The plots of several runs: a measurement against a parameter, and a histogram.

use super::label::{CHARACTER, plain, width_of};
use super::{Colour, DATA, FORBIDDEN, GRID, INK, OUT_OF_LIMITS, Plot, Sample, Shape, Spot, ValueScale};

/// Without red, which marks a value that is out of limits.
const COLOURS: [Colour; 6] = [DATA, 0xd98200, 0x1a7f37, 0x7b4fb3, 0x0f9ba8, 0x6b4f2e];
const WIDTH: f32 = 640.0;
const BAR: Colour = 0x7fa8d6;

/// The readings under one set of parameters.
pub struct PlotPoint {
    /// From 0 at the left to 1 at the right.
    pub place: f32,
    pub mean: f64,
    pub extremes: [f64; 2],
    pub limits: [Option<f64>; 2],
    pub passed: bool,
}

/// The room inside the axes.
#[derive(Clone, Copy)]
struct PlotArea {
    left: f32,
    right: f32,
    top: f32,
    bottom: f32,
}

fn line(points: Vec<Spot>, colour: Colour, width: f32) -> Shape {
    Shape::Line { points, colour, width, dashed: false }
}

fn limit_line(from: Spot, to: Spot) -> Shape {
    Shape::Line { points: vec![from, to], colour: OUT_OF_LIMITS, width: 1.0, dashed: true }
}

fn axis_over(values: impl Iterator<Item = (f64, [Option<f64>; 2])>, wanted: f64) -> ValueScale {
    ValueScale::over(&values.map(|(value, limits)| Sample { value, limits, passed: true }).collect::<Vec<_>>(), wanted)
}

impl PlotArea {
    fn beside(ticks: &[(f64, String)], top: f32, bottom: f32) -> Self {
        let widest = ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0);
        Self { left: (widest as f32 * CHARACTER + 10.0).max(52.0), right: WIDTH - 8.0, top, bottom }
    }

    /// `rows` and `columns` are labels with their coordinate. A label that would touch its neighbour is left out.
    fn draw(
        &self,
        rows: impl Iterator<Item = (f32, String)>,
        columns: impl Iterator<Item = (f32, String)>,
    ) -> Vec<Shape> {
        let (Self { left, right, top, bottom }, mut shapes, mut free_from) = (*self, Vec::new(), 0.0);
        for (y, text) in rows {
            shapes.push(line(vec![(left, y), (right, y)], GRID, 0.7));
            shapes.push(Shape::Label { at: (left - 6.0, y), text, ends_there: true });
        }
        shapes.push(line(vec![(left, top), (left, bottom), (right, bottom)], INK, 0.7));
        for (x, text) in columns {
            let half = width_of(&text) / 2.0;
            if x - half >= free_from && x + half < WIDTH {
                shapes.push(line(vec![(x, bottom), (x, bottom + 3.0)], INK, 0.7));
                shapes.push(Shape::Label { at: (x - half, bottom + 12.0), text, ends_there: false });
                free_from = x + half + 8.0;
            }
        }
        shapes
    }
}

impl Plot {
    /// Each line has a name for the legend, and its marks from left to right. `ticks` go from left to right too.
    pub fn against(lines: &[(String, Vec<PlotPoint>)], ticks: &[(f32, String)], axis_name: &str) -> Self {
        let marks = || lines.iter().flat_map(|(_, marks)| marks);
        let axis = axis_over(marks().flat_map(|mark| mark.extremes.map(|value| (value, mark.limits))), 5.0);
        let has_legend = (2..=COLOURS.len()).contains(&lines.len());
        let frame = PlotArea::beside(&axis.ticks, if has_legend { 24.0 } else { 8.0 }, 172.0);
        let PlotArea { left, right, top, bottom } = frame;
        let x = |place: f32| left + (right - left) * (0.08 + 0.84 * place);
        let y = |value: f64| bottom - (bottom - top) * axis.share(value);

        let shared = marks().map(|mark| Some(mark.limits)).reduce(|a, b| a.filter(|_| a == b)).flatten();
        let (mut shapes, mut limit_lines) = (Vec::new(), Vec::new());
        for (limit, edge) in shared.unwrap_or_default().into_iter().zip([bottom, top]) {
            if let Some(level) = limit.filter(|limit| limit.is_finite()).map(y) {
                shapes.push(Shape::Area {
                    from: (left, level.min(edge)),
                    to: (right, level.max(edge)),
                    colour: FORBIDDEN,
                });
                limit_lines.push(limit_line((left, level), (right, level)));
            }
        }
        for mark in marks().filter(|_| shared.is_none()) {
            let levels = mark.limits.into_iter().flatten().filter(|limit| limit.is_finite()).map(y);
            limit_lines
                .extend(levels.map(|level| limit_line((x(mark.place) - 22.0, level), (x(mark.place) + 22.0, level))));
        }
        let rows = axis.ticks.iter().map(|(value, text)| (y(*value), text.clone()));
        shapes.extend(frame.draw(rows, ticks.iter().map(|(place, text)| (x(*place), plain(text, 20)))));
        shapes.push(Shape::Label { at: (right, bottom + 27.0), text: plain(axis_name, 60), ends_there: true });
        shapes.append(&mut limit_lines);

        let mut legend_at = left;
        for (position, (name, marks)) in lines.iter().enumerate() {
            let colour = if has_legend { COLOURS[position] } else { DATA };
            // Side by side, so that equal values of two lines both show.
            let shift = if has_legend { (position as f32 - (lines.len() - 1) as f32 / 2.0) * 6.0 } else { 0.0 };
            shapes.push(line(marks.iter().map(|mark| (x(mark.place) + shift, y(mark.mean))).collect(), colour, 1.3));
            for mark in marks {
                let at = x(mark.place) + shift;
                shapes.push(line(mark.extremes.map(|value| (at, y(value))).into(), colour, 1.0));
                shapes.push(Shape::Dot {
                    at: (at, y(mark.mean)),
                    colour: if mark.passed { colour } else { OUT_OF_LIMITS },
                });
            }
            if has_legend {
                let text = plain(name, (((right - left) / lines.len() as f32 - 32.0) / CHARACTER) as usize);
                shapes.push(line(vec![(legend_at, 10.0), (legend_at + 16.0, 10.0)], colour, 2.5));
                let room = width_of(&text) + 32.0;
                shapes.push(Shape::Label { at: (legend_at + 20.0, 10.0), text, ends_there: false });
                legend_at += room;
            }
        }
        Self { width: WIDTH, height: bottom + 36.0, shapes }
    }

    /// The first bar starts at `start`. A limit that lies far from the bars is not drawn, or they would be one line.
    pub fn histogram(start: f64, width: f64, counts: &[u32], limits: [Option<f64>; 2]) -> Self {
        let span = width * counts.len() as f64;
        let limits = limits.map(|limit| limit.filter(|limit| (start - 3.0 * span..start + 4.0 * span).contains(limit)));
        let axis = axis_over([start, start + span].into_iter().map(|value| (value, limits)), 7.0);
        let tallest = f64::from(counts.iter().copied().max().unwrap_or(1));
        let mut ticks = axis_over([0.0, tallest].into_iter().map(|count| (count, [None; 2])), 4.0).ticks;
        ticks.retain(|(count, _)| *count >= 0.0 && count.fract() == 0.0);
        let frame = PlotArea::beside(&ticks, 8.0, 128.0);
        let PlotArea { left, right, top, bottom } = frame;
        let x = |value: f64| left + (right - left) * axis.share(value);
        let y = |count: f64| bottom - (bottom - top) * (count / (tallest * 1.12)) as f32;

        let levels = limits.into_iter().zip([left, right]).filter_map(|(limit, edge)| Some((x(limit?), edge)));
        let area = |(at, edge): (f32, f32)| Shape::Area {
            from: (at.min(edge), top),
            to: (at.max(edge), bottom),
            colour: FORBIDDEN,
        };
        let mut shapes: Vec<_> = levels.clone().map(area).collect();
        let columns = axis.ticks.iter().map(|(value, text)| (x(*value), text.clone()));
        shapes.extend(frame.draw(ticks.into_iter().map(|(count, text)| (y(count), text)), columns));
        for (position, count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            let [from, to] = [position, position + 1].map(|edge| x(start + width * edge as f64));
            let top = y(f64::from(*count)).min(bottom - 2.0);
            shapes.push(Shape::Area { from: (from, top), to: ((to - 1.0).max(from + 1.0), bottom - 0.4), colour: BAR });
        }
        shapes.extend(levels.map(|(at, _)| limit_line((at, top), (at, bottom))));
        Self { width: WIDTH, height: bottom + 22.0, shapes }
    }
}
