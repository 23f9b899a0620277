//! Publishes runs as plain Markdown pages for MkDocs.

mod claims;
mod documents;
mod pages;
mod pending_writes;
mod published;
mod requirements;
mod targets;

use std::fs;
use std::path::PathBuf;

use self::documents::PublishedDocument;
use self::pending_writes::PendingWrites;
use self::published::{PublishedHistory, StationTargets};
use super::assets::Assets;
use super::document::Document;
use super::templates::Templates;
use super::{Format, Report};
use crate::files::{self, Lock};
use crate::record::{ExecutionId, RunRecord, TargetKey};
use crate::refusal::{AtPath, Result};
use crate::registry::Registry;
use crate::store::Store;

pub struct Published {
    pub page: PathBuf,
    pub files_changed: usize,
    pub warnings: Vec<String>,
}

/// Writes each run's page, and every target's page and overview anew. On a conflict no page is touched, unless `force`
/// is set. The shared pages' changes and warnings count with one of the runs.
pub fn publish(registry: &Registry, records: &[RunRecord], force: bool) -> Result<Vec<Published>> {
    publish_pages(registry, records, None, force)
}

/// The same for the one page of a plan, or of `run_test_all`. Its runs get no pages.
pub fn publish_document(registry: &Registry, document: &Document, force: bool) -> Result<Published> {
    Ok(publish_pages(registry, &[], Some(document), force)?.remove(0))
}

fn publish_pages(
    registry: &Registry,
    records: &[RunRecord],
    document: Option<&Document>,
    force: bool,
) -> Result<Vec<Published>> {
    let store = registry.store();
    let lock = store.docs_dir().join(published::FOLDER).join("lock");
    if !lock.exists() {
        // A refusal should not leave even the lock's folder behind.
        prepare(registry, &store, records, document, force)?;
    }
    let _one_publisher = fs::create_dir_all(lock.with_file_name("")).and_then(|()| Lock::wait(&lock)).at(&lock)?;
    let (writes, published) = prepare(registry, &store, records, document, force)?;
    writes.write()?;
    Ok(published)
}

pub fn is_published(store: &Store, target: &TargetKey, id: &ExecutionId) -> bool {
    store.docs_dir().join(run_page(target, id)).exists()
}

fn prepare<'a>(
    registry: &Registry,
    store: &'a Store,
    records: &[RunRecord],
    document: Option<&Document>,
    force: bool,
) -> Result<(PendingWrites<'a>, Vec<Published>)> {
    let (mut writes, mut published) = (PendingWrites::new(store, force), Vec::new());
    let mut histories = published::read_all::<PublishedHistory>(store, force)?;
    for record in records {
        let before = writes.files_changed();
        let report = add_run_page(&mut writes, store, record)?;
        let own = published::path_of_runs(record);
        let history = PublishedHistory::with(histories.remove(&own), registry, store, record, &report.earlier)?;
        writes.remember(&own, &history)?;
        histories.insert(own, history);
        published.push(Published {
            page: store.docs_dir().join(run_page(&record.target(), &record.execution_id)),
            files_changed: writes.files_changed() - before,
            warnings: report.templates.warnings,
        });
    }
    let mut documents = published::read_all::<PublishedDocument>(store, force)?;
    published.extend(document.map(|document| documents::add_page(&mut writes, store, document)).transpose()?);
    documents.extend(document.map(PublishedDocument::of));

    let (before, mut templates) = (writes.files_changed(), Templates::of(store));
    let mut stations = published::read_all::<StationTargets>(store, force)?;
    let (own, station) = StationTargets::here(registry, store, &histories)?;
    templates.warnings.extend(station.unpublished_warning());
    writes.remember(&own, &station)?;
    stations.insert(own, station);

    let ever_published = published::ever_published(store);
    let site = pages::Site::of(store, records, targets::of(&histories, &stations, &ever_published));
    site.add_target_pages(&mut writes, &mut templates)?;
    let specified: Vec<_> = stations.values().flat_map(|station| &station.specified).map(String::as_str).collect();
    let waivers = claims::latest_dates(stations.values().flat_map(|station| station.waivers.clone()));
    site.add_overviews(&mut writes, &mut templates, &specified, &waivers, &Vec::from_iter(documents.values().rev()))?;
    if let Some(most_changed) = published.iter_mut().max_by_key(|run| run.files_changed) {
        most_changed.files_changed += writes.files_changed() - before;
        most_changed.warnings.append(&mut templates.warnings);
    }
    Ok((writes, published))
}

fn add_run_page<'a>(writes: &mut PendingWrites, store: &'a Store, record: &'a RunRecord) -> Result<Report<'a>> {
    let earlier = published::path_of_earlier_runs(record);
    let mut report = Report::new(store, record, files::read_json(&store.docs_dir().join(&earlier)).ok());
    writes.remember(&earlier, &report.earlier)?;
    let page = run_page(&record.target(), &record.execution_id);
    let mut assets = assets_of(&page);
    let source = report.source(&mut assets).at(&store.docs_dir())?;
    let title = format!("{} {} {}", record.test_id, record.execution_id, record.status);
    writes.page(&page, &title, &source, assets.files)?;
    Ok(report)
}

fn assets_of(page: &str) -> Assets {
    Assets::new(Format::Site, files_folder(page))
}

/// Pages are named from `docs_dir`, with `/`.
fn run_page(target: &TargetKey, id: &ExecutionId) -> String {
    format!("{}/{}", target.test_type, files::storable(&format!("{}__{id}.md", target.name)))
}

fn target_page(target: &TargetKey) -> String {
    // MkDocs takes these two for the folder's own page. No target's name starts with `_`.
    let is_taken = ["index", "readme"].iter().any(|name| target.name.eq_ignore_ascii_case(name));
    format!("{}/{}{}.md", target.test_type, if is_taken { "_" } else { "" }, files::storable(&target.name))
}

/// The folder beside a page for its plots and attachments.
fn files_folder(page: &str) -> String {
    let name = page.rsplit('/').next().unwrap_or(page);
    format!("{}.files", name.strip_suffix(".md").unwrap_or(name))
}
