//! Runs on other stations, over NATS JetStream. docs/lab.md has the design and what each failure does.
//!
//! A caller stores a request. A station that can start it stores a claim, which the broker accepts only once,
//! and starts the run only on that acknowledgement. The result travels back as an archive.

pub mod bundle;
pub mod caller;
pub mod code;
pub mod collect;
pub mod init;
pub mod link;
pub mod member;
pub mod messages;
pub mod obstacles;
pub mod other_code;
pub mod outbox;
pub mod own_requests;
pub mod subjects;

pub use self::outbox::is_owed;
