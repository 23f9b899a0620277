//! The caller's code on a station.

mod checkout;
mod faults;
mod firmware;
mod whose;

use crate::common::*;

/// All that a run could have changed in a repository.
fn state_of(project: &Project) -> [String; 4] {
    [&["status", "--porcelain"][..], &["for-each-ref"], &["diff", "HEAD"], &["worktree", "list"]]
        .map(|question| project.git(question))
}

/// Bytes that git cannot compress.
fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    noise
}
