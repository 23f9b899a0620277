//! Carries a tree to another machine as a git pack, with only the objects that it lacks.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::process::{Command, Stdio};

use wait_timeout::ChildExt;

use super::objects::{Objects, SLOW_LIMIT, is_hash};
use super::whole_tree::too_large;
use crate::files::{self, Durability};
use crate::text;

/// Lists the latest trees that arrived whole.
const RECEIVED: &str = "received";
const MAX_RECEIVED: usize = 20;

impl Objects {
    /// `commit` and those before it, newest first.
    pub fn line_of(&self, commit: &str, limit: usize) -> Vec<String> {
        let line = self.repository.ask(&["rev-list", "--first-parent", &format!("--max-count={limit}"), commit, "--"]);
        line.unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// Those of `ids` that are here, in their order. They may come from anyone.
    pub fn known(&self, ids: &[String]) -> io::Result<Vec<String>> {
        let asked: String = ids.iter().filter(|id| is_hash(id)).map(|id| format!("{id}\n")).collect();
        let found = self.ask(&["cat-file", "--batch-check=%(objectname)"], asked.as_bytes())?;
        Ok(found.lines().filter(|line| is_hash(line)).map(str::to_owned).collect())
    }

    /// What `tree` has and the trees `bases` lack, or nothing if they have it all. It fails at once past `max_bytes`.
    pub fn pack(&self, tree: &str, bases: &[String], max_bytes: u64) -> io::Result<Option<File>> {
        let lacking = self.walk(tree, bases)?;
        if lacking.is_empty() {
            return Ok(None);
        }
        let sizes = self.ask(&["cat-file", "--batch-check=%(objectsize) %(rest)"], lacking.as_bytes())?;
        let sized = sizes.lines().filter_map(|line| line.split_once(' '));
        let sized: Vec<(u64, _)> = sized.map(|(size, path)| (size.parse().unwrap_or(0), path)).collect();
        if sized.iter().map(|(size, _)| size).sum::<u64>() > max_bytes {
            return Err(too_large(max_bytes, sized.iter().max().map_or("", |(_, path)| path)));
        }
        // With these git sends a changed file or folder as its difference from the one in a base.
        let order: String = bases.iter().map(|base| format!("-{base}\n")).chain([lacking]).collect();
        let (mut input, mut pack) = (tempfile::tempfile()?, tempfile::tempfile_in(&self.dir)?);
        input.write_all(order.as_bytes())?;
        run(self.git(&["pack-objects", "--stdout", "--quiet", "--no-reuse-delta"])?, input, pack.try_clone()?.into())?;
        pack.rewind()?;
        Ok(Some(pack))
    }

    /// A file for `unpack`, on the disk that has the room.
    pub fn new_pack(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.dir)
    }

    /// Fails unless all of `tree` is here afterwards.
    pub fn unpack(&self, pack: Option<File>, tree: &str, bases: &[String]) -> io::Result<()> {
        if let Some(pack) = pack {
            run(self.git(&["index-pack", "--stdin", "--fix-thin"])?, pack, Stdio::null())?;
        }
        self.walk(tree, bases)?;
        let earlier = self.received().into_iter().filter(|other| other != tree);
        let trees: Vec<_> = [tree.to_owned()].into_iter().chain(earlier).take(MAX_RECEIVED).collect();
        files::replace(&self.dir.join(RECEIVED), trees.join("\n").as_bytes(), Durability::Derived)
    }

    /// Newest first.
    pub fn received(&self) -> Vec<String> {
        fs::read_to_string(self.dir.join(RECEIVED)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// For when a tree turns out to be incomplete, as after `git gc` in the project.
    pub fn forget_received(&self) {
        let _ = fs::remove_file(self.dir.join(RECEIVED));
    }

    /// A line with the id and path of each object. It fails if one is missing.
    fn walk(&self, tree: &str, bases: &[String]) -> io::Result<String> {
        if !is_hash(tree) || !bases.iter().all(|base| is_hash(base)) {
            return Err(io::Error::other("a tree's id is not a hash"));
        }
        let revisions: String = bases.iter().map(|base| format!("^{base}\n")).chain([format!("{tree}\n")]).collect();
        self.ask(&["rev-list", "--objects", "--stdin"], revisions.as_bytes())
    }
}

/// For input and output that are too large for memory.
fn run(mut git: Command, mut input: File, output: Stdio) -> io::Result<()> {
    let (mut errors, mut said) = (tempfile::tempfile()?, Vec::new());
    input.rewind()?;
    let mut child = git.stdin(input).stdout(output).stderr(errors.try_clone()?).spawn()?;
    let Some(status) = child.wait_timeout(SLOW_LIMIT)? else {
        child.kill().and_then(|()| child.wait())?;
        return Err(io::ErrorKind::TimedOut.into());
    };
    errors.rewind()?;
    errors.take(600).read_to_end(&mut said)?;
    if status.success() { Ok(()) } else { Err(io::Error::other(text::printable(&said).trim().to_owned())) }
}
