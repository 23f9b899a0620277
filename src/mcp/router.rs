//! Stands before rmcp's own dispatch, and takes the requests that it would answer wrongly:
//! those about the tasks of protocol 2025-11-25, and known methods with bad parameters.

use rmcp::model::{
    ClientNotification, ClientRequest, CustomRequest, CustomResult, ListToolsResult, ProtocolVersion, ServerConfig,
    ServerResult, Tool,
};
use rmcp::service::{NotificationContext, Service};
use rmcp::{ErrorData, RoleServer};
use serde::Serialize;
use serde_json::{Value, json};

use super::calls::find_tool;
use super::lines::{AsksForTask, bad_params};
use super::tools::Effect;
use super::{HostRequest, RpcResult, Server};

/// When the parameters of one of these do not parse, rmcp takes it for a method that it does not know.
const METHODS: [&str; 12] = [
    "initialize",
    "ping",
    "server/discover",
    "tools/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
    "prompts/list",
    "prompts/get",
    "tasks/get",
    "tasks/update",
    "tasks/cancel",
];

pub struct Router(pub Server);

impl Service<RoleServer> for Router {
    async fn handle_request(&self, asked: ClientRequest, request: HostRequest) -> RpcResult<ServerResult> {
        let server = &self.0;
        let is_2025 = request.protocol_version() == Some(ProtocolVersion::V_2025_11_25);
        // A host may also use the tasks extension in that version.
        let has_extension = request.client_capabilities().is_some_and(|host| host.supports_tasks());
        let is_2025_task = |id: &str| is_2025 && (!has_extension || server.tasks.has(id));
        let result = match asked {
            ClientRequest::CustomRequest(custom) if METHODS.contains(&custom.method.as_str()) => {
                Err(bad_params(&custom.method))
            }
            ClientRequest::CallToolRequest(call) if is_2025 && request.extensions.get::<AsksForTask>().is_some() => {
                server.create_task(call.params, request).await
            }
            ClientRequest::GetTaskRequest(get) if is_2025_task(&get.params.task_id) => {
                server.task_status(get.params.task_id, request).await
            }
            ClientRequest::CancelTaskRequest(cancel) if is_2025_task(&cancel.params.task_id) => {
                server.cancel_task_2025(cancel.params.task_id, request).await
            }
            ClientRequest::CustomRequest(custom) if is_2025 && custom.method == "tasks/result" => {
                let id = param(&custom, "taskId").as_str().ok_or_else(|| bad_params(&custom.method))?;
                server.task_result(id.to_owned(), request).await
            }
            ClientRequest::CustomRequest(custom) if is_2025 && custom.method == "tasks/list" => {
                let one_page = || ErrorData::invalid_params("The list has one page. Leave `cursor` out.", None);
                param(&custom, "cursor").is_null().then(|| server.tasks.list()).ok_or_else(one_page)
            }
            other => match server.handle_request(other, request).await? {
                ServerResult::InitializeResult(mut hello)
                    if hello.protocol_version == ProtocolVersion::V_2025_11_25 =>
                {
                    let tasks = json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
                    hello.capabilities.extra.insert("tasks".into(), tasks);
                    return Ok(hello.into());
                }
                ServerResult::ListToolsResult(list) if is_2025 => Ok(with_task_support(list)),
                result => return Ok(result),
            },
        };
        result.map(|result| CustomResult(result).into())
    }

    async fn handle_notification(
        &self,
        told: ClientNotification,
        context: NotificationContext<RoleServer>,
    ) -> RpcResult<()> {
        self.0.handle_notification(told, context).await
    }

    fn get_info(&self) -> ServerConfig {
        self.0.get_info()
    }
}

fn param<'a>(request: &'a CustomRequest, name: &str) -> &'a Value {
    request.params.as_ref().map_or(&Value::Null, |params| &params[name])
}

fn with_task_support(list: ListToolsResult) -> Value {
    #[derive(Serialize)]
    struct Tool2025 {
        #[serde(flatten)]
        tool: Tool,
        #[serde(skip_serializing_if = "Option::is_none")]
        execution: Option<Value>,
    }
    let tools = list.tools.into_iter().map(|tool| {
        let runs = find_tool(&tool.name).is_ok_and(|tool| tool.effect == Effect::Runs);
        Tool2025 { tool, execution: runs.then(|| json!({"taskSupport": "optional"})) }
    });
    json!({"tools": tools.collect::<Vec<_>>()})
}
