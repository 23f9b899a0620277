//! A run's questions to a person. The open one is a file in the live folder, so any process can see and answer it.
//!
//! Whoever creates the question's answer file first decides it: a person, or the supervisor when it stops waiting.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use chrono::Local;
use serde::Deserialize;

use super::channel::RequestId;
use super::live;
use super::session::Session;
use crate::files::{self, Durability};
use crate::record::event::Event;
use crate::record::{Answer, ExecutionId, GivenAnswer, Outcome, Question};
use crate::refusal::{AtPath, Code, Refusal, Result};
use crate::store::Store;
use crate::text;

const OPEN: &str = "question.json";
const MAX_TEXT_BYTES: usize = 2000;
/// How long an answer may take from the creation of its file to the supervisor.
const DELIVERY_TIME: Duration = Duration::from_secs(5);
/// How long printed lines may take to reach the log, and how many of them make an instruction.
const OUTPUT_TIME: Duration = Duration::from_millis(500);
const INSTRUCTION_LINES: usize = 3;

/// As the runner asks it.
#[derive(Deserialize)]
pub struct RunnerQuestion {
    text: String,
    choices: Vec<String>,
    timeout_seconds: f64,
    /// An `input()` without a prompt: the case has printed its instruction.
    follows_output: bool,
}

/// The question that a live run is waiting on.
pub fn open(store: &Store, id: &ExecutionId) -> Option<Question> {
    files::read_json(&live::folder(store, id).join(OPEN)).ok().filter(|_| live::is_alive(store, id))
}

/// Returns once the run has taken the answer.
pub fn answer(store: &Store, id: &ExecutionId, given: &GivenAnswer) -> Result<Answer> {
    let too_late = || {
        Code::Conflict.because(format!(
            "Run {id} no longer waits for that answer: somebody else was first, the time ran out, or the run was stopped."
        ))
    };
    let open_one = || open(store, id).filter(|question| question.id == given.question_id);
    let question = open_one().ok_or_else(too_late)?;
    let (answer, path) = (question.accept(&given.value)?, answer_file(&live::folder(store, id), &question));
    let (by, at) = (text::head(&given.by, 200), Local::now().fixed_offset());
    let answer = Answer { text: question.text, answer, by, via: given.via, at };
    let content = serde_json::to_vec(&answer).at(&path)?;
    match File::create_new(&path) {
        Err(cause) if matches!(cause.kind(), io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound) => {
            return Err(too_late());
        }
        created => created.and_then(|mut file| file.write_all(&content)).at(&path)?,
    }
    let began = Instant::now();
    while open_one().is_some() && began.elapsed() < DELIVERY_TIME {
        thread::sleep(Duration::from_millis(5));
    }
    Ok(answer)
}

fn answer_file(folder: &Path, question: &Question) -> PathBuf {
    folder.join(format!("answer-{}.json", question.id))
}

/// The supervisor's end. Threads of a test can ask at once, and a person gets one question at a time.
#[derive(Default)]
pub(super) struct Questions {
    queue: VecDeque<(RequestId, RunnerQuestion, Instant)>,
    open: Option<PendingQuestion>,
    /// The size of the log after the last question.
    settled_at: u64,
}

struct PendingQuestion {
    request: RequestId,
    question: Question,
    since: Instant,
    seconds: f64,
}

impl Questions {
    pub fn add(&mut self, request: RequestId, asked: RunnerQuestion) {
        self.queue.push_back((request, asked, Instant::now()));
    }

    /// The next request that is settled, with its answer if it got one.
    pub fn look(&mut self, session: &mut Session) -> Option<(RequestId, Option<String>)> {
        let Some(waiting) = &self.open else {
            self.queue.front().filter(|(_, asked, since)| !asked.follows_output || since.elapsed() > OUTPUT_TIME)?;
            let (request, asked, _) = self.queue.pop_front()?;
            return self.put(session, request.clone(), asked).err().map(|refusal| {
                session.problem(Outcome::EnvironmentError, refusal.message);
                (request, None)
            });
        };
        let path = answer_file(&session.journal.folder, &waiting.question);
        let (answer, overdue) = (files::read_json(&path).ok(), waiting.since.elapsed().as_secs_f64() - waiting.seconds);
        let has_expired =
            || overdue > DELIVERY_TIME.as_secs_f64() || (overdue > 0.0 && File::create_new(&path).is_ok());
        if answer.is_none() && !has_expired() {
            return None;
        } else if answer.is_none() {
            let question = text::head(&waiting.question.text, 300);
            session.record(Event::Unanswered(format!("Nobody answered within {} s: {question}", waiting.seconds)));
        }
        self.close(session, answer)
    }

    /// For a case that has ended, or a run that stops. Returns the requests that still wait.
    pub fn withdraw(&mut self, session: &mut Session) -> Vec<RequestId> {
        let path = self.open.as_ref().map(|waiting| answer_file(&session.journal.folder, &waiting.question));
        let answer = path.filter(|path| File::create_new(path).is_err()).and_then(|path| files::read_json(&path).ok());
        let open = self.close(session, answer).map(|(request, _)| request);
        open.into_iter().chain(self.queue.drain(..).map(|(request, ..)| request)).collect()
    }

    fn put(&mut self, session: &mut Session, request: RequestId, asked: RunnerQuestion) -> Result<(), Refusal> {
        session.questions_asked += 1;
        let wording = asked.follows_output.then(|| self.instruction(session)).flatten().unwrap_or(asked.text);
        let question = Question {
            id: format!("{}-{}", session.id(), session.questions_asked),
            text: text::head(&session.secrets.mask(&wording), MAX_TEXT_BYTES),
            choices: asked.choices.iter().map(|choice| session.secrets.mask(choice)).collect(),
        };
        session.print(&format!("[test-envs] Question: {}", question.in_words()));
        // Whoever sees the question also sees the case that asks it.
        session.journal.flush();
        let path = session.journal.folder.join(OPEN);
        files::replace(&path, &serde_json::to_vec(&question).at(&path)?, Durability::Derived).at(&path)?;
        session.clock.pause();
        self.open = Some(PendingQuestion { request, question, since: Instant::now(), seconds: asked.timeout_seconds });
        Ok(())
    }

    fn instruction(&self, session: &Session) -> Option<String> {
        let printed = session.log().as_ref().map(|log| {
            let start_of_case = log.marks.last().copied().unwrap_or_default();
            log.last_words_since(self.settled_at.max(start_of_case))
        })?;
        let lines: Vec<_> = printed.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        (!lines.is_empty()).then(|| lines[lines.len().saturating_sub(INSTRUCTION_LINES)..].join("\n"))
    }

    fn close(&mut self, session: &mut Session, answer: Option<Answer>) -> Option<(RequestId, Option<String>)> {
        let waiting = self.open.take()?;
        let value = answer.as_ref().map(|answer| answer.answer.clone());
        if let Some(answer) = answer {
            session.print(&format!("[test-envs] Answer from {}: {}", answer.by, answer.answer));
            session.record(Event::Answered(answer));
        }
        self.settled_at = session.log_size();
        session.journal.flush();
        let _ = files::when_unblocked(|| fs::remove_file(session.journal.folder.join(OPEN)));
        session.clock.resume();
        Some((waiting.request, value))
    }
}
