//! From a failure on a board to its evidence: `on_failure`, a run's files, firmware frames and the build id.

#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;
mod files;
mod frames;
mod on_failure;

use common::*;

/// A failure's frames, each as `function location`.
fn frames(failure: &Value) -> Vec<String> {
    let frames = failure["firmware_frames"].as_array().into_iter().flatten();
    frames.map(|frame| format!("{} {}", text(&frame["function"]), frame["location"].as_str().unwrap_or("?"))).collect()
}
