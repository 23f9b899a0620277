//! The state folder, which every account of the machine shares: one file for each name and kind.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
pub mod platform;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::files::{self, Durability};
use crate::host;
use crate::refusal::{AtPath, Result};

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub enum FileKind {
    Lock,
    /// Names who has the lock.
    User,
    Ticket,
    Hold,
    Mark,
    /// Named after a project, as is its lock.
    Grants,
    GrantsLock,
}

impl FileKind {
    fn extension(self) -> &'static str {
        match self {
            Self::Lock => "lock",
            Self::User => "user",
            Self::Ticket => "ticket",
            Self::Hold => "hold",
            Self::Mark => "unsafe",
            Self::Grants => "grants",
            Self::GrantsLock => "granting",
        }
    }

    pub fn path(self, name: &str) -> PathBuf {
        platform::literal(host::state_dir()).join(format!("{}.{}", name.to_lowercase(), self.extension()))
    }

    /// The names that have such a file, from every project.
    pub fn names(self) -> io::Result<Vec<String>> {
        let entries = match fs::read_dir(host::state_dir()) {
            Err(cause) if is_absent(&cause) => return Ok(Vec::new()),
            entries => entries?.collect::<io::Result<Vec<_>>>()?,
        };
        let suffix = format!(".{}", self.extension());
        let name = |entry: &fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(&suffix)?.to_owned());
        Ok(entries.iter().filter_map(name).collect())
    }

    pub fn write(self, name: &str, content: &[u8], durability: Durability) -> Result<()> {
        prepare().at(&host::state_dir())?;
        write(&self.path(name), content, durability)
    }

    pub fn remove(self, name: &str) -> Result<()> {
        let path = self.path(name);
        match files::when_unblocked(|| fs::remove_file(&path)) {
            Err(cause) if !is_absent(&cause) => Err(cause).at(&path),
            _ => Ok(()),
        }
    }
}

/// So that every account can read it. Its folder has to be prepared.
pub fn write(path: &Path, content: &[u8], durability: Durability) -> Result<()> {
    let fill = |file: &mut File| {
        platform::share(file);
        file.write_all(content)
    };
    files::replace_file(path, durability, fill).at(path)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    let mut content = Vec::new();
    platform::open_options().read(true).open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut content)?;
    Ok(serde_json::from_slice(&content)?)
}

/// Stands for a project's canonical path in the names of files.
pub fn name_of_project(path: &Path) -> String {
    // `--registry` may spell the last part in another letter case.
    let last = path.file_name().unwrap_or_default();
    let path = path.with_file_name(if cfg!(target_os = "linux") { last.into() } else { last.to_ascii_lowercase() });
    hex::encode(&Sha256::digest(path.as_os_str().as_encoded_bytes())[..10])
}

/// Any other error leaves open whether the file is there.
pub fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Opens a file to lock it, and creates it if need be.
pub fn open(path: &Path) -> io::Result<File> {
    // Reading is enough to lock, so a file that another account made works too.
    let file = match platform::open_options().read(true).open(path) {
        Err(cause) if is_absent(&cause) => platform::open_options().write(true).create(true).open(path),
        opened => opened,
    };
    file.inspect(platform::share)
}

pub fn prepare() -> io::Result<()> {
    let folder = host::state_dir();
    if folder.is_dir() { Ok(()) } else { platform::create_shared_folder(&folder) }
}

pub fn prepare_subfolder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() { Ok(()) } else { prepare().and_then(|()| platform::create_shared_folder(folder)) }
}

/// Gives the files that an earlier release made for this account the rights of new ones.
pub fn share_older_files() {
    for kind in [FileKind::Lock, FileKind::User, FileKind::Hold, FileKind::Mark] {
        let open = |name: &String| platform::open_options().read(true).open(kind.path(name));
        kind.names().iter().flatten().flat_map(open).for_each(|file| platform::share(&file));
    }
}
