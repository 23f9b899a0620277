//! Runs of one project take turns, across processes.

use crate::common::*;

/// `GATE` blocks the queue until the file `go` exists. The others note that they ran, and fail if two overlap.
fn with_targets(count: usize) -> Project {
    let project = Project::new();
    let names = ["GATE".to_owned()].into_iter().chain((0..count).map(|number| format!("CT-{number}")));
    project.registry(&names.map(|name| format!("[pytest.{name}]\npath = 'tests/test_it.py'\n")).collect::<String>());
    project.tests(
        "
        def test_it():
            os.mkdir('in use')
            print(os.environ['TEST_ID'], file=open('order', 'a'))
            while not Path('go').exists(): time.sleep(0.02)
            os.rmdir('in use')",
    );
    project
}

#[test]
fn runs_from_two_servers_start_in_the_order_they_were_accepted() {
    let project = with_targets(4);
    let mut hosts = [project.serve(), project.serve()];
    hosts[0].launch("GATE");
    let runs = [3, 0, 2, 1].map(|number| hosts[number % 2].launch(&format!("CT-{number}")));
    assert!(runs.iter().all(|run| run["outcome"] == "queued"), "{runs:?}");
    project.write("go", "");
    for run in &runs {
        assert_verdict(&hosts[0].wait(run), "PASS", "passed");
    }
    assert_eq!(project.read("order"), "GATE\nCT-3\nCT-0\nCT-2\nCT-1\n");
}

#[test]
fn a_queued_run_keeps_its_plan_and_its_whole_time_limit() {
    let project = with_targets(1);
    let mut host = project.serve();
    host.launch("GATE");
    let queued = host.call("run_test_pytest", json!({"test_id": "CT-0", "timeout_seconds": 10, "wait_seconds": 11}));
    assert_verdict(&queued, "RUNNING", "queued");
    project.registry("[pytest.CT-0]\npath = 'elsewhere'");
    project.write("go", "");
    assert_verdict(&host.wait(&queued), "PASS", "passed");
}

#[test]
fn a_run_cancelled_in_the_queue_never_starts_and_holds_nobody_up() {
    let project = with_targets(2);
    let mut host = project.serve();
    let [_, dropped, last] = ["GATE", "CT-0", "CT-1"].map(|name| host.launch(name));
    assert_verdict(&project.result(&host.cancel(&dropped)), "ERROR", "cancelled");
    project.write("go", "");
    assert_verdict(&host.wait(&last), "PASS", "passed");
    assert_eq!(project.read("order"), "GATE\nCT-1\n");
}

#[test]
fn asking_again_points_at_the_run_in_progress() {
    let project = with_targets(0);
    let mut host = project.serve();
    let run = host.launch("GATE");
    let refused = host.refusal("run_test_pytest", json!({"test_id": "gate"}));
    assert_eq!(refused.code, "already_running");
    assert_contains(refused.message, text(&run["execution_id"]));
    project.write("go", "");
    host.wait(&run);
    assert_verdict(&host.run("GATE"), "PASS", "passed");
}

#[test]
fn a_full_queue_refuses_and_says_its_limit() {
    const LIMIT: usize = 64;
    let project = with_targets(LIMIT);
    let mut host = project.serve();
    host.launch("GATE");
    let queued: Vec<_> = (1..LIMIT).map(|number| host.launch(&format!("CT-{number}"))).collect();
    let refused = project.serve().refusal("run_test_pytest", json!({"test_id": "CT-0"}));
    assert_eq!(refused.code, "busy");
    assert_contains(refused.message, &LIMIT.to_string());
    host.cancel(&queued[0]);
    host.launch("CT-0");
}
