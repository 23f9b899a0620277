//! The lock of one piece of equipment, or of the whole bench.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use crate::files::Lock;
use crate::state_folder::{self, FileKind, platform};

#[derive(Clone, Copy, PartialEq)]
pub enum LockMode {
    Exclusive,
    /// Of the whole bench, by a run that names its equipment.
    Shared,
}

pub struct EquipmentLock {
    name: String,
    access: LockMode,
    path: PathBuf,
    lock: Lock,
}

impl EquipmentLock {
    /// Nothing if it is in use.
    pub fn try_take(name: &str, access: LockMode) -> io::Result<Option<Self>> {
        state_folder::prepare()?;
        let path = FileKind::Lock.path(name);
        let file = match state_folder::open(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied && path.exists() => return Ok(None),
            file => file?,
        };
        let lock = if access == LockMode::Shared { Lock::try_shared_on(file) } else { Lock::try_exclusive_on(file) }?;
        Ok(lock.map(|lock| Self { name: name.to_owned(), access, path, lock }))
    }

    /// Whether its file was deleted, so that it keeps nobody out any more.
    pub fn is_lost(&self) -> bool {
        !platform::is_at(self.lock.file(), &self.path)
    }

    pub fn take_again(&mut self) {
        if let Ok(Some(again)) = Self::try_take(&self.name, self.access) {
            *self = again;
        }
    }
}

/// Who has the lock. One that cannot be read counts as taken.
pub fn user_of(name: &str) -> Option<String> {
    let path = FileKind::Lock.path(name);
    match File::open(&path).and_then(Lock::try_shared_on) {
        Ok(Some(_free)) => None,
        Ok(None) => Some(fs::read_to_string(FileKind::User.path(name)).unwrap_or("a run".into())),
        Err(cause) if state_folder::is_absent(&cause) => None,
        Err(cause) => Some(format!(
            "an unknown run: {} cannot be read ({cause}). Make it readable, or delete it while no HIL run is going",
            path.display()
        )),
    }
}

/// A second lock that has no file to delete. On Linux it is a name among the abstract sockets, which ends with us.
pub struct SecondLock {
    #[cfg(target_os = "linux")]
    _socket: Option<std::os::unix::net::UnixDatagram>,
}

impl SecondLock {
    /// Nothing if it is in use. Where it cannot be had for another reason, the lock file alone has to do.
    #[cfg(target_os = "linux")]
    pub fn try_take(name: &str) -> Option<Self> {
        use std::os::linux::net::SocketAddrExt;
        use std::os::unix::net::{SocketAddr, UnixDatagram};

        use sha2::{Digest, Sha256};

        let digest = hex::encode(Sha256::digest(FileKind::Lock.path(name).as_os_str().as_encoded_bytes()));
        let address = SocketAddr::from_abstract_name(format!("test-envs/{digest}"));
        match address.and_then(|address| UnixDatagram::bind_addr(&address)) {
            Err(cause) if cause.kind() == io::ErrorKind::AddrInUse => None,
            bound => Some(Self { _socket: bound.ok() }),
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn try_take(_name: &str) -> Option<Self> {
        Some(Self {})
    }
}
