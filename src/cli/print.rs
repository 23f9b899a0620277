//! Replies in words, for a terminal. Colour follows NO_COLOR, and a test's text can move no cursor.

use std::io::{self, Write};
use std::process::ExitCode;

use console::{StyledObject, style};

use crate::record::Status;
use crate::text;

/// A closed pipe, as with `| head`, is no error.
pub fn line(text: &str) {
    let _ = writeln!(io::stdout(), "{}", text.trim_end());
}

pub fn safe(text: &str) -> String {
    text::printable(text.as_bytes())
}

pub fn status(status: Status) -> StyledObject<Status> {
    let word = style(status).bold();
    match status {
        Status::Pass => word.green(),
        Status::Fail | Status::Error => word.red(),
        Status::Skip | Status::Running => word.yellow(),
    }
}

pub fn exit_code(status: Status) -> ExitCode {
    ExitCode::from(match status {
        Status::Pass => 0,
        Status::Fail => 1,
        Status::Skip => 4,
        Status::Error | Status::Running => 3,
    })
}

pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| console::measure_text_width(cell)).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let row = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| console::pad_str(cell, *width, console::Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(row).collect()
}
