//! Process trees on Unix: a process group, an owner mark in the environment and, on Linux, a subreaper.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::OWNER_VARIABLE;

/// A process that is stuck in a driver cannot be killed; the run goes on without it after this long.
const KILL_LIMIT: Duration = Duration::from_secs(10);

pub struct Tree {
    leader: libc::pid_t,
    owner: Option<OsString>,
}

impl Tree {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let child = command.process_group(0).spawn()?;
        let owner = command.get_envs().find(|(name, _)| *name == OWNER_VARIABLE).and_then(|(_, value)| value);
        let tree = Self { leader: child.id().cast_signed(), owner: owner.map(owner_mark) };
        Ok((child, tree))
    }

    /// Sends what Ctrl-C would. False where the platform has no such request.
    pub fn interrupt(&self) -> bool {
        // bubblewrap would die of it, and take the sandbox down before any teardown.
        let members = self.members().into_iter().filter(|(_, name)| name != "bwrap");
        members.for_each(|(pid, _)| signal(pid.cast_signed(), libc::SIGINT));
        true
    }

    /// Whether anything in it still runs, such as the runner that a wrapper script started.
    pub fn is_busy(&self) -> bool {
        !self.members().is_empty()
    }

    fn members(&self) -> BTreeMap<u32, String> {
        // The leader is left to the thread that waits for it.
        let is_waited_for = |process: &Process| {
            process.pid().as_u32() == self.leader.cast_unsigned() && process.status() == ProcessStatus::Zombie
        };
        living(&|_, process| self.has_in_group(process) && !is_waited_for(process))
    }

    fn has_in_group(&self, process: &Process) -> bool {
        // SAFETY: getpgid only reads.
        unsafe { libc::getpgid(process.pid().as_u32().cast_signed()) == self.leader }
    }

    pub fn kill(&self) {
        signal(-self.leader, libc::SIGKILL);
    }

    /// For a supervisor, once the leader has been waited for: ends all that is left, but for the `spared` trees,
    /// and returns their names when they are gone.
    pub fn sweep(&self, spared: &[&Self]) -> Vec<String> {
        if cfg!(target_os = "linux") && !has_children() {
            return Vec::new();
        }
        let us = Pid::from_u32(std::process::id());
        let is_spared = |pid: Pid| spared.iter().any(|tree| tree.leader.cast_unsigned() == pid.as_u32());
        kill_until_gone(|system, process| {
            let ancestry =
                || std::iter::successors(Some(process.pid()), |pid| system.process(*pid)?.parent()).take(4096);

            let marked = self.owner.as_ref().is_some_and(|mark| process.environ().contains(mark));
            (self.has_in_group(process) || marked || ancestry().any(|pid| pid == us)) && !ancestry().any(is_spared)
        })
    }
}

/// Ends what a dead supervisor left behind, once it has had `grace` to tear down by itself.
pub fn end_strays(owner: &str, grace: Duration) -> Vec<String> {
    let mark = owner_mark(owner.as_ref());
    let is_stray = |_: &System, process: &Process| process.environ().contains(&mark);
    let deadline = Instant::now() + grace;
    while !living(&is_stray).is_empty() && Instant::now() < deadline {
        sleep(Duration::from_millis(50));
    }
    kill_until_gone(is_stray)
}

/// Makes this process the parent of every descendant whose own parent dies, so that no daemon slips away.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    // SAFETY: this option takes plain integers.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    }
}

/// Starts a process that neither the terminal's Ctrl-C nor a kill of our process group reaches.
pub fn spawn_apart(command: &mut Command) -> io::Result<Child> {
    // SAFETY: setsid is async-signal-safe.
    unsafe { command.pre_exec(|| if libc::setsid() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }) }.spawn()
}

/// Only Windows has jobs.
pub fn is_in_hosts_job() -> bool {
    false
}

/// Children get only the descriptors that they are given, so there is nothing to do here.
pub fn keep_std_handles_private() {}

pub fn describe_exit(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exit code {code}"),
        None if status.signal().is_some() => status.to_string().replace("signal: ", "signal "),
        None => status.to_string(),
    }
}

fn owner_mark(owner: &std::ffi::OsStr) -> OsString {
    format!("{OWNER_VARIABLE}={}", owner.display()).into()
}

fn signal(pid: libc::pid_t, signal: libc::c_int) {
    // SAFETY: kill takes plain integers, and a process that is gone is no error here.
    unsafe { libc::kill(pid, signal) };
}

fn has_children() -> bool {
    // SAFETY: a zeroed siginfo_t is valid, and WNOWAIT leaves each child to whoever waits for it.
    unsafe { libc::waitid(libc::P_ALL, 0, &mut std::mem::zeroed(), libc::WEXITED | libc::WNOHANG | libc::WNOWAIT) == 0 }
}

fn living(wanted: &impl Fn(&System, &Process) -> bool) -> BTreeMap<u32, String> {
    let mut system = System::new();
    let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let others = system.processes().values().filter(|process| process.pid().as_u32() != std::process::id());
    let mut found = BTreeMap::new();
    for process in others.filter(|process| wanted(&system, process)) {
        let pid = process.pid().as_u32();
        if process.status() == ProcessStatus::Zombie {
            // SAFETY: a null status pointer is allowed. This reaps an adopted orphan and fails for any other process.
            unsafe { libc::waitpid(pid.cast_signed(), std::ptr::null_mut(), libc::WNOHANG) };
        } else {
            found.insert(pid, process.name().to_string_lossy().into_owned());
        }
    }
    found
}

fn kill_until_gone(wanted: impl Fn(&System, &Process) -> bool) -> Vec<String> {
    let (mut killed, deadline) = (BTreeMap::new(), Instant::now() + KILL_LIMIT);
    loop {
        let found = living(&wanted);
        if found.is_empty() || Instant::now() > deadline {
            let fate = |pid| if found.contains_key(&pid) { ", which would not die" } else { "" };
            return killed.into_iter().map(|(pid, name)| format!("{name} (pid {pid}{})", fate(pid))).collect();
        }
        for pid in found.keys() {
            signal(pid.cast_signed(), libc::SIGKILL);
        }
        killed.extend(found);
        sleep(Duration::from_millis(2));
    }
}

/// A job in the background would be suspended for reading its terminal.
pub fn is_in_foreground() -> bool {
    // SAFETY: neither call takes a pointer.
    let (foreground, own) = unsafe { (libc::tcgetpgrp(libc::STDIN_FILENO), libc::getpgrp()) };
    foreground == own || foreground < 0
}
