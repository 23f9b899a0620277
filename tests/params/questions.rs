//! Questions through the command line, and in a host without forms.

use crate::common::*;

pub const ASKS_TWICE: &str = "
    def test_led(ct_result):
        with open('starts', 'a') as starts: starts.write('.')
        ct_result.progress(3, 200)
        assert ct_result.ask('Is the LED lit?', choices=['yes', 'no'], mock='yes') == 'yes'
        if os.environ['TEST_FIXTURE_MODE'] == 'hil': assert input('Serial? ') == 'Ä17'";

pub fn bench(tests: &str) -> Project {
    let project = Project::new().allow_hil();
    project.registry(
        r#"
        [equipment.psu]
        safe_state = ['{python}', '-c', 'open("off", "w")']
        [pytest.CT-1]
        path = 'tests/test_it.py'
        fixture_modes = ['hil', 'mock']
        equipment = ['psu']"#,
    );
    project.tests(tests);
    project
}

fn answer(project: &Project, run: &Value, value: &str) -> Output {
    project.cli(&["answer", text(&run["execution_id"]), value])
}

#[test]
fn a_call_returns_once_for_each_question_and_a_command_answers() {
    let project = bench(ASKS_TWICE);
    let mut host = project.serve();
    let run = host.run("CT-1");
    let first = text(&run["question"]["id"]);
    assert_eq!(run["question"], json!({"id": first, "text": "Is the LED lit?", "choices": ["yes", "no"]}));
    assert_eq!(run["case_progress"], json!({"done": 3, "total": 200}));
    assert_contains(&run["next"], "test-envs answer");
    assert_contains(project.cli(&["show", text(&run["execution_id"])]).all(), "Is the LED lit? [yes/no]");

    // This call has heard of the first question, so it waits for the second.
    let waiting = host.begin("get_run", json!({"execution_id": run["execution_id"]}));
    assert_contains(answer(&project, &run, "perhaps").expect(2).all(), "yes, no");
    answer(&project, &run, "YES").expect(0);
    assert_eq!(host.finish(waiting)["question"]["text"], "Serial?");
    project.cli(&["answer", text(&run["execution_id"]), "late", "--question", first]).expect(2);
    answer(&project, &run, "Ä17").expect(0);

    let done = host.wait(&run);
    assert_verdict(&done, "PASS", "passed");
    let answers = &project.result(&done)["cases"][0]["answers"];
    assert_eq!((each(answers, "answer"), each(answers, "via")), (vec!["yes", "Ä17"], vec!["command"; 2]));
    assert_contains(project.read(text(&done["reports"]["markdown"])), "Is the LED lit?");
    answer(&project, &run, "yes").expect(2);
}

#[test]
fn without_a_prompt_the_question_is_what_the_case_printed() {
    for addopts in ["", "-s"] {
        let project =
            bench("def test_other(): print('Unrelated')\ndef test_it(): print('Press the red button'); input()");
        project.write("pytest.ini", &format!("[pytest]\naddopts = {addopts}"));
        let mut host = project.serve();
        let run = host.run("CT-1");
        assert_eq!(run["question"]["text"], "Press the red button");
        answer(&project, &run, "done").expect(0);
        assert_verdict(&host.wait(&run), "PASS", "passed");
    }
}

#[test]
fn a_batch_shows_the_question_and_takes_the_answer() {
    let project = bench(ASKS_TWICE);
    let mut host = project.serve();
    let batch = host.call("run_test_all", json!({}));
    assert_eq!(batch["question"]["execution_id"], batch["pytest"][0]["execution_id"], "{batch:#}");
    answer(&project, &batch, "no").expect(0);
    assert_eq!(host.wait(&batch)["status"], "FAIL");
}

#[test]
fn without_an_answer_a_case_is_an_error_and_the_wait_costs_no_time() {
    let project = bench(
        "
        def test_led(ct_result): ct_result.ask('Lit?', timeout=12)
        def test_careless(ct_result):
            try: ct_result.ask('Cold?', timeout=0.1)
            except Exception: pass
        def test_next(): pass",
    );
    let run = project.json(&["run", "CT-1", "--timeout", "10"]);
    assert_verdict(&run, "ERROR", "errored");
    assert_eq!((&run["summary"]["errors"], &run["summary"]["passed"]), (&json!(2), &json!(1)), "{run:#}");
    assert_contains(&run["failures"][1]["message"], "Nobody answered within 0.1 s: Cold?");
    assert!(project.has("off"));
}

#[test]
fn a_waiting_run_stops_in_order() {
    let project = bench(
        "
        @pytest.fixture
        def board(ct_result):
            yield
            try: ct_result.ask('Unplugged?')
            finally: Path('torn down').touch()
        def test_led(board, ct_result): ct_result.ask('Lit?')",
    );
    for outcome in ["cancelled", "interrupted"] {
        let mut host = project.serve();
        let run = host.run("CT-1");
        assert_eq!(run["question"]["text"], "Lit?");
        if outcome == "cancelled" {
            drop(host.cancel(&run))
        } else {
            host.kill()
        }
        let mut done = Value::Null;
        eventually("the run ends", || {
            done = project.json(&["show", text(&run["execution_id"])]);
            done["status"] != "RUNNING"
        });
        assert_verdict(&done, "ERROR", outcome);
        assert_lacks(&done["warnings"], "killed");
        ["torn down", "off"].into_iter().for_each(|name| project.remove(name));
    }
}

#[test]
fn a_mock_run_asks_nobody() {
    let project = bench(
        "
        def test_mocked(ct_result): assert ct_result.ask('How many?', [1, 2], mock=2) == '2'
        def test_own_lines(monkeypatch):
            monkeypatch.setattr('sys.stdin', __import__('io').StringIO('typed'))
            assert input() == 'typed'
        def test_unmocked(ct_result): ct_result.ask('Lit?')
        def test_input(): input('Lit?')",
    );
    let run = project.json(&["run", "CT-1", "--mode", "mock"]);
    let [unmocked, input] = each(&run["failures"], "message")[..] else { panic!("{run:#}") };
    assert_contains(unmocked, "mock=");
    assert_contains(input, "ct_result.ask");
    assert_lacks(project.result(&run), "\"answers\"");
}

#[cfg(unix)]
#[test]
fn the_terminal_that_runs_it_asks() {
    const PERSON: &str = r#"
        import os, pty, sys
        pid, terminal = pty.fork()
        if not pid:
            os.execv(sys.argv[1], [sys.argv[1], "run", "CT-1"])
        os.write(terminal, b"no\n")  # Typed before the question, so it is no answer.
        for awaited, typed in (("[yes/no]", "perhaps\n"), ("not one of", "yes\n"), ("Serial?", "Ä17\n"), ("PASS", "")):
            seen = b""
            while awaited.encode() not in seen:
                seen += os.read(terminal, 4096)
            os.write(terminal, typed.encode())
        try:
            while os.read(terminal, 4096): pass
        except OSError:
            pass
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))"#;
    let project = bench(ASKS_TWICE);
    project.write("person.py", &dedent(PERSON));
    Output::of(project.program(plain_python()).env("TERM", "xterm").arg("person.py").arg(binary())).expect(0);
    let history = project.json(&["history", "CT-1"]);
    let run = project.json(&["show", text(&history["runs"][0]["execution_id"])]);
    assert_eq!(each(&project.result(&run)["cases"][0]["answers"], "via"), ["terminal"; 2]);
}
