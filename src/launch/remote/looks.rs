//! One look at a request: at the broker's queue, or at the station that has taken it.

use std::time::{Duration, Instant};

use super::{ARRIVAL_TIME, RemoteRun, forgotten, has_expired, lost};
use crate::api::runs::{RunningReply, StationAnswer};
use crate::lab::caller::{Caller, RequestState};
use crate::lab::messages::{self, Claim, Ended, Query, StationStatus, Submission};
use crate::lab::{collect, obstacles};
use crate::launch::RunState;
use crate::record::Outcome;
use crate::record::advice::NextStep;
use crate::refusal::Result;

/// Time for stations to reconnect to a restarted broker and report what they run.
const RETURN_TIME: Duration = Duration::from_secs(8);

impl RemoteRun {
    /// The last state, if there is one yet.
    pub(super) fn look(&mut self, caller: &Caller) -> Result<Option<RunState>> {
        let state = caller.state(&self.run)?;
        self.unchecked_since.take_if(|_| !matches!(state, RequestState::Waiting(_)));
        self.unknown_since.take_if(|_| !matches!(state, RequestState::Unknown));
        Ok(match state {
            RequestState::Ended { ended: Ended::Refused(refusal), .. } => Some(RunState::Refused(refusal)),
            RequestState::Ended { station, ended: Ended::Finished(parcel) | Ended::Trial(parcel) } => Some(
                self.ended(collect::one(&caller.link, &self.registry, &station, &self.run, &parcel, || self.ours())?),
            ),
            RequestState::Cancelled => {
                self.recall_request(caller)?;
                let standing = self.stand(Outcome::Cancelled, &self.run.to.clone(), None, None);
                standing.next = NextStep::Withdrawn.into();
                Some(RunState::Withdrawn(standing.clone().into()))
            }
            RequestState::Waiting(submission) => match self.look_at_queue(caller, &submission)? {
                Some(claim) => caller.withdraw(&self.run, &claim).and_then(|_| self.look(caller))?,
                None => None,
            },
            RequestState::Taken { .. } if self.asked_at.is_some() => None,
            RequestState::Taken { station } => self.look_at_station(caller, &station)?,
            RequestState::Unknown => {
                let since = *self.unknown_since.get_or_insert_with(Instant::now);
                if self.standing.is_none() || since.elapsed() > RETURN_TIME {
                    return Err(forgotten(&self.run));
                }
                None
            }
        })
    }

    /// The claim with which to withdraw the request, if it should be.
    fn look_at_queue(&mut self, caller: &Caller, submission: &Submission) -> Result<Option<Claim>> {
        self.request = submission.request();
        if self.is_stopping {
            return Ok(Some(Claim::Cancelled {}));
        } else if has_expired(&self.run, submission) {
            return Ok(Some(Claim::Withdrawn(messages::expired(submission.queue_seconds))));
        }
        if let Some(since) = self.unchecked_since {
            match obstacles::obstacle(caller, &self.run, submission)? {
                Some(refusal) if since.elapsed() > ARRIVAL_TIME => return Ok(Some(Claim::Withdrawn(refusal))),
                Some(_) => {}
                None => self.unchecked_since = None,
            }
        }
        let to = &self.run.to.clone();
        if self.run.is_for_any() {
            self.stand(Outcome::Queued, to, None, Some("waiting for a free station".into()));
        } else if self.asked_at.is_none() {
            self.asked_at = Some(Instant::now());
            let answers = caller.ask::<StationStatus>(to, &Query::Status {})?.is_some();
            let (state, word) = if answers { (StationAnswer::Busy, "busy") } else { (StationAnswer::Lost, "lost") };
            self.stand(Outcome::Queued, to, Some(state), Some(format!("waiting for {to}, which is {word}")));
        }
        Ok(None)
    }

    fn look_at_station(&mut self, caller: &Caller, station: &str) -> Result<Option<RunState>> {
        self.recall_request(caller)?;
        self.asked_at = Some(Instant::now());
        let (id, is_stopping) = (self.run.id.clone(), self.is_stopping);
        let query = if is_stopping { Query::Cancel { id } } else { Query::Progress { id } };
        let answer = caller.ask::<Option<RunningReply>>(station, &query)?;
        // It may have ended since the last look.
        if !matches!(answer, Some(Ok(_))) && matches!(caller.state(&self.run)?, RequestState::Ended { .. }) {
            return self.look(caller);
        }
        let standing = self.stand(Outcome::Running, station, Some(StationAnswer::Busy), None);
        match answer {
            // The verdict comes only with the result, and the station's paths mean nothing here.
            Some(Ok(Some(said))) => {
                let RunningReply { execution_id, status, station, station_state, .. } = standing.clone();
                *standing = RunningReply { execution_id, status, station, station_state, reports: None, ..said };
                if standing.question.is_some() {
                    standing.next = NextStep::AskPerson(standing.execution_id.clone()).into();
                }
            }
            Some(Ok(None)) => {
                standing.activity = Some(if is_stopping { "stopping" } else { "sending the result" }.into())
            }
            Some(Err(refusal)) => return Ok(Some(RunState::Refused(refusal))),
            None => {
                standing.station_state = Some(StationAnswer::Lost);
                standing.activity = Some(format!(
                    "{station} is lost. The run is not started elsewhere; its result arrives when {station} is back."
                ));
                return Ok(is_stopping
                    .then(|| self.not_cancelled(lost(station, "the run was not cancelled")))
                    .flatten());
            }
        }
        Ok(None)
    }

    fn recall_request(&mut self, caller: &Caller) -> Result<()> {
        if self.request.is_none() {
            self.request = caller.order(&self.run)?.and_then(|submission| submission.request());
        }
        Ok(())
    }
}
