//! The end of each text file that a run collected.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde::Serialize;

use crate::record::RunRecord;
use crate::report::StoredFile;
use crate::store::Store;
use crate::text;
use crate::triage::Mask;

const MAX_FILES: usize = 8;
/// Colours and blank lines take room that the text does not.
const READ_BYTES: u64 = 1 << 14;

#[derive(Debug, Serialize)]
pub struct EndOfFile {
    /// As `get_run_log` takes it.
    pub name: String,
    pub end: String,
}

/// The files share `budget`, and a short one leaves its share to the others.
pub fn of(store: &Store, record: &RunRecord, budget: usize, mask: Mask) -> Vec<EndOfFile> {
    // The output of `on_failure` is last in the list, and must not be the one that is left out.
    let ends = record.collected.iter().rev().filter_map(|file| {
        let end = end_of(&StoredFile::find(store, record, &file.path)?.if_text()?)?;
        Some(EndOfFile { name: text::head(&file.name, 200), end: mask(end.trim_end()) })
    });
    let mut ends: Vec<_> = ends.filter(|file| !file.end.is_empty()).take(MAX_FILES).collect();
    ends.reverse();
    let mut shortest_first: Vec<_> = ends.iter_mut().map(|file| &mut file.end).collect();
    shortest_first.sort_by_key(|end| end.len());
    let (count, mut left) = (shortest_first.len(), budget);
    for (done, end) in shortest_first.into_iter().enumerate() {
        *end = text::tail(end, left / (count - done));
        left = left.saturating_sub(end.len());
    }
    ends
}

fn end_of(path: &Path) -> Option<String> {
    let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(READ_BYTES))).ok()?;
    file.take(READ_BYTES).read_to_end(&mut bytes).ok()?;
    Some(text::printable(&bytes))
}
