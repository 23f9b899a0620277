//! Pages of a plan: its requirements, and then its runs.

use super::Paged;
use crate::api::plans::{PlanReply, PlanRunLine};
use crate::mcp::budget;
use crate::record::Status;
use crate::text;

/// Room for the keys that say a list was cut.
const SPARE_BYTES: usize = 600;
const FAILING_LATER: usize = 8;

impl Paged for PlanReply {
    fn page(mut self) -> Self {
        let (mut requirements, mut runs) = (std::mem::take(&mut self.requirements), std::mem::take(&mut self.runs));
        let total = requirements.len() + runs.len();
        self.warnings.iter_mut().for_each(|warning| *warning = text::head(warning, 400));
        let cut = budget::cut(&mut self.warnings, 1500);
        self.warnings.extend(cut.map(|all| format!("The document has all {all}.")));
        self.weakened_total = self.weakened_total.or(budget::cut(&mut self.weakened, 1200));
        let is_cut = budget::cut(&mut requirements, budget::room_in(&self).saturating_sub(SPARE_BYTES)).is_some();
        self.requirements = requirements;
        let room = budget::room_in(&self).saturating_sub(SPARE_BYTES);
        let fitting = budget::take(runs.iter().map(PlanRunLine::of), room);
        let is_full = is_cut || (!self.requirements.is_empty() && budget::size(&fitting) > room);
        let later = runs.split_off(if is_full { 0 } else { fitting.len() });
        let shown = self.requirements.len() + runs.len();
        if shown < total {
            let failing = later.iter().filter(|run| matches!(run.status(), Status::Fail | Status::Error));
            let ids = failing.filter_map(|run| Some(run.ended()?.head.execution_id.clone()));
            self.failing_later = ids.take(FAILING_LATER).collect();
            self.next_cursor = Some((self.offset + shown).to_string());
            let left = total - shown;
            self.more = Some(format!("{left} more: call get_run with this execution_id and next_cursor as `cursor`."));
        }
        Self { runs, ..self }
    }
}
