//! Finds the files that pytest would collect, without running it.

use std::path::Path;

use glob::Pattern;
use walkdir::{DirEntry, WalkDir};

use super::markers;
use super::node_ids::covers;
use super::pytest_settings::PytestSettings;
use crate::registry::{self, paths};

const MAX_SOURCE_BYTES: u64 = 16 << 20;
/// A file that marks one of these is a virtualenv, a conda environment, a cache or another project.
const FOREIGN_FOLDER_MARKS: [&str; 4] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", registry::FILE_NAME];

/// Every file that pytest would look at.
pub fn visited_files(root: &Path, settings: &PytestSettings) -> Vec<String> {
    let relative = |entry: &DirEntry| {
        entry
            .path()
            .strip_prefix(root)
            .unwrap_or(entry.path())
            .to_string_lossy()
            .replace(std::path::MAIN_SEPARATOR, "/")
    };
    let mut ignored = ignored_by_conftest(root, "", settings);
    let is_visited = |entry: &DirEntry| {
        let (path, is_folder) = (relative(entry), entry.file_type().is_dir());
        let name = entry.file_name().to_string_lossy();
        let is_foreign = || FOREIGN_FOLDER_MARKS.iter().any(|mark| entry.path().join(mark).exists());
        let is_unwanted = name.starts_with('.')
            || name == "site-packages"
            || settings.passes_over(&path, is_folder)
            || ignored.iter().any(|glob| glob.matches(&path));
        if is_folder {
            ignored.extend(ignored_by_conftest(root, &format!("{path}/"), settings));
        }
        settings.test_paths.iter().any(|wanted| covers(&path, wanted)) || !(is_unwanted || is_folder && is_foreign())
    };
    let entries = WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter().filter_entry(is_visited).flatten();
    entries.filter(|entry| entry.file_type().is_file() || entry.path().is_file()).map(|it| relative(&it)).collect()
}

/// `folder` is empty, or ends in `/`.
fn ignored_by_conftest(root: &Path, folder: &str, settings: &PytestSettings) -> Vec<Pattern> {
    let source = source_of(&root.join(folder).join("conftest.py")).unwrap_or_default();
    let listed = |name| markers::strings_in(&source, name, settings).into_iter();
    let exact = listed("collect_ignore")
        .filter_map(|path| Some(Pattern::escape(&paths::inside(root, &format!("{folder}{path}"))?)));
    let globs = listed("collect_ignore_glob").map(|glob| Pattern::escape(folder) + &glob);
    exact.chain(globs).filter_map(|glob| Pattern::new(&glob).ok()).collect()
}

pub fn source_of(path: &Path) -> std::io::Result<String> {
    if path.metadata()?.len() > MAX_SOURCE_BYTES {
        return Err(std::io::Error::other(format!("it is larger than {} MB", MAX_SOURCE_BYTES >> 20)));
    }
    crate::files::read_text(path)
}
