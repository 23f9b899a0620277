//! Resources and prompts: the guide, each run's files, and the triage loop.

use rmcp::model::{Prompt, PromptArgument, Resource, ResourceContents, ResourceTemplate};

use crate::record::is_valid_name;
use crate::refusal::{Code, Result};
use crate::service::run_files::{self, RunFile};
use crate::service::{Service, history};
use crate::text;

pub const GUIDE: &str = include_str!("guide.md");
pub const TRIAGE: &str = "triage";
const GUIDE_URI: &str = "test-envs://capabilities";
const RUNS_URI: &str = "test-envs://runs/";
const FILES: [(&str, &str, RunFile); 3] = [
    ("result", "application/json", RunFile::Result),
    ("report", "text/markdown", RunFile::Report),
    ("log", "text/plain", RunFile::Log),
];
const LISTED_TARGETS: usize = 20;

/// The guide, and the latest run of the most recently run targets. The templates reach every other run.
pub fn list(service: &Service) -> Vec<Resource> {
    let guide = Resource::new(GUIDE_URI, "capabilities")
        .with_description("How to use this server")
        .with_mime_type("text/markdown");
    let latest = history::latest_runs(service).unwrap_or_default();
    let runs = latest.into_iter().take(LISTED_TARGETS).flat_map(|(target, row)| {
        FILES.map(|(file, mime_type, _)| {
            let (id, name) = (&row.execution_id, format!("{} {} {file}", target.name, row.status));
            Resource::new(format!("{RUNS_URI}{id}/{file}"), name).with_mime_type(mime_type)
        })
    });
    [guide].into_iter().chain(runs).collect()
}

pub fn templates() -> Vec<ResourceTemplate> {
    let template = |(file, mime_type, _)| {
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
    let (_, mime_type, file) = FILES.into_iter().find(|(name, ..)| *name == file).ok_or_else(unknown)?;
    Ok(ResourceContents::text(run_files::read(service, id, file)?, uri).with_mime_type(mime_type))
}

pub fn triage_prompt() -> Prompt {
    let target = PromptArgument::new("test_id").with_description("A TEST ID or scope. Default: the latest failure");
    Prompt::new(TRIAGE, Some("Find out why a test fails, fix it, and prove the fix"), Some(vec![target]))
}

pub fn triage_text(target: Option<&str>) -> String {
    let target = target.filter(|name| is_valid_name(name));
    include_str!("triage.md").replace("{target}", target.unwrap_or("the target that failed last"))
}
