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

use crate::run_plan::Secrets;

/// Shorter lines of a secret, such as a lone brace, say nothing.
const SHORTEST_SECRET_LINE: usize = 8;

/// A diff marks the start of each line, so there a secret of several lines is found only line by line.
pub fn line_by_line(secrets: &[String]) -> Secrets {
    let lines = secrets.iter().flat_map(|secret| secret.lines()).filter(|line| line.len() >= SHORTEST_SECRET_LINE);
    Secrets::new(&lines.map(str::to_owned).chain(secrets.iter().cloned()).collect::<Vec<_>>())
}

/// Replaces the secrets in a text.
pub type Mask<'a> = &'a dyn Fn(&str) -> String;
