//! The clock that a run's time limits go by. It stands still while the tests wait for us or for a person.

use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Clock {
    lost: Duration,
    paused_at: Option<Instant>,
    pauses: u32,
}

impl Clock {
    pub fn now(&self) -> Instant {
        self.paused_at.unwrap_or_else(Instant::now) - self.lost
    }

    /// Pauses may overlap. Each needs its own `resume`.
    pub fn pause(&mut self) {
        self.pauses += 1;
        self.paused_at.get_or_insert_with(Instant::now);
    }

    pub fn resume(&mut self) {
        self.pauses = self.pauses.saturating_sub(1);
        if let Some(since) = self.paused_at.take_if(|_| self.pauses == 0) {
            self.lost += since.elapsed();
        }
    }
}
