//! A lab in which nothing breaks.

use test_envs::lab::subjects;

use crate::common::*;
use crate::rig::*;

#[test]
fn a_named_station_runs_it_and_everything_comes_back() {
    let lab = Lab::new(&["Bench.1", "other"]);
    let project = lab.machine("station", "Bench.1").allow_hil();
    lab.configure(&project, "[reports]\ndir = 'elsewhere'");
    project.tests(
        "
        def test_scope(ct_result):
            print('trace of', os.environ['TEST_NAME'], os.environ['TEST_FIXTURE_MODE'], os.environ['TEST_REQUEST'])
            Path('trace.bin').write_bytes(bytes(range(256)) * 6000)
            ct_result.attach('trace.bin')
        def test_baud(): assert Path('mended').exists()
        ",
    );
    let commit = project.commit();
    let (bench, other, caller) = (Station::on(project), lab.station("other"), lab.caller().env("MKDOC_UPDATE", "true"));
    caller.commit();
    let mut host = caller.serve();

    let seen = listed(&mut host, "Bench.1");
    assert_eq!((&seen["state"], &seen["pytest_hil_allow"]), (&json!("free"), &json!(true)), "{seen:#}");
    assert!(commit.starts_with(text(&seen["commit"])));
    assert_eq!(seen["equipment"], json!([{"name": "psu", "state": "free"}]));

    let run = host.call("run_test_pytest", hil_on("bench.1"));
    assert_verdict(&run, "FAIL", "failed");
    assert_eq!(each(&run["failures"], "id"), ["tests/test_it.py::test_baud"]);
    assert_contains(&run["warnings"], &commit[..8]);
    assert_contains(caller.log(&run), "trace of Bench.1 hil lab");
    assert_contains(caller.read(text(&run["reports"]["markdown"])), "Bench.1");
    let result = caller.result(&run);
    assert_eq!((text(&result["test_name"]), text(&result["test_request"])), ("Bench.1", "lab"));
    let attachment = text(&result["cases"][0]["attachments"][0]["path"]);
    assert!(attachment.starts_with("reports/attachments/"), "{attachment}");
    assert!(std::fs::read(caller.path(attachment)).unwrap() == std::fs::read(bench.project.path("trace.bin")).unwrap());
    assert!(bench.project.has("safe") && !caller.has("safe") && other.starts().is_empty());
    assert_contains(host.call("get_run_log", json!({"execution_id": id(&run)})), "trace of Bench.1");
    assert_eq!(run["files"], json!(["trace.bin"]));
    let binary = host.refusal("get_run_log", json!({"execution_id": id(&run), "file": "trace.bin"}));
    assert_contains(binary.message, &format!("is not text. Open {attachment}"));
    let case = host.call("get_run", json!({"execution_id": id(&run), "case_id": "tests/test_it.py::test_baud"}));
    assert_contains(&case["case"], "mended");

    bench.project.write("mended", "");
    let rerun = host.call("rerun_failed", json!({"execution_id": id(&run)}));
    assert_eq!((verdict(&rerun), counts(&rerun)), (("PASS", "passed"), "1 passed".into()));
    let result = caller.result(&rerun);
    assert_eq!(["test_name", "kind", "fixture_mode"].map(|key| text(&result[key])), ["Bench.1", "rerun", "hil"]);

    // Another caller's run reaches this store too, so history and the overview cover the lab.
    let theirs = lab.machine("caller", "bob").json(&["run", "CT-1", "--station", "other"]);
    assert_verdict(&theirs, "PASS", "passed");
    let history = host.call("get_test_history", json!({"test_id": "CT-1"}));
    assert_eq!(each(&history["runs"], "execution_id"), [id(&theirs), id(&rerun), id(&run)]);
    caller.cli(&["publish", "--all"]).expect(0);
    let overview = caller.read("docs/tests/index.md").replace('\\', "");
    assert!(overview.contains("Bench.1") && overview.contains("other"), "{overview}");
}

#[test]
fn any_goes_to_a_station_that_can_start_it_now() {
    let lab = Lab::new(&["closed", "held", "a", "b"]);
    let (closed, held) = (Station::on(lab.machine("station", "closed")), lab.station("held"));
    held.project.cli(&["equipment", "hold", "psu"]).expect(0);
    let (able, caller) = ([lab.station("a"), lab.station("b")], lab.caller());
    able.iter().for_each(Station::hold);
    let mut host = caller.serve();

    let runs = [(); 3].map(|()| submit(&mut caller.serve(), "any"));
    eventually("both stations run one", || able.iter().all(|station| station.starts().len() == 1));
    assert_verdict(&peek(&mut host, &runs[2]), "RUNNING", "queued");
    assert_eq!(listed(&mut host, "a")["state"], "busy");

    able[1].release();
    assert_eq!(caller.result(&host.wait(&runs[2]))["test_name"], "b");
    able[0].release();
    runs.iter().for_each(|run| assert_verdict(&host.wait(run), "PASS", "passed"));
    let mut starts = [&closed, &held, &able[0], &able[1]].map(Station::starts).concat();
    starts.sort();
    assert_eq!(starts, runs.each_ref().map(id));
}

#[test]
fn the_stations_own_gate_and_registry_decide() {
    let lab = Lab::new(&["closed"]);
    let project = lab.machine("station", "closed");
    lab.configure(&project, "[unittest.only-here]\npath = 'tests'");
    let (station, caller) = (Station::on(project), lab.caller().allow_hil());
    lab.configure(&caller, "[pytest.CT-MINE]\npath = 'tests'");
    let mut host = caller.serve();

    for (name, mode, code) in [("CT-1", "hil", "hil_not_allowed"), ("CT-MINE", "mock", "unknown_target")] {
        let at_home =
            station.project.serve().refusal("run_test_pytest", json!({"test_id": name, "fixture_mode": mode}));
        let on = |station| json!({"test_id": name, "fixture_mode": mode, "station": station});
        let refused = host.refusal("run_test_pytest", on("closed"));
        assert_eq!((&*refused.code, refused.message), (code, at_home.message));
        assert_eq!(host.refusal("run_test_pytest", on("any")).code, code);
    }
    assert_contains(host.refusal("run_test_pytest", hil_on("closd")).message, "Did you mean `closed`?");
    assert_eq!(host.refusal("run_test_pytest", hil_on("lab.>")).code, "invalid_argument");
    assert!(station.starts().is_empty());

    let run = host.call("run_test_unittest", json!({"scope": "only-here", "station": "any"}));
    assert_verdict(&run, "PASS", "passed");
    let all = host.call("run_test_all", json!({"pytest_test_id": "CT-1", "station": "closed"}));
    assert_eq!((text(&all["status"]), list(&all["pytest"]).len()), ("PASS", 1), "{all:#}");
    let check = host.call("flaky_check", json!({"test_id": "CT-1", "runs": 2, "station": "closed"}));
    assert_eq!(check["pattern"], "PP");
    assert!(!caller.has("starts"));
}

#[test]
fn cancel_stops_a_run_and_withdraws_a_request() {
    let lab = Lab::new(&["bench"]);
    let (station, caller) = (lab.station("bench"), lab.caller());
    station.hold();
    let mut host = caller.serve();
    let running = submit(&mut host, "bench");
    station.wait_for_start(&running);
    assert_verdict(&peek(&mut host, &running), "RUNNING", "running");
    assert_eq!(host.refusal("run_test_pytest", hil_on("bench")).code, "already_running");
    eventually("the live log shows the test's output", || {
        text(&host.call("get_run_log", json!({"execution_id": id(&running)}))["text"]).contains("started on bench")
    });

    let waiting = submit(&mut host, "any");
    assert_verdict(&host.cancel(&waiting), "ERROR", "cancelled");
    let stopped = host.cancel(&running);
    assert_verdict(&stopped, "ERROR", "cancelled");
    assert_contains(caller.log(&stopped), "started on bench");
    assert_eq!(station.project.read("safe").lines().count(), 1);

    let call = host.begin("run_test_pytest", hil_on("bench"));
    eventually("the second run has started", || station.starts().len() == 2);
    host.notify("notifications/cancelled", json!({"requestId": call}));
    assert_verdict(&host.wait(&json!({"execution_id": station.starts()[1]})), "ERROR", "cancelled");
    assert!(!station.starts().contains(&id(&waiting)));
}

#[test]
fn one_reply_names_200_stations() {
    let names: Vec<_> = (1..=200).map(|number| format!("hil_lab_{number:03}")).collect();
    let lab = Lab::new(&names.iter().map(String::as_str).collect::<Vec<_>>());
    for name in &names[1..] {
        let announcement = json!({"name": name, "equipment": [{"name": "psu", "state": "unsafe"}]});
        lab.link(name).store(subjects::announcement(name), announcement.to_string().into()).unwrap();
    }
    let (_station, caller) = (lab.station(&names[0]), lab.caller());
    let mut host = caller.serve();

    let envs = host.call("get_test_envs", json!({}));
    let listed = each(&envs["stations"], "name").into_iter().chain(text(&envs["more_stations"]["lost"]).split(' '));
    assert_eq!(listed.collect::<Vec<_>>(), names);
    let one = host.call("get_test_envs", json!({"station": "HIL_LAB_001"}));
    assert_eq!(one["stations"][0]["targets"], json!([{"name": "CT-1", "fixture_modes": ["mock", "hil"]}]));
    assert_eq!(host.call("get_test_list_pytest", json!({}))["test_ids"][0]["hil_stations"], json!(["hil_lab_001"]));
    assert_contains(caller.cli(&["list"]).expect(0).stdout, "hil on hil_lab_001");
    let refused = host.refusal("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "hil"}));
    assert_contains(refused.message, "station hil_lab_001 can run CT-1 in HIL");
    assert_eq!(caller.cli(&["lab", "stations"]).expect(0).stdout.matches("psu unsafe").count(), 199);
}

#[test]
fn a_plain_broker_works_on_loopback_and_nowhere_else() {
    let mut lab = Lab::new(&[]);
    lab.kill_broker();
    let mut plain = std::process::Command::new("nats-server");
    plain.args(["-js", "-a", "127.0.0.1", "-p", &lab.port.to_string(), "-sd"]).arg(lab.folder.path());
    lab.start_broker_with(&mut plain);
    let project = Project::new();
    project.tests("def test_it(): pass");
    assert_contains(project.serve().refusal("run_test_pytest", hil_on("any")).message, "no [lab] table");
    let registry = |url: &str| project.registry(&format!("[pytest.CT-1]\npath = 'tests'\n[lab]\nurl = '{url}'"));
    registry("nats://broker.invalid");
    assert_contains(project.cli(&["check"]).expect(2).all(), "only to this machine (loopback)");
    registry(&format!("nats://127.0.0.1:{}", lab.port));

    // The caller shares the station's checkout.
    let station = Station::on(project);
    assert_verdict(&station.project.json(&["run", "CT-1", "--station", "bench_1"]), "PASS", "passed");
    assert_eq!(station.project.json(&["history", "CT-1"])["total"], 1);
    assert_contains(station.project.cli(&["station"]).expect(2).all(), "already runs");
}

#[test]
fn the_reply_warns_when_the_tested_code_may_not_be_the_callers() {
    let lab = Lab::new(&["bench"]);
    let (station, caller) = (lab.station("bench"), lab.caller());
    let warnings = || caller.json(&["run", "CT-1", "--station", "bench"])["warnings"].clone();
    assert_contains(warnings(), "neither its commit nor yours is known");

    station.project.commit();
    station.project.write(".git/info/exclude", "starts");
    station.project.git(&["rm", "starts"]);
    station.project.commit();
    caller.git(&["init"]);
    caller.git(&["fetch", station.project.root.to_str().unwrap(), "main"]);
    caller.git(&["reset", "--hard", "FETCH_HEAD"]);
    assert_lacks(warnings(), "commit");
    caller.write("driver.py", "");
    assert_contains(warnings(), "Your uncommitted changes were not tested");
}

#[test]
fn the_overview_shows_the_run_that_started_last() {
    let lab = Lab::new(&["bench"]);
    let (mut station, caller) = (lab.station("bench"), lab.caller().env("MKDOC_UPDATE", "true"));
    station.kill();
    let mut host = caller.serve();
    let asked_first = submit(&mut host, "bench");
    let passed = station.project.json(&["run", "CT-1", "--mode", "hil"]);
    assert_verdict(&passed, "PASS", "passed");
    station.project.tests("def test_it(): assert False");
    station.start();
    assert_verdict(&host.wait(&asked_first), "FAIL", "failed");
    caller.write(text(&passed["result_path"]), &station.project.read(text(&passed["result_path"])));

    for what in ["--all", "CT-1", &id(&passed)] {
        caller.cli(&["publish", what]).expect(0);
        let overview = caller.read("docs/tests/index.md");
        assert_contains(&overview, &id(&asked_first));
        assert_lacks(&overview, &id(&passed));
    }
}

#[test]
fn rerun_without_an_id_never_repeats_a_colleagues_run() {
    let lab = Lab::new(&["bench"]);
    let (station, alice, bob) = (lab.station("bench"), lab.caller(), lab.machine("caller", "bob"));
    [&station.project, &alice].iter().for_each(|project| project.tests("def test_it(): assert 0"));
    alice.cli(&["run", "CT-1"]).expect(1);
    bob.cli(&["run", "CT-1", "--mode", "hil", "--station", "bench"]).expect(1);
    assert_eq!(alice.json(&["history", "CT-1"])["total"], 2);
    assert_eq!(alice.json(&["rerun"])["test_name"], CALLER);
    std::fs::remove_dir_all(bob.path("reports/.cache")).unwrap();
    bob.cli(&["run", "UNKNOWN", "--station", "bench"]).expect(2);
    assert_eq!(bob.json(&["rerun"])["test_name"], "bench");
}

#[test]
fn a_local_run_from_the_future_does_not_hide_a_later_request_from_rerun() {
    let lab = Lab::new(&["bench"]);
    let (station, caller) = (lab.station("bench"), lab.caller());
    [&caller, &station.project].iter().for_each(|project| project.tests("def test_it(): assert 0"));
    let local = caller.json(&["run", "CT-1"]);
    let path = text(&local["result_path"]);
    std::fs::rename(caller.path(path), caller.path(&path.replace(&id(&local), "29990101_000000_000000"))).unwrap();
    caller.cli(&["run", "CT-1", "--station", "bench"]).expect(1);
    assert_eq!(caller.json(&["rerun"])["test_name"], "bench");
    caller.cli(&["run", "CT-1"]).expect(1);
    assert_eq!(caller.json(&["rerun"])["test_name"], CALLER);
}
