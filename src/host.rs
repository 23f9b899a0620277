//! What this machine's environment decides: the station's name and the gates.

use std::env;
use std::path::PathBuf;

pub const HIL_GATE: &str = "PYTEST_HIL_ALLOW";
pub const MKDOCS_GATE: &str = "MKDOC_UPDATE";
pub const ACCEPT_CODE: &str = "TEST_ENVS_ACCEPT_CODE";
/// Names the folder that `lab init` wrote for this member.
pub const LAB_CREDENTIALS: &str = "TEST_ENVS_LAB_CREDENTIALS";

pub fn station_name() -> String {
    setting("TEST_NAME").unwrap_or_else(|| gethostname::gethostname().to_string_lossy().into_owned())
}

/// The account of this process. Hosts may hand over a reduced environment, so the system is asked first.
pub fn account() -> String {
    let named = || ["USERNAME", "USER", "LOGNAME"].into_iter().find_map(setting);
    account_of_the_system().or_else(named).unwrap_or("unknown".into())
}

#[cfg(unix)]
fn account_of_the_system() -> Option<String> {
    let (mut entry, mut strings) = (std::mem::MaybeUninit::uninit(), [0; 4096]);
    let mut found = std::ptr::null_mut();
    // SAFETY: `found` is null, or points to `entry`, whose strings lie in `strings`.
    unsafe {
        libc::getpwuid_r(libc::geteuid(), entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found);
        Some(std::ffi::CStr::from_ptr(found.as_ref()?.pw_name).to_string_lossy().into_owned())
    }
}

/// Windows sets USERNAME for every process that it starts.
#[cfg(windows)]
fn account_of_the_system() -> Option<String> {
    None
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum HilGate {
    Closed,
    /// Open for what a person has granted.
    Ask,
    Open,
}

pub fn hil_gate() -> HilGate {
    match setting(HIL_GATE) {
        Some(value) if value.eq_ignore_ascii_case("ask") => HilGate::Ask,
        _ if is_open(HIL_GATE) => HilGate::Open,
        _ => HilGate::Closed,
    }
}

/// Whether a station here may run the code that a caller sends.
pub fn accepts_code() -> bool {
    is_open(ACCEPT_CODE)
}

pub fn mkdocs_allowed() -> bool {
    is_open(MKDOCS_GATE)
}

/// Where equipment locks and marks live: one folder for all users, which survives a reboot.
pub fn state_dir() -> PathBuf {
    match setting("TEST_ENVS_STATE_DIR") {
        Some(folder) => std::path::absolute(&folder).unwrap_or_else(|_| folder.into()),
        None if cfg!(windows) => {
            PathBuf::from(setting("ProgramData").unwrap_or(r"C:\ProgramData".into())).join("test-envs")
        }
        None if cfg!(target_os = "macos") => "/Users/Shared/test-envs".into(),
        None => "/var/tmp/test-envs".into(),
    }
}

pub fn os() -> String {
    format!("{} {}", env::consts::OS, env::consts::ARCH)
}

/// A variable's value without surrounding spaces. An empty one counts as unset.
pub fn setting(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn is_open(gate: &str) -> bool {
    setting(gate).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
