//! Process trees on Windows: a Job Object that the child joins before it runs, and that dies with us.

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::Foundation::{HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CREATE_SUSPENDED, GetCurrentProcess,
    OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE, QueryFullProcessImageNameW,
    WaitForSingleObject,
};

const KILL_LIMIT_MS: u32 = 10_000;
const MAX_LISTED: usize = 1024;

#[link(name = "ntdll")]
unsafe extern "system" {
    // The standard library does not give out the handle of a child's first thread, which ResumeThread needs.
    fn NtResumeProcess(process: HANDLE) -> i32;
}

pub struct Tree {
    job: OwnedHandle,
    leader: u32,
}

#[repr(C)]
struct ProcessIdList {
    assigned: u32,
    listed: u32,
    ids: [usize; MAX_LISTED],
}

impl Tree {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        // SAFETY: null asks for an unnamed job with default rights.
        let job = owned(unsafe { CreateJobObjectW(null(), null()) })?;
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the pointer and the size describe `limits`.
        succeeded(unsafe { SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size) })?;

        let mut child = command.creation_flags(CREATE_SUSPENDED | CREATE_NO_WINDOW).spawn()?;
        // SAFETY: both handles are open.
        let started = succeeded(unsafe { AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle()) })
            .and_then(|()| succeeded((unsafe { NtResumeProcess(child.as_raw_handle()) } >= 0).into()));
        if let Err(cause) = started {
            let _ = child.kill();
            return Err(cause);
        }
        let leader = child.id();
        Ok((child, Self { job, leader }))
    }

    /// There is no console to send Ctrl-Break through.
    pub fn interrupt(&self) -> bool {
        false
    }

    pub fn is_busy(&self) -> bool {
        !self.members().is_empty()
    }

    pub fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.job.as_raw_handle(), 1) };
    }

    /// Ends all that is left in the job, and returns their names when they are gone.
    pub fn sweep(&self, _spared: &[&Self]) -> Vec<String> {
        let left: Vec<_> = self.members().into_iter().filter_map(|pid| Some((pid, open(pid).ok()?))).collect();
        let named = left.iter().filter(|(pid, _)| *pid != self.leader).filter_map(|(pid, process)| {
            // Windows gives every windowless console program a host process, which ends by itself.
            let name = name_of(process).filter(|name| !name.eq_ignore_ascii_case("conhost.exe"))?;
            Some(format!("{name} (pid {pid})"))
        });
        let names = named.collect();
        self.kill();
        for (_, process) in &left {
            // SAFETY: the handle is open.
            unsafe { WaitForSingleObject(process.as_raw_handle(), KILL_LIMIT_MS) };
        }
        names
    }

    fn members(&self) -> Vec<u32> {
        let mut list = ProcessIdList { assigned: 0, listed: 0, ids: [0; MAX_LISTED] };
        let (job, size) = (self.job.as_raw_handle(), size_of_val(&list) as u32);
        // SAFETY: the pointer and the size describe `list`, which stays empty if the call fails.
        unsafe {
            QueryInformationJobObject(job, JobObjectBasicProcessIdList, (&raw mut list).cast(), size, null_mut())
        };
        list.ids.iter().take(list.listed as usize).map(|pid| *pid as u32).collect()
    }
}

/// A job dies with the supervisor that holds it, so there are never strays.
pub fn end_strays(_owner: &str, _grace: Duration) -> Vec<String> {
    Vec::new()
}

/// A job keeps hold of orphans by itself.
pub fn adopt_orphans() {}

/// Starts a process that neither Ctrl-C nor, where the host allows it, the end of our own job reaches.
pub fn spawn_apart(command: &mut Command) -> io::Result<Child> {
    let flags = CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP;
    command.creation_flags(flags | CREATE_BREAKAWAY_FROM_JOB).spawn().or_else(|_| command.creation_flags(flags).spawn())
}

/// For a process from `spawn_apart`: whether it could not leave a job, and so dies when that job is ended.
pub fn is_in_hosts_job() -> bool {
    let mut is_in_job = 0;
    // SAFETY: null asks about any job, and the answer goes into `is_in_job`.
    unsafe { IsProcessInJob(GetCurrentProcess(), null_mut(), &mut is_in_job) };
    is_in_job != 0
}

/// Otherwise every child would inherit the protocol's pipes and keep them open.
pub fn keep_std_handles_private() {
    for handle in [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        // SAFETY: the call fails harmlessly for a handle that is not open.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}

pub fn describe_exit(status: ExitStatus) -> String {
    status.to_string().replace("code: ", "code ")
}

fn succeeded(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: callers pass a handle that they have just opened, or null.
    if handle.is_null() { Err(io::Error::last_os_error()) } else { Ok(unsafe { OwnedHandle::from_raw_handle(handle) }) }
}

fn open(pid: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call takes plain integers.
    owned(unsafe { OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE, 0, pid) })
}

fn name_of(process: &OwnedHandle) -> Option<String> {
    let mut path = [0u16; 1024];
    let mut length = path.len() as u32;
    // SAFETY: `length` is the size of `path`.
    succeeded(unsafe { QueryFullProcessImageNameW(process.as_raw_handle(), 0, path.as_mut_ptr(), &mut length) })
        .ok()?;
    let path = String::from_utf16_lossy(&path[..length as usize]);
    Some(Path::new(&path).file_name()?.to_string_lossy().into_owned())
}

pub fn is_in_foreground() -> bool {
    true
}
