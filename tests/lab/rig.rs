//! A lab on loopback: a real nats-server set up by `lab init`, and a separate "machine" for each member.

use std::fs::File;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;
use test_envs::lab::link::Link;
use test_envs::lab::member::{Access, Member, Role};

use crate::common::*;

pub const CREDENTIALS: &str = "TEST_ENVS_LAB_CREDENTIALS";
pub const CALLER: &str = "alice";

const TARGETS: &str = "
[equipment.psu]
safe_state = ['{python}', '-c', 'open(\"safe\", \"a\").write(\"off\\n\")']
[pytest.CT-1]
path = 'tests/test_it.py'
fixture_modes = ['mock', 'hil']
equipment = ['psu']
";

/// Notes each start of a run in `starts`, then waits for as long as the file `hold` exists.
const TESTS: &str = "
def test_it():
    with open('starts', 'a') as starts: starts.write(os.environ['TEST_EXECUTION_ID'] + '\\n')
    print('started on', os.environ['TEST_NAME'])
    while Path('hold').exists(): time.sleep(0.02)
";

pub struct Lab {
    broker: Option<Background>,
    pub port: u16,
    pub folder: TempDir,
}

pub struct Station {
    process: Option<Background>,
    pub project: Project,
}

impl Lab {
    pub fn new(stations: &[&str]) -> Self {
        let port = own_port();
        let mut lab = Self { broker: None, port, folder: tempfile::tempdir().unwrap() };
        let port = port.to_string();
        let mut arguments = vec!["--port", &port, "--caller", CALLER, "--caller", "bob"];
        arguments.extend(stations.iter().flat_map(|name| ["--station", name]));
        lab.init(&arguments).expect(0);
        lab.start_broker();
        lab
    }

    pub fn init(&self, arguments: &[&str]) -> Output {
        Output::of(Command::new(binary()).args(["lab", "init"]).arg(self.folder.path()).args(arguments))
    }

    pub fn start_broker(&mut self) {
        let mut command = Command::new("nats-server");
        command.arg("-c").arg(self.folder.path().join("nats-server.conf"));
        self.start_broker_with(&mut command);
    }

    pub fn start_broker_with(&mut self, command: &mut Command) {
        let log = self.folder.path().join("broker.log");
        let broker = self.broker.insert(Background::start(command.stderr(File::create(&log).unwrap())));
        eventually("the broker listens", || {
            let said = std::fs::read_to_string(&log).unwrap();
            assert!(broker.0.try_wait().unwrap().is_none(), "{said}");
            said.contains("Server is ready") && TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }

    pub fn kill_broker(&mut self) {
        self.broker = None;
    }

    pub fn credentials(&self, role: &str, name: &str) -> PathBuf {
        self.folder.path().join(format!("{role}s")).join(name)
    }

    /// A bare connection with a station's credentials.
    pub fn link(&self, name: &str) -> Link {
        let access = Access {
            url: format!("tls://127.0.0.1:{}", self.port).parse().unwrap(),
            member: Member::new(Role::Station, name).unwrap(),
            credentials: Some(self.credentials("station", name)),
        };
        Link::connect(&access).unwrap()
    }

    /// Writes the registry. `lab` holds more keys of `[lab]`, and any further tables.
    pub fn configure(&self, project: &Project, lab: &str) {
        project.registry(&format!("{TARGETS}\n[lab]\nurl = 'tls://127.0.0.1:{}'\n{lab}", self.port));
    }

    /// A checkout with the gate closed.
    pub fn machine(&self, role: &str, name: &str) -> Project {
        let project = Project::new().env("TEST_NAME", name).env(CREDENTIALS, self.credentials(role, name));
        self.configure(&project, "");
        project.tests(TESTS);
        project
    }

    pub fn caller(&self) -> Project {
        self.machine("caller", CALLER)
    }

    /// A running station with the gate open.
    pub fn station(&self, name: &str) -> Station {
        Station::on(self.machine("station", name).allow_hil())
    }
}

impl Station {
    pub fn on(project: Project) -> Self {
        let mut station = Self { process: None, project };
        station.start();
        station
    }

    pub fn start(&mut self) {
        self.spawn();
        self.wait_until_connected(1);
    }

    pub fn spawn(&mut self) {
        let log = File::create(self.project.root.with_file_name("station.log")).unwrap();
        self.process = Some(Background::start(self.project.command(&["station"]).stdout(Stdio::null()).stderr(log)));
    }

    pub fn wait_until_connected(&mut self, times: usize) {
        eventually("the station has connected", || {
            assert!(self.process.as_mut().unwrap().0.try_wait().unwrap().is_none(), "{}", self.said());
            self.said().matches("takes work from").count() >= times
        });
    }

    pub fn said(&self) -> String {
        self.project.read("../station.log")
    }

    #[cfg(unix)]
    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().0.id()
    }

    /// Kills the station's own process, with no chance to react.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn hold(&self) {
        self.project.write("hold", "");
    }

    pub fn release(&self) {
        self.project.remove("hold");
    }

    /// The id of each start of the test, in order.
    pub fn starts(&self) -> Vec<String> {
        let starts = if self.project.has("starts") { self.project.read("starts") } else { String::new() };
        starts.lines().map(str::to_owned).collect()
    }

    pub fn wait_for_start(&self, run: &Value) {
        eventually("the test has started", || self.starts().contains(&id(run)));
    }
}

impl Drop for Station {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The station said:\n{}", self.said());
        }
    }
}

pub fn id(run: &Value) -> String {
    text(&run["execution_id"]).to_owned()
}

pub fn hil_on(station: &str) -> Value {
    json!({"test_id": "CT-1", "fixture_mode": "hil", "station": station})
}

/// Submits a HIL run and does not wait.
pub fn submit(host: &mut Host, station: &str) -> Value {
    let mut arguments = hil_on(station);
    arguments["wait_seconds"] = json!(0);
    let run = host.call("run_test_pytest", arguments);
    assert_eq!(run["status"], "RUNNING", "{run:#}");
    run
}

pub fn peek(host: &mut Host, run: &Value) -> Value {
    host.call("get_run", json!({"execution_id": id(run), "wait_seconds": 0}))
}

/// What get_test_envs says of a station.
pub fn listed(host: &mut Host, name: &str) -> Value {
    let envs = host.call("get_test_envs", json!({}));
    list(&envs["stations"]).iter().find(|station| station["name"] == name).cloned().unwrap_or_default()
}
