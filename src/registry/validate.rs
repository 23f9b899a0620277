//! The rules that the registry's types cannot state, and the line that each error points at.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::format::{Argv, Paths, PythonRunner, RegistryFile};
use super::{Target, broker, params, paths};
use crate::record::{Mode, TestType, is_valid_name};
use crate::text;

const MAX_SECONDS: u64 = 366 * 24 * 3600;
const MAX_LOG_MB: u64 = 1 << 20;

struct Problem {
    keys: Vec<String>,
    message: String,
}

type Validity = Result<(), Problem>;

/// The table that is being checked.
struct Place(Vec<String>);

impl Place {
    fn new(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| (*key).to_owned()).collect())
    }

    fn problem(&self, key: &str, message: String) -> Problem {
        let table =
            if self.0.is_empty() { String::new() } else { format!("[{}]: ", text::head(&self.0.join("."), 120)) };
        Problem { keys: [&self.0[..], &[key.to_owned()]].concat(), message: table + &message }
    }

    fn require(&self, holds: bool, key: &str, message: &str) -> Validity {
        if holds { Ok(()) } else { Err(self.problem(key, message.to_owned())) }
    }

    fn number(&self, key: &str, value: Option<u64>, least: u64, most: u64) -> Validity {
        match value {
            Some(value) if !(least..=most).contains(&value) => {
                Err(self.problem(key, format!("`{key}` must be from {least} to {most}.")))
            }
            _ => Ok(()),
        }
    }

    fn time_limits(&self, timeout: Option<u64>, grace: Option<u64>) -> Validity {
        self.number("timeout_seconds", timeout, 1, MAX_SECONDS)?;
        self.number("grace_seconds", grace, 0, MAX_SECONDS)
    }

    fn commands<'a>(&self, key: &str, commands: impl IntoIterator<Item = &'a Argv>) -> Validity {
        let complete = commands.into_iter().all(|argv| argv.first().is_some_and(|program| !program.is_empty()));
        self.require(complete, key, "a command needs a program, as in [\"make\", \"test\"].")
    }

    fn variables(&self, env: &BTreeMap<String, String>) -> Validity {
        let valid =
            env.iter().all(|(name, value)| !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'));
        self.require(valid, "env", "a variable needs a name without `=`, and no NUL character.")
    }

    fn modules(&self, names: &[String]) -> Validity {
        let is_word = |word: &str| !word.is_empty() && word.chars().all(|sign| sign.is_alphanumeric() || sign == '_');
        names.iter().try_for_each(|name| {
            let message = format!(
                "`{}` is not a module's name. Write what follows `import`, such as \"scipy.signal\".",
                text::head(name, 100)
            );
            self.require(name.split('.').all(is_word), "preload", &message)
        })
    }

    fn patterns(&self, key: &str, patterns: &[String]) -> Validity {
        patterns.iter().try_for_each(|pattern| match glob::Pattern::new(&paths::with_slashes(pattern)) {
            Ok(_) => Ok(()),
            Err(cause) => Err(self.problem(key, format!("`{pattern}` is not a valid pattern: {}.", cause.msg))),
        })
    }

    fn name(&self, name: &str, seen: &mut HashSet<String>) -> Validity {
        self.require(
            is_valid_name(name),
            "",
            "a name starts with a letter or digit, and has at most 100 letters, digits, `.`, `_` and `-`. Rename it.",
        )?;
        self.require(seen.insert(name.to_lowercase()), "", "this name is already in use (letter case does not count).")
    }
}

/// The registry with its paths normalized, or the line and text of its first error.
pub fn parse(source: &str, root: &Path) -> Result<RegistryFile, (usize, String)> {
    let line_at = |offset: usize| source.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
    let mut file: RegistryFile = toml::from_str(source).map_err(|error| {
        let line = line_at(error.span().map_or(0, |span| span.start));
        (line, explain(error.message(), source.lines().nth(line - 1).unwrap_or_default()))
    })?;
    check(&file)
        .and_then(|()| normalize_paths(&mut file, root))
        .map_err(|problem| (line_of(source, &problem.keys), problem.message))?;
    Ok(file)
}

fn explain(message: &str, line: &str) -> String {
    // What a word processor or a web page puts in place of a space or a quote.
    let lookalike = line.chars().find(|letter| "\u{a0}\u{200b}\u{202f}\u{3000}“”„‘’".contains(*letter));
    let retype = lookalike.map(|letter| format!(" The line has U+{:04X}: type a plain space or quote.", letter as u32));
    let hint = if line.starts_with("```") {
        " Remove this line, which came from a Markdown page."
    } else if message.contains("carriage return") {
        " Save the file with LF or CRLF line ends."
    } else if message.starts_with("invalid type: string")
        && ["u32", "u64", "boolean"].iter().any(|kind| message.ends_with(kind))
    {
        " Write it without quotes."
    } else if line.contains('\\') && (message.contains("escape") || message.contains("unicode")) {
        " Write a path that has `\\` in single quotes, or use `/`."
    } else if message.contains("missing field `version`") {
        " Start the file with `version = 1`."
    } else if message.starts_with("unknown field") && line.starts_with('[') && line.matches('.').count() > 1 {
        " A name that has a `.` needs quotes, as in [pytest.\"CT-1.2\"]."
    } else {
        retype.as_deref().unwrap_or_default()
    };
    text::head(
        &text::with_nearest_name(
            &message
                .replace("unknown field", "unknown key")
                .replace("u64", "a whole number")
                .replace("u32", "a whole number"),
        ),
        900,
    ) + hint
}

/// Where the deepest of `keys` that the file has is written. In a list, a key is a position.
pub fn line_of(source: &str, keys: &[String]) -> usize {
    let Ok(document) = DeTable::parse(source) else { return 1 };
    let document = DeValue::Table(document.into_inner());
    let (mut value, mut offset) = (&document, 0);
    for wanted in keys {
        let inner = match value {
            DeValue::Table(table) => {
                table.iter().find(|(key, _)| key.get_ref() == wanted).map(|(key, inner)| (key.span(), inner))
            }
            DeValue::Array(list) => wanted.parse().ok().and_then(|at: usize| list.get(at)).map(|it| (it.span(), it)),
            _ => None,
        };
        let Some((span, inner)) = inner else { break };
        (value, offset) = (inner.get_ref(), span.start);
    }
    source.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

fn check(file: &RegistryFile) -> Validity {
    Place::new(&[]).require(
        file.version == 1,
        "version",
        "this test-envs reads `version = 1`. Correct the number, or upgrade test-envs.",
    )?;
    let (place, project) = (Place::new(&["project"]), &file.project);
    place.time_limits(Some(project.timeout_seconds), Some(project.grace_seconds))?;
    place.number("standby_idle_seconds", Some(project.standby_idle_seconds), 1, MAX_SECONDS)?;
    place.variables(&project.env)?;
    place.modules(&project.preload)?;
    place.patterns("pass_env", &project.pass_env)?;
    place.patterns("harness", &project.harness)?;

    let place = Place::new(&["reports"]);
    place.number("max_log_mb", Some(file.reports.max_log_mb), 1, MAX_LOG_MB)?;
    place.require(!file.reports.dir.is_empty(), "dir", "`dir` needs a folder's name.")?;
    place.require(!file.reports.docs_dir.is_empty(), "docs_dir", "`docs_dir` needs a folder's name.")?;
    Place::new(&["ollama"]).time_limits(file.ollama.as_ref().map(|ollama| ollama.timeout_seconds), None)?;
    if let Some(table) = &file.lab {
        let place = Place::new(&["lab"]);
        broker::broker_url(&table.url).map_err(|cause| place.problem("url", cause.into()))?;
        place.number("queue_seconds", Some(table.queue_seconds), 1, broker::MAX_QUEUE_SECONDS)?;
    }

    let mut names = HashSet::new();
    for (name, equipment) in &file.equipment {
        let place = Place::new(&["equipment", name]);
        place.name(name, &mut names)?;
        place.time_limits(Some(equipment.timeout_seconds), None)?;
        place.commands("check", &equipment.check)?;
        place.commands("safe_state", &equipment.safe_state)?;
    }
    names.clear();
    let mut of_scopes = BTreeMap::new();
    for (test_type, tables) in [(TestType::TestId, &file.pytest), (TestType::Scope, &file.unittest)] {
        for (name, table) in tables {
            let (place, target) = (Place::new(&[test_type.as_str(), name]), Target { test_type, name, table });
            place.name(name, &mut names)?;
            check_modes(&place, target, file)?;
            check_runner(&place, target)?;
            check_settings(&place, target)?;
            check_params(target, &mut of_scopes)?;
        }
    }
    Ok(())
}

fn check_modes(place: &Place, target: Target, file: &RegistryFile) -> Validity {
    let table = target.table;
    let mode_keys = [
        ("fixture_modes", table.fixture_modes.is_some()),
        ("default_mode", table.default_mode.is_some()),
        ("equipment", !table.equipment.is_empty()),
        ("allow_skips", table.allow_skips),
        ("mock", table.mock.is_some()),
        ("hil", table.hil.is_some()),
    ];
    if let (TestType::Scope, Some((key, _))) = (target.test_type, mode_keys.iter().find(|(_, set)| *set)) {
        return Err(place.problem(key, format!("only a TEST ID can have `{key}`. Move this target to [pytest.NAME].")));
    }
    let modes = target.modes();
    place.require(!modes.is_empty(), "fixture_modes", "`fixture_modes` needs \"mock\", \"hil\" or both.")?;
    place.require(
        modes.contains(&target.default_mode()),
        "default_mode",
        "`default_mode` must be in `fixture_modes`.",
    )?;
    for (key, set, mode) in [
        ("equipment", !table.equipment.is_empty(), Mode::Hil),
        ("hil", table.hil.is_some(), Mode::Hil),
        ("mock", table.mock.is_some(), Mode::Mock),
    ] {
        if set && !modes.contains(&mode) {
            return Err(
                place.problem(key, format!("`{key}` needs \"{mode}\" in `fixture_modes`. Add it, or remove `{key}`."))
            );
        }
    }
    match table.equipment.iter().find(|name| !file.equipment.keys().any(|known| known.eq_ignore_ascii_case(name))) {
        Some(name) => {
            let hint = text::did_you_mean(name, file.equipment.keys().map(String::as_str));
            Err(place
                .problem("equipment", format!("there is no [equipment.{name}] table. Add it, or fix the name.{hint}")))
        }
        None => Ok(()),
    }
}

fn check_runner(place: &Place, target: Target) -> Validity {
    let (table, modes) = (target.table, target.modes());
    place.require(table.path.is_none() || table.command.is_none(), "command", "give `path` or `command`, not both.")?;
    let runnable = !target.paths().is_empty() || modes.iter().all(|mode| target.command(*mode).is_some());
    place.require(runnable, "path", "a target needs a `path` (Python tests) or a `command` (any other runner).")?;
    place.require(table.runner.is_none() || table.path.is_some(), "runner", "`runner` needs a `path`. Remove it.")?;
    let has_command = modes.iter().any(|mode| target.command(*mode).is_some());
    place.require(table.junit.is_none() || has_command, "junit", "`junit` needs a `command`. Remove it.")?;
    let by_pytest = table.path.is_some() && table.runner != Some(PythonRunner::Unittest);
    place.require(
        by_pytest || table.hil.is_some() || !(modes.contains(&Mode::Mock) && modes.contains(&Mode::Hil)),
        "fixture_modes",
        "pytest does not run this target, so its mock and HIL runs would be the same. Add a `.hil` table that differs.",
    )
}

/// `of_scopes` gathers the parameters of the scopes, which share one set of values in a run of `all`.
fn check_params<'a>(target: Target<'a>, of_scopes: &mut BTreeMap<String, (&'a String, Target<'a>)>) -> Validity {
    let place = || Place::new(&[target.test_type.as_str(), target.name, "params"]);
    if let Some((name, message)) = params::first_problem(&target.table.params) {
        return Err(place().problem(name, message));
    }
    for (name, table) in target.table.params.iter().filter(|_| target.test_type == TestType::Scope) {
        let (first_name, first) = *of_scopes.entry(name.to_uppercase()).or_insert((name, target));
        let message =
            format!("the scope {} declares `{first_name}` differently. Make them equal, or rename one.", first.name);
        place().require(first.table.params.get(name) == Some(table), name, &message)?;
    }
    Ok(())
}

fn check_settings(place: &Place, target: Target) -> Validity {
    let table = target.table;
    place.time_limits(table.timeout_seconds, table.grace_seconds)?;
    place.commands("command", &table.command)?;
    place.commands("prepare", &table.prepare)?;
    place.commands("on_failure", &table.on_failure)?;
    place.modules(&table.preload)?;
    place.variables(&table.env)?;
    place.patterns("pass_env", &table.pass_env)?;
    place.patterns("artifacts", &table.artifacts)?;
    place.patterns("harness", &table.harness)?;
    place.patterns("collect", &table.collect)?;
    place.patterns("junit", table.junit.as_ref().map_or(&[], Paths::as_slice))?;
    for mode in [Mode::Mock, Mode::Hil] {
        let Some(table) = target.mode_table(mode) else { continue };
        let place = Place::new(&[target.test_type.as_str(), target.name, mode.as_str()]);
        place.time_limits(table.timeout_seconds, table.grace_seconds)?;
        place.commands("command", &table.command)?;
        place.commands("prepare", &table.prepare)?;
        place.commands("on_failure", &table.on_failure)?;
        place.variables(&table.env)?;
    }
    Ok(())
}

fn normalize_paths(file: &mut RegistryFile, root: &Path) -> Validity {
    let reports = &mut file.reports;
    let folders = [&mut reports.dir, &mut reports.docs_dir, &mut reports.templates].into_iter();
    let files = [&mut reports.reference_docx, &mut file.project.python, &mut file.project.requirements];
    for path in folders.chain(files.into_iter().flatten()).chain(&mut file.project.source) {
        *path = paths::inside(root, path).unwrap_or_else(|| paths::with_slashes(path));
    }
    for (kind, tables) in [("pytest", &mut file.pytest), ("unittest", &mut file.unittest)] {
        for (name, table) in tables {
            table.python = table.python.as_deref().map(paths::with_slashes);
            let Some(written) = &table.path else { continue };
            let normalized = written.as_slice().iter().map(|path| {
                paths::inside(root, path).filter(|_| !path.is_empty()).ok_or_else(|| {
                    let message =
                        format!("`{path}` is not inside the project. Give a path below the registry's folder.");
                    Place::new(&[kind, name]).problem("path", message)
                })
            });
            table.path = Some(Paths::Many(normalized.collect::<Result<_, _>>()?));
        }
    }
    Ok(())
}
