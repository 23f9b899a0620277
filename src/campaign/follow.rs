//! Waits for a campaign and cancels it, from any process and whether or not its driver is still there.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::journal::{self, JournalReader};
use super::record::{never_started, stage_of};
use super::{Campaign, Ending};
use crate::api::campaigns::Stage;
use crate::api::questions::OpenQuestion;
use crate::launch::{Followed, RunHandle, RunState};
use crate::record::fold::Progress;
use crate::record::{ExecutionId, Mode, Outcome, Status};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::Registry;

/// How long a cancel waits for the last findings of a driver, which may be suspended.
const LAST_WORD_TIME: Duration = Duration::from_secs(10);

pub struct CampaignHandle {
    registry: Registry,
    campaign: Campaign,
    /// Missing if the campaign was read from its record.
    journal: Option<JournalReader>,
    /// The runs that go on, by position.
    going: BTreeMap<usize, RunHandle>,
    is_stopping: bool,
    wants_progress: bool,
    /// When the last run of a cancelled campaign was seen to have ended.
    idle_since: Option<Instant>,
}

pub struct CampaignState {
    pub campaign: Campaign,
    /// What its strategy says, and what the run that a station has is doing.
    pub activity: Option<String>,
    pub question: Option<OpenQuestion>,
    /// Why a run on a station may go on, with nobody to stop or follow it.
    pub out_of_reach: Option<Refusal>,
}

/// A campaign that has ended, for another to start from. One whose driver died is settled first.
pub fn ended(registry: &Registry, id: &ExecutionId) -> Result<Campaign> {
    let handle = CampaignHandle::open(registry, id)?;
    let state = handle.map(|mut handle| handle.poll(true)).transpose()?.flatten();
    let state = state.ok_or_else(|| Code::NotFound.because(format!("No campaign has the id {id}.")))?;
    if state.campaign.status() == Status::Running {
        return Err(
            Code::AlreadyRunning.because(format!("{id} has not ended. Wait for it with get_run, or cancel it."))
        );
    }
    Ok(state.campaign)
}

/// Stores the record of each campaign whose driver died, and that nobody has asked for since.
pub fn settle_abandoned(registry: &Registry) {
    let (store, driven) = (registry.store(), journal::driven_ids(&registry.store()));
    journal::ids(&store).iter().filter(|id| !driven.contains(id)).for_each(|id| drop(ended(registry, id)));
}

impl CampaignHandle {
    /// Nothing if `id` names no campaign.
    pub fn open(registry: &Registry, id: &ExecutionId) -> Result<Option<Self>> {
        let (store, mut campaign) = (registry.store(), Campaign::new(id.clone(), Vec::new()));
        let mut journal = JournalReader::open(&store, id);
        if let Some(journal) = &mut journal {
            journal.catch_up(&mut campaign);
        } else if let Some(stored) = Campaign::read(&store, id)? {
            campaign = stored;
        } else {
            return Ok(None);
        }
        let (registry, going) = (registry.clone(), BTreeMap::new());
        Ok(Some(Self {
            registry,
            campaign,
            journal,
            going,
            is_stopping: false,
            wants_progress: false,
            idle_since: None,
        }))
    }

    pub fn campaign(&self) -> &Campaign {
        &self.campaign
    }

    /// Opens a handle for each run that the journal has just named, and drops those of runs that have ended.
    fn update_handles(&mut self) -> Result<()> {
        let runs = &self.campaign.runs;
        self.going.retain(|position, _| matches!(runs[*position].state, Stage::Accepted(_)));
        // The last is stopped first, so that none starts in the gap that an earlier one leaves.
        for (position, run) in runs.iter().enumerate().rev() {
            if let (Stage::Accepted(id), false) = (&run.state, self.going.contains_key(&position)) {
                let handle = self.going.entry(position).or_insert(RunHandle::open(&self.registry, id));
                self.is_stopping.then(|| handle.cancel()).transpose()?;
            }
        }
        Ok(())
    }

    /// Finds out what became of the runs, where the driver's word is not to be waited for.
    /// Returns the activity of a run on a station, or why it is out of reach.
    fn ask_runs(&mut self, is_driven: bool, is_cancelled: bool, must_answer: bool) -> Result<Option<String>> {
        let (settles, mut activity) = (is_cancelled || !is_driven, None);
        let is_watched = |run: &RunHandle| settles || (run.is_remote() && (must_answer || self.wants_progress));
        for (position, run) in self.going.iter_mut().filter(|(_, run)| is_watched(run)) {
            let (id, is_remote) = (run.id().clone(), run.is_remote());
            let out_of_reach =
                |cause: Refusal| cause.code.because(format!("Run {id} of this batch may be going on. {cause}"));
            match run.poll(must_answer && is_remote).transpose() {
                Some(Ok(RunState::Going(reply))) => {
                    activity = reply.not_cancelled.map_or(Ok(reply.activity), |cause| Err(out_of_reach(cause)))?;
                }
                Some(Err(cause)) if is_remote && settles && cause.code != Code::NotFound => {
                    return Err(out_of_reach(cause));
                }
                // The driver may be about to submit it.
                Some(Err(_)) if is_remote && is_driven => {}
                Some(state) if settles => {
                    let if_lost = if is_remote { Outcome::EnvironmentError } else { Outcome::Interrupted };
                    stage_of(&id, state, if_lost)
                        .into_iter()
                        .for_each(|stage| self.campaign.runs[*position].state = stage);
                }
                _ => {}
            }
        }
        Ok(activity)
    }

    /// Ends a campaign whose strategy will give no verdict.
    fn call_off(&mut self, is_driven: bool, is_cancelled: bool) {
        let outcome = if is_cancelled { Outcome::Cancelled } else { Outcome::Interrupted };
        if !is_driven || self.idle_since.get_or_insert_with(Instant::now).elapsed() > LAST_WORD_TIME {
            self.campaign.ending = Some(Ending::CalledOff(outcome));
        }
    }
}

impl Followed for CampaignHandle {
    type State = CampaignState;

    fn poll(&mut self, must_answer: bool) -> Result<Option<CampaignState>> {
        let mut asked = Ok(None);
        let store = self.registry.store();
        let seen = self.journal.as_mut().map(|journal| (journal.catch_up(&mut self.campaign), journal.is_cancelled()));
        // Whoever stored the record first has the last word, so that every follower tells the same story.
        if let Some(Ok(Some(stored))) = seen.map(|_| Campaign::read(&store, &self.campaign.execution_id)) {
            (self.campaign, self.journal) = (stored, None);
            journal::remove(&store, &self.campaign.execution_id);
        } else if let Some((is_driven, is_cancelled)) = seen {
            // A cancel does not wait for the driver, which may be suspended.
            let settles = is_cancelled || !is_driven;
            for run in self.campaign.runs.iter_mut().filter(|run| settles && matches!(run.state, Stage::Pending)) {
                run.state = never_started(if is_driven { Outcome::Cancelled } else { Outcome::Interrupted });
            }
            self.update_handles()?;
            asked = self.ask_runs(is_driven, is_cancelled, must_answer);
            if settles && self.campaign.awaits_verdict() {
                self.call_off(is_driven, is_cancelled);
            }
            if !(settles && self.campaign.status() != Status::Running) {
                if !must_answer && asked.is_ok() {
                    return Ok(None);
                }
            } else {
                // On a full disk the journal stays, and the next reader tries again.
                let _ = journal::conclude(&store, &self.campaign);
            }
        }
        let (activity, out_of_reach) = asked.map_or_else(|cause| (None, Some(cause)), |activity| (activity, None));
        let activity =
            self.campaign.activity.iter().cloned().chain(activity).reduce(|own, run| format!("{own}: {run}"));
        let question = self.questions().into_iter().next();
        Ok(Some(CampaignState { campaign: self.campaign.clone(), activity, question, out_of_reach }))
    }

    fn progress(&mut self) -> Option<(ExecutionId, Progress)> {
        self.wants_progress = true;
        let (id, mut progress) = self.going.values_mut().next()?.progress()?;
        if let Some(own) = &self.campaign.activity {
            let run = progress.running.take().or(progress.activity.take());
            progress.activity = Some(run.map_or_else(|| own.clone(), |run| format!("{own}: {run}")));
        }
        Some((id, progress))
    }

    fn questions(&mut self) -> Vec<OpenQuestion> {
        let runs = &self.campaign.runs;
        let may_ask = self.going.iter_mut().filter(|(position, _)| {
            runs[**position].mode != Some(Mode::Mock) && matches!(runs[**position].state, Stage::Accepted(_))
        });
        let of_run = |(_, run): (_, &mut RunHandle)| {
            // Only a look at the station brings its news. How the run ends is the driver's to say.
            if run.is_remote() && !matches!(run.poll(false), Ok(None)) { Vec::new() } else { run.questions() }
        };
        may_ask.flat_map(of_run).collect()
    }

    fn cancel(&mut self) -> Result<()> {
        self.is_stopping = true;
        self.going.clear();
        self.journal.iter().try_for_each(JournalReader::cancel)
    }
}
