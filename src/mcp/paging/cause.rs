//! Pages of `find_cause` and `verify_fix`.

use super::Paged;
use crate::api::cause::{CauseFindings, FixFindings, InquiryReply};
use crate::mcp::budget;
use crate::text;

/// Room for the keys that say a list was cut.
const SPARE_BYTES: usize = 100;
const SHORTEST_DIFF: usize = 600;

impl Paged for InquiryReply<CauseFindings> {
    fn page(mut self) -> Self {
        let found = &mut self.inquiry.found;
        let (mut hunks, mut commits) = (std::mem::take(&mut found.hunks), std::mem::take(&mut found.commits));
        let mut suspects = std::mem::take(&mut found.suspects);
        let room = budget::room_in(&self).saturating_sub(SPARE_BYTES);
        let found = &mut self.inquiry.found;

        let for_commits = if hunks.is_empty() { room } else { room / 3 };
        found.commits_total = found.commits_total.or(budget::cut(&mut commits, for_commits));
        let room = room.saturating_sub(budget::size(&commits));
        if budget::size(&hunks) > room {
            let share = (room * 2 / 3 / hunks.len().max(1)).max(SHORTEST_DIFF);
            hunks.iter_mut().for_each(|hunk| hunk.diff = text::head(&hunk.diff, share));
        }
        found.hunks_total = found.hunks_total.or(budget::cut(&mut hunks, room));
        budget::cut(&mut suspects, room.saturating_sub(budget::size(&hunks)));
        (found.hunks, found.commits, found.suspects) = (hunks, commits, suspects);
        self
    }
}

impl Paged for InquiryReply<FixFindings> {}
