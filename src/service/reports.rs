//! Finds a run that has ended, and writes its reports again.

use super::plans::documents::Documented;
use super::{Call, Service, run_reply};
use crate::api::execution::Execution;
use crate::api::reports::{PublishArgs, UpdateArgs};
use crate::api::runs::RunReply;
use crate::record::{ExecutionId, PandocFormat, RunRecord, TargetKey, TestType};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::report;
use crate::run::live;
use crate::store::index::{Index, RunFilter};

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
