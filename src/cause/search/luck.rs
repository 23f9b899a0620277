//! Decides when the trials of old and new code prove a fix.

/// Half of the promised 1%, because the question is asked again after every trial.
const LUCK: f64 = 0.005;
/// A bit for each pair of trials. It has no period, so a bench that fails every second run cannot favour one side.
const OLD_GOES_FIRST: u64 = 0x9E37_79B9_7F4A_7C15;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct FailureCount {
    pub runs: u32,
    pub failures: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Turn {
    Old,
    New,
    Proved,
}

/// For old code that has failed, and new code that has passed `new_runs` times and never failed.
pub fn next_turn(old: FailureCount, new_runs: u32) -> Turn {
    // Fisher's exact test: the chance that equal code would put every failure on the old side.
    let luck: f64 =
        (0..old.failures).map(|nth| f64::from(old.runs - nth) / f64::from(old.runs + new_runs - nth)).product();
    if luck <= LUCK {
        Turn::Proved
    } else if old.runs == new_runs {
        if OLD_GOES_FIRST >> (new_runs % u64::BITS) & 1 == 1 { Turn::Old } else { Turn::New }
    } else if old.runs < new_runs {
        Turn::Old
    } else {
        Turn::New
    }
}
