//! Notices that a variable which the server has, and did not pass on, may have changed a run's result.

use std::collections::BTreeSet;
use std::fs;

use crate::record::{CaseStatus, Outcome, RunRecord, advice};
use crate::registry::paths;
use crate::run_plan::{PartPlan, RunPlan, RunnerPlan, environment};

const CASES_SEARCHED: usize = 200;
const MAX_NAMED: usize = 5;
const MAX_SCRIPT_BYTES: u64 = 1 << 20;
/// Runners read these before anyone can watch.
const PYTHON_SWITCHES: &str = "PYTEST_ADDOPTS PYTEST_PLUGINS PYTEST_DISABLE_PLUGIN_AUTOLOAD PYTHONOPTIMIZE \
    PYTHONWARNDEFAULTENCODING PYTHONINTMAXSTRDIGITS PYTHONASYNCIODEBUG COVERAGE_RCFILE";
/// A word in a command, and how the variables start that such a runner reads.
const COMMAND_SWITCHES: [(&str, &str); 7] = [
    ("gtest", "GTEST_ ASAN_ UBSAN_ TSAN_ LSAN_"),
    ("ctest", "CTEST_ GTEST_ BOOST_TEST_ ASAN_ UBSAN_ TSAN_ LSAN_"),
    ("cmake", "CFLAGS CXXFLAGS LDFLAGS CMAKE_"),
    ("cargo", "RUSTFLAGS NEXTEST_ CARGO_BUILD_"),
    ("node", "NODE_OPTIONS NODE_ENV NODE_PATH"),
    ("robot", "ROBOT_OPTIONS"),
    ("pytest", PYTHON_SWITCHES),
];

/// `looked_for` are the variables that a Python runner saw the tests ask for in vain.
pub fn point_out(plan: &RunPlan, looked_for: &BTreeSet<String>, record: &mut RunRecord) {
    let (mut names, mut warnings) = (BTreeSet::new(), BTreeSet::new());
    let evidence = evidence(record);
    for part in &plan.parts {
        warnings.extend(&part.context.warnings);
        let held_back = environment::held_back(&part.context.env);
        if held_back.is_empty() {
            continue;
        }
        let (scripts, switches) = (scripts(part, record), switches(part));
        let matters = |name: &String| {
            looked_for.contains(name)
                || looked_for.iter().any(|start| start.ends_with('_') && name.starts_with(start))
                || switches.iter().any(|start| name.starts_with(start))
                || evidence.iter().copied().chain(scripts.iter().map(String::as_str)).any(|text| mentions(text, name))
                // A licence is read by the vendor's program, which does not say from where.
                || is_about_licence(name) && evidence.iter().any(|text| is_about_licence(text))
        };
        names.extend(held_back.into_iter().filter(matters));
    }
    let names: Vec<_> = names.into_iter().take(MAX_NAMED).collect();
    let held_back = names.iter().map(|name| {
        format!(
            "The tests may depend on {name}. It is set here, but they did not get it, so their result can differ \
             from a terminal's. Add it to `pass_env` in test_envs.toml."
        )
    });
    // First, because a reply shows only the first few.
    record.warnings.splice(..0, held_back.chain(warnings.into_iter().cloned()));
    if record.outcome != Outcome::Passed && !names.is_empty() {
        record.held_back = names;
        record.next = advice::next_step(record);
    }
}

/// What the run says of its failures and skips.
fn evidence(record: &RunRecord) -> Vec<&str> {
    let faults =
        record.cases.iter().flat_map(|case| &case.faults).take(CASES_SEARCHED).chain(&record.collection_errors);
    let said =
        faults.flat_map(|fault| [&fault.message].into_iter().chain(fault.frames.last().map(|frame| &frame.code)));
    let skipped = record.cases.iter().filter(|case| matches!(case.status, CaseStatus::Skipped | CaseStatus::Xfailed));
    let reasons: BTreeSet<_> = skipped.filter_map(|case| case.reason.as_ref()).collect();
    let output = (record.failures.is_empty() && record.outcome != Outcome::Passed).then_some(&record.output_tail);
    let texts = said.chain(reasons.into_iter().take(CASES_SEARCHED)).chain(&record.problems).chain(output);
    texts.map(String::as_str).collect()
}

fn command_words(part: &PartPlan) -> impl Iterator<Item = &String> {
    let own = match &part.runner {
        RunnerPlan::Command { argv, .. } => Some(argv.iter().chain(&part.args)),
        RunnerPlan::Python { .. } => None,
    };
    part.prepare.iter().flatten().chain(own.into_iter().flatten())
}

/// Nobody can watch what a command reads, so its words and the project's scripts among them have to show it. So do the
/// files of skipped cases, which may have asked a subprocess or a copy of the environment.
fn scripts(part: &PartPlan, record: &RunRecord) -> Vec<String> {
    let root = &part.context.root;
    let text_of = |word: &str| {
        let path = root.join(word);
        let is_script = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_SCRIPT_BYTES);
        (is_script && path.starts_with(root)).then(|| fs::read_to_string(path).ok()).flatten()
    };
    let skipped = record.cases.iter().filter(|case| case.status == CaseStatus::Skipped && case.scope == part.scope);
    let groups: BTreeSet<_> = skipped.map(|case| paths::split_node_id(&case.id).0).collect();
    let files: BTreeSet<_> = groups.into_iter().take(CASES_SEARCHED).flat_map(files_that_may_skip).collect();
    let of_skipped = files.iter().filter_map(|file| text_of(file));
    command_words(part).map(|word| text_of(word).unwrap_or(word.clone())).chain(of_skipped).collect()
}

/// `group` is a file, or a JUnit class name such as `tests.test_uart.TestBaud`.
fn files_that_may_skip(group: &str) -> Vec<String> {
    let path = if group.ends_with(".py") || group.contains('/') { group.into() } else { group.replace('.', "/") };
    let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
    let of_each_level = ends.flat_map(|end| [".py", "/conftest.py"].map(|ending| format!("{}{ending}", &path[..end])));
    of_each_level.chain([group.into(), "conftest.py".into()]).collect()
}

fn switches(part: &PartPlan) -> Vec<&'static str> {
    let of_commands = COMMAND_SWITCHES.iter().filter(|(runner, _)| command_words(part).any(|it| it.contains(runner)));
    let of_python = matches!(part.runner, RunnerPlan::Python { .. }).then_some(PYTHON_SWITCHES);
    of_commands.map(|(_, starts)| *starts).chain(of_python).flat_map(str::split_whitespace).collect()
}

fn mentions(text: &str, variable: &str) -> bool {
    let mut words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    variable.len() > 1 && text.contains(variable) && words.any(|word| word == variable)
}

fn is_about_licence(text: &str) -> bool {
    let text = text.to_lowercase();
    text.contains("license") || text.contains("licence")
}
