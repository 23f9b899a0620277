//! A run's log: everything printed, masked, within `max_log_mb`. Past that it keeps its start and its end.
//!
//! The first half of the limit goes straight to the log. The rest goes to two rotating segments in the run's live
//! folder, which `seal` appends. Nothing waits in memory, so a crash loses no output and a flood costs no RAM.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::record::event::Header;
use crate::record::{ExecutionId, TargetKey};
use crate::store::Store;

const NOTICE_ROOM: u64 = 256;
const RECENT_BYTES: usize = 500;

#[derive(Clone, Copy)]
struct Sizes {
    head: u64,
    segment: u64,
}

impl Sizes {
    fn within(max_bytes: u64) -> Self {
        Self { head: max_bytes / 2, segment: (max_bytes / 2 - NOTICE_ROOM) / 2 }
    }
}

pub struct Writer {
    file: File,
    live: PathBuf,
    sizes: Sizes,
    /// How much has been printed, dropped bytes included.
    pub written: u64,
    /// Where the runner said that cases start.
    pub marks: Vec<u64>,
    /// The first write that failed. Later output is discarded, so that the test is never blocked.
    pub error: Option<io::Error>,
    /// The end of the output, which is known even if the log was deleted.
    recent: Vec<u8>,
}

impl Writer {
    pub fn create(path: &Path, live: &Path, max_bytes: u64) -> io::Result<Self> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let (file, sizes) = (File::create(path)?, Sizes::within(max_bytes));
        Ok(Self { file, live: live.to_owned(), sizes, written: 0, marks: Vec::new(), error: None, recent: Vec::new() })
    }

    /// The end of what was printed since `written` was `start`.
    pub fn last_words_since(&self, start: u64) -> String {
        crate::text::printable(&self.recent[self.recent.len().saturating_sub((self.written - start) as usize)..])
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.recent.extend(&bytes[bytes.len().saturating_sub(RECENT_BYTES)..]);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_BYTES));
        if self.error.is_none() {
            self.error = self.try_write(bytes).err();
        }
    }

    fn try_write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let room = match self.written.checked_sub(self.sizes.head) {
                None => self.sizes.head - self.written,
                Some(past_head) => {
                    let (number, used) = (past_head / self.sizes.segment, past_head % self.sizes.segment);
                    if used == 0 {
                        if number >= 2 {
                            fs::remove_file(self.live.join(format!("{}.log", number - 2)))?;
                        }
                        self.file = File::create(self.live.join(format!("{number}.log")))?;
                    }
                    self.sizes.segment - used
                }
            };
            let (now, later) = bytes.split_at(bytes.len().min(room as usize));
            self.file.write_all(now)?;
            self.written += now.len() as u64;
            bytes = later;
        }
        Ok(())
    }
}

/// Adds to the unsealed log of a run whose supervisor is gone. If the limit leaves too little room, the end is kept.
pub fn append(store: &Store, header: &Header, bytes: &[u8]) -> io::Result<()> {
    let (target, id) = (&header.target, &header.execution_id);
    let room = header.max_log_bytes.saturating_sub(open(store, target, id).size() + NOTICE_ROOM);
    let last_segment = segments_in(&super::live::folder(store, id)).pop();
    let path = last_segment.map_or_else(|| store.files(target, id).log, |(_, path)| path);
    OpenOptions::new().append(true).open(path)?.write_all(&bytes[bytes.len().saturating_sub(room as usize)..])
}

/// What `seal` left out.
#[derive(Clone, Copy, Default)]
pub struct Gap {
    start: u64,
    pub dropped: u64,
    notice: u64,
}

impl Gap {
    /// Where a byte that was printed at `offset` is in the sealed log.
    pub fn place_of(self, offset: u64) -> u64 {
        match offset.checked_sub(self.start + self.dropped) {
            Some(after_gap) => self.start + self.notice + after_gap,
            None => offset.min(self.start),
        }
    }
}

/// Makes the log one file. Doing so twice, as after a crash, gives the same file.
pub fn seal(path: &Path, live: &Path, max_bytes: u64) -> io::Result<Gap> {
    let (segments, sizes) = (segments_in(live), Sizes::within(max_bytes));
    let Some((first, _)) = segments.first() else { return Ok(Gap::default()) };
    let dropped = first * sizes.segment;
    let notice = if dropped == 0 { String::new() } else { format!("\n[{dropped} bytes left out: see max_log_mb]\n") };
    let mut log = OpenOptions::new().write(true).open(path)?;
    log.set_len(sizes.head)?;
    log.seek(SeekFrom::End(0))?;
    log.write_all(notice.as_bytes())?;
    for (_, segment) in &segments {
        io::copy(&mut File::open(segment)?, &mut log)?;
    }
    Ok(Gap { start: sizes.head, dropped, notice: notice.len() as u64 })
}

/// The log as it stands, of a live or a finished run. Empty if there is none.
pub struct Reader {
    pieces: Vec<(File, u64)>,
}

pub fn open(store: &Store, target: &TargetKey, id: &ExecutionId) -> Reader {
    let segments = segments_in(&super::live::folder(store, id));
    let header = (!segments.is_empty()).then(|| super::live::header(store, id)).flatten();
    let head_limit = header.map_or(u64::MAX, |header| Sizes::within(header.max_log_bytes).head);
    let paths = [(store.files(target, id).log, head_limit)].into_iter();
    Reader::of(paths.chain(segments.into_iter().map(|(_, path)| (path, u64::MAX))))
}

impl Reader {
    pub fn sealed(path: &Path) -> Self {
        Self::of([(path.to_owned(), u64::MAX)].into_iter())
    }

    fn of(paths: impl Iterator<Item = (PathBuf, u64)>) -> Self {
        let pieces = paths.filter_map(|(path, limit)| {
            let file = File::open(path).ok()?;
            let size = file.metadata().ok()?.len().min(limit);
            Some((file, size))
        });
        Self { pieces: pieces.collect() }
    }

    pub fn size(&self) -> u64 {
        self.pieces.iter().map(|(_, size)| size).sum()
    }

    /// At most `limit` bytes from `offset` on.
    pub fn read(&self, mut offset: u64, limit: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (file, size) in &self.pieces {
            let mut file: &File = file;
            if offset < *size && file.seek(SeekFrom::Start(offset)).is_ok() {
                let _ = file.take((limit - bytes.len() as u64).min(size - offset)).read_to_end(&mut bytes);
            }
            offset = offset.saturating_sub(*size);
        }
        bytes
    }

    /// The end of the text between two offsets.
    pub fn tail_of(&self, (start, end): (u64, u64), limit: u64) -> String {
        let from = start.max(end.saturating_sub(limit));
        let text = crate::text::printable(&self.read(from, end.saturating_sub(from)));
        if from > start { format!("…{text}") } else { text }
    }

    pub fn tail(&self, limit: u64) -> String {
        self.tail_of((0, self.size()), limit)
    }
}

fn segments_in(live: &Path) -> Vec<(u64, PathBuf)> {
    let entries = fs::read_dir(live).into_iter().flatten().flatten();
    let numbered = entries
        .filter_map(|entry| Some((entry.file_name().to_str()?.strip_suffix(".log")?.parse().ok()?, entry.path())));
    let mut segments: Vec<_> = numbered.collect();
    segments.sort();
    segments
}
