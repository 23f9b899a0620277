//! `diagnose_failure` without a model.

use super::*;

#[test]
fn the_evidence_is_of_the_run_and_puts_the_likely_change_first() {
    let project = shop(Project::new());
    project.registry(&format!("{TARGET}prompt = 'Mind the percentages.'\nartifacts = ['reports/fw.elf']"));
    project.write("reports/fw.elf", "1");
    let mut host = project.serve();
    let passed = host.run("CT-1");
    assert_eq!(host.call("diagnose_failure", about(&passed))["model"]["state"], "skipped");
    for n in 0..30 {
        project.write(&format!("a_{n}.txt"), &"unrelated\n".repeat(500));
    }
    project.write("reports/fw.elf", "2");
    break_shop(&project);
    project.commit();
    let failed = host.run("CT-1");
    project.write("shop.py", GOOD);
    project.tests("edited_later = True");

    let reply = host.call("diagnose_failure", about(&failed));
    let evidence = &reply["evidence"];
    assert_eq!(reply["model"]["state"], "skipped");
    assert_eq!(evidence["last_pass"]["execution_id"], passed["execution_id"]);
    assert_eq!(json!([evidence["earlier_runs"], evidence["changed_artifacts"]]), json!(["P", ["reports/fw.elf"]]));
    assert_eq!(json!([evidence["files"][0]["path"], evidence["files"][0]["link"]]), json!(["shop.py", "named"]));
    let cause = &evidence["failures"][0];
    assert_eq!(
        json!([cause["case_ids"], cause["history"], cause["locals"]["expected_price"]]),
        json!([[QUARTER], "new", "60"])
    );
    assert_contains(text(&evidence["diff"]), "+    return price * (1 - percent / 10)");
    assert_contains(text(&evidence["source"]), ">   7     assert shop.discount(80, 25) == expected_price");
    assert_contains(&evidence["commits"], "A change");
    assert_eq!(evidence["prompt"], "Mind the percentages.");
    assert_contains(project.cli(&["diagnose", text(&failed["execution_id"])]).expect(0).stdout, "percent / 10)");
    assert_eq!(host.refusal("diagnose_failure", json!({"execution_id": "../x"})).code, "not_found");
}

#[test]
fn with_no_pass_to_compare_the_evidence_shows_the_function_that_the_assertion_calls() {
    let project = shop(Project::new());
    break_shop(&project);
    project.commit();
    let mut host = project.serve();
    let run = host.run("CT-1");
    let evidence = &host.call("diagnose_failure", about(&run))["evidence"];
    assert_contains(&evidence["remarks"], "No earlier full run passed");
    assert_contains(&evidence["source"], "percent / 10)");
    assert_lacks(&evidence["source"], "unused");
}

/// Prints what the loop costs an agent, which docs/triage.md quotes.
#[test]
fn a_bug_planted_in_the_example_is_found_and_fixed_without_the_log() {
    let (project, driver) = (Project::new(), "examples/sensor_board/board/uart.py");
    project.copy(&repository("examples/sensor_board"), "examples/sensor_board");
    project.registry("[pytest.CT-UART-001]\npath = 'examples/sensor_board/tests/ct/test_uart.py'");
    project.commit();
    let (mut host, good) = (project.serve(), project.read(driver));
    host.run("CT-UART-001");
    project.write_bytes(driver, good.replace("OVERSAMPLING * baud))", "OVERSAMPLING * baud)) + 1"));

    let failed = host.run("CT-UART-001");
    let diagnosis = host.call("diagnose_failure", about(&failed));
    assert_eq!(diagnosis["evidence"]["files"][0]["path"], driver);
    assert_contains(&diagnosis["evidence"]["diff"], "baud)) + 1");
    project.write_bytes(driver, good);
    let rerun = host.call("rerun_failed", json!({}));
    assert_eq!(fixed(&rerun), each(&failed["failures"], "id"));
    let confirmed = host.run("CT-UART-001");
    assert_verdict(&confirmed, "PASS", "passed");
    println!("Bytes of each reply: {:?}", [failed, diagnosis, rerun, confirmed].map(|reply| reply.to_string().len()));
}

#[test]
fn a_broken_import_is_diagnosed_without_git() {
    let project = Project::new();
    project.write("driver.py", "baud = 9600\nraise OSError('no such port')\n");
    project.tests("import driver");
    let mut host = project.serve();
    let run = host.run("CT-1");
    let evidence = &host.call("diagnose_failure", about(&run))["evidence"];
    assert_contains(&evidence["failures"], "no such port");
    assert_contains(&evidence["source"], "baud = 9600");
    assert_contains(&evidence["remarks"], "No diff");
}
