//! Resources and prompts: the guide, each run's files, and the triage loop.

use std::fs;

use rmcp::model::{Prompt, PromptArgument, Resource, ResourceContents, ResourceTemplate};

use crate::launch::log;
use crate::record::{ExecutionId, is_valid_name};
use crate::refusal::{Code, Result};
use crate::service::Service;
use crate::store::index::{Index, RunFilter};
use crate::text;

pub const GUIDE: &str = include_str!("guide.md");
pub const TRIAGE: &str = "triage";
const GUIDE_URI: &str = "test-envs://capabilities";
const RUNS_URI: &str = "test-envs://runs/";
const FILES: [(&str, &str); 3] = [("result", "application/json"), ("report", "text/markdown"), ("log", "text/plain")];
const LISTED_TARGETS: usize = 20;
const MAX_FILE_BYTES: u64 = 8 << 20;
const LOG_TAIL_BYTES: u64 = 1 << 20;

/// The guide, and the latest run of the most recently run targets. The templates reach every other run.
pub fn list(service: &Service) -> Vec<Resource> {
    let guide = Resource::new(GUIDE_URI, "capabilities")
        .with_description("How to use this server")
        .with_mime_type("text/markdown");
    let latest = service
        .registry()
        .and_then(|registry| Index::new(&registry.store()).latest_of_each(None, &RunFilter::default()));
    let runs = latest.unwrap_or_default().into_iter().take(LISTED_TARGETS).flat_map(|(target, row)| {
        FILES.map(|(file, mime_type)| {
            let (id, name) = (&row.execution_id, format!("{} {} {file}", target.name, row.status));
            Resource::new(format!("{RUNS_URI}{id}/{file}"), name).with_mime_type(mime_type)
        })
    });
    [guide].into_iter().chain(runs).collect()
}

pub fn templates() -> Vec<ResourceTemplate> {
    let template = |(file, mime_type)| {
        ResourceTemplate::new(format!("{RUNS_URI}{{execution_id}}/{file}"), format!("run {file}"))
            .with_mime_type(mime_type)
    };
    FILES.map(template).into()
}

pub fn read(service: &Service, uri: &str) -> Result<ResourceContents> {
    if uri == GUIDE_URI {
        return Ok(ResourceContents::text(GUIDE, uri).with_mime_type("text/markdown"));
    }
    let unknown = || Code::NotFound.because(format!("There is no resource {}. See {GUIDE_URI}.", text::head(uri, 200)));
    let (id, file) = uri.strip_prefix(RUNS_URI).and_then(|rest| rest.split_once('/')).ok_or_else(unknown)?;
    let (_, mime_type) = FILES.into_iter().find(|(name, _)| *name == file).ok_or_else(unknown)?;
    let (store, id) = (service.registry()?.store(), ExecutionId::try_from(id.to_owned())?);
    let text = if file == "log" {
        log::open(&store, &id)?.tail(LOG_TAIL_BYTES)
    } else {
        let files = store.files_of(&store.find(&id)?);
        let path = if file == "result" { files.result } else { files.markdown };
        let shown = store.relative(&path);
        if path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
            return Err(
                Code::InvalidArgument.because(format!("{shown} is too large to send. Use get_run, or open the file."))
            );
        }
        let missing =
            |cause| Code::NotFound.because(format!("{shown}: {cause}. update_latest_result writes reports again."));
        fs::read_to_string(path).map_err(missing)?
    };
    Ok(ResourceContents::text(text, uri).with_mime_type(mime_type))
}

pub fn triage_prompt() -> Prompt {
    let target = PromptArgument::new("test_id").with_description("A TEST ID or scope. Default: the latest failure");
    Prompt::new(TRIAGE, Some("Find out why a test fails, fix it, and prove the fix"), Some(vec![target]))
}

pub fn triage_text(target: Option<&str>) -> String {
    let target = target.filter(|name| is_valid_name(name));
    include_str!("triage.md").replace("{target}", target.unwrap_or("the target that failed last"))
}
