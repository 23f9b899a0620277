//! `PYTEST_HIL_ALLOW=ask` opens the gate for what a person has granted, and for nothing else.

use std::fs;

use crate::bench::{self, REGISTRY, allow, starts};
use crate::common::*;

#[track_caller]
fn assert_refused(host: &mut Host, test_id: &str, cause: &str) {
    let refused = host.refusal("run_test_pytest", json!({"test_id": test_id}));
    assert_eq!(refused.code, "hil_not_allowed");
    assert_contains(refused.message, cause);
}

fn listed(host: &mut Host) -> Value {
    host.call("get_test_list_pytest", json!({}))["test_ids"][0].take()
}

#[test]
fn a_grant_opens_one_test_of_one_project_for_its_runs() {
    let project = bench::new();
    let mut host = project.serve();
    assert_refused(&mut host, "CT-1", "`test-envs allow CT-1 --for 8h` on bench_1");
    let closed = listed(&mut host);
    assert_eq!(
        (&closed["hil_available"], text(&closed["hil_needs"])),
        (&json!(false), "test-envs allow CT-1 --for 8h")
    );
    let mock = host.call("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "mock"}));
    assert!(mock["status"] == "PASS" && mock.get("allowed_by").is_none(), "{mock:#}");

    assert_contains(allow(&project, "ct-1 --for 1H30M --runs 3").expect(0).stdout, "3 runs left");
    let open = listed(&mut host);
    assert_eq!((&open["hil_available"], &open["grant"]["runs_left"]), (&json!(true), &json!(3)));
    assert_contains(project.cli(&["envs"]).stdout, "pytest_hil_allow true, hil_needs_grant true");
    assert_refused(&mut host, "CT-2", "it has none");
    assert_refused(&mut bench::equip(project.neighbour("other")).serve(), "CT-1", "it has none");
    assert_refused(&mut project.serve_with(&[("PYTEST_HIL_ALLOW", "false")]), "CT-1", "is not `true`");

    let too_many = host.refusal("flaky_check", json!({"test_id": "CT-1", "runs": 4}));
    assert_contains(too_many.message, "needs 4 runs while its grant has 3 left");
    assert_verdict(&host.call("flaky_check", json!({"test_id": "CT-1", "runs": 2})), "PASS", "passed");
    let run = host.run("CT-1");
    assert_eq!(project.result(&run)["allowed_by"]["user"], run["requested_by"]["user"]);
    assert_contains(project.read(text(&run["reports"]["markdown"])), "| Allowed by |");
    assert_refused(&mut host, "CT-1", "used up");
    assert_eq!(starts(&project), 4);
}

#[test]
fn a_grant_ends_with_its_time_with_an_edit_and_with_any_doubt() {
    let project = bench::new();
    let mut host = project.serve();
    allow(&project, "CT-1 --for 1s").expect(0);
    eventually("the grant ends", || listed(&mut host)["hil_available"] == false);
    assert_refused(&mut host, "CT-1", "its grant ended at");

    allow(&project, "CT-1 CT-2 --for 1h").expect(0);
    project.registry(&REGISTRY.replace("[pytest.CT-2]", "# A comment\n[pytest.CT-2]\nargs = ['-x']"));
    assert_eq!(listed(&mut host)["hil_available"], true);
    assert_refused(&mut host, "CT-2", "have changed since");
    project.write("psu.py", "");
    assert_refused(&mut host, "CT-1", "have changed since");
    assert_contains(allow(&project, "").expect(0).stdout, "not allowed: its registry entry or bench files");

    allow(&project, "CT-1 CT-2 --for 1h").expect(0);
    assert_eq!(each(&allow(&project, "CT-1 --revoke --json").json()["grants"], "test_id"), ["CT-2"]);
    let mut files = fs::read_dir(project.state_dir()).unwrap().map(|entry| entry.unwrap().path());
    fs::write(files.find(|path| path.extension().is_some_and(|it| it == "grants")).unwrap(), "{").unwrap();
    assert_refused(&mut host, "CT-2", "is damaged");
    project.write("test_envs.toml", "broken");
    assert_contains(allow(&project, "--revoke").expect(0).stdout, "Nothing is granted");
    assert_eq!(starts(&project), 0);
}

#[cfg(unix)]
#[test]
fn a_grant_ends_with_an_edit_of_a_script_behind_cd_and_not_with_a_line_in_a_log() {
    let project = bench::new();
    project
        .registry(&REGISTRY.replace("'{python}', 'psu.py'", "'sh', '-c', 'cd lab && sh psu > said', '--log=psu.log'"));
    project.write("lab/psu", "echo $$ | tee -a ../psu.log");
    project.write("psu.log", "");
    allow(&project, "CT-1 --for 1h").expect(0);
    let mut host = project.serve();
    (0..2).for_each(|_| assert_verdict(&host.run("CT-1"), "PASS", "passed"));
    project.write("lab/psu", "");
    assert_refused(&mut host, "CT-1", "have changed since");
}

#[test]
fn a_wrong_grant_grants_nothing() {
    let project = bench::new();
    for (words, cause) in [
        ("CT-1", "--for 8h"),
        ("CT-1 --for 8", "with its unit"),
        ("CT-1 --for 0s", "from 1s to 90d"),
        ("CT-1 --for 500y", "from 1s to 90d"),
        ("CT-1 --for 1h --runs 0", "--runs"),
        ("--for 1h", "NAMES"),
        ("CT-1 CT-3 --for 1h", "not a registered"),
        ("CT-2 --for 1h --param vc=3", "Did you mean `vcc`"),
        ("CT-2 --for 1h --param vcc=3.3..3.0", "the lower one first"),
        ("CT-2 --for 1h --param vcc=4..5", "from 3.0 to 3.6"),
        ("CT-1 CT-2 --for 1h --param rev=B,D", "one of"),
        ("CT-3 --revoke", "not a registered"),
    ] {
        assert_contains(allow(&project, words).expect(2).stderr, cause);
    }
    project.write("tests/binary", binary().to_str().unwrap());
    project.tests("def test_it(): assert subprocess.call([Path('tests/binary').read_text(), *'allow CT-1 --for 1h'.split()]) == 2");
    project.cli(&["run", "CT-1", "--mode", "mock"]).expect(0);
    assert_eq!(allow(&project, "--json").json(), json!({"grants": []}));
}

#[test]
fn a_grant_can_be_narrowed_to_values() {
    let project = bench::new();
    let mut host = project.serve();
    let granted = allow(&project, "CT-1 CT-2 --for 1h --param vcc=3.0..3.2 --param vcc=3.5 --param rev=A,B");
    assert_contains(granted.expect(0).stdout, "rev=A,B, vcc=3..3.2,3.5");
    assert_refused(&mut host, "CT-2", "covers only vcc=3..3.2,3.5, not 3.3");
    let with = |params: Value| json!({"test_id": "CT-2", "params": params});
    assert_contains(host.refusal("run_test_pytest", with(json!({"vcc": 3, "rev": "C"}))).message, "rev=A,B, not C");
    assert_verdict(&host.call("run_test_pytest", with(json!({"vcc": 3.2}))), "PASS", "passed");
    project.cli(&["run", "CT-2", "--param", "vcc=3.50", "--param", "rev=A"]).expect(0);
}

#[test]
fn the_queue_and_later_rounds_are_checked_again() {
    let project = bench::new();
    let mut hosts = [project.serve(), project.serve(), project.serve()];
    allow(&project, "CT-1 --for 1h --runs 2").expect(0);
    project.cli(&["equipment", "hold", "psu"]).expect(0);
    let runs = hosts.each_mut().map(|host| host.launch("CT-1"));
    project.cli(&["equipment", "release", "psu"]).expect(0);
    let mut ended = runs.map(|run| hosts[0].wait(&run));
    ended.sort_by_key(|run| run["status"] != "PASS");
    assert_verdict(&ended[2], "ERROR", "environment_error");
    assert_contains(&ended[2]["next"], "used up");
    assert_eq!((starts(&project), project.read("safe").len()), (2, 2));

    allow(&project, "CT-1 --for 1h").expect(0);
    project.write("hold", "");
    let check = hosts[0].call("flaky_check", json!({"test_id": "CT-1", "runs": 3, "wait_seconds": 0}));
    eventually("the first round starts", || starts(&project) == 3);
    allow(&project, "--revoke").expect(0);
    project.remove("hold");
    assert_verdict(&hosts[0].wait(&check), "ERROR", "environment_error");
    assert_eq!((starts(&project), project.read("safe").len()), (3, 3));
}

#[test]
fn a_run_that_was_planned_before_an_edit_does_not_use_the_grant_for_that_edit() {
    let project = bench::new();
    let mut host = project.serve();
    allow(&project, "CT-1 --for 1h").expect(0);
    project.cli(&["equipment", "hold", "psu"]).expect(0);
    let run = host.launch("CT-1");
    project.registry(&REGISTRY.replace("[pytest.CT-1]", "[pytest.CT-1]\nargs = ['-x']"));
    allow(&project, "CT-1 --for 1h").expect(0);
    project.cli(&["equipment", "release", "psu"]).expect(0);
    assert_contains(&host.wait(&run)["next"], "changed while the run was waiting");
    assert_eq!(starts(&project), 0);
}
