//! The changes between two states of the project.

use std::io;

use serde::Serialize;

use super::command::{Filters, output};
use super::{Repository, Snapshot, is_source, looks_secret};
use crate::record::Git;
use crate::text;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
    Renamed,
}

/// Paths are relative to the project root.
#[derive(Debug, Clone, Serialize)]
pub struct Change {
    pub path: String,
    pub status: ChangeKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removed: Option<u64>,
    /// Why its content is not in the diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<&'static str>,
}

pub struct Comparison<'a> {
    repository: &'a Repository,
    from: String,
    to: String,
    pub changes: Vec<Change>,
    /// How many files changed elsewhere in the repository.
    pub outside: usize,
}

impl Repository {
    /// The commit that a branch, tag or other revision names.
    pub fn commit(&self, revision: &str) -> Option<String> {
        // In two steps, since a suffix would change the meaning of a revision such as `:/words`.
        let object = self.resolve(revision)?;
        self.resolve(&format!("{object}^{{commit}}"))
    }

    /// The files that a run tested, or its commit if git has since dropped them. True unless edits are lost that way.
    pub fn tested_tree(&self, git: &Git) -> Option<(String, bool)> {
        match git.tree.as_deref().and_then(|tree| self.stored_tree(tree)) {
            Some(tree) => Some((tree, true)),
            None => Some((self.stored_tree(git.commit.as_deref()?)?, git.tree.is_none())),
        }
    }

    pub fn empty_tree(&self) -> io::Result<String> {
        Ok(self.ask(&["hash-object", "-t", "tree", "--stdin"])?.trim_end().to_owned())
    }

    /// A line for each of the latest commits that `to` has and `from` lacks.
    pub fn commits_between(&self, from: &str, to: &str, limit: usize) -> Vec<String> {
        if from == to || !is_object_id(from) || !is_object_id(to) {
            return Vec::new();
        }
        let (limit, range) = (format!("--max-count={limit}"), format!("{from}..{to}"));
        let log = self.ask(&["log", "--no-show-signature", "--format=%h %s", &limit, &range, "--"]);
        log.unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// The content of a project file in `tree`.
    pub fn read(&self, tree: &str, path: &str) -> Option<String> {
        self.ask(&["cat-file", "blob", &format!("{tree}:{}{path}", self.prefix)]).ok()
    }

    /// The path and line of each Python function in `tree` that has this name.
    pub fn definitions(&self, tree: &str, name: &str) -> Vec<(String, usize)> {
        let (pattern, files) = (format!("def {name}("), format!("{}*.py", glob::Pattern::escape(&self.prefix)));
        let found = self.ask(&["grep", "--no-color", "--no-column", "-InzF", "-e", &pattern, tree, "--", &files]);
        let start = format!("{tree}:{}", self.prefix);
        let place = |line: &str| {
            let mut fields = line.strip_prefix(&start)?.split('\0');
            Some((fields.next()?.to_owned(), fields.next()?.parse().ok()?))
        };
        found.unwrap_or_default().lines().filter_map(place).collect()
    }

    pub fn compare(&self, from: &str, to: &str) -> io::Result<Comparison<'_>> {
        let mut command = self.git(&["diff-tree", "-r", "-z", "-M", "--raw", "--numstat", from, to])?;
        let listing = output(command.args(self.without_own_folders()), &[])?;
        let mut comparison =
            Comparison { repository: self, from: from.into(), to: to.into(), changes: Vec::new(), outside: 0 };
        parse_changes(&listing).into_iter().for_each(|change| comparison.add(change));
        Ok(comparison)
    }

    /// A source file that was there in `earlier`, and has other content now. For a test run.
    pub fn source_edited_since(&self, earlier: &Git) -> Option<String> {
        let (from, to) =
            (self.tested_tree(earlier)?.0, self.tested_tree(&self.snapshot_with(Filters::Run).ok()?.git)?.0);
        let mut changes = self.compare(&from, &to).ok()?.changes.into_iter();
        changes
            .find(|change| change.status == ChangeKind::Modified && is_source(&change.path))
            .map(|change| change.path)
    }

    /// From `from`, which is the tree of `earlier` if that is a run's, to the files as they are now.
    pub fn compare_with_present(&self, from: &str, earlier: &Git, present: &Snapshot) -> io::Result<Comparison<'_>> {
        let tree = present.git.tree.as_deref().or(present.git.commit.as_deref()).unwrap_or(from);
        let mut comparison = self.compare(from, tree)?;
        for file in present.left_out.iter().filter(|file| !earlier.left_out_alike(&present.git, &file.path)) {
            let status = if file.untracked { ChangeKind::Added } else { ChangeKind::Modified };
            comparison.changes.retain(|change| file.path.strip_prefix(&self.prefix) != Some(&change.path));
            comparison.add(Change { withheld: Some(file.why_left_out()), ..Change::new(&file.path, status) });
        }
        Ok(comparison)
    }

    pub(super) fn resolve(&self, revision: &str) -> Option<String> {
        if revision.starts_with('-') {
            return None;
        }
        let id = self.ask(&["rev-parse", "--verify", "--quiet", revision]).ok()?.trim_end().to_owned();
        is_object_id(&id).then_some(id)
    }

    /// `id` comes from a result file, which anyone may have written.
    fn stored_tree(&self, id: &str) -> Option<String> {
        is_object_id(id).then(|| self.resolve(&format!("{id}^{{tree}}")))?
    }
}

impl Comparison<'_> {
    /// The unified diff of one file. Empty if it is withheld.
    pub fn patch(&self, change: &Change) -> io::Result<String> {
        if change.withheld.is_some() {
            return Ok(String::new());
        }
        let prefix = &self.repository.prefix;
        let mut command = self.repository.git(&["diff-tree", "-r", "-p", "-M", "--no-ext-diff", "--no-textconv"])?;
        command.args((!prefix.is_empty()).then(|| format!("--relative={prefix}"))).args([&self.from, &self.to, "--"]);
        command.args(change.old_path.iter().chain([&change.path]).map(|path| format!(":(literal){prefix}{path}")));
        let patch = text::printable(output(&mut command, &[])?.as_bytes());
        Ok(patch.split_inclusive('\n').filter(|line| !line.starts_with("index ")).collect())
    }

    fn add(&mut self, mut change: Change) {
        if self.repository.is_generated(&change.path) {
            return;
        }
        if change.old_path.iter().chain([&change.path]).any(|path| looks_secret(path)) {
            change.withheld = Some("its name suggests secrets");
        }
        let in_project = |path: &String| path.strip_prefix(&self.repository.prefix).map(str::to_owned);
        match (in_project(&change.path), change.old_path.as_ref().and_then(in_project)) {
            (Some(path), old_path) => self.changes.push(Change { path, old_path, ..change }),
            (None, Some(path)) => {
                self.changes.push(Change { withheld: change.withheld, ..Change::new(&path, ChangeKind::Deleted) });
            }
            (None, None) => self.outside += 1,
        }
    }
}

impl Change {
    fn new(path: &str, status: ChangeKind) -> Self {
        Self { path: path.to_owned(), status, old_path: None, added: None, removed: None, withheld: None }
    }
}

fn is_object_id(text: &str) -> bool {
    text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// `--raw --numstat -z` gives every file's kind of change, then every file's line counts in the same order.
fn parse_changes(listing: &str) -> Vec<Change> {
    let (mut fields, mut changes) = (listing.split('\0').peekable(), Vec::new());
    while let Some(header) = fields.next_if(|field| field.starts_with(':')) {
        let status = match header.rsplit(' ').next().and_then(|code| code.chars().next()) {
            Some('A') => ChangeKind::Added,
            Some('D') => ChangeKind::Deleted,
            Some('R') => ChangeKind::Renamed,
            _ => ChangeKind::Modified,
        };
        let old_path = if status == ChangeKind::Renamed { fields.next().map(str::to_owned) } else { None };
        changes.push(Change { old_path, ..Change::new(fields.next().unwrap_or_default(), status) });
    }
    for change in &mut changes {
        let mut counts = fields.next().unwrap_or_default().split('\t').map(|count| count.parse().ok());
        (change.added, change.removed) = (counts.next().flatten(), counts.next().flatten());
        change.withheld = change.added.is_none().then_some("binary");
        if change.status == ChangeKind::Renamed {
            fields.nth(1);
        }
    }
    changes
}
