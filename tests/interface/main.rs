//! The released interface, as snapshots of what each tool and command answers. docs/development.md says how to update.

#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code, reason = "the lab's own tests use the rest")]
#[path = "../lab/rig.rs"]
mod rig;

mod catalog;
mod equipment;
mod files;
mod lab;
mod runs;
mod stable;
mod stored;
mod transcript;
mod triage;
