//! How each reply is cut to a page that a host shows whole.

mod cause;
mod plans;
mod project;
mod runs;
mod triage;

use serde::Serialize;
use serde_json::{Value, json};

use super::budget;
use crate::api;

pub trait Paged: Serialize + Sized {
    /// What fits in the budget, with a cursor to the rest. A reply that is always short stays as it is.
    fn page(self) -> Self {
        self
    }

    fn to_json(self) -> Value {
        budget::fit(json!(self.page()))
    }

    /// The run or campaign that this reply shows, if it can be a task.
    fn execution(&self) -> Option<&api::execution::Execution> {
        None
    }
}

impl Paged for api::diagnosis::DiagnosisReply {}
impl Paged for api::history::NoteReply {}
impl Paged for api::reports::PublishReply {}
