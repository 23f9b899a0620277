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

#[test]
fn a_grant_that_runs_out_ends_the_search_and_leaves_the_bench_safe() {
    let project = flashing();
    for number in 0..16 {
        project.write("source.txt", &format!("bad {number}"));
        project.commit();
    }
    let failed = run(&project, "FAIL");
    let project = project.env("PYTEST_HIL_ALLOW", "ask");
    project.cli(&["allow", "CT-1", "--for", "1h", "--runs", "6"]).expect(0);
    project.remove("../bench.log");
    let cause = project.serve().call("find_cause", json!({"execution_id": failed}));
    assert_eq!((text(&cause["status"]), text(&cause["verdict"])), ("SKIP", "inconclusive"), "{cause:#}");
    assert_contains(&cause["message"], "test-envs allow");
    let log = project.read("../bench.log");
    assert_eq!((log.matches("flashed").count(), log.lines().last()), (6, Some("off")));
}

/// The scratch folder is a small memory disk that only this search sees.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_for_the_scratch_checkout_ends_the_search_and_changes_nothing() {
    let project = flashing();
    project.write_bytes("large.txt", vec![b'x'; 4 << 20]);
    project.write("source.txt", "bad");
    project.commit();
    project.write("notes.md", "not committed");
    let failed = run(&project, "FAIL");
    project.write("../bench.log", "");
    project.write("../scratch/mount point", "");
    let git = [&["status", "--porcelain"][..], &["for-each-ref"], &["ls-files", "--stage"], &["count-objects"]];
    let state = || (git.map(|arguments| project.git(arguments)), project.read("source.txt"));
    let before = state();

    let mut small_disk = project.program("bwrap");
    small_disk
        .args(["--dev-bind", "/", "/", "--size", "1048576", "--tmpfs"])
        .arg(project.root.with_file_name("scratch"));
    let cause = Output::of(small_disk.arg(binary()).args(["cause", &failed, "--json"])).json();
    assert_eq!((text(&cause["status"]), text(&cause["verdict"])), ("SKIP", "inconclusive"), "{cause:#}");
    assert_contains(&cause["message"], "has room");
    assert_eq!(state(), before);
    assert_lacks(project.read("../bench.log"), "flashed");
}
