//! Keeps what runs write out of `git status`.

use std::path::PathBuf;

use super::walk::source_of;
use crate::run_plan::python_env::{children, name_of};
use crate::store::Store;

const RULES: &str = "# Results and reports of test-envs. To commit them, delete this file.\n/*\n!/.gitignore\n\
    !/pandocs/\n/pandocs/*\n!/pandocs/reference.docx\n";
const OURS: [&str; 6] = ["attachments", "coverage", "markdown", "notes", "pandocs", "results"];

/// A `.gitignore` for the reports folder and its text, unless the project has already decided.
pub fn for_reports(store: &Store) -> Option<(PathBuf, String)> {
    let (folder, name) = (store.dir(), store.relative(&store.dir()));
    let file = folder.join(".gitignore");
    let own_rules = source_of(&store.root.join(".gitignore")).unwrap_or_default();
    let is_decided = own_rules.lines().any(|rule| rule.trim().trim_matches(['/', '*', '!']) == name);
    if is_decided || file.exists() {
        return None;
    }
    // What people keep there stays visible.
    let others = children(&folder);
    let others = others.iter().map(|path| name_of(path)).filter(|name| !name.starts_with('.') && !OURS.contains(name));
    Some((file, others.fold(RULES.to_owned(), |rules, name| format!("{rules}!/{name}\n"))))
}
