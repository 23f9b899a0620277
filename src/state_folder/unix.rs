//! The state folder on Unix: modes that ignore the umask, and files that outlast the cleaning of `/var/tmp`.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const READABLE: u32 = 0o644;
/// systemd-tmpfiles leaves a file with this bit alone.
const STICKY: u32 = 0o1000;

pub fn create_shared_folder(folder: &Path) -> io::Result<()> {
    let new: Vec<_> = folder.ancestors().take_while(|path| !path.exists()).collect();
    fs::create_dir_all(folder)?;
    let mode = |path: &Path| Permissions::from_mode(if path == folder { 0o777 } else { 0o755 });
    new.into_iter().try_for_each(|path| fs::set_permissions(path, mode(path)))
}

/// Does nothing to another account's file.
pub fn share(file: &File) {
    let set = |mode| file.set_permissions(Permissions::from_mode(mode));
    if file.metadata().is_ok_and(|file| file.is_file() && file.mode() & (READABLE | STICKY) != READABLE | STICKY) {
        // macOS lets only root set the bit.
        let _ = set(READABLE | STICKY).or_else(|_| set(READABLE));
    }
}

/// Every account can write to the folder, so a link in it is not followed.
pub fn open_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

pub fn literal(folder: PathBuf) -> PathBuf {
    folder
}

/// Whether `path` still names this open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    let identity = |file: fs::Metadata| (file.dev(), file.ino());
    file.metadata().is_ok_and(|open| path.metadata().is_ok_and(|named| identity(named) == identity(open)))
}

pub fn is_ours(path: &Path) -> bool {
    // SAFETY: geteuid only reads.
    let us = unsafe { libc::geteuid() };
    path.metadata().is_ok_and(|metadata| [us, 0].contains(&metadata.uid()))
}
