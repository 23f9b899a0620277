//! The runs of one inquiry, one after the other, within `max_runs`.

use super::{CauseRequest, EarlyEnd};
use crate::api::campaigns::{CampaignRun, Findings, Stage};
use crate::api::cause::{Conclusion, Firmware, Inquiry};
use crate::campaign::script::DriverLink;
use crate::launch::Admitted;
use crate::record::{Mode, Outcome, RunRecord, Status};
use crate::text;

const MAX_WARNINGS: usize = 4;

pub struct TrialSeries<Found> {
    pub question: CauseRequest,
    pub inquiry: Inquiry<Found>,
    /// An estimate of the trials that are still needed.
    pub expected: u32,
    link: DriverLink,
    as_findings: fn(Box<Inquiry<Found>>) -> Findings,
    runs: u32,
    is_unsafe: bool,
}

impl<Found: Conclusion + Clone> TrialSeries<Found> {
    pub fn new(
        question: CauseRequest,
        link: DriverLink,
        inquiry: Inquiry<Found>,
        as_findings: fn(Box<Inquiry<Found>>) -> Findings,
    ) -> Self {
        Self { question, inquiry, expected: 1, link, as_findings, runs: 0, is_unsafe: false }
    }

    /// `code` names what `run` tests.
    pub fn run(&mut self, run: Admitted, code: &str, is_todays: bool) -> Result<RunRecord, EarlyEnd> {
        let CauseRequest { failed, mode, max_runs, registry, station, .. } = &self.question;
        if self.runs == *max_runs {
            return Err(EarlyEnd::OutOfRuns);
        }
        let left = self.expected.clamp(1, max_runs - self.runs);
        (self.runs, self.expected, self.inquiry.trials_left) = (self.runs + 1, left - 1, Some(left));
        let firmware = Firmware {
            code: code.into(),
            built_later: None,
            is_todays,
            artifacts: Vec::new(),
            station: station.clone(),
        };
        let earlier = std::mem::replace(&mut self.inquiry.left_on_board, (*mode == Mode::Hil).then_some(firmware));
        let (target, params) = (failed.target(), failed.about.params.clone());
        let pending = CampaignRun { target: target.clone(), mode: Some(*mode), params, state: Stage::Pending };
        let activity = format!("trial {} of about {}, {code}", self.runs, self.runs + left - 1);
        let record = match self.link.run(pending, run, activity, (self.as_findings)(self.inquiry.clone().into())) {
            Some(Stage::Ended(run)) => registry.store().read(&target, &run.head.execution_id)?,
            Some(Stage::Refused(refusal)) => {
                self.inquiry.left_on_board = earlier;
                return Err(refusal.into());
            }
            Some(Stage::WithoutResult { message, .. }) => return Err(EarlyEnd::Obstacle(message)),
            _ => return Err(EarlyEnd::Obstacle("It was called off.".into())),
        };
        if let Some(firmware) = &mut self.inquiry.left_on_board {
            firmware.artifacts.clone_from(&record.artifacts);
            firmware.station = station.as_ref().map(|_| record.station.clone());
        }
        // No test ran, so the board has what it had, unless `prepare` flashes it.
        if record.same_artifacts || record.outcome == Outcome::EnvironmentError && record.cases.is_empty() {
            self.inquiry.left_on_board = earlier.map(|tested| {
                let is_other = !record.artifacts.is_empty() && record.artifacts != tested.artifacts;
                let built_later = is_other.then(|| code.to_owned()).or(tested.built_later);
                Firmware { built_later, is_todays: tested.is_todays && (is_todays || !is_other), ..tested }
            });
        }
        // Older code has warnings of its own, such as an artifact that it does not build.
        let warnings = &mut self.inquiry.warnings;
        for warning in record.warnings.iter().filter(|_| is_todays).map(|warning| text::head(warning, 300)) {
            warnings.extend((warnings.len() < MAX_WARNINGS && !warnings.contains(&warning)).then_some(warning));
        }
        let id = &record.execution_id;
        if !record.unsafe_equipment.is_empty() {
            self.is_unsafe = true;
            return Err(EarlyEnd::Obstacle(format!("Trial {id} left equipment unsafe. Check the bench now.")));
        } else if record.outcome.was_called_off() {
            return Err(EarlyEnd::Obstacle(format!("Trial {id} was {}.", record.outcome)));
        }
        Ok(record)
    }

    pub fn say(&mut self, sentence: impl AsRef<str>) {
        let said = self.inquiry.message.take().map_or(String::new(), |said| said + " ");
        self.inquiry.message = Some(said + sentence.as_ref());
    }

    pub fn explain(&mut self, stop: EarlyEnd) {
        match stop {
            EarlyEnd::OutOfRuns => {
                self.say(format!("It stopped after {} trials. Raise `max_runs` for more.", self.runs))
            }
            EarlyEnd::Obstacle(message) => self.say(message),
        }
    }

    pub fn finish(mut self) {
        self.inquiry.trials_left = None;
        let status = if self.is_unsafe { Status::Error } else { self.inquiry.found.status() };
        self.link.finish(status, (self.as_findings)(self.inquiry.into()));
    }
}
