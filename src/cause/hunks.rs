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
    /// Another than `path` if the file was moved.
    old_path: String,
    old: Option<TreeEntry>,
    new: Option<TreeEntry>,
    part: Part,
}

#[derive(Clone)]
enum Part {
    Whole,
    /// The new path, without the changes to the content.
    Move,
    Lines(Span),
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
        let Self { path, old_path, old, new, mut part } = self.clone();
        if let Part::Lines(span) = &mut part {
            std::mem::swap(&mut span.old, &mut span.new);
        }
        Self { path: old_path, old_path: path, old: new, new: old, part }
    }

    fn span(&self) -> Option<&Span> {
        if let Part::Lines(span) = &self.part { Some(span) } else { None }
    }

    fn moves(&self) -> bool {
        self.path != self.old_path && self.span().is_none()
    }

    /// Whether `later`, a change to the file that this piece leads to, touches the piece.
    fn is_touched_by(&self, later: &Span) -> bool {
        match &self.part {
            Part::Whole => true,
            Part::Move => false,
            Part::Lines(Span { new, .. }) => {
                *new == later.old || new.start < later.old.end && later.old.start < new.end
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Cutter<'a>(pub &'a Objects);

impl Cutter<'_> {
    /// A piece for each file that differs. A file that was moved is one file.
    pub fn files(self, from: &str, to: &str) -> io::Result<Vec<ChangePiece>> {
        let mut old: HashMap<_, _> = self.0.differences(to, from)?.into_iter().map(|it| (it.path, it.entry)).collect();
        let (moves, mut edits) = (self.0.moves(from, to)?, self.0.differences(from, to)?);
        edits.retain(|edit| !moves.contains_key(&edit.path));
        let mut sources: HashMap<_, _> = moves.into_iter().map(|(old_path, path)| (path, old_path)).collect();
        let piece = |Edit { path, entry }| {
            let old_path = sources.remove(&path).unwrap_or_else(|| path.clone());
            ChangePiece { old: old.remove(&old_path).flatten(), path, old_path, new: entry, part: Part::Whole }
        };
        Ok(edits.into_iter().map(piece).collect())
    }

    /// A piece for each stretch of changed lines, and one for a move. A new, deleted or binary file stays whole.
    pub fn split(self, files: &[ChangePiece]) -> io::Result<Vec<ChangePiece>> {
        let mut pieces = Vec::new();
        for file in files {
            let spans = self.spans(file.old.as_ref(), file.new.as_ref())?;
            let first = if spans.is_empty() { Some(Part::Whole) } else { file.moves().then_some(Part::Move) };
            let parts = first.into_iter().chain(spans.into_iter().map(Part::Lines));
            pieces.extend(parts.map(|part| ChangePiece { part, ..file.clone() }));
        }
        Ok(pieces)
    }

    /// `pieces` were cut from a difference that starts at `from`, and are in its order.
    pub fn apply(self, from: &str, pieces: &[ChangePiece]) -> io::Result<String> {
        let mut edits = Vec::new();
        for of_file in by_file(pieces) {
            let first @ ChangePiece { path, old_path, old, new, part } = &of_file[0];
            let mut entry = new.clone();
            if let (Some(entry), Part::Move | Part::Lines(_)) = (&mut entry, part) {
                let content = self.content(new.as_ref())?;
                let changes = of_file.iter().filter_map(ChangePiece::span).map(|span| (span, &content[..]));
                entry.id = self.0.write_blob(&spliced(&self.content(old.as_ref())?, changes.collect()))?;
            }
            put(&mut edits, old_path, first.moves().then_some(path), entry);
        }
        self.0.edit(from, &edits)
    }

    /// `later` without `pieces`, which lead to `to`. A later change to the same lines goes too.
    pub fn undo(self, to: &str, later: &str, pieces: &[ChangePiece]) -> io::Result<String> {
        let (since, mut edits) = (self.since(to, later, pieces)?, Vec::new());
        for (of_file, now) in by_file(pieces).zip(since) {
            let first @ ChangePiece { old_path, old, new, part, .. } = &of_file[0];
            let mut entry = old.clone();
            if let (Some(entry), Part::Move | Part::Lines(_)) = (&mut entry, part) {
                let (old_content, later_content) = (self.content(old.as_ref())?, self.content(now.entry.as_ref())?);
                let undone: Vec<_> = of_file.iter().map(ChangePiece::reversed).collect();
                let mut kept = self.spans(new.as_ref(), now.entry.as_ref())?;
                kept.retain(|span| !of_file.iter().any(|piece| piece.is_touched_by(span)));
                let changes = undone.iter().filter_map(ChangePiece::span).map(|span| (span, &old_content[..]));
                let changes = changes.chain(kept.iter().map(|span| (span, &later_content[..]))).collect();
                entry.id = self.0.write_blob(&spliced(&self.content(new.as_ref())?, changes))?;
            }
            put(&mut edits, &now.path, first.moves().then_some(old_path), entry);
        }
        self.0.edit(later, &edits)
    }

    /// What `other` has in the place of `pieces`, in a form to compare. Empty if it has them just as `to` has.
    pub fn edits_over(self, to: &str, other: &str, pieces: &[ChangePiece]) -> io::Result<Vec<Vec<u8>>> {
        let mut edits = Vec::new();
        for (of_file, now) in by_file(pieces).zip(self.since(to, other, pieces)?) {
            let (first, new) = (&of_file[0], of_file[0].new.as_ref());
            edits.extend((first.moves() && now.path == first.old_path).then(|| now.path.into_bytes()));
            if now.entry.as_ref() == new {
                continue;
            }
            let (spans, content) = (self.spans(new, now.entry.as_ref())?, self.content(now.entry.as_ref())?);
            let touching = spans.iter().filter(|span| of_file.iter().any(|piece| piece.is_touched_by(span)));
            edits.extend(touching.map(|span| lines(&content)[span.new.clone()].concat()));
            edits.extend(spans.is_empty().then_some(content));
        }
        Ok(edits)
    }

    /// The positions of the trees in which a file of `pieces` may differ from the tree before. It asks git only once.
    pub fn may_change_files(self, trees: &[&str], pieces: &[ChangePiece]) -> io::Result<Vec<usize>> {
        let paths: Vec<_> = by_file(pieces).map(|of_file| of_file[0].path.replace('\n', " ")).collect();
        let names = trees.iter().flat_map(|tree| paths.iter().map(move |path| format!("{tree}:{path}\n")));
        // For a file that moved or is in a submodule, git repeats the name. So each such tree counts as changed.
        let answers = self.0.ask(&["cat-file", "--batch-check"], names.collect::<String>().as_bytes())?;
        let answers: Vec<_> = answers.lines().collect();
        let of_trees: Vec<_> = answers.chunks(paths.len().max(1)).collect();
        Ok((1..trees.len()).filter(|at| of_trees.get(*at).is_none_or(|it| *it != of_trees[at - 1])).collect())
    }

    pub fn show(self, piece: &ChangePiece, mask: impl Fn(&str) -> String) -> io::Result<Hunk> {
        let above = "../".repeat(self.0.prefix().matches('/').count());
        let [path, old_path] = [&piece.path, &piece.old_path]
            .map(|path| path.strip_prefix(self.0.prefix()).map_or_else(|| above.clone() + path, str::to_owned));
        let line = piece.span().map_or(1, |span| span.new.start + 1);
        let (old, new) = (self.content(piece.old.as_ref())?, self.content(piece.new.as_ref())?);
        let diff = if piece.moves() {
            format!("It was moved from {old_path}.")
        } else if git::looks_secret(&path) || git::looks_secret(&old_path) {
            "Its content is not shown, because its name suggests secrets.".into()
        } else if old.contains(&0) || new.contains(&0) {
            "It is a binary file.".into()
        } else if old == new {
            "Only its mode changed, or it is empty.".into()
        } else {
            let (old, new) = (lines(&old), lines(&new));
            let whole = Span { old: 0..old.len(), new: 0..new.len(), heading: String::new() };
            text::head(&unified(piece.span().unwrap_or(&whole), &old, &new, mask), MAX_DIFF_BYTES)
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
            Ok(self.0.moves(to, other)?.get(path).and_then(|moved_to| edit_of(moved_to)).unwrap_or(edit))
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

/// Removals come first, since a folder may take the place of a file.
fn put(edits: &mut Vec<Edit>, path: &str, moved_to: Option<&String>, entry: Option<TreeEntry>) {
    if moved_to.is_some() {
        edits.insert(0, Edit { path: path.into(), entry: None });
    }
    let position = if entry.is_some() { edits.len() } else { 0 };
    edits.insert(position, Edit { path: moved_to.map_or(path, String::as_str).into(), entry });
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
