//! The three promises, checked once all of a round's servers, commands and supervisors have ended.

use std::collections::BTreeSet;

use crate::client::Client;
use crate::common::*;
use crate::family;
use crate::round::Round;
use crate::supply::{self, Supply, TARGETS};

/// Returns a word for each result and each recovery, to show what the faults reached.
pub fn check(round: &mut Round) -> Vec<String> {
    let supply = round.supply;
    let unfinished = supply.projects.each_ref().map(supply::live_runs);
    let mut findings = Vec::new();
    let is_orphaned = round.has_orphaned_run();
    if is_orphaned && supply.is_on() {
        recover_the_bench(round);
        findings.push("bench: on and marked until a server started".into());
    }
    // Any later use of the project writes the result. A run has no watcher until just before its first step.
    let may_be_left = |run: &&String| is_orphaned || supply.log().iter().all(|(_, its_run)| its_run != *run);
    for (project, runs) in supply.projects.iter().zip(&unfinished) {
        runs.iter().filter(may_be_left).for_each(|run| drop(project.cli(&["show", run])));
    }
    assert!(!supply.is_on(), "the supply was left on");
    eventually("no process is left", family::reap);
    assert_one_user_at_a_time(supply);

    let log = supply.log();
    let replies: Vec<_> = round.clients.iter().flat_map(|client| &client.replies).collect();
    let told = replies.iter().map(|reply| text(&reply["execution_id"]));
    let accepted: BTreeSet<_> = log.iter().map(|(_, run)| run.as_str()).chain(told).collect();
    for run in accepted {
        let result = result_of(supply, run);
        let place = |wanted: &str| log.iter().rposition(|(word, its_run)| word == wanted && its_run == run);
        if result["status"] == "PASS" {
            assert!(place("passed").is_some() && place("passed") < place("off"), "a false PASS: {result:#}");
        }
        for reply in replies.iter().filter(|reply| reply["execution_id"] == run && reply["status"] != "RUNNING") {
            assert_eq!(verdict(reply), verdict(&result), "the reply differs from the result of {run}");
        }
        findings.push(format!("result: {} {}", text(&result["status"]), text(&result["outcome"])));
    }
    assert_eq!(supply.projects.each_ref().map(supply::live_runs).concat(), [""; 0], "these have no result");
    findings
}

/// The supply is on, so it must be marked, and a server that merely starts must switch it off.
fn recover_the_bench(round: &mut Round) {
    let supply = round.supply;
    let project = &supply.projects[0];
    let equipment = project.json(&["equipment"]);
    assert_eq!(equipment["equipment"][0]["state"], "unsafe", "the supply is on: {equipment:#}");
    let server = Client::server("recoverer".into(), project);
    eventually("a new server has switched the supply off", || !supply.is_on());
    round.clients.push(server);
    round.finish();
}

fn assert_one_user_at_a_time(supply: &Supply) {
    let mut powered_by = None;
    for (word, run) in supply.log() {
        match word.as_str() {
            "collision" => panic!("{run} found the supply's port in use"),
            "check" | "on" => assert_eq!(powered_by, None, "{run} found the supply on"),
            "passed" => assert_eq!(powered_by.as_ref(), Some(&run), "the supply was switched under {run}"),
            _ => {}
        }
        match word.as_str() {
            "on" => powered_by = Some(run),
            "off" => powered_by = None,
            _ => {}
        }
    }
}

fn result_of(supply: &Supply, run: &str) -> Value {
    let mut places = supply.projects.iter().flat_map(|project| {
        TARGETS.iter().map(move |target| project.path(&format!("reports/results/pytest/{target}/{run}_result.json")))
    });
    let file = places.find_map(|path| std::fs::read(path).ok()).unwrap_or_else(|| panic!("{run} has no result"));
    serde_json::from_slice(&file).unwrap()
}
