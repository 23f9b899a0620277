//! How a Python runner is started, and when one that was started ahead may be used.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::child::{self, Child, Wiring};
use crate::files::{self, Durability};
use crate::host;
use crate::process::OWNER_VARIABLE;
use crate::refusal::AtPath;
use crate::registry::format::PythonRunner;
use crate::registry::paths;
use crate::run_plan::environment::Variables;
use crate::run_plan::{Context, PartPlan, RunPlan, RunnerPlan};

include!(concat!(env!("OUT_DIR"), "/python.rs"));

/// What pytest, or the shim that picks the interpreter, reads before the pause.
const SETTINGS: &str =
    "pytest.ini .pytest.ini pytest.toml .pytest.toml pyproject.toml tox.ini setup.cfg setup.py .python-version";
/// File times lag the clock by up to one tick of the kernel's.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    context: Context,
    runner: PythonRunner,
    pub paths: Vec<String>,
    args: Vec<String>,
    /// Empty where no standby can be used.
    preload: Vec<String>,
    sandbox: Vec<String>,
    cache: PathBuf,
    station: String,
    pub registry_digest: String,
}

/// A runner that has loaded pytest and none of the project, and waits for its order.
pub struct Standby {
    pub child: Child,
    pub signature: String,
    pub started: SystemTime,
}

impl Launch {
    pub fn of(plan: &RunPlan, part: &PartPlan, runner: PythonRunner, paths: &[String]) -> Self {
        let has_standby = plan.standby_seconds.is_some() && part.sandbox.is_empty() && runner == PythonRunner::Pytest;
        Self {
            preload: if has_standby { part.preload.clone() } else { Vec::new() },
            context: part.context.clone(),
            runner,
            paths: paths.to_vec(),
            args: part.args.clone(),
            sandbox: part.sandbox.clone(),
            cache: plan.store.cache_dir(),
            station: plan.station.clone(),
            registry_digest: plan.registry_digest.clone(),
        }
    }

    /// Nothing if this part must start cold.
    pub fn ahead_of(plan: &RunPlan, part: &PartPlan) -> Option<Self> {
        let RunnerPlan::Python { runner: runner @ PythonRunner::Pytest, paths } = &part.runner else { return None };
        let is_possible = plan.standby_seconds.is_some() && part.sandbox.is_empty() && part.context.python.is_ok();
        (is_possible && !starts_with_project_code(&part.context)).then(|| Self::of(plan, part, *runner, paths))
    }

    /// Equal for two launches that reach the pause in the same state, so one standby serves many targets.
    pub fn signature(&self) -> String {
        let root = &self.context.root;
        let places: Vec<_> = self.paths.iter().map(|path| root.join(paths::split_node_id(path).0)).collect();
        let folders: BTreeSet<_> =
            places.iter().flat_map(|place| place.ancestors()).filter(|path| path.is_dir()).collect();
        let named = self.args.iter().map(|word| root.join(file_named_by(word)));
        let settings = folders.into_iter().flat_map(|folder| SETTINGS.split(' ').map(|name| folder.join(name)));
        let settings: Vec<_> = settings.filter_map(|path| Some((fs::read(&path).ok()?, path))).collect();
        let named: Vec<_> = named.filter(|path| path.is_file()).map(|path| changed_at(&path)).collect();
        // With several paths, which settings win depends on the paths themselves.
        let is_ambiguous =
            places.len() > 1 && settings.iter().any(|(_, path)| path.parent().is_some_and(|at| !root.starts_with(at)));
        let paths = if is_ambiguous { self.paths.clone() } else { Vec::new() };
        // A standby's working directory does not follow a folder that was deleted and made again.
        let root_created = root.metadata().and_then(|folder| folder.created()).ok();
        let mut digest = Sha256::new();
        digest.update(format!("{:?} {named:?} {root_created:?}", Self { paths, ..self.clone() }));
        for (content, path) in settings {
            digest.update(format!("{path:?} {}", content.len()));
            digest.update(content);
        }
        hex::encode(digest.finalize())
    }

    pub fn start_cold(&self, variables: &Variables) -> Result<Child, String> {
        self.start("cold", variables)
    }

    pub fn start_ahead(&self, owner: &str) -> Option<Standby> {
        let (started, signature) = (SystemTime::now() - CLOCK_SLACK, self.signature());
        let known = [
            (OWNER_VARIABLE, owner),
            ("TEST_NAME", &self.station),
            (host::HIL_GATE, "false"),
            ("TEST_FIXTURE_MODE", "mock"),
        ];
        let variables = known.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Some(Standby { child: self.start("standby", &variables).ok()?, signature, started })
    }

    fn start(&self, how: &str, variables: &Variables) -> Result<Child, String> {
        let main = self.extract().map_err(|refusal| refusal.message)?;
        let (runner, count) = (crate::text::word(self.runner), self.paths.len().to_string());
        let head = ["{python}", "-u", &main.to_string_lossy(), &runner, how, &self.preload_argument(), &count]
            .map(String::from);
        // `./` keeps a name that starts with a dash from being read as an option.
        let paths =
            self.paths.iter().map(|path| if path.starts_with('-') { format!("./{path}") } else { path.clone() });
        let argv: Vec<_> = head.into_iter().chain(paths).chain(self.args.clone()).collect();
        child::spawn(&self.context, &self.sandbox, &argv, variables, Wiring::Channel)
    }

    /// The runner notes in `refusals` which modules it must not preload. Targets that start alike share that file.
    fn preload_argument(&self) -> String {
        if self.preload.is_empty() {
            return String::new();
        }
        let digest = Sha256::digest(format!("{:?}", (&self.registry_digest, &self.context, &self.preload)));
        let refusals = self.cache.join(format!("preload-{}.json", hex::encode(&digest[..8])));
        serde_json::json!({"modules": self.preload, "refusals": refusals.to_string_lossy()}).to_string()
    }

    fn extract(&self) -> crate::refusal::Result<PathBuf> {
        let package = self.cache.join(format!("python-{DIGEST}")).join("test_envs_embedded");
        files::create_ignored_folder(&self.cache).at(&self.cache)?;
        for (source, name) in FILES {
            let path = package.join(name);
            if !path.metadata().is_ok_and(|file| file.len() == source.len() as u64) {
                files::replace(&path, source.as_bytes(), Durability::Derived).at(&path)?;
            }
        }
        Ok(package.join("__main__.py"))
    }

    /// Whether anything that a standby loaded, or any folder that it searched, has changed since it started.
    pub fn is_outdated(&self, watched: &[String], started: SystemTime) -> bool {
        let is_newer = |metadata: fs::Metadata| change_time(&metadata).is_none_or(|time| time > started);
        let python = self.context.python.as_deref().unwrap_or(Path::new(""));
        let mut links =
            python.ancestors().filter_map(|path| path.symlink_metadata().ok()).filter(fs::Metadata::is_symlink);
        links.any(is_newer) || watched.iter().any(|path| fs::metadata(path).map_or(path.ends_with(".py"), is_newer))
    }
}

/// Python imports these before any code of ours can object.
fn starts_with_project_code(context: &Context) -> bool {
    let mut folders = context.env.get("PYTHONPATH").into_iter().flat_map(std::env::split_paths);
    let names = ["sitecustomize.py", "sitecustomize", "usercustomize.py", "usercustomize"];
    folders.any(|folder| names.iter().any(|name| context.root.join(&folder).join(name).exists()))
}

/// The part of an argument that may be a file: `--config=FILE`, `-cFILE`, `@FILE` or the whole.
fn file_named_by(word: &str) -> &str {
    let value = word.split_once('=').map(|(_, value)| value);
    value.or(word.strip_prefix('@')).or(word.strip_prefix("-c")).unwrap_or(word)
}

fn changed_at(path: &Path) -> Option<SystemTime> {
    change_time(&path.metadata().ok()?)
}

/// Installers keep a file's modification time, but they cannot keep this one.
#[cfg(unix)]
fn change_time(metadata: &fs::Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    Some(
        SystemTime::UNIX_EPOCH
            + Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?),
    )
}

#[cfg(windows)]
fn change_time(metadata: &fs::Metadata) -> Option<SystemTime> {
    metadata.modified().ok().max(metadata.created().ok())
}
