//! Measurements that have moved towards a limit by more than their own noise explains.

mod shift;

use self::shift::{MAX_VALUES, MIN_VALUES, Rise, ShiftShape};
use crate::record::{Drift, Kind, Number, RunRecord};
use crate::store::index::{Index, Point, RunFilter, judged_points};

/// Call it before the result is stored. `history::annotate` reports a fault in the index.
pub fn annotate(index: &Index, record: &mut RunRecord) {
    let points: Vec<_> = judged_points(record).collect();
    if points.is_empty() || record.kind == Kind::Trial {
        return;
    }
    let earlier = index.levels(&record.target(), &RunFilter::whole_like(record), MAX_VALUES - 1).unwrap_or_default();
    let drifts = points.iter().filter_map(|judged| {
        let values = earlier.get(&judged.key).filter(|values| values.len() + 1 >= MIN_VALUES)?;
        let movement = Movement::of(values, &judged.point, points.len())?;
        let (case_id, name) = (judged.case_id.into(), judged.name.into());
        Some((movement.margin_left(), Drift { case_id, name, detail: movement.in_words() }))
    });
    let mut drifts: Vec<_> = drifts.collect();
    drifts.sort_by(|a, b| a.0.total_cmp(&b.0));
    record.drift = drifts.into_iter().map(|(_, drift)| drift).collect();
}

/// Its numbers are multiplied by `sign`, so that they rise towards the limit.
struct Movement<'a> {
    sign: f64,
    limit: f64,
    rise: Rise,
    first: f64,
    latest: f64,
    unit: Option<&'a str>,
}

impl<'a> Movement<'a> {
    /// Towards the limit that is nearest now. Earlier limits do not count: a stricter one is no drift.
    fn of(earlier: &[f64], now: &'a Point, rows: usize) -> Option<Self> {
        let bound = |limit: Option<Number>, none: f64| limit.map_or(none, |limit| limit.0);
        let (min, max) = (bound(now.min, f64::NEG_INFINITY), bound(now.max, f64::INFINITY));
        let (sign, limit, far_limit) =
            if max - now.value.0 <= now.value.0 - min { (1.0, max, min) } else { (-1.0, -min, -max) };
        let margin = |value: f64| (limit - value).min(value - far_limit);
        // The worst of several readings can be the highest in one run and the lowest in the next.
        let upright = |value: &f64| if now.readings > 1 { limit - margin(sign * value) } else { sign * value };
        let values: Vec<_> = earlier.iter().chain([&now.value.0]).map(upright).collect();
        let rise = limit.is_finite().then(|| shift::find(&values, limit, rows))??;
        let first = match rise.shape {
            // A step away from the other limit, to a safer place, is a fix.
            ShiftShape::Step if margin(rise.to) >= margin(rise.from) => return None,
            ShiftShape::Step => rise.from,
            ShiftShape::Slope => values[values.len() - 1 - rise.length],
        };
        Some(Self { sign, limit, rise, first, latest: sign * now.value.0, unit: now.unit.as_deref() })
    }

    /// In units of the way that it has come.
    fn margin_left(&self) -> f64 {
        (self.limit - self.latest) / (self.rise.to - self.rise.from)
    }

    fn in_words(&self) -> String {
        let Rise { shape, length, from, to } = self.rise;
        let digits = (self.latest.abs().max(self.first.abs()) / (to - from)).log10().clamp(0.0, 12.0) as usize + 3;
        let shown = |value: f64, digits: usize| {
            let rounded: f64 = format!("{:.*e}", digits - 1, self.sign * value).parse().unwrap_or(f64::NAN);
            crate::text::word(Number(rounded))
        };
        let unit = self.unit.map_or(String::new(), |unit| format!(" {unit}"));
        let way = format!("from {} to {}{unit}", shown(self.first, digits), shown(self.latest, digits + 1));
        let (verb, side) = if self.sign > 0.0 { ("rose", "max") } else { ("fell", "min") };
        let place = if self.latest > self.limit { "and is past" } else { "towards" };
        let place = format!("{place} {side} {}", shown(self.limit, digits.max(6)));
        let runs_left = (self.margin_left() * length as f64).round().max(1.0);
        let forecast = match runs_left {
            _ if self.latest >= self.limit || runs_left > 100.0 => String::new(),
            1.0 => ": at this rate it gets there in about 1 run".into(),
            _ => format!(": at this rate it gets there in about {runs_left} runs"),
        };
        match shape {
            ShiftShape::Step => format!("{verb} in one step {way} for the last {length} runs, {place}"),
            ShiftShape::Slope => format!("{verb} steadily {way} over {} runs, {place}{forecast}", length + 1),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::record::ExecutionId;

    fn words(values: &[f64], readings: u64) -> Option<String> {
        let (latest, earlier) = values.split_last().unwrap();
        let point = json!({
            "execution_id": ExecutionId::after(None), "value": latest, "readings": readings, "unit": "V",
            "min": 3.0, "max": 3.6, "passed": true,
        });
        Movement::of(earlier, &serde_json::from_value(point).unwrap(), 1).map(|movement| movement.in_words())
    }

    #[test]
    fn only_a_movement_towards_the_nearest_limit_is_drift() {
        assert_eq!(
            words(&[3.3, 3.27, 3.24, 3.21, 3.18, 3.15], 1).unwrap(),
            "fell steadily from 3.3 to 3.15 V over 6 runs, towards min 3: at this rate it gets there in about 5 runs"
        );
        assert_eq!(words(&[3.15, 3.17, 3.19, 3.21, 3.23, 3.25], 1), None);
        let step = |from: f64, to: f64| words(&[vec![from; 7], vec![to; 3]].concat(), 1);
        assert_eq!(
            step(3.3, 3.7).unwrap(),
            "rose in one step from 3.3 to 3.7 V for the last 3 runs, and is past max 3.6"
        );
        assert_eq!(step(2.9, 3.35), None);
    }

    #[test]
    fn the_worst_of_a_series_drifts_whichever_side_it_is_on() {
        let growing_ripple = [3.32, 3.26, 3.36, 3.22, 3.40, 3.18, 3.44];
        assert!(words(&growing_ripple, 100).unwrap().starts_with("rose steadily from 3.32 to 3.44 V"));
        assert_eq!(words(&growing_ripple, 1), None);
    }
}
