//! Runs on other stations, over NATS JetStream. docs/lab.md has the design and what each failure does.
//!
//! A caller stores a request. A station that can start it stores a claim, which the broker accepts only once,
//! and starts the run only on that acknowledgement. The result travels back as an archive.

pub mod asked;
mod bundle;
pub mod caller;
pub mod collect;
mod courier;
pub mod init;
mod intake;
mod keeper;
mod ledger;
pub mod link;
pub mod member;
pub mod messages;
pub mod prospects;
pub mod station;
pub mod subjects;
pub mod watch;

use std::io::Write;

pub use self::ledger::is_owed;

/// A line in the station's log. A log that cannot be written stops nothing.
fn say(message: impl std::fmt::Display) {
    let line = crate::text::printable(message.to_string().as_bytes());
    let _ = writeln!(std::io::stderr(), "{} {line}", chrono::Local::now().format("%F %T"));
}
