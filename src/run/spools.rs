//! The files that pytest captures output in. The runner copies them to the log, and what it could not is copied here.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use tempfile::TempDir;

use super::session::Session;
use crate::run_plan::PartPlan;

/// `safe_state` waits while the rest is copied, so of a flood only the end is.
const MAX_REST_BYTES: u64 = 8 << 20;

/// The folder goes when this is dropped.
pub struct Spools(TempDir);

impl Spools {
    /// Secrets are not masked yet, so the files stay out of the project, unless a sandbox hides every other place.
    pub fn create(session: &Session, part: &PartPlan) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("test-envs-output-");
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let outside = part.sandbox.is_empty().then(|| builder.tempdir().ok()).flatten();
        outside.map_or_else(|| builder.tempdir_in(&session.journal.folder), Ok).map(Self)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// For when the runner is gone. The names sort a crash's stack after the last words.
    pub fn copy_rest_to_log(&self, session: &Session) {
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
            .map(|entry| entry.path())
            .collect();
        files.sort();
        for path in files.iter().filter(|path| path.extension().is_some_and(|ending| ending == "spool")) {
            let counter = path.with_extension("copied");
            if files.contains(&counter)
                && let Ok(rest) = rest_of(path, &counter)
            {
                session.copy_to_log(rest);
            }
        }
    }
}

fn rest_of(spool: &Path, counter: &Path) -> io::Result<impl Read + use<>> {
    let (mut file, mut copied) = (File::open(spool)?, [0; 8]);
    File::open(counter)?.read_exact(&mut copied)?;
    let (copied, size) = (u64::from_ne_bytes(copied), file.metadata()?.len());
    let start = file.seek(SeekFrom::Start(copied.max(size.saturating_sub(MAX_REST_BYTES))))?;
    let notice = if start > copied { format!("\n[{} bytes left out]\n", start - copied) } else { String::new() };
    Ok(io::Cursor::new(notice).chain(file.take(size.saturating_sub(start))))
}
