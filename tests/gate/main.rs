//! Grants, the record of hardware runs, and drift.

#[path = "../common/mod.rs"]
mod common;

mod activity;
mod bench;
mod drift;
mod grants;
