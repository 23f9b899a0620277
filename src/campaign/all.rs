//! `run_test_all`: every run in the registry's order.

use std::collections::VecDeque;

use super::{Move, Strategy};
use crate::api::campaigns::{CampaignRun, Stage};
use crate::lab::subjects::ANY;
use crate::launch::Admitted;
use crate::refusal::Code;

/// The runs that have yet to start, each with its position.
pub struct All(pub VecDeque<(usize, Admitted)>);

impl Strategy for All {
    fn next(&mut self, runs: &[CampaignRun]) -> Move {
        if let Some((position, Admitted::OnStation { station, .. })) = self.0.front() {
            // One at a time, since requests that wait behind each other would expire.
            if runs.iter().any(|run| matches!(run.state, Stage::Accepted(_))) {
                return Move::Wait;
            }
            // A station that let one request expire would let each of the others wait as long.
            let expiry = runs.iter().find_map(|run| match &run.state {
                Stage::Refused(refusal) if refusal.code == Code::Expired => Some(refusal.clone()),
                _ => None,
            });
            if let Some(expiry) = expiry.filter(|_| !station.trim().eq_ignore_ascii_case(ANY)) {
                let refused = Move::Start(*position, Err(expiry));
                self.0.pop_front();
                return refused;
            }
        }
        self.0.pop_front().map_or(Move::Finish, |(position, run)| Move::Start(position, Ok(run)))
    }
}
