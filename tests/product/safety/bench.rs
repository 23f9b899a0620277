//! A project with a power supply, for the tests of stopping, equipment and recovery.

use crate::common::*;

/// Keys that are added to it belong to `CT-1`.
pub const REGISTRY: &str = "\
grace_seconds = 20
[equipment.psu]
check = ['{python}', 'psu.py', 'check']
safe_state = ['{python}', 'psu.py', 'off']
[pytest.CT-1]
path = 'tests/test_it.py'
fixture_modes = ['hil', 'mock']
equipment = ['psu']
";

/// Notes each command, and fails while a file says so. The test's processes hold `alive.lock` as long as they live.
const PSU: &str = "
    import fcntl, os, sys
    command = sys.argv[1]
    try:
        fcntl.flock(lock := open('alive.lock', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        command += '-too-early'
    print(command, file=open('psu.log', 'a'))
    sys.exit(os.path.exists(command + '.fails') and 'the supply does not answer')";

/// The second of three cases starts a daemon and waits for the file `go`.
const WAITING: &str = "
    import fcntl
    @pytest.fixture
    def supply():
        yield
        print('teardown', file=open('psu.log', 'a'))
    def test_before(): pass
    def test_waits(supply):
        global lock
        fcntl.flock(lock := open('alive.lock', 'a'), fcntl.LOCK_EX)
        daemon = subprocess.Popen(['sleep', '300'], start_new_session=True, pass_fds=[lock.fileno()])
        Path('daemon.pid').write_text(str(daemon.pid))
        print('waiting for', 'the board')
        Path('runner.pid').write_text(str(os.getpid()))
        while not Path('go').exists(): time.sleep(0.02)
    def test_after(): pass";

pub const STOPPED_MIDWAY: &str = "1 passed, 1 errors, 1 not_run";

pub fn new() -> Project {
    equip(Project::new())
}

pub fn equip(project: Project) -> Project {
    project.registry(REGISTRY);
    project.write("psu.py", PSU);
    project.tests(WAITING);
    project.allow_hil()
}

/// What has happened to the supply, in order.
pub fn story(project: &Project) -> String {
    if project.has("psu.log") { project.read("psu.log").trim().replace('\n', " ") } else { String::new() }
}

pub fn psu_state(project: &Project) -> String {
    text(&project.json(&["equipment"])["equipment"][0]["state"]).to_owned()
}

/// Starts `CT-1` and returns when its second case is waiting.
pub fn launch(project: &Project, host: &mut Host) -> Value {
    let run = host.launch("CT-1");
    project.pid("runner.pid");
    run
}

/// Starts the bench's run, and returns when the journal knows of the waiting case.
pub fn midway(project: &Project, host: &mut Host) -> Value {
    let run = launch(project, host);
    let poll = json!({"execution_id": run["execution_id"], "wait_seconds": 0});
    eventually("the case is recorded", || {
        host.call("get_run", poll.clone())["running"].to_string().contains("test_waits")
    });
    run
}

/// The result on disk, once there is one. Nothing is asked of the binary, so nothing but the run can have written it.
#[track_caller]
pub fn only_result(project: &Project) -> Value {
    let find = || project.files("reports/results").into_iter().find(|file| file.ends_with("_result.json"));
    eventually("the result is written", || find().is_some());
    serde_json::from_str(&project.read(&find().unwrap())).unwrap()
}

/// Teardown, then the kill, then `safe_state`, then a result that keeps what came before.
#[track_caller]
pub fn assert_stopped_in_order(project: &Project, outcome: &str) {
    let result = only_result(project);
    assert_verdict(&result, "ERROR", outcome);
    assert_eq!(counts(&result), STOPPED_MIDWAY);
    assert_eq!(story(project), "check teardown off");
    assert!(!alive(project.pid("runner.pid")) && !alive(project.pid("daemon.pid")));
}
