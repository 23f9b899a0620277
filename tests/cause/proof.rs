//! What counts as a fix.

use crate::common::*;
use crate::shop::*;

#[track_caller]
fn verify(project: &Project, failed: &str, status: &str, verdict: &str) -> Value {
    let proof = project.json(&["verify", failed]);
    assert_eq!((text(&proof["status"]), text(&proof["verdict"])), (status, verdict), "{proof:#}");
    proof
}

#[test]
fn only_a_change_of_the_code_is_a_fix() {
    let project = shop();
    plant(&project);
    edit(&project, "shop.py", "price + 1", "price + 2");
    let failed = run(&project, "FAIL");
    repair(&project);
    verify(&project, &failed, "FAIL", "not_fixed");

    // One case is fixed, and the other no longer looks.
    edit(&project, "tests/test_it.py", "shop.gross(5) == 6", "True");
    assert_contains(&verify(&project, &failed, "SKIP", "not_reproduced")["message"], "test_gross");
    edit(&project, "tests/test_it.py", "def test_gross", "def unused");
    assert_eq!(project.json(&["verify", &failed])["status"], "SKIP");

    project.tests(TESTS);
    edit(&project, "shop.py", "price + 2", "price + 1");
    let proof = verify(&project, &failed, "PASS", "fixed");
    let counts = ["before", "after"].map(|side| json!([proof[side]["runs"], proof[side]["failures"]]));
    assert_eq!(counts, [json!([5, 5]), json!([5, 0])]);
}

#[test]
fn a_failure_that_only_became_rarer_is_not_fixed() {
    let project = shop();
    plant(&project);
    let failed = run(&project, "FAIL");
    let mark = project.state_dir().join("has-failed");
    let once = format!(
        "import os; first = not os.path.exists({mark:?}); open({mark:?}, 'w').close(); return price - 1 - first"
    );
    edit(&project, "shop.py", BUG, &once);
    assert_eq!(verify(&project, &failed, "FAIL", "not_fixed")["after"]["failures"], 1);
}

#[test]
fn a_test_that_only_needs_a_new_name_proves_nothing() {
    let project = shop();
    plant(&project);
    let failed = run(&project, "FAIL");
    edit(&project, "shop.py", "# first", "NET = 3");
    edit(&project, "tests/test_it.py", "== 4", "== shop.NET");
    assert_contains(&verify(&project, &failed, "SKIP", "inconclusive")["message"], "fails in another way");
}

#[test]
fn a_steady_failure_proves_nothing_of_a_rare_one_beside_it() {
    let project = shop();
    plant(&project);
    // Outside the project, so that the trials of both versions count on.
    let count = project.state_dir().with_file_name("calls");
    let now_and_then = format!(
        "return price + 1 + (open({count:?}, 'ab', 0).write(b'x') and len(open({count:?}).read()) in (1, 2, 14, 15))"
    );
    edit(&project, "shop.py", "return price + 1", &now_and_then);
    let failed = run(&project, "FAIL");
    repair(&project);
    verify(&project, &failed, "FAIL", "not_fixed");
}

#[test]
fn a_half_fix_under_a_wider_limit_is_not_proved() {
    let project = shop();
    project.tests("import shop\ndef test_net(ct_result): ct_result.measure('net', shop.net(5), min=4)");
    edit(&project, "shop.py", "price - 1", "price - 3");
    let failed = run(&project, "FAIL");
    edit(&project, "shop.py", "price - 3", "price - 2");
    edit(&project, "tests/test_it.py", "min=4", "min=3");
    assert_contains(&verify(&project, &failed, "SKIP", "inconclusive")["message"], "min 4 -> 3");
    run(&project, "PASS");
    project.cli(&["approve", "CT-1"]).expect(0);
    verify(&project, &failed, "PASS", "fixed");
}

#[test]
fn a_fix_may_make_an_assertion_needless() {
    let project = shop();
    project.tests("import shop\ndef test_net():\n    for _ in range(4 - shop.net(5)): assert not shop");
    plant(&project);
    let failed = run(&project, "FAIL");
    repair(&project);
    verify(&project, &failed, "PASS", "fixed");
}
