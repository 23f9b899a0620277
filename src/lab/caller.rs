//! The asking side: submits requests, finds out what became of them, and lists the stations.
//!
//! It keeps nothing of its own. An id is enough to find a run, so any caller can pick up where a dead one stopped.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_nats::jetstream::message::StreamMessage;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::link::{Link, json};
use super::member::{Access, Role, token};
use super::messages::{Announcement, Claim, Ended, Query, StationStatus, Submission};
use super::subjects::{self, LabId, RUNS, STATIONS, WORK};
use crate::record::is_valid_name;
use crate::refusal::{Code, Refusal, Result};
use crate::registry::Registry;

/// A station that takes longer to answer counts as lost.
const ANSWER_TIME: Duration = Duration::from_secs(3);
/// It has to ask git.
const CODE_TIME: Duration = Duration::from_secs(10);
/// Searching a log takes longer.
const LOG_TIME: Duration = Duration::from_secs(20);

/// A server's calls share one connection, made when first needed.
static SHARED: Mutex<Option<Arc<Link>>> = Mutex::new(None);

#[derive(Clone)]
pub struct Caller {
    pub link: Arc<Link>,
}

/// `station` is a token.
#[derive(Debug)]
pub enum RequestState {
    Waiting(Submission),
    Taken {
        station: String,
    },
    Ended {
        station: String,
        ended: Ended,
    },
    Cancelled,
    /// The broker has forgotten it, or never had it.
    Unknown,
}

pub struct KnownStation {
    pub announced: Announcement,
    /// Missing if the station is lost.
    pub status: Option<StationStatus>,
}

impl Caller {
    pub fn connect(registry: &Registry) -> Result<Self> {
        let access = Access::of(registry, Role::Caller)?;
        let shared = || SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let usable = shared().clone().filter(|link| !link.is_broken() && link.access == access);
        let link = match usable {
            Some(link) => link,
            None => {
                let link = Arc::new(Link::connect(&access)?);
                shared().insert(link).clone()
            }
        };
        Ok(Self { link })
    }

    /// Never retried: if it fails, the broker may have the request all the same.
    pub fn submit(&self, run: &LabId, order: &Submission) -> Result<()> {
        let order = json(order);
        if order.len() as u64 > super::messages::CHUNK_BYTES {
            return Err(Code::InvalidArgument.because("The request names too many cases. Run the whole target."));
        }
        let subject = subjects::request(&run.to, run.id.as_str(), &self.link.access.member.token());
        self.link.store(subject, order).map_err(|cause| Refusal {
            message: format!("{cause} The request may have arrived: try get_run {} before a new one.", run.id),
            may_have_run: true,
            ..cause
        })
    }

    /// Settles a request so that no station can take it. False if somebody was first.
    pub fn withdraw(&self, run: &LabId, claim: &Claim) -> Result<bool> {
        self.link.store_first(subjects::claim(&run.to, run.id.as_str()), json(claim))
    }

    pub fn state(&self, run: &LabId) -> Result<RequestState> {
        let id = run.id.as_str();
        let taker = match self.claim(run)? {
            Some(Claim::Taken { station }) => Some(station),
            Some(Claim::Cancelled {}) => return Ok(RequestState::Cancelled),
            Some(Claim::Withdrawn(refusal)) => {
                return Ok(RequestState::Ended { station: run.to.clone(), ended: Ended::Refused(refusal) });
            }
            None => None,
        };
        if taker.is_none()
            && let Some(order) = self.order(run)?
        {
            return Ok(RequestState::Waiting(order));
        }
        let reporter = taker.as_deref().unwrap_or(run.reporter());
        if let Some((station, ended)) = read(self.link.last(RUNS, subjects::ended(reporter, id))?) {
            return Ok(RequestState::Ended { station, ended });
        }
        let taker = match taker {
            None => read::<Value>(self.link.last(RUNS, subjects::started(reporter, id))?).map(|(station, _)| station),
            known => known,
        };
        Ok(taker.map_or(RequestState::Unknown, |station| RequestState::Taken { station }))
    }

    /// A taker is given as a token. A claim that makes no sense still blocks the request, so it counts as a withdrawal.
    pub fn claim(&self, run: &LabId) -> Result<Option<Claim>> {
        let Some(message) = self.link.last(WORK, subjects::claim(&run.to, run.id.as_str()))? else { return Ok(None) };
        Ok(Some(match serde_json::from_slice(&message.payload) {
            Ok(Claim::Taken { .. }) if !run.is_for_any() => Claim::Taken { station: run.to.clone() },
            Ok(Claim::Taken { station }) if is_valid_name(&station) => Claim::Taken { station: token(&station) },
            Ok(claim @ (Claim::Cancelled {} | Claim::Withdrawn(_))) => claim,
            _ => Claim::Withdrawn(Code::Unavailable.because(
                "The claim on this request is unreadable. Check that the whole lab runs one release of test-envs.",
            )),
        }))
    }

    pub fn order(&self, run: &LabId) -> Result<Option<Submission>> {
        Ok(read(self.link.last(WORK, subjects::request(&run.to, run.id.as_str(), "*"))?).map(|(_, order)| order))
    }

    /// The station's answer, or nothing if it is lost.
    pub fn ask<T: DeserializeOwned>(&self, station: &str, question: &Query) -> Result<Option<Result<T>>> {
        let limit = if matches!(question, Query::Log { .. }) { LOG_TIME } else { ANSWER_TIME };
        let answer = self.link.ask(&[station], json(question), limit)?.pop().flatten();
        Ok(answer.and_then(|message| serde_json::from_slice(&message.payload).ok()))
    }

    /// For a question about code. A station that is lost, or refuses, has no answer.
    pub fn ask_each<T: DeserializeOwned>(&self, stations: &[String], question: &Query) -> Result<Vec<Option<T>>> {
        let stations: Vec<_> = stations.iter().map(String::as_str).collect();
        let answers = self.link.ask(&stations, json(question), CODE_TIME)?.into_iter();
        Ok(answers.map(|answer| serde_json::from_slice::<Result<T>>(&answer?.payload).ok()?.ok()).collect())
    }

    /// `station` is a token.
    pub fn announcement(&self, station: &str) -> Result<Option<Announcement>> {
        Ok(read(self.link.last(STATIONS, subjects::announcement(station))?).map(|(_, said)| said))
    }

    /// Every station that has been heard in the last 30 days, by name.
    pub fn announcements(&self) -> Result<Vec<Announcement>> {
        let (mut found, mut after) = (std::collections::BTreeMap::new(), 0);
        while let Some(message) = self.link.next(STATIONS, subjects::announcement("*"), after)? {
            after = message.sequence;
            let genuine =
                read(Some(message)).filter(|(station, said): &(_, Announcement)| token(&said.name) == *station);
            found.extend(genuine);
        }
        Ok(found.into_values().collect())
    }

    pub fn with_status(&self, announcements: Vec<Announcement>) -> Result<Vec<KnownStation>> {
        let tokens: Vec<_> = announcements.iter().map(|announced| token(&announced.name)).collect();
        let tokens: Vec<_> = tokens.iter().map(String::as_str).collect();
        let answers = self.link.ask(&tokens, json(&Query::Status {}), ANSWER_TIME)?;
        let statuses = answers
            .into_iter()
            .map(|answer| serde_json::from_slice::<Result<StationStatus>>(&answer?.payload).ok().and_then(Result::ok));
        Ok(announcements
            .into_iter()
            .zip(statuses)
            .map(|(announced, status)| KnownStation { announced, status })
            .collect())
    }
}

/// The station in a message's subject, and what it says. What cannot be read counts as not said.
fn read<T: DeserializeOwned>(message: Option<StreamMessage>) -> Option<(String, T)> {
    let message = message?;
    Some((message.subject.split('.').nth(2)?.to_owned(), serde_json::from_slice(&message.payload).ok()?))
}
