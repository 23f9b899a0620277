//! What the site says stays true as runs, registries and stations come and go.

use super::{FAILING, PASSING, assert_row, docs, publisher};
use crate::common::*;
use crate::reports::{import, measuring_project};

fn register(project: &Project, targets: &[(&str, &str)]) {
    let table = |(name, verifies): &(&str, &str)| format!("[pytest.{name}]\npath = 'tests'\nverifies = [{verifies}]\n");
    project.registry(&targets.iter().map(table).collect::<String>());
}

fn publish_as(project: &Project, name: &str, cases: &str, station: &str) -> Value {
    project.write("cases.xml", &format!("<testsuite>{cases}</testsuite>"));
    project.json(&["import", "cases.xml", "--as", name, "--mode", "mock", "--station", station]);
    project.json(&["publish", name])
}

#[test]
fn publishing_again_after_a_prune_changes_nothing() {
    let project = measuring_project().env("MKDOC_UPDATE", "true");
    for _ in 0..3 {
        project.cli(&["run", "CT-1"]).expect(0);
    }
    let page = project.read(text(&project.json(&["publish"])["mkdocs"]));
    assert!(page.contains("### Trends") && page.contains("## Since the last run"), "{page}");
    let before = docs(&project);
    assert_eq!(project.json(&["prune", "--keep", "1"])["total"], 2);
    assert_eq!((&project.json(&["publish"])["files_changed"], docs(&project)), (&json!(0), before));
}

#[test]
fn a_run_counts_only_for_the_requirements_that_it_named() {
    let project = publisher();
    register(&project, &[("A", "'REQ-1'"), ("B", "")]);
    publish_as(&project, "A", PASSING, "bench_1");
    register(&project, &[("A", "'REQ-1', 'REQ-99'"), ("B", "")]);
    publish_as(&project, "B", PASSING, "bench_1");
    assert_row(&project, &["| REQ-1 |", ">PASS<"]);
    assert_row(&project, &["REQ-99", ">incomplete<", "not run for this requirement"]);
    publish_as(&project, "A", "<testcase name='b'/>", "bench_1");
    assert_row(&project, &["REQ-99", ">PASS<"]);
}

#[test]
fn a_newer_result_that_is_not_published_marks_its_row() {
    let project = publisher();
    register(&project, &[("CT-1", "'REQ-1'"), ("B", "")]);
    publish_as(&project, "CT-1", PASSING, "bench_1");
    let newer = import(&project, FAILING, &["--mode", "mock", "--station", "bench_1"]);
    assert_contains(&publish_as(&project, "B", PASSING, "bench_1")["warnings"], text(&newer["execution_id"]));
    assert_row(&project, &["[CT-1]", ">PASS<", ">FAIL<", "is not published"]);
    assert_row(&project, &["REQ-1", ">incomplete<"]);
    assert_eq!(project.json(&["publish", "B"])["files_changed"], 0);

    assert_lacks(project.json(&["publish", "--all"]), "older status");
    assert_row(&project, &["REQ-1", ">FAIL<"]);
    assert_lacks(project.read("docs/tests/index.md"), "but a newer");
}

#[test]
fn a_renamed_target_is_retired_and_fails_no_requirement() {
    let project = publisher();
    register(&project, &[("A", "'REQ-1'")]);
    publish_as(&project, "A", FAILING, "bench_1");
    register(&project, &[("A2", "'REQ-1'")]);
    publish_as(&project, "A2", PASSING, "bench_1");
    assert_row(&project, &["[A]", ">retired<", "last FAIL"]);
    assert_row(&project, &["REQ-1", ">PASS<"]);
    assert_contains(project.read("docs/tests/pytest/A.md"), "**Retired:**");
}

#[test]
fn a_target_that_only_a_lab_station_registers_is_not_retired() {
    let project = measuring_project().env("MKDOC_UPDATE", "true");
    let run = import(&project, FAILING, &[]);
    let mut result = project.result(&run);
    result["test_request"] = "lab".into();
    project.write(text(&run["result_path"]), &result.to_string());
    register(&project, &[("other", "")]);
    project.cli(&["publish", "--all"]).expect(0);
    assert_row(&project, &["REQ-1", ">FAIL<"]);
}

#[test]
fn the_scope_all_is_not_retired() {
    let project = publisher();
    project.registry("[unittest.one]\npath = 'tests'");
    project.tests("def test_it(): pass");
    project.cli(&["run", "all"]).expect(0);
    project.cli(&["publish", "all"]).expect(0);
    assert_row(&project, &["[all]", ">PASS<"]);
}

#[test]
fn any_publication_mends_every_targets_page() {
    let project = publisher();
    register(&project, &[("A", ""), ("B", ""), ("C", "")]);
    publish_as(&project, "A", PASSING, "bench_1");
    let one_side_of_a_merge = project.read("docs/tests/pytest/A.md");
    publish_as(&project, "A", FAILING, "old_bench");
    publish_as(&project, "C", FAILING, "old_bench");
    project.write_bytes("docs/tests/pytest/A.md", one_side_of_a_merge);
    publish_as(&project, "B", PASSING, "bench_1");
    assert_contains(project.read("docs/tests/pytest/A.md"), "old_bench");

    let files = project.files("docs/tests/.test-envs");
    files.iter().filter(|file| file.contains("old_bench")).for_each(|file| project.remove(file));
    project.cli(&["publish", "B"]).expect(0);
    for page in ["index.md", "pytest/A.md", "pytest/C.md"] {
        assert_lacks(project.read(&format!("docs/tests/{page}")), "old_bench");
    }
}
