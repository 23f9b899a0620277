use crate::common::*;

#[test]
fn a_held_back_variable_that_tests_read_is_named_on_a_pass_and_no_other_is() {
    let read = ["SIMULATOR", "BOARD_REV", "VENDOR_LICENSE_FILE", "PROBE"];
    let unread = ["CLOUD_ACCOUNT", "COLUMNS", "CI", "PAT_CHED", "TEST_REQUEST"];
    let project = read.iter().chain(&unread).fold(Project::with_python(python()), |it, name| it.env(name, "80"));
    project.tests(
        "
        import copy, shutil
        def joined(*parts): return '_'.join(parts)
        def test_plain(monkeypatch):
            monkeypatch.setenv(joined('PAT', 'CHED'), '1')
            copy.deepcopy(os.environ), shutil.get_terminal_size(), os.getenv('NEVER_SET'), os.environ['TEST_REQUEST']
            assert os.getenv(joined('BOARD', 'REV'), 'A') == 'A'
        @pytest.mark.skipif('SIMULATOR' not in os.environ and 'PROBE' not in dict(os.environ), reason='no licence')
        def test_simulation(): assert False",
    );
    let mut host = project.serve();
    for args in ["[]", "[]", "['-n', '1']"] {
        project.registry(&format!("[pytest.CT-1]\npath = 'tests'\nargs = {args}"));
        let run = host.run("CT-1");
        assert_verdict(&run, "PASS", "passed");
        assert_eq!(list(&run["warnings"]).len(), read.len(), "{run:#}");
        read.iter().for_each(|name| assert_contains(&run["warnings"], name));
    }
    project.registry("pass_env = ['SIMULATOR', 'BOARD_*']\n[pytest.CT-1]\npath = 'tests'");
    let run = host.run("CT-1");
    assert_eq!((&*counts(&run), &run["warnings"]), ("2 failed", &json!([])));
}

#[test]
fn tests_get_what_a_shell_would_give_and_nothing_of_ours_that_changes_python() {
    let project = Project::new().env("SDK", "/opt/sdk").env("LAB_TOKEN", "hunter2hunter2").env("PWD", "/elsewhere");
    let library = project.path("lib");
    let project = project.env("PYTHONPATH", library).env("PYTEST_ADDOPTS", "-k nothing");
    project.write("lib/boardlib.py", "");
    project.registry(
        "
        env = { A = '$Z/a', Z = '${SDK}/z', FLAGS = '-O2' }
        [pytest.CT-1]
        path = 'tests'
        [pytest.CT-1.env]
        FLAGS = '%FLAGS% -g'
        KEPT = 'pa$$word 100% %H%M a%2Fb $5 $$SDK $$ORIGIN'
        TYPO = '$SKD/bin'
        MINE = '~/x'
        URL = 'https://$LAB_TOKEN@lab'",
    );
    project.tests(
        "
        import boardlib, json
        def test_it():
            print(os.environ['URL'])
            assert os.environ['MINE'] == os.path.expanduser('~') + '/x'
            Path('seen').write_text(json.dumps(dict(os.environ)))",
    );
    let run = project.json(&["run", "CT-1"]);
    assert_verdict(&run, "PASS", "passed");
    let seen: Value = serde_json::from_str(&project.read("seen")).unwrap();
    let expected = json!({
        "A": "/opt/sdk/z/a", "FLAGS": "-O2 -g", "KEPT": "pa$$word 100% %H%M a%2Fb $5 $SDK $ORIGIN", "TYPO": "$SKD/bin",
        "PWD": project.root, "PYTHONIOENCODING": null, "PYTHONUNBUFFERED": null,
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&seen[name], value, "{name}");
    }
    assert_contains(project.log(&run), "https://***@lab");
    assert_eq!(list(&run["warnings"]).len(), 2, "{run:#}");
    ["PYTEST_ADDOPTS", "SKD is not set"].iter().for_each(|part| assert_contains(&run["warnings"], part));
    assert_contains(project.cli(&["check"]).stdout, "SKD is not set");
}

#[test]
#[cfg(unix)]
fn path_can_be_extended() {
    let project = Project::new();
    project.write("probe/flash", "#!/bin/sh\n");
    Output::of(project.program("chmod").args(["+x", "probe/flash"])).expect(0);
    project
        .registry("env = { PATH = '$PWD/probe:$PATH', PYTHONPATH = 'lib:$PYTHONPATH' }\n[pytest.CT-1]\npath = 'tests'");
    project
        .tests("def test_it(): assert os.system('flash && git --version') == 0 and os.getenv('PYTHONPATH') == 'lib'");
    let run = project.json(&["run", "CT-1"]);
    assert_eq!((verdict(&run), &run["warnings"]), (("PASS", "passed"), &json!([])));
}

#[test]
fn the_robot_framework_recipe_works() {
    let page = std::fs::read_to_string(repository("docs/runners.md")).unwrap();
    let project = super::with_extras_on_path(Project::new()).env("BOARD", "rev-c");
    project.registry(page[page.find("[unittest.robot]").unwrap()..].split("```").next().unwrap());
    project.write(
        "tests/robot/boot.robot",
        "
        *** Test Cases ***
        Boots
            Log To Console    5 µs
        Answers
            Should Be Equal    %{BOARD=none}    rev-c",
    );
    let run = project.json(&["run", "robot"]);
    assert_eq!((&*counts(&run), text(&run["failures"][0]["message"])), ("1 passed, 1 failed", "none != rev-c"));
    assert_contains(project.log(&run), "5 µs");
    assert_contains(&run["warnings"], "BOARD");
    assert_contains(&project.result(&run)["collected"], "log.html");
}

#[test]
fn a_variable_that_is_asked_of_a_copy_or_by_its_start_or_inside_a_command_is_named() {
    let project = Project::new().env("SIM_HOME", "x").env("BOARD_1", "x");
    project
        .write("helper.py", "import os\nENV = dict(os.environ)\nBOARDS = [n for n in ENV if n.startswith('BOARD_')]");
    project.write(
        "conftest.py",
        "import helper, pytest\n@pytest.fixture\ndef sim(): 'SIM_HOME' in helper.ENV or pytest.skip()",
    );
    project.tests("def test_it(): pass\ndef test_sim(sim): assert False");
    let warnings = project.json(&["run", "CT-1"])["warnings"].take();
    ["SIM_HOME", "BOARD_1"].iter().for_each(|name| assert_contains(&warnings, name));

    project.remove("conftest.py");
    project.registry("[pytest.CT-1]\ncommand = ['{python}', '-m', 'pytest', 'tests', '--junitxml={junit}']");
    project.tests(
        "def test_it(): pass\n@pytest.mark.skipif('SIM_HOME' not in os.environ, reason='no')\ndef test_sim(): 1 / 0",
    );
    assert_contains(&project.json(&["run", "CT-1"])["warnings"], "SIM_HOME");
}
