//! The ELF files that runs tested, each kept once: `firmware/SHA256/firmware.elf`.
//!
//! Beside it is an empty file for each run that needs it, so that no result has to be read to know.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::Store;
use crate::files::{self, Durability, Lock};
use crate::record::ExecutionId;

const ELF: &str = "firmware.elf";

fn folder(store: &Store) -> PathBuf {
    store.dir().join("firmware")
}

pub fn path(store: &Store, sha256: &str) -> PathBuf {
    folder(store).join(sha256).join(ELF)
}

/// So that a copy is never removed just as another run takes it up.
fn lock(store: &Store) -> io::Result<Lock> {
    files::create_ignored_folder(&folder(store))?;
    Lock::wait(&folder(store).join("lock"))
}

pub fn keep(store: &Store, run: &ExecutionId, source: &Path, sha256: &str) -> io::Result<()> {
    let (_lock, copy) = (lock(store)?, path(store, sha256));
    fs::create_dir_all(folder(store).join(sha256))?;
    File::create(copy.with_file_name(run.as_str()))?;
    if copy.is_file() {
        return Ok(());
    }
    files::replace_file(&copy, Durability::Derived, |file| io::copy(&mut File::open(source)?, file).map(drop))?;
    if files::sha256(&copy)? != sha256 {
        fs::remove_file(&copy)?;
        return Err(io::Error::other("it changed while it was copied"));
    }
    Ok(())
}

/// Removes the copies that no stored or live run needs, apart from those in `going`. Returns their size.
pub fn prune(store: &Store, going: &HashSet<&ExecutionId>, dry_run: bool) -> io::Result<u64> {
    if !folder(store).is_dir() {
        return Ok(0);
    }
    // In this order, because a run leaves the live folder only once it is stored.
    let exists = |run: &ExecutionId| store.live_dir().join(run.as_str()).exists() || store.target_of(run).is_some();
    let (_lock, mut bytes) = (lock(store)?, 0);
    for kept in fs::read_dir(folder(store))?.flatten().filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir())) {
        let names = fs::read_dir(kept.path())?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let (gone, staying): (Vec<_>, Vec<_>) = names
            .filter(|name| name != ELF)
            .filter_map(|name| ExecutionId::try_from(name).ok())
            .partition(|run| going.contains(run) || !exists(run));
        if staying.is_empty() {
            bytes += kept.path().join(ELF).metadata().map_or(0, |file| file.len());
        }
        match (dry_run, staying.is_empty()) {
            (true, _) => {}
            (false, true) => fs::remove_dir_all(kept.path())?,
            (false, false) => gone.iter().try_for_each(|run| fs::remove_file(kept.path().join(run.as_str())))?,
        }
    }
    Ok(bytes)
}
