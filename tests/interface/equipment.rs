//! HIL runs, holds and unsafe marks.

use crate::common::*;
use crate::transcript::*;

#[test]
fn holds_and_marks() {
    let project = Project::new().allow_hil().env("USER", "alice");
    project.registry(&format!(
        "[equipment.psu]\ncheck = ['true']\nsafe_state = ['sh', '-c', 'test ! -e stuck || ! echo no answer']\n\
         [pytest.CT-1]\n{}\nfixture_modes = ['hil']\nequipment = ['psu']\nartifacts = ['pass.xml']",
        copying("pass.xml")
    ));
    project.write("pass.xml", PASSING_XML);
    let mut t = Transcript::new(&project);
    t.both("equipment");
    t.tool("run_test_pytest", json!({"test_id": "CT-1", "fixture_mode": "hil"}));

    t.command("equipment hold psu --reason new+cable");
    t.both("equipment list");
    let waiting = id(&t.host.launch("CT-1"));
    let peek = json!({"execution_id": waiting, "wait_seconds": 0});
    eventually("it waits for the hold", || t.host.call("get_run", peek.clone()).to_string().contains("new cable"));
    t.tool("get_run", peek);
    t.host.call("cancel_run", json!({"execution_id": waiting}));
    t.both("equipment release psu");
    t.command("equipment hold pus");

    project.write("stuck", "");
    t.tool("run_test_pytest", json!({"test_id": "CT-1"}));
    t.both("equipment");
    t.command("run CT-1");
    t.both("equipment recover");
    t.both("equipment clear psu");
    t.host.run("CT-1");
    project.remove("stuck");
    t.both("equipment recover");
    t.check("equipment");
}
