//! Locks, `check`, `prepare`, `safe_state` and the unsafe mark.

use super::bench::{self, psu_state, story};
use crate::common::*;

const NOTES_ITSELF: &str = "def test_it(): print('test', file=open('psu.log', 'a'))";

fn quick_bench(more: &str) -> Project {
    let project = bench::new();
    project.registry(&format!("{}{}", bench::REGISTRY, dedent(more)));
    project.tests(NOTES_ITSELF);
    project
}

#[test]
fn each_mode_has_its_own_steps_and_only_hil_touches_equipment() {
    let project = quick_bench(
        "
        prepare = [['{python}', 'psu.py', 'build']]
        [pytest.CT-1.hil]
        prepare = [['{python}', 'psu.py', 'flash']]
        env = { PORT = 'COM3' }
        args = ['-o', 'python_functions=on_board']",
    );
    project.tests(&format!("{NOTES_ITSELF}\ndef on_board(): print(os.environ['PORT'], file=open('psu.log', 'a'))"));
    project.cli(&["run", "CT-1", "--mode", "mock"]).expect(0);
    assert_eq!(story(&project), "build test");
    project.remove("psu.log");
    project.cli(&["run", "CT-1"]).expect(0);
    assert_eq!(story(&project), "check build flash COM3 off");
    assert_eq!(psu_state(&project), "free");
}

#[test]
fn a_failed_check_or_prepare_starts_no_test_and_is_named() {
    for (broken, step, expected) in [("check", "check", "check off"), ("flash", "prepare", "check flash off")] {
        let project = quick_bench("prepare = [['{python}', 'psu.py', 'flash']]");
        project.write(&format!("{broken}.fails"), "");
        let run = project.json(&["run", "CT-1"]);
        assert_verdict(&run, "ERROR", "environment_error");
        assert_contains(&run["next"], step);
        assert_contains(&run, "the supply does not answer");
        assert_eq!(story(&project), expected);
    }
}

#[test]
fn a_safe_state_that_hangs_is_ended_and_leaves_the_mark() {
    let project = quick_bench("");
    let hangs = "safe_state = ['sh', '-c', 'sleep 300 & echo $! > daemon.pid; wait']\ntimeout_seconds = 1";
    project.registry(
        &bench::REGISTRY.replace("safe_state = ['{python}', 'psu.py', 'off']", hangs).replace("check =", "# "),
    );
    assert_verdict(&project.json(&["run", "CT-1"]), "ERROR", "environment_error");
    assert!(!alive(project.pid("daemon.pid")));
    assert_eq!(psu_state(&project), "unsafe");
}

#[test]
fn unsafe_equipment_gets_the_safe_state_of_the_project_that_left_it_so() {
    let culprit = quick_bench("");
    let next = bench::equip(culprit.neighbour("next project"));
    next.tests(NOTES_ITSELF);
    culprit.write("off.fails", "");
    let run = culprit.json(&["run", "CT-1"]);
    assert_verdict(&run, "ERROR", "environment_error");
    assert_eq!((&*counts(&run), &*psu_state(&next)), ("1 passed", "unsafe"));

    assert_verdict(&next.json(&["run", "CT-1"]), "ERROR", "environment_error");
    assert_eq!([story(&culprit), story(&next)], ["check test off off", ""]);
    culprit.remove("off.fails");
    next.cli(&["run", "CT-1"]).expect(0);
    assert_eq!([story(&culprit), story(&next)], ["check test off off off", "check test off"]);
}

#[test]
fn a_failed_safe_state_leads_a_batchs_line_and_shows_no_secret_to_another_project() {
    let culprit = quick_bench("env = { PSU_TOKEN = 'swordfish-1234' }");
    culprit
        .write("psu.py", "import os, sys; sys.exit(sys.argv[1] == 'off' and 'bad token ' + os.environ['PSU_TOKEN'])");
    culprit.tests("def test_it(): assert 0");
    assert_contains(culprit.cli(&["run", "--all"]).expect(3).stdout, "psu is marked unsafe");
    assert_contains(culprit.cli(&["equipment", "hold", "psu"]).expect(0).stdout, "may be powered");
    culprit.cli(&["equipment", "release", "psu"]).expect(0);

    let next = bench::equip(culprit.neighbour("next project"));
    let run = next.json(&["run", "CT-1"]);
    assert_contains(&run["next"], "bad token ***");
    assert_lacks(next.log(&run), "swordfish");
}

#[test]
fn behind_a_closed_gate_no_equipment_command_runs() {
    let project = quick_bench("");
    project.write("off.fails", "");
    project.cli(&["run", "CT-1"]).expect(3);
    let project = project.env("PYTEST_HIL_ALLOW", "false");
    project.remove("psu.log");
    let mut host = project.serve();
    assert_eq!(host.call("get_test_envs", json!({}))["equipment"][0]["state"], "unsafe");
    host.call("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "mock"}));
    assert_eq!(story(&project), "test");
}

#[test]
fn a_person_can_clear_the_mark() {
    let project = quick_bench("");
    project.write("off.fails", "");
    project.cli(&["run", "CT-1"]).expect(3);
    project.cli(&["equipment", "clear", "PSU"]).expect(0);
    assert_eq!(psu_state(&project), "free");
    assert_contains(project.cli(&["equipment", "clear", "pus"]).expect(2).stderr, "psu");
}

#[test]
fn a_run_waits_while_a_person_holds_its_equipment() {
    let project = quick_bench("");
    project.cli(&["equipment", "hold", "psu", "--reason", "rewiring"]).expect(0);
    assert_eq!(psu_state(&project), "busy");
    let mut host = project.serve();
    let run = host.launch("CT-1");
    wait_until_blocked(&mut host, &run, "rewiring");
    assert_eq!(story(&project), "");
    project.cli(&["equipment", "release", "psu"]).expect(0);
    assert_verdict(&host.wait(&run), "PASS", "passed");
}

#[test]
fn busy_equipment_names_its_holder_and_cannot_be_cleared() {
    let project = bench::new();
    let mut host = project.serve();
    let run = bench::launch(&project, &mut host);
    assert_contains(&host.call("get_test_envs", json!({}))["equipment"], text(&run["execution_id"]));
    project.cli(&["equipment", "clear", "psu"]).expect(2);
    host.cancel(&run);
    assert_eq!(psu_state(&project), "free");
}

#[test]
fn only_runs_that_share_equipment_wait_for_each_other() {
    let holder = bench::new();
    let mut host = holder.serve();
    bench::launch(&holder, &mut host);
    let other = holder.neighbour("other project").allow_hil();
    other.tests("def test_it(): pass");
    let target = |name, equipment| {
        format!("[pytest.{name}]\npath = 'tests'\nfixture_modes = ['hil']\nequipment = {equipment}\ndetach = true\n")
    };
    let targets = [target("SCOPE", "['scope']"), target("SAME", "['scope', 'PSU']"), target("BENCH", "[]")];
    other.registry(&format!("[equipment.PSU]\n[equipment.scope]\n{}", targets.concat()));
    let mut second = other.serve();
    assert_verdict(&second.run("SCOPE"), "PASS", "passed");
    let waiting = ["SAME", "BENCH"].map(|name| second.launch(name));
    waiting.iter().for_each(|run| wait_until_blocked(&mut second, run, "waiting for"));
    holder.write("go", "");
    waiting.iter().for_each(|run| assert_verdict(&second.wait(run), "PASS", "passed"));
}

#[test]
fn a_result_names_its_firmware_and_keeps_collected_files_however_the_run_ends() {
    let project = quick_bench("artifacts = ['build/*.bin']\ncollect = ['logs/uart*.txt']");
    project.write("build/fw.bin", "abc");
    project.tests(
        "
        def test_it():
            Path('build/fw.bin').write_text('changed')
            os.mkdir('logs')
            Path('logs/uart0.txt').write_text('hard fault')
            os._exit(1)",
    );
    let run = project.json(&["run", "CT-1"]);
    assert_verdict(&run, "ERROR", "crashed");
    let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(project.result(&run)["artifacts"], json!([{"path": "build/fw.bin", "sha256": sha256}]));
    let copy = text(&project.result(&run)["collected"][0]["path"]).to_owned();
    project.remove("logs");
    assert_eq!(project.read(&copy), "hard fault");
}
