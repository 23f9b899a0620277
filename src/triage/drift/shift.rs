//! Whether a short row of values has risen by more than its own noise explains.
//!
//! Each step and each slope that ends at the latest value is fitted by least squares. A good fit alone would take a
//! spike for a change, so the latest values must also rank above the earlier ones.

/// The longest row that the thresholds were tried on.
pub const MAX_VALUES: usize = 20;
pub const MIN_VALUES: usize = 5;
const MIN_BEFORE_STEP: usize = 3;
const USUAL_BEFORE_STEP: usize = 5;
/// A step must be as unlikely, by its ranks alone, as the top three of eight values coming last.
const MIN_ORDERS: f64 = 56.0;
/// How many of the latest values must rank high.
const LATEST: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ShiftShape {
    Step,
    Slope,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rise {
    pub shape: ShiftShape,
    /// How many of the latest values it covers.
    pub length: usize,
    /// The fitted level before it, and at the latest value.
    pub from: f64,
    pub to: f64,
}

/// The rise that fits best, if any is clear. The more `rows` are examined at once, the clearer it has to be.
///
/// `limit` is what the values rise towards.
pub fn find(values: &[f64], limit: f64, rows: usize) -> Option<Rise> {
    let count = values.len();
    if count < MIN_VALUES {
        return None;
    }
    let total = count as f64;
    let mean = values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / total;
    let variation: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    // Less than this is the rounding of floats.
    if variation <= (mean * 1e-12).powi(2) {
        return None;
    }
    // Student's t, whose tail falls with the power `freedom`, as a share of the variation.
    let freedom = total - 2.0;
    let t = (3.8 + 18.0 / freedom) * (rows as f64).powf(freedom.recip());
    let share_for = |t: f64| t * t / (t * t + freedom);
    let (mut best, mut best_share) = (None, share_for(t));
    let (mut step_product, mut slope_product, mut slope_sum, mut slope_squares) = (0.0, 0.0, 0.0, 0.0);
    for length in 1..count {
        let height = length as f64;
        step_product += values[count - length] - mean;
        slope_product += step_product;
        slope_sum += height;
        slope_squares += height * height;
        let step = (ShiftShape::Step, step_product, height, height, 1.0);
        for (shape, product, sum, squares, top) in
            [step, (ShiftShape::Slope, slope_product, slope_sum, slope_squares, height)]
        {
            let size = product / (squares - sum * sum / total);
            let (share, from) = (size * product / variation, mean - size * sum / total);
            let rise = Rise { shape, length, from, to: from + size * top };
            // Noise with a long tail makes short rises by itself.
            let is_clear = length > LATEST || share > share_for(t * (1.0 + 0.3 * (LATEST + 1 - length) as f64));
            if size > 0.0
                && share > best_share
                && is_clear
                && size * product > t * t * rounding_variance(values)
                && rise.is_borne_out(values, limit, rows)
            {
                (best, best_share) = (Some(rise), share);
            }
        }
    }
    best
}

impl Rise {
    fn is_borne_out(&self, values: &[f64], limit: f64, rows: usize) -> bool {
        let count = values.len();
        // Two values alone show no noise to compare with: it may be a reading's last digit that flickers.
        let may_flicker = values.iter().all(|value| *value == values[0] || *value == values[count - 1])
            && self.to - self.from < limit - self.to;
        let before = count - self.length;
        // Each place that a step may have is another chance of a false alarm, so an early one has to be clearer.
        let orders = MIN_ORDERS * if before < USUAL_BEFORE_STEP { 6.0 } else { 1.0 };
        let orders = orders * if may_flicker { rows as f64 } else { 1.0 };
        let (is_long_enough, after) = match self.shape {
            ShiftShape::Step => (before >= MIN_BEFORE_STEP && choices(count, self.length) >= orders, self.length),
            ShiftShape::Slope => (self.length >= LATEST && !may_flicker, LATEST.max(self.length / 2)),
        };
        let (earlier, latest) = (&values[..count - after], &values[count - after.min(LATEST)..]);
        let out_of_order = latest.iter().flat_map(|late| earlier.iter().filter(move |early| *early >= late));
        is_long_enough && out_of_order.count() <= earlier.len() * latest.len() / 40
    }
}

/// The noise that an instrument's last digit hides: without it, 1, 2, 3, 4, 5 would be a perfect slope.
fn rounding_variance(values: &[f64]) -> f64 {
    let mut distinct = values.to_vec();
    distinct.sort_by(f64::total_cmp);
    distinct.dedup();
    let resolution = distinct.windows(2).map(|pair| pair[1] - pair[0]).fold(f64::INFINITY, f64::min);
    // Between two values alone lies the step itself.
    if distinct.len() > 2 { resolution * resolution / 12.0 } else { 0.0 }
}

/// In how many ways `some` can be picked from `all`.
fn choices(all: usize, some: usize) -> f64 {
    (0..some).fold(1.0, |ways, taken| ways * (all - taken) as f64 / (taken + 1) as f64)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const FAR_LIMIT: f64 = 1000.0;

    fn normal(random: &mut Rng) -> f64 {
        (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
    }

    /// The share of stretches of `noise` that raise an alarm in either direction.
    fn false_alarms(noise: &[f64], length: usize, rows: usize) -> f64 {
        let mirrored: Vec<_> = noise.iter().map(|value| -value).collect();
        let alarms = |all: &[f64]| all.chunks_exact(length).filter_map(|row| find(row, FAR_LIMIT, rows)).count();
        (alarms(noise) + alarms(&mirrored)) as f64 / (noise.len() / length) as f64
    }

    #[test]
    fn stationary_noise_raises_under_one_percent_of_false_alarms_at_every_length() {
        type Noise = fn(&mut Rng) -> f64;
        let kinds: [(&str, Noise); 8] = [
            ("normal", normal),
            ("uniform", Rng::f64),
            ("exponential", |random| -(1.0 - random.f64()).ln()),
            ("log-normal", |random| normal(random).exp()),
            ("Cauchy", |random| normal(random) / normal(random)),
            ("quantised", |random| 3.3 + 0.001 * normal(random).round()),
            ("flickering last digit", |random| 3.3 + 0.001 * (0.4 * normal(random)).round()),
            ("spikes", |random| normal(random) + if random.f64() < 0.1 { 50.0 } else { 0.0 }),
        ];
        let mut random = Rng::with_seed(1);
        for (kind, noise) in kinds {
            let noise: Vec<_> = (0..5000 * MAX_VALUES).map(|_| noise(&mut random)).collect();
            for length in 1..=MAX_VALUES {
                let share = false_alarms(&noise[..5000 * length], length, 1);
                assert!(share < 0.01, "{kind} noise over {length} runs: {share}");
            }
        }
    }

    #[test]
    fn a_run_with_many_measurements_does_not_raise_one_for_each_hundred() {
        let mut random = Rng::with_seed(2);
        let noise: Vec<_> = (0..60_000).map(|_| (0.7 * normal(&mut random)).round()).collect();
        for length in MIN_VALUES..=12 {
            assert_eq!(false_alarms(&noise[..5000 * length], length, 5000), 0.0, "over {length} runs");
        }
    }

    #[test]
    fn slopes_and_steps_are_found() {
        let mut random = Rng::with_seed(3);
        // The steady runs, the runs that moved, and by how many standard deviations: in each run, or once.
        let slopes = [(0, 8, 3.0), (0, 12, 1.0), (0, 20, 0.4), (15, 5, 2.0)].map(|row| (ShiftShape::Slope, row));
        let steps =
            [(5, 3, 15.0), (10, 2, 15.0), (10, 3, 8.0), (15, 5, 5.0), (4, 8, 9.0)].map(|row| (ShiftShape::Step, row));
        for (shape, (steady, moved, size)) in slopes.into_iter().chain(steps) {
            let heights = (0..steady + moved).map(|run: usize| (run + 1).saturating_sub(steady) as f64);
            let levels: Vec<_> =
                heights.map(|it| size * if shape == ShiftShape::Step { it.min(1.0) } else { it }).collect();
            let is_found = |_: &u32| {
                let values: Vec<_> = levels.iter().map(|level| level + normal(&mut random)).collect();
                find(&values, FAR_LIMIT, 1).is_some()
            };
            let found = (0..300).filter(is_found).count();
            assert!(found >= 285, "{shape:?} of {size} in the last {moved} of {} runs: {found} of 300", steady + moved);
        }
    }

    #[test]
    fn one_spike_or_a_value_that_came_back_is_no_rise() {
        let steady = [0.2, -0.1, 0.0, 0.3, -0.2, 0.1, -0.3, 0.15, 0.05, -0.05, 0.25, -0.15];
        let after = |latest: &[f64]| find(&[&steady, latest].concat(), FAR_LIMIT, 1).map(|it| (it.shape, it.length));
        assert_eq!(after(&[9.0]), None);
        assert_eq!(after(&[9.0, 9.1, 8.9, 9.0, 0.0]), None);
        assert_eq!(after(&[9.0, 9.1, 8.9, 9.0]), Some((ShiftShape::Step, 4)));
        assert_eq!(after(&[2.0, 4.1, 5.9, 8.0]), Some((ShiftShape::Slope, 4)));
        assert!(find(&[1.0, 2.0, 3.0, 4.0, 5.0], FAR_LIMIT, 1).is_some());
    }
}
