//! Gives each case the answers to its questions, and makes an error of one whose question got none.

use super::{Answer, Case, CaseStatus, Fault};

/// What was said since the last case ended. Only HIL runs ask, and they run one case at a time.
#[derive(Debug, Clone, Default)]
pub struct Dialogue {
    /// Given before any case had started, as to an `input()` in conftest.py.
    pub early_answers: Vec<Answer>,
    /// Why a question of the running case has no answer, and whether the case had failed by then.
    pub unanswered: Option<(String, bool)>,
}

impl Dialogue {
    /// A test that catches the exception has still not heard from a person, so it cannot pass.
    pub fn end_case(&mut self, case: &mut Case) {
        let Some((message, had_failed)) = self.unanswered.take() else { return };
        if case.faults.is_empty() {
            case.faults.push(Fault::saying(message));
        }
        let has_failed = had_failed || case.measurements.iter().any(|measurement| !measurement.passed);
        case.status = if has_failed { CaseStatus::Failed } else { CaseStatus::Error };
    }
}
