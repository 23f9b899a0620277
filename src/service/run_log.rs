//! Pages through a run's log, or searches it, while the run goes on or after.

use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Service, budget, remote};
use crate::record::ExecutionId;
use crate::refusal::{Code, Result};
use crate::run::live;
use crate::run::log::{self, Reader};
use crate::store::Store;
use crate::text;

const ROOM: usize = budget::LIMIT - 600;
const BLOCK: u64 = 1 << 20;
const MAX_SEARCH_BYTES: usize = 1000;
/// How much of a long line is shown on either side of a match.
const CONTEXT: u64 = 300;

#[derive(Debug, Deserialize, JsonSchema)]
pub struct LogArgs {
    pub execution_id: String,
    /// Only lines with this literal text
    pub search: Option<String>,
    pub cursor: Option<String>,
}

pub fn get_run_log(service: &Service, call: &Call, args: LogArgs) -> Result<Value> {
    let registry = service.registry()?;
    let store = registry.store();
    let (id, offset) =
        (ExecutionId::try_from(args.execution_id.clone())?, crate::api::offset(args.cursor.as_deref())? as u64);
    if let Some(run) = remote::elsewhere(&registry, &id)
        && let Some(page) = remote::log(&registry, call, run, &args)?
    {
        return Ok(page);
    }
    let is_running = live::is_alive(&store, &id);
    page(&open(&store, &id)?, is_running, offset, args.search.as_deref())
}

pub fn open(store: &Store, id: &ExecutionId) -> Result<Reader> {
    let target = live::header(store, id).map(|header| header.target).or_else(|| store.target_of(id));
    let target = target.map_or_else(|| store.find(id).map(|record| record.target()), Ok)?;
    Ok(log::open(store, &target, id))
}

pub fn page(log: &Reader, is_running: bool, offset: u64, search: Option<&str>) -> Result<Value> {
    let (text, end) = match search {
        None => read(log, offset),
        Some(needle) if needle.len() <= MAX_SEARCH_BYTES => find(log, offset, needle.as_bytes()),
        Some(_) => {
            return Err(Code::InvalidArgument.because(format!("`search` may have {MAX_SEARCH_BYTES} bytes at most.")));
        }
    };
    let next_cursor = (is_running || end < log.size()).then(|| end.to_string());
    let mut reply = json!({"text": text, "next_cursor": next_cursor, "size_bytes": log.size(), "running": is_running});
    if end < log.size() {
        reply["more"] = json!("There is more: pass next_cursor as `cursor`, or narrow it with `search`.");
    }
    Ok(reply)
}

fn read(log: &Reader, offset: u64) -> (String, u64) {
    let mut bytes = log.read(offset, ROOM as u64);
    loop {
        if offset + (bytes.len() as u64) < log.size() {
            // End at a line, or else between two characters.
            let line_end = memchr::memrchr(b'\n', &bytes).map(|newline| newline + 1);
            let character_start = || bytes.iter().rposition(|byte| byte & 0xC0 != 0x80).filter(|start| *start > 0);
            bytes.truncate(line_end.or_else(character_start).unwrap_or(bytes.len()));
        }
        let text = text::printable(&bytes);
        if budget::size(&json!(text)) <= ROOM {
            return (text, offset + bytes.len() as u64);
        }
        bytes.truncate(bytes.len() * 3 / 4);
    }
}

fn find(log: &Reader, mut offset: u64, needle: &[u8]) -> (String, u64) {
    let (finder, mut lines, mut used) = (memmem::Finder::new(needle), String::new(), 0);
    while offset < log.size() {
        let (block_start, block) = (offset, log.read(offset, BLOCK + needle.len() as u64));
        for found in finder.find_iter(&block).map(|found| block_start + found as u64) {
            if found < offset {
                continue;
            }
            let (line, end) = line_around(log, found, needle.len() as u64);
            used += budget::size(&json!(line));
            if used > ROOM && !lines.is_empty() {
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
