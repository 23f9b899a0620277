//! Keeps the ELF files among a run's artifacts, as they are when its tests start.

use super::session::Session;
use crate::firmware;
use crate::record::event::Event;
use crate::registry::paths;
use crate::run_plan::PartPlan;
use crate::store::elves;

/// Call it after each `prepare`: every round of a flaky check may build another file.
pub fn keep(session: &mut Session, part: &PartPlan) {
    let root = &part.context.root;
    for file in part.artifacts.iter().flat_map(|pattern| paths::matching(root, pattern)) {
        let Some(elf) = firmware::elf_at(root, &file) else { continue };
        if session.fold.elves.iter().any(|known| known.sha256 == elf.sha256) {
            continue;
        }
        if let Err(cause) = elves::keep(&session.plan.store, session.id(), &file, &elf.sha256) {
            session.record(Event::Warning(format!("{} could not be kept, so it gives no frames: {cause}.", elf.path)));
        }
        session.record(Event::Elf(elf));
    }
}
