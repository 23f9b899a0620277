//! Makes a tree from another one. Git reads only the folders on the way to each edit, so the tree's size does not matter.

pub(super) const FOLDER_MODE: &str = "040000";
/// The command that takes `script`.
pub(super) const APPLY: [&str; 6] = ["-c", "core.ignoreCase=false", "-c", "core.fsync=none", "fast-import", "--quiet"];

/// A change to a tree. The path is from the top of the repository.
#[derive(Debug, Clone, PartialEq)]
pub struct Edit {
    pub path: String,
    /// Nothing deletes the path.
    pub entry: Option<TreeEntry>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TreeEntry {
    pub mode: String,
    pub id: String,
}

pub(super) enum Base<'a> {
    Empty,
    Commit(&'a str),
    Tree(&'a str),
}

pub(super) fn script(base: Base, edits: &[Edit]) -> String {
    let mut script = String::from("commit refs/edit\ncommitter a <a> 0 +0000\ndata 0\n");
    match base {
        Base::Empty => {}
        Base::Commit(commit) => script += &format!("from {commit}\n"),
        Base::Tree(tree) => script += &format!("M {FOLDER_MODE} {tree} \"\"\n"),
    }
    // A file may make way for a folder of its name.
    script.extend(edits.iter().filter(|edit| edit.entry.is_none()).map(|edit| format!("D {}\n", edit.quoted())));
    for (edit, TreeEntry { mode, id }) in edits.iter().filter_map(|edit| Some((edit, edit.entry.as_ref()?))) {
        script += &format!("M {mode} {id} {}\n", edit.quoted());
    }
    // The reset keeps the ref from being written.
    script + "ls \"\"\n\nreset refs/edit\n\n"
}

/// The new tree, from what `APPLY` printed. Nothing if it is empty.
pub(super) fn tree_in(answer: &str) -> Option<String> {
    answer.split_whitespace().nth(2).map(str::to_owned)
}

impl Edit {
    fn quoted(&self) -> String {
        format!("\"{}\"", self.path.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
    }
}
