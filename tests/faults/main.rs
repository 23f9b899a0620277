//! The fault loop: HIL runs from several clients share one supply, while signals, cancels and closed pipes hit them.
//! docs/development.md has its settings.

#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;

mod client;
mod family;
mod promises;
mod round;
mod supply;

use std::collections::BTreeMap;
use std::time::Instant;

use crate::round::Round;
use crate::supply::Supply;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// The only test of this binary, since it treats every process below it as its own.
#[test]
fn the_three_promises_hold() {
    let (seed, wanted) = (setting("TEST_ENVS_FAULT_SEED", 1), setting("TEST_ENVS_FAULT_COUNT", 60));
    let _family = family::adopt_orphans();
    let start = Instant::now();
    let (mut faults, mut seen) = (0, BTreeMap::<String, u64>::new());
    // Each round has a seed of its own, so a failing one can be repeated first.
    for seed in seed.. {
        let supply = Supply::new();
        let mut round = Round::start(seed, &supply);
        round.disturb();
        round.finish();
        let findings = promises::check(&mut round);
        faults += round.faults.len() as u64;
        round
            .faults
            .iter()
            .map(ToString::to_string)
            .chain(findings)
            .for_each(|word| *seen.entry(word).or_default() += 1);
        if faults >= wanted {
            break;
        }
    }
    println!("{faults} faults from seed {seed} in {:.0?}: {seen:#?}", start.elapsed());
    assert!(seen.keys().any(|word| word.starts_with("result: ERROR")), "no fault reached a run");
}
