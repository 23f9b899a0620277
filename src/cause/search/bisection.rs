//! Finds the first bad one in a row of commits, when bad code may pass by luck and some commits cannot be tested.
//!
//! It weighs every pair of a first bad commit and a failure rate against the trials so far. For a steady failure
//! that comes to plain bisection, and a few trials that show it to be steady.

use std::ops::RangeInclusive;

use super::rate::RATES;
use super::{Rate, Sight};

/// The chance of a wrong commit at which the search stops.
const RISK: f64 = 0.01;
/// Commits that are less likely than this are not among those that are left.
const NEGLIGIBLE: f64 = 0.0005;

/// Position 0 is the code that should be good. The last position is known to be bad.
pub struct Bisection {
    rate: Rate,
    tallies: Vec<TrialCounts>,
}

#[derive(Clone, Copy, Default)]
struct TrialCounts {
    passes: u32,
    failures: u32,
    unclear: u32,
    /// What an equal trial showed. It counts until this one has been run itself.
    borrowed: Option<Sight>,
}

#[derive(Debug, PartialEq)]
pub enum SearchStep {
    Try(usize),
    /// The first bad commit is the last of these, or one of the others, which cannot be tested.
    Found(RangeInclusive<usize>),
    StartFails,
    StartIsUnclear,
}

impl TrialCounts {
    fn was_run(self) -> bool {
        self.passes + self.failures > 0
    }

    fn is_testable(self) -> bool {
        self.unclear <= self.passes + self.failures
    }

    fn has_borrowed(self, sight: Sight) -> bool {
        !self.was_run() && self.borrowed == Some(sight)
    }
}

impl Bisection {
    /// `rate` includes what the trials of the last position have shown.
    pub fn new(positions: usize, rate: Rate) -> Self {
        Self { rate, tallies: vec![TrialCounts::default(); positions] }
    }

    pub fn note(&mut self, position: usize, sight: Sight) {
        let tally = &mut self.tallies[position];
        *match sight {
            Sight::Pass => &mut tally.passes,
            Sight::Fail => &mut tally.failures,
            Sight::Unclear => &mut tally.unclear,
        } += 1;
    }

    /// The trial was skipped, because an equal one has shown `sight`.
    pub fn borrow(&mut self, position: usize, sight: Sight) {
        match sight {
            Sight::Unclear => self.note(position, sight),
            _ => self.tallies[position].borrowed = Some(sight),
        }
    }

    /// Whether an equal trial could stand in for one of `position`. A repeat is asked for its own sake.
    pub fn may_borrow(&self, position: usize) -> bool {
        let tally = self.tallies[position];
        !tally.was_run() && tally.borrowed.is_none() && (1..self.last()).contains(&position)
    }

    pub fn next(&self) -> SearchStep {
        let start = self.tallies[0];
        if start.failures > 0 {
            return SearchStep::StartFails;
        } else if !start.is_testable() {
            return SearchStep::StartIsUnclear;
        } else if !start.was_run() {
            return SearchStep::Try(0);
        }
        let (weights, mut first, mut chance) = (self.weights(), 0, 0.0);
        for (position, tally) in self.tallies.iter().enumerate() {
            chance += weights[position].iter().sum::<f64>();
            if !tally.is_testable() && position < self.last() {
                continue;
            }
            if chance >= 1.0 - RISK {
                // The two commits that the answer rests on are run themselves.
                let ends = [first.max(1) - 1, position].into_iter().filter(|end| *end < self.last());
                return ends.into_iter().find(|end| !self.tallies[*end].was_run()).map_or_else(
                    || if position == 0 { SearchStep::Try(0) } else { SearchStep::Found(first..=position) },
                    SearchStep::Try,
                );
            }
            (first, chance) = (position + 1, 0.0);
        }
        SearchStep::Try(self.most_telling(&weights))
    }

    /// The positions that may still be the first bad one.
    pub fn left(&self) -> Vec<usize> {
        let chances = self.weights().into_iter().map(|of_rates| of_rates.iter().sum::<f64>());
        let least = NEGLIGIBLE.min(0.1 / self.tallies.len() as f64);
        chances.enumerate().skip(1).filter(|(_, chance)| *chance > least).map(|(position, _)| position).collect()
    }

    pub fn rate(&self) -> Rate {
        let weights = self.weights();
        Rate(std::array::from_fn(|which| weights.iter().map(|of_rates| of_rates[which]).sum()))
    }

    /// An estimate.
    pub fn trials_left(&self) -> u32 {
        let bits: f64 = self.weights().iter().map(|of_rates| surprise(of_rates.iter().sum())).sum();
        let rate = self.rate();
        (bits / rate.mean()).ceil() as u32 + rate.passes_needed(RISK)
    }

    fn last(&self) -> usize {
        self.tallies.len() - 1
    }

    /// For each position and rate, the probability that the failure starts there and has that rate.
    fn weights(&self) -> Vec<[f64; RATES.len()]> {
        let has_failed = |tally: &TrialCounts| tally.failures > 0 || tally.has_borrowed(Sight::Fail);
        let first_failing = self.tallies.iter().position(has_failed).unwrap_or(self.last());
        let failures: u32 = self.tallies.iter().map(|tally| tally.failures).sum();
        let mut logarithms = vec![[f64::NEG_INFINITY; RATES.len()]; self.tallies.len()];
        let (mut lucky_passes, mut needs_luck) = (0, false);
        for (position, tally) in self.tallies.iter().enumerate().rev() {
            lucky_passes += tally.passes;
            needs_luck |= tally.passes > 0 || tally.has_borrowed(Sight::Pass);
            // The last pass may have been luck, and then the failure is older than all of these commits.
            let share = if position == 0 { (self.tallies.len() as f64 / 8.0).max(1.0) } else { 1.0 };
            let rates = RATES.iter().enumerate().skip(usize::from(needs_luck));
            for (which, rate) in rates.filter(|_| position <= first_failing) {
                let luck = if lucky_passes > 0 { f64::from(lucky_passes) * (1.0 - rate).ln() } else { 0.0 };
                logarithms[position][which] =
                    (share * self.rate.0[which]).ln() + f64::from(failures) * rate.ln() + luck;
            }
        }
        let highest = logarithms.iter().flatten().copied().fold(f64::NEG_INFINITY, f64::max);
        let weights = logarithms.into_iter().map(|of_rates| of_rates.map(|weight| (weight - highest).exp()));
        let weights: Vec<_> = weights.collect();
        let total: f64 = weights.iter().flatten().sum();
        weights.into_iter().map(|of_rates| of_rates.map(|weight| weight / total)).collect()
    }

    /// The position whose trial is expected to say most about where the failure starts.
    fn most_telling(&self, weights: &[[f64; RATES.len()]]) -> usize {
        let untestable: Vec<_> = (0..self.last()).filter(|position| !self.tallies[*position].is_testable()).collect();
        let (mut fails, mut noise, mut best) = (0.0, 0.0, (f64::NEG_INFINITY, 0));
        for (position, of_rates) in weights.iter().enumerate() {
            let chance: f64 = of_rates.iter().sum();
            let failing: f64 = of_rates.iter().zip(RATES).map(|(weight, rate)| weight * rate).sum();
            fails += failing;
            noise += if chance > 0.0 { chance * entropy(failing / chance) } else { 0.0 };
            // A commit near one that does not build is likely not to build either.
            let distance = untestable.iter().map(|other| other.abs_diff(position) as f64).reduce(f64::min);
            let tally = self.tallies[position];
            let builds = distance.filter(|_| !tally.was_run()).map_or(1.0, |distance| distance / (distance + 0.5));
            let gain = (entropy(fails) - noise) * builds;
            if tally.is_testable() && gain > best.0 {
                best = (gain, position);
            }
        }
        best.1
    }
}

fn surprise(chance: f64) -> f64 {
    if chance > 0.0 { -chance * chance.log2() } else { 0.0 }
}

fn entropy(chance: f64) -> f64 {
    surprise(chance) + surprise(1.0 - chance)
}
