//! `set_note`: what the next person or agent should know about a test.

use chrono::{Local, SubsecRound};

use super::history::{known_target, require_case};
use super::{Call, Service};
use crate::api::history::{NoteArgs, NoteReply};
use crate::refusal::{Code, Result};
use crate::run_plan::Secrets;
use crate::store::index::Index;
use crate::store::notes::Note;
use crate::text;

const MAX_NOTE_BYTES: usize = 3_000;

pub fn set_note(service: &Service, _: &Call, args: NoteArgs) -> Result<NoteReply> {
    let registry = service.registry()?;
    let store = registry.store();
    let index = Index::new(&store);
    let target = known_target(&registry, &index, &args.test_id)?;
    if args.text.len() > MAX_NOTE_BYTES {
        return Err(Code::InvalidArgument.because(format!(
            "A note may have {MAX_NOTE_BYTES} bytes and this has {}. Shorten it; the stored note is unchanged.",
            args.text.len()
        )));
    }
    // A note can still be changed after the runs of its case have been pruned.
    if let Some(case_id) = &args.case_id
        && !store.notes(&target)?.cases.contains_key(case_id)
    {
        require_case(&index, &target, case_id)?;
    }
    let text = Secrets::of_registry(&registry).mask(text::printable(args.text.as_bytes()).trim());
    let note = (!text.is_empty()).then(|| Note { text, updated_at: Local::now().fixed_offset().trunc_subsecs(0) });
    store.set_note(&target, args.case_id.as_deref(), note.clone())?;
    Ok(NoteReply { test_id: target.name, case_id: args.case_id, note: note.map(|note| note.text) })
}
