//! One handle for a run, whether it is on this machine or on a station.

mod call;
mod local;
pub mod log;
mod remote;
mod run_file;
mod shipping;
mod trials;

use std::time::Instant;

pub use self::call::{Call, Followed, POLL, ProgressListener, WaitLimit};
use self::local::LocalRun;
pub use self::local::{open_question, running_reply};
use self::remote::RemoteRun;
pub use self::trials::Trials;
use crate::api::questions::OpenQuestion;
use crate::api::runs::RunningReply;
use crate::lab::caller::Caller;
use crate::lab::member::{Member, Role};
use crate::lab::messages::Announcement;
use crate::lab::subjects::{LabId, is_any};
use crate::lab::{obstacles, own_requests};
use crate::record::fold::Progress;
use crate::record::{Answer, CodeChoice, ExecutionId, GivenAnswer, Initiator, Kind, Mode, RunRecord};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::Registry;
use crate::run::{Launcher, live};
use crate::run_plan::{RunPlan, RunRequest};
use crate::scratch::Layout;

/// A run that may start, as far as this machine can tell. A station has its own registry and gate.
#[derive(Clone)]
pub enum Admitted {
    Here(Box<RunPlan>),
    OnStation { station: String, client: Option<String>, request: RunRequest, trial: Option<Box<Layout>> },
}

impl Admitted {
    pub fn new(registry: &Registry, request: RunRequest, station: Option<&str>, initiator: Initiator) -> Result<Self> {
        match station {
            Some(station) => address(station).map(|_| Self::OnStation {
                station: station.into(),
                client: initiator.by.client,
                request,
                trial: None,
            }),
            None if request.options.code == CodeChoice::Station => {
                Err(Code::InvalidArgument
                    .because("`code` = `station` needs a `station`. Name one, or leave `code` out."))
            }
            None => Ok(Self::Here(RunPlan::new(registry, request, initiator)?.into())),
        }
    }

    /// Missing if the station's registry decides.
    pub fn mode(&self) -> Option<Mode> {
        match self {
            Self::Here(plan) => Some(plan.mode()),
            Self::OnStation { request, .. } => request.mode,
        }
    }

    /// `note_id` hears the id before a station can, so that no run is started unknown.
    pub fn start(
        self,
        registry: &Registry,
        launcher: &Launcher,
        note_id: impl FnOnce(&ExecutionId),
    ) -> Result<RunHandle> {
        match self {
            Self::Here(plan) => {
                let is_trial = plan.kind == Kind::Trial;
                let own = launcher.start(*plan, None)?;
                if registry.file.lab.is_some() && !is_trial {
                    own_requests::forget(&registry.store());
                }
                note_id(own.id());
                Ok(RunHandle::Local(LocalRun::new(registry.store(), own.id().clone(), Some(own)).into()))
            }
            Self::OnStation { station, client, request, trial } => {
                let run = address(&station)?;
                note_id(&run.id);
                Ok(RunHandle::Remote(
                    RemoteRun::submit(registry, run, client, request, trial.map(|trial| *trial))?.into(),
                ))
            }
        }
    }
}

/// Dropping this does not stop the run.
pub enum RunHandle {
    Local(Box<LocalRun>),
    Remote(Box<RemoteRun>),
}

pub enum RunState {
    Going(Box<RunningReply>),
    Ended(Box<RunRecord>),
    /// Cancelled before any station took it.
    Withdrawn(Box<RunningReply>),
    /// The lab's last word on it. An `Err` says only that we could not find out.
    Refused(Refusal),
}

impl RunHandle {
    /// Any run of the project, live or stored, whoever started it.
    pub fn open(registry: &Registry, id: &ExecutionId) -> Self {
        match elsewhere(registry, id) {
            Some(run) => Self::Remote(RemoteRun::new(registry, run).into()),
            None => Self::Local(LocalRun::new(registry.store(), id.clone(), None).into()),
        }
    }

    /// A run of the lab that has ended is in the store afterwards.
    pub fn goes_on(registry: &Registry, id: &ExecutionId) -> Result<bool> {
        match elsewhere(registry, id) {
            Some(_) if registry.store().target_of(id).is_some() => Ok(false),
            Some(run) => match RemoteRun::new(registry, run).poll(true)? {
                Some(RunState::Refused(refusal)) => Err(refusal),
                state => Ok(matches!(state, Some(RunState::Going(_)))),
            },
            None => Ok(live::is_alive(&registry.store(), id)),
        }
    }

    pub fn id(&self) -> &ExecutionId {
        match self {
            Self::Local(run) => &run.id,
            Self::Remote(run) => &run.run.id,
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(_))
    }

    /// Returns once the run has the answer.
    pub fn answer(&mut self, given: GivenAnswer) -> Result<Answer> {
        match self {
            Self::Local(run) => run.answer(&given),
            Self::Remote(run) => run.answer(given),
        }
    }

    fn inner(&mut self) -> &mut dyn Followed<State = RunState> {
        match self {
            Self::Local(run) => &mut **run,
            Self::Remote(run) => &mut **run,
        }
    }
}

impl Followed for RunHandle {
    type State = RunState;

    fn poll(&mut self, must_answer: bool) -> Result<Option<RunState>> {
        self.inner().poll(must_answer)
    }

    fn progress(&mut self) -> Option<(ExecutionId, Progress)> {
        self.inner().progress()
    }

    fn questions(&mut self) -> Vec<OpenQuestion> {
        self.inner().questions()
    }

    fn cancel(&mut self) -> Result<()> {
        self.inner().cancel()
    }

    fn pause(&mut self) {
        self.inner().pause();
    }
}

/// Refuses at once if no request to `station` could be submitted.
pub fn check_station(registry: &Registry, station: &str) -> Result<()> {
    let (run, caller) = (address(station)?, Caller::connect(registry)?);
    if run.is_for_any() || await_announcement(&caller, &run.to)?.is_some() {
        return Ok(());
    }
    Err(obstacles::unknown_station(station.trim(), &caller.announcements()?))
}

/// Gives a station that was started a moment ago the time to announce itself. `station` is a token.
fn await_announcement(caller: &Caller, station: &str) -> Result<Option<Announcement>> {
    let began = Instant::now();
    loop {
        let announced = caller.announcement(station)?;
        if announced.is_some() || began.elapsed() > remote::ARRIVAL_TIME {
            return Ok(announced);
        }
        std::thread::sleep(remote::ARRIVAL_TIME / 20);
    }
}

/// A new id for a request to `station`, which is a name or `any`.
fn address(station: &str) -> Result<LabId> {
    let station = station.trim();
    if !is_any(station) {
        Member::new(Role::Station, station)?;
    }
    LabId::new(station).ok_or_else(|| Code::InvalidArgument.because("That is not a station's name."))
}

/// The run, if it is one of the lab's and not being run from this very checkout.
fn elsewhere(registry: &Registry, id: &ExecutionId) -> Option<LabId> {
    LabId::parse(id.as_str()).filter(|_| !live::is_alive(&registry.store(), id))
}
