//! The text that `init` writes into a registry.

use std::fs;
use std::path::Path;

use toml_edit::{Array, Key, Value};

use crate::record::{Mode, TestType};
use crate::registry::paths;
use crate::run_plan::python_env;

pub const REQUIREMENTS: [&str; 5] = [
    "requirements-test.txt",
    "requirements-dev.txt",
    "test-requirements.txt",
    "tests/requirements.txt",
    "requirements.txt",
];

/// A file that shows another runner, and the scope to suggest for it.
const OTHER_RUNNERS: [(&str, &str); 3] = [
    (
        "CMakeLists.txt",
        r#"# [unittest.ctest]
# prepare = [["cmake", "-S", ".", "-B", "build"], ["cmake", "--build", "build"]]
# command = ["ctest", "--test-dir", "build", "--output-on-failure", "--output-junit", "{junit}"]"#,
    ),
    (
        "Cargo.toml",
        r#"# [unittest.nextest]  # needs [profile.default.junit] path = "junit.xml" in .config/nextest.toml
# command = ["cargo", "nextest", "run", "--no-fail-fast"]
# junit = "target/nextest/default/junit.xml""#,
    ),
    (
        "package.json",
        r#"# [unittest.vitest]
# command = ["node", "node_modules/vitest/vitest.mjs", "run", "--reporter=default", "--reporter=junit", "--outputFile={junit}"]"#,
    ),
];

pub struct NewTarget {
    pub test_type: TestType,
    pub name: String,
    pub paths: Vec<String>,
    pub mode: Mode,
    pub texts: Vec<(&'static str, String)>,
}

impl NewTarget {
    pub fn header(&self) -> String {
        format!("[{}.{}]", self.test_type, Key::new(&self.name))
    }

    pub fn table(&self) -> String {
        let mut table = format!("\n{}\npath = {}\n", self.header(), path_value(&self.paths));
        for (key, text) in &self.texts {
            table += &format!("{key} = {}\n", Value::from(text));
        }
        table
            + match (self.test_type, self.mode) {
                (TestType::Scope, _) => "",
                (_, Mode::Mock) => "fixture_modes = [\"mock\"]  # add \"hil\" if it can run on the bench too\n",
                (_, Mode::Hil) => "fixture_modes = [\"hil\"]  # runs only where PYTEST_HIL_ALLOW=true\n",
            }
    }
}

/// One path as a string, several as a list with one on each line.
pub fn path_value(paths: &[String]) -> Value {
    if let [only] = paths {
        return only.into();
    }
    let mut list = Array::new();
    paths.iter().for_each(|path| push_on_own_line(&mut list, path));
    list.into()
}

pub fn push_on_own_line(list: &mut Array, path: &str) {
    let before = list.trailing().as_str().unwrap_or_default().trim_end().to_owned();
    list.push_formatted(Value::from(path).decorated(before + "\n    ", ""));
    list.set_trailing("\n");
    list.set_trailing_comma(true);
}

/// The virtualenv's folder in the project root.
pub fn virtualenv(root: &Path) -> Option<String> {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_by_key(|name| (name != ".venv", name != "venv", name.clone()));
    names.into_iter().find(|name| root.join(name).join("pyvenv.cfg").is_file())
}

pub fn lacks_pytest(root: &Path, virtualenv: &str) -> bool {
    let places = ["lib/*/site-packages/pytest/__init__.py", "Lib/site-packages/pytest/__init__.py"];
    places.iter().all(|place| paths::matching(&root.join(virtualenv), place).is_empty())
}

/// A new registry without its targets.
pub fn opening(root: &Path) -> String {
    let setting = |key: &str, found: Option<String>, example: &str, comment: &str| match found {
        Some(value) => format!("{key} = {}  # {comment}\n", Value::from(value)),
        None => format!("# {key} = \"{example}\"  # {comment}\n"),
    };
    let existing = |name: &&str| Some(paths::as_on_disk(root, name)).filter(|name| root.join(name).exists());
    // Beside a lock file, a list for pip is likely out of date.
    let is_locked = python_env::pyproject_of(root).is_some_and(|project| project.is_locked());
    let requirements = REQUIREMENTS.iter().find_map(existing).filter(|_| !is_locked);
    let has_python_in_src = ["src/*.py", "src/*/*.py"].iter().any(|files| !paths::matching(root, files).is_empty());
    let mut text = [
        "# The tests that test-envs may run. Nothing else can be started through it.\n",
        "# `test-envs init` adds what is new and keeps your edits; to keep a target out, comment it out.\n",
        "# Leave HIL-only TEST IDs in, though: they keep their tests out of the scopes.\n",
        "# `test-envs check` validates this file.\n",
        "version = 1\n\n[project]\n",
        &format!("name = {}\n", Value::from(&*root.file_name().unwrap_or_default().to_string_lossy())),
        &setting("python", virtualenv(root), ".venv", "a virtualenv or an interpreter"),
        &setting("requirements", requirements, "requirements.txt", "for `test-envs setup`"),
        if has_python_in_src { "" } else { "# " },
        "source = [\"src\"]  # what coverage measures\n",
        "# pass_env = [\"LM_LICENSE_FILE\"]  # tests see only the basic variables and these\n",
        "\n[reports]\n",
        &setting("dir", existing(&"test_reports"), "reports", "results, logs and reports"),
        "\n# Name equipment in a TEST ID (equipment = [\"psu\"]) to have it locked, checked and left safe.\n",
        "# [equipment.psu]\n",
        "# check = [\"{python}\", \"lab/psu.py\", \"ping\"]\n",
        "# safe_state = [\"{python}\", \"lab/psu.py\", \"off\"]\n",
    ]
    .concat();
    for (file, scope) in OTHER_RUNNERS.iter().filter(|(file, _)| root.join(file).is_file()) {
        text += &format!("\n# For the tests of {file}, adjust this and remove the # signs.\n{scope}\n");
    }
    text
}
