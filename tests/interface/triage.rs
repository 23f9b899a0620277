//! The fix loop: a pass, an edit that breaks it, the search for the cause, and the fix.

use crate::common::*;
use crate::transcript::*;

const DRIVER: &str = "def volts(raw):\n    if raw < 0:\n        return 0\n    return raw / 10\n";

#[test]
fn the_fix_loop() {
    let project = Project::with_python(python());
    project.registry(
        "
        source = ['board']
        env = { PYTEST_DISABLE_PLUGIN_AUTOLOAD = '1' }
        [pytest.CT-1]
        path = 'tests/test_it.py'
        prompt = 'Check the divider first.'",
    );
    project.write("board/adc.py", DRIVER);
    project.tests(
        "
        from board.adc import volts
        def test_vcc(ct_result): ct_result.measure('vcc', volts(33), unit='V', min=3.2, max=3.4)
        def test_zero(): assert volts(0) == 0",
    );
    project.commit();
    let case = "tests/test_it.py::test_vcc";
    let mut t = Transcript::new(&project);
    let passed = id(&t.tool("run_test_pytest", json!({"test_id": "CT-1", "coverage": "terminal"})));
    t.command(&format!("show {passed}"));
    t.tool("get_test_coverage_for_file", json!({"path": "board/adc.py"}));
    t.both(&format!("coverage board/adc.py --run {passed}"));
    t.tool("rerun_failed", json!({}));

    project.write("board/adc.py", &DRIVER.replace("10", "100"));
    t.tool("set_note", json!({"test_id": "CT-1", "text": "The probe is loose."}));
    t.both(&format!("note CT-1 Drifts+when+warm. --case-id {case}"));
    let failed = id(&t.tool("run_test_pytest", json!({"test_id": "CT-1"})));
    t.tool("diagnose_failure", json!({"execution_id": failed}));
    t.both("diagnose");
    t.tool("get_branch_diff", json!({}));
    t.both("diff");
    t.tool("get_branch_diff", json!({"since_last_pass": "CT-1", "path": "board/adc.py"}));
    t.both("diff board/adc.py --since-last-pass CT-1");

    project.write("board/adc.py", DRIVER);
    let fixed = id(&t.tool("rerun_failed", json!({"execution_id": failed})));
    t.command(&format!("show {fixed}"));
    t.tool("get_test_history", json!({"test_id": "CT-1"}));
    t.both("history CT-1");
    t.tool("get_test_history", json!({"test_id": "CT-1", "case_id": case, "limit": 2}));
    t.both(&format!("history CT-1 --case {case} --limit 2"));
    t.both("note CT-1 ");
    t.check("triage");
}

#[test]
fn repeats() {
    let project = Project::new();
    let alternates = "if rm turn 2>/dev/null; then cp fail.xml \"$0\"; else touch turn; cp pass.xml \"$0\"; fi";
    project.registry(&format!("[pytest.CT-1]\ncommand = ['sh', '-c', '{alternates}', '{{junit}}']"));
    project.write("pass.xml", "<testsuite><testcase name='link'/></testsuite>");
    project
        .write("fail.xml", "<testsuite><testcase name='link'><failure message='no carrier'/></testcase></testsuite>");
    let mut t = Transcript::new(&project);
    let check = id(&t.tool("flaky_check", json!({"test_id": "CT-1", "runs": 4})));
    t.both("flaky CT-1 --runs 2 --case link");
    t.both(&format!("rerun {check}"));
    t.command("history CT-1");
    t.check("repeats");
}
