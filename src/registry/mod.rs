//! The allowlist: finds, reads and validates `test_envs.toml`.

pub mod broker;
pub mod format;
pub mod params;
pub mod paths;
pub mod plans;
mod validate;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{env, fs};

use serde::Deserialize;
use sha2::{Digest, Sha256};
use toml::de::{DeTable, ValueDeserializer};

use self::format::{Argv, ModeTable, RegistryFile, TargetTable};
use crate::record::{Mode, TargetKey, TestType};
use crate::refusal::{Code, Result};
use crate::{host, text};

pub const FILE_NAME: &str = "test_envs.toml";
/// The scope that stands for every scope, unless the registry defines one of this name.
pub const ALL_SCOPES: &str = "all";
const MAX_BYTES: u64 = 16 << 20;

/// A registry that passed validation.
#[derive(Debug, Clone)]
pub struct Registry {
    pub path: PathBuf,
    pub root: PathBuf,
    pub file: RegistryFile,
    /// Changes with every edit.
    pub digest: String,
    source: Arc<str>,
    written: Arc<OnceLock<toml::Table>>,
}

#[derive(Debug, Clone, Copy)]
pub struct Target<'a> {
    pub test_type: TestType,
    pub name: &'a str,
    pub table: &'a TargetTable,
}

/// `--registry`, else `TEST_ENVS_REGISTRY`, else the nearest file at or above the working directory.
pub fn locate(explicit: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = explicit.map(Path::to_owned).or_else(|| host::setting("TEST_ENVS_REGISTRY").map(Into::into)) {
        return Ok(if path.is_dir() { path.join(FILE_NAME) } else { path });
    }
    let start = env::current_dir().unwrap_or_default();
    start.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.is_file()).ok_or_else(|| {
        Code::InvalidRegistry.because(format!(
            "There is no {FILE_NAME} in {} or above it. Run `test-envs init` in the project, \
             or name the file with --registry or TEST_ENVS_REGISTRY.",
            start.display()
        ))
    })
}

impl Registry {
    pub fn load(path: &Path) -> Result<Self> {
        let unusable = |cause: String| Code::InvalidRegistry.because(format!("{}: {cause}", path.display()));
        let unreadable = |cause| unusable(format!("{cause}. Check the path, or run `test-envs init` to write one."));
        if fs::metadata(path).map_err(unreadable)?.len() > MAX_BYTES {
            return Err(unusable(format!(
                "a registry may have {} MB at most. Is this the right file?",
                MAX_BYTES >> 20
            )));
        }
        let bytes = fs::read(path).map_err(unreadable)?;
        let (source, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            let line = source.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0) + 1;
            return Err(unusable(format!("line {line} is not UTF-8. Save the file as UTF-8.")));
        }
        Self::parse(path, &source)
    }

    /// Validates `source` as if it were the content of `path`, whose folder must exist.
    pub fn parse(path: &Path, source: &str) -> Result<Self> {
        let unusable = |cause| Code::InvalidRegistry.because(format!("{}: {cause}", path.display()));
        let absolute = std::path::absolute(path).map_err(unusable)?;
        let root = dunce::canonicalize(absolute.parent().unwrap_or(&absolute)).map_err(unusable)?;
        let file_name = path.file_name().unwrap_or_default();
        let file = validate::parse(source, &root).map_err(|(line, message)| {
            Code::InvalidRegistry.because(format!("{}:{line}: {message}", file_name.display()))
        })?;
        let registry = Self {
            path: root.join(file_name),
            root,
            file,
            digest: hex::encode(Sha256::digest(source)),
            source: source.into(),
            written: Arc::default(),
        };
        match registry.problem_in_plans() {
            Some((keys, message)) => {
                let line = validate::line_of(source, &keys);
                Err(Code::InvalidRegistry.because(format!("{}:{line}: {message}", file_name.display())))
            }
            None => Ok(registry),
        }
    }

    /// The file and the line of a key, for a message.
    pub fn place_of(&self, keys: &[&str]) -> String {
        let keys: Vec<_> = keys.iter().map(|key| key.to_string()).collect();
        format!("{}:{}", self.file_name(), validate::line_of(&self.source, &keys))
    }

    /// Only the keys that the file has, so that a digest of them outlasts a release that knows more keys.
    pub fn as_written(&self) -> &toml::Table {
        self.written.get_or_init(|| self.source.parse().unwrap_or_default())
    }

    pub fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// For a file that does not load: a registry without targets, with those tables that are sound by themselves.
    pub fn stand_in_for(path: &Path) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let source = encoding_rs::UTF_8.decode(&bytes).0;
        let (broken, _) = DeTable::parse_recoverable(&source);
        let sound = ["reports", "equipment", "lab"].into_iter().filter_map(|key| {
            let table = toml::Value::deserialize(ValueDeserializer::from(broken.get_ref().get(key)?.clone())).ok()?;
            let text = toml::to_string(&toml::Table::from_iter([(key.to_owned(), table)])).ok()?;
            Self::parse(path, &format!("version = 1\n{text}")).is_ok().then_some(text)
        });
        Self::parse(path, &format!("version = 1\n{}", sound.collect::<String>())).ok()
    }

    pub fn project_name(&self) -> String {
        let folder = || self.root.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.file.project.name.clone().unwrap_or_else(folder)
    }

    /// In the file's order.
    pub fn targets_of(&self, test_type: TestType) -> impl Iterator<Item = Target<'_>> {
        let tables = match test_type {
            TestType::TestId => &self.file.pytest,
            TestType::Scope => &self.file.unittest,
        };
        tables.iter().map(move |(name, table)| Target { test_type, name, table })
    }

    pub fn targets(&self) -> impl Iterator<Item = Target<'_>> {
        self.targets_of(TestType::TestId).chain(self.targets_of(TestType::Scope))
    }

    pub fn target(&self, key: &TargetKey) -> Option<Target<'_>> {
        self.targets_of(key.test_type).find(|target| target.name.eq_ignore_ascii_case(&key.name))
    }

    /// The patterns of the files that runs write.
    pub fn generated_globs(&self) -> Vec<String> {
        let of = |target: Target| {
            let junit = target.table.junit.iter().flat_map(|junit| junit.as_slice());
            target.table.collect.iter().chain(junit).cloned().collect::<Vec<_>>()
        };
        self.targets().flat_map(of).collect()
    }

    pub fn artifact_globs(&self) -> Vec<String> {
        let all: std::collections::BTreeSet<_> = self.targets().flat_map(|target| &target.table.artifacts).collect();
        all.into_iter().cloned().collect()
    }

    /// Of either type, in any letter case.
    pub fn named(&self, name: &str) -> Option<Target<'_>> {
        self.targets().find(|target| target.name.eq_ignore_ascii_case(name))
    }

    pub fn default_mode(&self, name: &str) -> Option<Mode> {
        self.named(name)
            .map(|target| target.default_mode())
            .or(name.eq_ignore_ascii_case(ALL_SCOPES).then_some(Mode::Mock))
    }

    /// The registered spelling of `name`, which may be the scope `all`.
    pub fn lookup(&self, name: &str, wanted: Option<TestType>) -> Result<TargetKey> {
        let eligible = || self.targets().filter(|target| wanted.is_none_or(|wanted| wanted == target.test_type));
        if let Some(target) = eligible().find(|target| target.name.eq_ignore_ascii_case(name)) {
            return Ok(target.key());
        }
        if name.eq_ignore_ascii_case(ALL_SCOPES) && eligible().any(|target| target.test_type == TestType::Scope) {
            return Ok(TargetKey { test_type: TestType::Scope, name: ALL_SCOPES.into() });
        }
        let hint = match self.named(name) {
            Some(other) => format!(" It is a {}: use run_test_{}.", other.test_type.noun(), other.test_type),
            None if name.contains(['/', '\\', ':']) => " Only registered names run, never paths or node ids.".into(),
            None => text::did_you_mean(name, eligible().map(|target| target.name)),
        };
        Err(Code::UnknownTarget.because(format!(
            "`{}` is not a registered {}.{hint} get_test_list_all (`test-envs list`) shows what {FILE_NAME} allows.",
            text::head(name, 100),
            wanted.map_or("TEST ID or scope", TestType::noun),
        )))
    }
}

impl<'a> Target<'a> {
    pub fn key(&self) -> TargetKey {
        TargetKey { test_type: self.test_type, name: self.name.to_owned() }
    }

    /// Relative to the root, with `/`. Empty for a command.
    pub fn paths(&self) -> &'a [String] {
        self.table.path.as_ref().map_or(&[], |paths| paths.as_slice())
    }

    pub fn modes(&self) -> &'a [Mode] {
        self.table.fixture_modes.as_deref().unwrap_or(&[Mode::Mock])
    }

    pub fn default_mode(&self) -> Mode {
        self.table.default_mode.unwrap_or(self.modes()[0])
    }

    pub fn mode_table(&self, mode: Mode) -> Option<&'a ModeTable> {
        if mode == Mode::Hil { self.table.hil.as_ref() } else { self.table.mock.as_ref() }
    }

    /// The target's own commands, and then those of the mode.
    pub fn prepare(&self, mode: Mode) -> Vec<Argv> {
        [&self.table.prepare[..], self.mode_table(mode).map_or(&[], |table| &table.prepare)].concat()
    }

    pub fn command(&self, mode: Mode) -> Option<&'a [String]> {
        self.mode_table(mode).and_then(|table| table.command.as_deref()).or(self.table.command.as_deref())
    }
}
