//! A text file of a run, such as a serial console, and the part of it that belongs to a case.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::record::{CaseMark, FileEnd};
use crate::text;

/// Only this much of the end of a text is searched.
const MAX_BYTES: u64 = 2 << 20;
/// As in the runner's `console_marks.py`.
const HASHED_BYTES: u64 = 256;

pub struct Console {
    pub name: String,
    path: PathBuf,
    size: u64,
}

impl Console {
    pub fn new(name: &str, path: PathBuf) -> Self {
        Self { name: name.to_owned(), size: path.metadata().map_or(0, |file| file.len()), path }
    }

    pub fn whole(&self) -> Range<u64> {
        0..self.size
    }

    /// Where to look for the dump of a failing case, the best first. What came before a case passed is never its
    /// cause: that was a crash on purpose, or output of the previous image.
    pub fn parts_for(&self, case_id: &str, marks: &[CaseMark]) -> Vec<Range<u64>> {
        let own = marks.iter().position(|mark| mark.case_id == case_id && !mark.has_passed);
        let (earlier, from_own) = marks.split_at(own.unwrap_or(marks.len()));
        let start = earlier.iter().rfind(|mark| mark.has_passed).and_then(|mark| self.end_at(mark)).unwrap_or(0);
        let Some(end) = from_own.first().and_then(|mark| self.end_at(mark)) else {
            return std::iter::once(start..self.size).collect();
        };
        // The file may be written late, from a buffer. But a later failure has the better right to what follows.
        let is_last_failure = from_own[1..].iter().all(|mark| mark.has_passed);
        std::iter::once(start..end).chain(is_last_failure.then_some(end..self.size)).collect()
    }

    /// Nothing if the file was written anew since.
    fn end_at(&self, mark: &CaseMark) -> Option<u64> {
        let FileEnd { size, sha256 } = mark.files.get(&self.name)?;
        (hex::encode(Sha256::digest(self.bytes(size.saturating_sub(HASHED_BYTES)..*size))) == *sha256).then_some(*size)
    }

    pub fn text(&self, range: Range<u64>) -> String {
        text::printable(&self.bytes(range.start.max(range.end.saturating_sub(MAX_BYTES))..range.end))
    }

    fn bytes(&self, range: Range<u64>) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Ok(mut file) = File::open(&self.path)
            && file.seek(SeekFrom::Start(range.start)).is_ok()
        {
            let _ = file.take(range.end.saturating_sub(range.start)).read_to_end(&mut bytes);
        }
        bytes
    }
}
