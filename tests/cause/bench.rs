//! Trials on hardware: few of them, a safe bench, and no verdict from a search that was stopped.

use crate::common::*;
use crate::shop::*;

/// `prepare` copies `source.txt` to the image, and each trial notes what it flashed.
fn flashing() -> Project {
    let project = Project::new().allow_hil();
    project.registry(
        "[equipment.psu]
        safe_state = ['{python}', '-c', 'print(\"off\", file=open(\"../bench.log\", \"a\"))']
        [pytest.CT-1]
        path = 'tests/test_it.py'
        fixture_modes = ['hil']
        equipment = ['psu']
        prepare = [['{python}', '-c', 'import shutil; shutil.copy(\"source.txt\", \"image.bin\")']]
        artifacts = ['image.bin']",
    );
    let machine = json!(project.root.parent().unwrap());
    project.tests(&format!(
        "
        def test_it():
            print('flashed', file=open(Path({machine}, 'bench.log'), 'a'))
            while Path({machine}, 'stall').exists(): time.sleep(0.02)
            assert Path('image.bin').read_text() == 'good'"
    ));
    project.write("source.txt", "good");
    project.commit();
    project.write(".gitignore", "reports/\n__pycache__/\nimage.bin\n");
    project.commit();
    run(&project, "PASS");
    project
}

#[test]
fn an_image_that_was_tested_is_not_flashed_again_during_the_bisection() {
    let project = flashing();
    let commit = |number: usize| {
        project.write("notes.md", &number.to_string());
        project.write("source.txt", if number < 5 { "good" } else { "bad" });
        project.commit()
    };
    let commits: Vec<_> = (0..16).map(commit).collect();
    let failed = run(&project, "FAIL");
    project.write("source.txt", "today");
    project.remove("../bench.log");
    let cause = project.json(&["cause", &failed]);
    assert_found(&cause, Some(&commits[5]), "bad");
    let flashes = project.read("../bench.log").matches("flashed").count();
    assert!(cause["runs"].as_u64() > Some(flashes as u64), "{flashes} flashes in {cause:#}");
    assert_eq!(cause["left_on_board"]["artifacts"][0]["path"], "image.bin");
    assert_contains(&cause["next"], "The board was last given the failing code.");

    let closed =
        project.serve_with(&[("PYTEST_HIL_ALLOW", "false")]).refusal("find_cause", json!({"execution_id": failed}));
    assert_eq!(closed.code, "hil_not_allowed");
}

#[test]
fn a_search_that_is_cancelled_or_killed_has_no_verdict_and_leaves_the_bench_safe() {
    let project = flashing();
    project.write("source.txt", "bad");
    let failed = run(&project, "FAIL");
    project.write("../stall", "");
    for (tool, outcome) in [("find_cause", "cancelled"), ("verify_fix", "interrupted")] {
        project.write("../bench.log", "");
        let mut server = project.serve();
        let started = server.call(tool, json!({"execution_id": failed, "wait_seconds": 0}));
        let id = text(&started["execution_id"]);
        eventually("a trial is under way", || project.read("../bench.log").contains("flashed"));
        let running = project.json(&["show", id]);
        assert!(running["status"] == "RUNNING" && running["trials_left"].as_u64() > Some(1), "{running:#}");
        let ended = if outcome == "cancelled" {
            project.json(&["cancel", id])
        } else {
            server.kill();
            project.json(&["show", id, "--wait"])
        };
        assert_verdict(&ended, "ERROR", outcome);
        assert_eq!((&ended["verdict"], &ended["runs"]), (&Value::Null, &json!(1)));
        assert_eq!(project.read("../bench.log").lines().last(), Some("off"));
    }
}
