//! The command line, as a person and a script use it.

use crate::common::*;

#[test]
fn the_exit_code_tells_the_status() {
    let project = Project::new();
    for (body, status, code) in
        [("pass", "PASS", 0), ("assert 0", "FAIL", 1), ("os._exit(0)", "ERROR", 3), ("pytest.skip()", "SKIP", 4)]
    {
        project.tests(&format!("def test_it(): {body}"));
        assert_contains(project.cli(&["run", "CT-1"]).expect(code).stdout, status);
    }
    project.cli(&["run", "--all"]).expect(4);
    for usage in [&["run"][..], &["run", "CT-2"], &["run", "CT-1", "--mode", "real"], &["launch"]] {
        assert_ne!(project.cli(usage).expect(2).stderr, "");
    }
}

#[test]
fn json_is_the_tools_reply_for_runs_and_refusals() {
    let project = Project::new();
    project.tests("def test_it(): assert 0");
    let run = project.json(&["run", "CT-1"]);
    assert_eq!(project.result(&run)["test_request"], "cli");
    let mut host = project.serve();
    assert_eq!(project.json(&["show", text(&run["execution_id"])]), host.wait(&run));
    assert_eq!(project.json(&["list"]), host.call("get_test_list_all", json!({})));
    assert_eq!(project.cli(&["run", "CT-2", "--json"]).expect(2).json()["error"]["code"], "unknown_target");
}

#[test]
fn a_failure_is_shown_with_its_place_and_a_tests_escape_codes_are_not() {
    let project = Project::new();
    project.tests("def test_it():\n    print('\\x1b]0;title\\x07')\n    raise ValueError('\\x1b[2Jbaud rate')");
    let shown = project.cli(&["run", "CT-1"]).expect(1).all();
    for part in ["tests/test_it.py::test_it", "tests/test_it.py:4", "baud rate", "_result.md"] {
        assert_contains(&shown, part);
    }
    assert_lacks(&shown, "\x1b");
}

#[cfg(unix)]
#[test]
fn a_terminal_gets_progress_and_colour_unless_no_color_is_set() {
    let project = Project::new().env("TERM", "xterm");
    project.tests("def test_takes_a_while(): time.sleep(0.7)");
    let on_a_terminal = |project: &Project| {
        let mut terminal = project.program(plain_python());
        terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).arg(binary()).args(["run", "CT-1"]);
        Output::of(&mut terminal).stdout
    };
    let shown = on_a_terminal(&project);
    assert_contains(&shown, "test_takes_a_while");
    assert_contains(&shown, "\x1b[32m");
    assert_lacks(on_a_terminal(&project.env("NO_COLOR", "1")), "\x1b[32m");
}

#[test]
fn completions_know_the_commands() {
    let project = Project::new();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert_contains(project.cli(&["completions", shell]).expect(0).stdout, "equipment");
    }
}

#[test]
fn the_example_passes_with_its_measurements() {
    let project = Project::new().env("VIRTUAL_ENV", plain_python().parent().unwrap().parent().unwrap());
    project.copy(&repository("examples/sensor_board"), "examples/sensor_board");
    project.write_bytes("test_envs.toml", std::fs::read(repository("test_envs.toml")).unwrap());
    let all = project.cli(&["run", "--all", "--json"]).expect(0).json();
    assert_eq!(each(&all["pytest"], "test_id"), ["CT-UART-001", "CT-USB-001", "CT-NET-001"]);
    assert_eq!(each(&all["unittest"], "status"), ["PASS"]);
    let uart = project.result(&project.json(&["show", text(&all["pytest"][0]["execution_id"])]));
    assert_eq!(uart["cases"][0]["measurements"][0]["value"], 0.16);
}
