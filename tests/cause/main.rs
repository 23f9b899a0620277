//! `find_cause` and `verify_fix`, against real git, pytest and QEMU.

#[path = "../common/mod.rs"]
mod common;

mod bench;
#[cfg(target_os = "linux")]
mod firmware;
mod history;
mod order;
mod proof;
mod repairs;
mod shop;
mod suspects;
