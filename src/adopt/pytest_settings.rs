//! The project's own pytest settings, as far as they decide what is collected.

use std::collections::HashMap;
use std::path::Path;

use configparser::ini::Ini;
use glob::Pattern;

use super::node_ids::{covers, last_part};
use crate::registry::paths;

/// In pytest's order: each file, and the sections of it that count.
const PLACES: [(&str, &[&str]); 7] = [
    ("pytest.toml", &["pytest"]),
    (".pytest.toml", &["pytest"]),
    ("pytest.ini", &["pytest"]),
    (".pytest.ini", &["pytest"]),
    ("pyproject.toml", &["tool.pytest.ini_options", "tool.pytest"]),
    ("tox.ini", &["pytest"]),
    ("setup.cfg", &["tool:pytest"]),
];

type Options = HashMap<String, Vec<String>>;

pub struct PytestSettings {
    /// Those that exist, relative to the root.
    pub test_paths: Vec<String>,
    /// Python files that the settings name. pytest collects those whatever they are called.
    pub named_files: Vec<String>,
    /// Any source or text file may then hold tests.
    pub collects_doctests: bool,
    files: Vec<Pattern>,
    cpp_files: Vec<Pattern>,
    added_options: String,
    classes: Vec<Pattern>,
    functions: Vec<Pattern>,
    unvisited: Vec<Pattern>,
    ignored: Vec<Pattern>,
}

impl PytestSettings {
    /// A file that cannot be read counts as absent: pytest will say what is wrong with it.
    pub fn of(root: &Path) -> Self {
        let mut options = settings_in(root).map(|(_, options)| options).unwrap_or_default();
        let addopts = options.get("addopts").cloned().unwrap_or_default();
        let before = std::iter::once("").chain(addopts.iter().map(String::as_str));
        let mut named = options.get("testpaths").cloned().unwrap_or_default();
        for (option, word) in before.zip(&addopts) {
            let setting = ["-o", "--override-ini"].contains(&option).then_some(word.as_str());
            if let Some((key, value)) =
                setting.or(word.strip_prefix("--override-ini=")).and_then(|it| it.split_once('='))
            {
                options.insert(key.into(), split(value));
            } else if !word.starts_with('-') && !["--deselect", "--ignore"].iter().any(|it| option.starts_with(it)) {
                named.push(word.clone());
            }
        }
        let named =
            named.iter().filter(|word| word.ends_with(".py") && !word.contains('*')).flat_map(|it| existing(root, it));
        let words = |key: &str, default: &str| options.get(key).cloned().unwrap_or_else(|| split(default));
        let patterns = |key, default, suffix: &str| {
            let pattern = |word: &String| Pattern::new(&format!("{}{suffix}", word.trim_end_matches(suffix))).ok();
            words(key, default).iter().filter_map(pattern).collect()
        };
        let added = words("addopts", "")
            .join(" ")
            .replace("--ignore ", "--ignore=")
            .replace("--ignore-glob ", "--ignore-glob=");
        let given = |option: &'static str| added.split(' ').filter_map(move |word| word.strip_prefix(option));
        let exact = given("--ignore=").filter_map(|path| Some(Pattern::escape(&paths::inside(root, path)?)));
        let globs = given("--ignore-glob=").map(|glob| paths::with_slashes(glob.trim_matches(['"', '\''])));
        let ignored = exact.chain(globs).filter_map(|glob| Pattern::new(&glob).ok());
        Self {
            test_paths: words("testpaths", "").iter().flat_map(|pattern| existing(root, pattern)).collect(),
            named_files: named.collect(),
            collects_doctests: added.contains("--doctest-modules") || added.contains("--doctest-glob"),
            files: patterns("python_files", "test_*.py *_test.py", ""),
            cpp_files: patterns("cpp_files", "test_* *_test", std::env::consts::EXE_SUFFIX),
            added_options: added.clone(),
            classes: patterns("python_classes", "Test", "*"),
            functions: patterns("python_functions", "test", "*"),
            unvisited: patterns("norecursedirs", "*.egg _darcs build CVS dist node_modules venv {arch}", ""),
            ignored: ignored.collect(),
        }
    }

    /// What `python -m unittest` would find in place of pytest.
    pub fn for_unittest(self) -> Self {
        Self { files: Vec::from_iter(Pattern::new("test*.py").ok()), ..self }
    }

    pub fn is_in_test_paths(&self, path: &str) -> bool {
        self.test_paths.is_empty() || self.test_paths.iter().any(|wanted| covers(wanted, path))
    }

    pub fn is_test_file(&self, path: &str) -> bool {
        path.ends_with(".py") && matches_path(&self.files, path)
    }

    /// Whether it has a name that pytest-cpp looks for.
    pub fn is_cpp_test(&self, path: &str) -> bool {
        matches_path(&self.cpp_files, path)
    }

    /// Whether an option in `addopts` starts with `start`.
    pub fn has_option(&self, start: &str) -> bool {
        self.added_options.split(' ').any(|word| word.starts_with(start))
    }

    pub fn passes_over(&self, path: &str, is_folder: bool) -> bool {
        self.ignored.iter().any(|ignored| ignored.matches(path)) || is_folder && matches_path(&self.unvisited, path)
    }

    pub fn is_test_class(&self, name: &str) -> bool {
        self.classes.iter().any(|pattern| pattern.matches(name))
    }

    pub fn is_test_function(&self, name: &str) -> bool {
        self.functions.iter().any(|pattern| pattern.matches(name))
    }
}

/// The file of settings that pytest would take in this folder.
pub fn settings_file_in(folder: &Path) -> Option<&'static str> {
    settings_in(folder).map(|(file, _)| file)
}

fn settings_in(folder: &Path) -> Option<(&'static str, Options)> {
    PLACES.iter().find_map(|(file, sections)| Some((*file, options_in(&folder.join(file), sections)?)))
}

/// A pattern without `/` is for the last part of the path.
fn matches_path(patterns: &[Pattern], path: &str) -> bool {
    let name = last_part(path);
    patterns.iter().any(|pattern| pattern.matches(if pattern.as_str().contains('/') { path } else { name }))
}

fn existing(root: &Path, pattern: &str) -> Vec<String> {
    let pattern = format!("{}/{}", Pattern::escape(&root.to_string_lossy()), paths::with_slashes(pattern));
    let found = glob::glob(&pattern).into_iter().flatten().flatten();
    found.filter_map(|path| paths::inside(root, path.strip_prefix(root).ok()?.to_str()?)).collect()
}

fn split(words: &str) -> Vec<String> {
    words.split_whitespace().map(|word| word.trim_matches(['"', '\'']).to_owned()).collect()
}

fn options_in(file: &Path, sections: &[&str]) -> Option<Options> {
    let text = crate::files::read_text(file).ok()?;
    if file.extension()? == "toml" {
        let document = toml::Value::Table(text.parse().ok()?);
        let mut found = sections.iter().filter_map(|keys| keys.split('.').try_fold(&document, |up, key| up.get(key)));
        let words = |value: &toml::Value| match value.as_array() {
            Some(items) => items.iter().filter_map(|item| item.as_str().map(str::to_owned)).collect(),
            None => split(value.as_str().unwrap_or_default()),
        };
        return Some(found.next()?.as_table()?.iter().map(|(key, value)| (key.clone(), words(value))).collect());
    }
    let mut parser = Ini::new();
    parser.set_multiline(true);
    let section = parser.read(text).ok()?.remove(sections[0])?;
    Some(section.into_iter().map(|(key, value)| (key, split(&value.unwrap_or_default()))).collect())
}
