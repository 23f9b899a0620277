//! Runs of an earlier subject under today's harness.

use std::{io, slice};

use super::Admitted;
use crate::gate;
use crate::git::{self, Objects};
use crate::harness::Harness;
use crate::lab::caller::{Caller, KnownStation};
use crate::lab::{code, obstacles};
use crate::record::{Artifact, Git, Initiator, Kind, Mode, PandocFormat, TargetKey};
use crate::refusal::Result;
use crate::registry::Registry;
use crate::run_plan::{RunOptions, RunPlan, RunRequest};
use crate::scratch::{self, Layout, Scratch, Subject};

/// Of uncommitted files that are too large for a result's tree.
const MAX_LARGE_FILES_BYTES: u64 = 400 << 20;

/// The registry, the harness and the working tree as they were when a campaign began.
pub struct Trials {
    registry: Registry,
    scratch: Scratch,
    harness: Harness,
    today: Subject,
    today_git: Git,
    station: Option<String>,
    initiator: Initiator,
}

impl Trials {
    pub fn new(
        registry: &Registry,
        target: &TargetKey,
        mode: Mode,
        station: Option<&str>,
        initiator: Initiator,
    ) -> Result<Self> {
        let whole = RunRequest::full(&target.name, Some(target.test_type), Some(mode), RunOptions::default());
        let station = station.map(|station| choose_bench(registry, station, &whole)).transpose()?;
        if station.is_none() && mode == Mode::Hil {
            gate::require_unlocked(&format!("A trial of {}", target.name))?;
        }
        let scratch = Scratch::open(&registry.store(), &registry.generated_globs())?;
        let (today_git, tree) = scratch.objects.present(MAX_LARGE_FILES_BYTES).map_err(scratch::failed)?;
        Ok(Self {
            registry: registry.clone(),
            scratch,
            harness: Harness::of_key(registry, target, mode),
            today: Subject { tree, commit: today_git.commit.clone() },
            today_git,
            station,
            initiator,
        })
    }

    /// The working tree, with large files and with edits in submodules.
    pub fn today(&self) -> &Subject {
        &self.today
    }

    /// The one bench of the trials, if that is not here.
    pub fn station(&self) -> Option<&str> {
        self.station.as_deref()
    }

    pub fn objects(&self) -> &Objects {
        &self.scratch.objects
    }

    /// What a run tested, and whether that is all of it. Otherwise some of its uncommitted edits are lost.
    pub fn subject_of(&self, git: &Git) -> Option<(Subject, bool)> {
        if git.fingerprint.is_some() && git.fingerprint == self.today_git.fingerprint {
            return Some((Subject { commit: git.commit.clone(), ..self.today.clone() }, true));
        }
        let edited = git.tree.as_deref().and_then(|tree| self.objects().tree_of(tree));
        let is_exact =
            edited.is_some() == git.tree.is_some() && git.left_out.keys().all(|path| git::looks_secret(path));
        let tree = edited.or_else(|| self.objects().tree_of(git.commit.as_deref()?))?;
        Some((Subject { tree, commit: git.commit.clone() }, is_exact))
    }

    /// The tree that a trial of `subject` runs. Submodules are plain folders in it.
    pub fn under_harness(&self, subject: &Subject) -> Result<String> {
        let objects = self.objects();
        let compose = || {
            let missing = || io::Error::other(format!("git does not have {}", subject.tree));
            let tree = objects.with_submodules(&objects.tree_of(&subject.tree).ok_or_else(missing)?)?;
            let mut edits = objects.differences(&tree, &self.today.tree)?;
            let is_harness = |path: &str| self.harness.contains(path);
            edits.retain(|edit| edit.path.strip_prefix(objects.prefix()).is_some_and(is_harness));
            objects.edit(&tree, &edits)
        };
        compose().map_err(scratch::failed)
    }

    /// If `prepare` builds one of `known_artifacts`, no test runs, and the result has `same_artifacts`.
    pub fn admit(
        &self,
        subject: &Subject,
        request: RunRequest,
        known_artifacts: Vec<Vec<Artifact>>,
    ) -> Result<Admitted> {
        let mut request = RunRequest { kind: Kind::Trial, ..request };
        (request.options.markdown, request.options.pandoc) = (false, PandocFormat::None);
        let tree = self.under_harness(subject)?;
        let dirty =
            subject.commit.as_deref().and_then(|commit| self.objects().tree_of(commit)).map(|clean| clean != tree);
        let git = Git { commit: subject.commit.clone(), dirty, tree: Some(tree.clone()), ..Git::default() };
        let layout =
            Layout { tree, git, known_artifacts, all_artifacts: self.registry.artifact_globs(), ..Layout::default() };
        if let Some(station) = self.station.clone() {
            let client = self.initiator.by.client.clone();
            return Ok(Admitted::OnStation { station, client, request, trial: Some(layout.into()) });
        }
        let plan = RunPlan::new(&self.registry, request, self.initiator.clone())?;
        Ok(Admitted::Here(plan.in_scratch(layout).into()))
    }
}

/// All trials of a campaign run on one bench, since two benches can differ.
fn choose_bench(registry: &Registry, station: &str, request: &RunRequest) -> Result<String> {
    super::check_station(registry, station)?;
    let (run, caller) = (super::address(station)?, Caller::connect(registry)?);
    let mut stations =
        if run.is_for_any() { caller.announcements()? } else { Vec::from_iter(caller.announcement(&run.to)?) };
    obstacles::for_any(request, &stations).map_or(Ok(()), Err)?;
    stations
        .retain(|one| one.accepts_code == Some(true) && obstacles::for_any(request, slice::from_ref(one)).is_none());
    let free_first = |one: &KnownStation| one.status.as_ref().map(|status| status.is_free);
    let chosen = caller.with_status(stations)?.into_iter().max_by_key(free_first);
    chosen.map(|one| one.announced.name).ok_or_else(|| code::not_accepted((!run.is_for_any()).then(|| station.trim())))
}
