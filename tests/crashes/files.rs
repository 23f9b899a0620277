//! A run's files can be read, and the diagnosis shows what a failure points at.

use crate::common::*;

#[test]
fn files_are_listed_paged_and_searched_by_name() {
    let project = Project::new();
    project.registry(
        "env = { API_TOKEN = 'hunter2hunter2' }\n[pytest.CT-1]\npath = 'tests/test_it.py'\ncollect = ['logs/*']",
    );
    project.write("src/drivers/adc.c", "int read(void) {\n    ASSERT(channel < 8);\n}");
    project.write("fw/motor.rs", "fn spin() {\n    speed.unwrap();\n}");
    project.tests(
        r#"
        import logging
        @pytest.fixture(scope="module")
        def supply():
            yield
            print("supply off")
        @pytest.fixture
        def port(supply):
            yield
            print("port closed")
        def test_it(port, ct_result):
            os.mkdir("logs")
            lines = "".join(f"line {n}\r\n" for n in range(2000))
            Path("logs/uart.log").write_bytes(f"\xff{chr(0) * 5000}{lines}{os.environ['API_TOKEN']} is the end".encode())
            Path("logs/ram.bin").write_bytes(bytes(range(256)))
            for words in ("first", "second"):
                Path("note.txt").write_text(words)
                ct_result.attach("note.txt")
            logging.warning("no reply")
            pytest.fail(r"assert at adc.c:2, then panicked at C:\work\fw\motor.rs:2:5")
        "#,
    );
    let mut server = project.serve();
    let run = server.run("CT-1");
    let id = text(&run["execution_id"]);
    assert_eq!(run["files"], json!(["logs/ram.bin", "logs/uart.log", "note.txt", "note.txt #2"]));
    let mut read = |mut arguments: Value| {
        arguments["execution_id"] = id.into();
        server.call("get_run_log", arguments)
    };
    assert_eq!(read(json!({"file": "note.txt #2"}))["text"], "second");
    assert_eq!(read(json!({"file": "Logs\\UART.log", "search": "the end"}))["text"], "*** is the end\n");
    let first = read(json!({"file": "logs/uart.log"}));
    let second = read(json!({"file": "logs/uart.log", "cursor": first["next_cursor"]}));
    assert!(text(&second["text"]).starts_with(&format!("line {}\n", text(&first["text"]).lines().count())));
    assert_eq!(project.cli(&["log", id, "--file", "logs/uart.log"]).expect(0).stdout.lines().count(), 2001);
    for (file, code) in [("logs/ram.bin", "invalid_argument"), ("../../../../../test_envs.toml", "not_found")] {
        assert_eq!(server.refusal("get_run_log", json!({"execution_id": id, "file": file})).code, code);
    }

    let evidence = &server.call("diagnose_failure", json!({"execution_id": id}))["evidence"];
    assert_eq!(each(&evidence["collected"], "name"), ["logs/uart.log"]);
    assert!(text(&evidence["collected"][0]["end"]).ends_with("line 1999\n*** is the end"));
    assert_contains(text(&evidence["source"]), ">   2     ASSERT(channel < 8);");
    assert_contains(text(&evidence["source"]), ">   2     speed.unwrap();");

    let output = &project.result(&run)["cases"][0]["output"];
    assert_contains(output, "port closed");
    assert_contains(output, "no reply");
    assert_lacks(output, "supply off");
    assert_contains(project.log(&run), "supply off");
}
