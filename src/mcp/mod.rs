//! The MCP adapter, over stdio.

pub mod budget;
mod calls;
mod forms;
mod lines;
pub mod paging;
mod progress;
mod resources;
mod router;
mod schema;
mod stdio;
mod tasks;
mod tasks_2025;
mod tools;

use std::io;
use std::sync::{Arc, Mutex};

use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use self::router::Router;
use self::stdio::Stdio;
use self::tasks_2025::TaskTable;
use self::tools::{Effect, TOOLS};
use crate::service::Service;

const INSTRUCTIONS: &str = "Runs this project's allowlisted tests; no shell is needed. Start with get_test_list_all. \
    Only status PASS is a pass, and `next` in a reply says what to do. On RUNNING call get_run. \
    Only a person can allow hardware (hil) runs.";

/// Returns when the host closes stdin.
pub fn serve(service: Service) -> io::Result<()> {
    let service = Arc::new(service);
    service.launcher.make_equipment_safe(service.registry_path());
    let recovering = service.clone();
    std::thread::spawn(move || recovering.registry().is_ok());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let (server, stdio) = (
        Server { service: service.clone(), tasks: Arc::default(), forms: Arc::default() },
        Stdio::open(service.clone())?,
    );
    let served = runtime.block_on(async {
        let running = Router(server).serve(stdio).await.map_err(io::Error::other)?;
        running.waiting().await.map(drop).map_err(io::Error::other)
    });
    // Calls that still wait for a run must not keep the process: their supervisors finish alone.
    runtime.shutdown_background();
    service.launcher.await_take_overs();
    served
}

#[derive(Clone)]
struct Server {
    service: Arc<Service>,
    tasks: Arc<TaskTable>,
    forms: Arc<Mutex<forms::Forms>>,
}

type RpcResult<T> = Result<T, ErrorData>;
type HostRequest = RequestContext<RoleServer>;
type ListParams = Option<PaginatedRequestParams>;

impl Server {
    async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Service) -> T + Send + 'static) -> RpcResult<T> {
        let service = self.service.clone();
        let done = tokio::task::spawn_blocking(move || work(&service)).await;
        done.map_err(|cause| ErrorData::internal_error(cause.to_string(), None))
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let capabilities =
            ServerCapabilities::builder().enable_prompts().enable_resources().enable_tools().enable_tasks();
        ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new("test-envs", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(&self, _: ListParams, _: HostRequest) -> RpcResult<ListToolsResult> {
        let tools = TOOLS.iter().map(|tool| {
            let listed = Tool::new(tool.name, tool.description, (tool.schema)());
            if tool.effect == Effect::Reads { listed.annotate(ToolAnnotations::new().read_only(true)) } else { listed }
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(&self, call: CallToolRequestParams, request: HostRequest) -> RpcResult<CallToolResponse> {
        self.call(call, request).await
    }

    async fn get_task(&self, task: GetTaskParams, request: HostRequest) -> RpcResult<GetTaskResult> {
        self.task(task.task_id, &request).await.map(GetTaskResult::new)
    }

    async fn update_task(&self, update: UpdateTaskParams, request: HostRequest) -> RpcResult<()> {
        self.answer_in_task(update, &request).await
    }

    async fn cancel_task(&self, task: CancelTaskParams, request: HostRequest) -> RpcResult<()> {
        self.stop_task(task.task_id, &request).await.map(drop)
    }

    async fn list_resources(&self, _: ListParams, _: HostRequest) -> RpcResult<ListResourcesResult> {
        self.blocking(resources::list).await.map(ListResourcesResult::with_all_items)
    }

    async fn list_resource_templates(&self, _: ListParams, _: HostRequest) -> RpcResult<ListResourceTemplatesResult> {
        Ok(ListResourceTemplatesResult::with_all_items(resources::templates()))
    }

    async fn read_resource(
        &self,
        resource: ReadResourceRequestParams,
        _: HostRequest,
    ) -> RpcResult<ReadResourceResponse> {
        let contents = self.blocking(move |service| resources::read(service, &resource.uri)).await?;
        let contents = contents.map_err(|refusal| ErrorData::resource_not_found(refusal.message, None))?;
        Ok(ReadResourceResult::new(vec![contents]).into())
    }

    async fn list_prompts(&self, _: ListParams, _: HostRequest) -> RpcResult<ListPromptsResult> {
        Ok(ListPromptsResult::with_all_items(vec![resources::triage_prompt()]))
    }

    async fn get_prompt(&self, prompt: GetPromptRequestParams, _: HostRequest) -> RpcResult<GetPromptResponse> {
        if prompt.name != resources::TRIAGE {
            return Err(ErrorData::invalid_params("The only prompt is `triage`.", None));
        }
        let target = prompt.arguments.as_ref().and_then(|arguments| arguments.get("test_id")?.as_str());
        Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, resources::triage_text(target))]).into())
    }
}
