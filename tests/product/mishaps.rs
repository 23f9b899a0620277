//! Everyday mishaps that must end in neither a false PASS nor a bench left on.

use crate::common::*;

const PSU: &str = "
    [equipment.psu]
    safe_state = ['sh', '-c', 'test -d tests && test ! -e broken && touch off']
    [pytest.CT-1]
    path = 'tests/test_it.py'
    fixture_modes = ['hil']";
const SLOW_TEARDOWN: &str = "
    @pytest.fixture
    def relay():
        yield
        time.sleep(0.5)
        Path('torn_down').touch()
    def test_it(relay):
        Path('started').touch()
        time.sleep(100)";

fn wrapped_pytest(extra: &str) -> Project {
    let project = Project::new();
    project.write("wrapper.sh", "\"$1\" -m pytest -q tests --junitxml \"$2\"\nexit $?\n");
    project.registry(&format!("[pytest.CT-1]\ncommand = ['sh', 'wrapper.sh', '{{python}}', '{{junit}}']\n{extra}"));
    project
}

#[test]
fn deleting_the_reports_folder_stops_a_hil_run_in_order() {
    let project = Project::new().allow_hil();
    project.registry(PSU);
    project.tests("def test_it():\n    subprocess.run(['rm', '-rf', 'reports'])\n    time.sleep(100)");
    let run = project.json(&["run", "CT-1"]);
    assert_verdict(&run, "ERROR", "environment_error");
    assert_contains(&run["next"], "deleted during the run");
    assert!(project.has("off"));
}

#[test]
fn a_runner_behind_a_wrapper_script_gets_its_teardown() {
    for extra in ["", "sandbox = true"] {
        let project = wrapped_pytest(extra);
        project.tests(SLOW_TEARDOWN);
        let mut host = project.serve();
        let run = host.launch("CT-1");
        project.wait_for("started");
        assert_verdict(&host.cancel(&run), "ERROR", "cancelled");
        assert!(project.has("torn_down"), "{extra}");
    }
}

#[test]
fn the_case_in_which_a_pytest_command_exited_is_no_pass() {
    let project = wrapped_pytest("");
    project.tests("def test_it(): pytest.exit('board lost', returncode=0)");
    assert_verdict(&project.json(&["run", "CT-1"]), "ERROR", "errored");
}

#[test]
fn a_skip_on_retry_does_not_undo_a_failure() {
    let project = Project::with_python(python());
    project.registry("[pytest.CT-1]\npath = 'tests/test_it.py'\nargs = ['--reruns', '1']");
    project.tests(
        "
        def test_ok(): pass
        def test_it():
            if Path('tried').exists(): pytest.skip('board gone')
            Path('tried').touch()
            assert 0",
    );
    assert_eq!(counts(&project.json(&["run", "CT-1"])), "1 passed, 1 failed");
}

#[test]
fn equipment_that_a_deleted_project_left_unsafe_can_be_cleared_from_another() {
    let project = Project::new().allow_hil();
    project.registry(PSU);
    project.tests("def test_it(): Path('broken').touch()");
    assert_verdict(&project.json(&["run", "CT-1"]), "ERROR", "environment_error");
    let other = project.neighbour("other").allow_hil();
    std::fs::remove_dir_all(&project.root).unwrap();
    assert_contains(other.cli(&["equipment", "recover"]).expect(3).all(), "folder is gone");
    other.cli(&["equipment", "hold", "psu"]).expect(0);
    assert_contains(other.cli(&["equipment", "recover"]).expect(3).all(), "held by");
    other.cli(&["equipment", "release", "psu"]).expect(0);
    assert_eq!(other.json(&["equipment", "clear", "psu"])["equipment"], json!([]));
}

#[test]
fn an_edit_within_the_same_second_is_seen() {
    let project = Project::new();
    project.tests("import limit\ndef test_it(): assert limit.VALUE == 1");
    // A time ahead of the clock keeps the file young however slow this machine is.
    let time = std::time::SystemTime::now() + PATIENCE;
    for (source, status) in [("VALUE = 1", "PASS"), ("VALUE = 2", "FAIL")] {
        project.write("limit.py", source);
        std::fs::File::open(project.path("limit.py")).unwrap().set_modified(time).unwrap();
        assert_eq!(project.json(&["run", "CT-1"])["status"], status);
    }
}

#[test]
fn a_coroutine_that_unittest_never_awaits_is_no_pass() {
    let project = Project::new();
    project.registry("[unittest.python]\npath = 'tests'\nrunner = 'unittest'");
    project.tests("import unittest\nclass T(unittest.TestCase):\n    async def test_it(self): assert 0");
    assert_contains(&project.json(&["run", "python"])["failures"][0]["message"], "IsolatedAsyncioTestCase");
}

#[test]
fn in_a_run_of_all_each_artifact_is_hashed_after_the_step_that_builds_it() {
    let project = Project::new();
    project.tests("def test_it(): pass");
    project.write("fw.bin", "old");
    let builds = "prepare = [['sh', '-c', 'printf abc > fw.bin']]\nartifacts = ['fw.bin']";
    project.registry(&format!("[unittest.a]\npath = 'tests'\n[unittest.b]\npath = 'tests'\n{builds}"));
    let run = project.serve().call("run_test_unittest", json!({}));
    let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(project.result(&run)["artifacts"], json!([{"path": "fw.bin", "sha256": sha256}]));
}
