//! What a project's files say of its tests: the TEST IDs that markers declare, and the files without markers.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use indexmap::IndexMap;

use super::markers::{self, Marker};
use super::node_ids::{enclosing, folder_named, last_part};
use super::pytest_settings::PytestSettings;
use super::walk::{source_of, visited_files};
use super::{collectors, draft};
use crate::record::{Mode, is_valid_name};
use crate::registry::{Registry, paths};
use crate::run_plan::interpreter;
use crate::text;

/// Unmarked tests in a folder of this name are taken to need hardware.
const HARDWARE_FOLDERS: [&str; 2] = ["hil", "hardware"];

pub struct ProjectSurvey {
    pub settings: PytestSettings,
    /// By the name in lower case.
    pub declared: IndexMap<String, Declared>,
    /// Test files without a `ct` marker.
    pub plain_files: Vec<PlainFile>,
    /// Node ids of unmarked tests in files that have markers.
    pub unmarked_tests: Vec<String>,
    /// Node ids of the tests in hardware folders that no marker gives a TEST ID.
    pub hardware_tests: Vec<String>,
    /// The test files and `conftest.py` files.
    pub sources: Vec<String>,
    /// What could not be read.
    pub warnings: Vec<String>,
    /// The virtualenv has no pytest, and nothing needs it: no test, and no marker or folder that the gate must see.
    pub suits_unittest: bool,
}

pub struct PlainFile {
    pub path: String,
    needs_only_unittest: bool,
}

/// A TEST ID as its markers describe it.
pub struct Declared {
    pub name: String,
    pub cases: Vec<MarkedCase>,
}

pub struct MarkedCase {
    pub node_id: String,
    pub marker: Marker,
}

impl MarkedCase {
    pub fn mode(&self) -> Mode {
        mode_of(&self.marker)
    }

    pub fn place(&self) -> String {
        format!("{}:{}", paths::split_node_id(&self.node_id).0, self.marker.line)
    }
}

/// A mode that cannot be read counts as HIL, so that the gate stays in front of the case.
fn mode_of(marker: &Marker) -> Mode {
    match marker.arguments.get("fixture_mode") {
        None => Mode::Mock,
        Some(written) => written.as_deref().and_then(|word| word.trim().parse().ok()).unwrap_or(Mode::Hil),
    }
}

impl Declared {
    /// One HIL case makes it HIL: a mock run would override that marker and start the case with the gate closed.
    pub fn mode(&self) -> Mode {
        if self.cases.iter().any(|case| case.mode() == Mode::Hil) { Mode::Hil } else { Mode::Mock }
    }

    pub fn text(&self, argument: &str) -> Option<&str> {
        self.cases.iter().find_map(|case| case.marker.text(argument))
    }
}

impl ProjectSurvey {
    pub fn of(registry: &Registry) -> Self {
        let root = &registry.root;
        let survey = Self::with(registry, PytestSettings::of(root));
        let lacks_pytest = draft::virtualenv(root).is_some_and(|virtualenv| draft::lacks_pytest(root, &virtualenv));
        if !lacks_pytest || !survey.needs_no_pytest(root) {
            return survey;
        }
        let mut wider = Self::with(registry, PytestSettings::of(root).for_unittest());
        // unittest's pattern also takes in helpers, such as testutils.py.
        wider.plain_files.retain(|file| file.needs_only_unittest);
        let found: HashSet<_> = wider.plain_files.iter().map(|file| &file.path).collect();
        wider.suits_unittest =
            survey.plain_files.iter().all(|file| found.contains(&file.path)) && wider.needs_no_pytest(root);
        if wider.suits_unittest { wider } else { survey }
    }

    fn needs_no_pytest(&self, root: &Path) -> bool {
        let is_plain = |file: &PlainFile| {
            file.needs_only_unittest
                && hardware_folder(&file.path).is_none()
                && source_of(&root.join(&file.path))
                    .is_ok_and(|source| !markers::scan(&source, &self.settings).needs_pytest)
        };
        self.declared.is_empty()
            && self.warnings.is_empty()
            && !self.settings.collects_doctests
            && self.plain_files.iter().all(is_plain)
    }

    fn with(registry: &Registry, settings: PytestSettings) -> Self {
        let (root, files) = (&registry.root, visited_files(&registry.root, &settings));
        let python = interpreter::find(root, registry.python_of(None));
        let others = collectors::find(root, python.as_deref().ok(), &settings, &files);
        let mut survey = Self {
            settings,
            suits_unittest: false,
            declared: IndexMap::new(),
            plain_files: Vec::new(),
            unmarked_tests: Vec::new(),
            hardware_tests: Vec::new(),
            sources: Vec::new(),
            warnings: others.warnings,
        };
        for path in others.files {
            survey.hardware_tests.extend(hardware_folder(&path).map(|_| path.clone()));
            survey.plain_files.push(PlainFile { path, needs_only_unittest: false });
        }
        for path in files {
            let is_test_file = survey.settings.is_test_file(&path);
            survey.sources.extend((is_test_file || last_part(&path) == "conftest.py").then(|| path.clone()));
            if !is_test_file {
                continue;
            }
            match source_of(&root.join(&path)) {
                Ok(source) => survey.add_file(path, &source),
                Err(cause) => survey.warnings.push(format!("{path} was skipped: {cause}.")),
            }
        }
        survey
    }

    /// The `ct` marker's TEST ID for each node id that has one.
    pub fn owners(&self) -> HashMap<&str, &str> {
        let cases = self.declared.values().flat_map(|id| id.cases.iter().map(|case| (&*case.node_id, &*id.name)));
        cases.collect()
    }

    fn add_file(&mut self, path: String, source: &str) {
        let is_hardware = hardware_folder(&path).is_some();
        let module = if is_hardware || source.contains(".ct") {
            markers::scan(source, &self.settings)
        } else {
            Default::default()
        };
        let has_markers = module.tests.values().any(Option::is_some) || !module.stray_lines.is_empty();
        if module.has_syntax_error && source.contains("mark.ct") {
            self.warnings.push(format!("{path} has a syntax error, so its markers may be incomplete. Fix it."));
        }
        if is_hardware {
            let has_id = |marker: &Marker| marker.text("test_id").is_some_and(is_valid_name);
            let without_id = module.tests.iter().filter(|(_, marker)| !marker.as_ref().is_some_and(has_id));
            self.hardware_tests.extend(without_id.map(|(test, _)| format!("{path}::{test}")));
            // Its tests may be imported or generated.
            self.hardware_tests.extend(module.tests.is_empty().then(|| path.clone()));
        }
        if !has_markers {
            let needs_only_unittest =
                (source.contains("unittest") || source.contains("def test")) && !source.contains("pytest");
            return self.plain_files.push(PlainFile { path, needs_only_unittest });
        }
        for line in module.stray_lines {
            self.warnings.push(format!(
                "{path}:{line}: this ct marker is not on a test function, class or module. Register its cases by hand."
            ));
        }
        let on_the_bench = module.tests.iter().filter(|(_, marker)| marker.as_ref().map(mode_of) == Some(Mode::Hil));
        let with_hil: HashSet<_> = on_the_bench.flat_map(|(test, _)| enclosing(test)).map(str::to_owned).collect();
        for (test, mut marker) in module.tests {
            // A whole class brings its HIL methods along.
            if let Some(marker) = marker.as_mut().filter(|_| with_hil.contains(&test)) {
                marker.arguments.insert("fixture_mode".into(), Some("hil".into()));
            }
            let node_id = format!("{path}::{test}");
            match marker {
                Some(marker) => self.add_case(MarkedCase { node_id, marker }),
                None => self.unmarked_tests.push(node_id),
            }
        }
    }

    fn add_case(&mut self, case: MarkedCase) {
        let problem = match case.marker.text("test_id") {
            Some(name) if is_valid_name(name) => {
                let new = || Declared { name: name.to_owned(), cases: Vec::new() };
                return self.declared.entry(name.to_lowercase()).or_insert_with(new).cases.push(case);
            }
            Some(name) => {
                format!("`{}` cannot be a TEST ID. Use letters, digits, `.`, `_` and `-`.", text::head(name, 100))
            }
            None => "the marker's test_id is not a plain string. Write one, or register the test by hand.".into(),
        };
        let warning = format!("{}: {problem}", case.place());
        if self.warnings.last() != Some(&warning) {
            self.warnings.push(warning);
        }
    }
}

pub fn hardware_folder(path: &str) -> Option<&str> {
    folder_named(path, &HARDWARE_FOLDERS)
}
