//! A run's files as text.

use std::fs;

use super::Service;
use crate::launch::log;
use crate::record::ExecutionId;
use crate::refusal::{Code, Result};

const MAX_FILE_BYTES: u64 = 8 << 20;
const LOG_TAIL_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub enum RunFile {
    Result,
    Report,
    /// Only its end. It can be read while the run goes on.
    Log,
}

pub fn read(service: &Service, id: &str, file: RunFile) -> Result<String> {
    let (store, id) = (service.registry()?.store(), ExecutionId::try_from(id.to_owned())?);
    let path = match file {
        RunFile::Result => store.files_of(&store.find(&id)?).result,
        RunFile::Report => store.files_of(&store.find(&id)?).markdown,
        RunFile::Log => return Ok(log::open(&store, &id)?.tail(LOG_TAIL_BYTES)),
    };
    let shown = store.relative(&path);
    if path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
        let message = format!("{shown} is too large to send. Use get_run, or open the file.");
        return Err(Code::InvalidArgument.because(message));
    }
    fs::read_to_string(path).map_err(|cause| {
        Code::NotFound.because(format!("{shown}: {cause}. update_latest_result writes reports again."))
    })
}
