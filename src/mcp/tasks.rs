//! A run as a task. Its id is the run's, so a task outlives the server.
//! This is all that the tasks extension of protocol 2026-07-28 needs. `tasks_2025` builds the older form on it.

use chrono::Utc;
use rmcp::ErrorData;
use rmcp::model::{DetailedTask, Task, TaskPayload, TaskStatus, UpdateTaskParams};
use serde_json::json;

use super::calls::{plain_call, result_of};
use super::forms::{self, FormSupport};
use super::tools::ToolReply;
use super::{HostRequest, RpcResult, Server};
use crate::api::execution::Execution;
use crate::api::run_requests::CancelArgs;
use crate::record::{ExecutionId, Outcome, Status};
use crate::refusal::{Code, Refusal};
use crate::service::inspect;
use crate::service::{Call, Service};
use crate::text;

const POLL_MS: u64 = 1000;

impl Server {
    pub(super) async fn task(&self, id: String, request: &HostRequest) -> RpcResult<DetailedTask> {
        let (mut task, run) = self.look_up_task(id, request).await?;
        if let Some(payload) = self.payload_for_question(&task.task_id, &run, request) {
            task.status = payload.status();
            return Ok(DetailedTask::new(task, payload));
        }
        let payload = match task.status {
            TaskStatus::Working => TaskPayload::Working,
            TaskStatus::Cancelled => TaskPayload::Cancelled,
            _ => TaskPayload::Completed { result: rmcp::model::object(json!(result_of(Ok(run)))) },
        };
        Ok(DetailedTask::new(task, payload))
    }

    /// A form, if the host shows it. Or else the task ends as `RUNNING`, since only its end reaches the agent.
    fn payload_for_question(&self, id: &str, run: &ToolReply, request: &HostRequest) -> Option<TaskPayload> {
        let mut table = self.forms();
        if let Some(result) = table.early_results.get(id) {
            return Some(TaskPayload::Completed { result: result.clone() });
        }
        let open = run.question.as_ref()?;
        if FormSupport::of(request) != FormSupport::None && !table.declined.contains(&open.question.id) {
            return Some(TaskPayload::InputRequired { input_requests: forms::input_requests(open)? });
        }
        let result = rmcp::model::object(json!(rmcp::model::CallToolResult::structured(run.json.clone())));
        table.told.insert(open.question.id.clone());
        table.early_results.insert(id.to_owned(), result.clone());
        Some(TaskPayload::Completed { result })
    }

    /// A response to a question that is not open is ignored, as the protocol asks.
    pub(super) async fn answer_in_task(&self, update: UpdateTaskParams, request: &HostRequest) -> RpcResult<()> {
        let (_, run) = self.look_up_task(update.task_id.clone(), request).await?;
        let id = ExecutionId::try_from(update.task_id).map_err(error_of)?;
        for (question_id, response) in update.input_responses.into_iter().filter(|_| run.question.is_some()) {
            self.take_response(id.clone(), question_id, response).await;
        }
        Ok(())
    }

    /// The task as it is now, and its run's reply.
    pub(super) async fn look_up_task(&self, id: String, request: &HostRequest) -> RpcResult<(Task, ToolReply)> {
        let run =
            self.attend(plain_call(), request, |service, call| inspect::wait_for_run(service, call, id, Some(0.0)));
        let run = run.await?.map_err(error_of)?;
        Ok((task_of(&run), ToolReply::of(run)))
    }

    pub(super) async fn stop_task(&self, execution_id: String, request: &HostRequest) -> RpcResult<Task> {
        let stop = |service: &Service, call: &Call| inspect::cancel_run(service, call, CancelArgs { execution_id });
        self.attend(plain_call(), request, stop).await?.map(|run| task_of(&run)).map_err(error_of)
    }
}

/// Hosts give a task up on "invalid params", so a passing fault, such as a broker that is down, must not be that.
fn error_of(refusal: Refusal) -> ErrorData {
    match refusal.code {
        Code::NotFound | Code::InvalidArgument | Code::Expired => ErrorData::invalid_params(refusal.message, None),
        _ => ErrorData::internal_error(refusal.message, None),
    }
}

pub fn task_of(run: &Execution) -> Task {
    let status = match (run.status(), run.outcome()) {
        (Status::Running, _) => TaskStatus::Working,
        (_, Some(Outcome::Cancelled)) => TaskStatus::Cancelled,
        _ => TaskStatus::Completed,
    };
    let word = run.outcome().map_or(run.status().as_str(), |outcome| outcome.as_str());
    let message = run.question().map(|open| open.in_words()).or_else(|| run.activity());
    let mut message = text::head(message.as_deref().unwrap_or(word), 200);
    // A cancelled task has no result, so this is all that its host hears.
    if !run.unsafe_equipment().is_empty() {
        message += &format!(". unsafe_equipment: {}. Check the bench now.", run.unsafe_equipment().join(", "));
    }
    let created = run.id().time().unwrap_or_else(Utc::now);
    let task = Task::new(run.id().to_string(), status, created.to_rfc3339(), Utc::now().to_rfc3339());
    task.with_poll_interval_ms(POLL_MS).with_status_message(message)
}
