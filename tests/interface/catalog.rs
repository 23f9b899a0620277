//! What there is to call, and what a project and a machine offer.

use std::fmt::Write;

use regex::Regex;

use crate::common::*;
use crate::transcript::*;

const COMMANDS: &str = "serve, run, rerun, flaky, show, log, cancel, history, diagnose, diff, coverage, note, list, \
    envs, setup, schema, report, publish, prune, reference-docx, templates, init, check, import, station, lab, \
    lab init, lab stations, lab sync, equipment, equipment list, equipment hold, equipment release, equipment clear, \
    equipment recover, completions";

const REGISTRY: &str = "
    name = 'rig'
    [equipment.psu]
    safe_state = ['true']
    [pytest.CT-1]
    path = 'tests/test_it.py'
    description = 'The rails are in range'
    category = 'power'
    fixture_id = 'FIXTURE-1'
    fixture_modes = ['mock', 'hil']
    equipment = ['psu']
    verifies = ['REQ-1']
    [pytest.CT-GONE]
    path = 'tests/test_gone.py'
    [unittest.unit]
    path = 'unit'
    [unittest.crc]
    command = ['cp', 'pass.xml', '{junit}']";

fn project() -> Project {
    let project = Project::new();
    project.registry(REGISTRY);
    project.tests("def test_it(): pass");
    project.write("unit/test_sum.py", "def test_sum(): pass");
    project.write("pass.xml", PASSING_XML);
    project
}

#[test]
fn tools_and_prompts() {
    let project = project();
    let mut t = Transcript::new(&project);
    t.add_json("initialize", &Host::start(&mut project.command(&["serve"])).initialize());
    for tool in list(&t.host.request("tools/list", json!({}))["tools"]) {
        t.add_json(&format!("tools/list: {}", text(&tool["name"])), tool);
    }
    t.request("resources/templates/list", json!({}));
    t.request("prompts/list", json!({}));
    let prompt = t.host.request("prompts/get", json!({"name": "triage", "arguments": {"test_id": "CT-1"}}));
    t.add_text("prompts/get triage", text(&prompt["messages"][0]["content"]["text"]));
    t.check("tools");
}

/// The usage, flags and their values, without the sentences that explain them.
#[test]
fn flags() {
    let project = Project::new();
    let kept = Regex::new(r"(?m)^Usage: .*|^ {2,6}[-<\[]\S*( \S+)*|\[possible values: .*\]").unwrap();
    let mut flags = String::new();
    for command in COMMANDS.split(", ") {
        let help = Output::of(project.command(&[]).args(command.split(' ')).arg("-h")).expect(0).stdout;
        for part in kept.find_iter(&help).map(|part| part.as_str().trim()) {
            let is_everywhere = ["--registry <PATH>", "--json", "-h, --help"].contains(&part);
            if !is_everywhere || command == "serve" {
                writeln!(flags, "{}{part}", if part.starts_with("Usage") { "" } else { "  " }).unwrap();
            }
        }
    }
    snapshot("flags", &flags);
}

#[test]
fn lists() {
    let project = project();
    let mut t = Transcript::new(&project);
    t.host.call("run_test_unittest", json!({"scope": "crc"}));
    t.tool("get_test_list_pytest", json!({}));
    t.tool("get_test_list_pytest", json!({"query": "power", "detail": "full"}));
    t.tool("get_test_list_unittest", json!({}));
    t.tool("get_test_list_all", json!({}));
    t.both("list");
    t.tool("get_test_list_all", json!({"detail": "full"}));
    t.both("list --full");
    t.both("list nothing-like-it");

    project.registry(&(100..300).map(|n| format!("[pytest.CT-{n}]\npath = 'tests/test_it.py'\n")).collect::<String>());
    let first = t.host.call("get_test_list_pytest", json!({}));
    t.pages(first, "test_ids", "get_test_list_pytest", json!({}));
    t.check("lists");
}

#[test]
fn the_machine() {
    let project = project();
    // Stand-ins, since a snapshot cannot depend on where this machine keeps its programs.
    for (program, version) in [("pandoc", "pandoc 3.1.2"), ("mkdocs", "mkdocs, version 1.6.1")] {
        project.write(&format!("bin/{program}"), &format!("#!/bin/sh\necho '{version}'\n"));
        Output::of(project.program("chmod").args(["+x", &format!("bin/{program}")])).expect(0);
    }
    let programs = project.path("bin");
    let project = project.env("PATH", programs);
    let mut t = Transcript::new(&project);
    t.tool("get_test_envs", json!({}));
    t.both("envs");
    t.check("envs");
}

#[test]
fn refusals() {
    let project = project();
    let mut t = Transcript::new(&project);
    let unknown = "20200101_000000_000000";
    for (tool, arguments) in [
        ("run_test_pytest", json!({})),
        ("run_test_pytest", json!({"test_id": "CT-2"})),
        ("run_test_pytest", json!({"test_id": "unit"})),
        ("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "hil"})),
        ("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "real"})),
        ("run_test_pytest", json!({"test_id": "CT-GONE", "fixture_mode": "hil"})),
        ("run_test_pytest", json!({"test_id": "CT-1", "args": "-x"})),
        ("run_test_pytest", json!({"test_id": "CT-1", "timeout_seconds": 0})),
        ("run_test_pytest", json!({"test_id": "CT-1", "station": "bench_2"})),
        ("run_test_unittest", json!({"scope": "unti"})),
        ("run_test_all", json!({"pytest_test_id": "CT-2"})),
        ("get_run", json!({"execution_id": unknown})),
        ("get_run", json!({"execution_id": "../x"})),
        ("get_run_log", json!({"execution_id": unknown})),
        ("cancel_run", json!({"execution_id": unknown})),
        ("rerun_failed", json!({})),
        ("flaky_check", json!({"test_id": "CT-1", "runs": 0})),
        ("diagnose_failure", json!({"execution_id": unknown})),
        ("get_test_history", json!({"test_id": "CT-2"})),
        ("get_test_list_pytest", json!({"cursor": "x"})),
        ("get_branch_diff", json!({})),
        ("get_test_coverage_for_file", json!({"path": "tests/test_it.py"})),
        ("set_note", json!({"test_id": "CT-2", "text": "x"})),
        ("update_latest_result", json!({"test_type": "pytest", "test_id": "CT-1"})),
        ("update_mkdocs", json!({"test_type": "pytest", "test_id": "CT-1"})),
    ] {
        t.tool(tool, arguments);
    }
    t.request("tools/call", json!({"name": "run_shell", "arguments": {}}));
    t.request("resources/read", json!({"uri": "test-envs://nothing"}));
    t.both("run CT-2");
    t.both("run CT-1 --mode hil");
    for line in ["run", "run CT-1 --mode real", "rerun", "diagnose", "report", "publish --all", "prune", "lab stations"]
    {
        t.command(line);
    }
    t.command(&format!("show {unknown}"));
    t.command("equipment recover");

    project.registry("[pytest.CT-1]\npaht = 'tests/test_it.py'");
    t.tool("get_test_list_all", json!({}));
    t.both("list");
    t.both("check");
    t.check("refusals");
}
