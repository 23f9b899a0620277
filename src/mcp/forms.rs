//! A run's question as a form in the host (elicitation), and the early return for a host that shows none.
//!
//! Before protocol 2026-07-28 the server sends the form as a request of its own. Since then the call ends with
//! `input_required`, and the host calls again with the answer. Some hosts decline without showing a form, or accept it
//! empty. Neither is an answer: the question stays open, and the agent is told of it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::{
    ClientResult, ElicitRequest, InputRequest, InputRequests, InputRequiredResult, InputResponses, JsonObject,
    ProtocolVersion, ServerRequest,
};
use rmcp::service::PeerRequestOptions;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{HostRequest, RpcResult, Server};
use crate::api::questions::OpenQuestion;
use crate::record::{ExecutionId, Via};
use crate::service::{Call, questions};

const FIELD: &str = "answer";
/// Clients give a call up after 10 rounds of `input_required`.
const MAX_ROUNDS: u32 = 8;
/// How often an open form checks that its question was not answered elsewhere.
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum FormSupport {
    None,
    ByRequest,
    ByRetry,
}

impl FormSupport {
    pub fn of(request: &HostRequest) -> Self {
        // A capability that names no mode means forms.
        let modes = request.client_capabilities().and_then(|host| host.elicitation);
        match modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()) {
            false => Self::None,
            true if request.protocol_version() >= Some(ProtocolVersion::V_2026_07_28) => Self::ByRetry,
            true => Self::ByRequest,
        }
    }
}

/// What this server has done about each question, by the question's id.
#[derive(Default)]
pub struct Forms {
    /// The agent has had a reply with it.
    pub told: HashSet<String>,
    /// A form that we sent is open in the host.
    showing: HashSet<String>,
    answered: HashSet<String>,
    pub declined: HashSet<String>,
    /// By task id: the `RUNNING` reply with which a task ended so that the agent hears of a question.
    pub early_results: HashMap<String, JsonObject>,
}

/// The `requestState` of a call that was broken off to ask. The host may change it, and gains nothing by that: it
/// only names a question, which the host is free to answer.
#[derive(Serialize, Deserialize)]
pub struct Retry {
    /// The run or campaign that the call waits for.
    pub followed: ExecutionId,
    question_id: String,
    rounds: u32,
}

impl Retry {
    pub fn read(state: &str) -> RpcResult<Self> {
        serde_json::from_str(state)
            .map_err(|_| ErrorData::invalid_params("Send `requestState` back as it came. No run was started.", None))
    }
}

/// The question at which a call stopped waiting, to be asked by `input_required`.
#[derive(Clone, Default)]
pub struct Pending {
    question: Arc<Mutex<Option<OpenQuestion>>>,
    rounds: u32,
}

impl Pending {
    /// `followed` is what the call's reply is about.
    pub fn into_result(self, followed: Option<ExecutionId>) -> Option<InputRequiredResult> {
        let open = self.question.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        let retry = Retry { followed: followed?, question_id: open.question.id.clone(), rounds: self.rounds + 1 };
        Some(InputRequiredResult::new(Some(input_requests(&open)?), Some(json!(retry).to_string())))
    }
}

impl Server {
    pub(super) fn forms(&self) -> MutexGuard<'_, Forms> {
        self.forms.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets `call` offer each question once as a form. Where that fails it returns early, unless the agent knows.
    /// `meta` goes with each form.
    pub(super) fn listen(
        &self,
        call: &mut Call,
        request: &HostRequest,
        retry: Option<&Retry>,
        meta: Option<JsonObject>,
    ) -> Pending {
        let pending = Pending { rounds: retry.map_or(0, |retry| retry.rounds), ..Pending::default() };
        let support = if pending.rounds < MAX_ROUNDS { FormSupport::of(request) } else { FormSupport::None };
        let offered = Mutex::new(HashSet::<String>::from_iter(retry.map(|retry| retry.question_id.clone())));
        let (server, request, runtime) = (self.clone(), request.clone(), tokio::runtime::Handle::current());
        let to_ask = pending.question.clone();
        call.on_questions = Some(Box::new(move |open| {
            // A reply shows one question, so the others of a campaign wait their turn.
            let Some(open) = open.first() else { return false };
            let (id, mut forms) = (&open.question.id, server.forms());
            let is_new = offered.lock().unwrap_or_else(PoisonError::into_inner).insert(id.clone());
            match support {
                // The news of an answer can take a moment to come back from a station.
                _ if forms.answered.contains(id) || forms.showing.contains(id) => false,
                FormSupport::ByRequest if is_new => {
                    forms.showing.insert(id.clone());
                    runtime.spawn(server.clone().show_form(open.clone(), request.clone(), meta.clone()));
                    false
                }
                FormSupport::ByRetry if is_new => {
                    *to_ask.lock().unwrap_or_else(PoisonError::into_inner) = Some(open.clone());
                    true
                }
                _ => forms.told.insert(id.clone()),
            }
        }));
        pending
    }

    pub(super) async fn take_retry(&self, retry: &Retry, responses: Option<InputResponses>) {
        let response = responses.and_then(|mut responses| responses.remove(&retry.question_id));
        self.take_response(retry.followed.clone(), retry.question_id.clone(), response.unwrap_or_default()).await;
    }

    /// `id` names the run that asks, or its campaign.
    pub(super) async fn take_response(&self, id: ExecutionId, question_id: String, response: Value) {
        let value =
            response["content"][FIELD].as_str().filter(|value| response["action"] == "accept" && !value.is_empty());
        let (value, asked) = (value.map(str::to_owned), question_id.clone());
        let answer =
            self.blocking(move |service| questions::answer(service, &id, Some(&asked), &value?, Via::Form).ok());
        let is_answered = matches!(answer.await, Ok(Some(_)));
        let mut forms = self.forms();
        if is_answered {
            forms.answered.insert(question_id)
        } else {
            forms.declined.insert(question_id)
        };
    }

    /// Outlives the call that opened it, since a person may need longer than a call may wait.
    async fn show_form(self, open: OpenQuestion, request: HostRequest, meta: Option<JsonObject>) {
        if let Some(response) = self.response_to(&open, &request, meta).await {
            self.take_response(open.execution_id, open.question.id.clone(), response).await;
        }
        self.forms().showing.remove(&open.question.id);
    }

    async fn response_to(&self, open: &OpenQuestion, request: &HostRequest, meta: Option<JsonObject>) -> Option<Value> {
        let mut options = PeerRequestOptions::no_options();
        options.meta = meta.map(Into::into);
        let sending = request.peer.send_cancellable_request(ServerRequest::ElicitRequest(form(open)?), options);
        let mut sent = sending.await.ok()?;
        loop {
            if let Ok(response) = tokio::time::timeout(LOOK_EVERY, &mut sent.rx).await {
                let Ok(Ok(ClientResult::ElicitResult(result))) = response else { return None };
                return Some(json!(result));
            }
            let asked = open.clone();
            if !self.blocking(move |service| questions::is_open(service, &asked)).await.unwrap_or(false) {
                self.forms().answered.insert(open.question.id.clone());
                let _ = sent.cancel(Some("The question was answered elsewhere, or is over.".into())).await;
                return None;
            }
        }
    }
}

pub fn input_requests(open: &OpenQuestion) -> Option<InputRequests> {
    Some([(open.question.id.clone(), InputRequest::Elicitation(form(open)?))].into())
}

/// The field is required and has no default, so that no host can accept the form by itself.
fn form(open: &OpenQuestion) -> Option<ElicitRequest> {
    let field = match &open.question.choices[..] {
        [] => json!({"type": "string", "title": "Answer", "minLength": 1}),
        choices => json!({"type": "string", "title": "Answer", "enum": choices}),
    };
    let params = json!({
        "mode": "form",
        "message": format!("{} asks: {}", open.asked_by, open.question.text),
        "requestedSchema": {"type": "object", "properties": {FIELD: field}, "required": [FIELD]},
    });
    serde_json::from_value(params).ok().map(ElicitRequest::new)
}
