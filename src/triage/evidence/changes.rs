//! What differs between the last pass and a failed run, the likeliest culprit first.

use std::collections::{BTreeSet, HashSet};
use std::io;

use indexmap::IndexMap;
use serde::Serialize;

use super::{Evidence, LastPass, identifiers};
use crate::git::{Change, ChangeKind, Repository};
use crate::record::{Git, RunRecord};
use crate::store::Store;
use crate::store::index::{Index, RunFilter};
use crate::text;
use crate::triage::Mask;
use crate::triage::coverage::Coverage;
use crate::triage::excerpt::{self, Patch};

const MAX_FILES: usize = 12;
const DEVICES: &str = "devices";

#[derive(Debug, Serialize)]
pub struct SuspectFile {
    #[serde(flatten)]
    pub change: Change,
    pub link: Option<FailureLink>,
}

/// What ties a changed file to the failure, the strongest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureLink {
    InTraceback,
    /// By a failing case, according to the latest coverage.
    Executed,
    /// In a file of the traceback, as an import is.
    Named,
}

pub struct Links {
    /// The content of each file in the tracebacks.
    pub sources: IndexMap<String, String>,
    pub executed: HashSet<String>,
}

impl Evidence {
    pub(super) fn compare_surroundings(&mut self, passed: &RunRecord, failed: &RunRecord) {
        let RunRecord { execution_id, station, git, .. } = passed;
        self.last_pass =
            Some(LastPass { execution_id: execution_id.clone(), station: station.clone(), commit: git.commit.clone() });
        let left_out = git.left_out.keys().chain(failed.git.left_out.keys()).map(String::as_str);
        let unseen: BTreeSet<_> = left_out.filter(|path| !git.left_out_alike(&failed.git, path)).collect();
        if !unseen.is_empty() {
            let paths = text::head(&Vec::from_iter(unseen).join(", "), 400);
            self.remarks.push(format!("These may have changed too, but the diff cannot show them: {paths}."));
        }
        let changed = failed.artifacts.iter().filter(|artifact| !passed.artifacts.contains(artifact));
        self.changed_artifacts = changed.take(5).map(|artifact| artifact.path.clone()).collect();
        let surroundings = |record: &RunRecord| {
            let mut all = record.tools.clone();
            all.extend(record.python.clone().map(|version| ("python".to_owned(), version)));
            all.insert(DEVICES.into(), serde_json::json!(record.devices).to_string());
            all
        };
        let before = surroundings(passed);
        let now = surroundings(failed).into_iter().filter(|(name, _)| name != DEVICES || !failed.devices.is_empty());
        let differences = now.filter_map(|(name, now)| {
            let then = before.get(&name).filter(|then| **then != now)?;
            Some(format!("{name}: {} -> {}", text::head(then, 120), text::head(&now, 120)))
        });
        self.changed_environment = differences.take(5).collect();
    }

    pub(super) fn start_of_changes(
        &mut self,
        git: &Repository,
        passed: Option<&RunRecord>,
        failed: &RunRecord,
    ) -> Option<String> {
        if let Some((tree, exact)) = passed.and_then(|passed| git.tested_tree(&passed.git)) {
            self.remarks.extend((!exact).then(|| "Git no longer has the uncommitted changes of the last pass.".into()));
            if passed.is_some_and(|passed| {
                failed.git.fingerprint.is_some() && passed.git.fingerprint == failed.git.fingerprint
            }) {
                self.remarks
                    .push("No file that git sees changed since the last pass. flaky_check can tell more.".into());
            }
            return Some(tree);
        }
        let lack = if passed.is_some() { "Git lacks the code of the last pass" } else { "No earlier full run passed" };
        self.remarks.push(format!("{lack}, so the diff has only the changes that were uncommitted."));
        git.tested_tree(&Git { tree: None, ..failed.git.clone() }).map(|(tree, _)| tree)
    }

    pub(super) fn add_changes(
        &mut self,
        repository: &Repository,
        (from, to): (&str, &str),
        links: &Links,
        budget: usize,
        mask: Mask,
    ) -> io::Result<()> {
        let comparison = repository.compare(from, to)?;
        let named: HashSet<_> = links.sources.values().flat_map(|source| identifiers(source)).collect();
        let link = |path: &String| {
            let mut parts = path.trim_end_matches("/__init__.py").rsplit('/');
            let stem = parts.next().and_then(|name| name.split('.').next()).unwrap_or_default();
            let ties = [
                (links.sources.contains_key(path), FailureLink::InTraceback),
                (links.executed.contains(path), FailureLink::Executed),
                (named.contains(stem), FailureLink::Named),
            ];
            ties.into_iter().find_map(|(holds, link)| holds.then_some(link))
        };
        let suspect = |change: &Change| SuspectFile { link: link(&change.path), change: change.clone() };
        self.files = comparison.changes.iter().map(suspect).collect();
        self.files.sort_by_key(|file| (file.link.is_none(), file.link, file.change.status == ChangeKind::Added));
        self.more_files = self.files.split_off(self.files.len().min(MAX_FILES)).len();

        let frames: Vec<_> = self.failures.iter().flat_map(|cause| &cause.frames).chain(&self.places).collect();
        let words: HashSet<_> =
            frames.iter().flat_map(|frame| identifiers(&frame.code).chain([frame.function.as_str()])).collect();
        let worth = |path: &str, hunk: &str| {
            let lines = excerpt::new_lines(hunk);
            let holds_failing_line = frames.iter().any(|frame| frame.path == path && lines.contains(&frame.line));
            let shared_words = identifiers(hunk).filter(|word| words.contains(word)).collect::<BTreeSet<_>>();
            100 * usize::from(holds_failing_line) + shared_words.len()
        };
        let patch = |file: &SuspectFile| {
            Ok(Patch { path: file.change.path.clone(), text: mask(&comparison.patch(&file.change)?) })
        };
        let excerpt = excerpt::of(&self.files.iter().map(patch).collect::<io::Result<Vec<_>>>()?, budget, worth);
        self.diff = excerpt.text;
        if excerpt.cut || self.more_files > 0 {
            self.remarks.push("The diff is cut. get_branch_diff with since_last_pass has the rest.".into());
        }
        if comparison.outside > 0 {
            self.remarks.push(format!("Files changed elsewhere in the repository: {}.", comparison.outside));
        }
        Ok(())
    }
}

pub fn executed_by_failures(store: &Store, index: &Index, record: &RunRecord) -> HashSet<String> {
    let latest = || {
        index.latest(&record.target(), &RunFilter { with_coverage: true, whole: true, ..RunFilter::default() }).ok()?
    };
    let id = record.coverage.as_ref().map(|_| record.execution_id.clone()).or_else(|| Some(latest()?.execution_id));
    let coverage = id.and_then(|id| Coverage::read(store, &record.target(), &id).ok()).unwrap_or_default();
    let failed: HashSet<_> = record.failures.iter().map(|failure| &failure.id).collect();
    let executed = coverage.files.into_iter().filter(|(_, file)| file.cases.iter().any(|case| failed.contains(case)));
    executed.map(|(path, _)| path).collect()
}
