//! Brings the files that no commit holds into the scratch checkout: local settings, test data, the virtualenv.
//!
//! They are copied, so that old code cannot write into the real project. What a build made is never brought.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Moves, links};
use crate::files::{self, Durability};
use crate::git::Objects;
use crate::registry::paths;
use crate::text;

/// For each ignored file or folder, and for all of them.
const MAX_BYTES: u64 = 100 << 20;
const MAX_FILES: usize = 2000;
const MAX_TOTAL_BYTES: u64 = 500 << 20;

const BUILD_NAMES: &str = "build build[-_.]* *[-_.]build cmake-build-* CMakeFiles CMakeCache.txt target dist out obj \
    Debug Release .pio .cache .tox .nox .*_cache .idea .vs .coverage *.o *.obj *.d *.pyc *.gcda *.gcno";
const BUILD_SIGNS: [&str; 3] = ["CMakeCache.txt", "build.ninja", "CACHEDIR.TAG"];
const ENVIRONMENT_SIGNS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];

type Stamp = Option<(u64, SystemTime)>;

#[derive(Serialize, Deserialize)]
struct Copied {
    original: Stamp,
    copy: Stamp,
}

pub struct Carrier<'a> {
    pub objects: &'a Objects,
    pub is_in_tree: &'a dyn Fn(&str) -> bool,
    pub artifacts: &'a [String],
    /// Remembers what was copied.
    pub notes: &'a Path,
}

impl Carrier<'_> {
    /// Notes in `moves` what stays in the real project, and returns warnings.
    pub fn carry(&self, unversioned: &[String], moves: &mut Moves) -> io::Result<Vec<String>> {
        let artifacts = self.artifact_paths();
        let build_names: Vec<_> = BUILD_NAMES.split_whitespace().flat_map(Pattern::new).collect();
        let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
        let (mut wanted, mut too_large, mut room) = (Vec::new(), Vec::new(), MAX_TOTAL_BYTES);
        for path in unversioned.iter().map(|path| path.trim_end_matches('/')) {
            let (original, copy) = (moves.from.join(path), moves.to.join(path));
            let name = path.rsplit('/').next().unwrap_or(path);
            let has_any = |signs: &[&str]| signs.iter().any(|sign| original.join(sign).exists());
            if (self.is_in_tree)(path) || links::obstacle(&moves.to, path).is_some() || moves.to.starts_with(&original)
            {
                continue;
            }
            let is_built = build_names.iter().any(|pattern| pattern.matches_with(name, any_case))
                || has_any(&BUILD_SIGNS)
                || artifacts.iter().any(|artifact| Path::new(artifact).starts_with(path));
            if name == "node_modules" || has_any(&ENVIRONMENT_SIGNS) {
                fs::create_dir_all(copy.parent().unwrap_or(&copy))?;
                let _ = links::create(&original, &copy);
                moves.staying.push(original);
            } else if is_built {
                let _ = original.is_dir().then(|| fs::create_dir_all(&copy));
            } else if original.is_symlink() {
                fs::create_dir_all(copy.parent().unwrap_or(&copy))?;
                let _ = links::copy(moves, path);
            } else if let Some((found, bytes)) = self.files_in(path, room.min(MAX_BYTES)) {
                let _ = original.is_dir().then(|| fs::create_dir_all(&copy));
                wanted.extend(found);
                room -= bytes;
            } else {
                too_large.push(path);
                moves.staying.push(original);
            }
        }
        self.copy_all(&wanted, moves)?;
        let names = text::head(&too_large.join(", "), 300);
        let warning = format!(
            "Git ignores these, and they are too large for the scratch checkout: {names}. If the run needs one, give \
             it the full path, as in `env`."
        );
        Ok(Vec::from_iter((!too_large.is_empty()).then_some(warning)))
    }

    /// From the top of the repository: each pattern, and what it matches in the real project.
    fn artifact_paths(&self) -> Vec<String> {
        let (top, prefix) = (self.objects.top(), self.objects.prefix());
        let root = top.join(prefix);
        let found = self.artifacts.iter().flat_map(|pattern| paths::matching(&root, pattern));
        let written = self.artifacts.iter().map(|pattern| format!("{prefix}{pattern}"));
        let all = written.chain(found.map(|path| path.to_string_lossy().into_owned()));
        all.filter_map(|path| paths::inside(top, &path)).collect()
    }

    /// Nothing if they are too many or too large.
    fn files_in(&self, path: &str, max_bytes: u64) -> Option<(Vec<String>, u64)> {
        let (top, mut found, mut bytes) = (self.objects.top(), Vec::new(), 0);
        let walk = WalkDir::new(top.join(path)).into_iter().filter_entry(|entry| entry.file_name() != ".git");
        for entry in walk.flatten().filter(|entry| entry.file_type().is_file()) {
            let inside = paths::inside(top, &entry.path().to_string_lossy());
            let Some(inside) = inside.filter(|path| !self.objects.is_generated(path)) else { continue };
            bytes += entry.metadata().map_or(0, |file| file.len());
            found.push(inside);
            if bytes > max_bytes || found.len() > MAX_FILES {
                return None;
            }
        }
        Some((found, bytes))
    }

    fn copy_all(&self, wanted: &[String], moves: &Moves) -> io::Result<()> {
        let mut earlier: BTreeMap<String, Copied> = files::read_json(self.notes).unwrap_or_default();
        let is_free = |path: &String| !(self.is_in_tree)(path) && links::obstacle(&moves.to, path).is_none();
        let mut copied = BTreeMap::new();
        for path in wanted.iter().filter(|path| is_free(path)) {
            let (original, copy) = (moves.from.join(path), moves.to.join(path));
            match earlier.remove(path).filter(|_| stamp(&copy).is_some()) {
                Some(known) if known.original == stamp(&original) => copied.insert(path, known),
                known => {
                    // A build must notice an edited input, but must not take today's output for its own.
                    let is_input = known.is_some_and(|known| known.copy == stamp(&copy));
                    copy_file(&original, &copy, if is_input { SystemTime::now() } else { long_ago() })?;
                    copied.insert(path, Copied { original: stamp(&original), copy: stamp(&copy) })
                }
            };
        }
        earlier.keys().filter(|path| is_free(path)).try_for_each(|path| links::remove(&moves.to.join(path)))?;
        files::replace(self.notes, &serde_json::to_vec(&copied)?, Durability::Derived)
    }
}

fn copy_file(original: &Path, copy: &Path, time: SystemTime) -> io::Result<()> {
    // One that cannot be read, such as an editor's lock file, is of no use to a test either.
    let Ok(mut source) = File::open(original) else { return Ok(()) };
    links::remove(copy)?;
    fs::create_dir_all(copy.parent().unwrap_or(copy))?;
    let mut file = File::create_new(copy)?;
    io::copy(&mut source, &mut file)?;
    file.set_modified(time)?;
    file.set_permissions(source.metadata()?.permissions())
}

fn stamp(path: &Path) -> Stamp {
    path.symlink_metadata().ok().and_then(|file| Some((file.len(), file.modified().ok()?)))
}

/// Older than any source, and still a date that ZIP and FAT can store.
pub fn long_ago() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(20 * 365 * 24 * 3600)
}
