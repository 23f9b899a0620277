//! Several runs that answer as one, with one id and one stored record.
//!
//! A kind of campaign is a `Strategy`. One driver starts what it names and keeps a journal, which any process follows.

pub mod all;
mod driver;
mod follow;
mod journal;
mod record;

pub use self::driver::start;
pub use self::follow::{CampaignHandle, CampaignState};
pub use self::journal::driven_ids;
pub use self::record::{Campaign, forget_pruned};
use crate::api::campaigns::CampaignRun;
use crate::launch::Admitted;
use crate::refusal::Result;

pub trait Strategy: Send + 'static {
    /// What to do, given the runs so far. It is asked whenever there is room for another run.
    fn next(&mut self, runs: &[CampaignRun]) -> Move;
}

pub enum Move {
    /// Starts the pending run at this position, or notes why it cannot start.
    Start(usize, Result<Admitted>),
    /// Nothing can start before another run has ended.
    Wait,
    /// Nothing more starts. The campaign ends with its last run.
    Finish,
}
