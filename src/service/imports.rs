//! Adds JUnit files from elsewhere to a target's history.

use super::{Service, run_reply};
use crate::adopt::import::{self, ImportRequest};
use crate::api::runs::{ImportedRun, ImportedRuns, ShortRun};
use crate::api::setup::ImportReply;
use crate::refusal::Result;

pub fn import(service: &Service, request: ImportRequest) -> Result<ImportReply> {
    let (registry, each) = (service.registry()?, request.each);
    let imported = import::import(&registry, request)?;
    if let ([one], false) = (&imported[..], each) {
        let run = run_reply::of(&registry.store(), &one.record);
        return Ok(ImportReply::One(ImportedRun { run, already_imported: one.was_there }.into()));
    }
    let runs =
        imported.iter().map(|one| ImportedRun { run: ShortRun::of(&one.record), already_imported: one.was_there });
    Ok(ImportReply::Each(ImportedRuns { runs: runs.collect() }))
}
