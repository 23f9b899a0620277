//! Parameters and questions across the lab.

use test_envs::lab::messages::Submission;
use test_envs::record::ParamValue;
use test_envs::run_plan::{RunOptions, RunRequest};

use crate::common::*;
use crate::rig::*;

#[test]
fn a_station_checks_values_and_either_end_answers() {
    let lab = Lab::new(&["bench"]);
    let project = lab.machine("station", "bench").allow_hil();
    lab.configure(&project, "[pytest.CT-1.params]\nvcc = { min = 3.0, max = 3.6, default = 3.3 }");
    project
        .tests("def test_it(ct_params): assert [input(f'At {ct_params[\"vcc\"]} V?'), input('Sure?')] == ['a', 'b']");
    let (bench, caller) = (Station::on(project), lab.caller());
    lab.configure(&caller, "[pytest.CT-1.params]\nvcc = { min = 0.0, max = 24.0 }");
    let mut host = caller.serve();
    let mut arguments = hil_on("bench");
    arguments["params"] = json!({"vcc": 12});
    assert_contains(host.refusal("run_test_pytest", arguments.clone()).message, "from 3.0 to 3.6");

    arguments["params"] = json!({"vcc": 3.1});
    let run = host.call("run_test_pytest", arguments.clone());
    assert_eq!(run["question"]["text"], "At 3.1 V?", "{run:#}");
    assert_contains(&run["next"], "test-envs answer");
    caller.cli(&["answer", &id(&run), "a"]).expect(0);
    assert_eq!(host.wait(&run)["question"]["text"], "Sure?");
    eventually("the station's log has the question", || bench.said().contains("Sure?"));
    bench.project.cli(&["answer", &id(&run), "b"]).expect(0);
    let done = host.wait(&run);
    assert_verdict(&done, "PASS", "passed");
    assert_contains(&caller.result(&done)["cases"][0]["answers"][0]["by"], CALLER);

    let batch = host.call("run_test_all", json!({"fixture_mode": "hil", "station": "bench", "params": {"vcc": 3.6}}));
    assert_eq!(batch["question"]["asked_by"], "CT-1 (vcc=3.6) on bench", "{batch:#}");
    caller.cli(&["answer", &id(&batch), "a"]).expect(0);
    assert_eq!(host.wait(&batch)["question"]["text"], "Sure?");
    assert_eq!(host.cancel(&batch)["status"], "ERROR");
}

#[cfg(unix)]
#[test]
fn a_station_in_a_terminal_asks_there() {
    const PERSON: &str = r#"
        import os, pty, sys
        pid, terminal = pty.fork()
        if not pid:
            os.execv(sys.argv[1], [sys.argv[1], "station"])
        def wait_for(awaited, seen=b""):
            while awaited not in seen:
                seen += os.read(terminal, 4096)
        wait_for(b"takes work")
        open("ready", "w")
        wait_for(b"> ")
        os.write(terminal, b"A17\n")
        wait_for(b"never")"#;
    let lab = Lab::new(&["bench"]);
    let project = lab.machine("station", "bench").allow_hil();
    project.tests("def test_it(): assert input('Serial?') == 'A17'");
    project.write("person.py", PERSON);
    let _person = Background::start(project.program(plain_python()).arg("person.py").arg(binary()));
    project.wait_for("ready");
    let caller = lab.caller();
    let run = caller.json(&["run", "CT-1", "--mode", "hil", "--station", "bench"]);
    assert_verdict(&run, "PASS", "passed");
    assert_eq!(each(&caller.result(&run)["cases"][0]["answers"], "via"), ["terminal"]);
}

/// Version 0.1 reads a request as a struct, and ignores keys that it does not know.
#[test]
fn an_older_station_cannot_read_a_request_with_values() {
    let mut request = RunRequest::full("CT-1", None, None, RunOptions::default());
    assert_eq!(Submission::new(&request, 1, None, None).request["target"], "CT-1");
    request.params.insert("vcc".into(), ParamValue::Float(3.0));
    let submission = Submission::new(&request, 1, None, None);
    assert_eq!(submission.request.get("target"), None);
    assert_eq!(submission.request().unwrap().params, request.params);
}
