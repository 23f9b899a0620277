//! From a failed run to the lines that cause it, and the proof that a fix holds. Both are campaigns of trials.

mod controls;
mod experiment;
mod find;
mod globals;
mod guilty;
mod hunks;
mod last_passes;
mod locate;
mod outline;
mod search;
mod series;
mod spectrum;
mod suspects;
mod symptom;
mod verify;

use std::io;

use self::experiment::Experiment;
use self::series::TrialSeries;
use self::symptom::Symptom;
use crate::api::campaigns::Findings;
use crate::api::cause::{CauseFindings, Conclusion, Inquiry};
use crate::campaign::script::Script;
use crate::git::{Commit, Repository};
use crate::launch::{Admitted, Trials};
use crate::record::{Initiator, Kind, Mode, Outcome, RunRecord};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::Registry;
use crate::run_plan::{RunOptions, RunRequest, Secrets};
use crate::scratch::Subject;
use crate::{gate, text};

/// Fewer runs than these cannot end in `found` or `fixed`.
const FEWEST_TO_FIND: u32 = 6;
const FEWEST_TO_PROVE: u32 = 10;

/// A failed run, and how its trials are to be made.
pub struct CauseRequest {
    pub registry: Registry,
    pub failed: RunRecord,
    pub mode: Mode,
    pub station: Option<String>,
    pub max_runs: u32,
    pub initiator: Initiator,
}

/// One state of the code.
#[derive(Debug, Clone)]
struct Version {
    subject: Subject,
    /// As a sentence names it.
    label: String,
    commit: Option<Commit>,
}

/// Why an inquiry ends early.
enum EarlyEnd {
    OutOfRuns,
    Obstacle(String),
}

impl From<Refusal> for EarlyEnd {
    fn from(refusal: Refusal) -> Self {
        Self::Obstacle(refusal.message)
    }
}

impl From<io::Error> for EarlyEnd {
    fn from(cause: io::Error) -> Self {
        Self::Obstacle(format!("Git failed: {cause}."))
    }
}

impl Version {
    fn named(label: impl Into<String>, subject: Subject) -> Self {
        Self { subject, label: label.into(), commit: None }
    }

    fn of_hash(hash: &str) -> Self {
        Self::named(format!("commit {hash:.12}"), Subject::of_commit(hash))
    }

    fn of_commit(commit: Commit) -> Self {
        let version = Self::of_hash(&commit.hash);
        Self { commit: Some(commit), ..version }
    }
}

impl CauseRequest {
    /// `good` is a revision, as the caller wrote it.
    pub fn find_cause(self, good: Option<&str>) -> Result<Script> {
        let mut inquiry = self.inquiry();
        if good.is_none() && self.station.is_none() && Repository::of(&self.registry.store(), &[]).is_none() {
            // Without git there is no other code than today's, and that can run where it is.
            let request = RunRequest { kind: Kind::Trial, ..suspects::request(&self) };
            let run = Admitted::new(&self.registry, request, None, self.initiator.clone())?;
            return Ok(self.script(inquiry, Findings::Cause, move |mut series| {
                let ending = suspects::search(&mut series, &run, None);
                find::conclude(series, ending);
            }));
        }
        let trials = self.trials()?;
        let bad = self.failing_code(&trials, &mut inquiry)?;
        let passes = match good {
            Some(revision) => vec![Version::of_hash(&commit_named(&trials, revision)?)],
            None => last_passes::before(&self, &trials, &mut inquiry.warnings),
        };
        self.check_gate(if passes.is_empty() { 1 } else { FEWEST_TO_FIND })?;
        Ok(self.script(inquiry, Findings::Cause, move |series: TrialSeries<CauseFindings>| {
            find::run(Experiment::new(series, &trials), &passes, bad);
        }))
    }

    pub fn verify_fix(self) -> Result<Script> {
        let (mut inquiry, trials) = (self.inquiry(), self.trials()?);
        let old = self.failing_code(&trials, &mut inquiry)?;
        self.check_gate(FEWEST_TO_PROVE)?;
        Ok(self.script(inquiry, Findings::Fix, move |series| verify::run(Experiment::new(series, &trials), &old)))
    }

    /// A run like the failed one.
    pub fn request(&self) -> RunRequest {
        let failed = &self.failed;
        // Its caller may have shortened the limit, and then each trial that hangs would wait for the registry's.
        let timeout_seconds =
            (failed.outcome == Outcome::Timeout).then(|| failed.duration_seconds.ceil().max(1.0) as u64);
        let options = RunOptions { timeout_seconds, markdown: false, ..RunOptions::default() };
        let whole = RunRequest::full(&failed.test_id, Some(failed.test_type), Some(self.mode), options);
        RunRequest { params: failed.about.params.clone(), only: Symptom::cases_run_by(failed), ..whole }
    }

    fn trials(&self) -> Result<Trials> {
        let (target, station) = (self.failed.target(), self.station.as_deref());
        let trials = Trials::new(&self.registry, &target, self.mode, station, self.initiator.clone())?;
        // What would refuse every trial, such as a target that is gone, refuses the call.
        trials.admit(trials.today(), self.request(), Vec::new())?;
        Ok(trials)
    }

    /// A station has its own gate.
    fn check_gate(&self, runs: u32) -> Result<()> {
        let (target, params) = (self.failed.target(), &self.failed.about.params);
        let check = || gate::check(&self.registry, &target, self.mode, runs.min(self.max_runs), params);
        if self.station.is_some() { Ok(()) } else { check() }
    }

    fn inquiry<Found: Default>(&self) -> Inquiry<Found> {
        Inquiry {
            test_id: self.failed.test_id.clone(),
            fixture_mode: self.mode,
            failed_run: self.failed.execution_id.clone(),
            found: Found::default(),
            message: None,
            trials_left: None,
            left_on_board: None,
            warnings: Vec::new(),
        }
    }

    fn failing_code<Found>(&self, trials: &Trials, inquiry: &mut Inquiry<Found>) -> Result<Version> {
        let id = &self.failed.execution_id;
        let (subject, is_exact) = trials.subject_of(&self.failed.git).ok_or_else(|| {
            Code::NotFound.because(format!(
                "This repository does not have the code that run {id} tested. Fetch its commit, or run {} again and \
                 use that run.",
                self.failed.test_id
            ))
        })?;
        let lost = format!("Git does not have all uncommitted edits of run {id}, so its trials lack some of them.");
        inquiry.warnings.extend((!is_exact).then_some(lost));
        Ok(Version::named("the failing code", subject))
    }

    fn script<Found: Conclusion + Clone + Send + 'static>(
        self,
        inquiry: Inquiry<Found>,
        as_findings: fn(Box<Inquiry<Found>>) -> Findings,
        code: impl FnOnce(TrialSeries<Found>) + Send + 'static,
    ) -> Script {
        Script::new(as_findings(inquiry.clone().into()), move |link| {
            code(TrialSeries::new(self, link, inquiry, as_findings))
        })
    }

    fn secrets(&self) -> Secrets {
        Secrets::of_registry_by_line(&self.registry)
    }
}

fn commit_named(trials: &Trials, revision: &str) -> Result<String> {
    trials.objects().repository().commit(revision.trim()).ok_or_else(|| {
        Code::InvalidArgument.because(format!(
            "`{}` is not a commit of this repository. Give a hash, a tag or a branch as `good`, or leave it out.",
            text::head(revision, 200)
        ))
    })
}
