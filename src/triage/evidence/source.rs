//! The source around a failure, as it was when the run tested it.

use std::collections::HashSet;
use std::fs;

use indexmap::IndexMap;

use super::{Cause, identifiers};
use crate::git::{self, Repository};
use crate::record::Frame;
use crate::registry::paths;
use crate::store::Store;
use crate::text;
use crate::triage::Mask;

const MAX_FILE_BYTES: u64 = 2 << 20;
const LINES_BEFORE: usize = 6;
const LINES_AFTER: usize = 2;
const MAX_CALLEES: usize = 3;
const LINES_OF_CALLEE: usize = 12;

pub struct Sources<'a> {
    store: &'a Store,
    /// The tree that the run tested, if git has it.
    tested: Option<(&'a Repository, &'a str)>,
    mask: Mask<'a>,
    /// The content of each file in the tracebacks.
    pub files: IndexMap<String, String>,
}

impl<'a> Sources<'a> {
    pub fn of(
        store: &'a Store,
        tested: Option<(&'a Repository, &'a str)>,
        causes: &[Cause],
        places: &[Frame],
        mask: Mask<'a>,
    ) -> Self {
        let mut sources = Self { store, tested, mask, files: IndexMap::new() };
        for frame in causes.iter().flat_map(|cause| &cause.frames).chain(places) {
            if !sources.files.contains_key(&frame.path) {
                sources.files.insert(frame.path.clone(), sources.read(&frame.path).unwrap_or_default());
            }
        }
        sources
    }

    /// The source at each of `places`, while it fits. The first is always shown.
    pub fn at(&self, places: &[Frame], budget: usize) -> String {
        let before = std::iter::once(LINES_BEFORE).chain(std::iter::repeat(LINES_AFTER));
        places.iter().zip(before).filter_map(|(place, before)| self.around(place, before)).fold(
            String::new(),
            |shown, block| {
                if shown.is_empty() || shown.len() + block.len() <= budget { shown + &block } else { shown }
            },
        )
    }

    /// The deepest and the outermost frame of each cause, then what the first one calls, while they fit.
    pub fn excerpts(&self, causes: &[Cause], budget: usize) -> String {
        let mut seen = HashSet::new();
        let frames = causes.iter().flat_map(|cause| cause.frames.last().into_iter().chain(cause.frames.first()));
        let around = frames
            .filter(|frame| seen.insert((&frame.path, frame.line)))
            .filter_map(|frame| self.around(frame, LINES_BEFORE));
        let callees = causes.first().and_then(|cause| cause.frames.last()).map(|frame| self.callees(frame));
        around.chain(callees.unwrap_or_default()).fold(String::new(), |shown, block| {
            if shown.len() + block.len() <= budget { shown + &block } else { shown }
        })
    }

    fn around(&self, frame: &Frame, before: usize) -> Option<String> {
        let failing = frame.line as usize;
        let lines: Vec<_> = numbered(&self.files[&frame.path])
            .skip(failing.saturating_sub(before + 1))
            .take_while(|(number, _)| *number <= failing + LINES_AFTER)
            .collect();
        let recorded = text::first_line(&frame.code).trim_end().trim_end_matches('…');
        if lines.iter().any(|(number, line)| *number == failing && line.contains(recorded)) {
            return Some(listing(&frame.path, Some(failing), &lines));
        }
        // The file was edited since the run, or is not the project's.
        (!recorded.is_empty()).then(|| listing(&frame.path, Some(failing), &[(failing, recorded)]))
    }

    /// A function that returned a wrong value is in no traceback. It is shown if only one has its name.
    fn callees(&self, frame: &Frame) -> Vec<String> {
        let Some((repository, tree)) = self.tested.filter(|_| frame.code.contains("assert")) else { return Vec::new() };
        let mut seen = HashSet::new();
        let called =
            identifiers(&frame.code).filter(|name| frame.code.contains(&format!("{name}(")) && seen.insert(*name));
        let body = |name| {
            let [(path, first)] = &repository.definitions(tree, name)[..] else { return None };
            let source = self.read(path)?;
            let mut lines: Vec<_> = numbered(&source).skip(first.saturating_sub(1)).take(LINES_OF_CALLEE).collect();
            let indent = |line: &str| line.find(|letter: char| !letter.is_whitespace() && letter != ')');
            let own = indent(lines.first()?.1)?;
            let end = lines[1..].iter().position(|(_, line)| indent(line).is_some_and(|indent| indent <= own));
            lines.truncate(end.map_or(LINES_OF_CALLEE, |end| end + 1));
            Some(listing(path, None, &lines))
        };
        called.take(MAX_CALLEES).filter_map(body).collect()
    }

    /// `path` may come from any program's JUnit file.
    fn read(&self, path: &str) -> Option<String> {
        let root = &self.store.root;
        let path = paths::inside(root, path).filter(|path| !git::looks_secret(path))?;
        let on_disk = || {
            let path = dunce::canonicalize(root.join(&path)).ok().filter(|path| path.starts_with(root))?;
            fs::metadata(&path).ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)?;
            Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
        };
        let content = self.tested.and_then(|(repository, tree)| repository.read(tree, &path)).or_else(on_disk)?;
        Some((self.mask)(content.trim_start_matches('\u{feff}')))
    }
}

fn numbered(source: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(source.lines()).map(|(number, line)| (number, line.trim_end()))
}

fn listing(path: &str, failing: Option<usize>, lines: &[(usize, &str)]) -> String {
    let line = |(number, line): &(usize, &str)| {
        let mark = if Some(*number) == failing { '>' } else { ' ' };
        format!("{mark}{number:>4} {}\n", text::head(&text::printable(line.as_bytes()), 110))
    };
    let body: String = lines.iter().filter(|(_, line)| !line.is_empty()).map(line).collect();
    format!("{}\n{body}", text::head(path, 200))
}
