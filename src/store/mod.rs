//! The reports folder: where each file of a run lives, and how results are read.

pub mod elves;
pub mod index;
pub mod notes;
pub mod prune;
mod sync;
mod upgrade;

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files;
use crate::record::{
    Diagnosis, ExecutionId, ReportPaths, RunRecord, SCHEMA_VERSION, TargetKey, TestType, is_valid_name,
};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::registry::format::ReportsTable;

pub const RESULT_SUFFIX: &str = "_result.json";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Store {
    /// The project root.
    pub root: PathBuf,
    pub settings: ReportsTable,
}

/// Every path that belongs to one run. None need exist.
#[derive(Debug, Clone)]
pub struct RunFiles {
    pub result: PathBuf,
    pub log: PathBuf,
    pub diagnosis: PathBuf,
    pub markdown: PathBuf,
    /// A folder: the Markdown report's pictures.
    pub plots: PathBuf,
    pub docx: PathBuf,
    pub html: PathBuf,
    /// A folder: attachments, long series and collected files.
    pub attachments: PathBuf,
    /// A folder.
    pub coverage: PathBuf,
}

/// The one document of a campaign. None need exist.
pub struct DocumentFiles {
    pub markdown: PathBuf,
    /// A folder: the Markdown's pictures.
    pub plots: PathBuf,
    pub docx: PathBuf,
    pub html: PathBuf,
}

impl Registry {
    pub fn store(&self) -> Store {
        Store::new(self.root.clone(), self.file.reports.clone())
    }
}

impl Store {
    pub fn new(root: PathBuf, settings: ReportsTable) -> Self {
        Self { root, settings }
    }

    pub fn dir(&self) -> PathBuf {
        self.root.join(&self.settings.dir)
    }

    pub fn docs_dir(&self) -> PathBuf {
        self.root.join(&self.settings.docs_dir)
    }

    pub fn reference_docx(&self) -> PathBuf {
        let default = || self.dir().join("pandocs").join("reference.docx");
        self.settings.reference_docx.as_ref().map_or_else(default, |path| self.root.join(path))
    }

    /// Holds only what can be made again.
    pub fn cache_dir(&self) -> PathBuf {
        self.dir().join(".cache")
    }

    /// Holds the journals of runs that have no result yet.
    pub fn live_dir(&self) -> PathBuf {
        self.dir().join(".live")
    }

    /// `<dir>/<area>/<test type>/<name>`
    pub fn target_dir(&self, area: &str, target: &TargetKey) -> PathBuf {
        files::storable_in(&self.dir().join(area).join(target.test_type.as_str()), &target.name)
    }

    pub fn files(&self, target: &TargetKey, id: &ExecutionId) -> RunFiles {
        let path = |area, suffix| self.target_dir(area, target).join(format!("{id}{suffix}"));
        RunFiles {
            result: path("results", RESULT_SUFFIX),
            log: path("results", "_test.log"),
            diagnosis: path("results", "_diagnosis.json"),
            markdown: path("markdown", "_result.md"),
            plots: path("markdown", "_plots"),
            docx: path("pandocs", "_result.docx"),
            html: path("pandocs", "_result.html"),
            attachments: path("attachments", ""),
            coverage: path("coverage", ""),
        }
    }

    pub fn files_of(&self, record: &RunRecord) -> RunFiles {
        self.files(&record.target(), &record.execution_id)
    }

    /// A path as replies and results give it: relative to the root, with `/`.
    pub fn relative(&self, path: &Path) -> String {
        let shown = path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy();
        if cfg!(windows) { shown.replace('\\', "/") } else { shown.into_owned() }
    }

    /// The log and reports that are on the disk now.
    pub fn existing_reports(&self, record: &RunRecord) -> ReportPaths {
        let files = self.files_of(record);
        let existing = |path: &Path| path.is_file().then(|| self.relative(path));
        ReportPaths {
            log: existing(&files.log),
            markdown: existing(&files.markdown),
            docx: existing(&files.docx),
            html: existing(&files.html),
        }
    }

    /// Every target that has a results folder, whether or not it is still registered.
    pub fn stored_targets(&self) -> Vec<TargetKey> {
        targets_in(&self.dir().join("results"))
    }

    /// The records of campaigns that have ended.
    pub fn campaigns_dir(&self) -> PathBuf {
        self.dir().join("campaigns")
    }

    pub fn campaign_file(&self, id: &ExecutionId) -> PathBuf {
        self.campaigns_dir().join(format!("{id}.json"))
    }

    pub fn document_files(&self, id: &ExecutionId) -> DocumentFiles {
        let path = |suffix| self.campaigns_dir().join(format!("{id}{suffix}"));
        DocumentFiles { markdown: path(".md"), plots: path("_plots"), docx: path(".docx"), html: path(".html") }
    }

    /// A folder for each campaign that goes on. The dot keeps this one from being taken for a run.
    pub fn live_campaigns(&self) -> PathBuf {
        self.live_dir().join(".batches")
    }

    /// The target that has a result with this id.
    pub fn target_of(&self, id: &ExecutionId) -> Option<TargetKey> {
        let name = format!("{id}{RESULT_SUFFIX}");
        self.stored_targets().into_iter().find(|target| self.target_dir("results", target).join(&name).is_file())
    }

    pub fn find(&self, id: &ExecutionId) -> Result<RunRecord> {
        if self.campaign_file(id).exists() || self.live_campaigns().join(id.as_str()).exists() {
            return Err(Code::NotFound.because(format!(
                "{id} names a batch, not a run. Give the execution_id of one of its runs: get_run \
                 (`test-envs show`) lists them."
            )));
        }
        let target = self.target_of(id).ok_or_else(|| {
            Code::NotFound.because(format!(
                "There is no run {id} in {}. get_test_history (`test-envs history`) lists a target's runs.",
                self.settings.dir
            ))
        })?;
        self.read(&target, id)
    }

    pub fn read(&self, target: &TargetKey, id: &ExecutionId) -> Result<RunRecord> {
        let path = self.files(target, id).result;
        let unreadable = |cause: String| {
            let path = self.relative(&path);
            Code::NotFound.because(format!("{path} is unreadable and was skipped: {cause}. Restore or remove it."))
        };
        let mut record: RunRecord =
            files::read_json(&path).map_err(|cause| unreadable(crate::text::head(&cause.to_string(), 200)))?;
        if record.schema_version > SCHEMA_VERSION {
            return Err(unreadable(format!("its format {} needs a newer test-envs", record.schema_version)));
        }
        // Paths are built from these, so the file's place decides them and not its content.
        (record.execution_id, record.test_type, record.test_id) = (id.clone(), target.test_type, target.name.clone());
        record.result_path = self.relative(&path);
        upgrade::upgrade(&mut record);
        Ok(record)
    }

    pub fn diagnosis(&self, record: &RunRecord) -> Option<Diagnosis> {
        files::read_json(&self.files_of(record).diagnosis).ok()
    }
}

/// The targets that have a `TYPE/NAME` below `folder`.
pub fn targets_in(folder: &Path) -> Vec<TargetKey> {
    let of_type = |test_type: TestType| {
        let folders = fs::read_dir(folder.join(test_type.as_str())).into_iter().flatten();
        let names = folders.flatten().filter_map(|folder| folder.file_name().into_string().ok());
        let names = names.map(|name| match name.strip_prefix('_') {
            Some(plain) if files::storable(plain) == name => plain.to_owned(),
            _ => name,
        });
        names.filter(|name| is_valid_name(name)).map(move |name| TargetKey { test_type, name })
    };
    of_type(TestType::TestId).chain(of_type(TestType::Scope)).collect()
}
