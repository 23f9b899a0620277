//! A question that a run waits on, and the reply to its answer.

use serde::Serialize;

use crate::record::{Answer, ExecutionId, Params, Question};

/// With all that a person needs who does not know which run asks, as in a campaign.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct OpenQuestion {
    #[serde(flatten)]
    pub question: Question,
    pub execution_id: ExecutionId,
    /// Such as `CT-1 (vcc=3.0) on bench_2`.
    pub asked_by: String,
}

impl OpenQuestion {
    pub fn new(question: Question, id: &ExecutionId, target: &str, params: &Params, station: Option<&str>) -> Self {
        let conditions = if params.is_empty() { String::new() } else { format!(" ({params})") };
        let place = station.map(|station| format!(" on {station}")).unwrap_or_default();
        let asked_by = crate::text::head(&format!("{target}{conditions}{place}"), 300);
        Self { question, execution_id: id.clone(), asked_by }
    }

    pub fn in_words(&self) -> String {
        format!("{} asks: {}", self.asked_by, self.question.in_words())
    }

    /// What a person types to answer it.
    pub fn command(&self) -> String {
        format!("test-envs answer {} VALUE", self.execution_id)
    }
}

#[derive(Debug, Serialize)]
pub struct AnswerReply {
    pub execution_id: ExecutionId,
    #[serde(flatten)]
    pub answer: Answer,
}
