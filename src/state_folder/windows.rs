//! The state folder on Windows: rights for every account, names that are no devices, and locks that cannot be deleted.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1, SE_FILE_OBJECT, SetNamedSecurityInfoW,
};
use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, GetSecurityDescriptorDacl};
use windows_sys::core::{PCWSTR, w};

/// "Modify" for authenticated users, on the folder and all in it. What the folder inherits stays.
const RIGHTS: PCWSTR = w!("D:(A;OICI;0x1301bf;;;AU)");
/// Reading and writing, but not deleting.
const SHARE_MODE: u32 = 1 | 2;

pub fn create_shared_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let name: Vec<u16> = folder.as_os_str().encode_wide().chain([0]).collect();
    let (mut descriptor, mut list, mut is_present, mut is_default) = (null_mut(), null_mut(), 0, 0);
    // SAFETY: both strings end in a zero, and `list` points into `descriptor`, which is freed last.
    unsafe {
        if ConvertStringSecurityDescriptorToSecurityDescriptorW(RIGHTS, SDDL_REVISION_1, &mut descriptor, null_mut())
            == 0
        {
            return Err(io::Error::last_os_error());
        }
        if GetSecurityDescriptorDacl(descriptor, &mut is_present, &mut list, &mut is_default) != 0 {
            // A disk without access rights refuses, and needs none.
            let what = DACL_SECURITY_INFORMATION;
            SetNamedSecurityInfoW(name.as_ptr(), SE_FILE_OBJECT, what, null_mut(), null_mut(), list, null_mut());
        }
        LocalFree(descriptor);
    }
    Ok(())
}

/// A file inherits the folder's rights.
pub fn share(_file: &File) {}

pub fn open_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.share_mode(SHARE_MODE);
    options
}

/// The `\\?\` form, below which `com3.lock` is a file. Before Windows 11 it would otherwise be the serial port.
pub fn literal(folder: PathBuf) -> PathBuf {
    fs::canonicalize(&folder).unwrap_or(folder)
}

/// Nobody can delete or replace a file from `open_options`.
pub fn is_at(_file: &File, _path: &Path) -> bool {
    true
}

pub fn is_ours(_path: &Path) -> bool {
    true
}
