//! One tool call: its cancellation, its progress notifications, and the task that a long run becomes.

use std::sync::atomic::Ordering;
use std::time::Duration;

use chrono::Utc;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CreateTaskResult, DetailedTask, ProgressNotificationParam,
    Task, TaskPayload, TaskStatus,
};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::budget;
use super::tools::{Effect, TOOLS};
use super::{Answer, Request, Server};
use crate::record::fold::Progress;
use crate::record::{ExecutionId, Outcome, Status};
use crate::refusal::Result;
use crate::service::Call;
use crate::service::inspect::{self, CancelArgs, GetRunArgs};
use crate::text;

/// A host with tasks does the waiting itself, so a run becomes a task this soon.
const WAIT_BEFORE_TASK: Duration = Duration::from_secs(2);
const TASK_POLL_MS: u64 = 1000;

impl Server {
    pub(super) async fn call(&self, params: CallToolRequestParams, request: Request) -> Answer<CallToolResponse> {
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == params.name) else {
            let hint = text::did_you_mean(&params.name, TOOLS.iter().map(|tool| tool.name));
            return Err(ErrorData::invalid_params(
                format!("There is no tool `{}`.{hint}", text::head(&params.name, 100)),
                None,
            ));
        };
        let as_task =
            tool.effect == Effect::Runs && request.client_capabilities().is_some_and(|host| host.supports_tasks());
        let (token, (sender, mut updates)) = (request.meta.get_progress_token(), watch::channel(None));
        let mut call = Call::default();
        if as_task {
            call.default_wait = WAIT_BEFORE_TASK;
        }
        if token.is_some() {
            call.on_progress =
                Some(Box::new(move |id, progress| drop(sender.send(Some((id.clone(), progress.clone()))))));
        }
        let cancelled = call.cancelled.clone();
        let work = self.blocking(move |service| (tool.operation)(service, &call, params.arguments.unwrap_or_default()));
        let (mut work, mut steps) = (std::pin::pin!(work), Steps::default());
        // The token also fires after a normal reply, so it is watched only while the work goes on.
        let reply = loop {
            tokio::select! {
                reply = &mut work => break reply?,
                () = request.ct.cancelled(), if !cancelled.load(Ordering::Relaxed) => cancelled.store(true, Ordering::Relaxed),
                Ok(()) = updates.changed() => {
                    let step = updates.borrow_and_update().as_ref().and_then(|(id, progress)| steps.next(id, progress));
                    if let (Some(token), Some((done, total, message))) = (&token, step) {
                        let mut notice = ProgressNotificationParam::new(token.clone(), done as f64).with_message(message);
                        notice.total = (total > 0).then_some(total as f64);
                        let _ = request.peer.notify_progress(notice).await;
                    }
                }
            }
        };
        Ok(match reply {
            Ok(run) if as_task && run["status"] == Status::Running.as_str() => {
                CallToolResponse::Task(CreateTaskResult::new(task_of(&run)))
            }
            reply => result_of(reply).into(),
        })
    }

    /// A task's id is its run's, so a task needs no state here and outlives the server.
    pub(super) async fn task(&self, execution_id: String) -> Answer<DetailedTask> {
        let args = GetRunArgs { execution_id, wait_seconds: Some(0.0), ..GetRunArgs::default() };
        let run = self.blocking(|service| inspect::get_run(service, &Call::default(), args)).await?;
        let run = run.map_err(|refusal| ErrorData::invalid_params(refusal.message, None))?;
        let task = task_of(&run);
        let payload = if run["status"] == Status::Running.as_str() {
            TaskPayload::Working
        } else if run["outcome"] == Outcome::Cancelled.as_str() {
            TaskPayload::Cancelled
        } else {
            TaskPayload::Completed { result: rmcp::model::object(json!(result_of(Ok(run)))) }
        };
        Ok(DetailedTask::new(task, payload))
    }

    pub(super) async fn stop_task(&self, execution_id: String) -> Answer<()> {
        let stopped = self
            .blocking(|service| inspect::cancel_run(service, &Call::default(), CancelArgs { execution_id }))
            .await?;
        stopped.map(drop).map_err(|refusal| ErrorData::invalid_params(refusal.message, None))
    }
}

fn result_of(reply: Result<Value>) -> CallToolResult {
    match reply {
        Ok(reply) => CallToolResult::structured(budget::fit(reply)),
        Err(refusal) => CallToolResult::structured_error(budget::fit(json!({"error": refusal}))),
    }
}

fn task_of(run: &Value) -> Task {
    let id = run["execution_id"].as_str().unwrap_or_default();
    let created = ExecutionId::try_from(id.to_owned()).ok().and_then(|id| id.time()).unwrap_or_else(Utc::now);
    let task = Task::new(id, TaskStatus::Working, created.to_rfc3339(), Utc::now().to_rfc3339());
    let message =
        [&run["running"], &run["activity"], &run["outcome"], &run["status"]].into_iter().find_map(Value::as_str);
    task.with_poll_interval_ms(TASK_POLL_MS).with_status_message(text::head(message.unwrap_or_default(), 200))
}

/// Counts cases across the runs of one call. The protocol wants each notice to be higher than the last.
#[derive(Default)]
struct Steps {
    run: Option<ExecutionId>,
    earlier_runs: u64,
    sent: Option<u64>,
}

impl Steps {
    fn next(&mut self, id: &ExecutionId, progress: &Progress) -> Option<(u64, u64, String)> {
        if self.run.replace(id.clone()).as_ref() != Some(id) {
            self.earlier_runs = self.sent.unwrap_or(0);
        }
        let done = Some(self.earlier_runs + progress.done).filter(|done| Some(*done) > self.sent)?;
        self.sent = Some(done);
        let message = progress.running.as_ref().or(progress.activity.as_ref()).map_or("running", String::as_str);
        Some((done, self.earlier_runs + progress.total, text::head(message, 200)))
    }
}
