//! The difference between two trees in pieces, which can be applied or undone one by one.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use crate::api::cause::Hunk;
use crate::git::{self, Edit, Objects, TreeEntry};
use crate::text;

const CONTEXT_LINES: usize = 2;
const MAX_DIFF_BYTES: usize = 5000;
const MAX_LINE_BYTES: usize = 300;

/// A change to one file.
#[derive(Clone)]
pub struct ChangePiece {
    /// From the top of the repository.
    path: String,
    old: Option<TreeEntry>,
    new: Option<TreeEntry>,
    /// Missing if the piece is the whole file.
    span: Option<Span>,
}

/// Lines of the old file, counted from 0, and those that take their place.
#[derive(Clone)]
struct Span {
    old: Range<usize>,
    new: Range<usize>,
    /// The function that git sees it in.
    heading: String,
}

impl ChangePiece {
    pub fn reversed(&self) -> Self {
        let span = self.span.clone().map(|Span { old, new, heading }| Span { old: new, new: old, heading });
        Self { path: self.path.clone(), old: self.new.clone(), new: self.old.clone(), span }
    }

    /// Whether `later`, a change to the file that this piece leads to, touches the piece.
    fn is_touched_by(&self, later: &Span) -> bool {
        self.span
            .as_ref()
            .is_none_or(|Span { new, .. }| *new == later.old || new.start < later.old.end && later.old.start < new.end)
    }
}

#[derive(Clone, Copy)]
pub struct Cutter<'a>(pub &'a Objects);

impl Cutter<'_> {
    /// A piece for each file that differs.
    pub fn files(self, from: &str, to: &str) -> io::Result<Vec<ChangePiece>> {
        let mut old: HashMap<_, _> = self.0.differences(to, from)?.into_iter().map(|it| (it.path, it.entry)).collect();
        let piece =
            |Edit { path, entry }| ChangePiece { old: old.remove(&path).flatten(), path, new: entry, span: None };
        Ok(self.0.differences(from, to)?.into_iter().map(piece).collect())
    }

    /// A piece for each stretch of changed lines. A new, deleted or binary file stays whole.
    pub fn split(self, files: &[ChangePiece]) -> io::Result<Vec<ChangePiece>> {
        let mut pieces = Vec::new();
        for file in files {
            let spans = self.spans(file.old.as_ref(), file.new.as_ref())?;
            pieces.extend(spans.is_empty().then(|| file.clone()));
            pieces.extend(spans.into_iter().map(|span| ChangePiece { span: Some(span), ..file.clone() }));
        }
        Ok(pieces)
    }

    /// `pieces` were cut from a difference that starts at `from`, and are in its order.
    pub fn apply(self, from: &str, pieces: &[ChangePiece]) -> io::Result<String> {
        let mut edits = Vec::new();
        for of_file in by_file(pieces) {
            let ChangePiece { path, old, new, span } = &of_file[0];
            let mut entry = new.clone();
            if let (Some(entry), Some(_)) = (&mut entry, span) {
                let content = self.content(new.as_ref())?;
                let changes = of_file.iter().flat_map(|piece| &piece.span).map(|span| (span, &content[..]));
                entry.id = self.0.write_blob(&spliced(&self.content(old.as_ref())?, changes.collect()))?;
            }
            edits.push(Edit { path: path.clone(), entry });
        }
        self.0.edit(from, &edits)
    }

    /// `later` without `pieces`, which lead to `to`. A later change to the same lines goes too.
    pub fn undo(self, to: &str, later: &str, pieces: &[ChangePiece]) -> io::Result<String> {
        let (since, mut edits) = (self.since(to, later, pieces)?, Vec::new());
        for (of_file, now) in by_file(pieces).zip(since) {
            let ChangePiece { old, new, span, .. } = &of_file[0];
            let mut entry = old.clone();
            if let (Some(entry), Some(_)) = (&mut entry, span) {
                let (old_content, later_content) = (self.content(old.as_ref())?, self.content(now.entry.as_ref())?);
                let undone: Vec<_> = of_file.iter().filter_map(|piece| piece.reversed().span).collect();
                let mut kept = self.spans(new.as_ref(), now.entry.as_ref())?;
                kept.retain(|span| !of_file.iter().any(|piece| piece.is_touched_by(span)));
                let changes = undone.iter().map(|span| (span, &old_content[..]));
                let changes = changes.chain(kept.iter().map(|span| (span, &later_content[..]))).collect();
                entry.id = self.0.write_blob(&spliced(&self.content(new.as_ref())?, changes))?;
            }
            edits.push(Edit { path: now.path, entry });
        }
        self.0.edit(later, &edits)
    }

    /// Whether `other` has all of `pieces` just as `to` has them.
    pub fn are_in(self, to: &str, other: &str, pieces: &[ChangePiece]) -> io::Result<bool> {
        for (of_file, now) in by_file(pieces).zip(self.since(to, other, pieces)?) {
            let new = of_file[0].new.as_ref();
            let spans = self.spans(new, now.entry.as_ref())?;
            let is_touched = spans.iter().any(|span| of_file.iter().any(|piece| piece.is_touched_by(span)));
            if now.entry.as_ref() != new && (spans.is_empty() || is_touched) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn show(self, piece: &ChangePiece, mask: impl Fn(&str) -> String) -> io::Result<Hunk> {
        let above = "../".repeat(self.0.prefix().matches('/').count());
        let path = piece.path.strip_prefix(self.0.prefix()).map_or_else(|| above + &piece.path, str::to_owned);
        let line = piece.span.as_ref().map_or(1, |span| span.new.start + 1);
        let (old, new) = (self.content(piece.old.as_ref())?, self.content(piece.new.as_ref())?);
        let diff = if git::looks_secret(&path) {
            "Its content is not shown, because its name suggests secrets.".into()
        } else if old.contains(&0) || new.contains(&0) {
            "It is a binary file.".into()
        } else if old == new {
            "Only its mode changed, or it is empty.".into()
        } else {
            let (old, new) = (lines(&old), lines(&new));
            let whole = Span { old: 0..old.len(), new: 0..new.len(), heading: String::new() };
            text::head(&unified(piece.span.as_ref().unwrap_or(&whole), &old, &new, mask), MAX_DIFF_BYTES)
        };
        Ok(Hunk { path, line, diff })
    }

    /// For each file of `pieces`, where it is in `other` and what it holds there.
    fn since(self, to: &str, other: &str, pieces: &[ChangePiece]) -> io::Result<Vec<Edit>> {
        let edits = self.0.differences(to, other)?;
        let edit_of = |path: &str| edits.iter().find(|edit| edit.path == path).cloned();
        let now = |of_file: &[ChangePiece]| {
            let ChangePiece { path, new, .. } = &of_file[0];
            let edit = edit_of(path).unwrap_or_else(|| Edit { path: path.clone(), entry: new.clone() });
            if edit.entry.is_some() || new.is_none() {
                return Ok(edit);
            }
            let renames = ["diff-tree", "-r", "-z", "-M", "--name-status", "--diff-filter=R", to, other];
            let renames = self.0.ask(&renames, &[])?;
            let fields: Vec<_> = renames.split('\0').collect();
            Ok(fields.chunks_exact(3).find(|it| it[1] == path).and_then(|it| edit_of(it[2])).unwrap_or(edit))
        };
        by_file(pieces).map(now).collect()
    }

    fn content(self, entry: Option<&TreeEntry>) -> io::Result<Vec<u8>> {
        entry.map_or(Ok(Vec::new()), |entry| self.0.read_blob(&entry.id))
    }

    fn spans(self, old: Option<&TreeEntry>, new: Option<&TreeEntry>) -> io::Result<Vec<Span>> {
        let Some((old, new)) = old.zip(new).filter(|(old, new)| old.id != new.id) else { return Ok(Vec::new()) };
        let options = ["diff", "--no-ext-diff", "--no-textconv", "--no-color", "-U0", "--inter-hunk-context=0"];
        let diff = self.0.ask(&[&options[..], &[&old.id, &new.id]].concat(), &[])?;
        Ok(diff.split('\n').filter_map(span_of).collect())
    }
}

fn by_file(pieces: &[ChangePiece]) -> impl Iterator<Item = &[ChangePiece]> {
    pieces.chunk_by(|one, other| one.path == other.path)
}

/// From a line such as `@@ -7,2 +7 @@ int main(void) {`.
fn span_of(line: &str) -> Option<Span> {
    let (ranges, heading) = line.strip_prefix("@@ -")?.split_once(" @@")?;
    let range = |written: &str| {
        let (first, count) = written.split_once(',').unwrap_or((written, "1"));
        let (first, count): (usize, usize) = (first.parse().ok()?, count.parse().ok()?);
        // An empty range names the line before it.
        let start = first.checked_sub(count.min(1))?;
        Some(start..start + count)
    };
    let (old, new) = ranges.split_once(" +")?;
    Some(Span { old: range(old)?, new: range(new)?, heading: heading.into() })
}

fn lines(content: &[u8]) -> Vec<&[u8]> {
    content.split_inclusive(|byte| *byte == b'\n').collect()
}

/// Each change comes with the file that its new lines are in.
fn spliced(content: &[u8], mut changes: Vec<(&Span, &[u8])>) -> Vec<u8> {
    changes.sort_by_key(|(span, _)| (span.old.start, span.old.end));
    let mut result = lines(content);
    for (span, source) in changes.into_iter().rev() {
        result.splice(span.old.clone(), lines(source).drain(span.new.clone()));
    }
    result.concat()
}

fn unified(span: &Span, old: &[&[u8]], new: &[&[u8]], mask: impl Fn(&str) -> String) -> String {
    let is_same = |(one, other): &(&&[u8], &&[u8])| one == other;
    let before = old[..span.old.start].iter().rev().zip(new[..span.new.start].iter().rev());
    let before = before.take(CONTEXT_LINES).take_while(is_same).count();
    let after = old[span.old.end..].iter().zip(&new[span.new.end..]).take(CONTEXT_LINES).take_while(is_same).count();
    let range = |lines: &Range<usize>| {
        let count = before + lines.len() + after;
        format!("{},{count}", lines.start - before + count.min(1))
    };
    let shown = |line: &[u8]| text::head(mask(&text::printable(line)).trim_end(), MAX_LINE_BYTES);
    let mut diff = format!("@@ -{} +{} @@{}\n", range(&span.old), range(&span.new), shown(span.heading.as_bytes()));
    for (mark, lines) in [
        (' ', &new[span.new.start - before..span.new.start]),
        ('-', &old[span.old.clone()]),
        ('+', &new[span.new.clone()]),
        (' ', &new[span.new.end..span.new.end + after]),
    ] {
        diff.extend(lines.iter().map(|line| format!("{mark}{}\n", shown(line))));
    }
    diff
}
