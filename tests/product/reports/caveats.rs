//! A report says what its verdict passes over, and what it left out.

use super::{import, report};
use crate::common::*;

#[test]
fn expected_failures_and_retries_stand_beside_a_pass() {
    let project = Project::with_python(python());
    project.tests(
        "
        @pytest.mark.xfail(reason='known drift')
        def test_known(ct_result): ct_result.measure('drift', 9, max=1)
        values = [9, 0]
        @pytest.mark.flaky(reruns=1)
        def test_lucky(ct_result): ct_result.measure('vcc', values.pop(0), max=1)
        ",
    );
    let run = project.json(&["run", "CT-1"]);
    assert_verdict(&run, "PASS", "passed");
    let markdown = report(&project, &run, "markdown");
    assert_contains(&markdown, "| drift | **xfail** |");
    let banner: String = markdown.lines().filter(|line| line.starts_with('>')).collect();
    for head in [banner, project.cli(&["report", "--summary", "-"]).expect(0).stdout] {
        assert_contains(&head, "retry:** tests/test_it.py::test_lucky (attempt 1 failed: vcc = 9 is above max 1)");
        assert_contains(&head, "counted as skipped:** tests/test_it.py::test_known (known drift)");
    }
}

#[test]
fn every_list_that_is_cut_says_so() {
    let project = Project::new();
    let run = import(&project, "<testcase name='a'/>", &[]);
    let mut result = project.result(&run);
    result["devices"] = (0..300).map(|n| json!({"serial": n})).collect();
    result["artifacts"] = (0..210).map(|n| json!({"path": format!("fw{n}"), "sha256": null})).collect();
    result["problems"] = (0..22).map(|n| format!("problem {n}")).collect();
    result["warnings"] = (0..23).map(|n| format!("warning {n}")).collect();
    project.write(text(&run["result_path"]), &result.to_string());

    let markdown = report(&project, &project.json(&["report"]), "markdown");
    for part in ["- 297 more devices", "- 207 more artifacts"] {
        assert_contains(&markdown, part);
    }
    for part in ["100 more devices", "10 more artifacts", "2 more problems", "3 more warnings"] {
        assert_contains(&markdown, &format!("\n\n*{part} are in the result file.*\n"));
    }
    assert_contains(project.cli(&["report", "--summary", "-"]).expect(0).stdout, "17 more errors");
}
