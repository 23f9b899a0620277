//! Publishing to MkDocs.

mod status;

use std::fs;
use std::time::SystemTime;

use crate::common::*;
use crate::reports::{import, measuring_project};

const PASSING: &str = "<testcase name='a'/>";
const FAILING: &str = "<testcase name='a'><failure message='no'/></testcase>";

fn publisher() -> Project {
    Project::new().env("MKDOC_UPDATE", "true")
}

fn docs(project: &Project) -> Vec<(String, SystemTime)> {
    let changed = |file: &String| fs::metadata(project.path(file)).unwrap().modified().unwrap();
    project.files("docs").into_iter().map(|file| (file.clone(), changed(&file))).collect()
}

#[track_caller]
fn assert_row(project: &Project, parts: &[&str]) {
    let page = project.read("docs/tests/index.md");
    assert!(page.lines().any(|row| parts.iter().all(|part| row.contains(part))), "no row with {parts:?} in:\n{page}");
}

#[test]
fn only_the_gate_allows_publishing() {
    let project = Project::new();
    import(&project, PASSING, &[]);
    let refused = project.serve_with(&[("MKDOC_UPDATE", "1")]).refusal("update_mkdocs", json!({"test_type": "pytest"}));
    assert_eq!(refused.code, "mkdocs_not_allowed");
    assert_contains(project.cli(&["publish", "--all", "--force"]).expect(2).all(), "MKDOC_UPDATE");
    assert!(!project.has("docs"));
}

#[test]
fn the_site_builds_strictly_everywhere_and_publishing_twice_changes_nothing() {
    let project = measuring_project().env("MKDOC_UPDATE", "true");
    project.write("notes.md", "{{ 7 * 191 }} [broken](link.md)");
    project.registry(
        "[pytest.CT-1]\npath = 'tests/test_it.py'\nverifies = ['REQ-1']\ncollect = ['notes.md']
         [pytest.index]\npath = 'tests/test_it.py'\nfixture_modes = ['mock', 'hil']\nverifies = ['REQ-2']
         [unittest.never]\npath = 'tests'",
    );
    let mut host = project.serve();
    let runs = ["index", "CT-1", "CT-1"].map(|name| host.run(name));
    project.cli(&["publish", "--all"]).expect(0);
    let before = docs(&project);
    let reply = host.call("update_mkdocs", json!({"test_type": "pytest"}));
    assert_eq!(reply["mkdocs"], format!("docs/tests/pytest/CT-1__{}.md", text(&runs[2]["execution_id"])));
    assert_eq!((&reply["files_changed"], docs(&project)), (&json!(0), before));

    assert_row(&project, &["never", "never run"]);
    assert_row(&project, &["REQ-1", "PASS", "without hardware"]);
    assert_row(&project, &["REQ-2", "incomplete"]);
    let target = project.read("docs/tests/pytest/CT-1.md");
    assert!(target.contains(text(&runs[1]["execution_id"])) && target.contains("plot.svg"), "{target}");

    project.write("docs/index.md", "# Lab");
    for (builder, theme) in [("mkdocs", "mkdocs"), ("mkdocs", "material"), ("zensical", "material")] {
        project.write("mkdocs.yml", &format!("site_name: Lab\ntheme:\n  name: {theme}"));
        Output::of(project.program(builder).args(["build", "--strict"])).expect(0);
        assert_contains(project.read("site/tests/pytest/_index/index.html"), "<table>");
        let built = project.files("site/tests").join("\n");
        assert!(built.contains("plot.svg") && built.contains("notes.md.txt"), "{builder}: {built}");
        project.remove("site");
    }
}

#[test]
fn stations_keep_each_others_rows_and_an_older_run_sets_no_status() {
    let first = publisher();
    let second = first.neighbour("second").env("MKDOC_UPDATE", "true").env("TEST_NAME", "bench|2");
    second.registry("[pytest.CT-1]\npath = 'tests'\n[pytest.ONLY-THERE]\npath = 'tests'");
    import(&second, FAILING, &["--mode", "hil", "--station", "bench|2"]);
    let their_page = second.json(&["publish"])["mkdocs"].take();
    first.copy(&second.path("docs"), "docs");

    let older = import(&first, FAILING, &["--mode", "hil", "--station", "bench_1"]);
    let newer = import(&first, PASSING, &["--mode", "hil", "--station", "bench_1"]);
    assert_lacks(&first.json(&["publish", "CT-1"])["warnings"], "newer");
    assert_contains(&first.json(&["publish", text(&older["execution_id"])])["warnings"], text(&newer["execution_id"]));
    assert_row(&first, &["CT-1", "bench&#124;2", "FAIL"]);
    assert_row(&first, &["CT-1", "bench_1", "PASS"]);
    assert_row(&first, &["ONLY-THERE", "never run"]);
    assert_contains(first.read("docs/tests/pytest/CT-1.md"), text(&their_page).rsplit('/').next().unwrap());
}

#[test]
fn a_requirement_passes_without_hardware_until_a_hil_run_is_published() {
    let project = measuring_project().env("MKDOC_UPDATE", "true");
    import(&project, PASSING, &["--mode", "mock"]);
    import(&project, PASSING, &[]);
    project.cli(&["publish", "--all"]).expect(0);
    assert_row(&project, &["REQ-1", "PASS", "without hardware"]);
    import(&project, PASSING, &["--mode", "hil"]);
    project.cli(&["publish"]).expect(0);
    assert_lacks(project.read("docs/tests/index.md"), "without hardware");
}

#[test]
fn a_page_that_someone_wrote_or_edited_is_kept_unless_forced() {
    let project = publisher();
    import(&project, PASSING, &[]);
    project.write("docs/tests/pytest/CT-1.md", "# Our plan");
    let refused = project.serve().refusal("update_mkdocs", json!({"test_type": "pytest"}));
    assert_eq!((refused.code.as_str(), project.files("docs").len()), ("conflict", 1));
    project.cli(&["publish", "--force"]).expect(0);

    let page = project.read("docs/tests/index.md");
    project.write_bytes("docs/tests/index.md", format!("\u{feff}{}", page.replace('\n', "\r\n")));
    assert_eq!(project.json(&["publish"])["files_changed"], 0);
    project.write_bytes("docs/tests/index.md", page + "A remark of ours.");
    assert_contains(project.cli(&["publish"]).expect(2).all(), "docs/tests/index.md");
    assert_contains(project.read("docs/tests/index.md"), "A remark of ours.");
}

#[test]
fn attachments_are_taken_only_from_the_runs_own_folder() {
    let project = publisher();
    let run = import(&project, PASSING, &[]);
    let folder = format!("reports/attachments/pytest/CT-1/{}", text(&run["execution_id"]));
    project.write("private.txt", "CANARY");
    project.write(&format!("{folder}/kept.txt"), "kept");
    #[cfg(unix)]
    std::os::unix::fs::symlink(project.path("private.txt"), project.path(&format!("{folder}/link.txt"))).unwrap();
    let mut result = project.result(&run);
    let absolute = project.path("private.txt").to_str().unwrap().to_owned();
    let inside =
        ["../../../../../private.txt", &absolute, "link.txt", "kept.txt"].map(|name| format!("{folder}/{name}"));
    let paths = inside.into_iter().chain(["private.txt".into(), absolute]);
    result["collected"] = paths.map(|path| json!({"name": "file", "path": path})).collect();
    project.write(text(&run["result_path"]), &result.to_string());

    let page = project.read(text(&project.json(&["publish"])["mkdocs"]));
    assert_eq!(page.matches("| missing |").count(), 5, "{page}");
    let published: Vec<_> = project.files("docs").iter().map(|file| project.read(file)).collect();
    assert!(published.contains(&"kept".to_owned()) && !published.concat().contains("CANARY"));
}
