//! Finds the files that a report shows. Their names are data, so nothing outside the expected folder is read.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::record::RunRecord;
use crate::store::Store;

/// At each end of a file.
const SAMPLE_BYTES: u64 = 4096;

/// One of a run's attachments.
pub struct StoredFile {
    pub path: PathBuf,
    pub bytes: u64,
    /// From the project root.
    pub shown_path: String,
    /// From the reports folder.
    pub inner_path: String,
}

impl StoredFile {
    /// Only the part of `recorded` below the run's own folder counts, since the reports folder may have moved.
    pub fn find(store: &Store, record: &RunRecord, recorded: &str) -> Option<Self> {
        let (folder, recorded) = (store.files_of(record).attachments, recorded.replace('\\', "/"));
        let (_, name) = recorded.split_once(&format!("/{}/", record.execution_id))?;
        let path = file_in(&folder, name)?;
        Some(Self {
            bytes: fs::metadata(&path).ok()?.len(),
            path,
            shown_path: format!("{}/{name}", store.relative(&folder)),
            inner_path: format!("attachments/{}/{}/{}/{name}", record.test_type, record.test_id, record.execution_id),
        })
    }

    /// Its path, if it is text. A serial port adds a few stray bytes, above all when the board powers up.
    pub fn if_text(self) -> Option<PathBuf> {
        let (mut file, mut sample) = (fs::File::open(&self.path).ok()?, Vec::new());
        for start in [0, self.bytes.saturating_sub(SAMPLE_BYTES).max(SAMPLE_BYTES)] {
            file.seek(SeekFrom::Start(start)).ok()?;
            file.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).ok()?;
        }
        // A line that is held low gives any number of zeros in a row.
        sample.dedup_by(|byte, before| *byte == 0 && *before == 0);
        let sample = sample.strip_prefix(&[0]).unwrap_or(&sample);
        let strays = sample.iter().filter(|byte| byte.is_ascii_control() && !b"\t\n\r\x08\x0c\x1b".contains(byte));
        (strays.count() * 16 <= sample.len()).then_some(self.path)
    }
}

/// `name` below `folder`, if it is a relative path with `/` that does not climb.
pub fn path_in(folder: &Path, name: &str) -> Option<PathBuf> {
    // Checked before the disk is asked, which on Windows would dial a path such as //host/share.
    let separators: &[char] = if cfg!(windows) { &['\\', ':'] } else { &['\\'] };
    let is_plain = |part: &str| !matches!(part, "" | "..") && !part.contains(separators);
    name.split('/').all(is_plain).then(|| folder.join(name))
}

/// Like `path_in`, for a file that exists and is no link out of the folder.
fn file_in(folder: &Path, name: &str) -> Option<PathBuf> {
    let file = fs::canonicalize(path_in(folder, name)?).ok()?;
    (file.starts_with(fs::canonicalize(folder).ok()?) && file.is_file()).then_some(file)
}

/// The media type of a picture that every format can show, if `content` has both its start and its end.
pub fn picture_type(content: &[u8]) -> Option<&'static str> {
    let kinds: [(_, &[u8], &[u8]); 3] = [
        ("image/png", b"\x89PNG\r\n\x1a\n", b"IEND"),
        ("image/jpeg", b"\xff\xd8\xff", b"\xff\xd9"),
        ("image/gif", b"GIF8", b"\0;"),
    ];
    let found =
        kinds.iter().find(|(_, start, end)| content.starts_with(start) && memmem::rfind(content, end).is_some());
    found.map(|(kind, ..)| *kind)
}
