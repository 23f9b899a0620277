//! Reads a child's pipes: its output into the log, and a Python runner's events a line at a time.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use super::log;
use super::stream_mask::{Piece, StreamMask};

const MAX_EVENT_BYTES: u64 = 8 << 20;
const BUFFER_BYTES: usize = 1 << 16;

pub fn copy_to_log(output: impl Read, mut filter: StreamMask, log: &Mutex<Option<log::Writer>>) {
    let (mut output, mut buffer) = (Unhurried::new(output), vec![0; BUFFER_BYTES]);
    loop {
        let size = output.read(&mut buffer).unwrap_or(0);
        if let Some(log) = log.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
            filter.feed(&buffer[..size], |piece| match piece {
                Piece::Text(text) => log.write(text),
                Piece::Marker => log.marks.push(log.written),
            });
        }
        if size == 0 {
            return;
        }
    }
}

pub fn lines(events: impl Read) -> impl Iterator<Item = Vec<u8>> {
    let mut events = BufReader::with_capacity(BUFFER_BYTES, Unhurried::new(events));
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        (events.by_ref().take(MAX_EVENT_BYTES).read_until(b'\n', &mut line).ok()? > 0).then_some(line)
    })
}

/// Lets a long trickle of small writes pile up. Waking a blocked reader costs the runner more than the write itself.
struct Unhurried<R> {
    pipe: R,
    small_reads: u32,
    last_was_small: bool,
}

impl<R> Unhurried<R> {
    const SMALL_BYTES: usize = 4096;
    /// A short run never pauses.
    const TRICKLE: u32 = 50;
    const PAUSE: Duration = Duration::from_millis(4);

    fn new(pipe: R) -> Self {
        Self { pipe, small_reads: 0, last_was_small: false }
    }
}

impl<R: Read> Read for Unhurried<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A pipe on Windows may hold so little that a pause would block the runner.
        if self.last_was_small && self.small_reads > Self::TRICKLE && cfg!(unix) {
            thread::sleep(Self::PAUSE);
        }
        let size = self.pipe.read(buffer)?;
        self.last_was_small = size < Self::SMALL_BYTES;
        self.small_reads = self.small_reads.saturating_add(self.last_was_small.into());
        Ok(size)
    }
}
