//! The commits between two others, as one line.

use std::collections::{HashMap, HashSet};
use std::io;

use super::Repository;

#[derive(Debug, Clone)]
pub struct Commit {
    pub hash: String,
    pub subject: String,
    /// The one that the line follows comes first.
    pub parents: Vec<String>,
}

impl Repository {
    /// A line of parents that leads from `from`, or from where it branched off, to `to`. It is without `from`, and
    /// oldest first. Both are hashes.
    pub fn line_between(&self, from: &str, to: &str) -> io::Result<Vec<Commit>> {
        let format = ["--no-show-signature", "--encoding=UTF-8", "-z", "--format=%H %P%n%s"];
        let range = ["--topo-order", "--reverse", "--end-of-options", &format!("{from}..{to}"), "--"];
        let (mut commits, mut descendants) = (HashMap::new(), HashSet::from([from.to_owned()]));
        for entry in self.ask(&[&["log"][..], &format, &range].concat())?.split_terminator('\0') {
            let (hashes, subject) = entry.split_once('\n').unwrap_or((entry, ""));
            let mut hashes = hashes.split_whitespace().map(str::to_owned);
            let (hash, mut parents) = (hashes.next().unwrap_or_default(), hashes.collect::<Vec<_>>());
            // After a `git pull`, the first parent may lead past `from`.
            if let Some(position) = parents.iter().position(|parent| descendants.contains(parent)) {
                parents.swap(0, position);
                descendants.insert(hash.clone());
            }
            commits.insert(hash.clone(), Commit { hash, subject: subject.into(), parents });
        }
        let newest = commits.remove(to);
        let mut line: Vec<_> =
            std::iter::successors(newest, |commit| commits.remove(commit.parents.first()?)).collect();
        line.reverse();
        Ok(line)
    }
}
