//! The files that pytest captures output in. The runner copies them to the log, and what it could not is copied here.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::session::Session;
use super::stream_mask::StreamMask;
use super::{live, log};
use crate::files;
use crate::record::ExecutionId;
use crate::record::event::Header;
use crate::registry::{self, Registry};
use crate::run_plan::{PartPlan, Secrets, secrets};
use crate::store::Store;

/// `safe_state` waits while the rest is copied, so of a flood only the end is.
const MAX_REST_BYTES: u64 = 8 << 20;

/// In a run's live folder: its `Whereabouts`.
const WHEREABOUTS: &str = "spools.json";

/// What recovery needs to know if the supervisor is killed.
#[derive(Serialize, Deserialize)]
struct Whereabouts {
    folder: PathBuf,
    /// The names of the variables whose values have to be masked.
    secrets: Vec<String>,
}

/// The folder goes when this is dropped.
pub struct Spools(TempDir);

impl Spools {
    /// Secrets are not masked yet, so the files stay out of the project, unless a sandbox hides every other place.
    pub fn create(session: &Session, part: &PartPlan) -> io::Result<Self> {
        let (mut builder, prefix) = (tempfile::Builder::new(), prefix_for(session.id()));
        builder.prefix(&prefix);
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let outside = part.sandbox.is_empty().then(|| builder.tempdir().ok()).flatten();
        let folder = outside.map_or_else(|| builder.tempdir_in(&session.journal.folder), Ok)?;
        let secrets = part.context.env.iter().filter(|variable| !secrets::values_in([*variable]).is_empty());
        let secrets = secrets.map(|(name, _)| name.clone()).collect();
        let whereabouts = serde_json::to_vec(&Whereabouts { folder: folder.path().to_owned(), secrets })?;
        fs::write(session.journal.folder.join(WHEREABOUTS), whereabouts)?;
        Ok(Self(folder))
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// For when the runner is gone.
    pub fn copy_rest_to_log(&self, session: &Session) {
        rests_in(self.folder()).into_iter().for_each(|rest| session.copy_to_log(rest));
    }
}

/// For a run whose supervisor was killed and whose processes have ended: fills up the log, and deletes the folder.
pub fn recover(store: &Store, header: &Header) {
    let id = &header.execution_id;
    let Ok(left) = files::read_json::<Whereabouts>(&live::folder(store, id).join(WHEREABOUTS)) else { return };
    // Tests can write to the live folder, so what it names may not be ours to delete.
    if !left.folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix_for(id))) {
        return;
    }
    let registry = registry::locate(Some(&store.root)).and_then(|path| Registry::load(&path)).ok();
    // Another terminal may not have the run's secrets, and so could not mask them.
    let knows_secrets = |registry: &Registry| {
        left.secrets.iter().all(|name| registry.declared_variables().any(|(known, _)| known.contains_key(name)))
    };
    if let Some(secrets) = registry.filter(knows_secrets).as_ref().map(Secrets::of_registry) {
        let mut raw = Vec::new();
        rests_in(&left.folder).into_iter().for_each(|mut rest| drop(rest.read_to_end(&mut raw)));
        let mut mask = StreamMask::new(None, &secrets);
        let _ = log::append(store, header, &[mask.masked(&raw), mask.masked(&[])].concat());
    }
    let _ = fs::remove_dir_all(&left.folder);
}

fn prefix_for(id: &ExecutionId) -> String {
    format!("test-envs-output-{id}-")
}

/// What is not in the log yet. The names sort a crash's stack after the last words.
fn rests_in(folder: &Path) -> Vec<impl Read + use<>> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> =
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file())).map(|entry| entry.path()).collect();
    files.sort();
    let spools = files.iter().filter(|path| path.extension().is_some_and(|ending| ending == "spool"));
    let with_counter = spools.map(|path| (path, path.with_extension("copied"))).filter(|(_, it)| files.contains(it));
    with_counter.filter_map(|(path, counter)| rest_of(path, &counter).ok()).collect()
}

fn rest_of(spool: &Path, counter: &Path) -> io::Result<impl Read + use<>> {
    let (mut file, mut copied) = (File::open(spool)?, [0; 8]);
    File::open(counter)?.read_exact(&mut copied)?;
    let (copied, size) = (u64::from_ne_bytes(copied), file.metadata()?.len());
    let start = file.seek(SeekFrom::Start(copied.max(size.saturating_sub(MAX_REST_BYTES))))?;
    let notice = if start > copied { format!("\n[{} bytes left out]\n", start - copied) } else { String::new() };
    Ok(io::Cursor::new(notice).chain(file.take(size.saturating_sub(start))))
}
