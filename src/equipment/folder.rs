//! The state folder, which every account of the machine shares: one file for each name and kind.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::platform;
use crate::files::{self, Durability};
use crate::host;
use crate::refusal::{AtPath, Result};

#[derive(Clone, Copy)]
pub enum FileKind {
    Lock,
    /// Names who has the lock.
    User,
    Ticket,
    Hold,
    Mark,
}

impl FileKind {
    fn extension(self) -> &'static str {
        match self {
            Self::Lock => "lock",
            Self::User => "user",
            Self::Ticket => "ticket",
            Self::Hold => "hold",
            Self::Mark => "unsafe",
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
        let path = self.path(name);
        let fill = |file: &mut File| {
            platform::share(file);
            file.write_all(content)
        };
        files::replace_file(&path, durability, fill).at(&path)
    }

    pub fn remove(self, name: &str) -> Result<()> {
        let path = self.path(name);
        match files::when_unblocked(|| fs::remove_file(&path)) {
            Err(cause) if !is_absent(&cause) => Err(cause).at(&path),
            _ => Ok(()),
        }
    }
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

/// Gives the files that an earlier release made for this account the rights of new ones.
pub fn share_older_files() {
    for kind in [FileKind::Lock, FileKind::User, FileKind::Hold, FileKind::Mark] {
        let open = |name: &String| platform::open_options().read(true).open(kind.path(name));
        kind.names().iter().flatten().flat_map(open).for_each(|file| platform::share(&file));
    }
}
