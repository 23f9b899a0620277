//! The site's page for a plan or for `run_test_all`, and its line in the overview.

use std::collections::BTreeMap;
use std::path::PathBuf;

use chrono::{DateTime, FixedOffset};
use serde::{Deserialize, Serialize};

use super::pending_writes::PendingWrites;
use super::published::{self, Remembered};
use super::{Published, assets_of};
use crate::record::{ExecutionId, Status, TargetKey};
use crate::refusal::{AtPath, Result};
use crate::report::document::Document;
use crate::report::templates::Templates;
use crate::requirements::{Counts, PlanOutcome, RequirementStatus, key_of};
use crate::store::Store;

#[derive(Serialize, Deserialize)]
pub struct PublishedDocument {
    execution_id: ExecutionId,
    title: String,
    status: Status,
    outcome: PlanOutcome,
    modes: String,
    requirements: Counts,
    when: Option<String>,
    #[serde(default)]
    ended_at: Option<DateTime<FixedOffset>>,
    /// The requirements that it did not pass.
    #[serde(default)]
    open: BTreeMap<String, RequirementStatus>,
}

impl Remembered for PublishedDocument {
    const FOLDER: &str = "plans";

    fn targets(&self) -> Vec<&TargetKey> {
        Vec::new()
    }
}

impl PublishedDocument {
    pub fn title(&self) -> &str {
        &self.title
    }

    /// Its status for a requirement that failed or is incomplete, unless every run at `starts` came after it.
    pub fn objection(&self, key: &str, starts: &[DateTime<FixedOffset>]) -> Option<RequirementStatus> {
        let stands = starts.is_empty() || starts.iter().any(|start| Some(*start) <= self.ended_at);
        self.open.get(key).copied().filter(|_| stands)
    }

    /// With its path from `docs_dir`.
    pub fn of(document: &Document) -> (PathBuf, Self) {
        let id = document.heading.id;
        let open = document.verdict.requirements.iter().filter(|one| one.status > RequirementStatus::NotTested);
        let remembered = Self {
            execution_id: id.clone(),
            title: document.title().to_owned(),
            status: document.status,
            outcome: document.verdict.outcome,
            modes: document.modes().to_owned(),
            requirements: document.verdict.counts(),
            when: document.ended_at().map(|time| time.format("%Y-%m-%d %H:%M %:z").to_string()),
            ended_at: document.ended_at(),
            open: open.map(|one| (key_of(&one.id), one.status)).collect(),
        };
        ([published::FOLDER, Self::FOLDER, &format!("{id}.json")].iter().collect(), remembered)
    }
}

pub fn add_page(writes: &mut PendingWrites, store: &Store, document: &Document) -> Result<Published> {
    let (id, before) = (document.heading.id, writes.files_changed());
    let page = format!("{}/{id}.md", PublishedDocument::FOLDER);
    let (mut assets, mut templates) = (assets_of(&page), Templates::of(store));
    let source = document.source(&mut templates, &mut assets).at(&store.docs_dir())?;
    writes.page(&page, &format!("{} {id} {}", document.title(), document.status), &source, assets.files)?;
    let (path, remembered) = PublishedDocument::of(document);
    writes.remember(&path, &remembered)?;
    Ok(Published {
        page: store.docs_dir().join(page),
        files_changed: writes.files_changed() - before,
        warnings: templates.warnings,
    })
}
