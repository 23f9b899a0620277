//! `import`: JUnit files from elsewhere, once each.

use crate::common::*;

const PASSING: &str = "<testsuite><testcase name='a' time='1.5'/></testsuite>";
const FAILING: &str = "<testsuite><testcase name='a' time='2'><failure message='no'/></testcase></testsuite>";

fn project() -> Project {
    let project = Project::new();
    project.registry("[unittest.ci]\ncommand = ['never-started']");
    project.write("in/pass.xml", PASSING);
    project.write("in/fail.xml", FAILING);
    project
}

fn history(project: &Project) -> Vec<String> {
    each(&project.json(&["history", "ci"])["runs"], "status").into_iter().map(str::to_owned).collect()
}

#[test]
fn an_import_is_a_run_with_what_was_said_of_it() {
    let project = project();
    let run = project.cli(&["import", "in/fail.xml", "--as", "CI", "--json"]).expect(0).json();
    assert_verdict(&run, "FAIL", "failed");
    let result = project.result(&run);
    for unknown in [&result["fixture_mode"], &result["test_name"], &result["git"]["commit"]] {
        assert_eq!(unknown, "unknown");
    }
    assert_eq!((text(&result["kind"]), text(&result["test_request"])), ("import", "import"));
    assert!(project.has(text(&run["reports"]["markdown"])));
    project.cli(&["rerun"]).expect(2);

    let origin = ["--branch", "main", "--commit", "3f2a9c1", "--station", "github", "--mode", "mock"];
    let result = project.result(&project.json(&[&["import", "in/pass.xml", "--as", "ci"], &origin[..]].concat()));
    assert_eq!((text(&result["git"]["branch"]), text(&result["git"]["commit"])), ("main", "3f2a9c1"));
    assert_eq!((text(&result["test_name"]), text(&result["fixture_mode"])), ("github", "mock"));
    assert_eq!(history(&project), ["PASS", "FAIL"]);
}

#[test]
fn the_same_content_is_imported_once_for_each_origin() {
    let project = project();
    let import = |file, commit| project.json(&["import", file, "--as", "ci", "--commit", commit]);
    let first = import("in/pass.xml", "aaaa111");
    project.write("copy.xml", PASSING);
    project.remove("reports/.cache");
    let again = import("copy.xml", "aaaa111");
    assert_eq!((&again["execution_id"], &again["already_imported"]), (&first["execution_id"], &json!(true)));
    assert_eq!(import("copy.xml", "bbbb222")["already_imported"], false);
    assert_eq!(history(&project).len(), 2);
}

#[test]
fn several_files_are_one_run_or_one_each() {
    let project = project();
    let run = project.json(&["import", "in/*.xml", "in/pass.xml", "--as", "ci"]);
    assert_eq!((&*counts(&run), run["duration_seconds"].as_f64()), ("1 passed, 1 failed", Some(3.5)));
    // A part of a failed run must not come back as a passing one.
    assert_eq!(project.json(&["import", "in/pass.xml", "--as", "ci"])["execution_id"], run["execution_id"]);
    project.cli(&["import", "in", "--each", "--as", "ci", "--station", "other"]).expect(0);
    assert_eq!(history(&project).len(), 3);
}

#[test]
fn one_bad_file_or_name_imports_nothing() {
    let project = project();
    project.write("in/zz.xml", &PASSING[..40]);
    for (arguments, cause) in [
        (&["in", "--as", "ci"][..], "zz.xml is cut off"),
        (&["in", "--each", "--as", "ci"], "zz.xml is cut off"),
        (&["in/pass.xml", "gone/*.xml", "--as", "ci"], "gone/*.xml"),
        (&["in/pass.xml", "--as", "../ci"], "not a registered"),
        (&["in/pass.xml", "--as", "ci", "--commit", "--output=x"], "--"),
        (&["in/pass.xml", "--as", "ci", "--commit", "main"], "--commit"),
        (&["in/pass.xml", "--as", "ci", "--mode", "hil"], "scope"),
    ] {
        assert_contains(project.cli(&[&["import"], arguments].concat()).expect(2).all(), cause);
    }
    assert!(history(&project).is_empty());
}

#[test]
fn a_secret_of_the_project_is_masked() {
    let project = project();
    project.registry("env = { API_TOKEN = 'hunter2hunter2' }\n[unittest.ci]\ncommand = ['never-started']");
    project.write("in/fail.xml", &FAILING.replace("'no'", "'bad hunter2hunter2'"));
    let result = project.result(&project.json(&["import", "in/fail.xml", "--as", "ci"]));
    assert_contains(&result["failures"][0]["message"], "bad ");
    assert_lacks(result, "hunter2");
}

#[test]
fn a_copy_counts_once_and_skipped_cases_get_a_warning() {
    let project = project();
    let report = "<testsuite><testcase name='a'/><testcase name='b' status='notrun'/></testsuite>";
    ["twice/a.xml", "twice/b.xml"].iter().for_each(|file| project.write(file, report));
    let run = project.json(&["import", "twice", "--as", "ci"]);
    assert_eq!(counts(&run), "1 passed, 1 skipped");
    assert_contains(&run["warnings"], "no --exit-code");
}

#[test]
fn the_runners_exit_code_rules_out_a_pass() {
    let project = project();
    let import = |code| project.json(&["import", "in/pass.xml", "--as", "ci", "--exit-code", code]);
    assert_verdict(&import("0"), "PASS", "passed");
    assert_verdict(&import("1"), "ERROR", "errored");
    import("1");
    assert_eq!(history(&project), ["ERROR", "PASS"]);
}
