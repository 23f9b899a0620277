//! A plan across kills, cancels and a bench that stays powered.

use crate::common::*;
use crate::{THREE_RUNS, WAIVER, assert_line, id, register, release};

fn wait_for_start(project: &Project, which: &str) {
    eventually(which, || project.has("starts") && project.read("starts").contains(which));
}

#[test]
fn resume_repeats_no_finished_run_and_refuses_other_code() {
    for has_git in [true, false] {
        let project = release(THREE_RUNS);
        project.write("app.c", "int one;");
        if has_git {
            project.commit();
        }
        project.write("hold3.3", "");
        let mut server = project.serve();
        let first = server.call("run_test_plan", json!({"plan": "release", "wait_seconds": 0}));
        let again = json!({"plan": "release", "resume": id(&first)});
        assert_eq!(server.refusal("run_test_plan", json!({"plan": "release"})).code, "already_running");
        assert_eq!(server.refusal("run_test_plan", again.clone()).code, "already_running");
        wait_for_start(&project, "B3.3");
        server.kill();
        let mut server = project.serve();
        assert_verdict(&server.wait(&first), "ERROR", "interrupted");
        project.remove("hold3.3");

        for (file, original) in [("app.c", "int one;"), ("fw.bin", "one")] {
            project.write(file, "int two;");
            assert_eq!(server.refusal("run_test_plan", again.clone()).code, "conflict", "{file}");
            project.write(file, original);
        }
        let second = server.call("run_test_plan", again.clone());
        let second = server.wait(&second);
        assert_verdict(&second, "PASS", "passed");
        assert_eq!(project.read("starts"), "B3.0 B3.3 B3.3 B3.6 ");
        assert_line(&project.read(text(&second["reports"]["markdown"])), &["Cut short", "interrupted"]);
        assert_contains(server.refusal("run_test_plan", again).message, id(&second));
    }
}

#[test]
fn a_detached_plan_outlives_its_server_and_can_be_cancelled() {
    let project = release(&format!("detach = true\n{THREE_RUNS}"));
    ["hold3.0", "hold3.3"].iter().for_each(|file| project.write(file, ""));
    let mut server = project.serve();
    let plan = server.call("run_test_plan", json!({"plan": "release", "wait_seconds": 0}));
    wait_for_start(&project, "B3.0");
    server.kill();
    project.remove("hold3.0");
    wait_for_start(&project, "B3.3");
    assert_contains(&project.json(&["show", id(&plan)])["activity"], "run 2 of 3");
    let plan = project.json(&["cancel", id(&plan)]);
    assert_verdict(&plan, "ERROR", "cancelled");
    assert_eq!(each(&plan["runs"], "outcome"), ["passed", "cancelled", "cancelled"]);
    assert_eq!(each(&plan["requirements"], "status"), ["INCOMPLETE"; 2]);
}

#[test]
fn unsafe_equipment_stops_the_plan_until_a_person_has_looked() {
    let project = release(&THREE_RUNS.replace("}]", "}, { target = 'CT-1', mode = 'mock' }]"));
    project.write("stuck", "");
    let plan = project.json(&["plan", "release"]);
    assert_eq!((&plan["status"], &plan["unsafe_equipment"]), (&json!("ERROR"), &json!(["psu"])));
    assert_eq!((&*project.read("starts"), &plan["counts"]["refused"]), ("B3.0 ", &json!(3)));
    assert_contains(project.read(text(&plan["reports"]["markdown"])), "Look at the bench");
    project.remove("stuck");
    project.cli(&["plan", "release", "--resume", id(&plan)]).expect(0);

    let listed = project.json(&["plan", "release", "--dry-run"]);
    assert_eq!((&listed["total"], &listed["runs_without_usual_time"]), (&json!(4), &json!(0)));
    assert_eq!(project.read("starts").split_whitespace().count(), 5);
}

#[test]
fn an_edit_between_two_runs_or_during_the_last_is_mixed_evidence() {
    for (has_git, repeat) in [(true, 2), (true, 1), (false, 2)] {
        let project = release(&format!("steps = [{{ target = 'CT-1', repeat = {repeat} }}]"));
        project.write("app.c", "int one;");
        project.tests("@pytest.mark.verifies('REQ-1', 'REQ-2')\ndef test_it(): Path('app.c').write_text('int two;')");
        if has_git {
            project.commit();
        }
        let plan = project.json(&["plan", "release"]);
        assert_verdict(&plan, "SKIP", "mixed_evidence");
        assert_eq!(each(&plan["requirements"], "status"), ["INCOMPLETE"; 2]);
    }
}

#[test]
fn pages_have_every_requirement_and_every_run_once() {
    let project = release("steps = [{ target = 'CT-1', repeat = 150 }]");
    project.write("stuck", "");
    project.write("spec.csv", &(1..=400).fold("id,text\n".to_owned(), |rows, n| rows + &format!("REQ-{n},Text\n")));
    let (mut page, mut seen) = (project.json(&["plan", "release"]), [0, 0]);
    loop {
        assert!(page.to_string().len() <= 8000 && page["cut"].is_null(), "{page}");
        seen = [seen[0] + list(&page["requirements"]).len(), seen[1] + list(&page["runs"]).len()];
        let Some(cursor) = page["next_cursor"].as_str() else { break };
        page = project.json(&["show", id(&page), "--cursor", cursor]);
    }
    assert_eq!(seen, [400, 150]);
}

#[test]
fn a_file_that_skips_itself_leaves_its_requirement_incomplete_and_warnings_reach_the_reader() {
    let project = release("");
    project.registry(
        "[unittest.unit]\npath = 'tests'\n[plan.release]\nspecification = 'spec.csv'\nsteps = [{ target = 'unit' }]",
    );
    project.tests("@pytest.mark.verifies('REQ-1', 'REQ-2')\ndef test_it(): subprocess.Popen(['sleep', '300'])");
    let source =
        "import pytest\nREQ = 'REQ-2'\npytest.importorskip('absent')\n@pytest.mark.verifies(REQ)\ndef test_it(): 1 / 0";
    project.write("tests/test_other.py", source);
    let plan = project.json(&["plan", "release"]);
    assert_verdict(&plan, "SKIP", "incomplete");
    assert_eq!(each(&plan["requirements"], "status"), ["PASS", "INCOMPLETE"]);
    assert_contains(&plan["runs"][0]["warnings"], "sleep");
    assert_contains(project.read(text(&plan["reports"]["markdown"])).split_once("## Warnings").unwrap().1, "sleep");
    assert_contains(project.cli(&["show", id(&plan)]).stdout, "sleep");
}

#[test]
fn a_plan_that_drops_a_condition_or_widens_a_waiver_is_weakened() {
    let plan_with = |steps: &str, only: &str| format!("steps = [{{ target = 'CT-1', {steps} }}]{WAIVER}{only}");
    let (two_values, only) = ("matrix = { vcc = [3.0, 3.6] }", "params = { vcc = 3.0 }");
    let project = release(&plan_with(two_values, only));
    project.write("leaky", "");
    assert_verdict(&project.json(&["plan", "release"]), "FAIL", "failed");
    project.cli(&["approve", "CT-1"]).expect(0);
    for (edited, said) in [
        (plan_with(two_values, ""), "a new waiver"),
        (plan_with("params = { vcc = 3 }", only), "no longer runs it with vcc=3.6"),
    ] {
        register(&project, &edited);
        let plan = project.json(&["plan", "release"]);
        assert_verdict(&plan, "SKIP", "weakened");
        assert_contains(&plan["weakened"], said);
    }
}

#[test]
fn a_step_that_is_deleted_is_weakened_until_a_person_approves() {
    let project = release("");
    let with_steps = |steps: &str| {
        register(
            &project,
            &format!("steps = [{{ target = 'CT-1' }}{steps}]\n[pytest.HOT]\npath = 'tests/test_hot.py'"),
        );
        project.json(&["plan", "release"])
    };
    project.write("tests/test_hot.py", "def test_hot(): assert False");
    with_steps(", { target = 'HOT' }");
    for _ in 0..2 {
        let plan = with_steps("");
        assert_verdict(&plan, "PASS", "passed");
        assert_eq!(each(&plan["weakened"], "detail"), ["the plan no longer runs HOT, which did not pass"]);
        assert_contains(project.read(text(&plan["reports"]["markdown"])), "the plan no longer runs HOT");
    }
    project.cli(&["approve", "HOT"]).expect(0);
    assert_verdict(&with_steps(""), "SKIP", "weakened");
    assert_contains(&project.json(&["run", "HOT"])["weakened"], "the plan release no longer runs it");
    project.cli(&["approve", "HOT"]).expect(0);
    assert_eq!(with_steps("")["weakened"], Value::Null);
}

#[test]
fn the_last_plan_resumes_without_its_id_and_tells_of_a_bad_reading_that_was_cut_short() {
    let project = release("steps = [{ target = 'CT-1' }]");
    project.tests(
        "
        @pytest.mark.verifies('REQ-1', 'REQ-2')
        def test_soak(ct_result):
            is_first = not Path('starts').exists()
            ct_result.measure('vcc', 9 if is_first else 3, max=3.6)
            Path('starts').write_text('measured')
            time.sleep(100 * is_first)",
    );
    let mut server = project.serve();
    let first = server.call("run_test_plan", json!({"plan": "release", "wait_seconds": 0}));
    wait_for_start(&project, "measured");
    server.kill();
    project.serve().wait(&first);
    let second = project.json(&["plan", "release", "--resume"]);
    assert_eq!((&second["status"], &second["resumes"]), (&json!("PASS"), &first["execution_id"]));
    assert_contains(&second["warnings"], "had failing cases before it was cut short");
}

#[test]
fn two_builds_on_a_board_are_mixed_evidence_and_a_collected_file_is_not() {
    let project = release("");
    let other = "[pytest.LOG]\npath = 'tests/test_log.py'\ncollect = ['readings.yaml']";
    register(&project, &format!("steps = [{{ target = 'LOG' }}, {{ target = 'CT-1', repeat = 2 }}]\n{other}"));
    project.write("tests/test_log.py", "def test_log(): open('readings.yaml', 'a').write('-')");
    for (build, outcome) in [("'aaaaaaaa'", "passed"), ("os.urandom(8).hex()", "mixed_evidence")] {
        project.tests(&format!(
            "@pytest.mark.verifies('REQ-1', 'REQ-2')\ndef test_it(ct_result): ct_result.device(build_id={build})"
        ));
        project.commit();
        assert_eq!(project.json(&["plan", "release"])["outcome"], outcome);
    }
}

#[test]
fn a_waiver_with_a_message_covers_no_other_failure_of_its_case() {
    for (message, outcome) in [("leaks", "waived"), ("overheats", "failed")] {
        let project =
            release(&format!("steps = [{{ target = 'CT-1', params.vcc = 3.6 }}]{WAIVER}message = '{message}'"));
        project.write("leaky", "");
        assert_eq!(project.json(&["plan", "release"])["outcome"], outcome);
    }
}
