//! Who may connect, and what each member may say.

use std::sync::mpsc;

use test_envs::lab::subjects::{self, LabId};

use crate::common::*;
use crate::rig::*;

#[test]
fn wrong_credentials_are_refused() {
    let (mut lab, foreign) = (Lab::new(&["bench", "other"]), Lab::new(&["bench"]));
    let old = tempfile::tempdir().unwrap();
    let removed = old.path().join("bob");
    std::fs::rename(lab.credentials("caller", "bob"), &removed).unwrap();
    lab.init(&["--remove", "bob", "--caller", "bob"]).expect(0);
    lab.kill_broker();
    lab.start_broker();
    let (station, caller) = (lab.station("bench"), lab.caller());
    caller.copy(&lab.credentials("caller", CALLER), "keys");
    let run_as = |credentials: &std::path::Path| {
        Output::of(caller.command(&["run", "CT-1", "--station", "bench"]).env(CREDENTIALS, credentials))
    };

    // It trusts this broker, so it is the broker that refuses.
    let stranger = foreign.credentials("caller", CALLER);
    std::fs::copy(removed.join("ca.pem"), stranger.join("ca.pem")).unwrap();
    for (credentials, cause) in [
        (stranger, "do not accept each other"),
        (foreign.credentials("caller", "bob"), "do not accept each other"),
        (removed, "do not accept each other"),
        (lab.credentials("station", "other"), "is for the station other"),
        (caller.path("keys"), "inside the project"),
        (caller.path("missing"), "lacks member.json"),
        ("".into(), "is not set"),
    ] {
        assert_contains(run_as(&credentials).expect(2).all(), cause);
    }
    assert!(station.starts().is_empty());
    run_as(&lab.credentials("caller", "bob")).expect(0);

    let mistaken = lab.machine("station", "other").env("TEST_NAME", "bench");
    assert_contains(mistaken.cli(&["station"]).expect(2).all(), "for the station other");
}

#[test]
fn the_broker_keeps_a_station_to_its_own_subjects() {
    let lab = Lab::new(&["bench", "rogue"]);
    let (mut bench, caller) = (lab.station("bench"), lab.caller());
    bench.kill();
    let mut host = caller.serve();
    let run = submit(&mut host, "bench");
    let (id, fresh) = (id(&run), LabId::new("bench").unwrap().id.to_string());
    let refusal = br#"{"refused": {"code": "busy", "message": "forged"}}"#;

    for subject in [
        subjects::claim("bench", &id),
        subjects::started("bench", &id),
        subjects::ended("bench", &id),
        subjects::chunk("bench", &id, 0),
        subjects::announcement("bench"),
        subjects::answer("bench", CALLER, "x"),
        subjects::question("bench"),
        subjects::request("bench", &fresh, "rogue"),
        subjects::request("any", &fresh, CALLER),
        "$JS.API.STREAM.DELETE.LAB_WORK".into(),
        "$JS.API.CONSUMER.CREATE.LAB_WORK".into(),
    ] {
        let refused = lab.link("rogue").store(subject.clone(), refusal.into()).unwrap_err();
        assert_contains(
            refused.message.to_lowercase(),
            &format!("violation for publish to \"{}\"", subject.to_lowercase()),
        );
    }
    let (link, (overheard, questions)) = (lab.link("rogue"), mpsc::channel());
    let _listening = link.subscribe(subjects::question("bench"), move |question| drop(overheard.send(question)));
    // Under its own name it may say what it likes, and nobody takes that for the bench's word.
    lab.link("rogue").store(subjects::ended("rogue", &id), refusal.into()).unwrap();
    assert_eq!(listed(&mut host, "bench")["state"], "lost");
    assert!(questions.try_recv().is_err());

    bench.start();
    assert_verdict(&host.wait(&run), "PASS", "passed");
}

#[test]
fn credentials_reach_neither_tests_nor_reports_and_no_port_is_opened() {
    let lab = Lab::new(&["bench"]);
    let project = lab.machine("station", "bench");
    lab.configure(&project, "[pytest.CT-ENV]\npath = 'tests'\npass_env = ['*']");
    project.tests("def test_it(): print(dict(os.environ))");
    let (station, caller) = (Station::on(project), lab.caller());
    let run = caller.json(&["run", "CT-ENV", "--station", "bench"]);
    assert_contains(caller.log(&run), "TEST_NAME");
    let folder = lab.folder.path().file_name().unwrap().to_str().unwrap();
    for project in [&caller, &station.project] {
        for file in project.files("reports") {
            assert_lacks(project.read(&file), folder);
        }
    }
    assert_lacks(caller.json(&["envs"]), folder);

    #[cfg(target_os = "linux")]
    {
        use std::os::unix::fs::PermissionsExt;
        let key = lab.credentials("station", "bench").join("key.pem");
        assert_eq!(key.metadata().unwrap().permissions().mode() & 0o077, 0);

        let open = std::fs::read_dir(format!("/proc/{}/fd", station.pid())).unwrap().flatten();
        let open: Vec<_> = open.filter_map(|file| file.path().read_link().ok()).collect();
        // While other sockets come and go, a reading of these tables can repeat or miss a row.
        eventually("the station's connection is listed", || {
            let tables =
                ["tcp", "tcp6"].map(|table| std::fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
            let sockets =
                tables.iter().flat_map(|table| table.lines()).map(|line| line.split_whitespace().collect::<Vec<_>>());
            let ours = sockets.filter(|socket| open.contains(&format!("socket:[{}]", socket[9]).into()));
            const ESTABLISHED: &str = "01";
            ours.inspect(|socket| assert_eq!(socket[3], ESTABLISHED)).count() > 0
        });
    }
}

#[test]
fn init_refuses_what_would_not_work_and_keeps_what_it_issued() {
    let lab = Lab::new(&["a.b"]);
    let key = || std::fs::read(lab.credentials("station", "a.b").join("key.pem")).unwrap();
    let before = key();
    for (arguments, cause) in [
        (&["--station", "any"][..], "cannot name a station"),
        (&["--caller", "../x"], "cannot name a caller"),
        (&["--station", "a_b"], "count as one name"),
        (&["--host", "tls://broker:4222"], "not an address"),
        (&["--remove", "alise"], "Did you mean `alice`?"),
        (&["--remove", "alice", "--remove", "bob", "--remove", "a.b"], "needs members"),
    ] {
        assert_contains(lab.init(arguments).expect(2).all(), cause);
    }
    lab.init(&["--station", "A.B", "--station", "new"]).expect(0);
    assert_eq!(key(), before);
    assert!(lab.credentials("station", "new").join("key.pem").exists());
    assert_contains(
        Project::new().cli(&["lab", "init", "keys", "--caller", "me"]).expect(2).all(),
        "inside the project",
    );
}

#[test]
fn a_second_station_of_one_name_does_not_start() {
    let lab = Lab::new(&["bench"]);
    let (_station, twin) = (lab.station("bench"), lab.machine("station", "bench"));
    assert_contains(twin.cli(&["station"]).expect(2).all(), "already answers as bench");
    assert_verdict(&lab.caller().json(&["run", "CT-1", "--station", "bench"]), "PASS", "passed");
}
