//! Declared values, and what else a case can say of itself.

use crate::common::*;

const REGISTRY: &str = r#"
    [equipment.psu]
    safe_state = ['{python}', '-c', 'import os; open("off", "w").write(os.environ["TEST_PARAM_REV"])']
    [pytest.CT-1]
    path = 'tests/test_it.py'
    fixture_modes = ['mock', 'hil']
    equipment = ['psu']
    [pytest.CT-1.params]
    vcc = { min = 3, max = 3.6, default = 3.3, unit = 'V' }
    rev = { choices = ['B', '7'], default = 'B' }
    cycles = { min = 1, max = 9, default = 2 }
    fast = { choices = [true, false], default = false }
    serial = { pattern = '[A-Z][0-9]{2}|none', default = 'none' }
"#;
const PRINTS: &str = "def test_it(ct_params): print('got', sorted(ct_params.items()), os.environ['TEST_PARAM_VCC'])";

fn project(tests: &str) -> Project {
    let project = Project::new().allow_hil();
    project.registry(REGISTRY);
    project.tests(tests);
    project
}

fn run_with(host: &mut Host, params: Value) -> Value {
    host.call("run_test_pytest", json!({"test_id": "CT-1", "params": params}))
}

#[test]
fn values_reach_tests_and_commands_in_their_declared_type() {
    let project = project(PRINTS);
    let typed = "got [('cycles', 4), ('fast', True), ('rev', '7'), ('serial', 'none'), ('vcc', 3.0)] 3.0";
    let mut host = project.serve();
    assert_eq!(host.run("CT-1")["params"]["vcc"], 3.3);
    let run = run_with(&mut host, json!({"vcc": 3, "cycles": 4.0, "fast": true, "rev": "7"}));
    assert_contains(project.log(&run), typed);
    assert_eq!(project.result(&run)["params"], run["params"]);
    assert_contains(project.read(text(&run["reports"]["markdown"])), "vcc=3.0");

    let flags = "run CT-1 --mode hil --param vcc=3 --param cycles=4 --param fast=True --param rev=7";
    assert_contains(project.log(&project.json(&flags.split(' ').collect::<Vec<_>>())), typed);
    assert_eq!(project.read("off"), "7");

    let listed = host.call("get_test_list_pytest", json!({}));
    assert_eq!(listed["test_ids"][0]["params"]["vcc"], json!({"min": 3, "max": 3.6, "default": 3.3, "unit": "V"}));
    assert_contains(project.cli(&["list"]).all(), "a number from 3 to 3.6 V");
    let all = host.call("run_test_all", json!({"params": {"cycles": 9}}));
    assert_eq!(all["pytest"][0]["params"]["cycles"], 9, "{all:#}");
}

#[test]
fn a_wrong_value_starts_nothing() {
    let project = project(PRINTS);
    let mut host = project.serve();
    for (params, hint) in [
        (json!({"vcc": 3.61}), "from 3 to 3.6 V"),
        (json!({"vcc": "3.1"}), "a number"),
        (json!({"vcc": true}), "a number"),
        (json!({"vcc": null}), "must be a number, a text"),
        (json!({"vcc": [3.1]}), "must be a number, a text"),
        (json!({"cycles": 1.5}), "a whole number"),
        (json!({"rev": 7}), "one of \"B\", \"7\""),
        (json!({"serial": "A17; reboot"}), "matches"),
        (json!({"serial": "A17\n"}), "one line"),
        (json!({"serial": "xnone"}), "matches"),
        (json!({"vc": 3.1}), "Did you mean `vcc`?"),
        (json!("vcc=3.1"), "an object"),
    ] {
        for tool in ["run_test_pytest", "flaky_check", "run_test_all"] {
            let name = if tool == "run_test_all" { "pytest_test_id" } else { "test_id" };
            let refused = host.refusal(tool, json!({name: "CT-1", "params": params}));
            assert_eq!(refused.code, "invalid_argument");
            assert_contains(refused.message, hint);
        }
    }
    for flags in [&["vcc=nan"][..], &["vcc"], &["vcc="], &["vcc=3,1"], &["vcc=3.1", "--param", "vcc=3.2"]] {
        project.cli(&[&["run", "CT-1", "--param"], flags].concat()).expect(2);
    }
    project.registry("[pytest.CT-1]\npath = 'tests'\nparams.serial = { pattern = 'A.' }");
    assert_contains(host.refusal("run_test_pytest", json!({"test_id": "CT-1"})).message, "has no default");
    assert!(!project.has("reports/results"));
}

#[test]
fn a_wrong_declaration_is_reported_with_its_line() {
    let project = Project::new();
    for (declaration, hint) in [
        ("vcc = 3.3", "a table such as"),
        ("vcc = { default = 3.3 }", "exactly one"),
        ("vcc = { min = 3.0 }", "both `min` and `max`"),
        ("vcc = { min = 4, max = 3 }", "not above"),
        ("vcc = { min = 3, max = inf }", "finite"),
        ("vcc = { min = 3, max = 4, default = 5 }", "`default`"),
        ("vcc = { min = 3, maxx = 4 }", "Did you mean `max`?"),
        ("rev = { choices = [] }", "one type"),
        ("rev = { choices = ['B', 1] }", "one type"),
        ("sn = { pattern = 'a)|(b' }", "regular expression"),
        ("'v cc' = { choices = [1] }", "another name"),
        ("A = { choices = [1] }", "twice"),
    ] {
        project
            .registry(&format!("[pytest.CT-1]\npath = 'tests'\n[pytest.CT-1.params]\na.choices = [1]\n{declaration}"));
        let said = project.cli(&["list"]).expect(2).all();
        assert_contains(&said, "test_envs.toml:8:");
        assert_contains(&said, hint);
    }
    project
        .registry("[unittest.a]\npath = 'a'\nparams.n.choices = [1]\n[unittest.b]\npath = 'b'\nparams.n.choices = [2]");
    assert_contains(project.cli(&["list"]).expect(2).all(), "the scope a declares `n` differently");
}

#[test]
fn only_runs_with_the_same_values_are_compared() {
    let project = project(
        "def test_it(ct_params, ct_result):
             ct_result.measure('rail', ct_params['vcc'])
             assert ct_params['vcc'] < 3.5 or Path('fix.py').exists()",
    );
    project.commit();
    let mut host = project.serve();
    let failed = run_with(&mut host, json!({"vcc": 3.6}));
    let other = run_with(&mut host, json!({"vcc": 3.0}));
    assert_eq!((&other["fixed"], &project.result(&other)["cases"][0]["flaky"]), (&json!([]), &Value::Null));

    let rerun = host.call("rerun_failed", json!({"execution_id": failed["execution_id"]}));
    assert_eq!((&rerun["params"], text(&rerun["failures"][0]["history"])), (&failed["params"], "recurring"));
    let check = host.call("flaky_check", json!({"test_id": "CT-1", "case_id": "tests/test_it.py::test_it", "runs": 2}));
    assert_eq!(check["pattern"], "FF");
    project.write("fix.py", "");
    assert_eq!(run_with(&mut host, json!({"vcc": 3.6}))["fixed"], json!(["tests/test_it.py::test_it"]));

    let history = host.call("get_test_history", json!({"test_id": "CT-1"}));
    assert_eq!((list(&history["trends"]).len(), &history["runs"][0]["params"]), (2, &failed["params"]));
    for trend in list(&history["trends"]) {
        assert!(list(&trend["values"]).iter().all(|value| value.as_f64() == trend["params"]["vcc"].as_f64()));
    }
}

#[test]
fn a_case_names_its_requirements_and_the_x_axis_of_a_series() {
    let project = project(
        "
        pytestmark = pytest.mark.verifies('REQ-0')
        @pytest.mark.verifies('REQ-1', 'REQ-2')
        def test_sweep(ct_result):
            ct_result.measure('gain', [0, -1, -3, -20], 'dB', x=[10, 100, 1000, 10000], x_unit='Hz', x_name='frequency')
            ct_result.measure('long', [9 * (i == 1234) for i in range(5000)], x=(i / 2 for i in range(5000)))
            for wrong in ([1], [1, float('nan')], 'ab'):
                with pytest.raises((TypeError, ValueError)): ct_result.measure('bad', [1, 2], x=wrong)
        @pytest.mark.skip
        def test_skipped(): pass",
    );
    let run = project.json(&["run", "CT-1", "--pandoc", "html"]);
    assert_verdict(&run, "PASS", "passed");
    let cases = &project.result(&run)["cases"];
    assert_eq!(
        (&cases[0]["verifies"], &cases[1]["verifies"]),
        (&json!(["REQ-1", "REQ-2", "REQ-0"]), &json!(["REQ-0"]))
    );
    let [gain, long] = list(&cases[0]["measurements"]) else { panic!("{cases:#}") };
    assert_eq!(gain["x"], json!({"name": "frequency", "unit": "Hz", "values": [10, 100, 1000, 10000]}));
    let spike = list(&long["value"]).iter().position(|value| value == 9).unwrap();
    assert_eq!(long["x"]["values"][spike], 617);
    assert_contains(project.read(text(&long["series"]["path"])), "617.0,9");
    assert_contains(project.read(text(&run["reports"]["markdown"])), "4 points over frequency");
}

#[test]
fn the_fixtures_work_under_plain_pytest() {
    let project = project(
        "@pytest.mark.verifies('REQ-1')
def test_it(ct_params, ct_result):
    ct_result.progress(1, 2)
    print('got', ct_params['vcc'], ct_params['cycles'], ct_result.ask('Lit?', ['yes', 'no'], mock='no'))",
    );
    project.write("typed", "perhaps\nYES\n");
    let pytest = |variables: &[(&str, &str)]| {
        let mut command = project.program(plain_python());
        command.args(["-m", "pytest", "-p", "pytest_test_envs.plugin", "-rP", "--strict-markers"]);
        command.env("PYTHONPATH", repository("python")).envs(variables.iter().copied());
        Output::of(command.stdin(std::fs::File::open(project.path("typed")).unwrap()))
    };
    assert_contains(pytest(&[]).expect(0).all(), "got 3.3 2 no");
    assert_contains(pytest(&[("TEST_PARAM_VCC", "3"), ("TEST_FIXTURE_MODE", "hil")]).expect(0).all(), "got 3.0 2 yes");
    assert_contains(pytest(&[("TEST_PARAM_VCC", "12")]).expect(1).all(), "TEST_PARAM_VCC=12 is not allowed");
    assert_contains(pytest(&[("TEST_PARAM_VC", "3")]).expect(1).all(), "TEST_PARAM_VC is set");
}
