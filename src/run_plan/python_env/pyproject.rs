//! What `pyproject.toml` says of the project's tool and its dependencies.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use toml::Value;

use super::{toml_of, upwards, value_at};
use crate::host;

/// The extras and dependency groups that tests are taken to need.
const FOR_TESTS: [&str; 4] = ["test", "tests", "testing", "dev"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Manager {
    Uv,
    Poetry,
}

pub struct Pyproject {
    pub folder: PathBuf,
    document: Value,
}

impl Pyproject {
    pub(super) fn in_folder(folder: &Path) -> Option<Self> {
        Some(Self { folder: folder.to_owned(), document: toml_of(&folder.join("pyproject.toml"))? })
    }

    /// A lock file shows which tool is in use better than settings do.
    pub fn manager(&self) -> Option<Manager> {
        let has_file = |name| self.folder.join(name).is_file();
        let signs = [
            (has_file("uv.lock"), Manager::Uv),
            (has_file("poetry.lock") || has_file("poetry.toml") || self.has("tool.poetry"), Manager::Poetry),
            (self.has("tool.uv") || self.uv_workspace().is_some(), Manager::Uv),
            (self.has("project") && host::setting("UV_PROJECT_ENVIRONMENT").is_some(), Manager::Uv),
            (
                self.get("build-system.build-backend").is_some_and(|it| it.to_string().contains("poetry")),
                Manager::Poetry,
            ),
        ];
        signs.into_iter().find(|(is_there, _)| *is_there).map(|(_, manager)| manager)
    }

    /// The folder of the workspace that this project is a member of.
    pub(super) fn uv_workspace(&self) -> Option<PathBuf> {
        let workspace = upwards(&self.folder).skip(1).find_map(Self::in_folder)?;
        let member = self.folder.strip_prefix(&workspace.folder).ok()?;
        let lists = |key| {
            let mut patterns = strings(workspace.get(key)).filter_map(|pattern| glob::Pattern::new(pattern).ok());
            patterns.any(|pattern| pattern.matches_path(member))
        };
        (lists("tool.uv.workspace.members") && !lists("tool.uv.workspace.exclude")).then_some(workspace.folder)
    }

    pub fn is_locked(&self) -> bool {
        ["uv.lock", "poetry.lock"].iter().any(|name| self.folder.join(name).is_file())
    }

    /// Whether pip can read its dependencies, which it cannot in Poetry's own tables.
    pub fn is_standard(&self) -> bool {
        self.has("project") || self.has("dependency-groups")
    }

    /// The extras or groups in `table` that tests are taken to need.
    pub fn for_tests(&self, table: &str) -> impl Iterator<Item = &'static str> {
        FOR_TESTS.into_iter().filter(move |name| self.has(&format!("{table}.{name}")))
    }

    /// The arguments of `pip install` for the project and what its tests need.
    pub fn pip_arguments(&self, with_project: bool) -> Vec<String> {
        let with_project = with_project && self.is_package();
        let extras: Vec<_> = self.for_tests("project.optional-dependencies").collect();
        let mut lists: IndexSet<_> = FOR_TESTS.iter().map(|name| format!("dependency-groups.{name}")).collect();
        let mut arguments = Vec::new();
        if with_project {
            let extras = if extras.is_empty() { String::new() } else { format!("[{}]", extras.join(",")) };
            arguments.extend(["--editable".into(), format!("{}{extras}", self.folder.display())]);
        } else {
            lists.insert("project.dependencies".into());
            lists.extend(extras.iter().map(|name| format!("project.optional-dependencies.{name}")));
        }
        let own_name = self.get("project.name").and_then(Value::as_str).filter(|_| !with_project).map(normalized);
        let mut lists: IndexSet<_> = lists.into_iter().map(|list| (list, BTreeSet::new())).collect();
        // Each list may add others, which are then read in their turn, under the markers of the entries that added them.
        let mut position = 0;
        while let Some((list, outer)) = lists.get_index(position).cloned() {
            position += 1;
            for entry in self.list(&list).into_iter().flatten() {
                let included = entry.get("include-group").and_then(Value::as_str);
                lists.extend(included.map(|name| (format!("dependency-groups.{}", normalized(name)), outer.clone())));
                let Some(whole) = entry.as_str() else { continue };
                let (requirement, marker) = whole.split_once(';').map_or((whole, None), |(it, on)| (it, Some(on)));
                let markers: BTreeSet<_> = outer.iter().copied().chain(marker.map(str::trim)).collect();
                let name = requirement.split(|sign: char| !sign.is_alphanumeric() && !"-_.".contains(sign)).next();
                if own_name.is_some() && name.map(normalized) == own_name {
                    let extras = requirement.split(['[', ']']).nth(1).into_iter().flat_map(|all| all.split(','));
                    let extras =
                        extras.map(|name| format!("project.optional-dependencies.{}", normalized(name.trim())));
                    lists.extend(extras.map(|list| (list, markers.clone())));
                } else if outer.is_empty() {
                    arguments.push(whole.into());
                } else {
                    arguments.push(format!("{requirement} ; ({})", Vec::from_iter(markers).join(") and (")));
                }
            }
        }
        if !with_project {
            let files = self.get("tool.setuptools.dynamic.dependencies.file");
            let files = strings(files).chain(files.and_then(Value::as_str));
            arguments.extend(files.flat_map(|file| ["-r".to_owned(), file.to_owned()]));
        }
        arguments
    }

    /// Many firmware projects only list dependencies, and have nothing that pip could build.
    fn is_package(&self) -> bool {
        let has_file = |name| self.folder.join(name).is_file();
        let has_sources = || !crate::registry::paths::matching(&self.folder, "src/*/__init__.py").is_empty();
        let is_refused = ["tool.uv.package", "tool.poetry.package-mode"]
            .into_iter()
            .any(|key| self.get(key).and_then(Value::as_bool) == Some(false));
        let can_be_built = match self.has("project") {
            true => self.has("build-system") || self.has("tool.setuptools") || has_file("setup.py") || has_sources(),
            false => self.has("build-system") && (has_file("setup.py") || has_file("setup.cfg")),
        };
        can_be_built && !is_refused
    }

    /// The last key is compared as pip compares the names of extras and groups.
    fn list(&self, keys: &str) -> Option<&Vec<Value>> {
        let (table, wanted) = keys.rsplit_once('.')?;
        self.get(table)?.as_table()?.iter().find(|(name, _)| normalized(name) == wanted)?.1.as_array()
    }

    fn get(&self, keys: &str) -> Option<&Value> {
        value_at(&self.document, keys)
    }

    fn has(&self, keys: &str) -> bool {
        self.get(keys).is_some()
    }
}

/// As pip compares the names of packages.
fn normalized(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extras_and_groups_are_found_in_any_spelling_and_keep_their_markers() {
        let document = r#"
            project.name = "fw"
            [project.optional-dependencies]
            hw-tools = ["pyserial"]
            win = ["pywin32; python_version>='3.9'"]
            test = ["fw[hw_tools]", "fw[win]; sys_platform=='win32'"]
            [dependency-groups]
            Lab_Kit = ["pyvisa"]
            dev = [{ include-group = "lab-kit" }]"#;
        let project = Pyproject { folder: PathBuf::new(), document: Value::Table(document.parse().unwrap()) };
        let on_windows = "pywin32 ; (python_version>='3.9') and (sys_platform=='win32')";
        assert_eq!(project.pip_arguments(false), ["pyvisa", "pyserial", on_windows]);
    }
}
