//! Publishes runs as plain Markdown pages for MkDocs.

mod batch;
mod ledger;
mod pages;

use std::fs;
use std::path::PathBuf;

use self::batch::Batch;
use self::ledger::{Ledger, Station};
use super::assets::Assets;
use super::{Format, Report};
use crate::files::Lock;
use crate::record::{ExecutionId, RunRecord, TargetKey};
use crate::refusal::{AtPath, Result};
use crate::registry::Registry;
use crate::store::Store;

pub struct Published {
    pub page: PathBuf,
    pub files_changed: usize,
    pub warnings: Vec<String>,
}

/// Writes the run's page, its target's page and the overviews. On a conflict no page is touched, unless `force` is set.
pub fn publish(registry: &Registry, record: &RunRecord, force: bool) -> Result<Published> {
    let store = registry.store();
    let lock = store.docs_dir().join(ledger::FOLDER).join("lock");
    if !lock.exists() {
        // A refusal should not leave even the lock's folder behind.
        prepare(registry, &store, record, force)?;
    }
    let _one_publisher = fs::create_dir_all(lock.with_file_name("")).and_then(|()| Lock::wait(&lock)).at(&lock)?;
    let (batch, warnings) = prepare(registry, &store, record, force)?;
    let page = store.docs_dir().join(run_page(&record.target(), &record.execution_id));
    Ok(Published { page, files_changed: batch.write()?, warnings })
}

pub fn is_published(store: &Store, target: &TargetKey, id: &ExecutionId) -> bool {
    store.docs_dir().join(run_page(target, id)).exists()
}

fn prepare<'a>(
    registry: &Registry,
    store: &'a Store,
    record: &RunRecord,
    force: bool,
) -> Result<(Batch<'a>, Vec<String>)> {
    let (mut batch, mut report) = (Batch::new(store, force), Report::new(store, record));
    let page = run_page(&record.target(), &record.execution_id);
    let mut assets = Assets::new(store, Format::Site, files_folder(&page));
    let source = report.source(&mut assets).at(&store.docs_dir())?;
    let title = format!("{} {} {}", record.test_id, record.execution_id, record.status);
    batch.page(&page, &title, &source, assets.files)?;

    let mut ledgers = ledger::read_all::<Ledger>(store, force)?;
    let own = ledger::path_of_runs(record);
    let ledger = Ledger::with(ledgers.remove(&own), store, record, &report.past)?;
    batch.ledger(&own, &ledger)?;
    ledgers.insert(own, ledger);

    let mut stations = ledger::read_all::<Station>(store, force)?;
    let (own, station) = Station::here(registry, store)?;
    batch.ledger(&own, &station)?;
    stations.insert(own, station);

    let site = pages::Site::of(store, record, &ledgers, &stations);
    site.add_target_page(&mut batch, &mut report.templates)?;
    site.add_overviews(&mut batch, &mut report.templates)?;
    Ok((batch, report.templates.warnings))
}

/// Pages are named from `docs_dir`, with `/`.
fn run_page(target: &TargetKey, id: &ExecutionId) -> String {
    format!("{}/{}__{id}.md", target.test_type, target.name)
}

fn target_page(target: &TargetKey) -> String {
    // MkDocs takes these two for the folder's own page. No target's name starts with `_`.
    let is_taken = ["index", "readme"].iter().any(|name| target.name.eq_ignore_ascii_case(name));
    format!("{}/{}{}.md", target.test_type, if is_taken { "_" } else { "" }, target.name)
}

/// The folder beside a page for its plots and attachments.
fn files_folder(page: &str) -> String {
    let name = page.rsplit('/').next().unwrap_or(page);
    format!("{}.files", name.strip_suffix(".md").unwrap_or(name))
}
