//! The inside of the `test-envs` binary. It is not a public API: docs/architecture.md is the map.

pub mod adopt;
pub mod api;
pub mod campaign;
pub mod cli;
pub mod equipment;
pub mod files;
pub mod git;
pub mod harness;
pub mod host;
pub mod junit;
pub mod lab;
pub mod launch;
pub mod mcp;
pub mod process;
pub mod record;
pub mod refusal;
pub mod registry;
pub mod report;
pub mod run;
pub mod run_plan;
pub mod scratch;
pub mod service;
pub mod station;
pub mod store;
pub mod text;
pub mod triage;
