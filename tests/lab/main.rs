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
mod questions;
mod rig;
mod twins;
