//! Pages of history, diffs and coverage.

use std::mem;

use serde::Serialize;

use super::Paged;
use crate::api::coverage::CoverageReply;
use crate::api::diff::DiffReply;
use crate::api::history::{HistoryReply, ShortTrend};
use crate::mcp::budget;
use crate::text;
use crate::triage::excerpt;

const TREND_BYTES: usize = 3_200;
const CASE_NOTE_BYTES: usize = 800;
const TARGET_BYTES: usize = 800;
const RANGE_BYTES: usize = 3_000;

impl Paged for HistoryReply {
    fn page(mut self) -> Self {
        self.more_case_notes = narrow(&mut self.case_notes, CASE_NOTE_BYTES, "case_id or limit");
        if budget::size(&self.trends) > TREND_BYTES {
            name_runs_once(&mut self.trends);
        }
        self.more_trends = narrow(&mut self.trends, TREND_BYTES, "case_id or limit");
        let mut runs = mem::take(&mut self.runs);
        // A stand-in of the right size until the page is cut.
        let beyond_limit = mem::replace(&mut self.next_cursor, runs.first().map(|run| run.execution_id.clone()));
        let cut = budget::cut(&mut runs, budget::room_in(&self));
        let next_cursor = cut.and(runs.last()).map(|run| run.execution_id.clone()).or(beyond_limit);
        Self { runs, next_cursor, ..self }
    }
}

/// Most trends of a target cover the same runs.
fn name_runs_once(trends: &mut [ShortTrend]) {
    let mut named = Vec::new();
    for trend in trends {
        if trend.execution_ids == named {
            (trend.execution_ids, trend.commits) = Default::default();
        } else {
            named.clone_from(&trend.execution_ids);
        }
    }
}

impl Paged for DiffReply {
    fn page(mut self) -> Self {
        self.more_targets = narrow(&mut self.targets, TARGET_BYTES, "path");
        let next_file = self.next_cursor.replace(longest_cursor());
        self.next_cursor = match self.first_line {
            Some(first_line) => add_lines(&mut self, first_line),
            None => {
                add_excerpt(&mut self);
                next_file
            }
        };
        self
    }
}

fn add_excerpt(reply: &mut DiffReply) {
    reply.diff_cut = Some("The diff is cut. Give `path` to get one file's full diff.");
    let room = budget::room_in(reply);
    // Quotes and line ends take two bytes in JSON, so the first try may be too long.
    let mut tries = (0..=10).rev().map(|tenths| excerpt::of(&reply.patches, room * tenths / 10, |_, _| 0));
    if let Some(excerpt) = tries.find(|excerpt| budget::size(&excerpt.text) <= room) {
        reply.diff_cut.take_if(|_| !excerpt.cut);
        reply.diff = excerpt.text;
    }
}

/// Returns the cursor of the next page.
fn add_lines(reply: &mut DiffReply, first_line: usize) -> Option<String> {
    let all = reply.patches.iter().flat_map(|patch| patch.text.lines());
    // A line's quotes and comma outweigh the line end that replaces them.
    let lines = budget::take(all.clone().skip(first_line).map(|line| text::head(line, 2000)), budget::room_in(reply));
    let end = first_line.saturating_add(lines.len());
    reply.diff = lines.into_iter().map(|line| line + "\n").collect();
    (end < all.count()).then(|| end.to_string())
}

impl Paged for CoverageReply {
    fn page(mut self) -> Self {
        let mut cases = mem::take(&mut self.cases);
        let left = self.missing.len() + cases.len();
        if budget::cut(&mut self.missing, RANGE_BYTES).is_some() {
            cases.clear();
        }
        self.next_cursor = Some(longest_cursor());
        budget::cut(&mut cases, budget::room_in(&self));
        let shown = self.missing.len() + cases.len();
        Self { cases, next_cursor: (shown < left).then(|| (self.offset + shown).to_string()), ..self }
    }
}

/// Cuts a list that has no cursor, and says which arguments reach the rest.
fn narrow(items: &mut Vec<impl Serialize>, room: usize, arguments: &str) -> Option<String> {
    budget::cut(items, room).map(|total| format!("{} more: narrow with {arguments}.", total - items.len()))
}

/// Keeps room for a cursor that is not known yet.
fn longest_cursor() -> String {
    usize::MAX.to_string()
}
