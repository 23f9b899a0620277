//! Turns console events, a logoff and a shutdown into a request to end, and makes Windows wait for that end.

use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use windows_sys::Win32::Foundation::{HWND, LPARAM, LRESULT, WPARAM};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::Shutdown::ShutdownBlockReasonCreate;
use windows_sys::Win32::System::Threading::SetProcessShutdownParameters;
use windows_sys::Win32::UI::WindowsAndMessaging::{
    CreateWindowExW, DefWindowProcW, DispatchMessageW, GetMessageW, MSG, RegisterClassW, WM_CLOSE, WM_ENDSESSION,
    WM_QUERYENDSESSION, WNDCLASSW,
};
use windows_sys::core::{BOOL, w};

/// The highest level for applications: we are told before the tests' processes are ended.
const TOLD_FIRST: u32 = 0x3FF;

static IS_ASKED: AtomicBool = AtomicBool::new(false);

pub fn catch_requests_to_end() {
    // SAFETY: the handler is a function, and so stays valid.
    unsafe { SetConsoleCtrlHandler(Some(on_console_event), 1) };
}

pub fn is_asked_to_end() -> bool {
    IS_ASKED.load(Ordering::Relaxed)
}

/// A desktop program learns of a logoff or a shutdown only through a window, so this opens a hidden one.
pub fn delay_shutdown() {
    thread::spawn(|| {
        let name = w!("test-envs");
        let class = WNDCLASSW { lpfnWndProc: Some(on_message), lpszClassName: name, ..WNDCLASSW::default() };
        // SAFETY: the strings are static, null is allowed for each handle, and only this thread uses the window.
        unsafe {
            SetProcessShutdownParameters(TOLD_FIRST, 0);
            RegisterClassW(&class);
            let window = CreateWindowExW(0, name, name, 0, 0, 0, 0, 0, null_mut(), null_mut(), null_mut(), null());
            // Without a reason, Windows ends a hidden program after five seconds.
            ShutdownBlockReasonCreate(window, w!("Making the test equipment safe"));
            let mut message = MSG::default();
            while GetMessageW(&mut message, null_mut(), 0, 0) > 0 {
                DispatchMessageW(&message);
            }
        }
    });
}

extern "system" fn on_console_event(_event: u32) -> BOOL {
    ask_and_wait()
}

extern "system" fn on_message(window: HWND, message: u32, word: WPARAM, long: LPARAM) -> LRESULT {
    // At the first question already: once the session is ending, `safe_state` may no longer start.
    if matches!(message, WM_QUERYENDSESSION | WM_CLOSE) || (message == WM_ENDSESSION && word != 0) {
        ask_and_wait()
    }
    // SAFETY: these are the arguments that Windows passed.
    unsafe { DefWindowProcW(window, message, word, long) }
}

/// Windows ends the process as soon as a handler returns. So none returns, and the main thread ends the process.
fn ask_and_wait() -> ! {
    IS_ASKED.store(true, Ordering::Relaxed);
    loop {
        thread::park();
    }
}
