//! Publishes runs and plans as pages of the MkDocs site.

use super::plans::documents::Documented;
use super::reports::Choice;
use super::{Call, Service, lab};
use crate::api::reports::{PublishAllReply, PublishArgs, PublishReply};
use crate::record::{PandocFormat, RunRecord};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::report::{self, site};
use crate::store::index::{Index, RunFilter};
use crate::{host, text};

pub fn update_mkdocs(service: &Service, _: &Call, args: PublishArgs) -> Result<PublishReply> {
    let registry = behind_the_gate(service)?;
    match Documented::find(&registry, args.execution_id.as_deref())? {
        Some(campaign) => campaign.publish(&registry, false),
        None => publish_one(&registry, args.into(), false),
    }
}

pub fn publish(service: &Service, name_or_id: Option<String>, force: bool) -> Result<PublishReply> {
    let registry = behind_the_gate(service)?;
    match Documented::find(&registry, name_or_id.as_deref())? {
        Some(campaign) => campaign.publish(&registry, force),
        None => publish_one(&registry, Choice::of_word(&registry, name_or_id), force),
    }
}

fn publish_one(registry: &Registry, choice: Choice, force: bool) -> Result<PublishReply> {
    let warnings = lab::catch_up(registry);
    let mut published = publish_records(registry, vec![choice.find(registry)?], force)?.remove(0);
    published.warnings.extend(warnings);
    Ok(published)
}

/// Each target's latest result for each mode, station and set of parameters, and each plan's latest document.
pub fn publish_all(service: &Service, force: bool) -> Result<PublishAllReply> {
    let registry = behind_the_gate(service)?;
    let store = registry.store();
    let warnings = lab::catch_up(&registry);
    let (index, mut records) = (Index::new(&store), Vec::new());
    for target in store.stored_targets() {
        for row in index.latest_by_conditions(&target)? {
            records.push(store.read(&target, &row.execution_id)?);
        }
    }
    if records.is_empty() {
        return Err(
            Code::NotFound.because(format!("There is no full run in {}. Run a test first.", store.settings.dir))
        );
    }
    let mut published = publish_records(&registry, records, force)?;
    published[0].warnings.extend(warnings);
    for plan in registry.file.plan.keys().filter_map(|name| Documented::latest(&registry, name)) {
        match plan.publish(&registry, force) {
            Err(pruned) if pruned.code == Code::NotFound => published[0].warnings.push(pruned.message),
            page => published.push(page?),
        }
    }
    Ok(PublishAllReply { updated: true, total: published.len(), published })
}

fn behind_the_gate(service: &Service) -> Result<Registry> {
    let registry = service.registry()?;
    if host::mkdocs_allowed() {
        return Ok(registry);
    }
    Err(Code::MkdocsNotAllowed.because(format!(
        "Publishing is off, so nothing was written to {}. A person can allow it with {}=true in the environment of \
         the server (then restart it) or of the command.",
        registry.file.reports.docs_dir,
        host::MKDOCS_GATE,
    )))
}

/// A reply for each record.
fn publish_records(registry: &Registry, mut records: Vec<RunRecord>, force: bool) -> Result<Vec<PublishReply>> {
    records.iter_mut().for_each(RunRecord::drop_report_warnings);
    let published = site::publish(registry, &records, force)?;
    records.into_iter().zip(published).map(|(record, published)| publish_reply(registry, record, published)).collect()
}

fn publish_reply(registry: &Registry, record: RunRecord, mut published: site::Published) -> Result<PublishReply> {
    let store = registry.store();
    let on_this_bench = RunFilter::whole_like(&record);
    let latest = Index::new(&store).latest(&record.target(), &on_this_bench)?;
    let own = Index::new(&store).row(&record)?.position();
    if let Some(newer) = latest.filter(|run| run.position() > own && run.status != record.status) {
        published.warnings.push(format!(
            "This run is {}, but the newer run {} in the same mode on the same station is {}.",
            record.status, newer.execution_id, newer.status
        ));
    }
    if !store.files_of(&record).markdown.exists() {
        published.warnings.extend(report::write(&store, &record, true, PandocFormat::None));
    }
    if !record.kind.is_whole() {
        published.warnings.push(format!("A {} gets a page, but does not set the published status.", record.kind));
    }
    published.warnings.extend(record.warnings.iter().take(3).map(|warning| text::head(warning, 500)));
    Ok(PublishReply {
        updated: true,
        files_changed: published.files_changed,
        mkdocs: store.relative(&published.page),
        markdown: store.existing_reports(&record).markdown,
        execution_id: record.execution_id,
        test_type: Some(record.test_type),
        test_id: record.test_id,
        fixture_mode: Some(record.fixture_mode),
        status: record.status,
        result_path: record.result_path,
        warnings: published.warnings,
    })
}
