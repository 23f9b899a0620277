//! Tasks as protocol 2025-11-25 has them, which VS Code speaks and rmcp no longer does.
//! The host asks for a task, and fetches with `tasks/result` what the call would have returned.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::Utc;
use indexmap::IndexMap;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, CustomNotification, ErrorCode, JsonObject, Task, TaskStatus, object,
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::calls::{find_tool, result_of, task_in, wait_seconds};
use super::progress::Steps;
use super::tools::{Effect, ToolReply};
use super::{HostRequest, RpcResult, Server, budget};
use crate::refusal::{Code, Result};
use crate::service::Call;
use crate::service::inspect::wait_for_run;
use crate::text;

/// A poll costs nothing here, and a host that ignores `notifications/tasks/status` waits this long for a quick run.
const POLL_MS: u64 = 250;
/// Older tasks leave the list. Their runs are stored, so the host can still ask for them by id.
const MAX_ENDED_TASKS: usize = 100;

/// The tasks that this server's host has started or asked for.
#[derive(Default)]
pub struct TaskTable {
    tasks: Mutex<IndexMap<String, SharedState>>,
    refusals: AtomicU64,
}

type SharedState = watch::Sender<TaskState>;

struct TaskState {
    task: Task,
    is_being_cancelled: bool,
    result: Option<CallToolResult>,
}

impl TaskState {
    fn set(&mut self, status: TaskStatus, message: Option<String>) {
        if !self.task.status.is_terminal() {
            (self.task.status, self.task.status_message) = (status, message);
            self.task.last_updated_at = Utc::now().to_rfc3339();
        }
    }

    /// VS Code fetches no result of a task that is not `completed`. So a run that somebody else cancelled is
    /// `completed`, and a refusal is also the task's message.
    fn end(&mut self, reply: Result<ToolReply>) {
        let (status, message) = match &reply {
            Ok(run) => (TaskStatus::Completed, run.task.clone().and_then(|task| task.status_message)),
            Err(refusal) => (TaskStatus::Failed, Some(text::head(&refusal.message, 2000))),
        };
        self.set(if self.is_being_cancelled { TaskStatus::Cancelled } else { status }, message);
        self.result = Some(result_of(reply));
    }
}

impl TaskTable {
    fn locked(&self) -> MutexGuard<'_, IndexMap<String, SharedState>> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has(&self, id: &str) -> bool {
        self.locked().contains_key(id)
    }

    fn add(&self, task: Task) -> SharedState {
        let mut tasks = self.locked();
        let mut ended = tasks.values().enumerate().filter(|(_, state)| state.borrow().result.is_some());
        if let Some((oldest, _)) = ended.nth_back(MAX_ENDED_TASKS - 1) {
            tasks.shift_remove_index(oldest);
        }
        let id = task.task_id.clone();
        let state = TaskState { task, is_being_cancelled: false, result: None };
        tasks.entry(id).or_insert_with(|| watch::Sender::new(state)).clone()
    }

    /// A call that was refused has no run to take an id from.
    fn without_run(&self) -> Task {
        let (number, now) = (self.refusals.fetch_add(1, Ordering::Relaxed) + 1, Utc::now().to_rfc3339());
        Task::new(format!("refused-{number}"), TaskStatus::Working, now.clone(), now)
    }

    pub fn list(&self) -> Value {
        json!({"tasks": self.locked().values().map(|state| on_the_wire(&state.borrow().task)).collect::<Vec<_>>()})
    }
}

impl Server {
    pub(super) async fn create_task(
        &self,
        params: CallToolRequestParams,
        mut request: HostRequest,
    ) -> RpcResult<Value> {
        let (tool, arguments) = (find_tool(&params.name)?, params.arguments.unwrap_or_default());
        if tool.effect != Effect::Runs {
            let message = format!("{} cannot be a task. Call it without `task`.", tool.name);
            return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None));
        }
        // The progress token belongs to the task, so the start of the run goes without it.
        let (for_task, wait) = (request.clone(), wait_seconds(&arguments));
        request.meta = Default::default();
        let reply = self.start_run(tool, arguments, Duration::ZERO, &request).await?;
        let mut task = task_in(&reply).unwrap_or_else(|| self.tasks.without_run());
        let goes_on = reply.is_ok() && task.status == TaskStatus::Working && wait != Some(0.0);
        task.status = TaskStatus::Working;
        let (created, state) = (json!({"task": on_the_wire(&task)}), self.tasks.add(task));
        if goes_on {
            tokio::spawn(self.clone().follow(state, wait, for_task));
        } else {
            state.send_modify(|state| state.end(reply));
        }
        Ok(created)
    }

    pub(super) async fn task_status(&self, id: String, request: HostRequest) -> RpcResult<Value> {
        Ok(on_the_wire(&self.state_of(id, request).await?.borrow().task))
    }

    /// Giving this request up leaves the task alone.
    pub(super) async fn task_result(&self, id: String, request: HostRequest) -> RpcResult<Value> {
        let (meta, given_up) = (related_task(&id), request.ct.clone());
        let mut state = self.state_of(id, request).await?.subscribe();
        let ended = given_up.run_until_cancelled(state.wait_for(|state| state.result.is_some())).await;
        let result = ended.and_then(|state| state.ok()?.result.clone());
        let mut result = result.ok_or_else(|| ErrorData::internal_error("The request was cancelled.", None))?;
        (result.meta, result.result_type) = (Some(meta.into()), None);
        Ok(json!(result))
    }

    pub(super) async fn cancel_task_2025(&self, id: String, request: HostRequest) -> RpcResult<Value> {
        let state = self.state_of(id.clone(), request.clone()).await?;
        if state.borrow().task.status.is_terminal() {
            return Err(ErrorData::invalid_params(format!("Task {id} has already ended."), None));
        }
        state.send_modify(|state| state.is_being_cancelled = true);
        let stopped = self.stop_task(id, &request).await;
        state.send_modify(|state| match &stopped {
            Ok(task) => state.set(TaskStatus::Cancelled, task.status_message.clone()),
            Err(_) => state.is_being_cancelled = false,
        });
        stopped.map(|_| on_the_wire(&state.borrow().task))
    }

    /// A task that is not in the table may be one of an earlier server.
    async fn state_of(&self, id: String, mut request: HostRequest) -> RpcResult<SharedState> {
        if let Some(state) = self.tasks.locked().get(&id) {
            return Ok(state.clone());
        }
        request.meta = Default::default();
        let (task, run) = self.look_up_task(id, &request).await?;
        let goes_on = task.status == TaskStatus::Working;
        let state = self.tasks.add(task);
        if goes_on {
            tokio::spawn(self.clone().follow(state.clone(), None, request));
        } else {
            state.send_modify(|state| state.end(Ok(run)));
        }
        Ok(state)
    }

    /// Waits for the task's run, to its end unless the call gave `wait_seconds`.
    async fn follow(self, state: SharedState, wait_seconds: Option<f64>, request: HostRequest) {
        let id = state.borrow().task.task_id.clone();
        let (meta, token) = (related_task(&id), request.meta.get_progress_token());
        let mut call = Call::new(Duration::MAX, budget::LIMIT);
        let mut steps = Steps::of(&mut call);
        self.listen(&mut call, &request, None, Some(meta.clone()));
        let (listener, asking) = (call.on_questions.take(), state.clone());
        call.on_questions = Some(Box::new(move |open| {
            let status = if open.is_empty() { TaskStatus::Working } else { TaskStatus::InputRequired };
            if asking.borrow().task.status != status {
                let message = open.first().map(|open| text::head(&open.in_words(), 200));
                asking.send_modify(|state| state.set(status, message));
            }
            listener.as_ref().is_some_and(|listener| listener(open))
        }));
        let mut work = std::pin::pin!(self.blocking(move |service| wait_for_run(service, &call, id, wait_seconds)));
        let reply = loop {
            let step = tokio::select! {
                reply = &mut work => break reply,
                step = steps.next() => step,
            };
            if state.borrow().task.status == TaskStatus::Working {
                state.send_modify(|state| state.set(TaskStatus::Working, Some(step.message.clone())));
            }
            if let Some(token) = token.as_ref().filter(|_| !state.borrow().task.status.is_terminal()) {
                let mut notification = step.notification(token);
                notification.meta = Some(meta.clone().into());
                let _ = request.peer.notify_progress(notification).await;
            }
        };
        let reply = reply.unwrap_or_else(|bug| Err(Code::Unavailable.because(bug.message)));
        state.send_modify(|state| state.end(reply.map(ToolReply::of)));
        let ended = CustomNotification::new("notifications/tasks/status", Some(on_the_wire(&state.borrow().task)));
        let _ = request.peer.send_notification(ended.into()).await;
    }
}

fn related_task(id: &str) -> JsonObject {
    object(json!({"io.modelcontextprotocol/related-task": {"taskId": id}}))
}

fn on_the_wire(task: &Task) -> Value {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Task2025<'a> {
        task_id: &'a str,
        status: TaskStatus,
        #[serde(skip_serializing_if = "Option::is_none")]
        status_message: Option<&'a str>,
        created_at: &'a str,
        last_updated_at: &'a str,
        /// Always null: a host gives a task up when this time has passed.
        ttl: (),
        poll_interval: u64,
    }
    json!(Task2025 {
        task_id: &task.task_id,
        status: task.status,
        status_message: task.status_message.as_deref(),
        created_at: &task.created_at,
        last_updated_at: &task.last_updated_at,
        ttl: (),
        poll_interval: POLL_MS,
    })
}
