//! The `release` plan of examples/firmware, under QEMU.

use crate::assert_line;
use crate::common::*;

#[test]
fn the_example_qualifies_its_firmware() {
    let (project, example) = (Project::new().allow_hil(), repository("examples/firmware"));
    ["src", "unit", "hil", "lab"].iter().for_each(|folder| project.copy(&example.join(folder), folder));
    for file in ["test_envs.toml", "CMakeLists.txt", "pytest.ini", "specification.csv"] {
        let content = std::fs::read_to_string(example.join(file)).unwrap();
        project.write_bytes(file, content.replace("repeat = 20", "repeat = 2").replace("[-40, 25, 85]", "[85]"));
    }
    let mut server = project.serve();
    let mut plan = server.call("run_test_plan", json!({"plan": "release"}));
    while plan["status"] == "RUNNING" {
        if let Some(asking) = plan["question"]["execution_id"].as_str() {
            project.cli(&["answer", asking, "yes"]).expect(0);
        }
        plan = server.call("get_run", json!({"execution_id": plan["execution_id"]}));
    }
    assert_verdict(&plan, "PASS", "waived");
    assert_eq!((&plan["requirement_counts"], &plan["warnings"]), (&json!({"PASS": 5, "WAIVED": 1}), &json!([])));
    let document = project.read(text(&plan["reports"]["markdown"]));
    assert_line(&document, &["build/firmware.elf", "(6 runs)"]);
    assert_line(&document, &["Does the label read 'thermometer 1.0.0'? | yes |"]);
    assert!(!project.has("build/powered.json"));
}
