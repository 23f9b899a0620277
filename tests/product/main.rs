//! The product as its users meet it: the real binary, with real Python, git and Pandoc. One module a topic.

#[path = "../common/mod.rs"]
mod common;

mod batches;
mod cli;
mod firmware;
mod gates;
mod honesty;
mod import;
mod init;
mod junit;
mod measurements;
mod ollama;
#[cfg(target_os = "linux")]
mod preload;
mod protocol;
mod python_runners;
mod registry;
mod reports;
mod reports_escaping;
mod reports_site;
mod surroundings;
mod tools;
mod triage;
mod tutorial;
mod verdicts;

// These use signals, /proc or bubblewrap. tests/platform.rs covers their ground on every system.
#[cfg(target_os = "linux")]
mod mishaps;
#[cfg(target_os = "linux")]
mod safety;
#[cfg(target_os = "linux")]
mod standby;
