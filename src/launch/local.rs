//! Follows a run on this machine, through its supervisor if we started it, or else through its live folder.

use std::thread;
use std::time::Duration;

use chrono::Local;

use super::{Followed, POLL, RunState};
use crate::api::questions::OpenQuestion;
use crate::api::runs::{Count, RunningReply, ShownFailure, SoFar};
use crate::record::advice::NextStep;
use crate::record::fold::{self, Fold, Progress};
use crate::record::{Answer, ExecutionId, GivenAnswer, Kind, Outcome, ReportPaths, RunRecord, Status, Summary};
use crate::refusal::{Code, Result};
use crate::run::live::{self, Follower};
use crate::run::{Handle, questions};
use crate::store::Store;
use crate::store::index::{Index, RunFilter};

pub struct LocalRun {
    pub id: ExecutionId,
    store: Store,
    own: Option<Handle>,
    /// What our supervisor said during a pause.
    ending: Option<Result<RunRecord>>,
    follower: Option<Follower>,
}

impl LocalRun {
    pub fn new(store: Store, id: ExecutionId, own: Option<Handle>) -> Self {
        Self { id, store, own, ending: None, follower: None }
    }

    pub fn answer(&self, given: &GivenAnswer) -> Result<Answer> {
        questions::answer(&self.store, &self.id, given)
    }

    fn ending(&mut self) -> Option<Result<RunRecord>> {
        match &self.own {
            Some(own) => self.ending.take().or_else(|| own.wait(Duration::ZERO)),
            None if live::is_alive(&self.store, &self.id) => None,
            None => {
                let unstored = live::await_result(&self.store, &self.id).map(|cause| Code::StorageError.because(cause));
                Some(self.store.find(&self.id).map_err(|missing| unstored.unwrap_or(missing)))
            }
        }
    }

    fn catch_up(&mut self) {
        match &mut self.follower {
            Some(follower) => follower.catch_up(),
            None => self.follower = Follower::open(&self.store, &self.id),
        }
    }
}

impl Followed for LocalRun {
    type State = RunState;

    fn poll(&mut self, must_answer: bool) -> Result<Option<RunState>> {
        loop {
            if let Some(ending) = self.ending() {
                return Ok(Some(RunState::Ended(ending?.into())));
            } else if !must_answer {
                return Ok(None);
            }
            self.catch_up();
            if let Some(follower) = &self.follower {
                return Ok(Some(RunState::Going(running_reply(&self.store, &follower.fold).into())));
            }
            // Its journal has just made way for the result.
            self.pause();
        }
    }

    fn progress(&mut self) -> Option<(ExecutionId, Progress)> {
        self.catch_up();
        Some((self.id.clone(), self.follower.as_ref()?.fold.progress()))
    }

    fn questions(&mut self) -> Vec<OpenQuestion> {
        Vec::from_iter(open_question(&self.store, &self.id))
    }

    fn cancel(&mut self) -> Result<()> {
        live::cancel(&self.store, &self.id)
    }

    fn pause(&mut self) {
        match &self.own {
            Some(own) => self.ending = own.wait(POLL),
            None => thread::sleep(POLL),
        }
    }
}

pub fn running_reply(store: &Store, fold: &Fold) -> RunningReply {
    let (header, Progress { done, total, running, case_progress, activity }) = (&fold.header, fold.progress());
    let elapsed = fold.started_at.map(|start| (Local::now().fixed_offset() - start).num_milliseconds() as f64 / 1000.0);
    let log = store.relative(&store.files(&header.target, &header.execution_id).log);
    let question = questions::open(store, &header.execution_id);
    RunningReply {
        execution_id: header.execution_id.clone(),
        test_type: Some(header.target.test_type),
        test_id: Some(header.target.name.clone()),
        fixture_mode: Some(header.fixture_mode),
        params: header.about.params.clone(),
        kind: Some(header.kind),
        status: Status::Running,
        outcome: if elapsed.is_some() { Outcome::Running } else { Outcome::Queued },
        so_far: Some(SoFar {
            duration_seconds: elapsed.unwrap_or_default(),
            usual_seconds: usual_seconds(store, fold),
            summary: Summary::of(fold.cases()),
            progress: Count { done, total },
            running,
            case_progress,
            failures: fold
                .cases()
                .filter_map(fold::failure_of)
                .map(|failure| ShownFailure { failure, note: None })
                .collect(),
        }),
        activity,
        station: None,
        station_state: None,
        warnings: Vec::new(),
        next: if question.is_some() { NextStep::AskPerson(header.execution_id.clone()) } else { NextStep::Wait }.into(),
        question,
        reports: Some(ReportPaths { log: Some(log), ..ReportPaths::default() }),
        not_cancelled: None,
    }
}

fn usual_seconds(store: &Store, fold: &Fold) -> Option<f64> {
    let header = &fold.header;
    let filter = RunFilter {
        mode: Some(header.fixture_mode),
        params: Some(&header.about.params),
        whole: true,
        without_imports: true,
        ..RunFilter::default()
    };
    Index::new(store).usual_seconds(&header.target, &filter).filter(|_| header.kind == Kind::Full)
}

pub fn open_question(store: &Store, id: &ExecutionId) -> Option<OpenQuestion> {
    let (question, header) = (questions::open(store, id)?, live::header(store, id)?);
    Some(OpenQuestion::new(question, id, &header.target.name, &header.about.params, None))
}
