//! Answers to a run's questions. The terminal, the command and a host's form all come here, and no tool does.

use super::{Call, Service, inspect};
use crate::api::execution::Execution;
use crate::api::questions::{AnswerReply, OpenQuestion};
use crate::api::run_requests::CancelArgs;
use crate::campaign::CampaignHandle;
use crate::host;
use crate::launch::{self, Followed, RunHandle};
use crate::record::{ExecutionId, GivenAnswer, Via};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::run::live;

/// `id` names a run or a campaign. Without `question_id`, the answer is for the one question that is open.
pub fn answer(
    service: &Service,
    id: &ExecutionId,
    question_id: Option<&str>,
    value: &str,
    via: Via,
) -> Result<AnswerReply> {
    let registry = service.registry_or_stand_in()?;
    let mut open = open_questions(&registry, id)?;
    open.retain(|one| question_id.is_none_or(|wanted| wanted == one.question.id));
    let OpenQuestion { question, execution_id, .. } = match &open[..] {
        [one] => one.clone(),
        [] => {
            let which = if question_id.is_some() { "that question" } else { "a question" };
            let message = format!("{id} is not waiting on {which}. `test-envs show {id}` shows how it stands.");
            return Err(Code::NotFound.because(message));
        }
        several => {
            let lines: String =
                several.iter().map(|one| format!("\n{}  ({})", one.command(), one.in_words())).collect();
            return Err(Code::InvalidArgument.because(format!("Several runs of {id} are asking. Name one:{lines}")));
        }
    };
    let given = GivenAnswer { question_id: question.id, value: value.to_owned(), by: host::account(), via };
    let answer = RunHandle::open(&registry, &execution_id).answer(given)?;
    Ok(AnswerReply { execution_id, answer })
}

/// Those of all runs in this checkout.
pub fn open_here(registry: &Registry) -> Vec<OpenQuestion> {
    let store = registry.store();
    live::ids(&store).iter().filter_map(|id| launch::open_question(&store, id)).collect()
}

/// A fault in finding out, such as a broker that is down, does not close a question.
pub fn is_open(service: &Service, question: &OpenQuestion) -> bool {
    let open = service.registry_or_stand_in().and_then(|registry| open_questions(&registry, &question.execution_id));
    open.map_or_else(
        |refusal| refusal.code != Code::NotFound,
        |open| open.iter().any(|one| one.question == question.question),
    )
}

/// For a call that started a run and was broken off to ask: it waits on, and giving it up still cancels the run.
pub fn wait_on(service: &Service, call: &Call, execution_id: String, wait_seconds: Option<f64>) -> Result<Execution> {
    let reply = inspect::wait_for_run(service, call, execution_id.clone(), wait_seconds)?;
    if service.must_cancel(call) { inspect::cancel_run(service, call, CancelArgs { execution_id }) } else { Ok(reply) }
}

fn open_questions(registry: &Registry, id: &ExecutionId) -> Result<Vec<OpenQuestion>> {
    fn now(mut followed: impl Followed) -> Result<Vec<OpenQuestion>> {
        followed.poll(true).map(|_| followed.questions())
    }
    CampaignHandle::open(registry, id)?.map_or_else(|| now(RunHandle::open(registry, id)), now)
}
