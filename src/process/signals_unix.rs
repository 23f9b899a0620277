//! Turns every signal that would end this process, and can be caught, into a request to end.

use std::sync::atomic::{AtomicBool, Ordering};

use libc::{
    SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGPROF, SIGQUIT, SIGSEGV, SIGSYS, SIGTERM, SIGTRAP,
    SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU, SIGXFSZ, c_int,
};

const REQUESTS: [c_int; 14] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGXFSZ, SIGABRT, SIGSYS,
    SIGTRAP,
];
/// Requests too, but only when another process sent them. Linux alone tells that reliably.
const FAULTS: [c_int; 4] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE];

static IS_ASKED: AtomicBool = AtomicBool::new(false);

pub fn catch_requests_to_end() {
    let signals = REQUESTS.into_iter();
    #[cfg(target_os = "linux")]
    let signals = signals
        .chain(FAULTS)
        .chain([libc::SIGIO, libc::SIGPWR, libc::SIGSTKFLT])
        .chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    // SAFETY: a zeroed sigaction is valid, and `note` does only what a signal handler may.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = note as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        // Handlers that interrupted each other would overflow the small signal stack.
        libc::sigfillset(&mut action.sa_mask);
        for signal in signals {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

pub fn is_asked_to_end() -> bool {
    IS_ASKED.load(Ordering::Relaxed)
}

/// A shutdown sends SIGTERM and then waits, so there is nothing to do here.
pub fn delay_shutdown() {}

extern "C" fn note(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`, and `signal` is async-signal-safe.
    unsafe {
        if FAULTS.contains(&signal) && (*info).si_code > 0 {
            // A real fault: the instruction runs again, and ends the process.
            libc::signal(signal, libc::SIG_DFL);
        }
    }
    IS_ASKED.store(true, Ordering::Relaxed);
}
