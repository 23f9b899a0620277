//! What a file's name says about its job.

/// Where pytest, and only pytest, keeps its settings.
pub const PYTEST_SETTINGS: [&str; 4] = ["pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"];
/// Files that hold pytest's settings if they have the section.
pub const SHARED_SETTINGS: [(&str, &str); 3] =
    [("pyproject.toml", "[tool.pytest"), ("tox.ini", "[pytest]"), ("setup.cfg", "[tool:pytest]")];
pub const CONFTEST: &str = "conftest.py";

const COMPILED: [&str; 12] = ["c", "h", "cc", "cpp", "cxx", "hpp", "hh", "s", "asm", "ld", "ino", "rs"];
const SCRIPTED: [&str; 13] = ["py", "go", "js", "mjs", "cjs", "ts", "jsx", "tsx", "java", "kt", "cs", "rb", "sh"];
const CACHES: [&str; 7] =
    ["__pycache__", "node_modules", ".git", ".pytest_cache", ".hypothesis", ".mypy_cache", ".ruff_cache"];

/// The folder, which is empty for the root, and the name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

pub fn extension(path: &str) -> &str {
    split(path).1.rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// Whether `path` is `folder` or lies below it. An empty `folder` is the root.
pub fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn is_cache(name: &str) -> bool {
    CACHES.contains(&name)
}

pub fn is_compiled_source(path: &str) -> bool {
    COMPILED.iter().any(|known| known.eq_ignore_ascii_case(extension(path)))
}

pub fn is_source(path: &str) -> bool {
    is_compiled_source(path) || SCRIPTED.contains(&extension(path))
}

/// Such as `test_uart.py`, `tests.py`, `crc_test.go`, `crc.test.js` or `CrcTest.java`.
pub fn is_test_file(path: &str) -> bool {
    let Some((stem, _)) = split(path).1.rsplit_once('.') else { return false };
    let ends = ["_test", "_tests", ".test", ".spec", "_spec", "Test", "Tests"];
    (matches!(stem, "test" | "tests") || stem.starts_with("test_") || ends.iter().any(|end| stem.ends_with(end)))
        && is_source(path)
}

/// The outermost folder on the way to `folder` whose name says that it holds tests.
pub fn test_folder(folder: &str) -> Option<&str> {
    let is_for_tests = |name: &str| {
        ["test", "tests", "testdata", "__tests__"].iter().any(|known| known.eq_ignore_ascii_case(name))
            || ["test_", "tests_"].iter().any(|start| name.starts_with(start))
            || ["_tests", "-tests"].iter().any(|end| name.ends_with(end))
    };
    let ends = folder.match_indices('/').map(|(end, _)| end).chain([folder.len()]);
    ends.map(|end| &folder[..end]).find(|above| is_for_tests(split(above).1))
}

/// Words and pictures for people.
pub fn is_document(path: &str) -> bool {
    let (folder, name) = split(path);
    let is_one_of = |kinds: &[&str]| kinds.iter().any(|kind| kind.eq_ignore_ascii_case(extension(name)));
    let is_prose = is_one_of(&["md", "rst", "adoc", "pdf", "docx"]);
    let stem = name.split('.').next().unwrap_or_default();
    let is_well_known =
        ["README", "LICENSE", "CHANGELOG", "NOTES", "TODO"].iter().any(|it| it.eq_ignore_ascii_case(stem));
    let is_in_docs = || folder.split('/').any(|part| matches!(part, "doc" | "docs"));
    is_well_known && (is_prose || is_one_of(&["", "txt"]))
        || is_prose && folder.is_empty()
        || (is_prose || is_one_of(&["txt", "png", "jpg", "svg", "html"])) && is_in_docs()
}

/// Settings of editors, git, CI and the documentation site.
pub fn is_for_other_tools(path: &str) -> bool {
    let names = [".gitignore", ".gitattributes", ".editorconfig", ".gitlab-ci.yml", ".mcp.json", "mkdocs.yml"];
    names.contains(&split(path).1) || [".github", ".vscode", ".idea", ".cursor"].iter().any(|it| is_within(path, it))
}

/// What runs commonly leave behind. It matters where git cannot say what is ignored.
pub fn is_output(path: &str) -> bool {
    ["log", "pyc", "pid", "tmp", "o", "obj"].contains(&extension(path)) || split(path).1.starts_with(".coverage")
}
