//! What the integration tests share: a throwaway project, an MCP host, and ways to watch processes.
//!
//! ```ignore
//! let project = Project::new();
//! project.tests("def test_it(): assert 1 + 1 == 2");
//! let run = project.serve().run("CT-1");
//! assert_eq!(verdict(&run), ("PASS", "passed"));
//! ```

#![allow(dead_code, unused_imports, reason = "each test binary uses a part")]

mod host;
mod processes;
mod project;

use std::net::{TcpListener, UdpSocket};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, thread};

pub use serde_json::{Value, json};

pub use self::host::{Host, Refused};
pub use self::processes::*;
pub use self::project::{Output, Project};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// The binary that cargo built, or the one that `TEST_ENVS_TEST_BINARY` names.
pub fn binary() -> PathBuf {
    let named = env::var_os("TEST_ENVS_TEST_BINARY");
    std::path::absolute(named.unwrap_or_else(|| env!("CARGO_BIN_EXE_test-envs").into())).unwrap()
}

/// A path in this repository.
pub fn repository(path: &str) -> PathBuf {
    std::path::absolute(env!("CARGO_MANIFEST_DIR")).unwrap().join(path)
}

/// An interpreter with pytest, its common plugins and the rest of tests/requirements.txt.
pub fn python() -> PathBuf {
    installed("TEST_ENVS_TEST_PYTHON", "venv")
}

/// An interpreter with pytest alone. Projects use it by default, since it starts sooner.
pub fn plain_python() -> PathBuf {
    installed("TEST_ENVS_TEST_PLAIN_PYTHON", "plain")
}

/// An interpreter with pytest-embedded, which would slow down and change every other test.
pub fn embedded_python() -> PathBuf {
    installed("TEST_ENVS_TEST_EMBEDDED_PYTHON", "embedded")
}

/// The folder that scripts/test installs into.
pub fn tools() -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME").map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    env::var_os("TEST_ENVS_TOOLS").map_or_else(|| cache.join("test-envs/tools"), PathBuf::from)
}

fn installed(variable: &str, venv: &str) -> PathBuf {
    let inside = if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" };
    let python = env::var_os(variable).map_or_else(|| tools().join(venv).join(inside), PathBuf::from);
    assert!(python.exists(), "{} is missing: run scripts/test, or set {variable}", python.display());
    python
}

/// A TCP port that stays free until this process uses it, and also while its server restarts. It is below those that
/// the system hands out, and a UDP socket with the same number keeps other tests from choosing it.
pub fn own_port() -> u16 {
    let reserve = |port| UdpSocket::bind(("127.0.0.1", port)).map(std::mem::forget).is_ok();
    let mut tries = std::iter::repeat_with(|| fastrand::u16(20_000..32_000));
    tries.find(|port| reserve(*port) && TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Waits until a run is in the queue and names `obstacle` as the reason.
#[track_caller]
pub fn wait_until_blocked(host: &mut Host, run: &Value, obstacle: &str) {
    eventually(&format!("the run waits for {obstacle}"), || {
        let now = host.call("get_run", json!({"execution_id": run["execution_id"], "wait_seconds": 0}));
        assert_verdict(&now, "RUNNING", "queued");
        now["activity"].as_str().is_some_and(|activity| activity.contains(obstacle))
    });
}

/// Removes the indentation that all lines share, and a first empty line.
pub fn dedent(text: &str) -> String {
    let text = text.strip_prefix('\n').unwrap_or(text);
    let indent = |line: &str| line.len() - line.trim_start_matches(' ').len();
    let shared = text.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    text.split_inclusive('\n').map(|line| &line[shared.min(indent(line))..]).collect()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

/// The string under `key` in each object of a list.
#[track_caller]
pub fn each<'a>(objects: &'a Value, key: &str) -> Vec<&'a str> {
    list(objects).iter().map(|object| text(&object[key])).collect()
}

/// A run's status and outcome.
#[track_caller]
pub fn verdict(run: &Value) -> (&str, &str) {
    (text(&run["status"]), text(&run["outcome"]))
}

/// Like comparing `verdict`, but shows the whole run if it differs.
#[track_caller]
pub fn assert_verdict(run: &Value, status: &str, outcome: &str) {
    assert_eq!(verdict(run), (status, outcome), "{run:#}");
}

/// A run's summary without its zeros, such as "2 passed, 1 failed", after checking that it adds up.
#[track_caller]
pub fn counts(run: &Value) -> String {
    let count = |key: &str| run["summary"][key].as_u64().unwrap_or_else(|| panic!("no {key} in {run:#}"));
    let keys = ["passed", "failed", "errors", "skipped", "not_run"];
    assert_eq!(keys.map(count).iter().sum::<u64>(), count("total"), "{run:#}");
    let shown: Vec<_> = keys.iter().filter(|key| count(key) > 0).map(|key| format!("{} {key}", count(key))).collect();
    shown.join(", ")
}

/// Takes text, or JSON, in which it searches the serialized form.
#[track_caller]
pub fn assert_contains(whole: impl std::fmt::Display, part: &str) {
    let whole = whole.to_string();
    assert!(whole.contains(part), "{part:?} is not in:\n{whole}");
}

#[track_caller]
pub fn assert_lacks(whole: impl std::fmt::Display, part: &str) {
    let whole = whole.to_string();
    assert!(!whole.contains(part), "{part:?} is in:\n{whole}");
}
