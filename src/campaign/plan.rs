//! `run_test_plan`: one run after the other, or one for each free station.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::{Campaign, Move, Strategy, document};
use crate::api::campaigns::{CampaignRun, Findings, Stage};
use crate::api::plans::{PlanArgs, PlanFindings};
use crate::lab::caller::Caller;
use crate::lab::messages::Announcement;
use crate::lab::obstacles;
use crate::lab::subjects::is_any;
use crate::launch::Admitted;
use crate::record::{Initiator, Mode, PandocFormat, Params, Status, TargetKey};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::Registry;
use crate::run_plan::{RunOptions, RunRequest};
use crate::text;

/// How soon a plan notices that a station has come or gone.
const COUNT_STATIONS_EVERY: Duration = Duration::from_secs(30);

pub struct Plan {
    registry: Registry,
    initiator: Initiator,
    findings: PlanFindings,
    /// Positions, as in all fields below.
    waiting: VecDeque<usize>,
    going: Vec<usize>,
    /// For each run that is going, how many had a result when it was submitted.
    results_before: HashMap<usize, usize>,
    results: usize,
    /// Why nothing more starts.
    stop: Option<Refusal>,
    /// Those that answered, and when.
    stations: Option<(Instant, Vec<Announcement>)>,
    has_news: bool,
}

/// The plan's document stands for the reports of its runs.
pub fn request_for(target: &TargetKey, mode: Option<Mode>, params: &Params, args: &PlanArgs) -> RunRequest {
    let options = RunOptions { markdown: false, code: args.code.unwrap_or_default(), ..RunOptions::default() };
    RunRequest { params: params.clone(), ..RunRequest::full(&target.name, Some(target.test_type), mode, options) }
}

impl Plan {
    pub fn new(registry: &Registry, initiator: Initiator, findings: PlanFindings, runs: &[CampaignRun]) -> Self {
        Self {
            registry: registry.clone(),
            initiator,
            findings,
            waiting: (0..runs.len()).filter(|position| matches!(runs[*position].state, Stage::Pending)).collect(),
            going: Vec::new(),
            results_before: HashMap::new(),
            results: 0,
            stop: None,
            stations: None,
            has_news: false,
        }
    }

    fn note_endings(&mut self, runs: &[CampaignRun]) {
        let ended: Vec<_> = self.going.extract_if(.., |position| runs[*position].status() != Status::Running).collect();
        self.has_news |= !ended.is_empty();
        for position in ended {
            let (run, results_before) = (&runs[position], self.results_before.remove(&position));
            let has_headway = results_before < Some(self.results) || !self.going.is_empty();
            let cause = match &run.state {
                Stage::Ended(ended) => {
                    self.results += 1;
                    let (id, equipment) = (&ended.head.execution_id, ended.head.unsafe_equipment.join(", "));
                    match ended.head.outcome {
                        _ if !equipment.is_empty() => Some(format!("run {id} left {equipment} unsafe")),
                        outcome => outcome.was_called_off().then(|| format!("run {id} was {outcome}")),
                    }
                }
                // It waited behind a station that was busy, while others did our runs.
                Stage::Refused(refusal) if refusal.code == Code::Expired && has_headway => {
                    self.waiting.push_front(position);
                    None
                }
                Stage::Refused(Refusal { message, .. }) | Stage::WithoutResult { message, .. } => {
                    Some(format!("a run of {} gave no result ({})", run.target.name, text::head(message, 150)))
                }
                Stage::Pending | Stage::Accepted(_) => None,
            };
            let stop = cause.map(|cause| Code::Unavailable.because(format!("The plan stopped, because {cause}.")));
            self.stop = self.stop.take().or(stop);
        }
    }

    /// How many runs may be going if `request` is to start. More would wait at the broker, and expire there.
    fn room_for(&mut self, request: &RunRequest) -> usize {
        if !self.findings.arguments.station.as_deref().is_some_and(is_any) {
            return 1;
        }
        self.stations.take_if(|(counted, _)| counted.elapsed() > COUNT_STATIONS_EVERY);
        let (_, stations) = self
            .stations
            .get_or_insert_with(|| (Instant::now(), answering_stations(&self.registry).unwrap_or_default()));
        stations.chunks(1).filter(|station| obstacles::for_any(request, station).is_none()).count().max(1)
    }
}

fn answering_stations(registry: &Registry) -> Result<Vec<Announcement>> {
    let caller = Caller::connect(registry)?;
    let stations = caller.with_status(caller.announcements()?)?.into_iter();
    Ok(stations.filter(|station| station.status.is_some()).map(|station| station.announced).collect())
}

impl Strategy for Plan {
    fn next(&mut self, runs: &[CampaignRun]) -> Move {
        self.note_endings(runs);
        if let Some(position) = self.waiting.front().copied() {
            if let Some(stop) = self.stop.clone() {
                self.waiting.pop_front();
                return Move::Start(position, Err(stop));
            }
            let CampaignRun { target, mode, params, .. } = &runs[position];
            let request = request_for(target, *mode, params, &self.findings.arguments);
            if self.going.is_empty() || self.going.len() < self.room_for(&request) {
                self.waiting.pop_front();
                self.going.push(position);
                self.results_before.insert(position, self.results);
                self.has_news = true;
                let station = self.findings.arguments.station.as_deref();
                return Move::Start(position, Admitted::new(&self.registry, request, station, self.initiator.clone()));
            }
        }
        match self.going.last().map(|position| &runs[*position]) {
            None => Move::Finish,
            Some(CampaignRun { target, params, .. }) if std::mem::take(&mut self.has_news) => {
                let with = if params.is_empty() { String::new() } else { format!(" with {params}") };
                Move::Say(format!("run {} of {}, {}{with}", runs.len() - self.waiting.len(), runs.len(), target.name))
            }
            Some(_) => Move::Wait,
        }
    }

    fn first_findings(&self) -> Option<Findings> {
        Some(Findings::Plan(self.findings.clone().into()))
    }

    fn conclude(&mut self, campaign: &Campaign) -> Option<(Status, Findings)> {
        let (store, mut findings) = (self.registry.store(), std::mem::take(&mut self.findings));
        findings.warnings.extend(self.stop.take().map(|stop| stop.message));
        let code = Some(findings.code.clone()).filter(|_| findings.arguments.station.is_none());
        let late_change = |last_run: Option<&_>, artifacts: &[_]| {
            code?.as_of(last_run).change(&store, &self.registry.generated_globs(), artifacts)
        };
        let formats = (true, findings.arguments.pandoc.unwrap_or(PandocFormat::None));
        let status = document::conclude(&store, campaign, &mut findings, formats, late_change);
        Some((status, Findings::Plan(findings.into())))
    }
}
