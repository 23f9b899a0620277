//! Four kinds of bug in the example's firmware, each among 16 commits, under QEMU.

use crate::common::*;
use crate::shop::{assert_found, edit};

const TEST_ID: &str = "FW-UART-001";
const SOURCE: &str = "src/protocol.c";
const START_OF_CRC: &str = "    uint16_t crc = 0xFFFF;\n";

fn example() -> Project {
    let project = Project::new().allow_hil();
    project.commit();
    for folder in ["src", "hil", "lab"] {
        project.copy(&repository("examples/firmware").join(folder), folder);
    }
    for file in ["test_envs.toml", "pytest.ini", ".gitignore"] {
        project.write_bytes(file, std::fs::read(repository("examples/firmware").join(file)).unwrap());
    }
    edit(&project, "test_envs.toml", "[project]", "[project]\nenv = { REPLY_SECONDS = '2' }");
    project
}

/// Plants `bug` in one of 16 commits that all change the firmware, and checks what `find_cause` makes of it.
fn find(project: &Project, guilty: usize, old: &str, bug: &str) -> (Value, String) {
    project.commit();
    assert_verdict(&project.json(&["run", TEST_ID]), "PASS", "passed");
    let commit = |number: usize| {
        edit(project, SOURCE, &format!("thermometer 1.0.{number}\""), &format!("thermometer 1.0.{}\"", number + 1));
        if number == guilty {
            edit(project, SOURCE, old, bug);
        }
        project.commit()
    };
    let commits: Vec<_> = (0..16).map(commit).collect();
    let changed = bug.lines().last().unwrap();
    let line = 1 + project.read(SOURCE).lines().position(|line| line.contains(changed)).unwrap();
    // The race does not show in every run.
    let failed = (0..12).map(|_| project.json(&["run", TEST_ID])).find(|run| run["status"] == "FAIL").unwrap();
    let mut server = project.serve();
    let mut cause = server.call("find_cause", json!({"execution_id": failed["execution_id"]}));
    while cause["status"] == "RUNNING" {
        cause = server.call("get_run", json!({"execution_id": cause["execution_id"]}));
    }
    assert_found(&cause, Some(&commits[guilty]), changed);
    assert_eq!((&cause["hunks"][0]["path"], &cause["hunks"][0]["line"]), (&json!(SOURCE), &json!(line)));
    (failed, format!("{SOURCE}:{line}"))
}

fn find_in_crc(project: &Project, guilty: usize, statement: &str) -> (Value, String) {
    find(project, guilty, START_OF_CRC, &format!("{START_OF_CRC}    {statement}\n"))
}

#[test]
fn a_hard_fault() {
    let (failed, place) = find_in_crc(&example(), 3, "*(volatile uint32_t *)0xF0000000 = crc;");
    assert_eq!(failed["failures"][0]["firmware_frames"][0]["location"], place);
}

#[test]
fn a_hang() {
    let (failed, place) = find_in_crc(&example(), 13, "while (*(volatile const char *)text) {}");
    assert_eq!(failed["failures"][0]["firmware_frames"][0]["location"], place);
}

#[test]
fn a_wrong_value() {
    find(&example(), 9, "code * 330000", "code * 329000");
}

#[test]
fn a_race_that_is_lost_one_time_in_three() {
    let project = example();
    // Real timing would make this test flaky. So each power-up gets the next of a seeded row of timer values.
    let power_ups = json!(project.root.with_file_name("power_ups"));
    let timer = format!(
        "    import random
    with open({power_ups}, 'a') as count:
        timer = random.Random(count.tell()).getrandbits(16)
        count.write('.')
    command += ['-device', f'loader,addr=0x20008000,data={{timer}},data-len=4']
    board = subprocess.Popen("
    );
    edit(&project, "lab/board.py", "    board = subprocess.Popen(", &timer);
    find_in_crc(&project, 6, "if (*(volatile uint32_t *)0x20008000 % 3 == 0) text++;");
}
