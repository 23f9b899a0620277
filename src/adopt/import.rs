//! `import`: JUnit files that were made elsewhere become runs in a target's history, once each.

use std::path::{Path, PathBuf};

use chrono::Local;

use crate::files::{self, Durability, Lock};
use crate::record::event::{Event, Header};
use crate::record::fold::Fold;
use crate::record::{
    About, Artifact, ExecutionId, Git, Kind, Mode, PandocFormat, RequestedBy, Requester, RunMode, RunRecord, TargetKey,
    TestType, UNKNOWN,
};
use crate::refusal::{AtPath, Code, Result};
use crate::registry::{Registry, Target, paths};
use crate::run::live;
use crate::run_plan::Secrets;
use crate::store::Store;
use crate::store::index::{Index, RunFilter};
use crate::{junit, report, text, triage};

/// Among a run's attachments: the files that it was made of, with their hashes.
const SOURCES: &str = "imported.json";
const MAX_LABEL_BYTES: usize = 250;

/// Where the results came from, as far as that is known.
pub struct Origin {
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub station: Option<String>,
    pub mode: Option<Mode>,
    pub exit_code: Option<i32>,
}

pub struct ImportRequest {
    /// Files, folders or patterns, from the working directory.
    pub files: Vec<PathBuf>,
    pub name: String,
    /// A run for each file, in place of one for all.
    pub each: bool,
    pub origin: Origin,
}

pub struct Imported {
    pub record: RunRecord,
    pub was_there: bool,
}

/// The files of one run, read whole.
struct JunitFiles {
    sources: Vec<Artifact>,
    events: Vec<Event>,
}

/// Reads every file before it stores anything.
pub fn import(registry: &Registry, request: ImportRequest) -> Result<Vec<Imported>> {
    let key = registry.lookup(&request.name, None)?;
    let target = registry.target(&key).ok_or_else(|| {
        Code::InvalidArgument.because("`all` stands for every scope. Name the one that these results belong to.")
    })?;
    let (store, origin) = (registry.store(), request.origin.checked(&key)?);
    let mut found = find(&request.files)?;
    if request.each {
        found.sort_by_cached_key(|file| file.metadata().and_then(|file| file.modified()).ok());
    }
    let groups = found.chunks(if request.each { 1 } else { found.len().max(1) });
    let secrets = Secrets::of_registry(registry);
    let runs = groups.map(|files| JunitFiles::read(&store, files, &secrets)).collect::<Result<Vec<_>>>()?;

    let folder = store.cache_dir();
    let _one_at_a_time =
        files::create_ignored_folder(&folder).and_then(|()| Lock::wait(&folder.join("import.lock"))).at(&folder)?;
    let index = Index::new(&store);
    let store_once = |read: JunitFiles| {
        if let Some(id) = earlier_import(&store, &index, &key, &origin, &read.sources)? {
            return Ok(Imported { record: store.read(&key, &id)?, was_there: true });
        }
        let header = header(registry, target, &origin, next_id(&store, &index)?);
        Ok(Imported { record: read.store(&store, &index, header, &origin)?, was_there: false })
    };
    runs.into_iter().map(store_once).collect()
}

impl Origin {
    /// CI fills these from variables, which may be empty.
    fn checked(self, target: &TargetKey) -> Result<Self> {
        let label = |flag: &str, given: Option<String>| match given.as_deref().map(str::trim) {
            None | Some("" | UNKNOWN) => Ok(None),
            Some(label) if label.len() <= MAX_LABEL_BYTES && !label.contains(char::is_control) => {
                Ok(Some(label.to_owned()))
            }
            Some(_) => {
                Err(Code::InvalidArgument.because(format!("{flag} takes one line of at most {MAX_LABEL_BYTES} bytes.")))
            }
        };
        let commit = label("--commit", self.commit)?.map(|commit| commit.to_ascii_lowercase());
        if let Some(commit) = commit.as_ref().filter(|commit| !commit.chars().all(|digit| digit.is_ascii_hexdigit())) {
            return Err(Code::InvalidArgument.because(format!(
                "--commit takes a hash, since a name such as `{commit}` can move. `git rev-parse` prints it."
            )));
        }
        if self.mode == Some(Mode::Hil) && target.test_type == TestType::Scope {
            return Err(Code::InvalidArgument
                .because(format!("{} is a scope, which is never HIL. Import these as a TEST ID.", target.name)));
        }
        let branch = label("--branch", self.branch)?.map(|branch| branch.trim_start_matches("refs/heads/").to_owned());
        Ok(Self { branch, commit, station: label("--station", self.station)?, ..self })
    }

    fn git(&self) -> Git {
        Git {
            commit: Some(self.commit.as_deref().unwrap_or(UNKNOWN).to_owned()),
            branch: self.branch.clone(),
            // Two imports of one commit tested identical code, so a change of verdict between them is flakiness.
            fingerprint: self.commit.as_ref().map(|commit| format!("imported {commit}")),
            ..Git::default()
        }
    }
}

/// Patterns are expanded here, since shells on Windows leave them alone.
fn find(named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let here = std::env::current_dir().at(Path::new("."))?;
    let mut found = indexmap::IndexSet::new();
    for name in named {
        let files = match here.join(name) {
            path if path.is_file() => vec![path],
            path if path.is_dir() => paths::matching(&path, "**/*.xml"),
            _ => paths::matching(&here, &name.to_string_lossy()),
        };
        if files.is_empty() {
            let name = text::head(&name.to_string_lossy(), 300);
            return Err(Code::NotFound.because(format!("There is no JUnit file at {name}. Check the path.")));
        }
        found.extend(files.into_iter().map(|file| dunce::canonicalize(&file).unwrap_or(file)));
    }
    Ok(found.into_iter().collect())
}

impl JunitFiles {
    fn read(store: &Store, files: &[PathBuf], secrets: &Secrets) -> Result<Self> {
        let mut read = Self { sources: Vec::new(), events: Vec::new() };
        for file in files {
            let sha256 = Some(files::sha256(file).at(file)?);
            if read.sources.iter().any(|source| source.sha256 == sha256) {
                continue;
            }
            junit::read(file, &store.root, &mut |event| read.events.push(event))
                .map_err(|cause| Code::InvalidArgument.because(format!("{cause} Nothing was imported.")))?;
            read.sources.push(Artifact { path: store.relative(file), sha256 });
        }
        if !secrets.spellings().is_empty() {
            for event in &mut read.events {
                let mut masked = serde_json::json!(event);
                secrets.mask_json(&mut masked);
                *event = serde_json::from_value(masked).at(&store.dir())?;
            }
        }
        Ok(read)
    }

    fn store(self, store: &Store, index: &Index, header: Header, origin: &Origin) -> Result<RunRecord> {
        let seconds = |event: &Event| if let Event::WholeCase(case) = event { case.duration_seconds } else { 0.0 };
        let duration = self.events.iter().map(seconds).fold(0.0, |sum, seconds| sum + seconds);
        let opening = [
            Event::Started(header.accepted_at),
            Event::Provenance { git: origin.git(), artifacts: Vec::new() },
            Event::Part { round: 0, scope: None, command: Vec::new() },
        ];
        let code = origin.exit_code.unwrap_or(0);
        let closing =
            [Event::Finished(code), Event::Exited { code: Some(code), description: format!("exit code {code}") }];
        let mut fold = Fold::new(header);
        opening.into_iter().chain(self.events).chain(closing).for_each(|event| fold.apply(event));
        let mut record = fold.finish(duration);
        // The files say neither, and this machine's would be wrong.
        (record.exit_code, record.os) = (origin.exit_code, UNKNOWN.into());
        if record.summary.skipped > 0 && origin.exit_code.is_none() {
            record.warnings.push(format!(
                "Skipped cases: {}. This import has no --exit-code, and some runners, such as CTest, write a test that \
                 could not start as skipped. Check their reasons.",
                record.summary.skipped
            ));
        }

        let paths = store.files_of(&record);
        let log: String = self.sources.iter().map(|source| format!("[test-envs] imported {}\n", source.path)).collect();
        files::replace(&paths.log, log.as_bytes(), Durability::Derived).at(&paths.log)?;
        files::write_json(&paths.attachments.join(SOURCES), &self.sources).at(&paths.attachments)?;
        record.result_path = store.relative(&paths.result);
        record.reports = store.existing_reports(&record);
        triage::history::annotate(store, index, &mut record);
        let warnings = report::write(store, &record, true, PandocFormat::None);
        record.add_report_warnings(warnings);
        record.reports = store.existing_reports(&record);
        // No page may show a verdict that has no result behind it.
        index.add_result(&record).inspect_err(|_| drop(std::fs::remove_file(&paths.markdown)))?;
        Ok(record)
    }
}

/// An import that held all of `sources`, and that agrees with all that `origin` says.
fn earlier_import(
    store: &Store,
    index: &Index,
    target: &TargetKey,
    origin: &Origin,
    sources: &[Artifact],
) -> Result<Option<ExecutionId>> {
    let filter = RunFilter {
        mode: origin.mode.map(Into::into),
        station: origin.station.as_deref(),
        branch: origin.branch.as_deref(),
        whole: true,
        ..RunFilter::default()
    };
    let holds_sources = |id: &ExecutionId| {
        let known: Vec<Artifact> =
            files::read_json(&store.files(target, id).attachments.join(SOURCES)).unwrap_or_default();
        sources.iter().all(|source| known.iter().any(|known| known.sha256 == source.sha256))
    };
    let runs = index.runs(target, &filter, usize::MAX)?.into_iter();
    let alike = runs.filter(|run| run.kind == Kind::Import && (origin.commit.is_none() || run.commit == origin.commit));
    let ended_alike = |id: &ExecutionId| {
        origin.exit_code.is_none() || store.read(target, id).is_ok_and(|run| run.exit_code == origin.exit_code)
    };
    Ok(alike.map(|run| run.execution_id).filter(holds_sources).find(ended_alike))
}

/// Later than every run of the project, stored or live.
fn next_id(store: &Store, index: &Index) -> Result<ExecutionId> {
    let stored = index.latest_of_each(None, &RunFilter::default())?.into_iter().map(|(_, run)| run.execution_id);
    Ok(ExecutionId::after(stored.chain(live::ids(store)).max().as_ref()))
}

fn header(registry: &Registry, target: Target, origin: &Origin, execution_id: ExecutionId) -> Header {
    let table = target.table.clone();
    Header {
        execution_id,
        target: target.key(),
        fixture_mode: origin.mode.map_or(RunMode::Unknown, Into::into),
        kind: Kind::Import,
        station: origin.station.as_deref().unwrap_or(UNKNOWN).to_owned(),
        test_request: Requester::Import,
        requested_by: Some(RequestedBy::this_account(None)),
        accepted_at: Local::now().fixed_offset(),
        skips_matter: origin.mode == Some(Mode::Hil) && !table.allow_skips,
        about: About {
            project: registry.project_name(),
            description: table.description,
            category: table.category,
            fixture_id: table.fixture_id,
            verifies: table.verifies,
            equipment: Vec::new(),
            prompt: table.prompt,
            params: Default::default(),
        },
        rounds: 1,
        watched_case: None,
        numbered_cases: Vec::new(),
        collect: Vec::new(),
        max_log_bytes: registry.file.reports.max_log_mb << 20,
        grace_seconds: 0,
        owner: String::new(),
    }
}
