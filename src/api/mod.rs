//! Requests and replies: one definition for the JSON, the schema and the terminal.
//!
//! A reply is whole from its cursor on. The adapter that shows it cuts it to a page.

pub mod approval;
pub mod campaigns;
pub mod cases;
pub mod cause;
pub mod coverage;
pub mod diagnosis;
pub mod diff;
pub mod envs;
pub mod execution;
pub mod gate;
pub mod history;
pub mod lab;
pub mod lists;
pub mod plans;
pub mod questions;
pub mod reports;
pub mod run_requests;
pub mod runs;
pub mod setup;

use crate::refusal::{Code, Result};

/// A cursor is a position in a list, and opaque to callers.
pub fn offset(cursor: Option<&str>) -> Result<usize> {
    let invalid = |_| {
        Code::InvalidArgument
            .because("`cursor` is not valid. Pass the last reply's `next_cursor` unchanged, or leave it out.")
    };
    cursor.map_or(Ok(0), |cursor| cursor.parse().map_err(invalid))
}
