//! What the docs tree remembers, so that any station can write the shared pages without the others' results.
//! Each file belongs to one station, so git merges them without conflict.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::claims::{self, Claims, WaiverDates};
use crate::record::{About, Requester, RunMode, RunRecord, TargetKey, is_valid_name};
use crate::refusal::{Code, Result};
use crate::registry::Registry;
use crate::report::assets::plain_name;
use crate::report::earlier_runs::EarlierRuns;
use crate::report::view::Capped;
use crate::requirements::specification::Specification;
use crate::store::index::{Index, RunFilter, RunRow, Trend};
use crate::store::{Store, targets_in};
use crate::{files, host};

/// MkDocs leaves out folders whose name starts with a dot.
pub const FOLDER: &str = ".test-envs";
/// Holds each published run's `EarlierRuns`, so that its page stays the same once the runs before it are pruned.
const EARLIER_RUNS: &str = "pasts";
/// Older runs stay in a history only if they were published.
const RECENT_RUNS: usize = 30;

pub trait Remembered: DeserializeOwned {
    const FOLDER: &str;

    /// Paths and links are built from these.
    fn targets(&self) -> Vec<&TargetKey>;
}

/// One target's runs in one mode on one station, with one set of parameters.
#[derive(Serialize, Deserialize)]
pub struct PublishedHistory {
    pub target: TargetKey,
    pub mode: RunMode,
    pub station: String,
    /// Of the newest whole run.
    pub about: About,
    #[serde(default, skip_serializing_if = "Claims::is_empty")]
    pub claims: Claims,
    /// False for the scope `all`, and for a name that only a lab's station registers. Those are never retired.
    pub was_registered: bool,
    /// Newest first. The newest whole run is always a published one.
    pub runs: Vec<RunRow>,
    pub trends: Capped<Trend>,
}

/// What one station's registry lists.
#[derive(Serialize, Deserialize)]
pub struct StationTargets {
    pub targets: Vec<Registered>,
    /// The requirements in its plans' specifications.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub specified: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub waivers: WaiverDates,
}

#[derive(Serialize, Deserialize)]
pub struct Registered {
    pub target: TargetKey,
    pub verifies: Vec<String>,
    /// For each of its modes, whether the station has a full run in it.
    pub has_run: BTreeMap<RunMode, bool>,
    /// The latest runs that the station holds, where they overturn a published status.
    pub unpublished: Vec<RunRow>,
}

impl Remembered for PublishedHistory {
    const FOLDER: &str = "runs";

    fn targets(&self) -> Vec<&TargetKey> {
        vec![&self.target]
    }
}

impl Remembered for StationTargets {
    const FOLDER: &str = "stations";

    fn targets(&self) -> Vec<&TargetKey> {
        self.targets.iter().map(|registered| &registered.target).collect()
    }
}

/// By path from `docs_dir`. An unreadable file is a conflict, since going on would drop its rows from the site.
pub fn read_all<T: Remembered>(store: &Store, force: bool) -> Result<BTreeMap<PathBuf, T>> {
    let (docs, mut all) = (store.docs_dir(), BTreeMap::new());
    let paths = WalkDir::new(docs.join(FOLDER).join(T::FOLDER)).into_iter().flatten().map(|entry| entry.into_path());
    for path in paths.filter(|path| path.extension().is_some_and(|ending| ending == "json")) {
        let cause = match files::read_json::<T>(&path) {
            Ok(entry) if entry.targets().iter().all(|target| is_valid_name(&target.name)) => {
                all.insert(path.strip_prefix(&docs).unwrap_or(&path).to_owned(), entry);
                continue;
            }
            Ok(_) => "it has an invalid name".to_owned(),
            Err(cause) => crate::text::head(&cause.to_string(), 200),
        };
        if !force {
            return Err(Code::Conflict.because(format!(
                "{} is unreadable ({cause}), so nothing was published. Restore it, or remove it to drop its rows.",
                store.relative(&path)
            )));
        }
    }
    Ok(all)
}

pub fn path_of_runs(record: &RunRecord) -> PathBuf {
    let params = Some(&record.about.params).filter(|params| !params.is_empty());
    let params = params.map_or(String::new(), |params| hex::encode(&Sha256::digest(params.key())[..6]) + "-");
    let name = format!("{}-{params}{}", record.fixture_mode, file_name(&record.station));
    [FOLDER, PublishedHistory::FOLDER, record.test_type.as_str(), &files::storable(&record.test_id), &name]
        .iter()
        .collect()
}

pub fn path_of_earlier_runs(record: &RunRecord) -> PathBuf {
    [
        FOLDER,
        EARLIER_RUNS,
        record.test_type.as_str(),
        &files::storable(&record.test_id),
        &format!("{}.json", record.execution_id),
    ]
    .iter()
    .collect()
}

/// Every target that has had a run published, even if its station's files are gone.
pub fn ever_published(store: &Store) -> Vec<TargetKey> {
    targets_in(&store.docs_dir().join(FOLDER).join(EARLIER_RUNS))
}

/// A station's name is free text, so a hash keeps apart those that differ in case or in letters that are dropped.
fn file_name(station: &str) -> String {
    format!("{}-{}.json", plain_name(station), hex::encode(&Sha256::digest(station)[..4]))
}

impl PublishedHistory {
    /// `old` with `record` added. A whole run brings the runs before it along, published or not.
    pub fn with(
        old: Option<Self>,
        registry: &Registry,
        store: &Store,
        record: &RunRecord,
        earlier: &EarlierRuns,
    ) -> Result<Self> {
        let target = record.target();
        let mut history = old.unwrap_or_else(|| Self {
            target: target.clone(),
            mode: record.fixture_mode,
            station: record.station.clone(),
            about: record.about.clone(),
            claims: Claims::default(),
            was_registered: false,
            runs: Vec::new(),
            trends: Capped::of([], 0),
        });
        let has_left =
            record.test_request != Requester::Lab && registry.lookup(&target.name, Some(target.test_type)).is_err();
        history.was_registered |= has_left || registry.target(&target).is_some();
        let index = Index::new(store);
        let own = history.placed(&index, record)?;
        let position = own.position();
        if record.kind.is_whole() && history.latest().is_none_or(|latest| latest.position() <= position) {
            let earlier_runs = index.runs(&target, &RunFilter::whole_before(record), RECENT_RUNS)?;
            history.runs.extend(earlier_runs);
            (history.about, history.claims) = (record.about.clone(), Claims::of(registry, record));
            history.trends = earlier.trends.clone();
        }
        // It is a hint for a model, and a site may be public.
        history.about.prompt = None;
        history.runs.push(own);
        history.runs.sort_by_cached_key(|row| Reverse(row.position()));
        let mut seen = HashSet::new();
        history.runs.retain(|row| seen.insert(row.execution_id.clone()));
        let older = history.runs.split_off(RECENT_RUNS.min(history.runs.len()));
        history.runs.extend(older.into_iter().filter(|row| {
            row.execution_id == record.execution_id || super::is_published(store, &target, &row.execution_id)
        }));
        Ok(history)
    }

    /// The row of `record`. The site may hold a run from a fast clock that this reports folder no longer has.
    fn placed(&self, index: &Index, record: &RunRecord) -> Result<RunRow> {
        let mut own = index.row(record)?;
        let published = self.runs.iter().find(|row| row.execution_id == own.execution_id);
        own.order_time = own.order_time.max(published.and_then(|row| row.order_time));
        if let Some(ahead) = self.latest().filter(|row| row.is_in_the_future() && row.position() > own.position()) {
            let latest_here = index.latest(&self.target, &RunFilter::whole_like(record))?;
            if latest_here.is_some_and(|row| row.execution_id == own.execution_id) {
                own.order_time = Some(ahead.time_after());
            }
        }
        Ok(own)
    }

    pub fn latest(&self) -> Option<&RunRow> {
        self.runs.iter().find(|row| row.kind.is_whole())
    }

    /// Whether `run` is a later one in this mode on this station, with another status than the published one.
    pub fn is_overturned_by(&self, run: &RunRow) -> bool {
        (run.fixture_mode, &run.station) == (self.mode, &self.station)
            && run.params.key() == self.about.params.key()
            && self.latest().is_some_and(|latest| latest.position() < run.position() && latest.status != run.status)
    }
}

impl StationTargets {
    /// This station's entry, and its path from `docs_dir`.
    pub fn here(
        registry: &Registry,
        store: &Store,
        histories: &BTreeMap<PathBuf, PublishedHistory>,
    ) -> Result<(PathBuf, Self)> {
        let (index, mut targets) = (Index::new(store), Vec::new());
        for target in registry.targets() {
            let key = target.key();
            let mut latest = index.latest_by_conditions(&key)?;
            let modes = target.modes().iter().map(|mode| RunMode::from(*mode));
            let has_run = modes.map(|mode| (mode, latest.iter().any(|run| run.fixture_mode == mode))).collect();
            latest
                .retain(|run| histories.values().any(|history| history.target == key && history.is_overturned_by(run)));
            targets.push(Registered {
                target: key,
                verifies: target.table.verifies.clone(),
                has_run,
                unpublished: latest,
            });
        }
        let paths = registry.file.plan.values().filter_map(|plan| plan.specification.as_ref());
        // `check` and the plan itself report one that is unreadable.
        let specified =
            paths.flat_map(|path| Specification::read(&registry.root, path).unwrap_or_default().requirements);
        let (specified, name) = (specified.map(|one| one.id).collect(), file_name(&host::station_name()));
        let waivers = registry.file.plan.values().flat_map(|plan| &plan.waivers);
        let waivers = claims::latest_dates(waivers.map(|waiver| (waiver.scope(), waiver.expires)));
        Ok(([FOLDER, Self::FOLDER, &name].iter().collect(), Self { targets, specified, waivers }))
    }

    pub fn unpublished_warning(&self) -> Option<String> {
        let runs = self.targets.iter().flat_map(|registered| {
            registered.unpublished.iter().map(|run| {
                format!(
                    "{} is {} in {} mode (run {})",
                    registered.target.name, run.status, run.fixture_mode, run.execution_id
                )
            })
        });
        let Capped { shown, more } = Capped::of(runs, 5);
        let more = if more > 0 { format!("; and {more} more") } else { String::new() };
        (!shown.is_empty()).then(|| {
            format!(
                "The site shows an older status than this station holds: {}{more}. Those rows are marked until you \
                 publish them, as `test-envs publish --all` does.",
                shown.join("; ")
            )
        })
    }
}
