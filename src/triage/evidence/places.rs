//! The places outside Python's traceback that a failure points at: firmware frames, and any `file:line` in a message.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use walkdir::{DirEntry, WalkDir};

use super::{Cause, frame_at};
use crate::firmware::source_path;
use crate::record::{FirmwareFrame, Frame, RunRecord};
use crate::registry::paths;
use crate::store::Store;

const MAX_NAMED: usize = 4;
const MAX_CANDIDATES: usize = 40;
const MAX_WALKED: usize = 50_000;

/// `a.c:12`, `a.c(12)`, `"a.py", line 12` and `a.cs:line 12`. A path with spaces is found by its end.
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"((?:[A-Za-z]:[/\\])?[\w./\\+@~-]+\.[A-Za-z][\w+]*)["']?(?::|\(|[,:]? ?[Ll]ine:? )([0-9]+)"#)
        .expect("the pattern is valid")
});

/// The likeliest first.
pub fn of(store: &Store, record: &RunRecord, causes: &[Cause]) -> Vec<Frame> {
    let stacks = || causes.iter().map(|cause| &cause.firmware_frames).chain([&record.firmware_frames]);
    let own = |stack: &[FirmwareFrame]| -> Vec<Frame> {
        let frames = stack.iter().filter_map(|frame| {
            Some(Frame { function: frame.function.clone(), ..frame_at(frame.location.as_deref()?)? })
        });
        frames.filter(|frame| paths::inside(&store.root, &frame.path).is_some()).collect()
    };
    let innermost = stacks().flat_map(|stack| own(stack).into_iter().take(2));
    let outer = stacks().flat_map(|stack| own(stack).into_iter().skip(2));
    let mut seen = HashSet::new();
    let all = innermost.chain(named(store, record, causes)).chain(outer);
    all.filter(|frame| seen.insert((frame.path.clone(), frame.line))).collect()
}

fn named(store: &Store, record: &RunRecord, causes: &[Cause]) -> Vec<Frame> {
    let files = LazyCell::new(|| project_files(store));
    let by_its_end = |written: &str| {
        let written = written.replace('\\', "/");
        let end = format!("/{}", written.trim_start_matches(['.', '/']));
        let mut matching = files.iter().filter(|file| file.ends_with(&end));
        matching.next().filter(|_| matching.next().is_none()).cloned()
    };
    let messages = causes.iter().map(|cause| &cause.whole_message).chain(&record.problems);
    let found = messages.flat_map(|message| PLACE.captures_iter(message)).take(MAX_CANDIDATES);
    let frames = found.filter_map(|found| {
        let path = source_path::in_project(&store.root, &found[1]).or_else(|| by_its_end(&found[1]))?;
        Some(Frame { path, line: found[2].parse().ok()?, ..Frame::default() })
    });
    let is_in_traceback = |frame: &Frame| {
        causes.iter().flat_map(|cause| &cause.frames).any(|it| (&it.path, it.line) == (&frame.path, frame.line))
    };
    frames.filter(|frame| !is_in_traceback(frame)).take(MAX_NAMED).collect()
}

fn project_files(store: &Store) -> Vec<String> {
    let reports = store.dir();
    let is_foreign = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        name.starts_with('.') || name == "site-packages" || name == "node_modules" || entry.path() == reports
    };
    let entries = WalkDir::new(&store.root).min_depth(1).into_iter().filter_entry(|entry| !is_foreign(entry));
    let files = entries.flatten().take(MAX_WALKED).filter(|entry| entry.file_type().is_file());
    files.map(|entry| store.relative(entry.path())).collect()
}
