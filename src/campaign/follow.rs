//! Waits for a campaign and cancels it, from any process and whether or not its driver is still there.

use std::collections::BTreeMap;

use super::Campaign;
use super::journal::{self, JournalReader};
use super::record::{never_started, stage_of};
use crate::api::campaigns::Stage;
use crate::launch::{Followed, RunHandle, RunState};
use crate::record::fold::Progress;
use crate::record::{ExecutionId, Outcome, Status};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::Registry;

pub struct CampaignHandle {
    registry: Registry,
    campaign: Campaign,
    /// Missing if the campaign was read from its record.
    journal: Option<JournalReader>,
    /// The runs that go on, by position.
    going: BTreeMap<usize, RunHandle>,
    is_stopping: bool,
    wants_progress: bool,
}

pub struct CampaignState {
    pub campaign: Campaign,
    /// That of the run that a station has.
    pub activity: Option<String>,
    /// Why a run on a station may go on, with nobody to stop or follow it.
    pub out_of_reach: Option<Refusal>,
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
        Ok(Some(Self { registry, campaign, journal, going, is_stopping: false, wants_progress: false }))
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
}

impl Followed for CampaignHandle {
    type State = CampaignState;

    fn poll(&mut self, must_answer: bool) -> Result<Option<CampaignState>> {
        let mut asked = Ok(None);
        if let Some(journal) = &mut self.journal {
            let (is_driven, is_cancelled) = (journal.catch_up(&mut self.campaign), journal.is_cancelled());
            // A cancel does not wait for the driver, which may be suspended.
            let settles = is_cancelled || !is_driven;
            for run in self.campaign.runs.iter_mut().filter(|run| settles && matches!(run.state, Stage::Pending)) {
                run.state = never_started(if is_driven { Outcome::Cancelled } else { Outcome::Interrupted });
            }
            self.update_handles()?;
            asked = self.ask_runs(is_driven, is_cancelled, must_answer);
            if !(settles && self.campaign.status() != Status::Running) {
                if !must_answer && asked.is_ok() {
                    return Ok(None);
                }
            } else if !self.registry.store().campaign_file(&self.campaign.execution_id).exists() {
                // On a full disk the journal stays, and the next reader tries again.
                let store = self.registry.store();
                let _ = if is_driven { self.campaign.write(&store) } else { journal::conclude(&store, &self.campaign) };
            }
        }
        let (activity, out_of_reach) = asked.map_or_else(|cause| (None, Some(cause)), |activity| (activity, None));
        Ok(Some(CampaignState { campaign: self.campaign.clone(), activity, out_of_reach }))
    }

    fn progress(&mut self) -> Option<(ExecutionId, Progress)> {
        self.wants_progress = true;
        self.going.values_mut().next()?.progress()
    }

    fn cancel(&mut self) -> Result<()> {
        self.is_stopping = true;
        self.going.clear();
        self.journal.iter().try_for_each(JournalReader::cancel)
    }
}
