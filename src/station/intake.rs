//! The requests that a station could take, and the claim that takes one.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use async_nats::jetstream::message::StreamMessage;
use indexmap::IndexMap;

use super::incoming::Incoming;
use crate::equipment::{self, State};
use crate::lab::link::{Link, json};
use crate::lab::messages::{self, Claim, ReportOptions, Submission};
use crate::lab::subjects::{self, ANY, LabId, WORK};
use crate::record::{ExecutionId, Initiator, Kind, PandocFormat, RequestedBy, Requester};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::registry::broker::MAX_QUEUE_SECONDS;
use crate::run_plan::{RunOptions, RunPlan, RunRequest};
use crate::text;

/// A claim that took longer, as across a PC's sleep, starts nothing.
const CLAIM_TIME: Duration = Duration::from_secs(30);

/// Belongs to one link: a new link reads the broker afresh.
#[derive(Default)]
pub struct Intake {
    /// The last sequence number read, of own requests and of those for any.
    read: [u64; 2],
    waiting: IndexMap<ExecutionId, Waiting>,
    /// The last claim was lost to somebody else.
    pub was_beaten: bool,
}

struct Waiting {
    run: LabId,
    caller: String,
    client: Option<String>,
    request: Result<RunRequest>,
    code: Incoming,
    queue_seconds: u64,
    stored: StreamMessage,
    seen: Instant,
    was_considered: bool,
}

/// A request that is now this station's alone, to run or to refuse.
pub struct Taken {
    pub id: ExecutionId,
    pub reports: ReportOptions,
    pub plan: Result<RunPlan>,
    /// To be kept until the run has ended.
    pub code: Incoming,
}

impl Intake {
    pub fn read_new(&mut self, link: &Link, is_known: impl Fn(&ExecutionId) -> bool) -> Result<()> {
        for (to, read) in [&*link.access.member.token(), ANY].into_iter().zip(&mut self.read) {
            while let Some(message) = link.next(WORK, subjects::request(to, "*", "*"), *read)? {
                *read = message.sequence;
                if let Some(waiting) = Waiting::of(message).filter(|one| one.run.to == to && !is_known(&one.run.id)) {
                    self.waiting.entry(waiting.run.id.clone()).or_insert(waiting);
                }
            }
        }
        self.waiting.sort_by_cached_key(|_, waiting| waiting.stored.sequence);
        Ok(())
    }

    pub fn forget(&mut self, id: &ExecutionId) {
        self.waiting.shift_remove(id);
    }

    /// Claims the oldest request that can start now, or that names this station and has to be refused.
    ///
    /// It sends one claim at most, so that news of the others' claims is heard before the next.
    /// `wake` is called when the code of a request has arrived.
    pub fn take(
        &mut self,
        link: &Arc<Link>,
        is_free: bool,
        load: impl Fn() -> Result<Registry>,
        wake: impl Fn() + Clone + Send + 'static,
    ) -> Result<Option<Taken>> {
        self.waiting.retain(|_, waiting| waiting.seen.elapsed().as_secs() <= waiting.queue_seconds);
        let registry = std::cell::LazyCell::new(load);
        let mut ids: Vec<_> = self.waiting.keys().cloned().collect();
        if std::mem::take(&mut self.was_beaten) {
            // Several stations are free. If all went for the next oldest, one would start at a time.
            let start = subjects::random() as usize % ids.len().max(1);
            ids.rotate_left(start);
        }
        for id in ids {
            let waiting = &mut self.waiting[&id];
            let (is_named, was_considered) =
                (!waiting.run.is_for_any(), std::mem::replace(&mut waiting.was_considered, true));
            if !is_free && (was_considered || !is_named) {
                continue;
            }
            let plan = registry.as_ref().map_err(Clone::clone).and_then(|registry| {
                let plan = waiting.plan(registry)?;
                waiting.was_considered = waiting.code.is_ready(link, registry, wake.clone())?;
                let can_start = waiting.was_considered && is_free && has_equipment(registry, &plan, is_named);
                Ok(can_start.then(|| waiting.code.apply(registry, plan)))
            });
            // It keeps its place while its code is on the way.
            if is_free && !waiting.was_considered {
                return Ok(None);
            }
            let Some(plan) = plan.transpose().filter(|plan| plan.is_ok() || is_named) else { continue };
            let taken = self.waiting.shift_remove(&id).map(|one| one.claim(link, plan)).transpose()?.flatten();
            self.was_beaten = taken.is_none();
            return Ok(taken);
        }
        Ok(None)
    }
}

/// One who names the station gets a run even on unsafe equipment: it tries `safe_state`, and says what is wrong.
fn has_equipment(registry: &Registry, plan: &RunPlan, is_named: bool) -> bool {
    let is_needed = |name: &String| plan.instruments.iter().any(|instrument| instrument.name == *name);
    plan.instruments.is_empty()
        || equipment::states(Some(registry))
            .iter()
            .filter(|one| is_needed(&one.name))
            .all(|one| one.state == State::Free || (one.state == State::Unsafe && is_named))
}

impl Waiting {
    fn of(mut stored: StreamMessage) -> Option<Self> {
        let (_, run) = subjects::station_and_run(&stored.subject)?;
        let caller = stored.subject.rsplit('.').next()?.to_owned();
        let order: Submission = serde_json::from_slice(&std::mem::take(&mut stored.payload)).ok()?;
        let request = order.read().map_err(|cause| {
            Code::InvalidArgument.because(format!(
                "This station, with test-envs {}, cannot read the request: {}. Use the same release on both.",
                env!("CARGO_PKG_VERSION"),
                text::head(&cause.to_string(), 200)
            ))
        });
        let queue_seconds = order.queue_seconds.min(MAX_QUEUE_SECONDS);
        Some(Self {
            code: Incoming::new(run.clone(), caller.clone(), order.code.map(|code| *code)),
            run,
            caller,
            client: order.client,
            request,
            queue_seconds,
            stored,
            seen: Instant::now(),
            was_considered: false,
        })
    }

    fn plan(&self, registry: &Registry) -> Result<RunPlan> {
        let mut request = self.request.clone()?;
        // A part of a target must not pass for the whole.
        let fits_its_kind = match request.kind {
            Kind::Full => request.only.is_none() && request.rounds == 1,
            Kind::Rerun => request.only.is_some() && request.rounds == 1,
            Kind::FlakyCheck => true,
            Kind::Trial => self.code.brings_a_tree(),
            Kind::Import => false,
        };
        if !fits_its_kind {
            return Err(Code::InvalidArgument.because("That is not a full run, a rerun, a flaky check or a trial."));
        }
        // The caller writes its own, so a station needs no Pandoc.
        request.options.pandoc = PandocFormat::None;
        let by = RequestedBy::new(&self.caller, self.client.as_deref());
        RunPlan::new(registry, request, Initiator { via: Requester::Lab, by })
    }

    /// Nothing if another was first. After an error the claim may stand, but no run starts on it.
    fn claim(self, link: &Link, plan: Result<RunPlan>) -> Result<Option<Taken>> {
        let (subject, began) = (subjects::claim(&self.run.to, self.run.id.as_str()), SystemTime::now());
        if !link.store_first(subject.clone(), json(&Claim::Taken { station: link.access.member.name.clone() }))? {
            return Ok(None);
        }
        // Both times are the broker's.
        let waited = link.last(WORK, subject)?.map(|claim| (claim.time - self.stored.time).as_seconds_f64());
        let is_in_time = waited.is_some_and(|seconds| seconds <= self.queue_seconds as f64)
            && began.elapsed().unwrap_or_default() < CLAIM_TIME;
        let options = self.request.map_or_else(|_| RunOptions::default(), |request| request.options);
        Ok(Some(Taken {
            id: self.run.id,
            code: self.code,
            reports: ReportOptions { caller: self.caller, markdown: options.markdown, pandoc: options.pandoc },
            plan: if is_in_time { plan } else { Err(messages::expired(self.queue_seconds)) },
        }))
    }
}
