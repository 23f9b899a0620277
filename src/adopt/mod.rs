//! Taking over an existing project. Only `install` may run any of the project's code.

pub mod check;
mod collectors;
mod comments;
mod document;
mod draft;
mod forwarded;
pub mod hosts;
mod ignore_rules;
pub mod import;
pub mod init;
pub mod install;
mod markers;
mod node_ids;
mod preload;
mod pytest_settings;
mod survey;
mod walk;
