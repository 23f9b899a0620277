//! Takes secrets and the runner's case markers out of a stream, even where a read splits one.

use aho_corasick::AhoCorasick;

use crate::run_plan::secrets::{self, MASK, Secrets};

pub enum Piece<'a> {
    Text(&'a [u8]),
    Marker,
}

#[derive(Clone)]
pub struct StreamMask {
    /// The secrets, then the marker if there is one.
    patterns: Vec<String>,
    secret_count: usize,
    finder: AhoCorasick,
    /// Bytes that may be the start of a pattern.
    held: Vec<u8>,
}

impl StreamMask {
    pub fn new(marker: Option<&str>, secrets: &Secrets) -> Self {
        let patterns = secrets.spellings().iter().cloned().chain(marker.map(str::to_owned)).collect::<Vec<_>>();
        Self { finder: secrets::finder(&patterns), patterns, secret_count: secrets.spellings().len(), held: Vec::new() }
    }

    /// Empty `bytes` end the stream.
    pub fn feed(&mut self, bytes: &[u8], mut emit: impl FnMut(Piece)) {
        self.held.extend_from_slice(bytes);
        let undecided_from =
            |start| if bytes.is_empty() { self.held.len() } else { self.start_of_partial_match(start) };
        let (mut done, mut undecided) = (0, undecided_from(0));
        for found in self.finder.find_iter(&self.held) {
            if found.start() >= undecided {
                break;
            }
            emit(Piece::Text(&self.held[done..found.start()]));
            emit(if found.pattern().as_usize() == self.secret_count {
                Piece::Marker
            } else {
                Piece::Text(MASK.as_bytes())
            });
            done = found.end();
            if done > undecided {
                undecided = undecided_from(done);
            }
        }
        emit(Piece::Text(&self.held[done..undecided]));
        self.held.drain(..undecided);
    }

    /// What `feed` gives, for a stream without markers.
    pub fn masked(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut masked = Vec::new();
        self.feed(bytes, |piece| {
            if let Piece::Text(text) = piece {
                masked.extend_from_slice(text);
            }
        });
        masked
    }

    /// Only what could still become a match is held back, so that ordinary output is never late.
    fn start_of_partial_match(&self, earliest: usize) -> usize {
        let longest = self.patterns.iter().map(String::len).max().unwrap_or(0);
        let is_partial = |start: &usize| {
            let rest = &self.held[*start..];
            self.patterns.iter().any(|pattern| pattern.len() > rest.len() && pattern.as_bytes().starts_with(rest))
        };
        (self.held.len().saturating_sub(longest).max(earliest)..self.held.len())
            .find(is_partial)
            .unwrap_or(self.held.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filtered<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> String {
        let mut filter = StreamMask::new(Some("<m>"), &Secrets::new(&["abababab".into(), "abababab-long".into()]));
        let mut out = Vec::new();
        for chunk in chunks.chain([&[][..]]) {
            filter.feed(chunk, |piece| match piece {
                Piece::Text(text) => out.extend(text),
                Piece::Marker => out.push(b'|'),
            });
        }
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn where_reads_end_makes_no_difference() {
        let mut random = fastrand::Rng::with_seed(1);
        let (pieces, secrets) =
            (["abababab", "ab", "-long", "<m>", "<", "x"], ["abababab".into(), "abababab-long".into()]);
        let secrets = Secrets::new(&secrets);
        for _ in 0..256 {
            let text: String = (0..random.usize(1..=20)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let size = random.usize(1..16);
            let expected = secrets.mask(&text.replace("<m>", "|"));
            assert_eq!(filtered(text.as_bytes().chunks(size)), expected, "{text} in reads of {size}");
        }
    }
}
