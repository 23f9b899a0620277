//! Child processes: no shell, no inherited protocol pipe, a time limit, and a whole tree that can be ended.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
#[cfg_attr(unix, path = "signals_unix.rs")]
#[cfg_attr(windows, path = "signals_windows.rs")]
mod signals;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use wait_timeout::ChildExt;

pub use self::platform::{
    Tree, adopt_orphans, describe_exit, end_strays, is_in_foreground, is_in_hosts_job, keep_std_handles_private,
    spawn_apart,
};
pub use self::signals::{catch_requests_to_end, delay_shutdown, is_asked_to_end};
use crate::text;

/// Marks every process of a run, so that it can be found after its supervisor has died.
pub const OWNER_VARIABLE: &str = "TEST_ENVS_OWNER";
const MAX_CAPTURE: u64 = 64 << 20;

pub struct Captured {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Captured {
    /// The output if the program succeeded, else an error with the end of what it said.
    pub fn success(self) -> io::Result<Vec<u8>> {
        if self.status.success() {
            return Ok(self.stdout);
        }
        let said = text::printable(if self.stderr.is_empty() { &self.stdout } else { &self.stderr });
        Err(io::Error::other(format!("{}: {}", describe_exit(self.status), text::tail(said.trim(), 600))))
    }
}

/// Runs a tool such as git or Pandoc to its end. Its output goes to files, which no daemon can keep us waiting on.
pub fn capture(command: &mut Command, input: &[u8], limit: Duration) -> io::Result<Captured> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let stdin = if input.is_empty() {
        Stdio::null()
    } else {
        let mut file = tempfile::tempfile()?;
        file.write_all(input)?;
        file.rewind()?;
        file.into()
    };
    let (mut child, tree) = Tree::spawn(command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?))?;
    let Some(status) = child.wait_timeout(limit)? else {
        tree.kill();
        child.wait()?;
        return Err(io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {} s", limit.as_secs())));
    };
    Ok(Captured { status, stdout: read_back(stdout)?, stderr: read_back(stderr)? })
}

/// Whether something else ended the process. A shell passes a signal on as a code above 128, and Windows has large ones.
pub fn was_killed(status: ExitStatus) -> bool {
    status.code().is_none_or(|code| !(0..=128).contains(&code))
}

/// A command for a tool on the server's `PATH`. On Windows that may be a `.cmd` file.
pub fn tool(name: impl AsRef<OsStr>) -> io::Result<Command> {
    let missing = |_| io::Error::new(io::ErrorKind::NotFound, format!("{} is not on PATH", name.as_ref().display()));
    which::which(&name).map(Command::new).map_err(missing)
}

fn read_back(mut file: File) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    file.rewind()?;
    file.take(MAX_CAPTURE).read_to_end(&mut content)?;
    Ok(content)
}
