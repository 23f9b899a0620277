//! Values against their limits, as a few shapes.

mod charts;
mod label;

use std::fmt::Write;

pub use self::charts::PlotPoint;
use self::label::CHARACTER;
use super::numbers;
use crate::record::Number;
use crate::store::index::Point;

pub type Spot = (f32, f32);
pub type Colour = u32;

const DATA: Colour = 0x1f5fa8;
const OUT_OF_LIMITS: Colour = 0xc62828;
const FORBIDDEN: Colour = 0xfdeeee;
const GRID: Colour = 0xdde2e8;
pub const INK: Colour = 0x4a5563;

pub enum Shape {
    Area {
        from: Spot,
        to: Spot,
        colour: Colour,
    },
    Line {
        points: Vec<Spot>,
        colour: Colour,
        width: f32,
        dashed: bool,
    },
    Dot {
        at: Spot,
        colour: Colour,
    },
    /// `at` is the middle of the text's left or right edge.
    Label {
        at: Spot,
        text: String,
        ends_there: bool,
    },
}

pub struct Plot {
    pub width: f32,
    pub height: f32,
    pub shapes: Vec<Shape>,
}

struct Sample {
    value: f64,
    limits: [Option<f64>; 2],
    passed: bool,
}

impl Sample {
    fn all(values: &[Number], limits: [Option<f64>; 2]) -> Vec<Self> {
        let within = |value| limits[0].is_none_or(|min| value >= min) && limits[1].is_none_or(|max| value <= max);
        values.iter().map(|value| Self { value: value.0, limits, passed: within(value.0) }).collect()
    }
}

/// Places from 0 at the left to 1 at the right.
pub struct XAxis {
    places: Vec<f32>,
    ticks: Vec<(f32, String)>,
    name: String,
    pub is_logarithmic: bool,
}

impl XAxis {
    pub fn of(values: &[Number], name: &str) -> Self {
        let mut sorted: Vec<_> = values.iter().map(|value| value.0).collect();
        sorted.sort_by(f64::total_cmp);
        // As in a frequency sweep, where a linear axis would crowd most points into its first part.
        let is_logarithmic = matches!(sorted[..], [low, .., high]
            if low > 0.0 && high >= 100.0 * low && sorted[sorted.len() / 2] < high / 5.0);
        let scaled: Vec<_> = values.iter().map(|it| if is_logarithmic { Number(it.0.log10()) } else { *it }).collect();
        let axis = ValueScale::over(&Sample::all(&scaled, [None; 2]), 6.0);
        let ticks =
            axis.ticks.iter().filter(|(tick, _)| !is_logarithmic || tick.fract() == 0.0).map(|(tick, label)| {
                let label = if is_logarithmic { numbers::rounded(10_f64.powf(*tick), 6) } else { label.clone() };
                (axis.share(*tick), label)
            });
        let places = scaled.iter().map(|it| axis.share(it.0)).collect();
        Self { ticks: ticks.collect(), places, name: label::plain(name, 60), is_logarithmic }
    }
}

impl Plot {
    pub fn of_series(values: &[Number], count: u64, limits: [Option<f64>; 2]) -> Self {
        Self::draw(&Sample::all(values, limits), (640.0, 190.0), ["point 1".into(), count.to_string()])
    }

    /// A series along its own x axis, which has one value for each point.
    pub fn of_sweep(values: &[Number], x: &XAxis, limits: [Option<f64>; 2]) -> Self {
        let mut plot = Self::draw_along(&Sample::all(values, limits), (640.0, 190.0), Default::default(), Some(x));
        let at = (plot.width - 8.0, plot.height + 6.0);
        plot.shapes.push(Shape::Label { at, text: x.name.clone(), ends_there: true });
        Self { height: plot.height + 16.0, ..plot }
    }

    pub fn of_trend(points: &[Point]) -> Self {
        let samples = points.iter().map(|point| Sample {
            value: point.value.0,
            limits: [point.min, point.max].map(|limit| limit.map(|limit| limit.0)),
            passed: point.passed,
        });
        let first = format!("first of {} runs", points.len());
        Self::draw(&samples.collect::<Vec<_>>(), (400.0, 110.0), [first, "latest".into()])
    }

    fn draw(samples: &[Sample], size: Spot, ends: [String; 2]) -> Self {
        Self::draw_along(samples, size, ends, None)
    }

    fn draw_along(samples: &[Sample], (width, height): Spot, [first, last]: [String; 2], x: Option<&XAxis>) -> Self {
        let axis = ValueScale::over(samples, if height > 150.0 { 5.0 } else { 3.0 });
        let widest = axis.ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0);
        let (left, right) = ((widest as f32 * CHARACTER + 10.0).max(52.0), width - 8.0);
        let (top, bottom) = (8.0, height - 20.0);
        let step = (right - left) / samples.len() as f32;
        let y = |value| bottom - (bottom - top) * axis.share(value);
        let line = |points, colour, width, dashed| Shape::Line { points, colour, width, dashed };

        let (mut shapes, mut limit_lines, mut start) = (Vec::new(), Vec::new(), left);
        for stretch in samples.chunk_by(|a, b| a.limits == b.limits) {
            let end = start + step * stretch.len() as f32;
            for (limit, edge) in stretch[0].limits.into_iter().zip([bottom, top]) {
                if let Some(level) = limit.filter(|limit| limit.is_finite()).map(y) {
                    let (from, to) = ((start, level.min(edge)), (end, level.max(edge)));
                    shapes.push(Shape::Area { from, to, colour: FORBIDDEN });
                    limit_lines.push(line(vec![(start, level), (end, level)], OUT_OF_LIMITS, 1.0, true));
                }
            }
            start = end;
        }
        for (value, text) in axis.ticks.iter().cloned() {
            shapes.push(line(vec![(left, y(value)), (right, y(value))], GRID, 0.7, false));
            shapes.push(Shape::Label { at: (left - 6.0, y(value)), text, ends_there: true });
        }
        for (place, text) in x.iter().flat_map(|x| x.ticks.clone()) {
            let (across, half) = (left + (right - left) * place, label::width_of(&text) / 2.0);
            shapes.push(line(vec![(across, top), (across, bottom)], GRID, 0.7, false));
            shapes.push(Shape::Label { at: ((across + half).min(width), bottom + 11.0), text, ends_there: true });
        }
        shapes.push(line(vec![(left, top), (left, bottom), (right, bottom)], INK, 0.7, false));
        shapes.push(Shape::Label { at: (left, bottom + 11.0), text: first, ends_there: false });
        shapes.push(Shape::Label { at: (right, bottom + 11.0), text: last, ends_there: true });
        shapes.append(&mut limit_lines);

        let place = |(index, sample): (usize, &Sample)| {
            let own = x.and_then(|x| x.places.get(index)).map(|place| (right - left) * place);
            (left + own.unwrap_or(step * (index as f32 + 0.5)), y(sample.value))
        };
        let placed: Vec<_> = samples.iter().enumerate().map(place).zip(samples).collect();
        // A value that is not finite breaks the line, and is a dot at the edge.
        for stretch in placed.split(|(_, sample)| !sample.value.is_finite()).filter(|stretch| stretch.len() > 1) {
            shapes.push(line(stretch.iter().map(|(at, _)| *at).collect(), DATA, 1.3, false));
        }
        for (at, sample) in placed {
            let is_bad = !sample.passed || !sample.value.is_finite();
            if is_bad || samples.len() <= 60 {
                shapes.push(Shape::Dot { at, colour: if is_bad { OUT_OF_LIMITS } else { DATA } });
            }
        }
        Self { width, height, shapes }
    }

    pub fn svg(&self) -> String {
        let Self { width, height, .. } = self;
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" font-size=\"11\" fill=\"#{INK:06x}\">\n\
             <rect width=\"{width}\" height=\"{height}\" fill=\"#fff\"/>\n"
        );
        for shape in &self.shapes {
            let _ = match shape {
                Shape::Area { from: (x, y), to: (right, bottom), colour } => {
                    writeln!(svg, r##"<path d="M{x:.1} {y:.1}H{right:.1}V{bottom:.1}H{x:.1}" fill="#{colour:06x}"/>"##)
                }
                Shape::Line { points, colour, width, dashed } => {
                    svg.push_str("<polyline points=\"");
                    let _ = points.iter().try_for_each(|(x, y)| write!(svg, "{x:.1},{y:.1} "));
                    let dashes = if *dashed { r#"stroke-dasharray="5 3""# } else { r#"stroke-linejoin="round""# };
                    writeln!(svg, r##"" fill="none" stroke="#{colour:06x}" stroke-width="{width}" {dashes}/>"##)
                }
                Shape::Dot { at: (x, y), colour } => {
                    writeln!(svg, r##"<circle cx="{x:.1}" cy="{y:.1}" r="2.6" fill="#{colour:06x}"/>"##)
                }
                Shape::Label { at: (x, y), text, ends_there } => {
                    let (anchor, text) = (if *ends_there { "end" } else { "start" }, label::for_svg(text));
                    writeln!(svg, r#"<text x="{x:.1}" y="{:.1}" text-anchor="{anchor}">{text}</text>"#, y + 4.0)
                }
            };
        }
        svg + "</svg>\n"
    }
}

struct ValueScale {
    low: f64,
    high: f64,
    ticks: Vec<(f64, String)>,
}

impl ValueScale {
    /// Spans every finite value and limit, with about `wanted` round ticks.
    fn over(samples: &[Sample], wanted: f64) -> Self {
        // Far enough from the largest float for the span to be finite.
        const FARTHEST: f64 = 1e300;
        let all = samples.iter().flat_map(|sample| [Some(sample.value), sample.limits[0], sample.limits[1]]);
        let finite = all.flatten().filter(|value| value.is_finite()).map(|value| value.clamp(-FARTHEST, FARTHEST));
        let range = finite.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = range.unwrap_or_default();
        let room = match (high - low, high.abs()) {
            (span, size) if span > (size * 1e-12).max(1.0 / FARTHEST) => span * 0.12,
            (_, size) if size > 1.0 / FARTHEST => size * 0.05,
            _ => 1.0,
        };
        let (low, high) = (low - room, high + room);
        let rough = (high - low) / wanted;
        let decade = 10_f64.powf(rough.log10().floor());
        let step =
            decade * [(1.4, 1.0), (3.2, 2.0), (7.0, 5.0)].iter().find(|s| rough / decade < s.0).map_or(10.0, |s| s.1);
        let ticks = (0..12).map(|index| ((low / step).ceil() + f64::from(index)) * step).filter(|tick| *tick <= high);
        Self { low, high, ticks: ticks.map(|tick| (tick, numbers::rounded(tick, 14))).collect() }
    }

    /// From 0 at the bottom to 1 at the top, where NaN goes too.
    fn share(&self, value: f64) -> f32 {
        if value.is_nan() { 1.0 } else { ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0) as f32 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_values_give_finite_coordinates_and_a_picture() {
        let extremes = [0.0, 1.0, 1.0 + f64::EPSILON, 5e-324, f64::MAX, f64::MIN, f64::NAN, f64::INFINITY];
        for (a, b) in extremes.iter().flat_map(|a| extremes.map(|b| (*a, b))) {
            let svg = Plot::of_series(&[Number(a), Number(b)], 2, [Some(b), None]).svg();
            assert!(!svg.contains("NaN") && !svg.contains("inf") && svg.contains("<circle"), "{a} {b}: {svg}");
        }
        let plot = Plot::of_series(&extremes.map(Number), 8, [Some(0.0), Some(1.0)]);
        assert!(crate::report::raster::png(&plot).unwrap().starts_with(b"\x89PNG"));
    }

    #[test]
    fn the_name_of_an_axis_is_drawn_with_its_unit_and_stays_text() {
        let values = [Number(1.0), Number(2.0)];
        let plot = Plot::of_sweep(&values, &XAxis::of(&values, "<b>Wärme</b> (°C, kΩ, μs, 台)"), [None; 2]);
        assert!(plot.svg().contains(">&lt;b&gt;Wärme&lt;/b&gt; (°C, kOhm, µs, ?)<"), "{}", plot.svg());
        let all: String = ('\0'..'\u{400}').collect();
        assert!(label::plain(&all, usize::MAX).chars().all(|sign| crate::report::raster::letter(sign).is_some()));
    }
}
