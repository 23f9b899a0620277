//! Reads the stack that Python's faulthandler prints when native code, such as a vendor's library, takes it down.

use std::fs;

use crate::record::{Fault, Frame};
use crate::store::Store;

/// How much of a log's end is searched. A dump has at most 100 frames for each thread.
pub const DUMP_BYTES: u64 = 1 << 16;
const HEADINGS: [&str; 2] = ["Fatal Python error: ", "Windows fatal exception: "];

/// The output up to the dump's heading, and the stacks, which would otherwise bury a test's last words.
pub fn split(output: &str) -> (&str, &str) {
    let heading = HEADINGS.iter().filter_map(|heading| output.rfind(heading)).max();
    output.split_at(heading.and_then(|start| Some(start + output[start..].find('\n')?)).unwrap_or(output.len()))
}

/// Where the thread that crashed was.
pub fn place(store: &Store, output: &str) -> Option<Fault> {
    let (_, stack) = split(output).1.split_once("Current thread ")?;
    let lines: Vec<_> = stack.lines().skip(1).take_while(|line| line.starts_with("  File ")).collect();
    let frames: Vec<_> = lines.iter().rev().filter_map(|line| own_frame(store, line)).collect();
    let location = frames.last().map(|frame| format!("{}:{}", frame.path, frame.line));
    let traceback = lines.into_iter().rev().collect::<Vec<_>>().join("\n");
    Some(Fault { location, frames, traceback, ..Fault::default() })
}

fn own_frame(store: &Store, line: &str) -> Option<Frame> {
    let (file, rest) = line.strip_prefix("  File \"")?.rsplit_once("\", line ")?;
    let (number, function) = rest.split_once(" in ")?;
    let root = escaped(&store.root.to_string_lossy());
    let file = store.root.join(file.strip_prefix(&root)?.strip_prefix(['/', '\\'])?);
    if file.starts_with(store.cache_dir()) || file.iter().any(|folder| folder == "site-packages") {
        return None;
    }
    let (line, source) = (number.parse::<u32>().ok()?, fs::read(&file).ok()?);
    let code = String::from_utf8_lossy(&source).lines().nth(line.checked_sub(1)? as usize)?.trim().to_owned();
    Some(Frame { path: store.relative(&file), line, function: function.to_owned(), code, ..Frame::default() })
}

/// As faulthandler spells it, in ASCII.
fn escaped(text: &str) -> String {
    let spell = |letter: char| match letter as u32 {
        0x20..0x7f => letter.to_string(),
        code @ ..0x100 => format!("\\x{code:02x}"),
        code @ ..0x1_0000 => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    };
    text.chars().map(spell).collect()
}
