//! `run_test_plan`: checks a whole plan, then starts it here or in a process of its own.

pub mod detached;
pub mod documents;
mod dropped;
pub(super) mod reply;
mod resume;

use std::collections::HashMap;

use super::{Call, Service, campaigns, lab};
use crate::api::campaigns::{CampaignRun, Stage};
use crate::api::execution::Execution;
use crate::api::plans::{DryRun, DryRunReply, PlanArgs, PlanFindings};
use crate::campaign::plan::{Plan, request_for};
use crate::campaign::{self, CampaignHandle};
use crate::gate;
use crate::git::CodeState;
use crate::lab::caller::Caller;
use crate::lab::member::token;
use crate::lab::obstacles;
use crate::lab::subjects::is_any;
use crate::launch::{self, Admitted};
use crate::record::{ExecutionId, Initiator, Mode, Params, Status};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::registry::plans::Combination;
use crate::requirements::Criteria;
use crate::run::Launcher;
use crate::run_plan::RunRequest;
use crate::store::index::{Index, RunFilter};

/// As `resume`: the latest run of the plan.
pub const LAST: &str = "last";
const ID_ENDING: &str = "plan";

pub fn run_test_plan(service: &Service, call: &Call, args: PlanArgs) -> Result<Execution> {
    run(service, call, args, false)
}

/// `detach` asks for that even if the registry does not.
pub fn run(service: &Service, call: &Call, args: PlanArgs, detach: bool) -> Result<Execution> {
    let (registry, limit) = (service.registry()?, call.limit(args.wait_seconds)?);
    let (_, table) = registry.plan(&args.plan)?;
    let mut targets = table.steps.iter().filter_map(|step| registry.named(&step.target));
    let (station, initiator) = (args.station.clone(), service.initiator(call));
    let id = if detach || table.detach || targets.any(|target| target.table.detach) {
        detached::start(&registry, initiator, args)?
    } else {
        start(&registry, &service.launcher, initiator, args)?
    };
    campaigns::wait_for_own(service, call, &registry, &id, station.as_deref(), limit)
}

/// A plan whose every run could start, as far as its names and values go.
struct Prepared {
    findings: PlanFindings,
    runs: Vec<CampaignRun>,
}

impl Prepared {
    fn of(registry: &Registry, mut args: PlanArgs) -> Result<Self> {
        let (name, table) = registry.plan(&args.plan)?;
        let earlier = args.resume.take().map(|id| resume::EarlierPlan::find(registry, name, id)).transpose()?;
        earlier.iter().for_each(|earlier| earlier.fill_in(&mut args));
        let combinations = registry.combinations(table, args.params.as_ref().unwrap_or(Params::NONE))?;
        let pending = |Combination { target, mode, params, repeat }| {
            std::iter::repeat_n(CampaignRun { target, mode: Some(mode), params, state: Stage::Pending }, repeat)
        };
        let mut criteria = Criteria::of_plan(registry, name, table)?;
        criteria.dropped = dropped::targets(registry, name, &criteria);
        let findings = PlanFindings {
            warnings: criteria.warnings(registry),
            criteria,
            arguments: PlanArgs { wait_seconds: None, ..args },
            code: CodeState::now(&registry.store(), &registry.generated_globs()),
            ..PlanFindings::default()
        };
        let mut prepared = Self { findings, runs: combinations.into_iter().flat_map(pending).collect() };
        earlier.map(|earlier| earlier.hand_over(registry, &mut prepared)).transpose()?;
        Ok(prepared)
    }

    /// The runs that have yet to start, with equal neighbours counted.
    fn pending(&self) -> impl Iterator<Item = (&CampaignRun, usize)> {
        let stretches = self.runs.chunk_by(|a, b| (&a.target, a.mode, &a.params) == (&b.target, b.mode, &b.params));
        let count = |runs: &[CampaignRun]| runs.iter().filter(|run| matches!(run.state, Stage::Pending)).count();
        stretches.map(move |runs| (&runs[0], count(runs))).filter(|(_, count)| *count > 0)
    }

    /// Refuses unless the gate, or a station, lets every one of the runs start.
    fn check(&self, registry: &Registry, initiator: &Initiator) -> Result<()> {
        let (args, mut totals) = (&self.findings.arguments, HashMap::new());
        self.pending().for_each(|(run, count)| *totals.entry((&run.target, run.mode)).or_insert(0) += count as u32);
        let station = args.station.as_deref();
        station.map(|station| launch::check_station(registry, station)).transpose()?;
        let mut stations = station.map(|_| Caller::connect(registry)?.announcements()).transpose()?;
        let named = station.filter(|station| !is_any(station)).map(|station| token(station.trim()));
        stations
            .iter_mut()
            .for_each(|all| all.retain(|one| named.as_ref().is_none_or(|name| token(&one.name) == *name)));
        let (benches, mut admitted) = (std::cell::LazyCell::new(|| lab::open_benches(registry)), Vec::new());
        for (CampaignRun { target, mode, params, .. }, _) in self.pending() {
            let (request, total) = (request_for(target, *mode, params, args), totals[&(target, *mode)]);
            if let Some(stations) = &stations {
                let all_on_one = RunRequest { rounds: if named.is_some() { total } else { 1 }, ..request.clone() };
                obstacles::for_any(&all_on_one, stations).map_or(Ok(()), Err)?;
            } else {
                gate::check(registry, target, mode.unwrap_or(Mode::Mock), total, params)
                    .map_err(|refusal| lab::point_to_bench(refusal, &target.name, || &benches))?;
            }
            if !admitted.contains(&(target, mode)) {
                Admitted::new(registry, request, station, initiator.clone())?;
                admitted.push((target, mode));
            }
        }
        Ok(())
    }

    fn refuse_twin(&self, registry: &Registry) -> Result<()> {
        let identity = |of: &PlanFindings| {
            let PlanArgs { params, station, .. } = &of.arguments;
            (
                of.criteria.plan.clone(),
                params.clone().unwrap_or_default(),
                station.as_deref().map(|it| token(it.trim())),
            )
        };
        for id in campaign::driven_ids(&registry.store()).iter().filter(|id| id.as_str().ends_with(ID_ENDING)) {
            let handle = CampaignHandle::open(registry, id)?;
            let going = handle.as_ref().map(CampaignHandle::campaign).filter(|it| it.status() == Status::Running);
            if going.and_then(|it| it.plan_findings()).is_some_and(|other| identity(other) == identity(&self.findings))
            {
                return Err(Code::AlreadyRunning.because(format!(
                    "That plan is still running as {id}. Call get_run with that execution_id to wait for it, or cancel_run."
                )));
            }
        }
        Ok(())
    }
}

fn start(registry: &Registry, launcher: &Launcher, initiator: Initiator, args: PlanArgs) -> Result<ExecutionId> {
    let prepared = Prepared::of(registry, args)?;
    prepared.refuse_twin(registry)?;
    prepared.check(registry, &initiator)?;
    let (Prepared { mut findings, runs }, store, id) =
        (prepared, registry.store(), ExecutionId::for_campaign(ID_ENDING));
    findings.result_path = store.relative(&store.campaign_file(&id));
    findings.requested_by = Some(initiator.by.to_string());
    let plan = Plan::new(registry, initiator, findings, &runs);
    campaign::start(registry, launcher, id.clone(), runs, plan).map(|()| id)
}

/// Starts nothing. A closed gate is a warning here, so that anybody can look at a plan.
pub fn dry_run(service: &Service, call: &Call, args: PlanArgs) -> Result<DryRunReply> {
    let registry = service.registry()?;
    let (prepared, index) = (Prepared::of(&registry, args)?, Index::new(&registry.store()));
    let line = |(CampaignRun { target, mode, params, .. }, repeat): (&CampaignRun, usize)| {
        let mode = mode.unwrap_or(Mode::Mock);
        let any_params =
            RunFilter { mode: Some(mode.into()), whole: true, without_imports: true, ..RunFilter::default() };
        let usual = index.usual_seconds(target, &RunFilter { params: Some(params), ..any_params.clone() });
        let usual_seconds = usual.or_else(|| index.usual_seconds(target, &any_params));
        DryRun { test_id: target.name.clone(), fixture_mode: mode, params: params.clone(), repeat, usual_seconds }
    };
    let runs: Vec<_> = prepared.pending().map(line).collect();
    let refusal = prepared.check(&registry, &service.initiator(call)).err();
    let refusal = refusal.map(|refusal| format!("It would be refused now. {refusal}"));
    Ok(DryRunReply {
        plan: prepared.findings.criteria.plan.unwrap_or_default(),
        total: runs.iter().map(|run| run.repeat).sum(),
        usual_seconds: runs
            .iter()
            .filter_map(|run| Some(run.usual_seconds? * run.repeat as f64))
            .fold(0.0, |a, b| a + b),
        runs_without_usual_time: runs.iter().filter(|run| run.usual_seconds.is_none()).map(|run| run.repeat).sum(),
        warnings: refusal.into_iter().chain(prepared.findings.warnings).collect(),
        runs,
    })
}
