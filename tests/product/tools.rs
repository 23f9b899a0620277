//! The MCP server: its protocol, its tool list and the pipeline tools.

use crate::common::*;

const BOTH_KINDS: &str = "
    [pytest.CT-1]
    path = 'tests/test_it.py'
    description = 'UART bit timing'
    fixture_modes = ['mock', 'hil']
    [unittest.sums]
    path = 'tests/unit'";

fn with_both_kinds() -> Project {
    let project = Project::new();
    project.registry(BOTH_KINDS);
    project.tests("def test_it(): pass");
    project.write("tests/unit/test_sum.py", "def test_sum(): assert 1 + 1 == 2");
    project
}

/// In version 2026-07-28 there is no handshake: each request says who asks.
fn stateless(mut params: Value, capabilities: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": capabilities,
    });
    params
}

#[test]
fn every_input_schema_is_flat_and_described() {
    let tools = with_both_kinds().serve().request("tools/list", json!({}));
    assert!(list(&tools["tools"]).len() >= 19);
    for tool in list(&tools["tools"]) {
        let (name, schema) = (text(&tool["name"]), &tool["inputSchema"]);
        assert!(text(&tool["description"]).len() > 20, "{name}");
        for unportable in ["$ref", "anyOf", "oneOf", "\"null\"", "\"format\"", "CT-1"] {
            assert_lacks(schema, unportable);
        }
        for (argument, property) in schema["properties"].as_object().unwrap() {
            assert!(text(&property["type"]) != "array" || property["items"].is_object(), "{name}.{argument}");
        }
    }
}

#[cfg(unix)]
#[test]
fn a_tool_that_says_it_only_reads_starts_no_program_of_the_project() {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    let project = Project::with_python("./spy.sh");
    let (mark, python) = (project.state_dir().with_file_name("started"), python());
    project.write("spy.sh", &format!("#!/bin/sh\ntouch '{}'\nexec '{}' \"$@\"", mark.display(), python.display()));
    fs::set_permissions(project.path("spy.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    project.write("supply.py", "VOLTS = 3");
    project.tests("def test_it(): assert __import__('runpy').run_path('supply.py')['VOLTS'] == 5");
    project.commit();
    let run = project.cli(&["run", "CT-1", "--coverage", "terminal", "--json"]).expect(1).json();
    fs::remove_file(&mark).unwrap();

    let mut host = project.serve();
    let values = json!({"execution_id": run["execution_id"], "test_id": "CT-1", "path": "supply.py"});
    let tools = host.request("tools/list", json!({}));
    let readers: Vec<_> =
        list(&tools["tools"]).iter().filter(|tool| tool["annotations"]["readOnlyHint"] == true).collect();
    assert!(readers.len() >= 9);
    for tool in readers {
        let required = tool["inputSchema"]["required"].as_array().into_iter().flatten().map(text);
        host.call(text(&tool["name"]), required.map(|name| (name, values[name].clone())).collect());
        assert!(!mark.exists(), "{}", tool["name"]);
    }
    host.call("get_test_envs", json!({}));
    assert!(mark.exists());
}

#[test]
fn the_stateless_protocol_version_is_served_too() {
    let project = with_both_kinds();
    let mut host = Host::start(&mut project.command(&["serve"]));
    let versions = &host.request("server/discover", stateless(json!({}), json!({})))["supportedVersions"];
    assert_contains(versions, "2026-07-28");
    assert_contains(versions, "2025-11-25");
    for method in ["tools/list", "resources/list", "resources/templates/list"] {
        let listed = host.request(method, stateless(json!({}), json!({})));
        assert!(listed["ttlMs"].is_u64() && listed["cacheScope"].is_string(), "{method}: {listed}");
    }
    let call = json!({"name": "run_test_pytest", "arguments": {"test_id": "CT-1"}});
    assert_verdict(&Host::reply_in(&host.request("tools/call", stateless(call, json!({}))), false), "PASS", "passed");
}

#[test]
fn a_host_that_offers_tasks_can_poll_and_cancel_a_long_run() {
    let project = Project::new();
    project.tests("def test_it():\n    Path('started').touch()\n    while not Path('go').exists(): time.sleep(0.02)");
    let mut host = Host::start(&mut project.command(&["serve"]));
    let mut ask = |method, params| {
        host.request(method, stateless(params, json!({"extensions": {"io.modelcontextprotocol/tasks": {}}})))
    };
    let call = json!({"name": "run_test_pytest", "arguments": {"test_id": "CT-1"}});

    let task = json!({"taskId": ask("tools/call", call.clone())["taskId"]});
    project.wait_for("started");
    assert_eq!(ask("tasks/get", task.clone())["status"], "working");
    ask("tasks/cancel", task);
    eventually("the run is cancelled", || {
        project
            .files("reports/results")
            .iter()
            .any(|file| file.ends_with(".json") && project.read(file).contains("cancelled"))
    });

    let task = json!({"taskId": ask("tools/call", call)["taskId"]});
    project.write("go", "");
    eventually("the task is complete", || ask("tasks/get", task.clone())["status"] == "completed");
    assert_verdict(&Host::reply_in(&ask("tasks/get", task)["result"], false), "PASS", "passed");
}

#[test]
fn bad_input_starts_nothing_and_leaves_the_server_running() {
    let project = with_both_kinds();
    let mut host = project.serve();
    let bad = [
        (json!({}), "test_id"),
        (json!({"test_id": ""}), "test_id"),
        (json!({"test_id": 7}), "test_id"),
        (json!({"test_id": "CT-1", "fixture_mod": "mock"}), "fixture_mode"),
        (json!({"test_id": "CT-1", "pandoc": "pdf"}), "docx"),
        (json!({"test_id": "CT-1", "timeout_seconds": 0}), "timeout_seconds"),
        (json!({"test_id": "CT-1", "wait_seconds": -1}), "wait_seconds"),
        (json!({"test_id": "CT-1", "x".repeat(50_000): 1}), "no argument"),
    ];
    for (arguments, named) in bad {
        let refused = host.refusal("run_test_pytest", arguments);
        assert_eq!(refused.code, "invalid_argument", "{refused:?}");
        assert_contains(refused.message, named);
    }
    for id in ["20200101_000000_000000", "../../test_envs.toml"] {
        for tool in ["get_run", "get_run_log", "cancel_run"] {
            assert_eq!(host.refusal(tool, json!({"execution_id": id})).code, "not_found");
        }
    }
    host.write_line("this is not JSON");
    let unknown = host.begin("run_shell", json!({}));
    assert_contains(host.response(unknown), "run_shell");
    assert_eq!(project.files("reports/results"), [""; 0]);
    let left_out = json!({"test_id": "CT-1", "fixture_mode": "", "pandoc": "", "timeout_seconds": ""});
    assert_verdict(&host.call("run_test_pytest", left_out), "PASS", "passed");
}

#[test]
fn the_environment_is_really_probed() {
    let project = with_both_kinds();
    let envs = project.serve_with(&[("TEST_NAME", "lab 7")]).call("get_test_envs", json!({}));
    assert_eq!(envs["test_name"], "lab 7");
    let version = Output::of(project.program(plain_python()).args(["-c", "import pytest; print(pytest.__version__)"]));
    assert_contains(&envs["python"], version.stdout.trim());
    let version = Output::of(project.program("pandoc").arg("--version")).stdout;
    assert_contains(&envs["pandoc"], version.split_whitespace().nth(1).unwrap());
    assert_eq!(envs["problems"], json!([]));

    project.write("test_envs.toml", "version = 1\n[project]\npython = 'no-such-venv'\n[pytest.A]\npath = 'tests'");
    let problems = &project.serve().call("get_test_envs", json!({}))["problems"];
    assert_contains(problems, "no-such-venv");
    assert_contains(problems, "test-envs setup");
}

#[test]
fn lists_show_what_may_run_and_can_be_searched() {
    let project = with_both_kinds().allow_hil();
    let mut host = project.serve();
    let all = host.call("get_test_list_all", json!({}));
    assert_eq!(all["pytest"]["test_ids"][0]["hil_available"], true);
    assert_eq!(all["pytest"]["test_ids"][0]["default_mode"], "mock");
    assert_eq!(all["unittest"]["scopes"][0]["tests"], json!(["tests/unit/test_sum.py"]));
    let found = host.call("get_test_list_pytest", json!({"query": "uart", "detail": "full"}));
    assert_eq!(each(&found["test_ids"], "description"), ["UART bit timing"]);
    assert_eq!(host.call("get_test_list_pytest", json!({"query": "usb"}))["total"], 0);
    assert_eq!(host.refusal("get_test_list_pytest", json!({"cursor": "page two"})).code, "invalid_argument");
}

#[test]
fn pages_of_a_long_list_hold_every_entry_once() {
    let project = Project::new();
    let names: Vec<_> = (0..300).map(|number| format!("scope-{number}")).collect();
    let table = |name| format!("[unittest.{name}]\npath = 'tests'\ndescription = '{}'\n", "ü".repeat(100));
    project.registry(&names.iter().map(table).collect::<String>());
    project.tests("");
    let (mut host, mut seen, mut cursor) = (project.serve(), Vec::new(), json!(""));
    while !cursor.is_null() {
        let page = host.call("get_test_list_unittest", json!({"cursor": cursor, "detail": "full"}));
        seen.extend(each(&page["scopes"], "scope").into_iter().map(str::to_owned));
        cursor = page["next_cursor"].clone();
    }
    assert_eq!(seen.iter().filter(|name| *name != "all").collect::<Vec<_>>(), names.iter().collect::<Vec<_>>());
    assert!(host.call("get_test_list_all", json!({}))["unittest"]["next_cursor"].is_string());
}

#[test]
fn a_run_leaves_a_result_a_log_and_a_report_that_are_also_resources() {
    let project = Project::new();
    project.tests("def test_it(): print('boot', 'banner')");
    let commit = project.commit();
    let mut host = project.serve();
    let run = host.run("CT-1");
    let (id, result) = (text(&run["execution_id"]), project.result(&run));
    assert_eq!(run["result_path"], format!("reports/results/pytest/CT-1/{id}_result.json"));
    assert_eq!(run["reports"]["markdown"], format!("reports/markdown/pytest/CT-1/{id}_result.md"));
    assert_eq!((text(&result["test_name"]), text(&result["test_request"])), ("bench_1", "mcp"));
    assert_eq!((text(&result["git"]["commit"]), &result["git"]["dirty"]), (&*commit, &json!(false)));

    let mut read = |uri: &str| host.request("resources/read", json!({"uri": uri}))["contents"][0]["text"].take();
    assert_contains(read("test-envs://capabilities"), "run_test_pytest");
    assert_contains(read(&format!("test-envs://runs/{id}/log")), "boot banner");
    assert_contains(read(&format!("test-envs://runs/{id}/report")), "PASS");
    assert_eq!(serde_json::from_str::<Value>(text(&read(&format!("test-envs://runs/{id}/result")))).unwrap(), result);
}

#[test]
fn every_failure_and_every_log_line_can_be_reached_in_replies_that_fit() {
    let project = Project::new();
    project.tests(
        r#"
        @pytest.mark.parametrize("n", range(40))
        def test_it(n):
            print(f"sample <{n}>", "\x01\"é" * 100)
            raise ValueError("\x01\"語" * 5000)"#,
    );
    let mut host = project.serve();
    let mut page = host.run("CT-1");
    let id = page["execution_id"].clone();
    let mut failed = list(&page["failures"]).len();
    while page["next_cursor"].is_string() {
        page = host.call("get_run", json!({"execution_id": id, "cursor": page["next_cursor"]}));
        failed += list(&page["failures"]).len();
    }
    assert_eq!(failed, 40);
    let case = host.call("get_run", json!({"execution_id": id, "case_id": "tests/test_it.py::test_it[7]"}));
    assert_contains(&case["case"], "ValueError");
    assert_eq!(case.get("message"), None);
    let found = host.call("get_run_log", json!({"execution_id": id, "search": "sample <39>"}));
    assert_contains(&found["text"], "sample <39>");
    assert_lacks(&found["text"], "sample <3>");
}

#[test]
fn a_log_read_in_pages_is_the_whole_log() {
    let project = Project::new();
    project.tests("def test_it():\n    for n in range(3000): print(n, 'é語')\n    print('語' * 9000)");
    let mut host = project.serve();
    let run = host.run("CT-1");
    let (mut read, mut cursor) = (String::new(), json!(""));
    while !cursor.is_null() {
        let page = host.call("get_run_log", json!({"execution_id": run["execution_id"], "cursor": cursor}));
        read += text(&page["text"]);
        cursor = page["next_cursor"].clone();
    }
    assert!(read == project.log(&run).replace("\r\n", "\n"));
}

#[test]
fn progress_counts_finished_cases() {
    let project = Project::new();
    project.tests("@pytest.mark.parametrize('n', range(4))\ndef test_it(n): time.sleep(0.4)");
    let mut host = project.serve();
    let call = json!({"name": "run_test_pytest", "arguments": {"test_id": "CT-1"}, "_meta": {"progressToken": 9}});
    host.request("tools/call", call);
    let notes = host.notifications("notifications/progress");
    let steps: Vec<_> = notes.iter().map(|note| note["progress"].as_f64().unwrap()).collect();
    assert!(steps.len() >= 2 && steps.is_sorted_by(|a, b| a < b), "{steps:?}");
    assert!(notes.iter().all(|note| note["progressToken"] == 9));
    assert_eq!(notes.last().unwrap()["total"].as_f64(), Some(4.0));
}

#[test]
fn running_everything_gives_the_worst_status_and_stops_for_nothing() {
    let project = with_both_kinds();
    let mut host = project.serve();
    assert_eq!(host.call("run_test_all", json!({}))["status"], "PASS");
    let refused = host.call("run_test_all", json!({"fixture_mode": "hil"}));
    assert_eq!((text(&refused["status"]), each(&refused["refused"], "code")), ("SKIP", vec!["hil_not_allowed"]));
    project.tests("def test_it(): assert False");
    assert_eq!(host.call("run_test_all", json!({}))["status"], "FAIL");
    project.write("tests/unit/test_sum.py", "import no_such_module");
    let worst = host.call("run_test_all", json!({}));
    assert_eq!(worst["status"], "ERROR");
    assert_eq!([each(&worst["pytest"], "status"), each(&worst["unittest"], "status")], [["FAIL"], ["ERROR"]]);
}

#[test]
fn the_scope_all_is_one_run_of_every_scope_under_its_own_settings() {
    let project = Project::new();
    project.registry("[unittest.a]\npath = 'a'\nenv = { WHO = 'a' }\n[unittest.b]\npath = 'b'\nenv = { WHO = 'b' }");
    for scope in ["a", "b"] {
        let test = format!("import os\ndef test_who(): assert os.environ['WHO'] == '{scope}'");
        project.write(&format!("{scope}/test_who.py"), &test);
    }
    let mut host = project.serve();
    let run = host.call("run_test_unittest", json!({}));
    assert_eq!((text(&run["test_id"]), &*counts(&run)), ("all", "2 passed"));
    project.write("a/test_who.py", "import os\ndef test_who(): os._exit(0)");
    let run = host.call("run_test_unittest", json!({}));
    assert_verdict(&run, "ERROR", "crashed");
    assert_eq!(counts(&run), "1 passed, 1 errors");
}
