//! A strategy that is written as straight code: it asks for one run at a time, and waits for how that ends.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use super::{Campaign, Move, Strategy};
use crate::api::campaigns::{CampaignRun, Findings, Stage};
use crate::launch::Admitted;
use crate::record::Status;

/// How long the driver waits for a script that is thinking, before it looks for a cancel.
const NEXT_MOVE_WAIT: Duration = Duration::from_millis(250);

pub struct Script {
    lines: Receiver<Line>,
    endings: Sender<Stage>,
    findings: Findings,
    status: Option<Status>,
    awaits_run: bool,
}

enum Line {
    Move(Move),
    Last(Status, Findings),
}

/// The script's end.
pub struct DriverLink {
    lines: Sender<Line>,
    endings: Receiver<Stage>,
}

impl Script {
    /// `code` gets a thread of its own.
    pub fn new(findings: Findings, code: impl FnOnce(DriverLink) + Send + 'static) -> Self {
        let ((line_sender, lines), (endings, ending_receiver)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || code(DriverLink { lines: line_sender, endings: ending_receiver }));
        Self { lines, endings, findings, status: None, awaits_run: false }
    }
}

impl DriverLink {
    /// How the run ended, or nothing if the campaign was called off.
    pub fn run(&self, pending: CampaignRun, run: Admitted, activity: String, findings: Findings) -> Option<Stage> {
        for next in [Move::Note(findings), Move::Say(activity), Move::Add(pending.into(), Ok(run))] {
            self.lines.send(Line::Move(next)).ok()?;
        }
        self.endings.recv().ok()
    }

    pub fn finish(self, status: Status, findings: Findings) {
        let _ = self.lines.send(Line::Last(status, findings));
    }
}

impl Strategy for Script {
    fn next(&mut self, runs: &[CampaignRun]) -> Move {
        if let Some(run) = runs.last().filter(|_| self.awaits_run) {
            if run.status() == Status::Running {
                return Move::Wait;
            }
            self.awaits_run = false;
            let _ = self.endings.send(run.state.clone());
        }
        match self.lines.recv_timeout(NEXT_MOVE_WAIT) {
            Ok(Line::Move(next)) => {
                self.awaits_run = matches!(next, Move::Add(..));
                if let Move::Note(findings) = &next {
                    self.findings = findings.clone();
                }
                next
            }
            Ok(Line::Last(status, findings)) => {
                (self.status, self.findings) = (Some(status), findings);
                Move::Finish
            }
            Err(RecvTimeoutError::Timeout) => Move::Wait,
            Err(RecvTimeoutError::Disconnected) => Move::Finish,
        }
    }

    fn first_findings(&self) -> Option<Findings> {
        Some(self.findings.clone())
    }

    fn conclude(&mut self, campaign: &Campaign) -> Option<(Status, Findings)> {
        let status = self.status.or(campaign.called_off().map(|outcome| outcome.status()))?;
        Some((status, self.findings.clone()))
    }
}
