//! Takes over the finished runs of an earlier plan, if they still speak for the code.

use super::documents::Documented;
use super::{ID_ENDING, LAST, Prepared};
use crate::api::campaigns::{CampaignRun, Stage};
use crate::api::plans::{PlanArgs, PlanFindings};
use crate::api::runs::RunHead;
use crate::campaign::{self, CampaignHandle};
use crate::files;
use crate::record::{Artifact, ExecutionId, Outcome};
use crate::refusal::{Code, Result};
use crate::registry::Registry;

const MAX_REPEATED: usize = 100;

pub struct EarlierPlan {
    id: ExecutionId,
    findings: PlanFindings,
    runs: Vec<CampaignRun>,
}

impl EarlierPlan {
    pub fn find(registry: &Registry, plan: &str, id: String) -> Result<Self> {
        let id =
            if id == LAST { Documented::find_latest(registry, plan)?.campaign.execution_id } else { id.try_into()? };
        let campaign = campaign::ended(registry, &id)?;
        let findings = campaign.plan_findings().filter(|it| it.criteria.plan.as_deref() == Some(plan)).cloned();
        let findings = findings.ok_or_else(|| {
            Code::InvalidArgument
                .because(format!("{id} is not a run of the plan {plan}. Give the execution_id of one."))
        })?;
        // Or the runs of that later one would be repeated, and its failures forgotten.
        let ids = campaign::all_ids(&registry.store()).into_iter();
        for later in ids.filter(|later| *later > id && later.as_str().ends_with(ID_ENDING)) {
            let handle = CampaignHandle::open(registry, &later).ok().flatten();
            if handle.is_some_and(|it| it.campaign().plan_findings().is_some_and(|it| it.resumes.as_ref() == Some(&id)))
            {
                return Err(Code::Conflict.because(format!("{id} was already resumed as {later}. Resume that one.")));
            }
        }
        Ok(Self { id, findings, runs: campaign.runs })
    }

    pub fn fill_in(&self, args: &mut PlanArgs) {
        let PlanArgs { params, pandoc, station, code, .. } = self.findings.arguments.clone();
        let given = args.params.take();
        args.params = params.as_ref().zip(given.as_ref()).map(|(old, new)| old.overlaid(new)).or(given).or(params);
        (args.pandoc, args.station, args.code) =
            (args.pandoc.or(pandoc), args.station.take().or(station), args.code.or(code));
    }

    pub fn hand_over(self, registry: &Registry, new: &mut Prepared) -> Result<()> {
        let refuse = |cause: String| {
            let id = &self.id;
            Code::Conflict
                .because(format!("{id} cannot be resumed: {cause}. Undo that, or run the plan from its start."))
        };
        let (store, (artifacts, replaced)) = (registry.store(), self.artifacts(registry));
        if let Some(what) = self.findings.code.change(&store, &registry.generated_globs(), &artifacts).or(replaced) {
            return Err(refuse(format!("the code has changed since ({what} differs)")));
        }
        let is_like = |(a, b): (&CampaignRun, &CampaignRun)| {
            (&a.target, a.mode, a.params.key()) == (&b.target, b.mode, b.params.key())
        };
        if self.runs.len() != new.runs.len() || !self.runs.iter().zip(&new.runs).all(is_like) {
            return Err(refuse("it had other steps or parameters".into()));
        }
        let (mut repeated, mut failed) = (self.findings.repeated, self.findings.failed_before);
        for (old, run) in self.runs.into_iter().zip(&mut new.runs) {
            match old.ended().map(|ended| &ended.head) {
                Some(head) if is_finished(head) && store.files(&old.target, &head.execution_id).result.exists() => {
                    run.state = old.state;
                }
                Some(RunHead { execution_id, test_id, outcome, summary, .. }) if repeated.len() < MAX_REPEATED => {
                    repeated.push(format!("{test_id}, run {execution_id}: {outcome}, {summary}"));
                    // The case that was cut short is an error, whatever it had measured by then.
                    let cases = store.read(&old.target, execution_id).map(|run| run.cases).unwrap_or_default();
                    let is_out_of_limits = cases.iter().flat_map(|case| &case.measurements).any(|one| !one.passed);
                    failed.extend((summary.failed > 0 || is_out_of_limits).then(|| execution_id.clone()));
                }
                _ => {}
            }
        }
        let warning = |id| format!("Run {id} had failing cases before it was cut short. Only its repeat counts here.");
        new.findings.warnings.extend(failed.iter().map(warning));
        new.findings.failed_before = failed;
        (new.findings.resumes, new.findings.repeated, new.findings.code) =
            (Some(self.id), repeated, self.findings.code);
        Ok(())
    }

    /// Those of each target's last run, and the first that was replaced although no `prepare` builds it.
    fn artifacts(&self, registry: &Registry) -> (Vec<Artifact>, Option<String>) {
        let (store, mut seen, mut all, mut replaced) = (registry.store(), Vec::new(), Vec::new(), None);
        for run in self.runs.iter().rev() {
            let Stage::Ended(ended) = &run.state else { continue };
            let record = (!seen.contains(&&run.target)).then(|| store.read(&run.target, &ended.head.execution_id).ok());
            let Some(record) = record.flatten().filter(|it| !it.artifacts.is_empty() || is_finished(&ended.head))
            else {
                continue;
            };
            seen.push(&run.target);
            let target = registry.target(&run.target);
            let is_built = target.is_none_or(|it| !it.prepare(run.mode.unwrap_or(it.default_mode())).is_empty());
            let is_here = self.findings.arguments.station.is_none();
            let differs =
                |one: &&Artifact| is_here && !is_built && files::sha256(&store.root.join(&one.path)).ok() != one.sha256;
            replaced = replaced.or_else(|| record.artifacts.iter().find(differs).map(|one| one.path.clone()));
            all.extend(record.artifacts);
        }
        (all, replaced)
    }
}

/// A run that was stopped from outside, or whose bench failed it, has not had its turn.
fn is_finished(run: &RunHead) -> bool {
    let bench_failed = run.outcome == Outcome::EnvironmentError || !run.unsafe_equipment.is_empty();
    !run.outcome.was_called_off() && !bench_failed
}
