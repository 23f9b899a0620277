//! How often the bad code fails, as far as the trials show.

/// The rates that are weighed against each other. The first is a steady failure.
pub(super) const RATES: [f64; 7] = [1.0, 0.9, 0.7, 0.5, 0.33, 0.2, 0.1];
const MOST_PASSES: u32 = 50;

/// The probability of each of `RATES`.
#[derive(Debug, Clone, Copy)]
pub struct Rate(pub(super) [f64; RATES.len()]);

impl Rate {
    /// For a failure that nothing has shown to come and go.
    pub const LIKELY_STEADY: Self = Self([0.85, 0.005, 0.015, 0.03, 0.045, 0.035, 0.02]);
    pub const UNKNOWN: Self = Self([0.1, 0.1, 0.15, 0.2, 0.2, 0.15, 0.1]);

    /// After one more trial of code that is known to be bad.
    #[must_use]
    pub fn after(self, has_failed: bool) -> Self {
        let weights: [f64; RATES.len()] =
            std::array::from_fn(|which| self.0[which] * if has_failed { RATES[which] } else { 1.0 - RATES[which] });
        Self(weights.map(|weight| weight / weights.iter().sum::<f64>()))
    }

    pub fn may_be_steady(self) -> bool {
        self.0[0] > 0.5
    }

    /// Whether bad code has really passed.
    pub fn is_intermittent(self) -> bool {
        self.0[0] <= 0.0
    }

    pub fn mean(self) -> f64 {
        RATES.iter().zip(self.0).map(|(rate, weight)| rate * weight).sum()
    }

    /// How many passes in a row bad code would give with a chance of `risk` at most.
    pub fn passes_needed(self, risk: f64) -> u32 {
        let chance = |passes: u32| -> f64 {
            RATES.iter().zip(self.0).map(|(rate, weight)| weight * (1.0 - rate).powf(passes.into())).sum()
        };
        (1..MOST_PASSES).find(|passes| chance(*passes) <= risk).unwrap_or(MOST_PASSES)
    }
}
