//! Reads JUnit XML as a stream. It counts cases and never trusts a header's totals.

mod cases;
mod decode;
mod failed_check;
mod location;
mod status;
mod try_result;
mod xml;

use std::fs::File;
use std::path::Path;

use self::cases::CaseReader;
use self::xml::{Node, XmlStream};
use crate::record::event::Event;

const MAX_BYTES: u64 = 2 << 30;

/// Emits the file's cases and suite-level errors, or nothing at all if any part of it is unusable.
pub fn read(path: &Path, root: &Path, emit: &mut dyn FnMut(Event)) -> Result<(), String> {
    let shown = path.strip_prefix(root).unwrap_or(path).display();
    let (events, undecodable) = events_of(path, root).map_err(|problem| format!("{shown} {problem}"))?;
    if let Some(encoding) = undecodable {
        emit(Event::Warning(format!(
            "{shown} has bytes that are not {encoding}, so names and messages have \u{fffd} in their place. Make the \
             runner write UTF-8, or declare the encoding that it uses."
        )));
    }
    events.into_iter().for_each(emit);
    Ok(())
}

/// With the name of the file's encoding, if some bytes did not fit it.
fn events_of(path: &Path, root: &Path) -> Result<(Vec<Event>, Option<String>), Unusable> {
    if path.metadata()?.len() > MAX_BYTES {
        return Err(Unusable::TooLarge(format!("{} GB", MAX_BYTES >> 30)));
    }
    let mut document = XmlStream::open(File::open(path)?)?;
    let mut cases = CaseReader::new(root);
    while let Some(node) = document.next(cases.text_in_progress())? {
        match node {
            Node::Open(tag) => cases.open(&tag)?,
            Node::Close => cases.close(),
        }
    }
    Ok((cases.finish()?, document.undecodable()))
}

/// Each reads on from the file's name.
#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error("cannot be read: {0}. Check the path and its permissions.")]
    Unreadable(#[from] std::io::Error),
    #[error("is cut off, so none of it counts. The runner stopped before it had written the file: see its output.")]
    CutOff,
    #[error("is not JUnit XML: {0}. Make the runner write JUnit XML, whose root is <testsuites> or <testsuite>.")]
    NotJunit(String),
    #[error("is not well-formed XML at line {line}: {cause}. Make the runner write the file again.")]
    Malformed { line: usize, cause: String },
    #[error("declares the unknown encoding `{0}`. Make the runner write UTF-8.")]
    UnknownEncoding(String),
    #[error("is over the limit of {0}. Split the run, or make the runner keep less output.")]
    TooLarge(String),
    #[error("nests elements more than {0} deep. Make the runner write flatter suites.")]
    TooDeep(usize),
}
