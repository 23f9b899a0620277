//! One tool call: how long it may wait, its cancellation and its progress.

use std::future::pending;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CreateTaskResult, JsonObject, Task, TaskStatus,
};
use serde_json::json;

use super::forms::Retry;
use super::progress::Steps;
use super::tools::{Effect, TOOLS, Tool, ToolReply};
use super::{HostRequest, RpcResult, Server, budget};
use crate::refusal::{Code, Result};
use crate::service::{Call, Service, questions};
use crate::text;

/// Hosts cancel a silent call after 60 s, and that would stop its run, perhaps in the middle of a flash.
const LONGEST_SILENCE: Duration = Duration::from_secs(50);
/// Kept back from `LONGEST_SILENCE`, for an operation to make its reply.
const TIME_TO_REPLY: Duration = Duration::from_secs(2);
/// A host with the tasks extension does the waiting itself, so a run becomes a task this soon.
const WAIT_BEFORE_TASK: Duration = Duration::from_secs(2);
const WAIT_SECONDS: &str = "wait_seconds";

#[derive(Debug, PartialEq)]
struct Limits {
    /// When the operation must stop waiting.
    deadline: Option<Instant>,
    /// When the host gets an answer, even if the operation has none.
    answer_by: Option<Instant>,
}

impl Limits {
    fn new(now: Instant, sends_progress: bool) -> Self {
        let answer_by = (!sends_progress).then_some(now + LONGEST_SILENCE);
        Self { deadline: answer_by.map(|moment| moment - TIME_TO_REPLY), answer_by }
    }
}

impl Server {
    pub(super) async fn call(
        &self,
        params: CallToolRequestParams,
        request: HostRequest,
    ) -> RpcResult<CallToolResponse> {
        let (tool, arguments) = (find_tool(&params.name)?, params.arguments.unwrap_or_default());
        let retry = params.request_state.as_deref().map(Retry::read).transpose()?;
        if let Some(retry) = &retry {
            self.take_retry(retry, params.input_responses).await;
        } else if params.input_responses.is_some() {
            return Err(ErrorData::invalid_params(
                "`inputResponses` needs its `requestState`. No run was started.",
                None,
            ));
        } else if tool.effect == Effect::Runs && request.client_capabilities().is_some_and(|host| host.supports_tasks())
        {
            let reply = self.start_run(tool, arguments, WAIT_BEFORE_TASK, &request).await?;
            let task = task_in(&reply).filter(|task| task.status == TaskStatus::Working);
            return Ok(match task {
                Some(task) => CallToolResponse::Task(CreateTaskResult::new(task)),
                None => result_of(reply).into(),
            });
        }
        let mut call = plain_call();
        let pending = self.listen(&mut call, &request, retry.as_ref(), None);
        // The run that this call asked for has been started already.
        let started = retry.filter(|_| tool.effect == Effect::Runs).map(|retry| retry.followed.to_string());
        let work = move |service: &Service, call: &Call| match started {
            Some(id) => questions::wait_on(service, call, id, wait_seconds(&arguments)).map(ToolReply::of),
            None => (tool.operation)(service, call, arguments),
        };
        let reply = self.attend(call, &request, work).await?;
        if let Some(form) = pending.into_result(task_in(&reply).and_then(|task| task.task_id.try_into().ok())) {
            return Ok(form.into());
        }
        self.forms().told.extend(reply.iter().flat_map(|reply| &reply.question).map(|open| open.question.id.clone()));
        Ok(result_of(reply).into())
    }

    /// Calls a tool that runs tests, and waits at most `wait` for the run, whatever `wait_seconds` says.
    pub(super) async fn start_run(
        &self,
        tool: &'static Tool,
        mut arguments: JsonObject,
        wait: Duration,
        request: &HostRequest,
    ) -> RpcResult<Result<ToolReply>> {
        if wait_seconds(&arguments).is_some_and(|seconds| seconds > wait.as_secs_f64()) {
            arguments.remove(WAIT_SECONDS);
        }
        let call = Call::new(wait, budget::LIMIT);
        self.attend(call, request, move |service, call| (tool.operation)(service, call, arguments)).await
    }

    /// Does the work of a request. Meanwhile the host either gets progress, or an answer before it gives up.
    pub(super) async fn attend<T: Send + 'static>(
        &self,
        mut call: Call,
        request: &HostRequest,
        work: impl FnOnce(&Service, &Call) -> Result<T> + Send + 'static,
    ) -> RpcResult<Result<T>> {
        let mut progress = request.meta.get_progress_token().map(|token| (token, Steps::of(&mut call)));
        let Limits { deadline, answer_by } = Limits::new(Instant::now(), progress.is_some());
        call.deadline = deadline;
        call.client = request.client_info().map(|client| client.name);
        let cancelled = call.cancelled.clone();
        let mut work = std::pin::pin!(in_time(answer_by, self.blocking(move |service| work(service, &call))));
        // The token also fires after a normal reply, so it is watched only while the work goes on.
        loop {
            let notification = async {
                let Some((token, steps)) = &mut progress else { return pending().await };
                steps.next().await.notification(token)
            };
            tokio::select! {
                reply = &mut work => return reply,
                () = request.ct.cancelled(), if !cancelled.load(Ordering::Relaxed) => cancelled.store(true, Ordering::Relaxed),
                notification = notification => drop(request.peer.notify_progress(notification).await),
            }
        }
    }
}

pub fn plain_call() -> Call {
    Call::new(Duration::from_secs(45), budget::LIMIT)
}

/// For work that cannot keep its deadline, such as a disk that hangs. The work goes on, and is not cancelled.
async fn in_time<T>(
    answer_by: Option<Instant>,
    work: impl Future<Output = RpcResult<Result<T>>>,
) -> RpcResult<Result<T>> {
    let Some(moment) = answer_by else { return work.await };
    tokio::time::timeout_at(moment.into(), work).await.unwrap_or_else(|_| {
        Ok(Err(Code::Unavailable.because(format!(
            "The call had no answer after {} s, and its work goes on. Before you call again, look at `live_runs` in \
             get_test_envs: it may have started a run.",
            LONGEST_SILENCE.as_secs()
        ))))
    })
}

pub fn wait_seconds(arguments: &JsonObject) -> Option<f64> {
    arguments.get(WAIT_SECONDS)?.as_f64()
}

pub fn find_tool(name: &str) -> RpcResult<&'static Tool> {
    TOOLS.iter().find(|tool| tool.name == name).ok_or_else(|| {
        let hint = text::did_you_mean(name, TOOLS.iter().map(|tool| tool.name));
        ErrorData::invalid_params(format!("There is no tool `{}`.{hint}", text::head(name, 100)), None)
    })
}

pub fn task_in(reply: &Result<ToolReply>) -> Option<Task> {
    reply.as_ref().ok()?.task.clone()
}

pub fn result_of(reply: Result<ToolReply>) -> CallToolResult {
    match reply {
        Ok(reply) => CallToolResult::structured(reply.json),
        Err(refusal) => CallToolResult::structured_error(budget::fit(json!({"error": refusal}))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_with_progress_may_be_silent_past_the_limit() {
        let now = Instant::now();
        assert_eq!(Limits::new(now, true), Limits { deadline: None, answer_by: None });
        let Limits { deadline, answer_by } = Limits::new(now, false);
        assert_eq!(answer_by, Some(now + Duration::from_secs(50)));
        assert!(Some(now + plain_call().default_wait) < deadline && deadline < answer_by);
    }

    #[tokio::test]
    async fn work_that_hangs_is_answered_for() {
        let refusal = in_time::<()>(Some(Instant::now()), pending()).await.unwrap().unwrap_err();
        assert_eq!(refusal.code, Code::Unavailable);
    }
}
