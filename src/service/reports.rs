//! Operations on runs that have ended: writing their reports again, publishing them and pruning them.

use chrono::Utc;

use super::plans::documents::Documented;
use super::{Call, Service, lab, run_reply};
use crate::api::execution::Execution;
use crate::api::reports::{PruneArgs, PruneReply, PrunedRun, PublishAllReply, PublishArgs, PublishReply, UpdateArgs};
use crate::api::runs::RunReply;
use crate::record::{ExecutionId, PandocFormat, RunRecord, TargetKey, TestType};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::report::{self, site};
use crate::run::live;
use crate::store::elves;
use crate::store::index::{Index, RunFilter};
use crate::store::prune::{self, Rules};
use crate::{host, text};

/// Which run is meant. What is left out is filled by the latest full run or import.
#[derive(Debug, Default)]
pub(super) struct Choice {
    test_type: Option<TestType>,
    name: Option<String>,
    execution_id: Option<String>,
}

impl From<PublishArgs> for Choice {
    fn from(args: PublishArgs) -> Self {
        Self { test_type: Some(args.test_type), name: args.test_id, execution_id: args.execution_id }
    }
}

impl Choice {
    /// A word that is both a target's name and an execution id means the target.
    pub fn of_word(registry: &Registry, word: Option<String>) -> Self {
        let is_id = |id: ExecutionId| id.time().is_some() || registry.store().target_of(&id).is_some();
        match word {
            Some(word) if registry.lookup(&word, None).is_err() && word.clone().try_into().is_ok_and(is_id) => {
                Self { execution_id: Some(word), ..Self::default() }
            }
            name => Self { name, ..Self::default() },
        }
    }

    pub fn find(self, registry: &Registry) -> Result<RunRecord> {
        let store = registry.store();
        let target = self.name.map(|name| registry.lookup(&name, self.test_type)).transpose()?;
        let Some(id) = self.execution_id.map(ExecutionId::try_from).transpose()? else {
            return latest(registry, self.test_type, target);
        };
        if store.target_of(&id).is_none() && live::is_alive(&store, &id) {
            return Err(Code::NotFound
                .because(format!("Run {id} has no result yet. Wait for it with get_run (`test-envs show --wait`).")));
        }
        let record = store.find(&id)?;
        if self.test_type.is_some_and(|wanted| wanted != record.test_type)
            || target.is_some_and(|wanted| wanted != record.target())
        {
            return Err(Code::InvalidArgument.because(format!(
                "Run {id} has test_type `{}` and test_id `{}`. Give those, or another execution_id.",
                record.test_type, record.test_id
            )));
        }
        Ok(record)
    }
}

fn latest(registry: &Registry, test_type: Option<TestType>, target: Option<TargetKey>) -> Result<RunRecord> {
    let store = registry.store();
    let (index, whole) = (Index::new(&store), RunFilter { whole: true, ..RunFilter::default() });
    let found = match &target {
        Some(target) => {
            let rows = index.latest_by_mode_and_station(target)?.into_iter();
            rows.max_by_key(|row| row.position()).map(|row| (target.clone(), row))
        }
        None => index.latest_of_each(test_type, &whole)?.into_iter().next(),
    };
    let (target, row) = found.ok_or_else(|| {
        let subject = target.map_or(format!("any {}", test_type.map_or("test", TestType::noun)), |target| target.name);
        Code::NotFound.because(format!("There is no full run of {subject} in {}. Run it first.", store.settings.dir))
    })?;
    let mut record = store.read(&target, &row.execution_id)?;
    // One of them may be newer, so the reader has to know.
    record.warnings.extend(index.damaged(&target)?.into_iter().take(3));
    Ok(record)
}

pub fn update_latest_result(service: &Service, _: &Call, args: UpdateArgs) -> Result<Execution> {
    let registry = service.registry()?;
    let (markdown, pandoc) = (args.markdown.unwrap_or(true), args.pandoc.unwrap_or(PandocFormat::None));
    if let Some(campaign) = Documented::find(&registry, args.run.execution_id.as_deref())? {
        return campaign.rewrite(&registry, markdown, pandoc);
    }
    let record = Choice::from(args.run).find(&registry)?;
    Ok(Execution::Ended(rewrite(&registry, record, markdown, pandoc).into()))
}

pub(super) fn rewrite(registry: &Registry, mut record: RunRecord, markdown: bool, pandoc: PandocFormat) -> RunReply {
    let store = registry.store();
    record.drop_report_warnings();
    let warnings = report::write(&store, &record, markdown, pandoc);
    // First, since a reply has room for only a few.
    record.warnings.splice(0..0, warnings);
    run_reply::of(&store, &record)
}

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

pub fn prune(service: &Service, args: PruneArgs) -> Result<PruneReply> {
    let registry = service.registry()?;
    let store = registry.store();
    let mut targets = store.stored_targets();
    targets.sort();
    if let Some(name) = &args.name {
        // A name that has left the registry may still have runs.
        targets.retain(|target| target.name.eq_ignore_ascii_case(name));
        if targets.is_empty() {
            registry.lookup(name, None)?;
        }
    }
    let before = args.older_than.map(|age| Utc::now().checked_sub_signed(age).unwrap_or_default());
    let (index, rules) = (Index::new(&store), Rules { before, keep: args.keep });
    if !args.dry_run {
        // While their results are still there.
        crate::campaign::settle_abandoned(&registry);
    }
    let (mut runs, mut errors, mut bytes) = (Vec::new(), Vec::new(), 0);
    for target in &targets {
        let is_needed = |id: &ExecutionId| {
            site::is_published(&store, target, id)
                || live::folder(&store, id).exists()
                || crate::lab::is_owed(&store, id)
        };
        for id in prune::choose(&index, target, &rules, is_needed)? {
            let size = prune::size(&store, target, &id);
            if let Some(Err(refusal)) = (!args.dry_run).then(|| prune::remove(&store, target, &id)) {
                errors.push(refusal.message);
                continue;
            }
            bytes += size;
            runs.push(PrunedRun { test_type: target.test_type, test_id: target.name.clone(), execution_id: id });
        }
    }
    match elves::prune(&store, &runs.iter().map(|run| &run.execution_id).collect(), args.dry_run) {
        Ok(freed) => bytes += freed,
        Err(cause) => errors.push(format!("The kept ELF files could not be pruned: {cause}.")),
    }
    if !args.dry_run {
        crate::campaign::forget_pruned(&store, before);
    }
    Ok(PruneReply { dry_run: args.dry_run, total: runs.len(), bytes, errors, runs })
}
