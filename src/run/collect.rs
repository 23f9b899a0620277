//! Keeps the files that a run made beside its result, without secrets.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::stream_mask::StreamMask;
use crate::files::{self, Durability};
use crate::record::Attachment;
use crate::record::event::Event;
use crate::record::fold::Fold;
use crate::registry::paths;
use crate::run_plan::Secrets;
use crate::store::Store;

/// Copies the target's `collect` files beside the result, and masks secrets in all that is attached.
pub fn collect(store: &Store, fold: &Fold, secrets: &Secrets) -> Vec<Event> {
    let header = &fold.header;
    let folder = store.files(&header.target, &header.execution_id).attachments;
    let code = Store::new(fold.scratch_root.as_ref().unwrap_or(&store.root).clone(), store.settings.clone());
    let (mut events, mut collected) = (Vec::new(), Vec::new());
    for pattern in header.collect.iter().filter(|_| fold.started_at.is_some()) {
        let mut found = paths::matching(&code.root, pattern);
        found.retain(|path| !path.starts_with(store.dir().join("attachments")));
        if found.is_empty() {
            events.push(Event::Warning(format!("`collect` found no file for {pattern}.")));
        }
        for source in found {
            let name = code.relative(&source);
            if is_older_than(&source, fold) {
                events.push(Event::OldFile(name.clone()));
                events.push(Event::Warning(format!("{name} was collected, but is from before this run.")));
            }
            let inside = Path::new(&name).components().filter(|part| matches!(part, std::path::Component::Normal(_)));
            let copy = folder.join("collected").join(inside.collect::<std::path::PathBuf>());
            let attachment = Attachment { name: name.clone(), path: store.relative(&copy) };
            match fs::create_dir_all(copy.parent().unwrap_or(&folder)).and_then(|()| fs::copy(&source, &copy)) {
                Ok(_) if collected.contains(&attachment) => {}
                Ok(_) => collected.push(attachment),
                Err(cause) => events.push(Event::Warning(format!("{name} could not be collected: {cause}."))),
            }
        }
    }
    if !secrets.spellings().is_empty() {
        for file in walkdir::WalkDir::new(&folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            if let Err(cause) = mask_file(file.path(), secrets) {
                let _ = fs::remove_file(file.path());
                let path = store.relative(file.path());
                events.push(Event::Warning(format!(
                    "{path} was removed, since secrets in it could not be masked: {cause}."
                )));
            }
        }
    }
    events.push(Event::Collect(collected));
    events
}

fn is_older_than(path: &Path, fold: &Fold) -> bool {
    let Ok(modified) = path.metadata().and_then(|file| file.modified()) else { return false };
    // Some file systems count in steps of two seconds, and the others' clock lags by a tick.
    let is_coarse = modified.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
    let step = Duration::from_millis(if is_coarse { 2000 } else { 20 });
    fold.started_at.is_some_and(|start| modified + step < SystemTime::from(start))
}

/// Leaves a binary file alone: changing its length would break it.
fn mask_file(path: &Path, secrets: &Secrets) -> io::Result<()> {
    if BufReader::new(File::open(path)?).fill_buf()?.contains(&0) {
        return Ok(());
    }
    let mut filter = StreamMask::new(None, secrets);
    files::replace_with(path, Durability::Derived, |masked| {
        files::each_block(path, |block| masked.write_all(&filter.masked(block)))
    })
}
