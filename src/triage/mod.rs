//! What an engineer looks up after a failure: its history, its cause, what changed and what covers that.

pub mod coverage;
pub mod diagnosis;
pub mod evidence;
pub mod excerpt;
pub mod git;
pub mod groups;
pub mod history;
pub mod ollama;
mod prompt;

/// Replaces the secrets in a text.
pub type Mask<'a> = &'a dyn Fn(&str) -> String;
