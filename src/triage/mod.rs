//! What an engineer looks up after a failure: its history, its cause, what changed and what covers that.

pub mod coverage;
pub mod git;
pub mod groups;
pub mod history;
