//! The order of runs when a clock was wrong.

use chrono::{DateTime, TimeDelta};
use test_envs::record::ExecutionId;

use super::*;

/// Makes a stored run look as if the clock had been off by `hours`, and returns its new id.
fn redate(project: &Project, run: &Value, hours: i64) -> Value {
    let mut result = project.result(run);
    let time = DateTime::parse_from_rfc3339(text(&result["started_at"])).unwrap() + TimeDelta::hours(hours);
    let (path, id) = (text(&run["result_path"]), ExecutionId::at(time.to_utc()));
    (result["started_at"], result["execution_id"]) = (json!(time), json!(id));
    project.remove(path);
    project.write(&path.replace(text(&run["execution_id"]), id.as_str()), &result.to_string());
    json!(id)
}

#[track_caller]
fn assert_latest(project: &Project, run: &Value) {
    let id = &run["execution_id"];
    assert_eq!(&project.json(&["history", "CT-1"])["runs"][0]["execution_id"], id);
    assert_eq!(&project.json(&["report", "CT-1"])["execution_id"], id);
    assert_eq!(&project.json(&["publish", "CT-1"])["execution_id"], id);
    assert_contains(project.read("docs/tests/index.md"), text(id));
    assert_lacks(project.json(&["prune", "--keep", "1", "--dry-run"]), text(id));
}

#[test]
fn a_later_run_is_the_latest_after_one_from_the_future() {
    let project = shop(Project::new().env("MKDOC_UPDATE", "true"));
    project.registry(&format!("{TARGET}[unittest.other]\npath = 'tests'"));
    let future = redate(&project, &project.json(&["run", "CT-1"]), 24);
    project.cli(&["publish", "CT-1"]).expect(0);
    break_shop(&project);
    let failed = project.json(&["run", "CT-1"]);
    assert_contains(&failed["warnings"], "in the future");
    assert_eq!(project.result(&failed)["previous_run"], future);
    project.remove("reports/.cache");
    assert_latest(&project, &failed);

    let mut host = project.serve();
    assert_eq!(host.call("diagnose_failure", about(&failed))["evidence"]["last_pass"]["execution_id"], future);
    assert_lacks(&host.run("CT-1")["warnings"], "in the future");
    project.cli(&["run", "other"]).expect(1);
    assert_eq!(project.json(&["rerun"])["test_id"], "other");
    project.write("shop.py", GOOD);
    assert_eq!(fixed(&host.run("CT-1")), [QUARTER]);
    let paged = joined(&pages(&mut host, "get_test_history", json!({"test_id": "CT-1", "limit": 1})), "runs");
    assert_eq!(each(&paged, "status"), ["PASS", "FAIL", "FAIL", "PASS"]);

    // Only the site remembers the future now.
    project.remove("reports");
    break_shop(&project);
    assert_latest(&project, &host.run("CT-1"));
}

#[test]
fn results_that_were_stored_out_of_order_are_put_in_order() {
    let project = shop(Project::new().env("MKDOC_UPDATE", "true"));
    let (first, passed) = (project.json(&["run", "CT-1"]), project.json(&["run", "CT-1"]));
    break_shop(&project);
    let failed = project.json(&["run", "CT-1"]);
    // An earlier release went by ids, and so did not see the pass from the future.
    let mut result = project.result(&failed);
    result["previous_run"] = first["execution_id"].clone();
    project.write(text(&failed["result_path"]), &result.to_string());
    let content = project.read(text(&passed["result_path"]));

    // Its date has come already.
    let mut arrived: Value = serde_json::from_str(&content).unwrap();
    arrived["started_at"] = json!(chrono::Utc::now());
    project.write(text(&passed["result_path"]), &arrived.to_string());
    assert_eq!(
        each(&project.json(&["prune", "--keep", "1", "--dry-run"])["runs"], "execution_id"),
        [text(&first["execution_id"])]
    );

    redate(&project, &passed, 24);
    assert_latest(&project, &failed);
}

#[test]
fn a_slow_clock_leaves_the_earlier_runs_in_their_order() {
    let project = shop(Project::new().env("MKDOC_UPDATE", "true"));
    // To a clock that is a day slow, the runs of the last day are in the future.
    let old = redate(&project, &project.json(&["run", "CT-1"]), -24);
    break_shop(&project);
    let recent = redate(&project, &project.json(&["run", "CT-1"]), 12);
    assert_eq!(json!(each(&project.json(&["history", "CT-1"])["runs"], "execution_id")), json!([recent, old]));
    project.write("shop.py", GOOD);
    let passed = project.json(&["run", "CT-1"]);
    assert_eq!(fixed(&passed), [QUARTER]);
    assert_latest(&project, &passed);
}
