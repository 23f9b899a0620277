//! Finds the project's file that a compiler, a debugger or a message means.

use std::path::Path;

use crate::registry::paths;

/// `written` relative to `root`. It may come from a build in another folder, in a container or on another machine.
pub fn in_project(root: &Path, written: &str) -> Option<String> {
    let existing = |path: &str| {
        let path = paths::as_on_disk(root, &paths::inside(root, path)?);
        root.join(&path).is_file().then_some(path)
    };
    if let Some(path) = existing(written) {
        return Some(path);
    }
    let slashed = written.replace('\\', "/");
    let is_absolute = slashed.starts_with('/') || slashed.get(1..2) == Some(":");
    // A file that is there is either the project's by a link, or a library's. No name may make us ask another machine.
    if is_absolute
        && !slashed.starts_with("//")
        && let Ok(real) = dunce::canonicalize(written)
    {
        return existing(real.to_str()?);
    }
    let mut parts = Vec::new();
    for part in slashed.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." { parts.truncate(parts.len().saturating_sub(1)) } else { parts.push(part) }
    }
    // A bare `main.c` at the end of a foreign path could be anyone's.
    let starts = 0..parts.len().saturating_sub(usize::from(is_absolute));
    starts.into_iter().find_map(|start| existing(&parts[start..].join("/")))
}
