//! Runs on other stations, against a real nats-server on loopback.

#[path = "../common/mod.rs"]
mod common;

mod access;
mod batches;
mod cable;
mod code;
mod dispatch;
mod failures;
mod grants;
#[cfg(unix)]
mod interrupts;
mod questions;
mod rig;
mod twins;
