//! Finds `path:line` of the project's own code in what a runner says of a failure.

use std::collections::HashMap;
use std::path::Path;

use crate::registry::paths;

const FOREIGN_FOLDERS: [&str; 4] = ["node_modules", "site-packages", "dist-packages", ".cargo"];
const MAX_PATH_BYTES: usize = 500;
const MAX_LOOKUPS: usize = 50_000;

pub struct Locator<'a> {
    root: &'a Path,
    /// A path as it was written, and the project's file that it means.
    known: HashMap<String, Option<String>>,
}

impl<'a> Locator<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, known: HashMap::new() }
    }

    /// A place that attributes give. It holds even if the file is not on this machine.
    pub fn stated(&mut self, file: &str, line: u32) -> String {
        format!("{}:{line}", self.own_file(file).unwrap_or_else(|| paths::with_slashes(file)))
    }

    pub fn deepest_in(&mut self, text: &str) -> Option<String> {
        let mentions = text.lines().flat_map(mentions_in);
        let mut own = mentions.filter_map(|(file, line)| Some((self.own_file(file)?, line)));
        let first = own.next()?;
        // Python prints the deepest frame last, other languages first.
        let (file, line) = if first.0.ends_with(".py") { own.last().unwrap_or(first) } else { first };
        Some(format!("{file}:{line}"))
    }

    fn own_file(&mut self, written: &str) -> Option<String> {
        if !self.known.contains_key(written) && written.len() <= MAX_PATH_BYTES && self.known.len() < MAX_LOOKUPS {
            self.known.insert(written.to_owned(), self.look_up(written));
        }
        self.known.get(written)?.clone()
    }

    fn look_up(&self, written: &str) -> Option<String> {
        let path = paths::with_slashes(written.trim_start_matches("file://"));
        if path.split('/').any(|folder| FOREIGN_FOLDERS.contains(&folder)) {
            return None;
        }
        // A file from CI has that machine's checkout in front. A bare file name would match too much.
        let endings = path.match_indices('/').map(|(at, _)| &path[at + 1..]).filter(|ending| ending.contains('/'));
        let mut candidates = [path.as_str()].into_iter().chain(endings);
        candidates.find_map(|path| paths::inside(self.root, path).filter(|path| self.root.join(path).is_file()))
    }
}

/// `File "a.py", line 3`, `a.c:3` and `a.c(3)`.
fn mentions_in(line: &str) -> Vec<(&str, u32)> {
    let number = |text: &str| text.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok();
    if let Some((file, rest)) = line.trim_start().strip_prefix("File \"").and_then(|rest| rest.split_once("\", line "))
    {
        return number(rest).map(|line| (file, line)).into_iter().collect();
    }
    let marks = line.match_indices([':', '(']).filter_map(|(at, _)| Some((&line[..at], number(&line[at + 1..])?)));
    let files = marks.take(8).flat_map(|(before, line)| {
        let word = before.rsplit([' ', '\t', '(', '"', '\'', '[']).next().unwrap_or(before);
        // The first reading allows for spaces in the path.
        [(before.trim_start().trim_start_matches("at "), line), (word, line)]
    });
    files.filter(|(file, _)| file.contains('.')).collect()
}
