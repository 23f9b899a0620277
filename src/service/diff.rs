//! `get_branch_diff`: what changed since a branch began or a target last passed, and which targets cover it.

use std::collections::BTreeSet;
use std::io;

use indexmap::IndexSet;

use super::coverage::project_path;
use super::history::known_target;
use super::{Call, Service};
use crate::api::diff::{ChangedFile, DiffArgs, DiffReply, Since};
use crate::git::{Change, Repository, Snapshot};
use crate::record::{Git, Mode, TargetKey};
use crate::refusal::{Code, Refusal, Result};
use crate::registry::{ALL_SCOPES, Registry, Target, paths};
use crate::run_plan::Secrets;
use crate::store::index::{Index, RunFilter};
use crate::triage::coverage::{self, Coverage};
use crate::triage::excerpt::Patch;
use crate::triage::last_pass;
use crate::{api, host, text};

/// Each patch costs a git process, so only the files of one page are listed.
const FILE_LIST_BYTES: usize = 2_500;
const MOST_TARGETS_OF_FILE: usize = 5;

/// Where the diff starts.
struct Start {
    tree: String,
    /// That of the last pass, if the diff starts there.
    git: Git,
    since: Since,
    commit: Option<String>,
    warnings: Vec<String>,
}

pub fn get_branch_diff(service: &Service, _: &Call, args: DiffArgs) -> Result<DiffReply> {
    let registry = service.registry()?;
    let store = registry.store();
    let index = Index::new(&store);
    let offset = api::offset(args.cursor.as_deref())?;
    let only = args.path.as_deref().map(|path| project_path(&store, path)).transpose()?;
    if args.base.is_some() && args.since_last_pass.is_some() {
        return Err(Code::InvalidArgument.because("Give `base` or `since_last_pass`, not both."));
    }
    let target = args.since_last_pass.as_deref().map(|name| known_target(&registry, &index, name)).transpose()?;
    let repository = Repository::of(&store, &registry.generated_globs()).ok_or_else(|| {
        Code::NotFound.because("The project is not in a git repository. Run `git init` there and commit it.")
    })?;
    let present = repository.snapshot().map_err(git_failed)?;
    let start = match &target {
        Some(target) => last_pass(&registry, &index, &repository, target, args.fixture_mode)?,
        None => branch_point(&repository, &present, args.base.as_deref())?,
    };
    let mut comparison = repository.compare_with_present(&start.tree, &start.git, &present).map_err(git_failed)?;
    comparison.changes.retain(|change| only.as_deref().is_none_or(|only| is_under(&change.path, only)));
    if let Some(path) = only.as_ref().filter(|path| comparison.changes.is_empty() && !store.root.join(path).exists()) {
        let message = format!("The project has no `{}`. Check the path, or leave it out.", text::head(path, 200));
        return Err(Code::NotFound.because(message));
    }
    // Edits explain more than new files do, and a folder of build output would bury them.
    comparison.changes.sort_by_key(|change| (change.withheld.is_some(), change.removed == Some(0)));

    let (changes, reach) = (&comparison.changes, Reach::of(&registry, &index)?);
    let is_one_file = matches!(&changes[..], [change] if Some(&change.path) == only.as_ref());
    let skipped = if is_one_file { 0 } else { offset };
    let files = changes.iter().skip(skipped).map(|change| ChangedFile {
        change: change.clone(),
        targets: reach.targets_of(change).take(MOST_TARGETS_OF_FILE).map(String::from).collect(),
    });
    let files = text::fitting(files, FILE_LIST_BYTES);
    let end = skipped + files.len();
    let targets: IndexSet<_> = changes.iter().flat_map(|change| reach.targets_of(change)).collect();
    let secrets = Secrets::of_registry_by_line(&registry);
    let patch = |ChangedFile { change, .. }: &ChangedFile| {
        Ok(Patch { path: change.path.clone(), text: secrets.mask(&comparison.patch(change).map_err(git_failed)?) })
    };
    Ok(DiffReply {
        since: start.since,
        base_commit: start.commit,
        branch: present.git.branch,
        total: changes.len(),
        changed_outside_project: comparison.outside,
        warnings: start.warnings,
        next_cursor: (end < changes.len()).then(|| end.to_string()),
        more_targets: None,
        patches: files.iter().map(patch).collect::<Result<_>>()?,
        files,
        targets: targets.into_iter().map(String::from).collect(),
        targets_without_coverage: reach.0.iter().filter(|(_, executed)| executed.is_none()).count(),
        diff_cut: None,
        diff: String::new(),
        first_line: is_one_file.then_some(offset),
    })
}

fn branch_point(repository: &Repository, present: &Snapshot, base: Option<&str>) -> Result<Start> {
    let (name, commit) = match base {
        Some(base) => (base, Some(repository.commit(base).ok_or_else(|| unknown_base(base))?)),
        None => repository.trunk().map_or(("HEAD", present.git.commit.clone()), |(name, id)| (name, Some(id))),
    };
    let commit = commit.map(|commit| repository.fork_point(&commit));
    let tree = commit.clone().map_or_else(|| repository.empty_tree(), Ok).map_err(git_failed)?;
    let warnings = Vec::from_iter(repository.doubt_about_fork_point(base));
    Ok(Start { tree, git: Git::default(), since: Since::Base(text::head(name, 200)), commit, warnings })
}

fn last_pass(
    registry: &Registry,
    index: &Index,
    repository: &Repository,
    target: &TargetKey,
    mode: Option<Mode>,
) -> Result<Start> {
    let station = host::station_name();
    let here_first =
        |filter: RunFilter| match index.latest(target, &RunFilter { station: Some(&station), ..filter.clone() }) {
            Ok(None) => index.latest(target, &filter),
            found => found,
        };
    let mode = match mode {
        Some(mode) => Some(mode.into()),
        None => here_first(RunFilter::default())?.map(|latest| latest.fixture_mode),
    };
    let passed = last_pass::of(
        &registry.store(),
        index,
        target,
        RunFilter { mode, station: Some(&station), ..RunFilter::default() },
    );
    let passed = passed.ok_or_else(|| {
        let in_mode = mode.map(|mode| format!(" in {mode} mode")).unwrap_or_default();
        Code::NotFound.because(format!("No full run of {} has passed{in_mode}. Give `base` instead.", target.name))
    })?;
    let (tree, exact) = repository.tested_tree(&passed.git).ok_or_else(|| {
        Code::NotFound.because(format!(
            "This repository lacks the code of the last pass, {}. Fetch its commit, or give `base` instead.",
            passed.execution_id
        ))
    })?;
    let lost = "Git no longer has the uncommitted changes of the last pass, so the diff starts at its commit.";
    let since = Since::LastPass {
        execution_id: passed.execution_id,
        fixture_mode: passed.fixture_mode,
        test_name: passed.station,
    };
    let warnings = (!exact).then(|| lost.to_owned()).into_iter().collect();
    Ok(Start { tree, commit: passed.git.commit.clone(), git: passed.git, since, warnings })
}

/// Each target, with the files that it executed if it has ever run with coverage.
struct Reach<'a>(Vec<(Target<'a>, Option<BTreeSet<String>>)>);

impl<'a> Reach<'a> {
    fn of(registry: &'a Registry, index: &Index) -> Result<Self> {
        let store = registry.store();
        let mut reach: Vec<(Target, Option<BTreeSet<_>>)> = registry.targets().map(|target| (target, None)).collect();
        for (key, run) in coverage::latest_runs(&store, index)? {
            let is_all = registry.target(&key).is_none() && key.name == ALL_SCOPES;
            for part in Coverage::parts(&store, &key, &run.execution_id).unwrap_or_default() {
                let cases = || part.files.values().flat_map(|file| &file.cases);
                for (target, executed) in reach.iter_mut().filter(|(target, _)| target.test_type == key.test_type) {
                    // A part of `all` is known by its cases. One in which only imports ran may be any scope's.
                    let owns = |case: &String| target.paths().iter().any(|path| is_under(case, path));
                    if target.key() == key || is_all && (cases().next().is_none() || cases().any(owns)) {
                        let files = part.files.iter().filter(|(_, file)| file.was_executed());
                        executed.get_or_insert_default().extend(files.map(|(path, _)| path.clone()));
                    }
                }
            }
        }
        Ok(Self(reach))
    }

    /// Those that executed the file, or whose tests it holds.
    fn targets_of(&self, change: &Change) -> impl Iterator<Item = &'a str> {
        let covers = |(target, executed): &&(Target, Option<BTreeSet<String>>)| {
            change.old_path.iter().chain([&change.path]).any(|path| {
                executed.as_ref().is_some_and(|executed| executed.contains(path))
                    || target.paths().iter().any(|tests| is_under(path, paths::split_node_id(tests).0))
            })
        };
        self.0.iter().filter(covers).map(|(target, _)| target.name)
    }
}

/// Whether `path` is `parent`, or a file or case within it.
fn is_under(path: &str, parent: &str) -> bool {
    parent == "." || path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', ':', '[']))
}

fn unknown_base(base: &str) -> Refusal {
    let code = if base.starts_with('-') { Code::InvalidArgument } else { Code::NotFound };
    code.because(format!(
        "`{}` is no branch, tag or commit of this repository. Name one, or leave `base` out for the main branch.",
        text::head(base, 100)
    ))
}

fn git_failed(cause: io::Error) -> Refusal {
    Code::Unavailable.because(format!("Cannot ask git: {cause}. Check that `git status` works in the project."))
}
