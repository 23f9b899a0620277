//! Writes the document of a campaign that has ended again, and publishes it.

use super::ID_ENDING;
use crate::api::campaigns::Findings;
use crate::api::execution::Execution;
use crate::api::plans::PlanFindings;
use crate::api::reports::PublishReply;
use crate::campaign::{self, Campaign, CampaignHandle, CampaignState};
use crate::record::{ExecutionId, PandocFormat, Status};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::report::document::Document;
use crate::report::site;
use crate::service::run_reply;
use crate::store::Store;

/// A campaign that has a document.
pub struct Documented {
    pub(super) campaign: Campaign,
    pub(super) findings: PlanFindings,
}

impl Documented {
    /// By its id, or the latest by a plan's name. Nothing if `word` means something else.
    pub fn find(registry: &Registry, word: Option<&str>) -> Result<Option<Self>> {
        let Some(word) = word.filter(|word| registry.named(word).is_none()) else { return Ok(None) };
        if let Ok((name, _)) = registry.plan(word) {
            return Self::find_latest(registry, name).map(Some);
        }
        match ExecutionId::try_from(word.to_owned()) {
            Ok(id) if CampaignHandle::open(registry, &id)?.is_some() => Ok(Self::of(campaign::ended(registry, &id)?)),
            _ => Ok(None),
        }
    }

    pub fn latest(registry: &Registry, plan: &str) -> Option<Self> {
        let ids = campaign::all_ids(&registry.store()).into_iter().rev().filter(|id| id.as_str().ends_with(ID_ENDING));
        let mut ended = ids.filter_map(|id| Self::of(campaign::ended(registry, &id).ok()?));
        ended.find(|one| one.findings.criteria.plan.as_deref() == Some(plan))
    }

    pub fn find_latest(registry: &Registry, plan: &str) -> Result<Self> {
        let missing = || Code::NotFound.because(format!("The plan {plan} has no result yet. Run it first."));
        Self::latest(registry, plan).ok_or_else(missing)
    }

    fn of(campaign: Campaign) -> Option<Self> {
        Some(Self { findings: campaign.plan_findings()?.clone(), campaign })
    }

    /// A document from fewer results would say something else under the same id.
    fn document<'a>(&'a self, store: &'a Store) -> Result<Document<'a>> {
        let document = campaign::document_of(store, &self.campaign, &self.findings);
        match &document.unreadable {
            Some(cause) if self.campaign.status() != Status::Error => Err(Code::NotFound.because(format!(
                "The document of {} cannot be made again, because one of its results is gone. {cause}",
                self.campaign.execution_id
            ))),
            _ => Ok(document),
        }
    }

    pub fn rewrite(mut self, registry: &Registry, markdown: bool, pandoc: PandocFormat) -> Result<Execution> {
        let store = registry.store();
        let document = self.document(&store)?;
        let (written, verdict) = (document.write(markdown, pandoc), document.verdict);
        (self.findings.reports, self.findings.report_warnings) = written;
        self.findings.verdict.get_or_insert(verdict);
        self.campaign.findings = Some(Findings::Plan(self.findings.into()));
        Ok(run_reply::of_campaign(
            CampaignState { campaign: self.campaign, activity: None, question: None, out_of_reach: None },
            0,
        ))
    }

    pub fn publish(&self, registry: &Registry, force: bool) -> Result<PublishReply> {
        let store = registry.store();
        let document = self.document(&store)?;
        let published = site::publish_document(registry, &document, force)?;
        Ok(PublishReply {
            updated: true,
            files_changed: published.files_changed,
            execution_id: self.campaign.execution_id.clone(),
            test_type: None,
            test_id: document.title().to_owned(),
            fixture_mode: None,
            status: document.status,
            mkdocs: store.relative(&published.page),
            markdown: self.findings.reports.markdown.clone(),
            result_path: store.relative(&store.campaign_file(&self.campaign.execution_id)),
            warnings: published.warnings,
        })
    }
}
