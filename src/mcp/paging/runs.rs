//! Pages of runs and campaigns: the verdict, and as much of the evidence as fits.

use serde_json::{Value, json};

use super::Paged;
use crate::api::campaigns::{CampaignReply, CampaignRun};
use crate::api::cases::CaseReply;
use crate::api::execution::Execution;
use crate::api::runs::{ImportedRun, LogPage, RunReply, RunningReply, ShownFailure};
use crate::mcp::budget::{self, LIMIT};
use crate::record::{FirmwareFrame, Frame, Status};
use crate::text;

const FRAMES: usize = 4;
const FIRMWARE_FRAMES: usize = 8;
const FIRMWARE_FRAMES_BYTES: usize = 1100;
/// Room for the keys that say a list was cut.
const SPARE_BYTES: usize = 500;
/// What the other lists always leave for the failures.
const FAILURES_BYTES: usize = 1500;

impl Paged for Execution {
    fn page(self) -> Self {
        match self {
            Self::Ended(run) => Self::Ended(run.page().into()),
            Self::Unfinished(run) => Self::Unfinished(run.page().into()),
            Self::Campaign(campaign) => Self::Campaign(campaign.page().into()),
            Self::Cause(reply) => Self::Cause(reply.page().into()),
            Self::Fix(reply) => Self::Fix(reply.page().into()),
            Self::Plan(plan) => Self::Plan(plan.page().into()),
            case @ Self::Case(_) => case,
        }
    }

    fn to_json(self) -> Value {
        match self {
            Self::Case(reply) => case_to_json(*reply),
            other => budget::fit(json!(other.page())),
        }
    }

    fn execution(&self) -> Option<&Execution> {
        Some(self)
    }
}

impl Paged for RunReply {
    fn page(mut self) -> Self {
        let (mut failures, mut errors) =
            (std::mem::take(&mut self.failures), std::mem::take(&mut self.collection_errors));
        let (mut groups, mut fixed) = (std::mem::take(&mut self.groups), std::mem::take(&mut self.fixed));
        let mut drift = std::mem::take(&mut self.drift);
        let mut warnings: Vec<_> = self.warnings.drain(..).map(|warning| text::head(&warning, 500)).collect();
        errors.iter_mut().for_each(|error| shorten(&mut error.message, &mut error.frames));
        // Failures tell their own story; without any, the output is the evidence.
        let has_failures = self.offset > 0 || !failures.is_empty();
        let tail_bytes = if has_failures || self.head.status == Status::Pass { 400 } else { 1500 };
        self.output_tail = text::tail(&self.output_tail, tail_bytes);

        let mut files = std::mem::take(&mut self.files);
        cut_firmware_frames(&mut self.firmware_frames);
        self.cut.harness_changed_total = budget::cut(&mut self.harness_changed, 500);
        let kept = SPARE_BYTES + if has_failures { FAILURES_BYTES } else { 0 };
        let room = |reply: &Self, most: usize| budget::room_in(reply).saturating_sub(kept).min(most);
        (self.cut.warnings_total, self.warnings) = (budget::cut(&mut warnings, room(&self, 1200)), warnings);
        (self.cut.collection_errors_total, self.collection_errors) =
            (budget::cut(&mut errors, room(&self, 2200)), errors);
        (self.cut.groups_total, self.groups) = (budget::cut(&mut groups, room(&self, 1200)), groups);
        (self.cut.drift_total, self.drift) = (budget::cut(&mut drift, room(&self, 1000)), drift);
        let fixed_bytes = if has_failures { 800 } else { 3000 };
        (self.cut.fixed_total, self.fixed) = (budget::cut(&mut fixed, room(&self, fixed_bytes)), fixed);
        (self.cut.files_total, self.files) = (budget::cut(&mut files, room(&self, 800)), files);
        let cut = &mut self.cut;
        let totals = [cut.warnings_total, cut.collection_errors_total, cut.groups_total, cut.fixed_total];
        let further = [cut.files_total, cut.drift_total, cut.harness_changed_total, self.head.weakened_total];
        if totals.iter().chain(&further).any(Option::is_some) {
            cut.more = Some("Lists with a `_total` were cut. The file at result_path has them in full.".into());
        }

        let left_out = cut_failures(&mut failures, budget::room_in(&self).saturating_sub(SPARE_BYTES));
        if left_out > 0 {
            let shown = self.offset + failures.len();
            (self.cut.failures_total, self.cut.next_cursor) = (Some(shown + left_out), Some(shown.to_string()));
            self.cut.more = Some(format!("{left_out} more failures: call get_run with next_cursor as `cursor`."));
        }
        Self { failures, ..self }
    }
}

impl Paged for RunningReply {
    fn page(mut self) -> Self {
        if let Some(so_far) = &mut self.so_far {
            cut_failures(
                &mut so_far.failures,
                3000_usize.saturating_sub(self.question.as_ref().map_or(0, text::json_size)),
            );
        }
        self
    }
}

impl Paged for CampaignReply {
    fn page(mut self) -> Self {
        let shown = budget::take(
            self.runs.iter().map(CampaignRun::line),
            (LIMIT - 1700 - budget::size(&(&self.reports, &self.warnings)))
                .saturating_sub(text::json_size(&self.question)),
        )
        .len();
        let later = self.runs.split_off(shown);
        if !later.is_empty() {
            let failing = later.iter().filter(|run| matches!(run.status(), Status::Fail | Status::Error));
            self.failing_later = Some(budget::take(failing.map(|run| run.target.name.clone()), 600));
            self.next_cursor = Some((self.offset + shown).to_string());
            self.more =
                Some(format!("{} more: call get_run with this execution_id and next_cursor as `cursor`.", later.len()));
        }
        self
    }
}

impl Paged for ImportedRun<RunReply> {
    fn page(self) -> Self {
        Self { run: self.run.page(), ..self }
    }
}

impl Paged for LogPage {}

/// A case has the tests' own maps and lists, so it is cut by size and not by meaning.
fn case_to_json(CaseReply { run, case }: CaseReply) -> Value {
    let (room, mut reply) = (budget::room_in(&run).saturating_sub(400), json!(run));
    if budget::size(&case) > room {
        reply["more"] = "The case was cut to fit. The file at result_path has it in full.".into();
    }
    reply["case"] = budget::shrink(json!(case), room);
    budget::fit(reply)
}

/// Returns how many had to go.
fn cut_failures(failures: &mut Vec<ShownFailure>, room: usize) -> usize {
    failures.iter_mut().for_each(|shown| shorten(&mut shown.failure.message, &mut shown.failure.frames));
    failures.iter_mut().for_each(|shown| cut_firmware_frames(&mut shown.failure.firmware_frames));
    budget::cut(failures, room).map_or(0, |total| total - failures.len())
}

fn cut_firmware_frames(frames: &mut Vec<FirmwareFrame>) {
    *frames = budget::take(frames.drain(..).take(FIRMWARE_FRAMES), FIRMWARE_FRAMES_BYTES);
}

fn shorten(message: &mut String, frames: &mut Vec<Frame>) {
    *message = text::head(message, 700);
    frames.drain(..frames.len().saturating_sub(FRAMES));
    frames.iter_mut().for_each(|frame| (frame.code, frame.locals) = (text::head(&frame.code, 200), Default::default()));
}
