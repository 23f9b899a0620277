//! Runs and batches, from the start to each kind of end.

use crate::common::*;
use crate::transcript::*;

const MIXED: &str = r#"
    @pytest.fixture
    def board(): raise OSError("port closed")
    def test_rails(ct_result):
        ct_result.device(serial="A1")
        ct_result.measure("vcc", 3.61, unit="V", min=3.2, max=3.4)
        ct_result.measure("ripple", [10, 30, 20], unit="mV", max=50)
        ct_result.metrics["boots"] = 2
        ct_result.attach("uart.txt")
    def test_echo():
        sent = "ping"
        print("sent", sent)
        assert len(sent) == 5
    def test_board(board): pass
    def test_skips(): pytest.skip("no probe")
    @pytest.mark.xfail(reason="known")
    def test_known(): assert False
    def test_passes(): pass"#;

const WAITING: &str = "
    def test_before(): pass
    def test_waits():
        print('waiting for', 'the board')
        os.read(os.pipe()[0], 1)
    def test_after(): pass";

#[test]
fn a_failed_run() {
    let project = Project::new();
    project.tests(MIXED);
    project.write("uart.txt", "boot\n");
    let mut t = Transcript::new(&project);
    let run = id(&t.tool("run_test_pytest", json!({"test_id": "CT-1"})));
    t.tool("get_run", json!({"execution_id": run}));
    t.both(&format!("show {run}"));
    for case in ["test_rails", "test_echo", "test_board", "test_skips", "test_nothing"] {
        let case = format!("tests/test_it.py::{case}");
        t.tool("get_run", json!({"execution_id": run, "case_id": case}));
        t.both(&format!("show {run} --case {case}"));
    }
    t.tool("get_run_log", json!({"execution_id": run, "search": "sent ping"}));
    t.both(&format!("log {run} --search sent+ping"));
    t.tool("cancel_run", json!({"execution_id": run}));
    t.command("run CT-1");
    t.check("run_failed");
}

#[test]
fn each_verdict() {
    let project = Project::new();
    project.registry(&format!(
        "[pytest.CT-1]\npath = 'tests/test_it.py'\n[unittest.crc]\n{}\n[unittest.silent]\n{}\n[unittest.missing]\n{}",
        copying("crc.xml"),
        "command = ['sh', '-c', 'echo no board; exit 7', '{junit}']",
        "command = ['no-such-runner', '{junit}']",
    ));
    let mut t = Transcript::new(&project);
    for source in ["def test_it(): pass", "raise OSError('no driver')"] {
        project.tests(source);
        let run = t.tool("run_test_pytest", json!({"test_id": "CT-1"}));
        t.command(&format!("show {}", id(&run)));
    }
    let skipped = "<testsuite><testcase name='a'><skipped message='no probe'/></testcase></testsuite>";
    for cases in [PASSING_XML, FAILING_XML, skipped, "<testsuite/>"] {
        project.write("crc.xml", cases);
        t.tool("run_test_unittest", json!({"scope": "crc"}));
        t.both("run crc --no-markdown --timeout 60");
    }
    for scope in ["silent", "missing"] {
        t.tool("run_test_unittest", json!({"scope": scope}));
        t.command(&format!("run {scope}"));
    }
    t.check("run_verdicts");
}

#[test]
fn a_run_that_goes_on() {
    let project = Project::new();
    project.registry(&format!(
        "grace_seconds = 60\n[pytest.CT-1]\npath = 'tests/test_it.py'\n[unittest.crc]\n{}",
        copying("crc.xml")
    ));
    project.tests(WAITING);
    let mut t = Transcript::new(&project);
    let run = id(&t.host.launch("CT-1"));
    let peek = json!({"execution_id": run, "wait_seconds": 0});
    eventually("the case waits", || {
        let log = t.host.call("get_run_log", json!({"execution_id": run}));
        text(&log["text"]).contains("waiting for the board")
            && t.host.call("get_run", peek.clone())["running"].to_string().contains("test_waits")
    });
    t.tool("get_run", peek);
    t.both(&format!("show {run}"));
    t.tool("run_test_pytest", json!({"test_id": "CT-1"}));

    let queued = id(&t.host.call("run_test_unittest", json!({"scope": "crc", "wait_seconds": 0})));
    let peek = json!({"execution_id": queued, "wait_seconds": 0});
    eventually("it says what it waits for", || t.host.call("get_run", peek.clone())["activity"].is_string());
    t.tool("get_run", peek);
    t.command(&format!("show {queued}"));
    t.both(&format!("cancel {queued}"));
    t.tool("cancel_run", json!({"execution_id": run}));
    t.command(&format!("show {run} --wait"));
    t.check("run_running");
}

#[test]
fn replies_that_do_not_fit() {
    let project = Project::new();
    project.registry("[unittest.many]\ncommand = ['sh', '-c', 'cat said.txt; cp many.xml \"$0\"; exit 1', '{junit}']");
    let case = |n| format!("<testcase name='case_{n}'><failure message='no answer from node {n}'/></testcase>");
    project.write("many.xml", &format!("<testsuite>{}</testsuite>", (100..400).map(case).collect::<String>()));
    project.write("said.txt", &(1000..2000).map(|n| format!("frame {n} was sent\n")).collect::<String>());
    let mut t = Transcript::new(&project);
    let first = t.host.call("run_test_unittest", json!({"scope": "many"}));
    let run = json!({"execution_id": id(&first)});
    let failures = t.pages(first, "failures", "get_run", run.clone());
    assert_eq!(each(&json!(failures), "id"), (100..400).map(|n| format!("case_{n}")).collect::<Vec<_>>());
    let first = t.host.call("get_run_log", run.clone());
    t.pages(first, "text", "get_run_log", run.clone());
    let shown = project.cli(&["show", &id(&run)]).expect(0).stdout;
    let end = &shown[shown.find("FAIL").unwrap()..];
    t.add_text("the end of `show`", &regex::Regex::new(r"\d+ more").unwrap().replace(end, "N more"));
    assert_contains(project.cli(&["log", &id(&run)]).expect(0).stdout, &project.read("said.txt"));
    t.check("run_pages");
}

#[test]
fn batches() {
    let project = Project::new();
    let (passes, fails) = (copying("pass.xml"), copying("fail.xml"));
    project.registry(&format!(
        "[pytest.CT-1]\n{passes}\n[pytest.CT-2]\n{fails}\n[pytest.CT-HIL]\n{passes}\nfixture_modes = ['hil']\n\
         [unittest.crc]\n{passes}"
    ));
    project.write("pass.xml", PASSING_XML);
    project.write("fail.xml", FAILING_XML);
    let mut t = Transcript::new(&project);
    let batch = id(&t.tool("run_test_all", json!({})));
    t.tool("get_run", json!({"execution_id": batch}));
    t.both(&format!("show {batch}"));
    t.tool("get_run_log", json!({"execution_id": batch}));
    t.tool("rerun_failed", json!({"execution_id": batch}));
    t.tool("run_test_all", json!({"pytest_test_id": "CT-1", "unittest_scope": "crc"}));
    t.both("run --all");

    let waits = "command = ['sh', '-c', 'touch started; exec sleep 600', '{junit}']";
    project.registry(&format!("[pytest.CT-1]\n{passes}\n[pytest.CT-3]\n{waits}\n[unittest.crc]\n{passes}"));
    let batch = id(&t.host.call("run_test_all", json!({"wait_seconds": 0})));
    project.wait_for("started");
    let peek = json!({"execution_id": batch, "wait_seconds": 0});
    eventually("the batch knows that its first run has passed", || {
        t.host.call("get_run", peek.clone())["pytest"][0]["status"] == "PASS"
    });
    t.tool("get_run", peek);
    t.command(&format!("show {batch}"));
    t.tool("cancel_run", json!({"execution_id": batch}));
    t.command(&format!("cancel {batch}"));
    t.check("batches");
}
