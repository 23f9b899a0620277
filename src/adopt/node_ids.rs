//! Paths and pytest's node ids, as text with `/`.

/// Whether running `path` (a folder, file or node id) collects `node_id`.
pub fn covers(path: &str, node_id: &str) -> bool {
    let rest = node_id.strip_prefix(path);
    path == "." || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '[']) || rest.starts_with("::"))
}

/// The file and the classes around a test.
pub fn enclosing(node_id: &str) -> impl Iterator<Item = &str> {
    node_id.match_indices("::").map(|(end, _)| &node_id[..end])
}

/// Outermost first.
pub fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

pub fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn folder_named<'a>(path: &'a str, names: &[&str]) -> Option<&'a str> {
    parents(path).find(|folder| names.contains(&last_part(folder).to_lowercase().as_str()))
}
