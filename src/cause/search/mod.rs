//! The searches themselves. They know nothing of git or of runs: a caller makes each trial and says what it showed.

mod bisection;
mod luck;
mod rate;
mod reduce;
#[cfg(test)]
mod tests;

pub use self::bisection::{Bisection, SearchStep};
pub use self::luck::{FailureCount, Turn, next_turn};
pub use self::rate::Rate;
pub use self::reduce::fewest;

/// Code that fails one run in three passes this often in a row less than once in 100.
pub const TRIES_TO_REPRODUCE: u32 = 12;

/// What one trial showed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sight {
    Pass,
    Fail,
    /// The code did not build, or the cases did not run.
    Unclear,
}
