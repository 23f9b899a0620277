//! `run_test_all`: every run in the registry's order.

use std::collections::VecDeque;

use super::{Campaign, Move, Strategy, document};
use crate::api::campaigns::{CampaignRun, Findings, Stage};
use crate::api::plans::PlanFindings;
use crate::lab::subjects::is_any;
use crate::launch::Admitted;
use crate::record::{PandocFormat, Status};
use crate::refusal::Code;
use crate::run_plan::RunOptions;
use crate::store::Store;

pub struct All {
    /// The runs that have yet to start, each with its position.
    pub waiting: VecDeque<(usize, Admitted)>,
    pub store: Store,
    /// These two are for the one document.
    pub findings: PlanFindings,
    pub options: RunOptions,
}

impl Strategy for All {
    fn next(&mut self, runs: &[CampaignRun]) -> Move {
        if let Some((position, Admitted::OnStation { station, .. })) = self.waiting.front() {
            // One at a time, since requests that wait behind each other would expire.
            if runs.iter().any(|run| matches!(run.state, Stage::Accepted(_))) {
                return Move::Wait;
            }
            // A station that let one request expire would let each of the others wait as long.
            let expiry = runs.iter().find_map(|run| match &run.state {
                Stage::Refused(refusal) if refusal.code == Code::Expired => Some(refusal.clone()),
                _ => None,
            });
            if let Some(expiry) = expiry.filter(|_| !is_any(station)) {
                let refused = Move::Start(*position, Err(expiry));
                self.waiting.pop_front();
                return refused;
            }
        }
        self.waiting.pop_front().map_or(Move::Finish, |(position, run)| Move::Start(position, Ok(run)))
    }

    fn conclude(&mut self, campaign: &Campaign) -> Option<(Status, Findings)> {
        let RunOptions { markdown, pandoc, .. } = self.options;
        if (!markdown && pandoc == PandocFormat::None) || campaign.runs.iter().all(|run| run.ended().is_none()) {
            return None;
        }
        let mut findings = std::mem::take(&mut self.findings);
        let status = document::conclude(&self.store, campaign, &mut findings, (markdown, pandoc), |_, _| None);
        Some((status, Findings::Plan(findings.into())))
    }
}
