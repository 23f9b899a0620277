//! Follows one request of the lab to its end, across breaks of the connection.

mod looks;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::shipping::Shipment;
use super::{Followed, RunState};
use crate::api::questions::OpenQuestion;
use crate::api::runs::{RunningReply, StationAnswer};
use crate::git;
use crate::lab::caller::{Caller, RequestState};
use crate::lab::link::Subscription;
use crate::lab::messages::{Query, Submission};
use crate::lab::subjects::{self, LabId};
use crate::lab::{other_code, own_requests};
use crate::record::advice::NextStep;
use crate::record::fold::Progress;
use crate::record::{Answer, ExecutionId, Git, GivenAnswer, Kind, Outcome, RunMode, RunRecord};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::Registry;
use crate::run_plan::RunRequest;
use crate::scratch::Layout;

/// The end of a run wakes its watcher at once. This is for everything else.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Each question makes the station read the run's journal, so it is asked only this often unless a reply is due.
const ASK_FOR_PROGRESS_EVERY: Duration = Duration::from_secs(1);
const ASK_EVERY: Duration = Duration::from_secs(5);
/// Time for a station that was started a moment ago to announce itself.
pub const ARRIVAL_TIME: Duration = Duration::from_secs(2);

pub struct RemoteRun {
    registry: Registry,
    pub run: LabId,
    connection: Option<(Caller, Subscription)>,
    has_ended: Arc<AtomicBool>,
    request: Option<RunRequest>,
    /// As it was when we submitted the request.
    our_code: Option<Git>,
    is_stopping: bool,
    next_look: Instant,
    /// Set until it is clear that some station could run what we submitted.
    unchecked_since: Option<Instant>,
    unknown_since: Option<Instant>,
    /// Set while the station's last answer is fresh enough.
    asked_at: Option<Instant>,
    ask_every: Duration,
    /// Missing until the broker has been seen to know the run.
    standing: Option<RunningReply>,
}

impl Followed for RemoteRun {
    type State = RunState;

    fn poll(&mut self, must_answer: bool) -> Result<Option<RunState>> {
        let store = self.registry.store();
        // One that is stored needs no broker.
        if let Some(target) = self.standing.is_none().then(|| store.target_of(&self.run.id)).flatten() {
            return Ok(Some(self.ended(store.read(&target, &self.run.id)?)));
        }
        let mut is_due = must_answer;
        loop {
            if is_due || self.has_ended.swap(false, Ordering::SeqCst) || Instant::now() >= self.next_look {
                self.asked_at.take_if(|when| self.is_stopping || is_due || when.elapsed() >= self.ask_every);
                let state = self.connect().and_then(|caller| self.look(&caller));
                self.next_look = Instant::now() + LOOK_EVERY;
                if let Some(state) = state.or_else(|cause| self.outlast(cause))? {
                    return Ok(Some(state));
                }
            }
            if !must_answer || self.unchecked_since.is_none() {
                return Ok(self.standing.clone().filter(|_| must_answer).map(|reply| RunState::Going(reply.into())));
            }
            is_due = false;
            self.pause();
        }
    }

    fn progress(&mut self) -> Option<(ExecutionId, Progress)> {
        self.ask_every = ASK_FOR_PROGRESS_EVERY;
        Some((self.run.id.clone(), self.standing.as_ref()?.progress()))
    }

    fn questions(&mut self) -> Vec<OpenQuestion> {
        let Some(standing) = &self.standing else { return Vec::new() };
        if standing.fixture_mode != Some(RunMode::Mock) {
            self.ask_every = ASK_FOR_PROGRESS_EVERY;
        }
        Vec::from_iter(standing.open_question())
    }

    fn cancel(&mut self) -> Result<()> {
        (self.is_stopping, self.next_look) = (true, Instant::now());
        Ok(())
    }
}

impl RemoteRun {
    pub fn new(registry: &Registry, run: LabId) -> Self {
        Self {
            registry: registry.clone(),
            run,
            connection: None,
            has_ended: Arc::default(),
            request: None,
            our_code: None,
            is_stopping: false,
            next_look: Instant::now(),
            unchecked_since: None,
            unknown_since: None,
            asked_at: None,
            ask_every: ASK_EVERY,
            standing: None,
        }
    }

    pub fn submit(
        registry: &Registry,
        run: LabId,
        client: Option<String>,
        request: RunRequest,
        trial: Option<Layout>,
    ) -> Result<Self> {
        let (mut remote, began) = (Self::new(registry, run), Instant::now());
        let queue_seconds = registry.file.lab.as_ref().map_or(0, |lab| lab.queue_seconds);
        let caller = remote.connect()?;
        let code = Shipment { caller: &caller, registry, run: &remote.run, request: &request }.prepare(trial)?;
        let ours = code.as_ref().map(|code| code.git.clone());
        if request.kind != Kind::Trial {
            own_requests::remember(&registry.store(), &remote.run.id);
        }
        caller.submit(&remote.run, &Submission::new(&request, queue_seconds, client, code))?;
        (remote.request, remote.our_code) = (Some(request), ours.or_else(|| Some(our_code(registry))));
        (remote.unchecked_since, remote.next_look) = (Some(began), Instant::now() + LOOK_EVERY);
        remote.stand(Outcome::Queued, &remote.run.to.clone(), None, None);
        Ok(remote)
    }

    pub fn answer(&mut self, mut given: GivenAnswer) -> Result<Answer> {
        let caller = self.connect()?;
        let RequestState::Taken { station } = caller.state(&self.run)? else {
            return Err(Code::Conflict.because(format!("Run {} is not running, so it takes no answer.", self.run.id)));
        };
        given.by = format!("{} ({})", given.by, caller.link.access.member.name);
        let taken = caller.ask(&station, &Query::Answer { id: self.run.id.clone(), given })?;
        taken.unwrap_or_else(|| Err(lost(&station, "the answer may not have reached the run")))
    }

    fn connect(&mut self) -> Result<Caller> {
        self.connection.take_if(|(caller, _)| caller.link.is_broken());
        if let Some((caller, _)) = &self.connection {
            return Ok(caller.clone());
        }
        let (caller, has_ended, waiter) = (Caller::connect(&self.registry)?, self.has_ended.clone(), thread::current());
        let ended = subjects::stored(&subjects::ended(self.run.reporter(), self.run.id.as_str()));
        let subscription = caller.link.subscribe(ended, move |_| {
            has_ended.store(true, Ordering::SeqCst);
            waiter.unpark();
        })?;
        self.connection = Some((caller.clone(), subscription));
        Ok(caller)
    }

    /// A run that the broker has known goes on without the broker.
    fn outlast(&mut self, cause: Refusal) -> Result<Option<RunState>> {
        let is_cut_off = self.connection.as_ref().is_none_or(|(caller, _)| caller.link.is_broken());
        let Some(standing) = self.standing.as_mut().filter(|_| is_cut_off) else {
            return Err(Refusal { may_have_run: self.our_code.is_some(), ..cause });
        };
        (self.unchecked_since, self.unknown_since) = (None, None);
        (standing.activity, standing.warnings) = (Some("waiting for the lab's broker".into()), vec![cause.to_string()]);
        Ok(self.is_stopping.then(|| self.not_cancelled(cause)).flatten())
    }

    fn not_cancelled(&self, cause: Refusal) -> Option<RunState> {
        let warnings = vec![format!("Run {} was not cancelled, and may be going on. {cause}", self.run.id)];
        Some(RunState::Going(RunningReply { warnings, not_cancelled: Some(cause), ..self.standing.clone()? }.into()))
    }

    /// Notes how things stand, as far as the broker knows.
    fn stand(
        &mut self,
        outcome: Outcome,
        station: &str,
        station_state: Option<StationAnswer>,
        activity: Option<String>,
    ) -> &mut RunningReply {
        let request = self.request.as_ref();
        self.standing.insert(RunningReply {
            execution_id: self.run.id.clone(),
            test_type: request.and_then(|request| request.test_type),
            test_id: request.map(|request| request.target.clone()),
            fixture_mode: request.and_then(|request| request.mode).map(Into::into),
            kind: request.map(|request| request.kind),
            params: Default::default(),
            status: outcome.status(),
            outcome,
            question: None,
            so_far: None,
            activity,
            station: Some(station.into()),
            station_state,
            warnings: Vec::new(),
            next: NextStep::WaitForStation.into(),
            reports: None,
            not_cancelled: None,
        })
    }

    fn ours(&self) -> Git {
        self.our_code.clone().unwrap_or_else(|| our_code(&self.registry))
    }

    /// A colleague's result, or one that an earlier release stored, lacks the warning that the code differs.
    fn ended(&self, mut record: RunRecord) -> RunState {
        if record.kind != Kind::Trial && (record.tested.other_code || record.tested.tested_code.is_none()) {
            let warning = other_code::difference(&record, &self.ours()).filter(|it| !record.warnings.contains(it));
            record.warnings.splice(0..0, warning);
        }
        if record.tested.tested_code.is_none() {
            other_code::drop_conclusions(&mut record);
        }
        RunState::Ended(record.into())
    }
}

fn our_code(registry: &Registry) -> Git {
    git::snapshot(&registry.store(), &registry.generated_globs())
}

/// By this machine's clock. If that is wrong the request is only withdrawn early or late: stations go by the broker's.
pub fn has_expired(run: &LabId, order: &Submission) -> bool {
    run.id.time().is_some_and(|asked| (Utc::now() - asked).as_seconds_f64() > order.queue_seconds as f64)
}

pub fn lost(station: &str, consequence: &str) -> Refusal {
    Code::Unavailable.because(format!(
        "{station} does not answer, so {consequence}. Try again when get_test_envs no longer shows it as lost, \
         or go to the bench."
    ))
}

pub fn forgotten(run: &LabId) -> Refusal {
    Code::NotFound.because(format!(
        "The lab's broker does not know {}. A restart of the broker forgets waiting requests, and they never start. \
         If a station had started it, get_run finds it once that station is back: look for lost ones in \
         get_test_envs before submitting it again.",
        run.id
    ))
}
