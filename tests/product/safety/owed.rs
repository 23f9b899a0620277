//! A `safe_state` that is owed gets run: after any signal, at the next start, in order, and without its files.

use super::bench::{self, assert_stopped_in_order, midway, psu_state, story};
use crate::common::*;

/// Neither the alphabet's order nor its reverse.
const ORDER: &str = "Relay supply load";

/// Each `safe_state` notes its name outside the project, and waits while the file `slow` is there.
fn three_instruments() -> Project {
    let project = Project::new().allow_hil();
    let table = |name| format!("[equipment.{name}]\nsafe_state = ['{{python}}', 'lab/off.py', '{name}']\n");
    let target = |name, equipment| {
        format!("[pytest.{name}]\npath = 'tests'\nfixture_modes = ['hil']\nequipment = {equipment}\n")
    };
    let tables: String = ORDER.split(' ').map(table).collect();
    project.registry(&format!("{tables}{}{}", target("CT-1", "[]"), target("LOAD", "['load']")));
    project.write("lab/driver.py", &format!("LOG = {:?}", project.root.with_file_name("off.log")));
    project.write(
        "lab/off.py",
        "
        import os, sys, time, driver
        while os.path.exists('slow'):
            open('began', 'w').write(str(os.getppid()))
            time.sleep(0.02)
        if os.path.exists('needs_package'): import visa
        print(sys.argv[1], file=open(driver.LOG, 'a'))",
    );
    project.tests("def test_it():\n    Path('runner.pid').write_text(str(os.getpid()))\n    while not Path('go').exists(): time.sleep(0.02)");
    project
}

fn switched_off(project: &Project) -> String {
    let log = std::fs::read_to_string(project.root.with_file_name("off.log")).unwrap_or_default();
    log.trim().replace('\n', " ")
}

fn lose_power(project: &Project) -> Value {
    let mut host = project.serve();
    let run = bench::launch(project, &mut host);
    host.cut_power();
    run
}

#[test]
fn no_signal_that_can_be_caught_kills_the_supervisor() {
    let project = bench::new();
    let mut host = project.serve();
    midway(&project, &mut host);
    let supervisor = parent_of(project.pid("runner.pid"));
    // With the server frozen, nobody else can do the supervisor's work.
    signal(host.pid(), libc::SIGSTOP);
    let catchable = (1..32).chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    catchable.filter(|one| ![libc::SIGKILL, libc::SIGSTOP].contains(one)).for_each(|one| signal(supervisor, one));
    host.kill();
    assert_stopped_in_order(&project, "interrupted");
}

#[test]
fn a_starting_server_makes_the_bench_safe_in_order_before_it_writes_the_result() {
    let project = three_instruments();
    let run = lose_power(&project);
    assert!(project.neighbour("unrelated").allow_hil().serve().close());
    assert_eq!(switched_off(&project), "");
    let recovered = project.serve().wait(&run);
    assert_eq!(switched_off(&project), ORDER);
    assert_eq!(project.result(&recovered).get("unsafe_equipment"), None);
}

#[test]
fn recovery_outlives_a_server_that_is_killed_and_a_registry_that_is_broken() {
    let project = three_instruments();
    lose_power(&project);
    project.write("slow", "");
    project.write("test_envs.toml", &(project.read("test_envs.toml") + "[pytest.NEW\n"));
    let mut host = project.serve();
    project.wait_for("began");
    host.kill();
    project.remove("slow");
    eventually("all is off", || switched_off(&project) == ORDER);
}

#[test]
fn behind_a_closed_gate_the_result_names_what_is_unsafe_and_older_marks_keep_their_order() {
    let project = three_instruments();
    let run = lose_power(&project);
    let recovered = project.serve_with(&[("PYTEST_HIL_ALLOW", "false")]).wait(&run);
    assert_eq!(project.result(&recovered)["unsafe_equipment"], json!(["Relay", "supply", "load"]));
    assert_contains(project.read(text(&recovered["reports"]["markdown"])), "may be powered: Relay, supply, load");
    assert_eq!(switched_off(&project), "");

    for name in ["relay", "supply", "load"] {
        let path = project.state_dir().join(format!("{name}.unsafe"));
        let mut mark: serde_json::Map<_, _> = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        mark.retain(|key, _| !["name", "position", "base_python"].contains(&key.as_str()));
        std::fs::write(path, json!(mark).to_string()).unwrap();
    }
    project.cli(&["equipment", "recover"]).expect(0);
    assert_eq!(switched_off(&project), ORDER);
}

#[test]
fn a_run_that_needs_only_the_last_instrument_switches_off_the_earlier_ones_first() {
    let project = three_instruments();
    lose_power(&project);
    project.write("go", "");
    project.cli(&["run", "LOAD"]).expect(0);
    assert_eq!(switched_off(&project), format!("{ORDER} load"));
}

#[test]
fn a_safe_state_that_timed_out_or_was_killed_gets_another_try() {
    for (mishap, seconds) in [("sleep 300", 1), ("kill -HUP $$", 60)] {
        let project = bench::new();
        let script = format!("test -e tried || {{ touch tried; {mishap}; }}; echo off >> psu.log");
        let command = format!("['sh', '-c', '{script}']\ntimeout_seconds = {seconds}");
        project.registry(&bench::REGISTRY.replace("['{python}', 'psu.py', 'off']", &command).replace("check =", "# "));
        project.tests("def test_it(): pass");
        project.cli(&["run", "CT-1"]).expect(0);
        assert_eq!([story(&project), psu_state(&project)], ["off", "free"]);
    }
}

#[test]
fn safe_state_runs_although_the_project_was_deleted_during_the_run() {
    let project = three_instruments();
    let mut host = project.serve();
    let request = host.begin("run_test_pytest", json!({"test_id": "CT-1"}));
    project.pid("runner.pid");
    std::fs::rename(&project.root, project.root.with_file_name("trash")).unwrap();
    host.response(request);
    assert_eq!(switched_off(&project), ORDER);
}

#[test]
fn without_its_virtualenv_safe_state_uses_the_base_python_or_says_what_is_gone() {
    for needs_package in [false, true] {
        let project = three_instruments();
        let registry = project.read("test_envs.toml");
        project.write(
            "test_envs.toml",
            &format!("version = 1\n[project]\npython = '.venv'\n{}", &registry[registry.find("[equipment").unwrap()..]),
        );
        project
            .write_bytes("test_envs.toml", project.read("test_envs.toml").replacen("{python}", ".venv/bin/python", 1));
        let packages = project.virtualenv(".venv");
        project.write(&format!("{packages}/visa.py"), "");
        if needs_package {
            project.write("needs_package", "");
        }
        project
            .tests("def test_it():\n    subprocess.run(['rm', '-rf', '.venv', 'lab', 'reports'])\n    time.sleep(100)");
        let result = project.result(&project.json(&["run", "CT-1"]));
        if needs_package {
            assert_eq!(result["unsafe_equipment"], json!(["Relay", "supply", "load"]));
            assert_contains(&result["problems"], ".venv/bin/python and its packages are gone");
            assert_contains(&result["problems"], "No module named 'visa'");
        } else {
            assert_eq!((&*switched_off(&project), result.get("unsafe_equipment")), (ORDER, None));
            assert_contains(&result["warnings"], "lab/off.py is gone");
        }
    }
}

#[test]
fn a_run_names_the_equipment_that_it_left_unsafe_or_that_kept_it_from_starting() {
    let project = bench::new();
    project.tests("def test_it(): pass");
    project.write("off.fails", "");
    for cases in [1, 0] {
        let result = project.result(&project.json(&["run", "CT-1"]));
        assert_eq!((&result["unsafe_equipment"], list(&result["cases"]).len()), (&json!(["psu"]), cases));
    }
}

#[test]
fn safe_state_survives_the_loss_of_a_module_or_of_a_script_in_a_shell_line() {
    for command in [
        "'{python}', '-m', 'lab.off'",
        "'sh', '-c', 'true && python3 lab/off.py'",
        "'sh', '-c', 'python3 ./lab/off.py'",
    ] {
        let project = Project::new().allow_hil();
        project.registry(&format!(
            "[equipment.psu]\nsafe_state = [{command}]\n[pytest.CT-1]\npath = 'tests'\nfixture_modes = ['hil']"
        ));
        project.write("lab/off.py", "open('supply', 'w').write('off')");
        project.tests("def test_it(): subprocess.run(['rm', '-rf', 'lab'])");
        assert_contains(&project.json(&["run", "CT-1"])["warnings"], "lab/off.py is gone");
        assert_eq!(project.read("supply"), "off");
    }
}

#[test]
fn safe_state_survives_the_loss_of_the_folder_that_its_line_enters() {
    let project = Project::new().allow_hil();
    project.registry(
        "[equipment.psu]\nsafe_state = ['sh', '-c', 'cd lab && python3 off.py']\n\
         [pytest.CT-1]\npath = 'tests'\nfixture_modes = ['hil']",
    );
    project.write("lab/off.py", &format!("open({:?}, 'w').write('off')", project.path("supply")));
    project.tests("def test_it(): subprocess.run(['rm', '-rf', 'lab'])");
    assert_contains(&project.json(&["run", "CT-1"])["warnings"], "lab/off.py is gone");
    assert_eq!(project.read("supply"), "off");
}

#[test]
fn safe_state_survives_the_loss_of_what_its_script_imports_or_starts() {
    for (command, deleted) in [("'{python}', 'lab/off.py'", "lab/settings.py"), ("'sh', 'lab/off.sh'", "lab")] {
        let project = Project::new().allow_hil();
        project.registry(&format!(
            "[equipment.psu]\nsafe_state = [{command}]\n[pytest.CT-1]\npath = 'tests'\nfixture_modes = ['hil']"
        ));
        project.write("lab/off.sh", "python3 \"$(dirname \"$0\")/off.py\"");
        project.write("lab/off.py", "import settings; open('supply', 'w').write(settings.WORD)");
        project.write("lab/settings.py", "WORD = 'off'");
        project.tests(&format!("def test_it(): subprocess.run(['rm', '-rf', '{deleted}'])"));
        assert_contains(&project.json(&["run", "CT-1"])["warnings"], "lab/settings.py is gone");
        assert_eq!(project.read("supply"), "off");
    }
}
