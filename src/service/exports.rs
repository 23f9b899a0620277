//! Files that a person asks for: a run's exports for CI, and the templates to change. No tool offers these.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use super::Service;
use super::plans::documents::Documented;
use super::reports::{Choice, rewrite};
use crate::api::execution::Execution;
use crate::api::reports::{ExportArgs, ExportReply, ReferenceDocxReply, TemplatesReply};
use crate::files::{self, Durability};
use crate::refusal::{AtPath, Code, Result};
use crate::report::{self, docx, junit, templates};

/// Nothing if `args` name a run, and not a plan or a batch.
pub fn export_document(service: &Service, args: &ExportArgs) -> Result<Option<Execution>> {
    let registry = service.registry()?;
    let Some(campaign) = Documented::find(&registry, args.name_or_id.as_deref())? else { return Ok(None) };
    if args.junit.is_some() || args.summary.is_some() {
        let message = "--junit and --summary are for one run, and that names a batch or a plan. Give the execution_id of \
                       one of its runs: `test-envs show` lists them.";
        return Err(Code::NotFound.because(message));
    }
    campaign.rewrite(&registry, args.markdown, args.pandoc).map(Some)
}

/// Also writes the run's reports again.
pub fn export(service: &Service, args: &ExportArgs) -> Result<ExportReply> {
    let registry = service.registry()?;
    let mut record = Choice::of_word(&registry, args.name_or_id.clone()).find(&registry)?;
    let wants_text = |path: &Path| path == Path::new("-");
    let (mut text, mut summary_warnings) = (String::new(), Vec::new());
    if let Some(path) = &args.junit {
        let xml = junit::export(&record).at(path)?;
        if wants_text(path) {
            text += &String::from_utf8_lossy(&xml);
        } else {
            std::path::absolute(path).and_then(|path| files::replace(&path, &xml, Durability::Derived)).at(path)?;
        }
    }
    if let Some(path) = &args.summary {
        let summary;
        (summary, summary_warnings) = report::summary(&registry.store(), &record).at(path)?;
        record.warnings.extend(summary_warnings.clone());
        if wants_text(path) {
            text += &summary;
        } else {
            let file = create_parent(path).and_then(|()| OpenOptions::new().append(true).create(true).open(path));
            file.and_then(|mut file| write!(file, "\n{summary}")).at(path)?;
        }
    }
    Ok(ExportReply { run: rewrite(&registry, record, args.markdown, args.pandoc), text, summary_warnings })
}

pub fn reference_docx(service: &Service) -> Result<ReferenceDocxReply> {
    let store = service.registry()?.store();
    let file = store.reference_docx();
    let path = store.relative(&file);
    if !create_new(&file, &docx::reference().at(&file)?)? {
        return Err(Code::Conflict.because(format!("{path} already exists. Move it away to start again.")));
    }
    Ok(ReferenceDocxReply { path })
}

pub fn templates(service: &Service) -> Result<TemplatesReply> {
    let (store, mut reply) = (service.registry()?.store(), TemplatesReply::default());
    for (name, source) in templates::BUILT_IN {
        let path = store.root.join(&store.settings.templates).join(name);
        let list = if create_new(&path, source.as_bytes())? { &mut reply.written } else { &mut reply.kept };
        list.push(store.relative(&path));
    }
    Ok(reply)
}

/// False if the file is already there.
fn create_new(path: &Path, content: &[u8]) -> Result<bool> {
    create_parent(path).at(path)?;
    match File::create_new(path) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        created => created.and_then(|mut file| file.write_all(content)).map(|()| true).at(path),
    }
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
