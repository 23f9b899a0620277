//! The inside of the `test-envs` binary. It is not a public API: docs/architecture.md is the map.

pub mod adopt;
pub mod files;
pub mod host;
pub mod junit;
pub mod lab;
pub mod process;
pub mod record;
pub mod refusal;
pub mod registry;
pub mod report;
pub mod store;
pub mod text;
pub mod triage;
