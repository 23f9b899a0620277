//! Watching and ending the processes that a test has started.

use std::process::{Child, Command};

pub use self::platform::*;

/// A helper program, such as a server, that ends with the test.
pub struct Background(pub Child);

impl Background {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|cause| panic!("cannot start {:?}: {cause}", command.get_program())))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
pub fn wait_until_dead(pid: u32) {
    super::eventually(&format!("process {pid} is dead"), || !alive(pid));
}

#[cfg(unix)]
mod platform {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

    fn look_at(which: ProcessesToUpdate) -> System {
        let mut system = System::new();
        system.refresh_processes_specifics(which, true, ProcessRefreshKind::nothing().without_tasks());
        system
    }

    fn about<T>(pid: u32, read: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
        let pid = Pid::from_u32(pid);
        look_at(ProcessesToUpdate::Some(&[pid])).process(pid).map(read)
    }

    pub fn alive(pid: u32) -> bool {
        about(pid, |process| !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead)).unwrap_or(false)
    }

    pub fn parent_of(pid: u32) -> u32 {
        about(pid, |process| process.parent()).flatten().expect("the process should be alive").as_u32()
    }

    /// The living processes below `root`, parents first.
    pub fn descendants(root: u32) -> Vec<u32> {
        let system = look_at(ProcessesToUpdate::All);
        let mut found = vec![Pid::from_u32(root)];
        let mut next = 0;
        while let Some(&parent) = found.get(next) {
            found.extend(system.processes().values().filter(|p| p.parent() == Some(parent)).map(|child| child.pid()));
            next += 1;
        }
        found[1..].iter().map(|pid| pid.as_u32()).filter(|pid| alive(*pid)).collect()
    }

    pub fn signal(pid: u32, signal: i32) {
        // SAFETY: the call takes plain integers.
        unsafe { libc::kill(pid as i32, signal) };
    }

    pub fn kill(pid: u32) {
        signal(pid, libc::SIGKILL);
    }

    /// Freezes them all first, so that none sees another die.
    pub fn kill_tree(root: u32) {
        let mut frozen = Vec::new();
        let mut found = vec![root];
        while !found.is_empty() {
            found.iter().for_each(|pid| signal(*pid, libc::SIGSTOP));
            frozen.append(&mut found);
            found = descendants(root).into_iter().filter(|pid| !frozen.contains(pid)).collect();
        }
        frozen.iter().rev().for_each(|pid| kill(*pid));
        frozen.into_iter().for_each(super::wait_until_dead);
    }
}

#[cfg(windows)]
mod platform {
    use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};

    use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
    use windows_sys::Win32::System::Threading::{
        OpenProcess, PROCESS_SYNCHRONIZE, PROCESS_TERMINATE, TerminateProcess, WaitForSingleObject,
    };

    fn open(pid: u32) -> Option<OwnedHandle> {
        // SAFETY: the call takes plain integers, and a handle that it returns is ours.
        unsafe {
            let handle = OpenProcess(PROCESS_SYNCHRONIZE | PROCESS_TERMINATE, 0, pid);
            (!handle.is_null()).then(|| OwnedHandle::from_raw_handle(handle))
        }
    }

    pub fn alive(pid: u32) -> bool {
        // SAFETY: the handle is open.
        open(pid).is_some_and(|process| unsafe { WaitForSingleObject(process.as_raw_handle(), 0) } == WAIT_TIMEOUT)
    }

    pub fn kill(pid: u32) {
        if let Some(process) = open(pid) {
            // SAFETY: the handle is open.
            unsafe { TerminateProcess(process.as_raw_handle(), 1) };
        }
    }
}
