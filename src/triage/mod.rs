//! What an engineer looks up after a failure: its history, its cause, what changed and what covers that.

pub mod coverage;
pub mod diagnosis;
pub mod drift;
pub mod evidence;
pub mod excerpt;
pub mod history;
pub mod last_pass;
pub mod ollama;
mod prompt;

/// Replaces the secrets in a text.
pub type Mask<'a> = &'a dyn Fn(&str) -> String;
