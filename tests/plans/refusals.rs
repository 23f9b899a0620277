//! What is wrong with a plan is said before its first run.

use crate::common::*;
use crate::{THREE_RUNS, WAIVER, register, release};

#[test]
fn an_error_in_a_plan_names_its_line() {
    let project = release(THREE_RUNS);
    let step = |keys: &str| format!("steps = [\n{{ target = 'CT-1' }},\n{{ {keys} }}, # here\n]");
    let waiver = |from: &str, to: &str| format!("{THREE_RUNS}{}", WAIVER.replace(from, to));
    let plans = [
        (step("target = 'CT-2'"), "step 2: `CT-2` is not a registered TEST ID or scope. Did you mean `CT-1`?"),
        (step("target = 'CT-1', matrix = { vcc = [3.0, 12] }"), "`vcc` of CT-1 must be a number from 3.0 to 3.6"),
        (step("target = 'CT-1', matrix = { vc = [3.0] }"), "Did you mean `vcc`?"),
        (step("target = 'CT-1', matrix = { vcc = [] }"), "at least one value"),
        (step("target = 'CT-1', repeat = 0"), "at least 1"),
        (step("target = 'CT-1', repeats = 2"), "Did you mean `repeat`?"),
        (
            "steps = [{ target = 'CT-1', repeat = 4000000000, matrix = { rev = ['B', 'C'] } }] # here".into(),
            "may have 20000",
        ),
        ("steps = [] # here".into(), "needs a step"),
        (waiver("2999-01-01", "'31.03.2027' # here"), "year-month-day"),
        (waiver("'Quality'", "' ' # here"), "waiver 1: `approved_by` is empty"),
    ];
    for (plan, message) in plans {
        register(&project, &plan);
        let line = project.read("test_envs.toml").lines().position(|line| line.contains("# here")).unwrap() + 1;
        let said = project.cli(&["plan", "release"]).expect(2).stderr;
        assert_contains(&said, &format!("test_envs.toml:{line}: "));
        assert_contains(&said, message);
    }
}

#[test]
fn the_gate_the_values_and_the_specification_are_checked_for_every_step_first() {
    let project = release(
        "steps = [{ target = 'CT-1', mode = 'mock', params = { vcc = 3 } }, { target = 'CT-1', matrix = { vcc = [3.0, 3.6] } }]",
    );
    let code = |arguments: &[&str]| text(&project.json(&[&["plan"], arguments].concat())["error"]["code"]).to_owned();
    assert_eq!(code(&["relase"]), "unknown_target");
    for wrong in ["rev=D", "amps=1", "vcc=3.3"] {
        assert_eq!(code(&["release", "--param", wrong, "--detach"]), "invalid_argument", "{wrong}");
    }
    let (plan, ask) = (json!({"plan": "release"}), [("PYTEST_HIL_ALLOW", "ask")]);
    Output::of(project.command(&["allow", "CT-1", "--for", "1h", "--runs", "1"]).envs(ask)).expect(0);
    for gate in [ask, [("PYTEST_HIL_ALLOW", "false")]] {
        assert_eq!(project.serve_with(&gate).refusal("run_test_plan", plan.clone()).code, "hil_not_allowed");
    }
    project.write("spec.csv", "id,title\nREQ-1,a\nREQ-1,b\n");
    assert_contains(project.cli(&["plan", "release"]).expect(2).stderr, "spec.csv:3: ");
    assert_contains(project.cli(&["check"]).all(), "spec.csv:3: ");
    assert!(!project.has("starts"));
    assert_eq!(project.json(&["list"])["plans"], json!([{"plan": "release", "runs": 3}]));
}
