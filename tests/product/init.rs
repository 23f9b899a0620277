//! `init` and `check`.

use test_envs::registry::Registry;

use crate::common::*;

fn unadopted() -> Project {
    let project = Project::new();
    project.remove("test_envs.toml");
    project
}

/// A line for each target: its name, its modes and its paths.
fn targets(project: &Project) -> Vec<String> {
    let registry = Registry::load(&project.path("test_envs.toml")).unwrap();
    let lines = registry.targets().map(|one| format!("{} {:?} {}", one.name, one.modes(), one.paths().join(" ")));
    lines.map(|line| line.replace("tests/test_it.py::", "")).collect()
}

#[test]
fn markers_are_found_in_every_usual_form_without_running_anything() {
    let project = unadopted();
    project.tests(
        r#"
        Path("imported").touch()
        UART = "CT-1.2"
        jtag = pytest.mark.ct(test_id="JTAG", fixture_mode="HIL")
        pytestmark = [pytest.mark.slow, pytest.mark.ct("REST")]

        @pytest.mark.ct(  # timing
            test_id=UART, category='timing', fixture_id="F-1",
            test_prompt=("Look at the \"clock\" "
                         "tree."),
        )
        @pytest.mark.parametrize("baud", [1, 2])
        async def test_uart(baud): pass

        class Shared:
            def test_inherited(self): pass

        @jtag
        class TestJtag(Shared):
            def test_flash(self): pass
            @pytest.mark.ct(test_id=UART)
            def test_own(self): pass

        @pytest.fixture
        def test_data(): pass

        # @pytest.mark.ct(test_id="COMMENT")
        def test_rest():
            """@pytest.mark.ct(test_id="DOCSTRING")"""
        "#,
    );
    project
        .write_bytes("tests/test_it.py", format!("\u{feff}{}", project.read("tests/test_it.py").replace('\n', "\r\n")));
    assert_eq!(project.json(&["init"])["warnings"], json!([]));
    assert_eq!(
        targets(&project),
        [
            "CT-1.2 [Mock] test_uart TestJtag::test_own",
            "JTAG [Hil] TestJtag::test_flash TestJtag::test_inherited",
            "REST [Mock] test_rest"
        ]
    );
    let registry = Registry::load(&project.path("test_envs.toml")).unwrap();
    assert_eq!(registry.file.pytest[0].prompt.as_deref(), Some("Look at the \"clock\" tree."));
    assert_eq!(registry.file.pytest[0].fixture_id.as_deref(), Some("F-1"));
    assert!(!project.has("imported"));
}

#[test]
fn what_is_in_doubt_stays_behind_the_gate_and_is_named() {
    let project = unadopted();
    project.write("tests/HIL/test_power.py", "def test_power(): pass");
    project.tests(
        r#"
        @pytest.mark.ct(test_id="MIXED", fixture_mode="mock")
        def test_a(): pass
        @pytest.mark.ct(test_id="MIXED", fixture_mode="hil")
        def test_b(): pass
        @pytest.mark.ct(test_id="COMPUTED", fixture_mode=os.getenv("MODE"))
        def test_c(): pass
        @pytest.mark.ct(test_id=f"CT-{1}")
        def test_d(): pass
        @pytest.mark.ct(test_id="../up")
        def test_e(): pass
        @pytest.mark.parametrize("n", [pytest.param(1, marks=pytest.mark.ct(test_id="ONE"))])
        def test_f(n): pass
        "#,
    );
    let said = project.cli(&["init"]).expect(0).all();
    assert_eq!(targets(&project), ["MIXED [Hil] test_a test_b", "COMPUTED [Hil] test_c", "HIL [Hil] tests/HIL"]);
    for part in ["test_it.py:2", "test_it.py:6", "test_it.py:8", "`../up`", "test_it.py:12", "test_f has no ct marker"]
    {
        assert_contains(&said, part);
    }
}

#[test]
fn folders_become_scopes_and_the_project_s_settings_are_found() {
    let project = unadopted();
    let tests = ["test_top.py", "a/tests/x_test.py", "b/tests/test_x.py", "b/tests/deep/test_x.py", "unit/c/test_x.py"];
    let foreign = ["env/lib/test_x.py", ".tox/test_x.py", "build/test_x.py", "other/test_x.py"];
    for file in tests.iter().chain(&foreign).chain(&["other/test_envs.toml", "env/pyvenv.cfg", "test_reports/old"]) {
        project.write(file, "");
    }
    project.cli(&["init"]).expect(0);
    let scopes = ["tests [Mock] test_top.py", "a-tests [Mock] a/tests", "b-tests [Mock] b/tests", "unit [Mock] unit"];
    assert_eq!(targets(&project), scopes);
    assert_contains(project.read("test_envs.toml"), "\npython = \"env\"");
    assert_contains(project.read("test_envs.toml"), "\ndir = \"test_reports\"");
}

#[test]
fn pytest_s_own_settings_decide_what_is_a_test() {
    for (file, settings, expected) in [
        ("setup.cfg", "[tool:pytest]\ntestpaths =\n  qa\n  gone\npython_files = check_*.py\n", "qa [Mock] qa"),
        ("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '--ignore=old'", "tests [Mock] tests"),
        ("pytest.ini", "[pytest]\naddopts = --doctest-modules", "tests [Mock] ."),
    ] {
        let project = unadopted();
        project.write(file, settings);
        ["qa/check_a.py", "tests/test_a.py", "old/test_a.py"].iter().for_each(|file| project.write(file, ""));
        project.cli(&["init"]).expect(0);
        assert_eq!(targets(&project), [expected]);
    }
}

#[test]
fn a_second_init_adds_what_is_new_and_keeps_the_edits() {
    let project = unadopted();
    let marked = |id: &str, mode: &str, name: &str| {
        format!("@pytest.mark.ct(test_id='{id}', fixture_mode='{mode}')\ndef test_{name}(): pass\n")
    };
    let cases =
        [("A", "mock", "a"), ("A", "mock", "more"), ("A", "hil", "bench"), ("B", "mock", "b"), ("C", "mock", "c")];
    project.tests(&cases.map(|(id, mode, name)| marked(id, mode, name)).concat());
    let edited =
        "\u{feff}version = 1\r\n# ours\r\n[pytest.a]\r\npath = 'tests\\test_it.py::test_a' # why\r\n# [pytest.C]\r\n";
    project.write_bytes("test_envs.toml", edited);

    assert_contains(project.cli(&["init"]).expect(0).all(), "test_bench has its marker but is not in its `path`");
    assert_eq!(targets(&project), ["a [Mock] test_a test_more", "B [Mock] test_b"]);
    let written = project.read("test_envs.toml");
    assert!(written.starts_with("\u{feff}version = 1\r\n# ours\r\n") && written.contains("] # why\r\n"), "{written}");
    assert_lacks(written.replace("\r\n", ""), "\n");
    assert_eq!(project.json(&["init"])["files"][0]["change"], "unchanged");
    assert_eq!(project.read("test_envs.toml"), written);
}

#[test]
fn check_reports_missing_paths_and_drift() {
    let project = Project::new();
    project.tests(
        r#"
        @pytest.mark.ct(test_id="A", category="timing", fixture_mode="hil")
        def test_a(): pass
        @pytest.mark.ct(test_id="NEW")
        def test_new(): pass
        "#,
    );
    project.registry(
        "
        [pytest.A]
        path = ['tests/test_it.py::test_a', 'tests/test_it.py::test_new', 'tests/test_it.py::test_old']
        category = 'power'
        [unittest.lost]
        path = 'nowhere'
        ",
    );
    let said = project.cli(&["check"]).expect(0).all();
    let drift =
        ["asks for hil", "`power` here", "NEW: marked at", "is marked NEW", "test_old is not in", "nowhere does not"];
    drift.iter().for_each(|part| assert_contains(&said, part));
    project.cli(&["check", "--strict"]).expect(1);

    project.registry("[pytest.A]\npth = 'x'");
    assert_contains(project.cli(&["check"]).expect(2).all(), "test_envs.toml:5");
    let broken = project.read("test_envs.toml");
    project.cli(&["init"]).expect(2);
    assert_eq!(project.read("test_envs.toml"), broken);
}

const HOSTS: [(&str, &str, &str); 4] = [
    ("vscode", ".vscode/mcp.json", "servers"),
    ("claude", ".mcp.json", "mcpServers"),
    ("cursor", ".cursor/mcp.json", "mcpServers"),
    ("codex", ".codex/config.toml", "mcp_servers"),
];

#[test]
fn each_host_s_new_entry_starts_a_server_with_closed_gates() {
    let project = Project::new();
    project.cli(&["init", "--host", "vscode,claude", "--host", "cursor", "--host", "codex"]).expect(0);
    for (host, file, key) in HOSTS {
        let written = project.read(file);
        let settings: Value =
            if host == "codex" { toml::from_str(&written).unwrap() } else { serde_json::from_str(&written).unwrap() };
        let entry = &settings[key]["test-envs"];
        let mut command = project.program(text(&entry["command"]));
        command.current_dir(project.root.parent().unwrap()).args(list(&entry["args"]).iter().map(text));
        command.env_remove("TEST_NAME").env("PYTEST_HIL_ALLOW", "true");
        command.envs(entry["env"].as_object().unwrap().iter().map(|(name, value)| (name, text(value))));
        let mut server = Host::start(&mut command);
        server.initialize();
        let envs = server.call("get_test_envs", json!({}));
        assert_eq!((&envs["test_name"], &envs["mcp"]["pytest_hil_allow"]), (&json!("bench_1"), &json!(false)));
    }
}

#[test]
fn hosts_hand_on_the_state_folder_and_the_variables_that_tests_need() {
    let project = Project::new().env("LAB_TOKEN", "hunter2").env("PYTEST_HIL_ALLOW", "true");
    project.registry("pass_env = ['LM_LICENSE_FILE', 'PYTEST_*']\n[pytest.CT-1]\npath = '.'\npass_env = ['LAB_*']");
    project.write(".codex/config.toml", "[mcp_servers.test-envs]\ncommand = 'x'\nenv_vars = ['OWN']");
    let init = ["init", "--host", "vscode,claude,cursor,codex"];
    assert_contains(&project.json(&init)["warnings"], "takes no wildcards");
    let entries = HOSTS.map(|(host, file, key)| {
        let written = project.read(file);
        assert_lacks(&written, "hunter2");
        let settings: Value =
            if host == "codex" { toml::from_str(&written).unwrap() } else { serde_json::from_str(&written).unwrap() };
        assert_eq!(settings[key]["test-envs"]["env"]["TEST_ENVS_STATE_DIR"], json!(project.state_dir()));
        (host, settings[key]["test-envs"].clone())
    });
    let entries = Value::from_iter(entries);
    assert_eq!(entries["codex"]["env_vars"], json!(["OWN", "LAB_TOKEN", "LM_LICENSE_FILE", "TEST_ENVS_STATE_DIR"]));
    assert_eq!(entries["cursor"]["env"]["LAB_TOKEN"], "${env:LAB_TOKEN}");

    let elsewhere = project.path("elsewhere");
    let again = project.env("TEST_ENVS_STATE_DIR", elsewhere).json(&init);
    assert_eq!(each(&again["files"], "change"), ["unchanged"; 5]);
    assert_eq!(again["warnings"].to_string().matches("equipment locks").count(), 4);
}

#[test]
fn a_host_s_settings_keep_what_was_there() {
    let project = Project::new();
    for (host, file, key) in HOSTS {
        let before = match host {
            "codex" => format!("# ours\nmodel = 'm'\n\n[{key}.other] # theirs\ncommand = 'x'\n"),
            _ => format!(
                "{{\n  // ours\n  \"{key}\": {{\n    \"other\": {{\"command\": \"x\"}}, /* theirs */\n  }},\n}}\n"
            ),
        };
        project.write_bytes(file, format!("\u{feff}{}", before.replace('\n', "\r\n")));
        project.cli(&["init", "--host", host]).expect(0);
        let after = project.read(file);
        before.lines().chain(["TEST_NAME"]).for_each(|line| assert_contains(&after, line));
        assert!(after.starts_with('\u{feff}') && !after.replace("\r\n", "").contains('\n'), "{after}");

        let opened = after.replace("false", "true");
        project.write_bytes(file, &opened);
        project.cli(&["init", "--host", host]).expect(0);
        assert_eq!(project.read(file), opened);
    }
}

#[test]
fn settings_that_cannot_be_parsed_stop_every_change() {
    let project = unadopted();
    for broken in ["{\"servers\": ", "[]", "{\"servers\": []}", &"[".repeat(100_000)] {
        project.write(".vscode/mcp.json", broken);
        assert_contains(project.cli(&["init", "--host", "claude,vscode"]).expect(2).all(), "mcp.json");
        assert_eq!(project.read(".vscode/mcp.json"), broken);
        assert!(!project.has("test_envs.toml") && !project.has(".mcp.json"));
    }
}

#[test]
fn an_adopted_project_runs() {
    let project = unadopted();
    project.write("tests/unit/test_sum.py", "def test_sum(): pass");
    project.tests(
        r#"
        @pytest.mark.ct(test_id="UART", fixture_mode="mock")
        def test_uart(): pass
        @pytest.mark.ct(test_id="JTAG", fixture_mode="hil")
        def test_jtag(): Path("flashed").touch()
        "#,
    );
    project.cli(&["init"]).expect(0);
    assert_eq!(counts(&project.json(&["run", "UART"])), "1 passed");
    assert_eq!(counts(&project.json(&["run", "unit"])), "1 passed");
    project.cli(&["run", "JTAG"]).expect(2);
    assert!(!project.has("flashed"));
}

#[test]
fn a_project_without_pytest_gets_the_unittest_runner() {
    let project = unadopted();
    Output::of(project.program(plain_python()).args(["-m", "venv", "--without-pip", ".venv"])).expect(0);
    project.write("tests/test_it.py", "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass\n");
    project.cli(&["init"]).expect(0);
    assert_eq!(counts(&project.json(&["run", "tests"])), "1 passed");
}

#[test]
fn check_names_what_pasting_did_to_a_registry() {
    let project = Project::new();
    for (pasted, cause) in [
        ("```toml\nversion = 1\n```", "Markdown"),
        ("version =\u{a0}1", "U+00A0"),
        ("version = 1\n[project]\nname = “x”", "U+201C"),
        ("version = \"1\"", "without quotes"),
        ("version = 1\r[project]\r", "LF or CRLF"),
    ] {
        project.write_bytes("test_envs.toml", pasted);
        assert_contains(project.cli(&["check"]).expect(2).all(), cause);
    }
}

#[test]
fn a_marked_class_runs_what_it_inherits_from_another_file() {
    let project = unadopted();
    project.write("tests/base.py", "class Base:\n    def test_inherited(self): assert False\n");
    project.tests(
        r#"
        from base import Base
        class Between(Base): pass
        @pytest.mark.ct(test_id="UART")
        class TestUart(Between):
            def test_own(self): pass
        @pytest.mark.ct(test_id="MIXED")
        class TestMixed(Base):
            @pytest.mark.ct(test_id="JTAG", fixture_mode="hil")
            def test_flash(self): pass
        "#,
    );
    assert_eq!(project.json(&["init"])["warnings"], json!([]));
    assert_eq!(
        targets(&project),
        ["UART [Mock] TestUart", "MIXED [Hil] TestMixed", "JTAG [Hil] TestMixed::test_flash"]
    );
    assert_eq!(counts(&project.json(&["run", "UART"])), "1 passed, 1 failed");

    project.registry("[pytest.UART]\npath = 'tests/test_it.py::TestUart::test_own'");
    assert_contains(project.cli(&["check"]).all(), "TestUart has its marker but is not in its `path`");
}

#[test]
fn unmarked_tests_in_a_hardware_folder_stay_behind_the_gate() {
    let unmarked = "import pytest\ndef test_power(): open('powered', 'w').close()\n";
    let beside_a_marker = format!("{unmarked}@pytest.mark.ct(test_id='A', fixture_mode='hil')\ndef test_a(): pass\n");
    for source in [unmarked, &beside_a_marker] {
        let project = unadopted();
        project.tests("def test_sum(): pass");
        project.cli(&["init"]).expect(0);
        project.write("tests/hil/test_power.py", source);
        let warning = "tests: this scope would run tests/hil/test_power.py::test_power, which is in a hardware folder";
        assert_contains(project.cli(&["check", "--strict"]).expect(1).all(), warning);

        assert_eq!(project.json(&["init"])["warnings"], json!([]));
        assert_verdict(&project.json(&["run", "tests"]), "PASS", "passed");
        assert!(!project.has("powered"));

        let registry = project.read("test_envs.toml");
        let (kept, _) = registry.split_once("[pytest.hil]").unwrap();
        project.write("test_envs.toml", &format!("{kept}# [pytest.hil]\n"));
        assert_contains(project.cli(&["init"]).expect(0).all(), warning);
    }
}

#[test]
fn what_is_commented_out_stays_out_and_check_names_what_is_in_no_target() {
    let project = unadopted();
    project.tests("@pytest.mark.ct(test_id='A')\ndef test_1(): pass\n@pytest.mark.ct(test_id='A')\ndef test_2(): pass");
    for folder in ["one/tests", "two/tests", "slow"] {
        project.write(&format!("{folder}/test_x.py"), "def test_x(): pass");
    }
    project.cli(&["init"]).expect(0);
    let unwanted = |line: &str| ["test_2", "two", "slow"].iter().any(|word| line.contains(word));
    let edit = |line: &str| if unwanted(line) { format!("# {line}  # not now\n") } else { format!("{line}\n") };
    let edited: String = project.read("test_envs.toml").lines().map(edit).collect();
    project.write("test_envs.toml", &edited);
    project.cli(&["init"]).expect(0);
    assert_eq!(project.read("test_envs.toml"), edited);

    assert_eq!(project.json(&["check"])["warnings"], json!([]));
    project.write("test_envs.toml", &edited.replace("[pytest.A]", "[pytest.A]\n# path = 'later'"));
    project.write("later/test_new.py", "def test_new(): pass");
    assert_contains(project.json(&["check"]), "later/test_new.py");
}

#[test]
fn what_the_project_ignores_gets_no_scope() {
    let project = unadopted();
    project.write("pytest.ini", "[pytest]\naddopts = --ignore-glob='*manual*'");
    project.write("conftest.py", "collect_ignore = ['bench']\nif False: collect_ignore_glob = ['tests/*']");
    project.write("more/conftest.py", "collect_ignore_glob = ['*_flash*']");
    for file in ["tests/test_a.py", "bench/test_b.py", "manual/test_c.py", "more/deep/test_flash.py"] {
        project.write(file, "def test_it(): pass");
    }
    project.cli(&["init"]).expect(0);
    assert_eq!(targets(&project), ["tests [Mock] tests"]);
}

#[test]
fn the_unittest_runner_is_chosen_only_if_it_finds_every_test() {
    const CASE: &str = "import unittest\nclass Checks(unittest.TestCase):\n    def test_it(self): pass";
    let mixin =
        "import unittest\nclass TestMixin:\n    def test_it(self): pass\nclass A(TestMixin, unittest.TestCase): pass";
    let plain_class = "from unittest import mock\nclass TestC:\n    def test_it(self): pass";
    for (file, source, suits) in [
        ("app/tests.py", CASE, true),
        ("app/testb.py", "import base\nclass B(base.Case):\n    def test_it(self): pass", true),
        ("app/test_d.py", mixin, true),
        ("app/b_test.py", CASE, false),
        ("app/test_c.py", plain_class, false),
    ] {
        let project = unadopted();
        project.write(".venv/pyvenv.cfg", "");
        project.write("tests/test_a.py", CASE);
        project.write(file, source);
        project.cli(&["init"]).expect(0);
        assert_eq!(targets(&project), ["app [Mock] app", "tests [Mock] tests"]);
        assert_eq!(project.read("test_envs.toml").contains("runner = \"unittest\""), suits, "{file}");
    }
}

#[test]
fn a_host_entry_for_another_folder_is_pointed_out() {
    let project = unadopted();
    project.tests("def test_it(): pass");
    assert_eq!(project.json(&["init", "--host", "claude"])["warnings"], json!([]));
    let moved = project.neighbour("moved");
    moved.write(".mcp.json", &project.read(".mcp.json"));
    assert_contains(&moved.json(&["init", "--host", "claude"])["warnings"], "has moved");
}
