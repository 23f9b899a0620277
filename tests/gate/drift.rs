//! A measurement that moves towards its limit is reported while it still passes.

use crate::common::*;

#[test]
fn drift_shows_on_a_pass_and_trends_name_their_runs() {
    let project = Project::new();
    project.tests(
        "
        def test_rails(ct_result):
            run = int(Path('run').read_text())
            noise = [1, -2, 0, 2, -1, 0, 1, -1][run] / 1000
            ct_result.measure('vcc', 3.3 - 0.03 * run + noise, min=3.0, max=3.6, unit='V')
            ct_result.measure('idle', 1 + 0.5 * (run > 4) + noise, max=2)
            ct_result.measure('steady', 1 + noise, max=2)
            ct_result.measure('better', 1 - 0.1 * run, max=2)
            ct_result.measure('free', run)
            ct_result.metrics.update(boot_ms=100 + run, board='A17', ready=True)
        ",
    );
    let mut host = project.serve();
    let mut run = |number: usize| {
        project.write("run", &number.to_string());
        (project.commit(), host.run("CT-1"))
    };
    let (commits, runs): (Vec<_>, Vec<_>) = (0..8).map(&mut run).unzip();
    assert!(runs[..4].iter().all(|run| run.get("drift").is_none()));
    let last = &runs[7];
    assert_verdict(last, "PASS", "passed");
    assert_eq!(each(&last["drift"], "name"), ["vcc", "idle"]);
    assert_eq!(project.result(last)["drift"], last["drift"]);
    assert_contains(&last["drift"][0]["detail"], "fell steadily from 3.301 to 3.089 V over 8 runs, towards min 3");
    assert_contains(&last["drift"][1]["detail"], "rose in one step from 1 to 1.499 for the last 3 runs");
    assert_contains(project.cli(&["show", text(&last["execution_id"])]).stdout, "fell steadily");
    let report = project.read(text(&last["reports"]["markdown"]));
    assert_contains(report.split("| Project |").next().unwrap(), "**Drift:** vcc");

    let trends = host.call("get_test_history", json!({"test_id": "CT-1"}))["trends"].take();
    assert_eq!(each(&trends, "name"), ["vcc", "idle", "steady", "better", "free", "boot_ms"]);
    assert_eq!(trends[5]["values"], json!((100..108).collect::<Vec<_>>()));
    assert_eq!(trends[0]["execution_ids"], runs.iter().map(|run| run["execution_id"].clone()).collect::<Value>());
    assert_eq!(trends[0]["commits"], commits.iter().map(|commit| &commit[..10]).collect::<Value>());
}
