//! From a crash dump to lines of the firmware's source, through the ELF files that a run tested.

mod console;
mod dumps;
mod frames;
pub mod source_path;
mod symbols;

use std::fs::File;
use std::path::Path;

use object::{Object, ObjectKind, ReadCache};

pub use self::frames::{Clues, add_frames};
use crate::files;
use crate::record::Elf;
use crate::registry::paths;

/// Describes `file` if it is a linked ELF file. `root` holds the run's code.
pub fn elf_at(root: &Path, file: &Path) -> Option<Elf> {
    let content = ReadCache::new(File::open(file).ok()?);
    let elf = object::File::parse(&content).ok().filter(|elf| elf.kind() != ObjectKind::Relocatable)?;
    Some(Elf {
        path: paths::with_slashes(&file.strip_prefix(root).unwrap_or(file).to_string_lossy()),
        sha256: files::sha256(file).ok()?,
        build_id: elf.build_id().ok().flatten().map(hex::encode),
        root: root.to_owned(),
    })
}
