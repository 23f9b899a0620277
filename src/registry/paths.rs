//! Paths as people write them in a registry.

use std::fs;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

/// With `/`. In double quotes TOML has already turned the `\t` of `"a\tests"` into a tab; that is undone.
pub fn with_slashes(path: &str) -> String {
    let escapes =
        [("\\", "/"), ("\t", "/t"), ("\n", "/n"), ("\r", "/r"), ("\x08", "/b"), ("\x0c", "/f"), ("\x1b", "/e")];
    escapes.iter().fold(path.to_owned(), |path, (from, to)| path.replace(from, to))
}

/// The file part of a node id, and the rest from its first `::`.
pub fn split_node_id(path: &str) -> (&str, &str) {
    path.split_at(path.find("::").unwrap_or(path.len()))
}

/// `path` relative to `root` without `.` and `..`, or nothing if it leaves the root.
pub fn inside(root: &Path, path: &str) -> Option<String> {
    let (file, node) = split_node_id(path);
    // As it is written first, since with `/` Windows no longer knows a prefix such as `\\?\UNC\`.
    let file = with_slashes(Path::new(file).strip_prefix(root).ok().and_then(Path::to_str).unwrap_or(file));
    let is_absolute = file.starts_with('/') || file.get(1..2) == Some(":");
    let file = if is_absolute { with_slashes(Path::new(&file).strip_prefix(root).ok()?.to_str()?) } else { file };
    let mut parts = Vec::new();
    for part in file.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." {
            parts.pop()?;
        } else {
            parts.push(part);
        }
    }
    Some(if parts.is_empty() { format!(".{node}") } else { parts.join("/") + node })
}

/// `path` in the letter case that the disk has, so that a registry written on Windows works on Linux.
pub fn as_on_disk(root: &Path, path: &str) -> String {
    let (file, node) = split_node_id(path);
    if root.join(file).exists() {
        return path.to_owned();
    }
    let mut found = String::new();
    for part in file.split('/') {
        let folder = root.join(&found);
        let names =
            fs::read_dir(&folder).into_iter().flatten().flatten().filter_map(|e| e.file_name().into_string().ok());
        let mut alike = names.filter(|name| name.to_lowercase() == part.to_lowercase());
        let name = if folder.join(part).exists() { None } else { alike.next() };
        found = found + name.as_deref().unwrap_or(part) + "/";
    }
    found.pop();
    found + node
}

/// The files under `root` that match `pattern`, in order and in any letter case.
pub fn matching(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = with_slashes(pattern);
    let literal = root.join(as_on_disk(root, &pattern));
    if literal.is_file() {
        return vec![literal];
    }
    // The root is never part of a pattern: on a mapped drive it starts with `\\?\UNC\`, where glob finds nothing.
    let mut found = vec![root.to_owned()];
    for part in Path::new(&pattern).components() {
        found = found.iter().flat_map(|folder| matching_part(folder, part)).collect();
        found.sort();
        found.dedup();
    }
    found.retain(|path| path.is_file());
    found
}

fn matching_part(folder: &Path, part: Component) -> Vec<PathBuf> {
    let Component::Normal(name) = part else { return vec![folder.join(part)] };
    let name = name.to_string_lossy();
    if name == "**" {
        let below = WalkDir::new(folder).follow_links(true).into_iter().flatten();
        return below.filter(|entry| entry.file_type().is_dir()).map(|entry| entry.into_path()).collect();
    }
    if !name.contains(['*', '?', '[']) {
        return Vec::from_iter(Some(folder.join(as_on_disk(folder, &name))).filter(|path| path.exists()));
    }
    let Ok(pattern) = glob::Pattern::new(&name) else { return Vec::new() };
    let options = glob::MatchOptions { case_sensitive: false, ..Default::default() };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| pattern.matches_with(&entry.file_name().to_string_lossy(), options))
        .map(|entry| entry.path())
        .collect()
}
