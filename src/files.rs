//! Whole-file reads and writes, and file locks.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

const BLOCKED_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// For what can be made again, such as reports.
    Derived,
    /// On the disk before the call returns.
    Synced,
}

/// Whether Windows takes a file of this name, such as `aux` or `com3.json`, for a device.
pub fn is_device_name(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end().to_ascii_uppercase();
    matches!(stem.as_bytes(), [b'C', b'O', b'M', b'0'..=b'9'] | [b'L', b'P', b'T', b'0'..=b'9'])
        || ["CON", "PRN", "AUX", "NUL"].contains(&&*stem)
}

/// The name for a target's file or folder on this system. No target's own name starts with `_`.
pub fn storable(name: &str) -> String {
    if cfg!(windows) && is_device_name(name) { format!("_{name}") } else { name.to_owned() }
}

/// The same below `folder`, unless the plain name is there already: Windows 11 allows most of them.
pub fn storable_in(folder: &Path, name: &str) -> PathBuf {
    let storable = storable(name);
    // Listed, since asking for the file itself could open the device.
    let is_there = || fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| entry.file_name() == name);
    folder.join(if storable != name && is_there() { name } else { &storable })
}

/// Readers see the old file or the whole new one, never a part.
pub fn replace_with(
    path: &Path,
    durability: Durability,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    replace_file(path, durability, |file| {
        let mut writer = BufWriter::with_capacity(1 << 16, file);
        fill(&mut writer)?;
        writer.flush()
    })
}

/// Like `replace_with`, for a caller that needs the new file itself.
pub fn replace_file(
    path: &Path,
    durability: Durability,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let prefix = draft_prefix(path);
    let mut temporary =
        tempfile::Builder::new().prefix(&prefix).suffix(".tmp").make_in(folder, |path| File::create_new(path))?;
    fill(temporary.as_file_mut())?;
    if durability == Durability::Synced {
        temporary.as_file().sync_all()?;
    }
    let draft = temporary.into_temp_path();
    when_unblocked(|| fs::rename(&draft, path))?;
    if durability == Durability::Synced {
        sync_folder(folder)?;
    }
    Ok(())
}

/// Renames or removes a file. On Windows that fails while antivirus or a viewer has it open, so this waits for them.
pub fn when_unblocked<T>(mut change: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    // Access denied, sharing violation and lock violation.
    let is_blocked = |cause: &io::Error| cfg!(windows) && matches!(cause.raw_os_error(), Some(5 | 32 | 33));
    let deadline = Instant::now() + BLOCKED_LIMIT;
    loop {
        match change() {
            Err(cause) if is_blocked(&cause) && Instant::now() < deadline => thread::sleep(Duration::from_millis(20)),
            done => return done,
        }
    }
}

/// Removes what a killed writer of `path` left half-written.
pub fn remove_drafts(path: &Path) {
    let prefix = draft_prefix(path);
    let neighbours = path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
    let drafts = neighbours.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
    drafts.for_each(|draft| drop(fs::remove_file(draft.path())));
}

fn draft_prefix(path: &Path) -> String {
    // Cut, so that the draft of a file with a very long name can exist too.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!(".{}.", &name[..name.floor_char_boundary(64)])
}

pub fn replace(path: &Path, content: &[u8], durability: Durability) -> io::Result<()> {
    replace_with(path, durability, |file| file.write_all(content))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    replace_with(path, Durability::Synced, |file| {
        serde_json::to_writer_pretty(&mut *file, value)?;
        file.write_all(b"\n")
    })
}

/// Without a BOM.
pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&fs::read(path)?).0.into_owned())
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_str(&read_text(path)?)?)
}

pub fn sha256(path: &Path) -> io::Result<String> {
    let mut digest = Sha256::new();
    each_block(path, |block| {
        digest.update(block);
        Ok(())
    })?;
    Ok(hex::encode(digest.finalize()))
}

/// The last block is empty.
pub fn each_block(path: &Path, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    loop {
        let block = file.fill_buf()?;
        take(block)?;
        match block.len() {
            0 => return Ok(()),
            size => file.consume(size),
        }
    }
}

/// Makes a new name in `folder` survive a power cut. NTFS journals names by itself.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// A folder that git passes over, whatever the project's own ignore rules say.
pub fn create_ignored_folder(folder: &Path) -> io::Result<()> {
    let rule = folder.join(".gitignore");
    if !rule.exists() {
        fs::create_dir_all(folder)?;
        fs::write(rule, "*\n")?;
    }
    Ok(())
}

/// A lock that the system releases when this is dropped or the process dies, so none is ever stale.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    pub fn wait(path: &Path) -> io::Result<Self> {
        Self::wait_on(Self::open(path)?)
    }

    pub fn wait_on(file: File) -> io::Result<Self> {
        file.lock()?;
        Ok(Self(file))
    }

    pub fn try_exclusive(path: &Path) -> io::Result<Option<Self>> {
        Self::try_exclusive_on(Self::open(path)?)
    }

    pub fn try_exclusive_on(file: File) -> io::Result<Option<Self>> {
        Self::taken(file.try_lock(), file)
    }

    pub fn try_shared_on(file: File) -> io::Result<Option<Self>> {
        Self::taken(file.try_lock_shared(), file)
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    /// Whether someone holds `path` exclusively. Creates nothing.
    pub fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| matches!(Self::try_shared_on(file), Ok(None)))
    }

    fn open(path: &Path) -> io::Result<File> {
        // Reading is enough to lock, so a lock file that another user made works too.
        File::open(path).or_else(|_| OpenOptions::new().write(true).create(true).truncate(false).open(path))
    }

    fn taken(attempt: Result<(), TryLockError>, file: File) -> io::Result<Option<Self>> {
        match attempt {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing alone is not enough while a child that another thread just forked shares the file.
        let _ = self.0.unlock();
    }
}
