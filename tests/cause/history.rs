//! The shapes that a history can have.

use crate::common::*;
use crate::shop::*;

#[test]
fn the_search_enters_a_merged_branch_and_leaves_the_repository_alone() {
    let project = shop();
    run(&project, "PASS");
    project.git(&["switch", "--create", "topic"]);
    commit(&project, "first");
    plant(&project);
    let guilty = commit(&project, "first");
    commit(&project, "first");
    project.git(&["switch", "main"]);
    commit(&project, "second");
    project.git(&["merge", "--no-edit", "topic"]);
    project.write("notes.txt", "not committed");
    let failed = run(&project, "FAIL");
    let state = || (project.git(&["status", "--porcelain"]), project.git(&["for-each-ref"]), project.read("shop.py"));
    let before = state();

    let cause = project.json(&["cause", &failed]);
    assert_found(&cause, Some(&guilty), BUG);
    assert_eq!((&cause["hunks"][0]["path"], &cause["hunks"][0]["line"]), (&json!("shop.py"), &json!(2)));
    assert_eq!(state(), before);
    assert_eq!(project.json(&["history", "CT-1"])["total"], 2);
    assert_eq!(project.json(&["show", text(&cause["execution_id"])]), cause);

    let cut_short = project.json(&["cause", &failed, "--max-runs", "2"]);
    assert_eq!((text(&cut_short["status"]), text(&cut_short["verdict"])), ("SKIP", "inconclusive"));
    assert_eq!((&cut_short["runs"], list(&cut_short["commits"]).len()), (&json!(2), 3));
    // Whenever it stops, a merge is listed as a commit.
    for max_runs in ["5", "6", "7"] {
        let cut_short = project.json(&["cause", &failed, "--max-runs", max_runs]);
        let mut left = cut_short["commits"].as_array().into_iter().flatten();
        assert!(left.all(|it| it["commit"].is_string()), "{cut_short:#}");
    }
}

#[test]
fn a_file_that_was_moved_is_cut_down_to_its_line() {
    let project = shop();
    project.write("prices.py", &project.read("shop.py"));
    project.write("shop.py", "from prices import *");
    project.commit();
    run(&project, "PASS");
    let mut name = "prices";
    let mut move_to = |new_name| {
        project.git(&["mv", &format!("{name}.py"), &format!("{new_name}.py")]);
        edit(&project, "shop.py", std::mem::replace(&mut name, new_name), new_name);
        project.commit()
    };
    edit(&project, "prices.py", "return price - 1", BUG);
    let guilty = move_to("costs");
    move_to("sums");
    let cause = project.json(&["cause", &run(&project, "FAIL")]);
    assert_found(&cause, Some(&guilty), BUG);
    assert_eq!((&cause["hunks"][0]["path"], &cause["hunks"][0]["line"]), (&json!("costs.py"), &json!(2)));
}

#[test]
fn a_move_can_be_the_cause() {
    let project = shop();
    project.tests("def test_it(): assert Path('shop.py').exists()");
    run(&project, "PASS");
    commit(&project, "first");
    edit(&project, "shop.py", "# second", "# other");
    project.git(&["mv", "shop.py", "store.py"]);
    let guilty = project.commit();
    let cause = project.json(&["cause", &run(&project, "FAIL")]);
    assert_eq!((text(&cause["commit"]), &cause["confirmed"]), (&*guilty, &json!(true)), "{cause:#}");
    assert_eq!(each(&cause["hunks"], "diff"), ["It was moved from shop.py."]);
}

#[test]
fn hunks_tell_the_guilty_commit_among_those_that_do_not_load() {
    let project = shop();
    let good = project.git(&["rev-parse", "HEAD"]);
    edit(&project, "shop.py", "def gross", "deff gross");
    project.commit();
    plant(&project);
    let guilty = project.commit();
    edit(&project, "shop.py", "deff gross", "def gross");
    commit(&project, "second");
    // The file moves on after the bug, so the hunk has to be undone at another line.
    project.write_bytes("shop.py", format!("# A heading\n\n\n{}", project.read("shop.py")));
    project.commit();
    assert_found(&project.json(&["cause", &run(&project, "FAIL"), "--good", &good]), Some(&guilty), BUG);
}

#[test]
fn an_uncommitted_edit_is_found_for_a_case_that_needs_an_earlier_one() {
    let project = shop();
    project
        .tests("import shop\nkept = []\ndef test_a(): kept.append(1)\ndef test_b(): assert kept and shop.net(5) == 4");
    edit(&project, "shop.py", "# second", "# second, and not committed");
    run(&project, "PASS");
    plant(&project);
    let failed = run(&project, "FAIL");
    assert_found(&project.json(&["cause", &failed]), None, BUG);
    assert_contains(project.cli(&["cause", &failed, "--good", "nowhere"]).expect(2).stderr, "is not a commit");
}

#[test]
fn a_commit_of_a_submodule_is_cut_down_to_its_hunk() {
    let library = shop();
    let project = library.neighbour("application");
    project.tests(&format!("sys.path.insert(0, 'library')\n{}", dedent(TESTS)));
    project.commit();
    project.git(&["-c", "protocol.file.allow=always", "submodule", "add", library.root.to_str().unwrap(), "library"]);
    project.commit();
    // An input that the submodule ignores.
    project.write("library/reports/limit", "");
    project.write_bytes("tests/conftest.py", "open('library/reports/limit')");
    project.commit();
    run(&project, "PASS");
    edit(&project, "library/shop.py", "return price - 1", BUG);
    let uncommitted = run(&project, "FAIL");
    project.git(&["-C", "library", "commit", "--all", "--message=A bug"]);
    let guilty = project.commit();
    let cause = project.json(&["cause", &run(&project, "FAIL")]);
    assert_found(&cause, Some(&guilty), BUG);
    assert_eq!(cause["hunks"][0]["path"], "library/shop.py");

    edit(&project, "library/shop.py", BUG, "return price + -1");
    assert_eq!(project.json(&["verify", &uncommitted])["verdict"], "fixed");
}

#[test]
fn a_changed_test_blames_no_commit() {
    let project = shop();
    let passed = run(&project, "PASS");
    edit(&project, "tests/test_it.py", "== 4", "== 3");
    commit(&project, "first");
    let cause = project.json(&["cause", &run(&project, "FAIL")]);
    assert_eq!((text(&cause["status"]), text(&cause["verdict"])), ("SKIP", "not_in_code"), "{cause:#}");
    assert_contains(project.cli(&["cause", &passed]).expect(2).stderr, "did not fail");
}

#[test]
fn with_no_pass_the_lines_are_ranked_without_coverage_py_and_without_git() {
    let project = shop();
    plant(&project);
    for has_git in [true, false] {
        let cause = project.json(&["cause", &run(&project, "FAIL")]);
        assert_eq!((text(&cause["verdict"]), &cause["runs"]), ("suspects", &json!(1)), "{cause:#}");
        assert_eq!(each(&cause["suspects"], "location"), ["shop.py:2"]);
        assert_contains(&cause["suspects"][0]["code"], BUG);
        if has_git {
            project.remove(".git");
        }
    }
}
