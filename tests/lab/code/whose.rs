//! Whose code a run tests, and what its result may then be taken for.

use super::state_of;
use crate::common::*;
use crate::rig::*;
use crate::twins::*;

fn latest(project: &Project) -> Value {
    project.serve().call("get_test_list_pytest", json!({"detail": "full"}))["test_ids"][0]["latest"].take()
}

#[test]
fn an_uncommitted_fix_is_tested_with_the_stations_bench_files() {
    let lab = Lab::new(&["bench"]);
    let project = lab.with_a_bug("bench");
    project.write_bytes(
        "test_envs.toml",
        project.read("test_envs.toml").replace("[equipment.psu]", "[equipment.psu]\ncheck = ['{python}', 'psu.py']"),
    );
    project.write("psu.py", "import limits\nVOLTS = 3\nassert limits.AMPS == 1");
    project.write("limits.py", "AMPS = 1");
    project.write("signing.key", "the station's");
    project.tests(
        r#"
        import board, psu
        def test_it():
            assert (psu.VOLTS, Path("signing.key").read_text().strip()) == (3, "the station's")
            assert not {".env", "ignored.txt", "test_envs.lock"} & set(os.listdir())
            assert board.GAIN == 1
        "#,
    );
    let (station, caller) = lab.accepting(project);
    station.project.write(".git/info/exclude", "safe");
    let before = state_of(&station.project);
    let mut host = caller.serve();
    assert_eq!(listed(&mut host, "bench")["accepts_code"], true);
    let failed = host.call("run_test_pytest", hil_on("bench"));
    assert_verdict(&failed, "FAIL", "failed");
    assert_eq!(failed["failures"][0]["location"], "tests/test_it.py:6");

    caller.write("gain.py", "GAIN = 1");
    caller.write("board.py", "from gain import GAIN");
    caller.write(".git/info/exclude", "ignored.txt");
    for file in ["psu.py", ".env", "ignored.txt", "signing.key", "test_envs.lock"] {
        caller.write(file, "VOLTS = 400");
    }
    caller.write("wifi_secrets.h", "new, and source code");
    lab.configure(&caller, "");
    let rerun = host.call("rerun_failed", json!({}));
    assert_verdict(&rerun, "PASS", "passed");
    assert_eq!((&rerun["tested_code"], &rerun["fixed"]), (&json!("caller"), &json!(["tests/test_it.py::test_it"])));
    assert_contains(&rerun["warnings"], "bench used its own test_envs.toml, test_envs.lock, psu.py.");
    assert_contains(&rerun["warnings"], "was not sent: signing.key, wifi_secrets.h.");
    let result = caller.result(&rerun);
    assert_eq!((&result["git"]["dirty"], &result["requested_by"]["user"]), (&json!(true), &json!(CALLER)));
    assert_eq!((text(&result["tested_tree"]).len(), &result["other_code"]), (40, &Value::Null));

    let check = host.call("flaky_check", json!({"test_id": "CT-1", "runs": 2, "station": "bench"}));
    assert_eq!((&check["pattern"], &check["tested_code"]), (&json!("PP"), &json!("caller")));
    assert_eq!(station.project.read("safe").lines().count(), 2, "safe_state runs in the station's own checkout");
    assert_contains(station.project.cli(&["approve", "CT-1"]).expect(2).all(), "sent from another checkout");
    assert_eq!(state_of(&station.project), before);
    assert_eq!(latest(&station.project), json!([]), "nor is a caller's run the state of the station's checkout");

    // Nor does the station's `check` load a module of the caller's.
    caller.write("limits.py", "AMPS = 99");
    let run = host.call("run_test_pytest", hil_on("bench"));
    assert_verdict(&run, "ERROR", "collection_error");
}

#[test]
fn a_pass_of_the_stations_code_is_not_the_state_of_a_broken_checkout() {
    let lab = Lab::new(&["bench"]);
    let project = lab.with_a_bug("bench");
    project.commit();
    let (caller, station) = (lab.clone_of(&project, "caller", CALLER), Station::on(project));
    let same = run_on(&caller, "bench", &["--code", "caller"]);
    assert_eq!((&same["status"], &same["tested_code"]), (&json!("FAIL"), &json!("caller")), "{same:#}");
    assert_eq!(run_on(&caller, "any", &["--code", "caller"])["tested_code"], "caller");
    let own = run_on(&caller, "bench", &["--code", "station"]);
    assert_eq!(own["tested_code"], "station");

    station.project.write("board.py", "GAIN = 1");
    station.project.commit();
    let run = run_on(&caller, "bench", &[]);
    assert_eq!([&run["status"], &run["tested_code"], &run["fixed"]], [&json!("PASS"), &json!("station"), &json!([])]);
    assert_contains(&run["next"], "other code than you have");
    assert_contains(&caller.result(&run)["warnings"], "bench ran its own checkout");
    assert_eq!(list(&run["warnings"]).len(), 1);
    assert_eq!(latest(&caller)[0]["execution_id"], own["execution_id"]);

    let mut host = caller.serve();
    assert_eq!(listed(&mut host, "bench")["accepts_code"], Value::Null);
    for station in ["bench", "any"] {
        let refused = host.refusal("run_test_pytest", json!({"test_id": "CT-1", "station": station, "code": "caller"}));
        assert_eq!(refused.code, "code_not_accepted");
        assert_contains(refused.message, ACCEPT_CODE);
    }
    let refused = host.refusal("verify_fix", json!({"execution_id": id(&same), "station": "bench"}));
    assert_eq!(refused.code, "code_not_accepted");
    assert_eq!(host.refusal("run_test_pytest", json!({"test_id": "CT-1", "code": "station"})).code, "invalid_argument");
}

#[test]
fn any_prefers_a_station_that_accepts_code_and_callers_stay_apart() {
    let lab = Lab::new(&["open", "closed"]);
    let (mut open, alice) = lab.accepting(lab.with_a_bug("open"));
    let _closed = Station::on(lab.clone_of(&open.project, "station", "closed"));
    let bob = lab.clone_of(&open.project, "caller", "bob");
    bob.write("board.py", "GAIN = 1");
    for _ in 0..2 {
        assert_eq!(run_on(&alice, "any", &[])["status"], "FAIL");
        let run = run_on(&bob, "any", &[]);
        assert_eq!([&run["status"], &run["test_name"], &run["fixed"]], [&json!("PASS"), &json!("open"), &json!([])]);
    }
    assert_eq!(lab.sent_bytes("open").len(), 1, "what the station has is not sent again");
    alice.cli(&["lab", "sync"]).expect(0);
    assert_eq!(latest(&alice)[0]["status"], "FAIL");

    open.kill();
    let run = run_on(&bob, "any", &[]);
    assert_eq!((&run["test_name"], &run["tested_code"]), (&json!("closed"), &json!("station")));
}

#[test]
fn a_colleagues_failure_is_not_fixed_by_the_stations_own_code() {
    let lab = Lab::new(&["bench"]);
    let project = lab.with_a_bug("bench");
    project.write("board.py", "GAIN = 1");
    let (station, alice) = lab.accepting(project);
    let bob = lab.clone_of(&station.project, "caller", "bob");
    bob.write("board.py", "GAIN = 22");
    assert_eq!(run_on(&bob, "bench", &[])["status"], "FAIL");
    let run = run_on(&alice, "bench", &["--code", "station"]);
    assert_eq!([&run["status"], &run["fixed"]], [&json!("PASS"), &json!([])]);
}

#[test]
fn a_callers_checks_are_compared_with_their_own_and_not_with_a_colleagues() {
    let lab = Lab::new(&["bench"]);
    let (station, alice) = lab.accepting(lab.with_a_bug("bench"));
    let bob = lab.clone_of(&station.project, "caller", "bob");
    let weakened = |caller| run_on(caller, "bench", &[])["weakened"].take();
    bob.tests("def test_it(): pass\ndef test_on_a_branch(): assert False");
    weakened(&bob);
    assert_eq!(weakened(&alice), Value::Null);
    bob.tests("def test_it(): pass");
    assert_eq!(weakened(&bob)[0]["case_id"], "tests/test_it.py::test_on_a_branch");
}
