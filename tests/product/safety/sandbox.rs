//! `sandbox = true`, with real bubblewrap.

use std::net::TcpListener;

use crate::common::*;

fn confined(source: &str) -> Project {
    let project = Project::new();
    project.registry("[pytest.CT-1]\npath = 'tests/test_it.py'\nsandbox = true\nfixture_modes = ['mock', 'hil']");
    project.tests(source);
    project
}

#[test]
fn a_confined_test_reaches_no_device_no_outside_port_and_no_outside_file() {
    let instrument = TcpListener::bind("127.0.0.1:0").unwrap();
    let outside = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let project = confined(&format!(
        "
        import socket, stat, tempfile
        def test_devices():
            harmless = {{'null', 'zero', 'full', 'random', 'urandom', 'tty', 'console', 'ptmx'}}
            modes = {{name: os.lstat('/dev/' + name).st_mode for name in os.listdir('/dev')}}
            assert {{name for name, mode in modes.items() if not stat.S_ISDIR(mode) and not stat.S_ISLNK(mode)}} <= harmless
        def test_network():
            with pytest.raises(OSError): socket.create_connection(('127.0.0.1', {port}))
            with socket.create_server(('127.0.0.1', 0)) as own: socket.create_connection(own.getsockname()).close()
        def test_files():
            Path('inside').touch()
            tempfile.TemporaryFile().close()
            with pytest.raises(OSError): Path({outside:?}, 'escaped').touch()",
        port = instrument.local_addr().unwrap().port(),
        outside = outside.path(),
    ));
    let run = project.serve().run("CT-1");
    assert_eq!(counts(&run), "3 passed", "{run:#}");
    assert!(project.has("inside"));
}

#[test]
fn a_hil_run_of_the_same_target_is_not_confined() {
    let project = confined("def test_it(): Path('../beside the project').touch()").allow_hil();
    project.cli(&["run", "CT-1"]);
    assert!(!project.has("../beside the project"));
    project.cli(&["run", "CT-1", "--mode", "hil"]).expect(0);
    assert!(project.has("../beside the project"));
}

#[test]
fn a_confined_run_still_gets_its_teardown() {
    let project = confined(
        "
        @pytest.fixture
        def supply():
            yield
            Path('torn down').touch()
        def test_it(supply):
            Path('started').touch()
            time.sleep(300)",
    );
    let mut host = project.serve();
    let run = host.launch("CT-1");
    project.wait_for("started");
    assert_verdict(&host.cancel(&run), "ERROR", "cancelled");
    assert!(project.has("torn down"));
}

#[test]
fn without_bubblewrap_the_run_is_refused_and_not_run_unconfined() {
    let project = confined("def test_it(): Path('ran').touch()").env("PATH", "/nowhere");
    let refused = project.serve().refusal("run_test_pytest", json!({"test_id": "CT-1"}));
    assert_contains(refused.message, "bubblewrap");
    assert!(!project.has("ran"));
}
