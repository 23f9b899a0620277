//! Pages through a run's log, or searches it, while the run goes on or after, here or on a station.

use memchr::memmem;

use super::remote::{self, RemoteRun};
use super::{Followed, RunState, run_file};
use crate::api::run_requests::LogArgs;
use crate::api::runs::LogPage;
use crate::lab::caller::{Caller, RequestState};
use crate::lab::messages::Query;
use crate::lab::subjects::LabId;
use crate::record::ExecutionId;
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::run::live;
use crate::run::log::{self, Reader};
use crate::run_plan::Secrets;
use crate::store::Store;
use crate::{api, text};

/// Room for the keys of a page beside its text.
const OTHER_BYTES: usize = 600;
const BLOCK: u64 = 1 << 20;
const MAX_SEARCH_BYTES: usize = 1000;
/// How much of a long line is shown on either side of a match.
const CONTEXT: u64 = 300;

pub fn page(registry: &Registry, args: &LogArgs, page_bytes: usize) -> Result<LogPage> {
    let (store, id) = (registry.store(), ExecutionId::try_from(args.execution_id.clone())?);
    if let Some(run) = super::elsewhere(registry, &id).filter(|_| store.target_of(&id).is_none())
        && let Some(page) = page_on_station(registry, run, args)?
    {
        return if args.file.is_some() { Err(run_file::not_yet(&id)) } else { Ok(page) };
    }
    if let Some(name) = &args.file {
        if store.target_of(&id).is_none() && live::is_alive(&store, &id) {
            return Err(run_file::not_yet(&id));
        }
        let record = store.find(&id)?;
        let (file, offset) = (run_file::open(&store, &record, name)?, api::offset(args.cursor.as_deref())? as u64);
        let page = page_of(&file, offset, args.search.as_deref(), false, page_bytes)?;
        // A stored file with stray bytes in it was not masked.
        let text = Secrets::of_registry_by_line(registry).mask(&page.text).to_string();
        return Ok(LogPage { text, unsafe_equipment: record.unsafe_equipment, ..page });
    }
    page_here(&store, &id, args.search.as_deref(), args.cursor.as_deref(), page_bytes)
}

pub fn page_here(
    store: &Store,
    id: &ExecutionId,
    search: Option<&str>,
    cursor: Option<&str>,
    page_bytes: usize,
) -> Result<LogPage> {
    let (offset, running) = (api::offset(cursor)? as u64, live::is_alive(store, id));
    let page = page_of(&open(store, id)?, offset, search, running, page_bytes)?;
    let ended = (offset == 0 && !running).then(|| store.find(id).ok()).flatten();
    Ok(LogPage { unsafe_equipment: ended.map(|record| record.unsafe_equipment).unwrap_or_default(), ..page })
}

fn page_of(log: &Reader, offset: u64, search: Option<&str>, running: bool, page_bytes: usize) -> Result<LogPage> {
    let room = page_bytes - OTHER_BYTES;
    let (text, end) = match search {
        None => read(log, offset, room),
        Some(needle) if needle.len() <= MAX_SEARCH_BYTES => find(log, offset, needle.as_bytes(), room),
        Some(_) => {
            return Err(Code::InvalidArgument.because(format!("`search` may have {MAX_SEARCH_BYTES} bytes at most.")));
        }
    };
    let more = "There is more: pass next_cursor as `cursor`, or narrow it with `search`.";
    Ok(LogPage {
        station: None,
        unsafe_equipment: Vec::new(),
        text,
        next_cursor: (running || end < log.size()).then(|| end.to_string()),
        size_bytes: Some(log.size()),
        running,
        more: (end < log.size()).then(|| more.into()),
    })
}

pub fn open(store: &Store, id: &ExecutionId) -> Result<Reader> {
    let target = live::header(store, id).map(|header| header.target).or_else(|| store.target_of(id));
    let target = target.map_or_else(|| store.find(id).map(|record| record.target()), Ok)?;
    Ok(log::open(store, &target, id))
}

/// Nothing if the run has ended: it is then in our store.
fn page_on_station(registry: &Registry, run: LabId, args: &LogArgs) -> Result<Option<LogPage>> {
    let caller = Caller::connect(registry)?;
    let empty =
        |running: bool| Some(LogPage { next_cursor: running.then(|| "0".into()), running, ..LogPage::default() });
    match caller.state(&run)? {
        RequestState::Waiting(submission) => Ok(empty(!remote::has_expired(&run, &submission))),
        RequestState::Cancelled => Ok(empty(false)),
        RequestState::Unknown => Err(remote::forgotten(&run)),
        RequestState::Ended { .. } => match RemoteRun::new(registry, run).poll(true)? {
            Some(RunState::Refused(refusal)) => Err(refusal),
            _ => Ok(None),
        },
        RequestState::Taken { station } => {
            let query = Query::Log { id: run.id, search: args.search.clone(), cursor: args.cursor.clone() };
            let answer = caller.ask::<LogPage>(&station, &query)?;
            let page = answer.unwrap_or_else(|| Err(remote::lost(&station, "its log is out of reach")))?;
            Ok(Some(LogPage { station: Some(station), text: text::printable(page.text.as_bytes()), ..page }))
        }
    }
}

fn read(log: &Reader, offset: u64, room: usize) -> (String, u64) {
    let mut bytes = log.read(offset, room as u64);
    loop {
        if offset + (bytes.len() as u64) < log.size() {
            // End at a line, or else between two characters.
            let line_end = memchr::memrchr(b'\n', &bytes).map(|newline| newline + 1);
            let character_start = || bytes.iter().rposition(|byte| byte & 0xC0 != 0x80).filter(|start| *start > 0);
            bytes.truncate(line_end.or_else(character_start).unwrap_or(bytes.len()));
        }
        let text = text::printable(&bytes);
        if text::json_size(&text) <= room {
            return (text, offset + bytes.len() as u64);
        }
        bytes.truncate(bytes.len() * 3 / 4);
    }
}

fn find(log: &Reader, mut offset: u64, needle: &[u8], room: usize) -> (String, u64) {
    let (finder, mut lines, mut used) = (memmem::Finder::new(needle), String::new(), 0);
    while offset < log.size() {
        let (block_start, block) = (offset, log.read(offset, BLOCK + needle.len() as u64));
        for found in finder.find_iter(&block).map(|found| block_start + found as u64) {
            if found < offset {
                continue;
            }
            let (line, end) = line_around(log, found, needle.len() as u64);
            used += text::json_size(&line);
            if used > room && !lines.is_empty() {
                return (lines, found);
            }
            lines += &line;
            offset = end;
        }
        offset = offset.max(block_start + BLOCK);
    }
    (lines, log.size())
}

fn line_around(log: &Reader, found: u64, length: u64) -> (String, u64) {
    let before = log.read(found.saturating_sub(CONTEXT), found.min(CONTEXT));
    let start = memchr::memrchr(b'\n', &before).map_or(0, |newline| newline + 1);
    let mut after = log.read(found, length + CONTEXT);
    let rest = after.get(length as usize..).and_then(|rest| memchr::memchr(b'\n', rest));
    after.truncate(rest.map_or(after.len(), |newline| length as usize + newline));
    (text::printable(&[&before[start..], &after].concat()) + "\n", found + (after.len() as u64).max(1))
}
