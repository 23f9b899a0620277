//! MCP itself: each protocol version, both forms of tasks, long waits, and lines that are not requests.

use crate::common::*;

const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

/// CT-1 goes on until the file `go` is there.
fn with_a_long_test() -> Project {
    let project = Project::new();
    project.tests("def test_it():\n    Path('started').touch()\n    while not Path('go').exists(): time.sleep(0.02)");
    project
}

fn as_task(arguments: Value) -> Value {
    json!({"name": "run_test_pytest", "arguments": arguments, "task": {"ttl": 1}, "_meta": {"progressToken": "p"}})
}

/// Starts a task, and returns the parameters that name it.
fn start_task(host: &mut Host, arguments: Value) -> Value {
    let task = host.request("tools/call", as_task(arguments))["task"].take();
    assert!(task["status"] == "working" && task.get("ttl") == Some(&Value::Null), "{task}");
    assert!(task["createdAt"].is_string() && task["lastUpdatedAt"].is_string() && task["pollInterval"].is_u64());
    json!({"taskId": task["taskId"]})
}

fn error_code(host: &mut Host, method: &str, params: Value) -> Value {
    let id = host.send(method, params);
    host.response(id)["error"]["code"].take()
}

#[test]
fn a_host_of_2025_11_25_can_ask_for_a_task_and_poll_cancel_or_await_it() {
    let project = with_a_long_test();
    let mut host = Host::start(&mut project.command(&["serve"]));
    let offered = json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
    assert_eq!(host.initialize()["capabilities"]["tasks"], offered);
    let tools = host.request("tools/list", json!({}));
    let support = |name: &str| &list(&tools["tools"]).iter().find(|tool| tool["name"] == name).unwrap()["execution"];
    assert_eq!((&support("run_test_all")["taskSupport"], support("get_run")), (&json!("optional"), &Value::Null));

    let cancelled = start_task(&mut host, json!({"test_id": "CT-1"}));
    project.wait_for("started");
    assert_eq!(host.request("tasks/get", cancelled.clone())["status"], "working");
    assert_eq!(host.request("tasks/cancel", cancelled.clone())["status"], "cancelled");
    assert_eq!(Host::reply_in(&host.request("tasks/result", cancelled.clone()), false)["outcome"], "cancelled");
    assert_eq!(error_code(&mut host, "tasks/cancel", cancelled.clone()), -32602);

    let passed = start_task(&mut host, json!({"test_id": "CT-1", "wait_seconds": 600}));
    let given_up = host.send("tasks/result", passed.clone());
    host.notify("notifications/cancelled", json!({"requestId": given_up}));
    let awaited = host.send("tasks/result", passed.clone());
    let mut later_server = project.serve();
    assert_eq!(later_server.request("tasks/get", passed.clone())["status"], "working");
    project.write("go", "");
    for result in [host.result(awaited), later_server.request("tasks/result", passed.clone())] {
        let run = Host::reply_in(&result, false);
        assert_verdict(&run, "PASS", "passed");
        assert_eq!((&run["execution_id"], &result["_meta"][RELATED_TASK]), (&passed["taskId"], &passed));
    }
    eventually("the host is told of the end", || {
        host.request("ping", json!({}));
        let told = host.notifications("notifications/tasks/status");
        told.iter().any(|task| task["taskId"] == passed["taskId"] && task["status"] == "completed")
    });
    let progress = host.notifications("notifications/progress");
    assert!(progress.iter().any(|step| step["_meta"][RELATED_TASK] == cancelled), "{progress:?}");

    let refused = start_task(&mut host, json!({"test_id": "CT-2"}));
    assert_contains(&host.request("tasks/get", refused.clone())["statusMessage"], "CT-1");
    assert_eq!(Host::reply_in(&host.request("tasks/result", refused), true)["error"]["code"], "unknown_target");
    let tasks = host.request("tasks/list", json!({}));
    let statuses: Vec<_> = list(&tasks["tasks"]).iter().map(|task| text(&task["status"])).collect();
    assert_eq!(statuses, ["cancelled", "completed", "failed"]);
    assert_eq!(later_server.request("tasks/get", cancelled)["status"], "cancelled");

    for method in ["tasks/get", "tasks/result", "tasks/cancel"] {
        for params in [json!({"taskId": "20200101_000000_000000"}), json!({"taskId": "../x"}), json!({})] {
            assert_eq!(error_code(&mut host, method, params), -32602, "{method}");
        }
    }
    assert_eq!(error_code(&mut host, "tasks/list", json!({"cursor": "x"})), -32602);
    assert_eq!(error_code(&mut host, "tools/call", json!({"name": "get_test_list_all", "task": {}})), -32601);
}

#[test]
fn a_task_that_is_told_not_to_wait_ends_as_the_plain_call_would() {
    let project = with_a_long_test();
    let mut host = project.serve();
    let task = start_task(&mut host, json!({"test_id": "CT-1", "wait_seconds": 0}));
    let run = Host::reply_in(&host.request("tasks/result", task), false);
    assert_eq!(run["status"], "RUNNING");
    project.write("go", "");
    assert_verdict(&host.wait(&run), "PASS", "passed");
}

#[test]
fn a_host_of_2025_06_18_is_offered_no_tasks_and_gets_plain_replies() {
    let project = with_a_long_test();
    project.write("go", "");
    let mut host = Host::start(&mut project.command(&["serve"]));
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let hello = host.request("initialize", hello);
    assert_eq!((text(&hello["protocolVersion"]), hello["capabilities"].get("tasks")), ("2025-06-18", None));
    host.notify("notifications/initialized", json!({}));
    assert_lacks(host.request("tools/list", json!({})), "taskSupport");
    let result = host.request("tools/call", as_task(json!({"test_id": "CT-1"})));
    assert_verdict(&Host::reply_in(&result, false), "PASS", "passed");
    assert_eq!(result.get("resultType"), None);
    assert_eq!(error_code(&mut host, "tasks/list", json!({})), -32601);
    assert_contains(host.request("resources/read", json!({"uri": "test-envs://capabilities"})), "get_run");
    assert_contains(host.request("prompts/get", json!({"name": "triage"})), "diagnose_failure");
}

#[test]
fn progress_goes_on_rising_while_one_case_takes_long() {
    let project = with_a_long_test();
    let mut host = project.serve();
    let arguments = json!({"test_id": "CT-1", "wait_seconds": 600});
    let call = json!({"name": "run_test_pytest", "arguments": arguments, "_meta": {"progressToken": 1}});
    let id = host.send("tools/call", call);
    eventually("a heartbeat names the case", || {
        host.request("ping", json!({}));
        let steps = host.notifications("notifications/progress");
        steps.iter().skip(1).any(|step| text(&step["message"]).ends_with("test_it"))
    });
    project.write("go", "");
    assert_verdict(&host.finish(id), "PASS", "passed");
    let steps = host.notifications("notifications/progress");
    assert!(steps.is_sorted_by(|a, b| a["progress"].as_f64() < b["progress"].as_f64()), "{steps:?}");
}

#[test]
fn every_bad_line_gets_its_error_and_the_server_goes_on() {
    let project = Project::new();
    project.tests("def test_it(): pass");
    let call = |argument: &str| {
        format!(r#""method":"tools/call","params":{{"name":"get_test_list_all","arguments":{{"query":{argument}}}}}"#)
    };
    let nested = |depth: usize| call(&("[".repeat(depth - 3) + &"]".repeat(depth - 3)));
    let request = |fields: &str| format!(r#"{{"jsonrpc":"2.0","id":"a",{fields}}}"#).into_bytes();
    let (own, none) = (json!("a"), Value::Null);
    let bad: Vec<(Vec<u8>, &Value, i64)> = vec![
        (b"this is not JSON".into(), &none, -32700),
        (br#"{"jsonrpc":"2.0","id":"a","method":"pi"#.into(), &own, -32700),
        (br#"{"jsonrpc":"2.0","method":"ping","id":12"#.into(), &none, -32700),
        (b"{\"jsonrpc\":\"2.0\",\"method\":\"\xff\",\"id\":\"a\"}".into(), &own, -32700),
        (request(&call(r#""\ud800""#)), &own, -32700),
        (request(&nested(128)), &own, -32700),
        (format!(r#"{{{},"jsonrpc":"2.0","id":"a"}}"#, nested(100_000)).into(), &own, -32700),
        (request(&call(&format!(r#""{}""#, "x".repeat(17 << 20)))), &own, -32600),
        (br#"[{"jsonrpc":"2.0","id":"a","method":"ping"}]"#.into(), &none, -32600),
        (b"7".into(), &none, -32600),
        (b"{}".into(), &none, -32600),
        (br#"{"id":"a","method":"ping"}"#.into(), &own, -32600),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.into(), &none, -32600),
        (br#"{"jsonrpc":"2.0","id":[1],"method":"ping"}"#.into(), &none, -32600),
        (request(r#""method":7"#), &own, -32600),
        (request(r#""method":"tools/call","params":"x""#), &own, -32600),
        (request(r#""method":"tools/call","params":[1]"#), &own, -32602),
        (request(r#""method":"tools/call","params":{"name":7}"#), &own, -32602),
        (request(r#""method":"resources/read","params":{}"#), &own, -32602),
        (request(r#""method":"tools/erase""#), &own, -32601),
    ];
    let owed_nothing = [
        " \r",
        r#"{"jsonrpc":"2.0","id":"a","result":{}}"#,
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":"#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":7}"#,
    ];

    let mut host = Host::start(&mut project.command(&["serve"]));
    owed_nothing.iter().for_each(|line| host.write_line(line));
    assert_eq!(host.exchange(b"not JSON, before the handshake")["error"]["code"], -32700);
    host.initialize();
    owed_nothing.iter().for_each(|line| host.write_line(line));
    for (line, id, code) in bad {
        let (reply, shown) = (host.exchange(&line), String::from_utf8_lossy(&line[..line.len().min(100)]));
        assert_eq!((reply.get("id"), &reply["error"]["code"]), (Some(id), &json!(code)), "{shown}: {reply}");
    }
    let deepest = host.exchange(&request(&nested(127)));
    assert_eq!(Host::reply_in(&deepest["result"], true)["error"]["code"], "invalid_argument");
    let as_windows_writes_it = ["\u{feff}".as_bytes(), &request(r#""method":"ping""#), b"\r"].concat();
    assert_eq!(host.exchange(&as_windows_writes_it)["result"], json!({}));
    assert_verdict(&host.run("CT-1"), "PASS", "passed");
}

#[test]
fn a_cancelled_task_names_the_equipment_that_it_left_unsafe() {
    let project = with_a_long_test().allow_hil();
    project.registry(
        "[equipment.psu]\nsafe_state = ['{python}', '-c', 'exit(1)']\n\
         [pytest.CT-1]\npath = 'tests/test_it.py'\nfixture_modes = ['hil']",
    );
    let mut host = project.serve();
    let task = start_task(&mut host, json!({"test_id": "CT-1"}));
    project.wait_for("started");
    assert_contains(&host.request("tasks/cancel", task)["statusMessage"], "unsafe_equipment: psu");
}
