//! `test-envs approve`, and the lock that it writes.

use crate::common::*;
use crate::{edit, run};

const TESTS: &str = "tests/test_it.py";

fn project() -> Project {
    let project = Project::with_python(plain_python());
    project.registry("[pytest.CT-1]\npath = 'tests'\n[unittest.a]\npath = 'tests'\n[unittest.b]\npath = 'tests'");
    project.write(".gitignore", "reports/\n__pycache__/\n");
    project.write(TESTS, "def test_it(ct_result):\n    ct_result.measure('e', 0.05, max=0.1)\n    assert 1 + 1 == 2\n");
    project
}

#[test]
fn an_approval_holds_without_any_earlier_result_until_a_person_approves_again() {
    let project = project();
    assert_contains(project.cli(&["approve", "CT-1"]).expect(2).all(), "no full run");
    run(&project);
    assert_contains(project.cli(&["approve", "CT-1", "--dry-run"]).expect(0).all(), "limits: 1");
    assert!(!project.has("test_envs.lock"));
    project.cli(&["approve", "CT-1"]).expect(0);

    edit(&project, TESTS, "max=0.1)", "max=0.06)");
    project.write_bytes(TESTS, project.read(TESTS) + "def test_new(): pass\n");
    let stricter = run(&project);
    assert_verdict(&stricter, "PASS", "passed");
    assert_eq!(stricter["harness_changed"], json!(["test_envs.lock", TESTS]));

    // As in CI, or on a station that has never run it.
    std::fs::remove_dir_all(project.path("reports")).unwrap();
    edit(&project, TESTS, "max=0.06)", "max=1)");
    edit(&project, TESTS, "1 + 1 == 2", "1 + 1 > 0");
    let weaker = run(&project);
    assert_verdict(&weaker, "SKIP", "weakened");
    assert_eq!(each(&weaker["weakened"], "kind"), ["limit", "assertion"]);
    assert_lacks(&weaker["next"], "approve");
    assert_contains(project.cli(&["approve", "CT-1"]).expect(0).all(), "e: max 0.1 -> 1");
    assert_verdict(&run(&project), "PASS", "passed");

    let lock = project.read("test_envs.lock");
    project.write_bytes("test_envs.lock", format!("\u{feff}{}", lock.replace('\n', "\r\n")));
    assert_verdict(&run(&project), "PASS", "passed");
    for damaged in ["", &lock[..lock.find("# End of ct-1").unwrap()], &format!("<<<<<<< HEAD\n{lock}")] {
        project.write_bytes("test_envs.lock", damaged);
        let refused = run(&project);
        assert_verdict(&refused, "ERROR", "environment_error");
        assert_contains(&refused["next"], "test_envs.lock is damaged");
    }
    project.cli(&["approve", "CT-1"]).expect(2);
    project.remove("test_envs.lock");
    let without = run(&project);
    assert_eq!(without["harness_changed"], json!(["test_envs.lock"]));
    assert_contains(&without["weakened"], "approval is gone");
}

#[test]
fn an_approval_settles_a_failure_that_was_edited_away() {
    let project = project();
    project.write("tests/conftest.py", "import pytest\n@pytest.fixture\ndef ready(): return False\n");
    project.write(TESTS, "def test_it(ready): assert ready\n");
    run(&project);
    edit(&project, "tests/conftest.py", "False", "True");
    assert_contains(&run(&project)["weakened"], "after an edit of tests/conftest.py");
    project.cli(&["approve", "CT-1"]).expect(0);
    let settled = run(&project);
    assert_eq!((verdict(&settled), &settled["weakened"]), (("PASS", "passed"), &Value::Null));
}

#[test]
fn approvals_of_two_targets_merge_and_hold_for_a_run_of_all() {
    let project = project();
    let approve = |name: &str| {
        project.json(&["run", name]);
        project.cli(&["approve", name]).expect(0);
        project.commit()
    };
    let (base, with_a) = (approve("CT-1"), approve("a"));
    project.git(&["checkout", "-q", &base]);
    approve("b");
    project.git(&["-c", "user.name=A", "-c", "user.email=a@example.com", "merge", "--no-edit", &with_a]);
    assert_verdict(&project.json(&["run", "all"]), "PASS", "passed");
    edit(&project, TESTS, "max=0.1", "max=1");
    assert_verdict(&project.json(&["run", "all"]), "SKIP", "weakened");
}

#[test]
fn a_check_that_came_after_the_approval_and_failed_is_guarded_too() {
    let project = project();
    run(&project);
    project.cli(&["approve", "CT-1"]).expect(0);
    let approved = project.read(TESTS);
    for (line, outcome) in [("measure('v', 4, max=3)", "failed"), ("measure('v', 4, max=9)", "weakened")] {
        project.write_bytes(TESTS, format!("{approved}    ct_result.{line}\n"));
        assert_eq!(run(&project)["outcome"], outcome);
    }
    project.write_bytes(TESTS, approved);
    assert_verdict(&run(&project), "PASS", "passed");
}

#[test]
fn the_approval_of_one_scope_settles_nothing_of_another() {
    let project = project();
    project.registry("[unittest.a]\npath = 'tests'\n[unittest.b]\npath = 'b'");
    let weakened = |checks: &str| {
        project.write("b/test_b.py", &format!("def test_b(): {checks}"));
        let found = project.json(&["run", "all"])["weakened"].as_array().map(Vec::len);
        project.cli(&["run", "a"]);
        project.cli(&["approve", "a"]).expect(0);
        found
    };
    let found = ["assert 1 < 2", "assert 1 < 3", "assert 1 < 0", "assert 1 < 3", "assert 1 < 3"].map(weakened);
    assert_eq!(found, [None, Some(1), None, Some(1), Some(1)]);
}

#[test]
fn another_message_or_a_new_first_value_needs_no_approval() {
    let project = project();
    let tests = "
        import pytest, unittest
        @pytest.mark.parametrize('values', [[0], [0, 0]])
        def test_sum(values): assert sum(values) == 0
        class TestIt(unittest.TestCase):
            def test_it(self): self.assertEqual(0, 0, 'zero'); self.assertTrue(len('a'), 'zero')";
    project.write(TESTS, tests);
    run(&project);
    project.cli(&["approve", "CT-1"]).expect(0);
    project.write(TESTS, &tests.replace("zero", "nothing").replace("[[0]", "[[], [0]"));
    assert_verdict(&run(&project), "PASS", "passed");
}
