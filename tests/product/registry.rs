//! Finding and reading `test_envs.toml`, and what its errors say.

use crate::common::*;

#[test]
fn an_error_names_the_file_the_line_and_the_mend() {
    let project = Project::new();
    let broken = [
        ("[pytest.A]\npath = 'a'\ntimeout_second = 5", 4, "timeout_seconds"),
        ("[pytests.A]\npath = 'a'", 2, "pytest"),
        ("[pytest.A]\npath = 'a'\ntimeout_seconds = 'long'", 4, "whole number"),
        ("[pytest.A]\npath = 'a'\nfixture_modes = ['hill']", 4, "hil"),
        ("[pytest.A]\npath = 'tests/../../a'", 3, "not inside the project"),
        ("[pytest.A]\ndescription = 'nothing to run'", 2, "`path`"),
        ("[pytest.A]\npath = 'a'\n[unittest.a]\npath = 'a'", 4, "already in use"),
        ("[pytest.'-A']\npath = 'a'", 2, "starts with a letter"),
        ("[unittest.a]\npath = 'a'\nfixture_modes = ['hil']", 4, "only a TEST ID"),
        ("[pytest.A]\npath = 'a'\ndefault_mode = 'hil'", 4, "fixture_modes"),
        ("[equipment.psu]\n[pytest.A]\npath = 'a'\nequipment = ['psu']", 5, "\"hil\""),
        ("[equipment.psu]\n[pytest.A]\npath = 'a'\nfixture_modes = ['hil']\nequipment = ['pus']", 6, "psu"),
        ("[pytest.A]\ncommand = ['make']\nfixture_modes = ['mock', 'hil']", 4, "`.hil` table"),
        ("[pytest.A]\npath = \"tests\\unit\"", 3, "single quotes"),
    ];
    for (tables, line, mend) in broken {
        project.write("test_envs.toml", &format!("version = 1\n{tables}\n"));
        let said = project.cli(&["check"]).expect(2).all();
        assert_contains(&said, &format!("test_envs.toml:{line}:"));
        assert_contains(&said, mend);
    }
}

#[test]
fn without_a_registry_the_server_starts_and_every_tool_says_so() {
    let project = Project::new();
    project.remove("test_envs.toml");
    let mut host = project.serve();
    for tool in list(&host.request("tools/list", json!({}))["tools"]) {
        let required = tool["inputSchema"]["required"].as_array().cloned().unwrap_or_default();
        let arguments = required.iter().map(|name| (text(name).to_owned(), json!("pytest"))).collect();
        let refused = host.refusal(text(&tool["name"]), Value::Object(arguments));
        assert_eq!(refused.code, "invalid_registry", "{}: {refused:?}", tool["name"]);
        assert_contains(refused.message, "test-envs init");
    }
}

#[test]
fn an_edit_takes_effect_at_the_next_call() {
    let project = Project::new();
    project.tests("def test_it(): pass");
    let mut host = project.serve();
    assert_verdict(&host.run("CT-1"), "PASS", "passed");
    project.registry("[pytest.CT-2]\npath = 'tests/test_it.py");
    assert_eq!(host.refusal("run_test_pytest", json!({"test_id": "CT-1"})).code, "invalid_registry");
    project.registry("[pytest.CT-2]\npath = 'tests/test_it.py'");
    assert_eq!(host.refusal("run_test_pytest", json!({"test_id": "CT-1"})).code, "unknown_target");
    assert_verdict(&host.run("CT-2"), "PASS", "passed");
}

#[test]
fn a_file_saved_on_windows_works_like_a_clean_one() {
    let project = Project::new();
    project.tests("def test_it(): pass");
    project.registry("[pytest.CT-1]\npath = '.\\Tests\\Test_It.py::test_it'");
    let source = format!("\u{feff}{}", project.read("test_envs.toml").replace('\n', "\r\n"));
    let utf16: Vec<u8> = source.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [source.into_bytes(), utf16] {
        project.write_bytes("test_envs.toml", saved);
        let run = project.json(&["run", "ct-1"]);
        assert_eq!(each(&project.result(&run)["cases"], "id"), ["tests/test_it.py::test_it"]);
    }
}

#[test]
fn the_option_outranks_the_variable_which_outranks_the_nearest_file() {
    let project = Project::new();
    for name in ["by-option", "by-variable"] {
        project.write(&format!("{name}/test_envs.toml"), &format!("version = 1\n[pytest.{name}]\npath = '.'"));
    }
    project.write("deep/down/file", "");
    let listed = |arguments: &[&str], variable: &str| {
        let mut command = project.command(arguments);
        Output::of(command.current_dir(project.path("deep/down")).env("TEST_ENVS_REGISTRY", variable)).expect(0).stdout
    };
    let variable = "../../by-variable/test_envs.toml";
    assert_contains(listed(&["list"], ""), "CT-1");
    assert_contains(listed(&["list"], variable), "by-variable");
    assert_contains(listed(&["list", "--registry", "../../by-option/test_envs.toml"], variable), "by-option");
}

#[test]
fn a_missing_file_affects_only_its_own_target() {
    let project = Project::new();
    project.tests("def test_it(): pass");
    project.registry("[pytest.CT-1]\npath = 'tests/test_it.py'\n[pytest.CT-2]\npath = 'tests/test_moved.py'");
    let mut host = project.serve();
    let run = host.run("CT-2");
    assert_verdict(&run, "ERROR", "collection_error");
    assert_contains(&run["collection_errors"], "tests/test_moved.py");
    assert_verdict(&host.run("CT-1"), "PASS", "passed");
    assert_contains(project.cli(&["check"]).all(), "tests/test_moved.py");
}

#[test]
fn the_published_schemas_are_those_of_the_binary() {
    for name in ["registry", "result"] {
        let path = format!("docs/schemas/{name}.json");
        let published: Value = serde_json::from_slice(&std::fs::read(repository(&path)).unwrap()).unwrap();
        let current = Project::new().cli(&["schema", name]).expect(0).json();
        assert!(published == current, "run `cargo run -- schema {name} > {path}`");
    }
}
