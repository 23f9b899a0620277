//! Markdown to DOCX through Pandoc.

mod reference;

use std::{fs, io};

use self::reference::Reference;
use super::html::PANDOC_LIMIT;
use crate::process;
use crate::record::{RunMode, RunRecord};
use crate::store::Store;

/// Pandoc's own dialect would take backslashes and dollar signs for TeX.
pub const DIALECT: &str = "commonmark+pipe_tables+attributes+bracketed_spans";
const FELL_BACK: &str = "The DOCX has the built-in look. `test-envs reference-docx` writes one to start from.";
const LAYOUT: &str = include_str!("../../../templates/docx/layout.lua");
/// In pixels, for a reference that leaves the page to the word processor: A4 with margins of an inch and a quarter.
const NARROW_LINE: u32 = 553;

/// The built-in reference document.
pub fn reference() -> io::Result<Vec<u8>> {
    Reference::built_in().zipped()
}

pub(super) fn convert(store: &Store, identity: &str, source: &str, warnings: &mut Vec<String>) -> io::Result<Vec<u8>> {
    process::tool("pandoc").map_err(|cause| io::Error::other(format!("{cause}. Install Pandoc 2.17 or later")))?;
    let run_pandoc = |reference: Reference| run_pandoc(source, &reference.for_run(identity)?);
    let own = store.reference_docx();
    let unusable = match fs::read(&own) {
        Ok(styles) => match Reference::read(&styles).and_then(run_pandoc) {
            Err(cause) if cause.kind() != io::ErrorKind::TimedOut => Some(cause),
            converted => return converted,
        },
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && store.settings.reference_docx.is_none() => None,
        Err(cause) => Some(cause),
    };
    let document = run_pandoc(Reference::built_in())?;
    warnings.extend(
        unusable.map(|cause| {
            format!("{} is not usable as a reference document ({cause}). {FELL_BACK}", store.relative(&own))
        }),
    );
    Ok(document)
}

/// What ties a printed page to its run.
pub(super) fn identity(record: &RunRecord) -> String {
    let mode = if record.fixture_mode == RunMode::Hil { "HIL" } else { record.fixture_mode.as_str() };
    format!("{}: {} ({mode}), run {}", record.test_id, record.status, record.execution_id)
}

fn run_pandoc(source: &str, reference: &Reference) -> io::Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let place = |name: &str| folder.path().join(name);
    fs::write(place("reference.docx"), reference.zipped()?)?;
    fs::write(
        place("layout.lua"),
        format!("local LINE_PIXELS = {}\n{LAYOUT}", reference.line_width().unwrap_or(NARROW_LINE)),
    )?;
    let mut pandoc = process::tool("pandoc")?;
    pandoc.current_dir(folder.path()).args([
        &format!("--from={DIALECT}"),
        "--reference-doc=reference.docx",
        "--lua-filter=layout.lua",
        "--output=report.docx",
    ]);
    process::capture(&mut pandoc, source.as_bytes(), PANDOC_LIMIT)?
        .success()
        .map_err(|cause| io::Error::other(format!("Pandoc failed: {cause}")))?;
    fs::read(place("report.docx"))
}
