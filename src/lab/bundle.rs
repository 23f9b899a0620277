//! A finished run as one tar archive: packed by its station, checked and stored by each caller.
//!
//! It holds `result.json`, `test.log`, `attachments/` and `coverage/`. Paths in the record are relative to the
//! archive, so the two ends may have different `reports.dir`, and a station never chooses where a file lands.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use tar::{Archive, Builder, EntryType, Header};
use walkdir::WalkDir;

use super::member::token;
use super::subjects::LabId;
use crate::record::{Kind, ReportPaths, Requester, RunRecord, SCHEMA_VERSION, Status, is_valid_name};
use crate::store::{RunFiles, Store};
use crate::{files, text};

const RESULT: &str = "result.json";
const LOG: &str = "test.log";
const ATTACHMENTS: &str = "attachments";
const COVERAGE: &str = "coverage";
/// Of the log, attachments and coverage together. Files past the limits stay on the station.
const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 20_000;
const MAX_RESULT_BYTES: u64 = 512 << 20;
/// With room for tar's headers.
pub const MAX_BYTES: u64 = MAX_FILE_BYTES + MAX_RESULT_BYTES + (128 << 20);

fn folders(files: &RunFiles) -> [(&'static str, &Path); 2] {
    [(ATTACHMENTS, &files.attachments), (COVERAGE, &files.coverage)]
}

/// The same run always gives the same bytes.
pub fn pack(store: &Store, mut record: RunRecord, output: impl Write) -> io::Result<()> {
    let files = store.files_of(&record);
    let mut sources = vec![(LOG.to_owned(), files.log.clone())];
    for (area, folder) in folders(&files) {
        for entry in WalkDir::new(folder).sort_by_file_name().into_iter().flatten() {
            let inner = entry.path().strip_prefix(folder).unwrap_or(entry.path()).iter();
            let name = inner.fold(area.to_owned(), |name, part| format!("{name}/{}", part.to_string_lossy()));
            sources.push((name, entry.into_path()));
        }
    }
    let mut archive = Builder::new(output);
    let (mut bytes, mut count, mut left_behind) = (0, 0, 0);
    for (name, path) in sources {
        let Some(size) = fs::symlink_metadata(&path).ok().filter(|file| file.is_file()).map(|file| file.len()) else {
            continue;
        };
        if bytes + size > MAX_FILE_BYTES || count == MAX_FILES {
            left_behind += 1;
            continue;
        }
        (bytes, count) = (bytes + size, count + 1);
        append(&mut archive, &name, size, File::open(&path)?.take(size))?;
    }
    if left_behind > 0 {
        record.warnings.push(format!(
            "{left_behind} files stayed on {}: a run may send 1 GB in {MAX_FILES} files. Fetch them from its {}.",
            record.station,
            store.relative(&store.dir())
        ));
    }
    let prefixes = folders(&files).map(|(area, folder)| (area, store.relative(folder)));
    for path in paths_in(&mut record) {
        let inside = prefixes.iter().find_map(|(area, prefix)| Some(format!("{area}{}", path.strip_prefix(prefix)?)));
        *path = inside.unwrap_or_else(|| ATTACHMENTS.into());
    }
    let result = serde_json::to_vec(&record)?;
    append(&mut archive, RESULT, result.len() as u64, &*result)?;
    archive.into_inner()?.flush()
}

fn append(archive: &mut Builder<impl Write>, name: &str, size: u64, content: impl Read) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o644);
    archive.append_data(&mut header, name, content)
}

/// Every path in a record that points at one of the run's own files.
fn paths_in(record: &mut RunRecord) -> Vec<&mut String> {
    let mut paths: Vec<_> = record.collected.iter_mut().map(|file| &mut file.path).collect();
    if let Some(coverage) = &mut record.coverage {
        paths.push(&mut coverage.path);
        paths.extend(&mut coverage.html);
    }
    for case in &mut record.cases {
        paths.extend(case.attachments.iter_mut().map(|file| &mut file.path));
        paths.extend(case.measurements.iter_mut().filter_map(|measured| measured.series.as_mut()?.path.as_mut()));
    }
    paths
}

/// Checks all of an archive that `station` sent for `run`, and writes nothing. The error is the reason.
pub fn inspect(archive: impl Read, station: &str, run: &LabId) -> Result<RunRecord, String> {
    let mut record: Option<RunRecord> = None;
    let mut archive = Archive::new(archive);
    for (count, entry) in archive.entries().map_err(|cause| cause.to_string())?.enumerate() {
        let entry = entry.map_err(|cause| cause.to_string())?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if entry.header().entry_type() != EntryType::Regular || count > MAX_FILES {
            return Err(format!("`{}` is not a plain file, or is one too many", text::head(&name, 100)));
        }
        if name == RESULT {
            let parsed = serde_json::from_reader(BufReader::new(entry.take(MAX_RESULT_BYTES)));
            record = Some(parsed.map_err(|cause| format!("{RESULT}: {}", text::head(&cause.to_string(), 200)))?);
        } else if name != LOG {
            split(&name)?;
        }
    }
    let mut record = record.ok_or(format!("it has no {RESULT}"))?;
    paths_in(&mut record).into_iter().try_for_each(|path| split(path).map(drop))?;
    let is_hash = |hash: &Option<String>| hash.iter().flat_map(|hash| hash.chars()).all(|c| c.is_ascii_hexdigit());
    let has_failure = record.cases.iter().any(|case| case.status.is_failure());
    let rules = [
        (record.schema_version <= SCHEMA_VERSION, "its format needs a newer test-envs"),
        (record.execution_id == run.id, "it is the result of another run"),
        (token(&record.station) == station, "it bears another station's name"),
        (is_valid_name(&record.test_id), "its target has no valid name"),
        (!cfg!(windows) || !record.test_id.ends_with('.'), "Windows cannot store its target's name"),
        (record.test_request == Requester::Lab && record.kind != Kind::Import, "it is not a run of the lab"),
        (
            record.status == record.outcome.status() && record.status != Status::Running,
            "its status is not its outcome's",
        ),
        (record.status != Status::Pass || (!has_failure && record.summary.passed > 0), "its cases do not show a PASS"),
        // These two become arguments of git.
        (is_hash(&record.git.commit) && is_hash(&record.git.tree), "its commit is not a hash"),
    ];
    match rules.iter().find(|(holds, _)| !holds) {
        Some((_, reason)) => Err((*reason).to_owned()),
        None => Ok(record),
    }
}

/// Writes the log, attachments and coverage of an inspected archive, and points `record` at them.
pub fn unpack(archive: impl Read, store: &Store, record: &mut RunRecord) -> io::Result<()> {
    let files = store.files_of(record);
    let place = |name: &str| -> io::Result<PathBuf> {
        let (area, parts) = split(name).map_err(io::Error::other)?;
        let folder = if area == ATTACHMENTS { &files.attachments } else { &files.coverage };
        Ok(parts.iter().fold(folder.clone(), |path, part| path.join(part)))
    };
    for entry in Archive::new(archive).entries()? {
        let mut entry = entry?;
        let path = match &*String::from_utf8_lossy(&entry.path_bytes()) {
            RESULT => continue,
            LOG => files.log.clone(),
            name => place(name)?,
        };
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        io::copy(&mut entry, &mut File::create(&path)?)?;
    }
    for path in paths_in(record) {
        *path = store.relative(&place(path)?);
    }
    record.result_path = store.relative(&files.result);
    record.reports = ReportPaths { log: files.log.is_file().then(|| store.relative(&files.log)), ..Default::default() };
    Ok(())
}

/// Whether unpacking failed because of the names in the archive.
pub fn is_own_fault(cause: &io::Error) -> bool {
    use io::ErrorKind::{AlreadyExists, InvalidFilename, IsADirectory, NotADirectory};
    matches!(cause.kind(), AlreadyExists | InvalidFilename | IsADirectory | NotADirectory)
}

/// The area of a path in an archive, and the names below it as every system can store them.
fn split(path: &str) -> Result<(&str, Vec<String>), String> {
    let mut parts = path.split('/');
    let area = parts.next().filter(|area| [ATTACHMENTS, COVERAGE].contains(area));
    match area {
        Some(area) if path.len() <= 1000 && parts.clone().all(|part| !matches!(part, "" | "." | "..")) => {
            Ok((area, parts.map(portable).collect()))
        }
        _ => Err(format!("`{}` is outside the run's own folders", text::head(path, 100))),
    }
}

/// A station on Linux may use a name that on Windows is a device, a stream or a path.
fn portable(name: &str) -> String {
    let plain: String =
        name.chars().map(|c| if c.is_control() || r#"<>:"\|?*"#.contains(c) { '_' } else { c }).collect();
    if files::is_device_name(&plain) || plain.ends_with(['.', ' ']) { format!("_{plain}_") } else { plain }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const ID: &str = "20261225_051708_123456-3fa9c1-bench";

    fn record(changes: Value) -> Value {
        let mut record = json!({
            "schema_version": 1, "execution_id": ID, "test_type": "pytest", "test_id": "CT-1", "fixture_mode": "hil",
            "kind": "full", "status": "PASS", "outcome": "passed", "exit_code": 0, "duration_seconds": 1.0,
            "summary": {"total": 1, "passed": 1, "failed": 0, "errors": 0, "skipped": 0, "not_run": 0},
            "test_name": "Bench", "test_request": "lab", "started_at": "2026-12-25T05:17:08+00:00",
            "cases": [{"id": "a", "status": "passed"}],
        });
        record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        record
    }

    /// Writes the name into the header directly, since the builder refuses the bad ones.
    fn archive(record: &Value, name: &str, kind: EntryType) -> Vec<u8> {
        let (mut archive, mut header) = (Builder::new(Vec::new()), Header::new_gnu());
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_cksum();
        archive.append(&header, io::empty()).unwrap();
        let result = record.to_string();
        append(&mut archive, RESULT, result.len() as u64, result.as_bytes()).unwrap();
        archive.into_inner().unwrap()
    }

    fn inspected(archive: &[u8]) -> Result<RunRecord, String> {
        inspect(archive, "bench", &LabId::parse(ID).unwrap())
    }

    #[test]
    fn files_outside_the_run_are_refused() {
        for name in ["../x", "/etc/x", "attachments/../../x", "attachments//x", "conftest.py", "C:\\x"] {
            let reason = inspected(&archive(&record(json!({})), name, EntryType::Regular)).unwrap_err();
            assert!(reason.contains("outside"), "{name}: {reason}");
        }
        for kind in [EntryType::Symlink, EntryType::Link, EntryType::Fifo] {
            assert!(inspected(&archive(&record(json!({})), "attachments/x", kind)).is_err());
        }
    }

    #[test]
    fn a_record_that_contradicts_its_sender_or_itself_is_refused() {
        assert!(inspected(&archive(&record(json!({})), LOG, EntryType::Regular)).is_ok());
        for change in [
            json!({"test_name": "other"}),
            json!({"execution_id": "20261225_051708_123456"}),
            json!({"test_id": "../../x"}),
            json!({"outcome": "failed"}),
            json!({"cases": [{"id": "a", "status": "failed"}]}),
            json!({"git": {"commit": "--output=x"}}),
            json!({"collected": [{"name": "key", "path": "../lab/key.pem"}]}),
            json!({"schema_version": 99}),
        ] {
            assert!(inspected(&archive(&record(change.clone()), LOG, EntryType::Regular)).is_err(), "{change}");
        }
    }

    #[test]
    fn names_that_windows_cannot_store_are_changed_in_file_and_record_alike() {
        for (name, stored) in [("12:00.txt", "12_00.txt"), ("..\\..\\x", ".._.._x"), ("com1.log", "_com1.log_")] {
            let path = format!("attachments/{name}");
            let sent =
                archive(&record(json!({"collected": [{"name": name, "path": path}]})), &path, EntryType::Regular);
            let root = tempfile::tempdir().unwrap();
            let (store, mut record) = (Store::new(root.path().into(), Default::default()), inspected(&sent).unwrap());
            unpack(&*sent, &store, &mut record).unwrap();
            assert_eq!(record.collected[0].path, format!("reports/attachments/pytest/CT-1/{ID}/{stored}"));
            assert!(root.path().join(&record.collected[0].path).is_file());
        }
    }
}
