//! What tests see of the server's environment, and what is kept of secrets.

use crate::common::*;

const SECRET: &str = "s3cr3t-\"välue\"-0042";

#[test]
fn tests_get_the_basics_what_is_passed_and_the_runs_own_variables() {
    let project = Project::new().env("VENDOR_HOME", "/opt/vendor").env("CLOUD_ACCOUNT", "7").env("SCOPE_IP", "x");
    project.registry(
        "
        pass_env = ['VENDOR_*']
        env = { BOARD = 'rev-b', TEST_NAME = 'forged' }
        [pytest.CT-1]
        path = 'tests/test_it.py'
        pass_env = ['SCOPE_IP']
        env = { BOARD = 'rev-c', TEST_ID = 'forged' }",
    );
    project.tests("import json\ndef test_it(): Path('seen').write_text(json.dumps(dict(os.environ)))");
    let run = project.serve().run("ct-1");
    let seen: Value = serde_json::from_str(&project.read("seen")).unwrap();
    let expected = json!({
        "VENDOR_HOME": "/opt/vendor", "SCOPE_IP": "x", "BOARD": "rev-c", "CLOUD_ACCOUNT": null,
        "TEST_NAME": "bench_1", "TEST_REQUEST": "mcp", "TEST_ID": "CT-1", "TEST_EXECUTION_ID": run["execution_id"],
        "TEST_FIXTURE_MODE": "mock", "PYTEST_HIL_ALLOW": "false",
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&seen[name], value, "{name}");
    }
    assert!(seen["PATH"].is_string() && seen["HOME"].is_string());
}

#[test]
fn a_failure_that_names_a_held_back_variable_points_at_pass_env() {
    let project = Project::new().env("LM_LICENSE_FILE", "27000@licences");
    let mut host = project.serve();
    project.tests("def test_it(): os.environ['LM_LICENSE_FILE']");
    let next = host.run("CT-1")["next"].take();
    assert_contains(&next, "pass_env");
    assert_contains(&next, "LM_LICENSE_FILE");
    project.tests("def test_it(): os.environ['NEVER_SET']");
    assert_lacks(&host.run("CT-1")["next"], "pass_env");
}

#[test]
fn a_secret_is_in_no_reply_and_no_file() {
    let project = Project::new().env("LAB_API_KEY", SECRET).env("LAB_KEYBOARD", "de-nodeadkeys").allow_hil();
    project.registry(
        "
        pass_env = ['LAB_*']
        [equipment.psu]
        safe_state = ['sh', '-c', 'echo $LAB_API_KEY; exit 1']
        [pytest.CT-1]
        path = 'tests/test_it.py'
        fixture_modes = ['hil']
        equipment = ['psu']
        collect = ['uart.txt']",
    );
    project.tests(
        "
        KEY = os.environ['LAB_API_KEY']
        @pytest.mark.parametrize('n', [0], ids=['plain'])
        def test_it(n, ct_result):
            for byte in KEY.encode():
                os.write(1, bytes([byte]))
                time.sleep(0.005)
            print(os.environ['LAB_KEYBOARD'])
            ct_result.metrics[KEY] = [KEY]
            Path('uart.txt').write_text(KEY)
            ct_result.attach('uart.txt')
            local = KEY
            raise ValueError(KEY)",
    );
    let mut host = project.serve();
    let run = host.run("CT-1");
    assert_eq!(counts(&run), "1 failed");
    assert_contains(project.log(&run), "de-nodeadkeys");
    assert_lacks(&run, "s3cr3t");
    assert!(host.close());
    for file in [project.files("reports"), project.files("../state")].concat() {
        assert!(!project.read(&file).contains("s3cr3t"), "{file}");
    }
}
