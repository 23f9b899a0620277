//! Taking over an existing project. Nothing here imports or runs any of the project's code.

pub mod check;
mod comments;
mod document;
mod draft;
mod forwarded;
pub mod hosts;
pub mod import;
pub mod init;
mod markers;
mod node_ids;
mod pytest_settings;
mod survey;
mod walk;
