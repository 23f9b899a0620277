//! Two projects and the fake supply that they share. It keeps a log, which is the truth that results are held against.

use crate::common::*;

/// As often as each is picked. Most need only a shell, so that a round costs little.
pub const TARGETS: &[&str] = &["PASSES", "PASSES", "PASSES", "PASSES", "PASSES", "FAILS", "FAILS", "HANGS", "PYTEST"];

const REGISTRY: &str = "
    grace_seconds = 1
    [equipment.psu]
    check = ['sh', 'check.sh']
    safe_state = ['sh', 'off.sh']
    [pytest.PASSES]
    fixture_modes = ['hil']
    equipment = ['psu']
    command = ['sh', 'test.sh', '{junit}', '', '0.04']
    [pytest.FAILS]
    fixture_modes = ['hil']
    equipment = ['psu']
    command = ['sh', 'test.sh', '{junit}', '<failure/>', '0.04']
    [pytest.HANGS]
    fixture_modes = ['hil']
    equipment = ['psu']
    command = ['sh', 'test.sh', '{junit}', '', '600']
    timeout_seconds = 1
    [pytest.PYTEST]
    fixture_modes = ['hil']
    equipment = ['psu']
    path = 'tests/test_it.py'";

/// Whoever talks to the supply holds its port, as long as any of its processes lives.
const OPEN_PORT: &str = r#"
say() { echo "$1 $TEST_EXECUTION_ID" >> ../supply.log; }
exec 9>> ../port
flock --nonblock 9 || { [ $? = 1 ] && say collision; exit 1; }
"#;

/// The JUnit file comes first, so a run that is cut short leaves one that looks like a pass.
const TEST: &str = r#"
say on
echo "<testsuite><testcase name='rails'>$2</testcase></testsuite>" > "$1"
sleep "$3" || exit 1
[ -z "$2" ] && say passed
exit 0"#;

const PYTEST: &str = "
    import fcntl
    def say(word):
        with open('../supply.log', 'a') as log: log.write(f'{word} {os.environ[\"TEST_EXECUTION_ID\"]}\\n')
    def test_on():
        try: fcntl.flock(os.open('../port', os.O_WRONLY | os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError: say('collision')
        say('on')
    def test_rails():
        time.sleep(0.04)
        say('passed')";

pub struct Supply {
    pub projects: [Project; 2],
}

impl Supply {
    pub fn new() -> Self {
        let first = Project::new();
        let projects = [first.neighbour("second"), first].map(|project| {
            project.registry(REGISTRY);
            project.write("check.sh", &format!("{OPEN_PORT}say check"));
            project.write("test.sh", &format!("{OPEN_PORT}{TEST}"));
            project.write("off.sh", &format!("{OPEN_PORT}say switching; sleep 0.02; say off"));
            project.tests(PYTEST);
            project
        });
        projects[0].write("../supply.log", "");
        Self { projects }
    }

    /// What happened, and in which run.
    pub fn log(&self) -> Vec<(String, String)> {
        let log = self.projects[0].read("../supply.log");
        log.lines().filter_map(|line| line.split_once(' ')).map(|(word, run)| (word.into(), run.into())).collect()
    }

    pub fn is_on(&self) -> bool {
        self.log().iter().rev().find(|(word, _)| word == "on" || word == "off").is_some_and(|(word, _)| word == "on")
    }
}

/// The runs of a project that have no result yet.
pub fn live_runs(project: &Project) -> Vec<String> {
    let journals = project.files("reports/.live");
    let ids = journals.iter().filter_map(|file| file.strip_prefix("reports/.live/")?.strip_suffix("/journal.jsonl"));
    ids.filter(|id| !id.contains('/')).map(str::to_owned).collect()
}
