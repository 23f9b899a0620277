//! Gives each failure of a run the frames of the dumps that belong to it.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;

use indexmap::IndexSet;

use super::console::Console;
use super::dumps::{self, Address, Dump, DumpEntry};
use super::symbols::Symbols;
use crate::record::{Attachment, Case, CaseMark, Elf, FirmwareFrame, OnFailureOutput, Outcome, RunRecord, Status};
use crate::report::StoredFile;
use crate::store::{Store, elves};

const MAX_FAILURES: usize = 200;
const MAX_FRAMES_OF_DUMP: usize = 16;
/// A board that restarts in a loop prints thousands.
const MAX_DUMPS: usize = 50;
const OUTPUT: &str = "output";

/// What a run's journal knows beyond its record.
pub struct Clues {
    pub elves: Vec<Elf>,
    pub on_failure: Vec<OnFailureOutput>,
    pub marks: Vec<CaseMark>,
    /// Collected files that this run did not write.
    pub old_files: Vec<String>,
}

pub fn add_frames(store: &Store, record: &mut RunRecord, clues: &Clues) {
    let has_no_cause =
        record.status != Status::Fail && record.status != Status::Error || record.outcome.was_called_off();
    // Another build's addresses would give a stack that looks right and is wrong.
    if clues.elves.is_empty() || has_no_cause || record.outcome == Outcome::WrongFirmware {
        return;
    }

    let contents: Vec<(&Elf, _)> =
        clues.elves.iter().filter_map(|elf| Some((elf, fs::read(elves::path(store, &elf.sha256)).ok()?))).collect();
    let mut symbols: Vec<_> = contents.iter().filter_map(|(elf, content)| Symbols::read(elf, content)).collect();
    symbols.sort_by_key(|one| (!is_reported(one.elf, record), !one.has_lines()));
    let mut search = FrameSearch { store, record, clues, symbols, warnings: IndexSet::new(), seen: HashMap::new() };

    let cases: HashMap<_, _> = record.cases.iter().filter(|it| it.status.is_failure()).map(|it| (&it.id, it)).collect();
    let failing = record.failures.iter().take(MAX_FAILURES).map(|failure| cases.get(&failure.id).copied());
    let of_failures: Vec<_> = failing.map(|case| case.map(|case| search.for_case(case)).unwrap_or_default()).collect();
    let of_run = if record.failures.is_empty() { search.for_run() } else { Vec::new() };

    let warnings = search.warnings;
    record.warnings.extend(warnings);
    record.firmware_frames = of_run;
    record.failures.iter_mut().zip(of_failures).for_each(|(failure, frames)| failure.firmware_frames = frames);
}

fn is_reported(elf: &Elf, record: &RunRecord) -> bool {
    crate::record::reported_builds(&record.devices).any(|build| elf.has_build(&build))
}

struct FrameSearch<'a> {
    store: &'a Store,
    record: &'a RunRecord,
    clues: &'a Clues,
    /// The likeliest first.
    symbols: Vec<Symbols<'a>>,
    warnings: IndexSet<String>,
    seen: HashMap<(String, Range<u64>), Vec<FirmwareFrame>>,
}

impl FrameSearch<'_> {
    /// The best of the board's own dumps, then where `on_failure` found it.
    fn for_case(&mut self, case: &Case) -> Vec<FirmwareFrame> {
        let runner_id = case.runner_id.as_ref().unwrap_or(&case.id);
        let messages: Vec<_> = case.faults.iter().map(|fault| fault.message.as_str()).collect();
        let mut found = Vec::from_iter(messages.iter().map(|message| self.in_text(message, "message")));
        found.push(match case.log_range {
            Some((start, end)) => self.in_file(&self.log(), start..end),
            None => self.in_text(case.output.as_deref().unwrap_or_default(), OUTPUT),
        });
        for console in self.consoles(case.attachments.iter()) {
            found.push(self.in_text(&console.text(console.whole()), &console.name));
        }
        for console in self.collected() {
            let parts = console.parts_for(runner_id, &self.clues.marks).into_iter();
            found.extend(parts.map(|part| self.in_file(&console, part)).find(|frames| !frames.is_empty()));
        }
        // JUnit XML may have no output for a case.
        if self.record.python.is_none() && found.iter().all(Vec::is_empty) {
            found.push(self.in_whole_log());
        }
        let is_first = |scope: &Option<String>| {
            let mut failing = self.record.cases.iter().filter(|other| other.status.is_failure());
            failing.find(|other| other.scope == *scope).is_some_and(|first| first.id == case.id)
        };
        let is_own = |output: &&OnFailureOutput| {
            output
                .case_id
                .as_ref()
                .map_or_else(|| is_first(&output.scope), |id| id == runner_id && output.scope == case.scope)
        };
        let probed = self.consoles(self.clues.on_failure.iter().filter(is_own).flat_map(|output| &output.file));
        self.joined(found, &probed)
    }

    /// For a run that hung or crashed outside any case, as a `command` does.
    fn for_run(&mut self) -> Vec<FirmwareFrame> {
        let mut found = vec![self.in_whole_log()];
        for console in self.collected() {
            found.extend(console.parts_for("", &self.clues.marks).into_iter().map(|part| self.in_file(&console, part)));
        }
        let probed = self.consoles(self.clues.on_failure.iter().flat_map(|output| &output.file));
        self.joined(found, &probed)
    }

    /// One dump is often in several places, and a message has only a part of it.
    fn joined(&mut self, mut found: Vec<Vec<FirmwareFrame>>, probed: &[Console]) -> Vec<FirmwareFrame> {
        found.extend(probed.iter().map(|console| self.in_file(console, console.whole())));
        let mut all: Vec<FirmwareFrame> = Vec::new();
        for frames in found {
            let known = all.len();
            for frame in frames {
                if !all[..known].iter().any(|it| (&it.function, &it.location) == (&frame.function, &frame.location)) {
                    all.push(frame);
                }
            }
        }
        all.truncate(2 * MAX_FRAMES_OF_DUMP);
        all
    }

    fn log(&self) -> Console {
        Console::new(OUTPUT, self.store.files_of(self.record).log)
    }

    /// Without the copy of what `on_failure` printed.
    fn in_whole_log(&mut self) -> Vec<FirmwareFrame> {
        let log = self.log();
        let end = self.clues.on_failure.first().and_then(|output| output.log_size).unwrap_or(u64::MAX);
        self.in_file(&log, 0..log.whole().end.min(end))
    }

    fn collected(&self) -> Vec<Console> {
        let is_probed = |file: &Attachment| self.clues.on_failure.iter().any(|it| it.file.as_ref() == Some(file));
        let collected = self.record.collected.iter();
        self.consoles(collected.filter(|file| !is_probed(file) && !self.clues.old_files.contains(&file.name)))
    }

    fn consoles<'f>(&self, files: impl Iterator<Item = &'f Attachment>) -> Vec<Console> {
        let text_file = |file: &Attachment| StoredFile::find(self.store, self.record, &file.path)?.if_text();
        files.filter_map(|file| Some(Console::new(&file.name, text_file(file)?))).collect()
    }

    fn in_file(&mut self, console: &Console, range: Range<u64>) -> Vec<FirmwareFrame> {
        let key = (console.name.clone(), range.clone());
        if !self.seen.contains_key(&key) {
            let frames = self.in_text(&console.text(range), &console.name);
            self.seen.insert(key.clone(), frames);
        }
        self.seen[&key].clone()
    }

    /// Of several dumps the last one counts.
    fn in_text(&mut self, text: &str, found_in: &str) -> Vec<FirmwareFrame> {
        let dumps = dumps::find(text);
        let mut resolved = dumps.iter().rev().take(MAX_DUMPS).map(|dump| self.resolve(dump));
        let frames = resolved.find(|frames| !frames.is_empty()).unwrap_or_default().into_iter();
        frames.take(MAX_FRAMES_OF_DUMP).map(|frame| FirmwareFrame { found_in: found_in.into(), ..frame }).collect()
    }

    fn resolve(&mut self, dump: &Dump) -> Vec<FirmwareFrame> {
        let traced: Vec<_> = dump.backtrace.iter().flat_map(|entry| self.frames_of(entry)).collect();
        let Some(counter) = dump.program_counter.map(Address::Exact).filter(|_| traced.is_empty()) else {
            return traced;
        };
        let function = |address| self.symbols.iter().find_map(|symbols| symbols.function_at(address));
        // A link register that points into the same function is from a call that this function made.
        let caller = dump.link_register.map(Address::Return).filter(|caller| function(*caller) != function(counter));
        std::iter::once(counter).chain(caller).flat_map(|address| self.frames_at(address)).collect()
    }

    fn frames_of(&mut self, DumpEntry { address, place }: &DumpEntry) -> Vec<FirmwareFrame> {
        let Some(place) = place.as_ref().filter(|place| place.line > 0) else {
            return address.map(|address| self.frames_at(address)).unwrap_or_default();
        };
        // A debugger lists inlined functions itself.
        let holds = |symbols: &&Symbols| address.is_none_or(|address| symbols.function_at(address).is_some());
        Vec::from_iter(self.symbols.iter().find(holds).map(|symbols| symbols.frame_of(place)))
    }

    fn frames_at(&mut self, address: Address) -> Vec<FirmwareFrame> {
        let mut holders = self.symbols.iter().filter(|symbols| symbols.function_at(address).is_some());
        let Some(first) = holders.next() else {
            let (Address::Exact(number) | Address::Return(number)) = address;
            let stripped = self.symbols.iter().find(|symbols| symbols.is_stripped_at(number));
            self.warnings.extend(stripped.map(|symbols| {
                format!(
                    "{} has no symbols, so no firmware frames. List the unstripped file in `artifacts`.",
                    symbols.elf.path
                )
            }));
            return Vec::new();
        };
        let (frames, path) = (first.frames_at(address), &first.elf.path);
        if !first.has_lines() {
            self.warnings.insert(format!(
                "{path} has no debug information, so its frames have no lines. Build it with -g, and without -gz."
            ));
        }
        let name = |symbols: &Symbols| symbols.function_at(address).map(|(_, name)| name.to_owned());
        if let Some(other) = holders.find(|other| name(other) != name(first) && !is_reported(first.elf, self.record)) {
            self.warnings.insert(format!(
                "{path} and {} have code at the same addresses, and the frames are from the first. To choose, have a \
                 test report the board's build_id.",
                other.elf.path
            ));
        }
        frames
    }
}
