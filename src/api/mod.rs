//! Requests and replies: one definition for the JSON, the schema and the terminal.
//!
//! A reply is whole from its cursor on. The adapter that shows it cuts it to a page.

use crate::refusal::{Code, Result};

/// A cursor is a position in a list, and opaque to callers.
pub fn offset(cursor: Option<&str>) -> Result<usize> {
    let invalid = |_| {
        Code::InvalidArgument
            .because("`cursor` is not one that we gave. Pass `next_cursor` as it came, or leave it out.")
    };
    cursor.map_or(Ok(0), |cursor| cursor.parse().map_err(invalid))
}
