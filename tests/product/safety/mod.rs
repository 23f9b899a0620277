//! Whatever a test or a host does, nothing leaks, the equipment ends up safe and the result is kept.

mod bench;
mod environment;
mod equipment;
mod owed;
mod queue;
mod recovery;
mod sandbox;
mod state_folder;
mod stopping;
mod take_over;
