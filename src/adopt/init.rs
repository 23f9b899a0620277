//! `init`: writes a registry, or adds what is new to the one that is there.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use toml_edit::{DocumentMut, Item, Value};

use super::comments::CommentedOut;
use super::document::ConfigFile;
pub use super::document::Saved;
use super::draft::{self, NewTarget};
use super::hosts::McpHost;
use super::node_ids::{covers, enclosing, folder_named, last_part, parents};
use super::survey::{Declared, MarkedCase, PlainFile, ProjectSurvey, hardware_folder};
use super::{check, ignore_rules, preload};
use crate::record::{Mode, TestType};
use crate::refusal::Result;
use crate::registry::format::PythonRunner;
use crate::registry::{self, ALL_SCOPES, Registry};
use crate::run_plan::{interpreter, python_env};

/// One scope, however it is divided inside.
const UNIT_FOLDERS: [&str; 2] = ["unit", "unit_tests"];

#[derive(Serialize)]
pub struct Adopted {
    pub root: PathBuf,
    pub files: Vec<WrittenFile>,
    pub added: Vec<Addition>,
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
    /// A run would fail for lack of pytest or of the project's packages.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_setup: bool,
}

#[derive(Serialize)]
pub struct WrittenFile {
    pub path: String,
    pub change: Saved,
}

/// A new target, or new paths of one that was there.
#[derive(Serialize)]
pub struct Addition {
    pub test_type: TestType,
    pub name: String,
    pub paths: Vec<String>,
}

/// The registry that other commands would use, unless the working directory is a project of its own.
pub fn registry_path(explicit: Option<&Path>) -> PathBuf {
    let is_named = explicit.is_some() || crate::host::setting("TEST_ENVS_REGISTRY").is_some();
    let is_project = [".git", "pyproject.toml", "setup.py"].iter().any(|mark| Path::new(mark).exists());
    registry::locate(explicit).ok().filter(|_| is_named || !is_project).unwrap_or(registry::FILE_NAME.into())
}

/// Writes nothing until every file's new text is known to be valid.
pub fn init(path: &Path, hosts: &[McpHost]) -> Result<Adopted> {
    let empty = Registry::parse(path, "version = 1")
        .map_err(|cause| cause.code.because(format!("{cause}. Run `test-envs init` in the project's folder.")))?;
    let document = ConfigFile::open(&empty.path)?;
    let is_first = document.text.trim().is_empty();
    let text = if is_first { draft::opening(&empty.root) } else { document.text.clone() };
    let before = Registry::parse(path, &text)?;
    let survey = ProjectSurvey::of(&before);

    let (mut added, unwanted) = (Vec::new(), CommentedOut::in_text(&text));
    let extended = extend_test_ids(&text, &before, &survey, &unwanted, &mut added);
    let mut text = extended.map_err(|cause| document.unusable(cause))?;
    for target in new_targets(&before, &survey) {
        if !unwanted.has_header(&target.header()) && !target.paths.iter().all(|path| unwanted.has_path(path)) {
            text = format!("{}\n{}", text.trim_end_matches('\n'), target.table());
            added.push(Addition { test_type: target.test_type, name: target.name, paths: target.paths });
        }
    }
    let after = Registry::parse(path, &text).map_err(|cause| document.unusable(cause))?;

    let mut warnings = check::warnings(&after, &survey, &unwanted);
    let mut edits = vec![(after.store().relative(&after.path), document, text)];
    if let Some((file, rules)) = ignore_rules::for_reports(&after.store()).filter(|_| is_first) {
        edits.push((after.store().relative(&file), ConfigFile::open(&file)?, rules));
    }
    for host in hosts {
        let settings = ConfigFile::open(&after.root.join(host.file()))?;
        let text = host.with_server(&settings, &after, &mut warnings)?;
        edits.push((host.file().to_owned(), settings, text));
    }
    let saved = edits.into_iter().map(|(path, document, text)| Ok(WrittenFile { path, change: document.save(&text)? }));
    let files = saved.collect::<Result<_>>()?;
    let hints = Vec::from_iter(preload::hint(&after, &survey.sources));
    Ok(Adopted { files, added, warnings, hints, needs_setup: needs_setup(&after), root: after.root })
}

fn needs_setup(registry: &Registry) -> bool {
    let declares_packages = registry.file.project.requirements.is_some()
        || python_env::pyproject_of(&registry.root).is_some_and(|it| it.is_standard() || it.manager().is_some());
    let has_own = python_env::find(&registry.root).is_ok_and(|own| own.is_some());
    let with_paths = registry.targets().filter(|target| !target.paths().is_empty());
    let needs = with_paths
        .map(|target| (registry.python_of(Some(target)), target.table.runner != Some(PythonRunner::Unittest)));
    needs.collect::<BTreeSet<_>>().into_iter().any(|(configured, needs_pytest)| {
        let Ok(python) = interpreter::find(&registry.root, configured) else { return true };
        needs_pytest && !python_env::has_package(&python, "pytest")
            || declares_packages && configured.is_none() && !has_own
    })
}

/// Adds newly marked cases to the TEST IDs that are already registered.
fn extend_test_ids(
    text: &str,
    registry: &Registry,
    survey: &ProjectSurvey,
    unwanted: &CommentedOut,
    added: &mut Vec<Addition>,
) -> Result<String, toml_edit::TomlError> {
    let mut document: DocumentMut = text.parse()?;
    for target in registry.targets_of(TestType::TestId).filter(|target| !target.paths().is_empty()) {
        let Some(declared) = survey.declared.get(&target.name.to_lowercase()) else { continue };
        // Whether a HIL case may join a target that runs without the gate is for a person to decide.
        let fitting = check::unlisted(registry, target, declared).filter(|case| {
            case.mode() == Mode::Mock || target.default_mode() == Mode::Hil && !target.modes().contains(&Mode::Mock)
        });
        let paths = outermost(fitting.filter(|case| !unwanted.has_path(&case.node_id)));
        if !paths.is_empty() {
            append_paths(&mut document["pytest"][target.name]["path"], &paths);
            added.push(Addition { test_type: TestType::TestId, name: target.name.to_owned(), paths });
        }
    }
    Ok(if added.is_empty() { text.to_owned() } else { document.to_string() })
}

fn append_paths(item: &mut Item, paths: &[String]) {
    match item.as_value_mut() {
        Some(Value::Array(list)) => paths.iter().for_each(|path| draft::push_on_own_line(list, path)),
        Some(single) => {
            let mut list = draft::path_value(&[&[single.as_str().unwrap_or_default().to_owned()], paths].concat());
            *list.decor_mut() = single.decor().clone();
            *single = list;
        }
        None => {}
    }
}

fn new_targets(registry: &Registry, survey: &ProjectSurvey) -> Vec<NewTarget> {
    let mut names: HashSet<_> = registry.targets().map(|target| target.name.to_lowercase()).collect();
    let unregistered = survey.declared.iter().filter(|(name, _)| names.insert((*name).clone()));
    let mut targets: Vec<_> = unregistered.map(|(_, declared)| marked_test_id(declared)).collect();
    names.insert(ALL_SCOPES.into());

    let listed: Vec<_> = registry.targets().flat_map(|target| check::paths_on_disk(registry, target)).collect();
    let is_new = |path: &str| !listed.iter().any(|listed| covers(registry::paths::split_node_id(listed).0, path));
    let plain = survey.plain_files.iter().filter(|file| is_new(&file.path) && hardware_folder(&file.path).is_none());
    let plain: Vec<_> = plain.collect();
    let hardware: BTreeSet<_> = check::ungated(registry, survey).filter_map(hardware_folder).collect();
    for folder in hardware {
        let (name, paths) = (free_name(folder, true, &mut names), vec![folder.to_owned()]);
        targets.push(NewTarget { test_type: TestType::TestId, name, paths, mode: Mode::Hil, texts: Vec::new() });
    }

    let scopes =
        if survey.settings.collects_doctests { whole_test_paths(survey, is_new) } else { by_folder(survey, &plain) };
    let texts = Vec::from_iter(survey.suits_unittest.then(|| ("runner", "unittest".to_owned())));
    for (folder, paths) in &scopes {
        let namesakes = scopes.keys().filter(|other| last_part(other) == last_part(folder));
        let name = free_name(folder, namesakes.count() == 1, &mut names);
        let (paths, texts) = (paths.clone(), texts.clone());
        targets.push(NewTarget { test_type: TestType::Scope, name, paths, mode: Mode::Mock, texts });
    }
    targets
}

fn marked_test_id(declared: &Declared) -> NewTarget {
    let keys = [
        ("description", "description"),
        ("category", "category"),
        ("fixture_id", "fixture_id"),
        ("prompt", "test_prompt"),
    ];
    let texts = keys.iter().filter_map(|(key, argument)| Some((*key, declared.text(argument)?.to_owned())));
    NewTarget {
        test_type: TestType::TestId,
        name: declared.name.clone(),
        paths: outermost(declared.cases.iter()),
        mode: declared.mode(),
        texts: texts.filter(|(_, text)| !text.is_empty()).collect(),
    }
}

/// The node ids, without the methods of a class that is among them.
fn outermost<'a>(cases: impl Iterator<Item = &'a MarkedCase>) -> Vec<String> {
    let all: indexmap::IndexSet<_> = cases.map(|case| case.node_id.as_str()).collect();
    all.iter().filter(|id| !enclosing(id).any(|outer| all.contains(outer))).map(|id| id.to_string()).collect()
}

/// A scope for each outermost folder that holds test files. Files in the root are listed one by one.
fn by_folder(survey: &ProjectSurvey, files: &[&PlainFile]) -> BTreeMap<String, Vec<String>> {
    let is_collected = |path: &str| survey.settings.is_in_test_paths(path);
    let homes: Vec<_> = (files.iter().map(|file| file.path.as_str()).filter(|path| is_collected(path)))
        .map(|path| {
            let folders = [folder_named(path, &UNIT_FOLDERS), path.rsplit_once('/').map(|(folder, _)| folder)];
            (path, folders.into_iter().flatten().find(|folder| is_collected(folder)))
        })
        .collect();
    let folders: HashSet<_> = homes.iter().filter_map(|(_, folder)| *folder).collect();
    let mut groups = BTreeMap::<String, Vec<String>>::new();
    for (path, _) in homes {
        match parents(path).find(|folder| folders.contains(folder)) {
            Some(folder) => drop(groups.insert(folder.to_owned(), vec![folder.to_owned()])),
            None => groups.entry(".".into()).or_default().push(path.to_owned()),
        }
    }
    groups
}

/// Doctests can be in any file, so the scopes are what plain pytest would start from.
fn whole_test_paths(survey: &ProjectSurvey, is_new: impl Fn(&str) -> bool) -> BTreeMap<String, Vec<String>> {
    let paths = Some(survey.settings.test_paths.clone()).filter(|paths| !paths.is_empty()).unwrap_or(vec![".".into()]);
    paths.into_iter().filter(|path| is_new(path)).map(|path| (path.clone(), vec![path])).collect()
}

/// The folder's own name if that tells it apart, else its whole path, else that with a number.
fn free_name(folder: &str, is_distinct: bool, taken: &mut HashSet<String>) -> String {
    let valid = |name: &str| {
        let name =
            name.trim_end_matches(".py").replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_', "-");
        let name: String = name.trim_matches(['-', '_']).chars().take(80).collect();
        if name.is_empty() { "tests".to_owned() } else { name }
    };
    let (short, long) = (is_distinct.then(|| valid(last_part(folder))), valid(folder));
    let numbered = (2..).map(|number| format!("{long}-{number}"));
    let mut candidates = short.into_iter().chain([long.clone()]).chain(numbered);
    candidates.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default()
}
