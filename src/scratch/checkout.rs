//! One checkout that runs use in turn. Only the files that differ are written, so builds in it are incremental.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{io, panic, thread};

use sha2::{Digest, Sha256};

use super::stale::{self, Stale};
use super::{Layout, Moves, Scratch, inputs, links};
use crate::files::Lock;
use crate::git::{SecondTree, TreeListing};
use crate::process;
use crate::registry::paths;

/// Names the run that has the checkout, or that died with it.
const RUN: &str = "run";
/// Names the tree that the checkout's builds are from.
const TREE: &str = "tree";
const LINK_MODE: &str = "120000";
/// What the processes of a dead run get to tear down.
const STRAY_GRACE: Duration = Duration::from_secs(10);

pub struct Checkout {
    scratch: Scratch,
    /// Holds the checkout, and our notes about it.
    slot: PathBuf,
    top: PathBuf,
    lock: Option<Lock>,
}

pub struct Laid {
    pub moves: Moves,
    /// Those of the layout's `own_files` that the tree has in another form.
    pub overruled: Vec<String>,
    pub warnings: Vec<String>,
}

impl Checkout {
    /// A project's runs take turns, and so share one. A target whose runs go on beside them has its own.
    pub fn of(scratch: Scratch, detached_target: Option<&str>) -> Self {
        let slot = detached_target.map_or("main".into(), |name| hex::encode(&Sha256::digest(name)[..4]));
        let slot = scratch.area.folder.join(slot);
        // The folder's name may be that of a Python package.
        let top = slot.join("in").join(scratch.objects.top().file_name().unwrap_or("project".as_ref()));
        Self { scratch, slot, top, lock: None }
    }

    /// The project root in it.
    pub fn root(&self) -> PathBuf {
        self.top.join(self.scratch.objects.prefix()).components().collect()
    }

    /// All that a run in it reads, apart from the real project.
    pub fn area(&self) -> &Path {
        &self.scratch.area.folder
    }

    /// False while another run has it.
    pub fn try_lock(&mut self) -> io::Result<bool> {
        fs::create_dir_all(&self.slot)?;
        self.lock = Lock::try_exclusive(&self.slot.join("lock"))?;
        Ok(self.lock.is_some())
    }

    /// For the run with the mark `owner`, which has the lock. `artifacts` and `outputs` are the patterns of the files
    /// that it builds, and of those that it writes.
    pub fn lay(&self, layout: &Layout, owner: &str, artifacts: &[String], outputs: &[String]) -> io::Result<Laid> {
        if let Ok(dead) = fs::read_to_string(self.slot.join(RUN)) {
            process::end_strays(&dead, STRAY_GRACE);
            let _ = fs::remove_file(self.slot.join("index.lock"));
        }
        fs::write(self.slot.join(RUN), owner)?;
        let attempt = || {
            self.try_to_lay(layout, owner, artifacts, outputs).inspect_err(|_| {
                // An earlier run may have left it in any state, and a full disk needs the room.
                let _ = fs::remove_dir_all(self.slot.join("in"));
                let _ = fs::remove_file(self.slot.join("index"));
                self.scratch.objects.forget_received();
            })
        };
        let is_used = self.top.exists();
        attempt().or_else(|cause| if is_used { attempt() } else { Err(cause) })
    }

    /// For a run that has ended all its processes.
    pub fn leave(self, owner: &str) {
        if was_left_by(&self.slot, owner) {
            let _ = fs::remove_file(self.slot.join(RUN));
        }
    }

    fn try_to_lay(&self, layout: &Layout, owner: &str, artifacts: &[String], outputs: &[String]) -> io::Result<Laid> {
        let objects = &self.scratch.objects;
        let tree = objects.with_submodules(&layout.tree)?;
        let second = SecondTree { objects, top: &self.top, index: &self.slot.join("index"), owner };
        let (switched, listed) = thread::scope(|scope| {
            let listed = scope.spawn(|| io::Result::Ok((objects.list(&tree)?, objects.unversioned()?)));
            let switched = self.switch(&second, &tree, &[artifacts, &layout.all_artifacts].concat(), outputs);
            (switched, listed.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
        });
        let (listing, unversioned): (TreeListing, _) = switched.and(listed)?;
        let files: Vec<_> = listing.files().collect();
        let mut moves = Moves::new(objects.top(), &self.top, &self.slot.join("python"))?;
        let all_links = files.iter().filter(|file| file.mode == LINK_MODE).map(|file| file.path);
        let mut warnings = links::confine(&moves, objects.prefix(), all_links)?;
        let carrier = inputs::Carrier {
            objects,
            is_in_tree: &|path| files.binary_search_by(|file| file.path.cmp(path)).is_ok(),
            artifacts,
            notes: &self.slot.join("inputs.json"),
        };
        warnings.extend(carrier.carry(&unversioned, &mut moves)?);
        let mut overruled = Vec::new();
        for path in &layout.own_files {
            overruled.extend(self.keep_own(&format!("{}{path}", objects.prefix()))?.then(|| path.clone()));
        }
        fs::create_dir_all(self.root())?;
        second.pose_as(layout.git.commit.as_deref())?;
        Ok(Laid { moves, overruled, warnings })
    }

    fn switch(&self, second: &SecondTree, tree: &str, artifacts: &[String], outputs: &[String]) -> io::Result<()> {
        let note = self.slot.join(TREE);
        let stale = stale::between(&self.scratch.objects, fs::read_to_string(&note).ok().as_deref(), tree);
        links::remove(&note)?;
        if self.top.is_symlink() || !self.top.is_dir() {
            let _ = fs::remove_dir_all(self.slot.join("in"));
            fs::create_dir_all(&self.top)?;
        } else {
            second.clean(stale == Stale::AllBuilds)?;
        }
        self.matching(outputs).into_keys().try_for_each(fs::remove_file)?;
        if stale != Stale::Nothing {
            // A target that does not build them itself would test those of other code.
            self.matching(artifacts).into_keys().try_for_each(fs::remove_file)?;
        }
        let built = self.matching(artifacts);
        second.switch_to(tree)?;
        fs::write(note, tree)?;
        // One that came with the tree may be older than its sources, so the build must not take it for fresh.
        let mut brought = self.matching(artifacts).into_iter().filter(|(path, time)| built.get(path) != Some(time));
        brought.try_for_each(|(path, _)| File::options().write(true).open(path)?.set_modified(inputs::long_ago()))
    }

    /// The files with their times, but none that a link or a pattern leads to outside.
    fn matching(&self, patterns: &[String]) -> HashMap<PathBuf, Option<SystemTime>> {
        let found = patterns.iter().flat_map(|pattern| paths::matching(&self.root(), pattern));
        let inside = found.filter(|path| dunce::canonicalize(path).is_ok_and(|real| real.starts_with(&self.top)));
        inside.map(|path| (path.clone(), path.metadata().and_then(|file| file.modified()).ok())).collect()
    }

    /// Returns whether the tree had something else there.
    fn keep_own(&self, path: &str) -> io::Result<bool> {
        let (own, copy) = (self.scratch.objects.top().join(path), self.top.join(path));
        // Git may have given the copy other line ends.
        let content =
            |file| fs::read(file).ok().map(|bytes| Vec::from_iter(bytes.into_iter().filter(|byte| *byte != b'\r')));
        if own.is_dir() || fs::read(&own).ok() == fs::read(&copy).ok() {
            return Ok(false);
        }
        let differs = content(&own) != content(&copy);
        if let Some(obstacle) = links::obstacle(&self.top, path) {
            links::remove(&obstacle)?;
        }
        links::remove(&copy)?;
        if own.exists() {
            fs::create_dir_all(copy.parent().unwrap_or(&self.top))?;
            fs::copy(&own, &copy)?;
        }
        Ok(differs)
    }
}

/// Whether the checkout with this project root is still as the dead run `owner` left it.
pub fn was_left_by(root: &Path, owner: &str) -> bool {
    root.ancestors().any(|folder| fs::read_to_string(folder.join(RUN)).is_ok_and(|named| named == owner))
}
