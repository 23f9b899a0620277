//! What release 0.1.0 stored still opens whole. tests/data/record.py wrote the samples, and describes them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use base64::prelude::*;

use crate::common::*;
use crate::rig::Station;

const FAILED: &str = "20261225_192404_430268";
const KILLED: &str = "20261225_192409_834319";
const KILLED_IN_THE_QUEUE: &str = "20261225_192409_839976";
const KILLED_BATCH: &str = "20261225_192409_830470-all";
const DELIVERED: &str = "20261225_192409_417939-86ab84-bench";
const UNDELIVERED: &str = "20261225_192409_656956-ae1535-any";

fn sample(name: &str) -> Value {
    serde_json::from_slice(&fs::read(repository(&format!("tests/data/0.1.0/{name}"))).unwrap()).unwrap()
}

fn project(layers: &[&str]) -> Project {
    let project = Project::new().env("TEST_NAME", "bench").env("MKDOC_UPDATE", "true");
    layers.iter().for_each(|layer| project.copy(&repository(&format!("tests/data/0.1.0/{layer}")), "."));
    project.write("../venv/pyvenv.cfg", "");
    fs::create_dir(project.path("../venv/bin")).unwrap();
    std::os::unix::fs::symlink(plain_python(), project.path("../venv/bin/python")).unwrap();
    project
}

/// `now` may have more keys, more trends after the old ones, and other advice.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (key, then) in fields.iter().filter(|(key, _)| *key != "next") {
                let now = now.get(key).unwrap_or_else(|| panic!("{place}: `{key}` is gone from {now:#}"));
                assert_holds(now, then, &format!("{place}: {key}"));
            }
        }
        (Value::Array(now), Value::Array(then))
            if now.len() == then.len() || (place.ends_with("trends") && now.len() > then.len()) =>
        {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn runs_batches_and_notes_give_the_same_answers() {
    let project = project(&["project"]).allow_hil();
    for index in ["the stored index", "a new index"] {
        for (line, then) in sample("answers.json").as_object().unwrap() {
            let now = project.json(&line.split(' ').collect::<Vec<_>>());
            assert_holds(&now, then, &format!("`{line}` with {index}"));
        }
        project.remove("reports/.cache");
    }
    let again = project.json(&["import", "crc.xml", "--as", "crc"]);
    assert_eq!(again["already_imported"], true, "{again:#}");
    assert_eq!(project.json(&["run", "crc"])["failures"][0]["history"], "new", "the import was another station's");
    assert_eq!(project.json(&["run", "all"])["failures"][0]["history"], "recurring");
}

#[test]
fn reports_are_written_again_and_pages_are_still_ours() {
    let project = project(&["project"]);
    project.remove("reports/markdown");
    let report = project.read(text(&project.json(&["report", FAILED])["reports"]["markdown"])).replace('\\', "");
    for fact in ["FAIL", "NaN", "ripple", "11.5", "uart.txt", "A1", "REQ-1", "6b86b273", "Drifts when warm."] {
        assert_contains(&report, fact);
    }

    let pages = project.files("docs/tests");
    project.cli(&["publish", "--all"]).expect(0);
    assert_eq!(pages.iter().find(|page| !project.has(page)), None);

    // Another station has the pages but none of the results.
    let other = self::project(&["project"]).env("TEST_NAME", "other");
    other.remove("reports");
    other.cli(&["run", "crc"]).expect(1);
    other.cli(&["publish", "crc"]).expect(0);
    for project in [project, other] {
        assert_contains(project.read("docs/tests/index.md"), &format!("CT-PWR__{FAILED}.md"));
        assert_contains(project.read("docs/tests/pytest/CT-PWR.md"), "ripple");
    }
}

#[test]
fn a_power_cut_is_recovered() {
    let project = project(&["project", "power-cut"]);
    project.copy(&repository("tests/data/0.1.0/state"), "../state");
    // Recovery ends the processes of the mark's owner, so two tests at once need two owners.
    let owner = text(&sample("state/psu.unsafe")["owner"]).to_owned();
    let mark = project.read("../state/psu.unsafe").replace(&owner, &format!("{owner}{}", std::process::id()));
    project.write("../state/psu.unsafe", &mark.replace("/tmp/sample/rig", project.root.to_str().unwrap()));

    let equipment = project.json(&["equipment"])["equipment"].take();
    assert_eq!(each(&equipment, "state"), ["unsafe", "busy"], "{equipment:#}");
    assert_contains(&equipment[0], KILLED);
    assert_contains(&equipment[1], "alice on bench since 2026-12-25 19:24: new probe");

    let batch = project.json(&["show", KILLED_BATCH]);
    assert_eq!(each(&batch["pytest"], "execution_id"), [KILLED], "{batch:#}");
    assert_eq!(each(&batch["unittest"], "execution_id"), [KILLED_IN_THE_QUEUE], "{batch:#}");
    assert_verdict(&batch["unittest"][0], "ERROR", "interrupted");
    let result = project.result(&batch["pytest"][0]);
    assert_verdict(&result, "ERROR", "interrupted");
    assert_eq!(counts(&result), "1 passed, 1 errors, 1 not_run");
    let kept = json!({
        "git": {"branch": "main"}, "artifacts": [{"path": "firmware.bin"}], "devices": [{"serial": "A1"}],
        "tools": {"pytest": "9.2.0"}, "verifies": ["REQ-1"], "equipment": ["psu"],
        "cases": [
            {"measurements": [{"value": [10, 30, 20]}, {"value": 3.3}], "metrics": {"boots": 2}, "attachments": [{}]},
            {"measurements": [{"name": "idle", "value": 11.5}]},
            {"status": "not_run"},
        ],
    });
    assert_holds(&result, &kept, "the result");

    let project = project.allow_hil();
    project.cli(&["equipment", "recover"]).expect(0);
    assert_eq!(project.read("supply.log"), "off COM3 A1\n", "it has the killed run's variables");
    assert_eq!(each(&project.json(&["equipment", "release", "scope"])["equipment"], "state"), ["free", "free"]);
}

/// A real broker without TLS, so that a test can send it the recorded bytes.
struct Broker {
    _process: Background,
    _folder: Project,
    port: u16,
}

impl Broker {
    fn start() -> Self {
        let (folder, port) = (Project::new(), own_port());
        let mut command = folder.program("nats-server");
        command.args(["-js", "-sd", "data", "-a", "127.0.0.1", "-p", &port.to_string()]);
        let process = Background::start(command.stderr(File::create(folder.path("log")).unwrap()));
        eventually("the broker listens", || folder.read("log").contains("Server is ready"));
        Self { _process: process, _folder: folder, port }
    }

    fn join(&self, project: Project) -> Project {
        let registry = fs::read_to_string(repository("tests/data/0.1.0/project/test_envs.toml")).unwrap();
        project.write("test_envs.toml", &format!("{registry}[lab]\nurl = 'nats://127.0.0.1:{}'", self.port));
        project
    }

    /// Returns once the broker has stored each wanted message.
    fn replay(&self, is_wanted: impl Fn(&str) -> bool) {
        let mut connection = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut lines = BufReader::new(connection.try_clone().unwrap()).lines().map(Result::unwrap);
        connection.write_all(b"CONNECT {\"verbose\":false}\r\nSUB reply 1\r\n").unwrap();
        for message in list(&sample("messages.json")).iter().filter(|message| is_wanted(text(&message["subject"]))) {
            let body = match message["text"].as_str() {
                Some(text) => text.into(),
                None => BASE64_STANDARD.decode(text(&message["base64"])).unwrap(),
            };
            let head = format!("PUB {} reply {}\r\n", text(&message["subject"]), body.len());
            connection.write_all(&[head.as_bytes(), &body, b"\r\n"].concat()).unwrap();
            assert_lacks(lines.find(|line| line.starts_with('{')).unwrap(), "\"error\"");
        }
    }
}

#[test]
fn a_caller_reads_the_messages_and_a_station_delivers_what_it_owed() {
    let broker = Broker::start();
    broker.replay(|_| true);
    let caller = broker.join(project(&[]).env("TEST_NAME", "desk"));
    let announced =
        json!({"state": "lost", "pytest_hil_allow": true, "targets": [{"name": "CT-PWR"}, {"name": "crc"}]});
    assert_holds(&caller.json(&["lab", "stations", "bench"])["stations"][0], &announced, "the station");
    assert_eq!(caller.json(&["lab", "sync"])["fetched"], 1);
    let result = caller.result(&caller.json(&["show", DELIVERED]));
    assert_holds(&result, &sample(&format!("station/{}", text(&result["result_path"]))), "the fetched result");
    assert_eq!(caller.read(text(&result["cases"][0]["attachments"][0]["path"])), "boot\n");

    assert_eq!(caller.json(&["show", UNDELIVERED])["status"], "RUNNING");
    let _station = Station::on(broker.join(project(&["project", "station"])));
    let run = caller.json(&["show", UNDELIVERED, "--wait"]);
    assert_holds(&caller.result(&run), &sample(&format!("station/{}", text(&run["result_path"]))), "the owed result");
}

#[test]
fn a_station_takes_a_request() {
    let broker = Broker::start();
    broker.replay(|subject| subject.starts_with("$JS.") || subject.starts_with("lab.request.any."));
    let _station = Station::on(broker.join(project(&["project"])));
    let run = broker.join(project(&[]).env("TEST_NAME", "desk")).json(&["show", UNDELIVERED, "--wait"]);
    assert_eq!((verdict(&run), counts(&run).as_str()), (("FAIL", "failed"), "1 passed, 1 failed"));
}
