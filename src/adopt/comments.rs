//! What a person has commented out in the registry, and so wants kept out.

use std::collections::HashSet;

use crate::registry::paths;

pub struct CommentedOut {
    /// In lower case.
    headers: HashSet<String>,
    paths: HashSet<String>,
}

impl CommentedOut {
    pub fn in_text(registry: &str) -> Self {
        let (mut found, mut is_in_dead_table) = (Self { headers: HashSet::new(), paths: HashSet::new() }, false);
        for line in registry.lines().map(str::trim) {
            let (is_comment, words) = (line.starts_with('#'), line.trim_start_matches(['#', ' ']));
            if words.starts_with('[') {
                is_in_dead_table = is_comment;
                found.headers.extend(words.split_inclusive(']').next().filter(|_| is_comment).map(str::to_lowercase));
            // In a live table, a `path` that is commented out is only an earlier value.
            } else if is_comment && (words.starts_with(['"', '\'']) || is_in_dead_table && words.starts_with("path")) {
                found.paths.extend(words.split(['"', '\'']).skip(1).step_by(2).map(paths::with_slashes));
            }
        }
        found
    }

    pub fn has_header(&self, header: &str) -> bool {
        self.headers.contains(&header.to_lowercase())
    }

    pub fn has_path(&self, path: &str) -> bool {
        self.paths.contains(path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.paths.iter()
    }
}
