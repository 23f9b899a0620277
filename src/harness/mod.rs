//! Tells what judges (the harness) from what is judged (the subject). Paths are from the project root, with `/`.

pub mod bench;
mod hashes;
mod names;
mod outputs;
mod survey;
mod written;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use glob::{MatchOptions, Pattern};
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

pub use self::names::is_test_file;
use self::names::{CONFTEST, PYTEST_SETTINGS, SHARED_SETTINGS, is_within, split};
pub use self::survey::{HarnessPlan, Survey};
pub use self::written::{bench_digest, entry_digest};
use crate::record::{Mode, TargetKey, TestType};
use crate::registry::format::PythonRunner;
use crate::registry::{Registry, Target, paths};

pub const LOCK_FILE: &str = "test_envs.lock";
/// A folder with one of these is a virtualenv, a conda environment, a cache or a build.
const FOREIGN_MARKS: [&str; 4] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt"];

/// Rules that are read off today's project once, and then hold for the paths of any tree.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Harness {
    /// Single files, which need not exist.
    named: BTreeSet<String>,
    bench: BTreeSet<String>,
    /// The folders that cases are collected from. They may hold the subject too.
    searched: BTreeSet<String>,
    /// Folders with nothing but tests, their helpers and their data.
    test_folders: BTreeSet<String>,
    /// A `command` runs it, so tests in other languages than Python count, wherever they are.
    has_command: bool,
    added: Globs,
    /// What runs build or write.
    generated: Globs,
    own_folders: Vec<String>,
}

impl Harness {
    pub fn of(registry: &Registry, target: Target, mode: Mode) -> Self {
        Self::of_targets(registry, &[target], mode)
    }

    /// Also for the scope `all`.
    pub fn of_key(registry: &Registry, key: &TargetKey, mode: Mode) -> Self {
        let all = || registry.targets_of(TestType::Scope).collect();
        Self::of_targets(registry, &registry.target(key).map_or_else(all, |one| vec![one]), mode)
    }

    pub fn of_targets(registry: &Registry, targets: &[Target], mode: Mode) -> Self {
        let (root, reports) = (&registry.root, &registry.file.reports);
        let artifacts = targets.iter().flat_map(|target| &target.table.artifacts);
        let added = targets.iter().flat_map(|target| &target.table.harness);
        let own_folders = [&reports.dir, &reports.docs_dir].into_iter().filter(|folder| *folder != ".");
        let mut harness = Self {
            named: [registry.file_name(), LOCK_FILE.to_owned()].into(),
            added: Globs::new(root, added.chain(&registry.file.project.harness)),
            generated: Globs::new(root, artifacts.chain(&registry.generated_globs())),
            own_folders: own_folders.cloned().collect(),
            ..Self::default()
        };
        for target in targets {
            let equipment = bench::equipment_of(registry, *target).into_iter().map(|(_, table)| table);
            harness.bench.extend(bench::files_of(root, equipment));
            match target.command(mode) {
                Some(argv) => harness.add_command(root, argv),
                None => target.paths().iter().for_each(|path| harness.add_path(root, path, *target)),
            }
        }
        harness.bench.retain(|path| !harness.generated.matches(path));
        harness
    }

    /// Looks at no disk, so `path` may belong to another commit or another machine.
    pub fn contains(&self, path: &str) -> bool {
        if self.is_generated(path) {
            return false;
        }
        if self.is_named(path) {
            return true;
        }
        let (folder, name) = split(path);
        let is_searched = self.searched.iter().any(|searched| is_within(path, searched));
        let is_python = name.ends_with(".py");
        if is_python && (name == CONFTEST || is_test_file(name)) {
            return is_searched;
        }
        self.test_folders.iter().any(|tests| is_within(path, tests))
            || (is_searched || self.has_command && !is_python) && names::test_folder(folder).is_some()
            || self.has_command && is_test_file(name)
    }

    /// The project files that the commands of the target's equipment name, sorted.
    pub fn bench_files(&self) -> impl Iterator<Item = &str> {
        self.bench.iter().map(String::as_str)
    }

    /// The harness files that `root` has, sorted.
    pub fn files(&self, root: &Path) -> Vec<String> {
        let everywhere = self.has_command.then(String::new);
        let starts: BTreeSet<_> = self.searched.iter().chain(&self.test_folders).chain(&everywhere).collect();
        let is_outermost = |start: &&&String| !starts.iter().any(|other| other != *start && is_within(start, other));
        let mut found: BTreeSet<_> = starts.iter().filter(is_outermost).flat_map(|at| self.walk(root, at)).collect();
        found.extend(self.named.iter().chain(&self.bench).filter(|path| root.join(path).is_file()).cloned());
        let added = self.added.written.iter().flat_map(|glob| paths::matching(root, glob));
        found.extend(added.filter_map(|path| paths::inside(root, &path.to_string_lossy())));
        found.into_iter().filter(|path| self.contains(path)).collect()
    }

    /// The files and folders whose assertions count, beside those of any test file.
    pub fn python_places(&self) -> Vec<String> {
        let named = self.named.iter().chain(&self.added.written).map(|path| path.trim_end_matches("/**/*"));
        named.chain(self.test_folders.iter().map(String::as_str)).map(str::to_owned).collect()
    }

    /// Whether the registry or pytest asks for this very file.
    fn is_named(&self, path: &str) -> bool {
        self.named.contains(path) || self.bench.contains(path) || self.added.matches(path)
    }

    fn is_generated(&self, path: &str) -> bool {
        self.own_folders.iter().any(|folder| is_within(path, folder))
            || path.split('/').any(names::is_cache)
            || self.generated.matches(path)
    }

    /// The files below `start`, without hidden folders, environments and caches.
    fn walk<'a>(&'a self, root: &'a Path, start: &str) -> impl Iterator<Item = String> + use<'a> {
        let relative = |entry: &DirEntry| paths::inside(root, &entry.path().to_string_lossy());
        let is_entered = move |entry: &DirEntry| {
            !entry.file_name().to_string_lossy().starts_with('.')
                && relative(entry).is_some_and(|path| !self.is_generated(&path))
                && !FOREIGN_MARKS.iter().any(|mark| entry.path().join(mark).exists())
        };
        let entries = WalkDir::new(root.join(start)).min_depth(1).into_iter();
        let entries = entries.filter_entry(move |entry| !entry.file_type().is_dir() || is_entered(entry)).flatten();
        let files = entries.filter(|entry| entry.file_type().is_file() || entry.path().is_file());
        files.filter_map(move |entry| relative(&entry))
    }

    fn add_command(&mut self, root: &Path, argv: &[String]) {
        self.has_command = true;
        // A program that was built from the subject is not what judges it.
        let scripts = bench::files_named_by(root, argv).into_iter().filter(|path| {
            let is_script = || ["bat", "cmd", "ps1", "robot"].contains(&names::extension(path));
            is_test_file(path) || is_script() || names::is_source(path) && !names::is_compiled_source(path)
        });
        self.named.extend(scripts);
        if argv.iter().any(|word| ["pytest", "unittest", "tox", "nox"].contains(&word.as_str())) {
            self.searched.insert(String::new());
            self.add_settings(root, "");
        }
    }

    fn add_path(&mut self, root: &Path, written: &str, target: Target) {
        let path = paths::as_on_disk(root, paths::split_node_id(written).0);
        let is_folder = root.join(&path).is_dir();
        let folder = if path == "." {
            ""
        } else if is_folder {
            &path
        } else {
            split(&path).0
        };
        if is_folder {
            self.searched.insert(folder.to_owned());
        } else if is_test_file(&path) || !is_module_with_doctests(&root.join(&path)) {
            self.named.insert(path.clone());
        }
        let tests = names::test_folder(folder).or_else(|| holds_only_tests(root, folder, &path).then_some(folder));
        self.test_folders.extend(tests.map(str::to_owned));
        if target.table.runner != Some(PythonRunner::Unittest) {
            let above = folder.match_indices('/').map(|(end, _)| &folder[..end]);
            above.chain(["", folder]).for_each(|folder| self.add_settings(root, folder));
        }
    }

    fn add_settings(&mut self, root: &Path, folder: &str) {
        let path = |name: &str| if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") };
        self.named.extend(PYTEST_SETTINGS.into_iter().chain([CONFTEST]).map(path));
        let shared = SHARED_SETTINGS.iter().filter(|(name, section)| text_of(&root.join(path(name))).contains(section));
        self.named.extend(shared.map(|(name, _)| path(name)));
    }
}

fn text_of(file: &Path) -> String {
    crate::files::read_text(file).unwrap_or_default()
}

fn is_module_with_doctests(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "py") && text_of(file).contains(">>> ")
}

/// Whether `folder`, such as `hil`, has test files and no other source beside them.
fn holds_only_tests(root: &Path, folder: &str, listed: &str) -> bool {
    let entries: Vec<_> = fs::read_dir(root.join(folder)).into_iter().flatten().flatten().collect();
    let names: Vec<_> = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    let is_test = |name: &String| is_test_file(name) || name == CONFTEST;
    let is_code = |name: &String| match name.as_str() {
        "__init__.py" => !text_of(&root.join(folder).join(name)).trim().is_empty(),
        "src" | "lib" => true,
        _ => {
            names::is_source(name) && !is_test(name) && name != split(listed).1
                || names::test_folder(name).is_none() && root.join(folder).join(name).join("__init__.py").exists()
        }
    };
    !folder.is_empty() && names.iter().any(is_test) && !names.iter().any(is_code)
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Globs {
    written: Vec<String>,
    #[serde(skip)]
    compiled: OnceLock<Vec<Pattern>>,
}

impl Globs {
    /// A folder stands for all that is below it.
    fn new<'a>(root: &Path, globs: impl IntoIterator<Item = &'a String>) -> Self {
        let whole = |glob: String| match glob.strip_suffix("/**") {
            Some(folder) => format!("{folder}/**/*"),
            None if root.join(paths::as_on_disk(root, &glob)).is_dir() => format!("{glob}/**/*"),
            None => glob,
        };
        let written = globs.into_iter().filter_map(|glob| paths::inside(root, glob)).map(whole).collect();
        Self { written, compiled: OnceLock::new() }
    }

    fn matches(&self, path: &str) -> bool {
        let options = MatchOptions { case_sensitive: false, require_literal_separator: true, ..Default::default() };
        let compiled = self.compiled.get_or_init(|| self.written.iter().flat_map(|glob| Pattern::new(glob)).collect());
        compiled.iter().any(|glob| glob.matches_with(path, options))
    }
}
