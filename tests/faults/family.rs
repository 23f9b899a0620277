//! The processes below this test. It signals no others.

use std::fs;

use crate::common::*;

/// Those that end a process unless it catches them, without those that report a fault in its own code.
pub const CATCHABLE: &[i32] = &[
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGVTALRM,
    libc::SIGPROF,
    libc::SIGXCPU,
    libc::SIGIO,
    libc::SIGPWR,
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// A server or a command.
    Client,
    Supervisor,
    Watcher,
    Runner,
    /// Such as a `safe_state`.
    Other,
}

#[derive(Debug)]
pub struct Process {
    pub pid: u32,
    pub role: Role,
    /// Each client has a `TEST_NAME` of its own, which all below it inherit.
    pub client: String,
}

/// Ends what a failed round has left.
pub struct Family;

impl Drop for Family {
    fn drop(&mut self) {
        living().iter().for_each(|process| kill(process.pid));
    }
}

/// From now on a process whose parent dies becomes our child, and so stays in sight.
pub fn adopt_orphans() -> Family {
    // SAFETY: the calls take plain integers, and a pointer to a value that outlives the call.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1), 0);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        // Under `nohup` or `&` some are ignored, and children would inherit that.
        for signal in CATCHABLE {
            libc::signal(*signal, libc::SIG_DFL);
        }
    }
    Family
}

/// Returns whether no process is left. Only for when nobody waits for a child of ours.
pub fn reap() -> bool {
    loop {
        // SAFETY: a null status is allowed.
        match unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) } {
            0 => return false,
            -1 => return true,
            _ => {}
        }
    }
}

/// Parents first.
pub fn living() -> Vec<Process> {
    let mut found = Vec::new();
    add_children(std::process::id(), Role::Other, &mut found);
    found
}

fn add_children(parent: u32, parents_role: Role, found: &mut Vec<Process>) {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    for pid in children.split_whitespace().map(|pid| pid.parse().unwrap()) {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
        if read("stat").rsplit_once(") ").is_none_or(|(_, state)| state.starts_with(['Z', 'X'])) {
            continue;
        }
        let command = read("cmdline");
        let is_ours = fs::read_link(format!("/proc/{pid}/exe")).ok() == binary().canonicalize().ok();
        let is_watcher = command.contains("\0--watch");
        let role = match (is_ours, command.contains("\0supervise"), parents_role) {
            // Until its `exec`, a child looks like its parent.
            (true, true, Role::Supervisor) | (true, false, Role::Client) => Role::Other,
            (true, true, Role::Watcher) if is_watcher => Role::Other,
            (true, true, _) if is_watcher => Role::Watcher,
            (true, true, _) => Role::Supervisor,
            (true, false, _) => Role::Client,
            _ if command.contains("\0test.sh") || command.contains("python") => Role::Runner,
            _ => Role::Other,
        };
        let client = read("environ").split('\0').find_map(|pair| pair.strip_prefix("TEST_NAME=")).map(str::to_owned);
        found.push(Process { pid, role, client: client.unwrap_or_default() });
        add_children(pid, role, found);
    }
}
