//! Turns a result into what people read. One Markdown template feeds every format.

mod assets;
mod caveats;
mod changes;
pub mod document;
pub mod docx;
mod earlier_runs;
pub mod escape;
mod html;
pub mod junit;
mod measurements;
mod numbers;
mod plot;
mod raster;
pub mod site;
mod stored;
pub mod templates;
mod values;
mod view;

use std::io;
use std::path::Path;

use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;

use self::assets::Assets;
use self::earlier_runs::EarlierRuns;
pub use self::numbers::duration;
pub use self::stored::StoredFile;
use self::templates::Templates;
use self::view::View;
use crate::files::{self, Durability};
use crate::record::{PandocFormat, RunRecord};
use crate::store::Store;
use crate::store::notes::Notes;
use crate::text;

const WRITE_AGAIN: &str = "update_latest_result (`test-envs report`) writes it without a new run.";
const SHOWN_AS_MISSING: &str = "The report lists such files as missing.";

/// What a template's Markdown is for. That decides how text is escaped and where pictures go.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Markdown,
    Html,
    Docx,
    Site,
    Summary,
}

/// Writes the reports that are asked for. Whatever goes wrong is a warning, since no report may change a verdict.
pub fn write(store: &Store, record: &RunRecord, markdown: bool, pandoc: PandocFormat) -> Vec<String> {
    if !markdown && pandoc == PandocFormat::None {
        return Vec::new();
    }
    let (files, mut report) = (store.files_of(record), Report::new(store, record, None));
    if markdown {
        let written = report.write_markdown(&files.markdown, &files.plots);
        report.warn_unless(written, &files.markdown);
    }
    if pandoc.html() {
        let written = report.html().and_then(|page| save(&files.html, page.as_bytes()));
        report.warn_unless(written, &files.html);
    }
    if pandoc.docx() {
        let source = report.source(&mut Assets::embedded(Format::Docx));
        let written = source
            .and_then(|source| docx::convert(store, &docx::identity(record), &source, &mut report.templates.warnings));
        report.warn_unless(written.and_then(|document| save(&files.docx, &document)), &files.docx);
    }
    report.templates.warnings
}

/// A short report without pictures, for `GITHUB_STEP_SUMMARY`, and any warnings.
pub fn summary(store: &Store, record: &RunRecord) -> io::Result<(String, Vec<String>)> {
    let mut report = Report::new(store, record, None);
    let text = report.source(&mut Assets::embedded(Format::Summary))?;
    Ok((text, report.templates.warnings))
}

struct Report<'a> {
    store: &'a Store,
    record: &'a RunRecord,
    earlier: EarlierRuns,
    notes: Notes,
    templates: Templates,
}

impl<'a> Report<'a> {
    /// Without `earlier`, it is read from the stored runs.
    fn new(store: &'a Store, record: &'a RunRecord, earlier: Option<EarlierRuns>) -> Self {
        let mut templates = Templates::of(store);
        let earlier = earlier.unwrap_or_else(|| EarlierRuns::of(store, record, &mut templates.warnings));
        let notes = store.notes(&record.target()).unwrap_or_else(|refusal| {
            templates.warnings.push(refusal.message);
            Notes::default()
        });
        Self { store, record, earlier, notes, templates }
    }

    fn source(&mut self, assets: &mut Assets) -> io::Result<String> {
        let name = if assets.format == Format::Summary { templates::SUMMARY } else { templates::RESULT };
        let view = View::of(self.store, self.record, &self.earlier, &self.notes, assets);
        let source = self.templates.render(name, assets, Serde(&view).into());
        if !assets.missing.is_empty() && assets.format != Format::Summary {
            self.templates.warn_once(format!(
                "{} lacks {}. {SHOWN_AS_MISSING}",
                self.store.relative(&self.store.files_of(self.record).attachments),
                text::head(&assets.missing.join(", "), 200),
            ));
        }
        source
    }

    fn write_markdown(&mut self, path: &Path, plots: &Path) -> io::Result<()> {
        let folder = plots.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut assets = Assets::new(Format::Markdown, folder);
        let source = self.source(&mut assets)?;
        for (name, content) in &assets.files {
            save(&plots.join(name), &content.bytes()?)?;
        }
        save(path, source.as_bytes())
    }

    fn html(&mut self) -> io::Result<String> {
        let source = self.source(&mut Assets::embedded(Format::Html))?;
        let body = html::body(&source, &mut self.templates.warnings);
        let context = context! { body, run => Serde(self.record) };
        self.templates.render(templates::PAGE, &mut Assets::embedded(Format::Html), context)
    }

    fn warn_unless(&mut self, written: io::Result<()>, path: &Path) {
        let Err(cause) = written else { return };
        let fix = match cause.kind() {
            io::ErrorKind::PermissionDenied => " Close it if Word has it open, and check that the folder is writable.",
            _ => "",
        };
        self.templates.warnings.push(format!(
            "{} was not written: {}.{fix} {WRITE_AGAIN}",
            self.store.relative(path),
            cause.to_string().trim_end_matches('.'),
        ));
    }
}

fn save(path: &Path, content: &[u8]) -> io::Result<()> {
    files::replace(path, content, Durability::Derived)
}
