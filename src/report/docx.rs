//! Markdown to DOCX through Pandoc, and the Word file that gives it its look.

use std::fs;
use std::io::{self, Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::html::PANDOC_LIMIT;
use crate::process;
use crate::store::Store;

/// Pandoc's own dialect would take backslashes and dollar signs for TeX.
pub const DIALECT: &str = "commonmark+pipe_tables+attributes+bracketed_spans";
pub(super) const FELL_BACK: &str =
    "The DOCX has the built-in look. `test-envs reference-docx` writes one to start from.";
const LAYOUT: &str = include_str!("../../templates/docx/layout.lua");
const PARTS: [(&str, &str); 6] = [
    ("[Content_Types].xml", include_str!("../../templates/docx/content_types.xml")),
    ("_rels/.rels", include_str!("../../templates/docx/package_rels.xml")),
    ("word/_rels/document.xml.rels", include_str!("../../templates/docx/document_rels.xml")),
    ("word/document.xml", include_str!("../../templates/docx/document.xml")),
    ("word/styles.xml", include_str!("../../templates/docx/styles.xml")),
    ("word/footer1.xml", include_str!("../../templates/docx/footer.xml")),
];

/// The built-in reference document.
pub fn reference() -> io::Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in PARTS {
        archive.start_file(name, SimpleFileOptions::default())?;
        archive.write_all(content.as_bytes())?;
    }
    Ok(archive.finish()?.into_inner())
}

pub(super) fn convert(store: &Store, source: &str, warnings: &mut Vec<String>) -> io::Result<Vec<u8>> {
    process::tool("pandoc").map_err(|cause| io::Error::other(format!("{cause}. Install Pandoc 2.17 or later")))?;
    let own = store.reference_docx();
    let unusable = match fs::read(&own) {
        Ok(styles) => match run_pandoc(store, source, &styles) {
            Err(cause) if cause.kind() != io::ErrorKind::TimedOut => Some(cause),
            converted => return converted,
        },
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && store.settings.reference_docx.is_none() => None,
        Err(cause) => Some(cause),
    };
    let document = run_pandoc(store, source, &reference()?)?;
    warnings.extend(
        unusable.map(|cause| {
            format!("{} is not usable as a reference document ({cause}). {FELL_BACK}", store.relative(&own))
        }),
    );
    Ok(document)
}

fn run_pandoc(store: &Store, source: &str, styles: &[u8]) -> io::Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let place = |name: &str| folder.path().join(name);
    fs::write(place("reference.docx"), styles)?;
    fs::write(place("layout.lua"), LAYOUT)?;
    let mut pandoc = process::tool("pandoc")?;
    pandoc.current_dir(folder.path()).args([
        &format!("--from={DIALECT}"),
        "--reference-doc=reference.docx",
        "--lua-filter=layout.lua",
        "--output=report.docx",
    ]);
    // A template may show a picture from its own folder, such as a logo.
    pandoc.arg("--resource-path").arg(store.root.join(&store.settings.templates));
    process::capture(&mut pandoc, source.as_bytes(), PANDOC_LIMIT)?
        .success()
        .map_err(|cause| io::Error::other(format!("Pandoc failed: {cause}")))?;
    fs::read(place("report.docx"))
}
