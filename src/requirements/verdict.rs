//! From a tally to the status of each requirement, and of the whole.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Counts, PlanOutcome, RequirementEvidence, RequirementStatus, Tally, key_of, natural_order};
use crate::record::{Outcome, RunMode, Status};
use crate::text;

const MAX_UNKNOWN: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub outcome: PlanOutcome,
    /// Those of the specification in its order. Without one, all that the runs name.
    pub requirements: Vec<JudgedRequirement>,
    /// Why it is `mixed_evidence`, and what is amiss with waivers and `verifies` markers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JudgedRequirement {
    pub id: String,
    pub status: RequirementStatus,
    /// Why the status is worse than its evidence looks, or what it does not cover.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
}

impl Verdict {
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        self.requirements.iter().for_each(|requirement| counts.add(requirement.status));
        counts
    }
}

impl Tally<'_> {
    pub fn verdict(&self) -> Verdict {
        let mut named: Vec<_> = self.evidence.values().map(|evidence| &evidence.id).collect();
        named.sort_by_cached_key(|id| natural_order(id));
        let specified =
            self.criteria.specification.as_ref().map(|it| it.requirements.iter().map(|one| &one.id).collect());
        let has_specification = specified.is_some();
        let requirements: Vec<_> = specified.unwrap_or(named).into_iter().map(|id| self.judge(id)).collect();
        let has_gap = has_specification && requirements.iter().any(|one| one.status > RequirementStatus::Waived);
        let outcome = match self.worst {
            worst if worst.status() >= Status::Fail || worst == Outcome::Weakened => PlanOutcome::Plain(worst),
            _ if self.criteria.dropped.iter().any(|one| one.is_approved) => PlanOutcome::Plain(Outcome::Weakened),
            _ if self.builds.is_mixed() => PlanOutcome::MixedEvidence,
            worst if worst != Outcome::Passed || has_gap || self.runs.total() == 0 => {
                PlanOutcome::Plain(Outcome::Incomplete)
            }
            _ if self.runs.waived > 0 => PlanOutcome::Waived,
            _ => PlanOutcome::Plain(Outcome::Passed),
        };
        let replaced = self.unbuilt.mixed_artifact.as_ref();
        let replaced =
            replaced.map(|path| format!("{path} differs between the runs, although no `prepare` builds it."));
        let warnings =
            self.mixture().or(replaced).into_iter().chain(self.idle_waivers()).chain(self.unknown_ids()).collect();
        Verdict { outcome, requirements, warnings }
    }

    /// What differs between the runs, as a sentence.
    pub fn mixture(&self) -> Option<String> {
        let artifact = self.builds.mixed_artifact.as_ref();
        let artifact = artifact.map(|path| format!("{path} differs between runs with the same parameters"));
        let causes = self.builds.is_code_mixed.then(|| "the runs did not all test the same code".to_owned());
        let causes = causes.into_iter().chain(artifact).reduce(|code, artifact| format!("{code}, and {artifact}"));
        causes.map(|causes| format!("The evidence is mixed: {causes}."))
    }

    fn judge(&self, id: &str) -> JudgedRequirement {
        let (key, none) = (key_of(id), RequirementEvidence::default());
        let evidence = self.evidence.get(&key).unwrap_or(&none);
        let needs_hardware = evidence.needs_hardware || self.criteria.needs_hardware.contains(&key);
        let is_only_mocked = evidence.targets.iter().any(|(target, _)| {
            self.criteria.targets.get(target).is_some_and(|target| target.has_hil)
                && !evidence.targets.contains(&(target.clone(), RunMode::Hil))
        });
        let lacks_hardware = is_only_mocked || (needs_hardware && !evidence.has_hardware);
        let incomplete = |remark| (RequirementStatus::Incomplete, Some(remark));
        let (status, remark) = match evidence.counts.status() {
            RequirementStatus::Fail => (RequirementStatus::Fail, None),
            _ if evidence.cases.values().any(|runs| runs.is_missed()) => {
                incomplete("a case that verifies it was skipped")
            }
            status if status > RequirementStatus::Waived => (status, None),
            _ if !evidence.targets.is_disjoint(&self.with_gaps) => incomplete("a run that tests it has no result"),
            _ if lacks_hardware => incomplete("its hardware test did not run on hardware"),
            _ if self.builds.is_mixed() => incomplete("mixed evidence"),
            status => (status, (!evidence.has_hardware).then_some("without hardware")),
        };
        JudgedRequirement { id: id.to_owned(), status, remark: remark.map(Into::into) }
    }

    fn idle_waivers(&self) -> impl Iterator<Item = String> {
        self.criteria.waivers.iter().zip(&self.waiver_matches).filter_map(|(waiver, matches)| {
            let problem = match matches {
                _ if waiver.expires < self.today => format!("expired on {}", waiver.expires),
                0 => "matches no failure. Check its `case`, or remove it".to_owned(),
                _ => return None,
            };
            Some(format!("The waiver for {} {problem}.", text::head(&waiver.case, 200)))
        })
    }

    /// Those of markers. The registry's own are reported before the first run, with their line.
    fn unknown_ids(&self) -> Vec<String> {
        let Some(specification) = &self.criteria.specification else { return Vec::new() };
        let known: HashSet<_> = specification.requirements.iter().map(|one| key_of(&one.id)).collect();
        let unknown = self.evidence.iter().filter(|(key, _)| !known.contains(*key)).filter_map(|(_, evidence)| {
            let case = evidence.cases.keys().next()?;
            Some(specification.lacks(&text::head(case, 200), &evidence.id))
        });
        unknown.take(MAX_UNKNOWN).collect()
    }
}
