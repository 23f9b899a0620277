//! One request of an adapter, and the one loop in which it waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::api::questions::OpenQuestion;
use crate::record::ExecutionId;
use crate::record::fold::Progress;
use crate::refusal::{Code, Result};

pub const POLL: Duration = Duration::from_millis(25);
const MAX_WAIT_SECONDS: f64 = 86_400.0;

pub type ProgressListener = Box<dyn Fn(&ExecutionId, &Progress) + Send + Sync>;
/// Hears the open questions at every turn of a wait, and says whether the call should return now.
pub type QuestionListener = Box<dyn Fn(&[OpenQuestion]) -> bool + Send + Sync>;

/// What an adapter knows of one request.
pub struct Call {
    pub cancelled: Arc<AtomicBool>,
    pub on_progress: Option<ProgressListener>,
    pub on_questions: Option<QuestionListener>,
    /// How long to wait when `wait_seconds` is left out.
    pub default_wait: Duration,
    /// When the call must answer, whatever it waits for.
    pub deadline: Option<Instant>,
    /// How much the adapter shows at once, for what is too dear to make whole, such as a log.
    pub page_bytes: usize,
    /// The name of the MCP client.
    pub client: Option<String>,
}

/// When a call stops waiting for a verdict.
#[derive(Clone, Copy)]
pub struct WaitLimit(Option<Instant>);

impl WaitLimit {
    pub const NONE: Self = Self(None);

    pub fn is_reached(self) -> bool {
        self.0.is_some_and(|end| Instant::now() >= end)
    }
}

/// A run or a campaign that can be waited for.
pub trait Followed {
    type State;

    /// The state once nothing is left to wait for, or at once if `must_answer` is set.
    fn poll(&mut self, must_answer: bool) -> Result<Option<Self::State>>;

    fn progress(&mut self) -> Option<(ExecutionId, Progress)>;

    /// What it waits for a person to answer.
    fn questions(&mut self) -> Vec<OpenQuestion>;

    /// Asks it to stop in order, and does not wait.
    fn cancel(&mut self) -> Result<()>;

    /// Returns soon, and sooner if there is news.
    fn pause(&mut self) {
        thread::park_timeout(POLL);
    }
}

impl Call {
    pub fn new(default_wait: Duration, page_bytes: usize) -> Self {
        Self {
            cancelled: Arc::default(),
            on_progress: None,
            on_questions: None,
            default_wait,
            deadline: None,
            client: None,
            page_bytes,
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    pub fn limit(&self, wait_seconds: Option<f64>) -> Result<WaitLimit> {
        let wait = match wait_seconds {
            None => self.default_wait,
            Some(seconds) if seconds >= 0.0 => Duration::from_secs_f64(seconds.min(MAX_WAIT_SECONDS)),
            Some(_) => {
                let message = "wait_seconds cannot be negative. Use 0 to get an answer at once.";
                return Err(Code::InvalidArgument.because(message));
            }
        };
        Ok(WaitLimit(Instant::now().checked_add(wait).into_iter().chain(self.deadline).min()))
    }

    /// Once `must_cancel` says so, stops what it follows and waits for that, whatever the limit.
    pub fn wait<F: Followed>(
        &self,
        followed: &mut F,
        limit: WaitLimit,
        must_cancel: impl Fn() -> bool,
    ) -> Result<F::State> {
        let (mut told, mut is_stopping) = (None, false);
        loop {
            let mut gives_up = limit.is_reached() || self.is_cancelled();
            if let Some(listener) = self.on_questions.as_ref().filter(|_| !gives_up && !is_stopping) {
                gives_up = listener(&followed.questions());
            }
            if !is_stopping && must_cancel() {
                followed.cancel()?;
                is_stopping = true;
            }
            if let Some(state) =
                followed.poll(if is_stopping { WaitLimit(self.deadline).is_reached() } else { gives_up })?
            {
                return Ok(state);
            }
            if let Some(listener) = &self.on_progress
                && let Some(news) = followed.progress().filter(|news| told.as_ref() != Some(news))
            {
                listener(&news.0, &news.1);
                told = Some(news);
            }
            followed.pause();
        }
    }
}
