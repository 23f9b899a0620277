//! Finds one of a run's `files` by its name. A caller never gives a path.

use crate::record::{ExecutionId, RunRecord};
use crate::refusal::{Code, Refusal, Result};
use crate::report::StoredFile;
use crate::run::log::Reader;
use crate::store::Store;
use crate::text;

pub fn open(store: &Store, record: &RunRecord, wanted: &str) -> Result<Reader> {
    let (files, id) = (record.files(), &record.execution_id);
    let is_alike = |name: &str| name.eq_ignore_ascii_case(&wanted.replace('\\', "/"));
    let found =
        files.iter().find(|file| file.name == wanted).or_else(|| files.iter().find(|file| is_alike(&file.name)));
    let Some(file) = found else {
        let names: Vec<_> = files.iter().map(|file| file.name.as_str()).collect();
        let choice = match names.is_empty() {
            true => "It has none: tests attach files, and the target's `collect` names others.".into(),
            false => format!("Give one of: {}.", text::head(&names.join(", "), 600)),
        };
        return Err(Code::NotFound.because(format!("Run {id} has no file `{}`. {choice}", text::head(wanted, 200))));
    };
    let (name, path) = (text::head(&file.name, 200), text::head(&file.path, 400));
    let stored = StoredFile::find(store, record, &file.path).ok_or_else(|| {
        Code::NotFound
            .because(format!("{name} is not at {path}. It was deleted, or was too large to leave its station."))
    })?;
    let text_file = stored.if_text().ok_or_else(|| {
        Code::InvalidArgument.because(format!("{name} is not text. Open {path} with a program for its format."))
    })?;
    Ok(Reader::sealed(&text_file))
}

pub fn not_yet(id: &ExecutionId) -> Refusal {
    Code::NotFound
        .because(format!("Run {id} has no result, so it has no files yet. Wait for its end, or leave `file` out."))
}
