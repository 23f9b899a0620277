//! `check`: what is amiss in a valid registry, and where it has drifted from the `ct` markers.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::comments::CommentedOut;
use super::document::ConfigFile;
use super::node_ids::covers;
use super::preload;
use super::pytest_settings::settings_file_in;
use super::survey::{Declared, MarkedCase, ProjectSurvey};
use crate::record::{Mode, TestType};
use crate::registry::format::PythonRunner;
use crate::registry::{Registry, Target, paths};
use crate::requirements::Criteria;

#[derive(Serialize)]
pub struct Checked {
    pub test_ids: usize,
    pub scopes: usize,
    pub warnings: Vec<String>,
    /// What could be better, though nothing is wrong.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
}

pub fn check(registry: &Registry) -> Checked {
    let text = ConfigFile::open(&registry.path).map(|document| document.text).unwrap_or_default();
    let survey = ProjectSurvey::of(registry);
    Checked {
        hints: Vec::from_iter(preload::hint(registry, &survey.sources)),
        test_ids: registry.file.pytest.len(),
        scopes: registry.file.unittest.len(),
        warnings: warnings(registry, &survey, &CommentedOut::in_text(&text)),
    }
}

pub(super) fn warnings(registry: &Registry, survey: &ProjectSurvey, unwanted: &CommentedOut) -> Vec<String> {
    let mut warnings = survey.warnings.clone();
    warnings.extend(registry.declared_variables().flat_map(|(_, warnings)| warnings).collect::<BTreeSet<_>>());
    for (name, plan) in &registry.file.plan {
        let criteria = Criteria::of_plan(registry, name, plan);
        warnings.extend(criteria.map_or_else(|refusal| vec![refusal.message], |criteria| criteria.warnings(registry)));
    }
    if registry.targets().next().is_none() {
        warnings.push("No target is registered. Add a [unittest.NAME] table with a `path` or a `command`.".into());
    }
    for target in registry.targets() {
        let missing = paths_on_disk(registry, target).into_iter();
        let missing = missing.filter(|path| !registry.root.join(paths::split_node_id(path).0).exists());
        warnings.extend(missing.map(|path| format!("{}: {path} does not exist. Correct its `path`.", target.name)));
    }
    for declared in survey.declared.values() {
        let drift = match registry.named(&declared.name) {
            Some(target) if target.test_type == TestType::TestId => drift(registry, target, declared, unwanted),
            Some(_) => vec!["a marker uses the name of this scope. Rename one of the two.".into()],
            None => {
                vec![format!("marked at {} but not registered. `test-envs init` adds it.", declared.cases[0].place())]
            }
        };
        warnings.extend(drift.into_iter().map(|drift| format!("{}: {drift}", declared.name)));
    }
    warnings.extend(stale_node_ids(registry, survey));
    let listed = registry.targets().flat_map(|target| paths_on_disk(registry, target));
    let listed: Vec<_> = listed.chain(unwanted.paths().cloned()).collect();
    let files = survey.plain_files.iter().map(|file| &file.path).filter(|path| survey.settings.is_in_test_paths(path));
    let mut left_out =
        survey.unmarked_tests.iter().chain(files).filter(|test| !listed.iter().any(|path| overlap(path, test)));
    if let Some(first) = left_out.next() {
        let others = and_more(left_out.count());
        warnings.push(format!("{first}{others} has no ct marker and is in no target. Mark it, or add it to a `path`."));
    }
    let is_listed = |file: &String| listed.iter().any(|path| paths::split_node_id(path).0 == file);
    let named =
        survey.settings.named_files.iter().filter(|file| !survey.settings.is_test_file(file) && !is_listed(file));
    warnings
        .extend(named.map(|file| format!("pytest's settings name {file}, and no target runs it. Add it to a `path`.")));
    warnings.extend(registry.targets().filter_map(|target| other_settings(registry, target)));
    for scope in registry.targets_of(TestType::Scope) {
        let paths = paths_on_disk(registry, scope);
        let mut reached = ungated(registry, survey).filter(|test| paths.iter().any(|path| overlap(path, test)));
        if let Some(first) = reached.next() {
            warnings.push(format!(
                "{}: this scope would run {first}{}, which is in a hardware folder, even with the HIL gate closed. \
                 List that folder in a TEST ID with fixture_modes = [\"hil\"], or give a test that needs no hardware \
                 a ct marker.",
                scope.name,
                and_more(reached.count())
            ));
        }
    }
    warnings
}

/// pytest looks for its settings from the paths that it is given, and a bare `pytest` from the root.
fn other_settings(registry: &Registry, target: Target) -> Option<String> {
    let is_chosen = |word: &String| word.starts_with("-c") || word.starts_with("--config-file");
    let paths = paths_on_disk(registry, target);
    let uses_pytest = target.table.runner.unwrap_or_default() == PythonRunner::Pytest;
    let own = settings_file_in(&registry.root).filter(|_| uses_pytest && !target.table.args.iter().any(is_chosen))?;
    let folders = Path::new(paths::split_node_id(paths.first()?).0).ancestors();
    let mut shared =
        folders.filter(|it| it.file_name().is_some() && paths.iter().all(|path| Path::new(path).starts_with(it)));
    let nested =
        shared.find_map(|it| Some(format!("{}/{}", it.display(), settings_file_in(&registry.root.join(it))?)))?;
    Some(format!(
        "{}: pytest takes its settings from {nested}, while a bare `pytest` takes {own}. Choose one with \
         args = [\"-c\", \"FILE\"].",
        target.name
    ))
}

fn and_more(count: usize) -> String {
    if count == 0 { String::new() } else { format!(" (and {count} more)") }
}

/// The unmarked tests in hardware folders that no HIL-only TEST ID keeps out of the scopes.
pub(super) fn ungated<'a>(registry: &Registry, survey: &'a ProjectSurvey) -> impl Iterator<Item = &'a str> + use<'a> {
    let hil_only = registry.targets_of(TestType::TestId).filter(|target| !target.modes().contains(&Mode::Mock));
    let gated: Vec<_> = hil_only.flat_map(|target| paths_on_disk(registry, target)).collect();
    survey.hardware_tests.iter().map(String::as_str).filter(move |test| !gated.iter().any(|path| covers(path, test)))
}

pub(super) fn paths_on_disk(registry: &Registry, target: Target) -> Vec<String> {
    target.paths().iter().map(|path| paths::as_on_disk(&registry.root, path)).collect()
}

/// The cases that are marked with the target's name and that its `path` leaves out.
pub(super) fn unlisted<'a>(
    registry: &Registry,
    target: Target,
    declared: &'a Declared,
) -> impl Iterator<Item = &'a MarkedCase> + use<'a> {
    let listed = paths_on_disk(registry, target);
    // One parameter set stands for its test, but one method does not stand for its class.
    let lists = |path: &str, test: &str| covers(path, test) || path.split('[').next() == Some(test);
    declared.cases.iter().filter(move |case| !listed.iter().any(|path| lists(path, &case.node_id)))
}

/// A path may also name one parameter set of a test.
fn overlap(path: &str, node_id: &str) -> bool {
    covers(path, node_id) || covers(node_id, path)
}

fn drift(registry: &Registry, target: Target, declared: &Declared, unwanted: &CommentedOut) -> Vec<String> {
    let mut found = Vec::new();
    if !target.paths().is_empty() {
        let unlisted = unlisted(registry, target, declared).filter(|case| !unwanted.has_path(&case.node_id));
        found.extend(unlisted.map(|case| format!("{} has its marker but is not in its `path`. Add it.", case.node_id)));
    }
    if let Some(case) = declared.cases.iter().find(|case| !target.modes().contains(&case.mode())) {
        found.push(format!(
            "the marker at {} asks for {}, which `fixture_modes` lacks. Change one of the two, or split the TEST ID.",
            case.place(),
            case.mode()
        ));
    } else if declared.cases.iter().all(|case| case.mode() == Mode::Hil) && target.default_mode() == Mode::Mock {
        found.push("its markers ask for hil, but it runs as mock by default. Set `default_mode`.".into());
    }
    let is_unreadable = |case: &&MarkedCase| {
        case.mode() == Mode::Hil
            && case.marker.text("fixture_mode").is_none_or(|word| word.trim().parse::<Mode>().is_err())
    };
    if let Some(case) = declared.cases.iter().find(is_unreadable) {
        found.push(format!(
            "the fixture_mode at {} is not the plain string \"mock\" or \"hil\", so it counts as hil.",
            case.place()
        ));
    }
    for (key, registered) in [("category", &target.table.category), ("fixture_id", &target.table.fixture_id)] {
        if let (Some(marked), Some(registered)) = (declared.text(key), registered)
            && !declared.cases.iter().any(|case| case.marker.text(key) == Some(registered))
        {
            found.push(format!("`{key}` is `{registered}` here and `{marked}` in its marker. Change one of the two."));
        }
    }
    found
}

/// Node ids of TEST IDs that no longer lead to a case with that marker.
fn stale_node_ids(registry: &Registry, survey: &ProjectSurvey) -> Vec<String> {
    let owners = survey.owners();
    let mut found = Vec::new();
    for target in registry.targets_of(TestType::TestId) {
        let is_declared = survey.declared.contains_key(&target.name.to_lowercase());
        for path in paths_on_disk(registry, target) {
            let (file, node) = paths::split_node_id(&path);
            let test = node.split('[').next().unwrap_or(node);
            let problem = match owners.get(format!("{file}{test}").as_str()) {
                Some(owner) if !owner.eq_ignore_ascii_case(target.name) => format!("is marked {owner}"),
                None if is_declared && survey.unmarked_tests.contains(&path) => "has no ct marker".into(),
                None if is_gone(registry, file, test) => "is not in that file".into(),
                _ => continue,
            };
            found.push(format!("{}: {path} {problem}. Correct its `path` or the test.", target.name));
        }
    }
    found
}

/// Only where the file does not even mention the name: tests can be inherited or generated.
fn is_gone(registry: &Registry, file: &str, test: &str) -> bool {
    let Some(name) = test.split("::").nth(1) else { return false };
    let source = std::fs::read(registry.root.join(file));
    let is_part_of_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    source.is_ok_and(|source| !String::from_utf8_lossy(&source).split(|c| !is_part_of_word(c)).any(|word| word == name))
}
