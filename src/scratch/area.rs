//! Where each project's scratch space lies, and when it is cleared away.

use std::fs::{self, File, OpenOptions};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io, thread};

use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::files::{self, Lock};
use crate::host;
use crate::refusal::{Refusal, Result};

const SETTING: &str = "TEST_ENVS_SCRATCH_DIR";
/// Holds the project's path. Its time is that of the last use.
const PROJECT: &str = "project";
const OBJECTS: &str = "git";
const DAY: Duration = Duration::from_secs(24 * 3600);
const KEEP_UNUSED: Duration = DAY.saturating_mul(14);
const MAX_PROJECTS: usize = 8;
const MAX_OBJECT_BYTES: u64 = 500 << 20;
const MAX_OBJECT_FILES: usize = 5000;

pub struct Area {
    pub folder: PathBuf,
    _in_use: Lock,
}

/// Outside the project, since git, pytest and build tools all look for their settings in the folders above them.
pub fn base() -> PathBuf {
    let cache = || match cfg!(windows) {
        true => host::setting("LOCALAPPDATA").map(PathBuf::from),
        false => host::setting("XDG_CACHE_HOME").map(PathBuf::from),
    };
    let default = || {
        let cache = cache().or_else(|| Some(env::home_dir()?.join(".cache"))).unwrap_or_else(env::temp_dir);
        cache.join("test-envs").join("scratch")
    };
    let folder = host::setting(SETTING).map_or_else(default, PathBuf::from);
    std::path::absolute(&folder).unwrap_or(folder)
}

fn folder_of(base: &Path, root: &Path) -> PathBuf {
    base.join(hex::encode(&Sha256::digest(root.as_os_str().as_encoded_bytes())[..6]))
}

impl Area {
    pub fn enter(base: &Path, root: &Path) -> Result<Self> {
        Self::try_to_enter(base, root).map_err(|cause| {
            let refusal = Refusal::storage(base, cause);
            refusal.code.because(format!("{refusal} {SETTING} can name another folder for scratch checkouts."))
        })
    }

    fn try_to_enter(base: &Path, root: &Path) -> io::Result<Self> {
        files::create_ignored_folder(base)?;
        let folder = folder_of(&dunce::canonicalize(base)?, root);
        let lock = folder.with_extension("lock");
        let in_use = loop {
            let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).open(&lock)?;
            match Lock::try_shared_on(file)? {
                // Whoever removes an area removes its lock too.
                Some(in_use) if lock.exists() => break in_use,
                _ => thread::sleep(Duration::from_millis(20)),
            }
        };
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&folder)?;
        files::replace(&folder.join(PROJECT), root.to_string_lossy().as_bytes(), files::Durability::Derived)?;
        Ok(Self { folder, _in_use: in_use })
    }

    pub fn objects_dir(&self) -> PathBuf {
        self.folder.join(OBJECTS)
    }
}

/// Leaves alone what is in use. Everything here can be made again.
pub fn tidy(base: &Path, root: &Path) {
    let own = folder_of(base, root);
    if is_too_large(&own.join(OBJECTS))
        && let Some(_unused) = lock_if_unused(&own)
    {
        let _ = fs::remove_dir_all(own.join(OBJECTS));
    }
    let folders = fs::read_dir(base).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut others: Vec<_> = folders.filter(|folder| *folder != own).filter_map(last_use).collect();
    others.sort();
    for (rank, (unused, has_project, folder)) in others.into_iter().enumerate() {
        let is_surplus = rank + 1 >= MAX_PROJECTS && unused > DAY;
        if (!has_project || is_surplus || unused > KEEP_UNUSED)
            && let Some(_unused) = lock_if_unused(&folder)
            && fs::remove_dir_all(&folder).is_ok()
        {
            let _ = fs::remove_file(folder.with_extension("lock"));
        }
    }
}

/// How long ago it was used, and whether its project is still there. Nothing for a folder that is not an area.
fn last_use(folder: PathBuf) -> Option<(Duration, bool, PathBuf)> {
    let root = PathBuf::from(fs::read_to_string(folder.join(PROJECT)).ok()?);
    let unused = folder.join(PROJECT).metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
    (folder_of(folder.parent()?, &root) == folder).then(|| (unused, root.exists(), folder))
}

fn lock_if_unused(folder: &Path) -> Option<Lock> {
    Lock::try_exclusive_on(File::open(folder.with_extension("lock")).ok()?).ok()?
}

fn is_too_large(objects: &Path) -> bool {
    let files = WalkDir::new(objects).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    let sizes: Vec<_> = files.map(|file| file.len()).collect();
    sizes.len() > MAX_OBJECT_FILES || sizes.iter().sum::<u64>() > MAX_OBJECT_BYTES
}
