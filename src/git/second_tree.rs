//! A second work tree with an index of its own, about which the project's repository knows nothing.

use std::path::Path;
use std::{fs, io};

use super::objects::{Objects, create_repository, is_hash, slow_output};
use super::{Repository, command, index, looks_secret};
use crate::process::OWNER_VARIABLE;

const SETTINGS: [&str; 7] = [
    "core.sparseCheckout=false",
    "index.sparse=false",
    "core.untrackedCache=false",
    "submodule.recurse=false",
    // With these git refuses every spelling of `.git`, as it refuses `..`.
    "core.protectNTFS=true",
    "core.protectHFS=true",
    "core.longPaths=true",
];

/// A command line on Windows is short.
const MAX_PATHSPEC_BYTES: usize = 6000;

pub struct SecondTree<'a> {
    pub objects: &'a Objects,
    pub top: &'a Path,
    pub index: &'a Path,
    /// The mark by which git is found and ended if its run dies.
    pub owner: &'a str,
}

impl SecondTree<'_> {
    /// Removes the files that are not in the tree of last time.
    pub fn clean(&self, with_ignored: bool) -> io::Result<()> {
        self.run(&["clean", if with_ignored { "-ffdqx" } else { "-ffdq" }])
    }

    /// Writes only the files that differ from those on the disk. Git never writes through a link.
    pub fn switch_to(&self, tree: &str) -> io::Result<()> {
        self.run(&["read-tree", "--reset", "-u", tree])
    }

    /// Gives it a `.git`, so that a build can ask for its version. We never run git with that one.
    pub fn pose_as(&self, commit: Option<&str>) -> io::Result<()> {
        let (objects, dir) = (self.objects, self.top.join(".git"));
        let known = commit.filter(|commit| objects.tree_of(commit).is_some()).map(str::to_owned);
        let head = known.or_else(|| objects.repository.resolve("HEAD")).filter(|head| is_hash(head));
        let _ = fs::remove_dir_all(&dir).or_else(|_| fs::remove_file(&dir));
        create_repository(&dir, &objects.format, false, head.as_deref().unwrap_or("ref: refs/heads/none"))?;
        fs::write(dir.join("objects/info/alternates"), format!("{}\n", objects.dir.join("objects").display()))?;
        // It fails if there is no tag.
        fs::write(dir.join("packed-refs"), objects.repository.ask(&["show-ref", "--tags"]).unwrap_or_default())?;
        let _ = fs::copy(objects.common_dir.join("shallow"), dir.join("shallow"));
        fs::copy(self.index, dir.join("index")).map(drop)
    }

    /// With the project's own settings, so that line ends and filters such as Git LFS give the same files as there.
    fn run(&self, args: &[&str]) -> io::Result<()> {
        let mut git = command::git(self.top, &SETTINGS.map(String::from), args)?;
        git.env("GIT_DIR", &self.objects.git_dir).env("GIT_OBJECT_DIRECTORY", self.objects.dir.join("objects"));
        git.env("GIT_WORK_TREE", self.top).env("GIT_INDEX_FILE", self.index).env(OWNER_VARIABLE, self.owner);
        slow_output(&mut git, &[]).map(drop)
    }
}

impl Objects {
    /// What the project has and no tree holds: what git ignores, and new files that are named like secrets. A folder
    /// ends in `/`. Our own output and caches are left out.
    pub fn unversioned(&self) -> io::Result<Vec<String>> {
        self.repository.unversioned()
    }

    /// Whether runs or test-envs write `path`.
    pub fn is_generated(&self, path: &str) -> bool {
        self.repository.is_generated(path)
    }
}

impl Repository {
    fn unversioned(&self) -> io::Result<Vec<String>> {
        let mut paths = self.unversioned_without_submodules()?;
        let listing = if self.top.join(".gitmodules").exists() { self.ask(&index::LIST)? } else { String::new() };
        for submodule in index::entries(&listing).filter(|entry| entry.is_submodule()) {
            let inside = self.inner(submodule.path).map_or(Ok(Vec::new()), |inner| inner.unversioned())?;
            let inside = inside.into_iter().map(|path| format!("{}/{path}", submodule.path));
            paths.extend(inside.filter(|path| !self.is_generated(path)));
        }
        Ok(paths)
    }

    fn unversioned_without_submodules(&self) -> io::Result<Vec<String>> {
        let list = |more: &[&str]| self.ask(&[&["ls-files", "-z", "-o"], more].concat());
        // One walk finds all that is not tracked. The two questions about that then look nowhere else.
        let loose = list(&["--directory"])?;
        let loose = loose.split_terminator('\0').filter(|path| !self.is_generated(path));
        let mut places: Vec<_> = loose.map(|path| format!(":(literal){path}")).collect();
        if places.is_empty() {
            return Ok(Vec::new());
        } else if places.iter().map(String::len).sum::<usize>() > MAX_PATHSPEC_BYTES {
            places = vec![".".into()];
        }
        let places: Vec<_> =
            ["--exclude-standard", "--"].into_iter().chain(places.iter().map(String::as_str)).collect();
        let own_folders: Vec<_> = self.without_own_folders().skip(2).collect();
        let ignored = list(&[&["-i", "--directory"], &places[..]].concat())?;
        let new = list(&Vec::from_iter(places.into_iter().chain(own_folders.iter().map(String::as_str))))?;
        let secret = new.split_terminator('\0').filter(|path| looks_secret(path));
        let mut paths: Vec<_> = ignored.split_terminator('\0').chain(secret).map(str::to_owned).collect();
        paths.retain(|path| !self.is_generated(path));
        paths.sort();
        // Git lists a folder that has only ignored files, and those files too.
        paths.dedup_by(|later, earlier| earlier.ends_with('/') && later.starts_with(&*earlier));
        Ok(paths)
    }
}
