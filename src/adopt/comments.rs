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
        let comments =
            || registry.lines().filter_map(|line| Some(line.trim().strip_prefix('#')?.trim_start_matches(['#', ' '])));
        let headers =
            comments().filter(|line| line.starts_with('[')).filter_map(|line| line.split_inclusive(']').next());
        let lists = comments().filter(|line| line.starts_with("path") || line.starts_with(['"', '\'']));
        let quoted = lists.flat_map(|line| line.split(['"', '\'']).skip(1).step_by(2));
        Self { headers: headers.map(str::to_lowercase).collect(), paths: quoted.map(paths::with_slashes).collect() }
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
