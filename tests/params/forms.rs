//! Questions as forms in a host.

use crate::common::*;
use crate::questions::{ASKS_TWICE, bench};

/// The official client. It declines the first form, accepts the second empty, and answers the others.
const CLIENT: &str = r#"
    import asyncio, json, os, sys
    from mcp import Client, StdioServerParameters, types

    script = [("decline", None), ("accept", {}), ("accept", {"answer": "yes"}), ("accept", {"answer": "Ä17"})]
    forms = []

    async def fill_in(context, params):
        forms.append(params.model_dump(by_alias=True))
        action, content = script[len(forms) - 1]
        return types.ElicitResult(action=action, content=content)

    async def main():
        server = StdioServerParameters(command=sys.argv[1], args=["serve"], env=dict(os.environ))
        async with Client(server, mode=sys.argv[2], elicitation_callback=fill_in) as client:
            told = (await client.call_tool("run_test_pytest", {"test_id": "CT-1"})).structured_content
            run = {"execution_id": told["execution_id"]}
            await client.call_tool("get_run", {**run, "wait_seconds": 1})
            done = (await client.call_tool("get_run", run)).structured_content
            print(json.dumps({"version": client.protocol_version, "forms": forms, "told": told, "done": done}))

    asyncio.run(main())"#;

#[test]
fn a_real_client_answers_in_each_protocol_form() {
    for (mode, version) in [("legacy", "2025-11-25"), ("auto", "2026-07-28")] {
        let project = bench(ASKS_TWICE);
        project.write("client.py", &dedent(CLIENT));
        let seen = Output::of(project.program(python()).arg("client.py").arg(binary()).arg(mode)).expect(0).json();
        assert_eq!(seen["version"], version);
        assert_eq!(seen["told"]["question"]["text"], "Is the LED lit?", "{seen:#}");
        assert_verdict(&seen["done"], "PASS", "passed");
        let form = &seen["forms"][0];
        assert_eq!(form["message"], "CT-1 asks: Is the LED lit?");
        assert_eq!(form["requestedSchema"]["required"], json!(["answer"]));
        assert_eq!(form["requestedSchema"]["properties"]["answer"]["enum"], json!(["yes", "no"]));
        assert_eq!(each(&project.result(&seen["done"])["cases"][0]["answers"], "via"), ["form"; 2]);
        assert_eq!(project.read("starts"), ".", "the run must start once");
    }
}

fn in_2026(host: &mut Host, capabilities: &Value, method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    });
    let id = host.send(method, params);
    host.response(id)
}

#[test]
fn a_repeated_call_never_starts_a_second_run() {
    let project = bench(ASKS_TWICE);
    let (mut host, forms) = (Host::start(&mut project.command(&["serve"])), json!({"elicitation": {}}));
    let mut call = json!({"name": "run_test_pytest", "arguments": {"test_id": "CT-1"}});
    let mut result = in_2026(&mut host, &forms, "tools/call", call.clone())["result"].take();
    for value in ["yes", "Ä17"] {
        let key = result["inputRequests"].as_object().unwrap().keys().next().unwrap();
        call["inputResponses"] = json!({key: {"action": "accept", "content": {"answer": value}}});
        call["requestState"] = result["requestState"].clone();
        result = in_2026(&mut host, &forms, "tools/call", call.clone())["result"].take();
    }
    assert_eq!(result["structuredContent"]["status"], "PASS", "{result:#}");
    let again = in_2026(&mut host, &forms, "tools/call", call.clone());
    assert_eq!(again["result"]["structuredContent"]["execution_id"], result["structuredContent"]["execution_id"]);
    call["requestState"] = json!("damaged");
    assert_contains(&in_2026(&mut host, &forms, "tools/call", call)["error"], "No run was started");
    assert_eq!(project.read("starts"), ".");
}

#[test]
fn a_task_asks_for_input_and_ends_early_after_a_decline() {
    let project = bench(ASKS_TWICE);
    let mut host = Host::start(&mut project.command(&["serve"]));
    let able = json!({"elicitation": {"form": {}}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
    let mut request = |method: &str, params: Value| in_2026(&mut host, &able, method, params)["result"].take();
    let id =
        request("tools/call", json!({"name": "run_test_pytest", "arguments": {"test_id": "CT-1"}}))["taskId"].take();
    for response in [json!({"action": "accept", "content": {"answer": "yes"}}), json!({"action": "decline"})] {
        let mut task = Value::Null;
        eventually("the task needs input", || {
            task = request("tasks/get", json!({"taskId": id}));
            task["status"] == "input_required"
        });
        let key = task["inputRequests"].as_object().unwrap().keys().next().unwrap();
        request("tasks/update", json!({"taskId": id, "inputResponses": {key: response}}));
    }
    let task = request("tasks/get", json!({"taskId": id}));
    assert_eq!(task["result"]["structuredContent"]["question"]["text"], "Serial?", "{task:#}");
    project.cli(&["answer", text(&id), "Ä17"]).expect(0);
    assert_eq!(project.json(&["show", text(&id), "--wait"])["status"], "PASS");
}

#[test]
fn a_task_of_2025_shows_the_form_until_the_question_is_answered_elsewhere() {
    let project = bench("def test_led(): assert input('Lit?') == 'yes'");
    let mut host = Host::start(&mut project.command(&["serve"]));
    let client = json!({"name": "tests", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": client});
    host.request("initialize", hello);
    host.notify("notifications/initialized", json!({}));
    let call = json!({"name": "run_test_pytest", "arguments": {"test_id": "CT-1"}, "task": {}});
    let task = json!({"taskId": host.request("tools/call", call)["task"]["taskId"]});
    eventually("the form is shown", || {
        host.request("tasks/get", task.clone())["status"] == "input_required"
            && !host.notifications("elicitation/create").is_empty()
    });
    project.cli(&["answer", text(&task["taskId"]), "yes"]).expect(0);
    assert_eq!(host.request("tasks/result", task.clone())["structuredContent"]["status"], "PASS");
    eventually("the form is withdrawn", || {
        host.request("tasks/get", task.clone());
        !host.notifications("notifications/cancelled").is_empty()
    });
}
