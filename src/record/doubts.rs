//! What `next` says about results that should not be taken at face value.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DoubtKind;
use super::advice::OperationNames;
use crate::text;

/// Cases whose history casts the same doubt on them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Doubt {
    pub kind: DoubtKind,
    /// The first of them.
    pub case_id: String,
    pub count: usize,
}

impl Doubt {
    pub fn add(doubts: &mut Vec<Self>, kind: DoubtKind, case_id: &str) {
        match doubts.iter_mut().find(|doubt| doubt.kind == kind) {
            Some(doubt) => doubt.count += 1,
            None => doubts.push(Self { kind, case_id: text::head(case_id, 200), count: 1 }),
        }
        doubts.sort_by_key(|doubt| doubt.kind);
    }

    /// `next`, which is the advice for the outcome, with this doubt.
    pub fn added_to(
        &self,
        next: &str,
        is_flaky_check: bool,
        OperationNames { flaky, verify, .. }: &OperationNames,
    ) -> String {
        let cases = match self.count {
            0 | 1 => self.case_id.clone(),
            count => format!("{} and {} more", self.case_id, count - 1),
        };
        let next = match self.kind {
            DoubtKind::Lucky => {
                let step = if is_flaky_check { next.to_owned() } else { format!("{flaky} measures how often.") };
                format!("Flaky, not fixed: {cases} failed and passed on the same code. {step}")
            }
            DoubtKind::Drifting => format!(
                "{next} A measurement of {cases} has moved towards its limit over several runs: see `drift`. Look at \
                 the board and the bench."
            ),
            DoubtKind::OrderDependent => format!(
                "{next} On this code {cases} passed only in partial runs and failed in the full one, so it probably \
                 depends on test order: look for state that other cases leave behind."
            ),
            DoubtKind::WasFlaky => format!("{next} Flaky in the past: {cases}. Confirm the fix with {flaky}."),
            DoubtKind::HarnessEdited => format!(
                "{next} The harness changed along with the code, so either may have made {cases} pass. Confirm the \
                 fix with {verify} on the run that failed."
            ),
            DoubtKind::SameFirmware => format!(
                "{next} The firmware is the one that failed, so an edit on this computer made {cases} pass. Tell the \
                 user which."
            ),
        };
        next.trim().to_owned()
    }
}

/// What `next` starts with. It names no way to make the entries go away but the honest one.
pub const ABOUT_WEAKENED: &str = "A check got weaker: see `weakened`. Put it back and fix the cause. If the change is \
                                  right, tell the user: a person must review it. ";
