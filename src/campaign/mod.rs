//! Several runs that answer as one, with one id and one stored record.
//!
//! A kind of campaign is a `Strategy`. One driver starts what it names and keeps a journal, which any process follows.

pub mod all;
mod document;
mod driver;
mod follow;
mod journal;
pub mod plan;
mod record;
pub mod script;

pub use self::document::document_of;
pub use self::driver::start;
pub use self::follow::{CampaignHandle, CampaignState, ended, settle_abandoned};
pub use self::journal::driven_ids;
pub use self::record::{Campaign, Ending, all_ids, forget_pruned};
use crate::api::campaigns::{CampaignRun, Findings};
use crate::launch::Admitted;
use crate::record::Status;
use crate::refusal::Result;

pub trait Strategy: Send + 'static {
    /// What to do, given the runs so far. It is asked whenever there is room for another run.
    fn next(&mut self, runs: &[CampaignRun]) -> Move;

    /// What it knows before the first run. A campaign with findings has no status but the one from `conclude`.
    fn first_findings(&self) -> Option<Findings> {
        None
    }

    /// Asked once, when no run is under way or pending. If the campaign was called off, its `ending` says so
    /// already, and the status from here is ignored. Without first findings, it is asked only if it was not called off.
    fn conclude(&mut self, _campaign: &Campaign) -> Option<(Status, Findings)> {
        None
    }
}

pub enum Move {
    /// Starts the pending run at this position, or notes why it cannot start.
    Start(usize, Result<Admitted>),
    /// Adds a pending run at the end, and starts it as `Start` does.
    Add(Box<CampaignRun>, Result<Admitted>),
    /// Replaces the findings, so that followers see them and a crash keeps them.
    Note(Findings),
    /// Replaces the line that says what the campaign is doing.
    Say(String),
    /// Nothing can start before another run has ended.
    Wait,
    /// Nothing more starts. The campaign ends with its last run.
    Finish,
}
