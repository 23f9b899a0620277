//! Figures over many readings, in memory that does not grow with their number.

const BINS: usize = 64;

#[derive(Default)]
pub struct Statistics {
    /// Of the finite readings, as are all other figures.
    pub count: u64,
    pub mean: f64,
    squares: f64,
    /// Missing until two readings differ.
    histogram: Option<Histogram>,
}

#[derive(Clone)]
pub struct Histogram {
    pub start: f64,
    pub width: f64,
    pub counts: Vec<u32>,
}

impl Statistics {
    pub fn add(&mut self, value: f64) {
        // Far enough from the largest float for a square to be finite.
        if value.is_nan() || value.abs() > 1e150 {
            return;
        }
        let width = (value - self.mean).abs() / BINS as f64;
        if self.histogram.is_none() && self.count > 0 && width > 0.0 {
            let mut counts = vec![0; BINS];
            counts[0] = self.count as u32;
            self.histogram = Some(Histogram { start: self.mean - width / 2.0, width, counts });
        }
        self.histogram.iter_mut().for_each(|histogram| histogram.add(value));
        // Welford's method, which loses no digits to a large mean.
        self.count += 1;
        let distance = value - self.mean;
        self.mean += distance / self.count as f64;
        self.squares += distance * (value - self.mean);
    }

    /// Of a sample.
    pub fn deviation(&self) -> Option<f64> {
        (self.count > 1).then(|| (self.squares / (self.count - 1) as f64).sqrt())
    }

    /// The distance from the mean to the nearer limit, in units of three deviations.
    pub fn cpk(&self, [min, max]: [Option<f64>; 2]) -> Option<f64> {
        let margins = [min.map(|min| self.mean - min), max.map(|max| max - self.mean)];
        let margin = margins.into_iter().flatten().reduce(f64::min)?;
        Some(margin / (3.0 * self.deviation()?)).filter(|cpk| cpk.is_finite())
    }

    /// With as many bars as suit the number of readings.
    pub fn histogram(&self) -> Option<Histogram> {
        let Histogram { start, width, counts } = self.histogram.as_ref()?;
        let (first, last) = (counts.iter().position(|count| *count > 0)?, counts.iter().rposition(|count| *count > 0)?);
        let merged = (last - first + 1).div_ceil((self.count.isqrt() as usize).clamp(5, 20));
        let counts = counts[first..=last].chunks(merged).map(|bins| bins.iter().sum()).collect();
        Some(Histogram { start: start + width * first as f64, width: width * merged as f64, counts })
    }
}

impl Histogram {
    /// Doubles the width of the bins until `value` has one.
    fn add(&mut self, value: f64) {
        while !(0.0..BINS as f64).contains(&((value - self.start) / self.width)) {
            let (mut counts, is_below) = (vec![0; BINS], value < self.start);
            for (position, count) in self.counts.iter().enumerate() {
                counts[(position + if is_below { BINS } else { 0 }) / 2] += count;
            }
            self.start -= if is_below { self.width * BINS as f64 } else { 0.0 };
            (self.width, self.counts) = (self.width * 2.0, counts);
        }
        self.counts[((value - self.start) / self.width) as usize] += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: &[f64]) -> Statistics {
        let mut statistics = Statistics::default();
        values.iter().for_each(|value| statistics.add(*value));
        statistics
    }

    #[test]
    fn the_figures_are_those_of_the_textbook() {
        let statistics = of(&[1e9 + 8.0, 1e9 + 10.0, f64::NAN, 1e9 + 12.0]);
        assert_eq!((statistics.mean, statistics.deviation()), (1e9 + 10.0, Some(2.0)));
        assert_eq!(statistics.cpk([Some(1e9 - 2.0), Some(1e9 + 19.0)]), Some(1.5));
        assert_eq!((statistics.cpk([None; 2]), of(&[1.0, 1.0]).cpk([Some(0.0), None])), (None, None));
    }

    #[test]
    fn every_reading_is_in_its_own_bar() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..50 {
            let values: Vec<_> = (0..200).map(|_| (random.f64() - 0.5) * 10_f64.powi(random.i32(-6..3))).collect();
            let Histogram { start, width, counts } = of(&values).histogram().unwrap();
            let mut expected = vec![0; counts.len()];
            values.iter().for_each(|value| expected[((value - start) / width) as usize] += 1);
            assert_eq!(counts, expected);
        }
        assert_eq!(of(&[0.0, 5e-324, 1e-300, 1e150, -1e150]).count, 5);
    }
}
