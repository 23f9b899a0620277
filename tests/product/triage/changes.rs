//! Coverage and diffs.

use super::*;

fn diff(host: &mut Host, arguments: Value) -> (Vec<String>, String) {
    let reply = host.call("get_branch_diff", arguments);
    let mut paths: Vec<_> = each(&reply["files"], "path").into_iter().map(String::from).collect();
    paths.sort();
    (paths, text(&reply["diff"]).to_owned())
}

#[test]
fn coverage_names_the_lines_the_cases_and_the_targets() {
    let project = shop(Project::with_python(python()));
    project.registry(&format!("source = ['.']\n{TARGET}[unittest.other]\npath = 'unit'"));
    project.write("tax.py", "def tax():\n    return 1\n");
    project.write("unit/test_tax.py", "import tax\ndef test_tax(): assert tax.tax()");
    project.commit();
    let (mut host, file) = (project.serve(), json!({"path": "shop.py"}));
    assert_contains(host.refusal("get_test_coverage_for_file", file.clone()).message, "coverage=");
    let run = host.call("run_test_pytest", json!({"test_id": "CT-1", "coverage": "html"}));
    assert!(project.has(text(&run["coverage"]["html"])), "{run:#}");
    host.call("run_test_unittest", json!({"coverage": "terminal"}));

    let covered = host.call("get_test_coverage_for_file", json!({"path": ".\\SHOP.py"}));
    assert_eq!(json!([covered["percent"], covered["missing"], covered["edited_since"]]), json!([75.0, ["5"], false]));
    assert_eq!(covered["cases"], json!(["tests/test_it.py::test_none", QUARTER]));
    assert_contains(project.cli(&["coverage", "shop.py"]).expect(0).stdout, "75");
    assert_contains(host.refusal("get_test_coverage_for_file", json!({"path": "shpo.py"})).message, "`shop.py`");
    assert_eq!(host.refusal("get_test_coverage_for_file", json!({"path": "../x.py"})).code, "invalid_argument");

    break_shop(&project);
    project.write("tax.py", "def tax():\n    return 2\n");
    let changes = host.call("get_branch_diff", json!({}));
    let targets = |file: &Value| json!([file["path"], file["targets"]]);
    assert_eq!(
        Value::from_iter(list(&changes["files"]).iter().map(targets)),
        json!([["shop.py", ["CT-1"]], ["tax.py", ["other"]]])
    );

    let failed = host.run("CT-1");
    assert_eq!(host.call("diagnose_failure", about(&failed))["evidence"]["files"][0]["link"], "executed");
    let without = json!({"path": "shop.py", "execution_id": failed["execution_id"]});
    assert_eq!(host.refusal("get_test_coverage_for_file", without).code, "not_found");
    host.call("rerun_failed", json!({"coverage": "terminal"}));
    assert_eq!(host.call("get_test_coverage_for_file", file)["execution_id"], run["execution_id"]);
}

#[test]
fn a_branch_diff_has_every_kind_of_change_and_no_secret() {
    let project = shop(Project::new().env("LAB_TOKEN", "hunter2hunter2").env("LAB_KEY", "hunter2 one\nhunter2 two"));
    project.registry(&format!("pass_env = ['LAB_*']\n{TARGET}"));
    project.write("old.py", "value = 'moved as it is'\n");
    project.write("gone.py", "x = 1\n");
    project.commit();
    project.git(&["branch", "work"]);
    project.write("later_on_main.py", "");
    project.commit();
    project.git(&["checkout", "work"]);
    project.write("committed.py", "c = 1\n");
    project.commit();
    project.git(&["mv", "old.py", "new.py"]);
    project.remove("gone.py");
    break_shop(&project);
    project.write("neu [ü] 1.py", "login = 'hunter2hunter2'\nkey = '''hunter2 one\nhunter2 two'''\n");
    project.write(".env", "PASSWORD=swordfish\n");
    project.write_bytes("image.bin", [0, 1, 2]);
    project.write_bytes("huge.log", vec![b'x'; 3 << 20]);
    let index = std::fs::read(project.path(".git/index")).unwrap();

    let mut host = project.serve();
    let (paths, patch) = diff(&mut host, json!({}));
    assert_eq!(
        paths,
        [".env", "committed.py", "gone.py", "huge.log", "image.bin", "neu [ü] 1.py", "new.py", "shop.py"]
    );
    for part in ["+    return price * (1 - percent / 10)", "+login = ", "rename from old.py", "-x = 1"] {
        assert_contains(&patch, part);
    }
    assert_lacks(&patch, "hunter2");
    assert_lacks(&patch, "swordfish");
    assert_lacks(diff(&mut host, json!({"path": ".env"})).1, "swordfish");
    assert_lacks(diff(&mut host, json!({"base": "HEAD"})).1, "committed.py");
    assert_eq!(std::fs::read(project.path(".git/index")).unwrap(), index);
    assert_contains(project.cli(&["diff", "--base", "main"]).expect(0).stdout, "percent / 10)");

    for (base, code) in [("--output=written", "invalid_argument"), ("mian", "not_found"), ("HEAD:shop.py", "not_found")]
    {
        assert_eq!(host.refusal("get_branch_diff", json!({"base": base})).code, code);
    }
    assert!(!project.has("written"));
}

#[test]
fn the_diff_since_a_pass_starts_at_the_files_that_passed() {
    let project = shop(Project::new());
    let (mut host, since) = (project.serve(), json!({"since_last_pass": "CT-1"}));
    assert_eq!(host.refusal("get_branch_diff", since.clone()).code, "not_found");
    project.write("untracked.py", "a = 1\n");
    assert_eq!(project.result(&host.run("CT-1"))["git"]["dirty"], true);
    break_shop(&project);
    assert_eq!(diff(&mut host, since.clone()).0, ["shop.py"]);

    project.git(&["prune"]);
    assert_eq!(diff(&mut host, since.clone()).0, ["shop.py", "untracked.py"]);
    assert_contains(&host.call("get_branch_diff", since)["warnings"], "no longer");
}

#[test]
fn a_large_diff_comes_in_pages() {
    let project = shop(Project::new());
    for n in 0..45 {
        project.write(&format!("generated/table_{n}.py"), &"\"\\\"\t\n".repeat(if n == 0 { 3000 } else { 40 }));
    }
    break_shop(&project);
    let mut host = project.serve();
    let all = pages(&mut host, "get_branch_diff", json!({}));
    assert_eq!(list(&joined(&all, "files")).len(), 46);
    assert_contains(text(&all[0]["diff"]), "percent / 10)");
    assert_contains(&all[0]["diff_cut"], "path");
    let one = pages(&mut host, "get_branch_diff", json!({"path": "generated/table_0.py"}));
    assert_eq!(one.iter().map(|page| text(&page["diff"]).matches("+\"\\\"\t\n").count()).sum::<usize>(), 3000);
}

#[test]
fn a_project_may_lack_git_or_a_commit_or_be_part_of_a_larger_repository() {
    let outer = Project::new();
    let project = outer.neighbour(&format!("{}/boards/a", outer.root.file_name().unwrap().display()));
    project.tests("def test_it(): pass");
    let mut host = project.serve();
    assert_contains(host.refusal("get_branch_diff", json!({})).message, "git init");

    outer.git(&["init"]);
    assert_eq!(diff(&mut host, json!({})).0, ["test_envs.toml", "tests/test_it.py"]);
    outer.commit();
    assert_eq!(project.result(&host.run("CT-1"))["git"]["dirty"], false);
    outer.write("elsewhere.py", "not_ours = 1\n");
    project.write("ours.py", "ours = 1\n");
    let reply = host.call("get_branch_diff", json!({"since_last_pass": "CT-1"}));
    assert_eq!((each(&reply["files"], "path"), &reply["changed_outside_project"]), (vec!["ours.py"], &json!(1)));
    assert_contains(text(&reply["diff"]), "+++ b/ours.py");

    outer.git(&["rm", "-r", "--cached", "boards"]);
    outer.write(".gitignore", "boards/\n");
    outer.commit();
    assert!(project.result(&host.run("CT-1"))["git"]["commit"].is_null());
}

#[test]
fn a_file_that_no_diff_can_show_is_named_only_if_it_changed() {
    let project = shop(Project::new());
    project.write("tokens.json", "1");
    let mut host = project.serve();
    host.run("CT-1");
    assert_eq!(host.call("get_branch_diff", json!({"since_last_pass": "CT-1"}))["files"], json!([]));
    assert_eq!(host.refusal("get_branch_diff", json!({"path": "shpo.py"})).code, "not_found");
    project.write("tokens.json", "22");
    break_shop(&project);
    let failed = host.run("CT-1");
    assert_contains(&host.call("diagnose_failure", about(&failed))["evidence"]["remarks"], "tokens.json");
}

#[test]
fn a_run_of_all_is_a_scopes_last_pass_and_its_coverage() {
    let project = Project::with_python(python());
    project.registry("source = ['.']\n[unittest.u]\npath = 'tests'");
    project.write("limit.py", "VALUE = 1");
    project.tests("import limit\ndef test_it(): assert limit.VALUE == 1");
    project.commit();
    let passed = project.json(&["run", "all", "--coverage", "terminal"]);
    project.write("limit.py", "VALUE = 22");
    let mut host = project.serve();
    let diff = host.call("get_branch_diff", json!({"since_last_pass": "u"}));
    assert_eq!((&diff["last_pass"]["execution_id"], &diff["targets"]), (&passed["execution_id"], &json!(["u"])));
}

#[test]
fn the_reports_of_another_project_in_the_repository_are_not_code() {
    let project = shop(Project::new());
    let fingerprint = || project.result(&project.json(&["run", "CT-1"]))["git"]["fingerprint"].clone();
    let before = fingerprint();
    project.write("other/reports/results/pytest/A/20260101_000000_000000_result.json", "{}");
    assert_eq!(text(&fingerprint()), text(&before));
}
