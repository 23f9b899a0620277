//! The facts about a failed run, gathered without a model and without running anything.

use std::collections::{BTreeSet, HashSet};
use std::fs;

use indexmap::IndexMap;
use serde::Serialize;

use super::coverage::Coverage;
use super::excerpt::{self, Patch};
use super::git::{self, Change, Repository};
use super::{Mask, groups};
use crate::record::{ExecutionId, FailureHistory, Frame, RunRecord, Status};
use crate::registry::paths;
use crate::store::Store;
use crate::store::index::{Filter, Index, RunRow};
use crate::text;

const MAX_CAUSES: usize = 5;
const MAX_CASES_OF_CAUSE: usize = 3;
const MAX_FILES: usize = 12;
const MAX_SOURCE_BYTES: u64 = 2 << 20;
const RECENT_RUNS: usize = 20;
/// A failing line is shown with this many before it and after it.
const CONTEXT: (usize, usize) = (6, 2);

/// Bytes for the parts of the evidence that can be of any size.
#[derive(Clone, Copy)]
pub struct Budget {
    pub failures: usize,
    pub source: usize,
    pub diff: usize,
}

#[derive(Debug, Default, Serialize)]
pub struct Evidence {
    /// One for each cause, the largest first.
    pub failures: Vec<Cause>,
    #[serde(skip_serializing_if = "is_zero")]
    pub more_causes: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub source: String,
    /// A letter for each recent full run in this mode on this station, oldest first.
    pub earlier_runs: String,
    pub last_pass: Option<LastPass>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_artifacts: Vec<String>,
    /// The interpreter, the tools and the devices, where they differ from the last pass.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_environment: Vec<String>,
    pub files: Vec<Suspect>,
    #[serde(skip_serializing_if = "is_zero")]
    pub more_files: usize,
    pub diff: String,
    /// What to know before trusting `files` and `diff`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Cause {
    pub message: String,
    pub location: Option<String>,
    /// Zero for an error in collection.
    pub count: usize,
    pub case_ids: Vec<String>,
    /// These two are of the first case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<FailureHistory>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub locals: IndexMap<String, String>,
    #[serde(skip)]
    frames: Vec<Frame>,
}

#[derive(Debug, Serialize)]
pub struct LastPass {
    pub execution_id: ExecutionId,
    pub test_name: String,
    pub commit: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Suspect {
    #[serde(flatten)]
    pub change: Change,
    pub link: Option<Link>,
}

/// What ties a changed file to the failure, the strongest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    InTraceback,
    /// By a failing case, according to the latest coverage.
    Executed,
    /// In a file of the traceback, as an import is.
    Named,
}

/// The latest full run or import that passed in the mode of `record`, on its station if one did there.
pub fn last_pass_before(index: &Index, record: &RunRecord) -> Option<RunRow> {
    let here = Filter { whole: true, status: Some(Status::Pass), ..Filter::earlier_than(record) };
    let anywhere = Filter { station: None, ..here.clone() };
    [here, anywhere].iter().find_map(|filter| index.latest(&record.target(), filter).ok()?)
}

pub fn of(store: &Store, record: &RunRecord, budget: Budget, mask: Mask) -> Evidence {
    let index = Index::new(store);
    let repository = Repository::of(store, &[]);
    let tested = repository.as_ref().and_then(|repository| Some((repository, repository.tested_tree(&record.git)?)));
    let last_pass =
        last_pass_before(&index, record).and_then(|row| store.read(&record.target(), &row.execution_id).ok());
    let earlier = index.runs(&record.target(), &Filter { whole: true, ..Filter::earlier_than(record) }, RECENT_RUNS);
    let (failures, more_causes) = causes(record, budget.failures);

    let mut sources = IndexMap::new();
    for frame in failures.iter().flat_map(|cause| &cause.frames) {
        sources.entry(frame.path.clone()).or_insert_with(|| {
            let path = paths::inside(&store.root, &frame.path).filter(|path| !git::looks_secret(path));
            let in_git = |path: &str| match &tested {
                Some((repository, (tree, true))) => repository.read(tree, path),
                _ => None,
            };
            mask(&path.and_then(|path| in_git(&path).or_else(|| on_disk(store, &path))).unwrap_or_default())
        });
    }
    let mut evidence = Evidence {
        source: source_around(&failures, &sources, budget.source),
        failures,
        more_causes,
        problems: record.problems.iter().take(3).map(|problem| text::head(problem, 300)).collect(),
        earlier_runs: earlier.unwrap_or_default().iter().rev().map(|row| &row.status.as_str()[..1]).collect(),
        prompt: record.about.prompt.as_deref().map(|prompt| text::head(&mask(prompt), 1000)),
        ..Evidence::default()
    };
    if let Some(passed) = &last_pass {
        evidence.compare_surroundings(passed, record);
    }
    let Some((repository, (tree, exact))) = tested else {
        evidence.remarks.push("No diff: git does not have the files that this run tested.".into());
        return evidence;
    };
    let Some(start) = evidence.start_of_changes(repository, last_pass.as_ref(), record) else { return evidence };
    evidence.remarks.extend((!exact).then(|| "Git no longer has the uncommitted changes of this run.".into()));
    let links = Links { executed: executed_by_failures(store, &index, record), sources };
    if let Err(cause) = evidence.add_changes(repository, (&start, &tree), &links, budget.diff, mask) {
        evidence.remarks.push(format!("No diff: git failed ({}).", text::head(&cause.to_string(), 200)));
    }
    if let (Some(from), Some(to)) = (last_pass.and_then(|passed| passed.git.commit), &record.git.commit) {
        let commits = repository.commits_between(&from, to, 5);
        evidence.commits = commits.iter().map(|commit| text::head(&mask(commit), 100)).collect();
    }
    evidence
}

struct Links {
    /// The content of each file in the tracebacks.
    sources: IndexMap<String, String>,
    executed: HashSet<String>,
}

impl Evidence {
    fn compare_surroundings(&mut self, passed: &RunRecord, failed: &RunRecord) {
        let RunRecord { execution_id, test_name, git, .. } = passed;
        self.last_pass = Some(LastPass {
            execution_id: execution_id.clone(),
            test_name: test_name.clone(),
            commit: git.commit.clone(),
        });
        let changed = failed.artifacts.iter().filter(|artifact| !passed.artifacts.contains(artifact));
        self.changed_artifacts = changed.take(5).map(|artifact| artifact.path.clone()).collect();
        let surroundings = |record: &RunRecord| {
            let mut all = record.tools.clone();
            all.extend(record.python.clone().map(|version| ("python".to_owned(), version)));
            all.insert("devices".into(), serde_json::json!(record.devices).to_string());
            all
        };
        let before = surroundings(passed);
        let differences = surroundings(failed).into_iter().filter_map(|(name, now)| {
            let then = before.get(&name).filter(|then| **then != now && now != "[]")?;
            Some(format!("{name}: {} -> {}", text::head(then, 120), text::head(&now, 120)))
        });
        self.changed_environment = differences.take(5).collect();
    }

    fn start_of_changes(&mut self, git: &Repository, passed: Option<&RunRecord>, failed: &RunRecord) -> Option<String> {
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
        git.tested_tree(&crate::record::Git { tree: None, ..failed.git.clone() }).map(|(tree, _)| tree)
    }

    fn add_changes(
        &mut self,
        repository: &Repository,
        (from, to): (&str, &str),
        links: &Links,
        budget: usize,
        mask: Mask,
    ) -> std::io::Result<()> {
        let comparison = repository.compare(from, to)?;
        let named: HashSet<_> = links.sources.values().flat_map(|source| identifiers(source)).collect();
        let link = |path: &String| {
            let mut parts = path.trim_end_matches("/__init__.py").rsplit('/');
            let stem = parts.next().and_then(|name| name.split('.').next()).unwrap_or_default();
            let ties = [
                (links.sources.contains_key(path), Link::InTraceback),
                (links.executed.contains(path), Link::Executed),
                (named.contains(stem), Link::Named),
            ];
            ties.into_iter().find_map(|(holds, link)| holds.then_some(link))
        };
        let suspect = |change: &Change| Suspect { link: link(&change.path), change: change.clone() };
        self.files = comparison.changes.iter().map(suspect).collect();
        self.files.sort_by_key(|file| (file.link.is_none(), file.link, file.change.status == git::ChangeKind::Added));
        self.more_files = self.files.split_off(self.files.len().min(MAX_FILES)).len();

        let frames: Vec<_> = self.failures.iter().flat_map(|cause| &cause.frames).collect();
        let words: HashSet<_> =
            frames.iter().flat_map(|frame| identifiers(&frame.code).chain([frame.function.as_str()])).collect();
        let worth = |path: &str, hunk: &str| {
            let lines = excerpt::new_lines(hunk);
            let holds_failing_line = frames.iter().any(|frame| frame.path == path && lines.contains(&frame.line));
            let shared_words = identifiers(hunk).filter(|word| words.contains(word)).collect::<BTreeSet<_>>();
            100 * usize::from(holds_failing_line) + shared_words.len()
        };
        let patch =
            |file: &Suspect| Ok(Patch { path: file.change.path.clone(), text: mask(&comparison.patch(&file.change)?) });
        let excerpt = excerpt::of(&self.files.iter().map(patch).collect::<std::io::Result<Vec<_>>>()?, budget, worth);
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

/// As many causes as fit, at least one, and how many more there are.
fn causes(record: &RunRecord, budget: usize) -> (Vec<Cause>, usize) {
    let groups = groups::of(&record.failures);
    let total = groups.len() + record.collection_errors.len();
    let message_bytes = budget / total.clamp(2, MAX_CAUSES);
    let cause = |message: &str, location: &Option<String>, frames: &[Frame]| Cause {
        message: text::head(message, message_bytes),
        location: location.as_deref().map(|location| text::head(location, 300)),
        count: 0,
        case_ids: Vec::new(),
        history: None,
        locals: (frames.last().into_iter().flat_map(|frame| &frame.locals).take(6))
            .map(|(name, value)| (text::head(name, 40), text::head(value, 80)))
            .collect(),
        frames: if frames.is_empty() {
            location.as_deref().and_then(frame_at).into_iter().collect()
        } else {
            frames.to_vec()
        },
    };
    let of_collection =
        record.collection_errors.iter().map(|fault| cause(&fault.message, &fault.location, &fault.frames));
    let of_cases = groups.iter().filter_map(|group| {
        let first = record.failures.iter().find(|failure| failure.id == group.case_ids[0])?;
        let fault = record.cases.iter().find(|case| case.id == first.id).and_then(|case| case.faults.first());
        Some(Cause {
            count: group.case_ids.len(),
            case_ids: group.case_ids.iter().take(MAX_CASES_OF_CAUSE).map(|id| text::head(id, 200)).collect(),
            history: Some(first.history),
            ..cause(&first.message, &first.location, fault.map_or(&first.frames, |fault| &fault.frames))
        })
    });
    let (mut kept, mut used) = (Vec::new(), 0);
    for cause in of_collection.chain(of_cases).take(MAX_CAUSES) {
        used += serde_json::json!(cause).to_string().len();
        if used > budget && !kept.is_empty() {
            break;
        }
        kept.push(cause);
    }
    let more = total - kept.len();
    (kept, more)
}

fn frame_at(location: &str) -> Option<Frame> {
    let (path, line) = location.rsplit_once(':')?;
    Some(Frame { path: path.to_owned(), line: line.parse().ok()?, ..Frame::default() })
}

/// The lines around the deepest and the outermost frame of each cause, while they fit.
fn source_around(causes: &[Cause], sources: &IndexMap<String, String>, budget: usize) -> String {
    let (mut shown, mut seen) = (String::new(), HashSet::new());
    let frames = causes.iter().flat_map(|cause| cause.frames.last().into_iter().chain(cause.frames.first()));
    for frame in frames.filter(|frame| seen.insert((&frame.path, frame.line))) {
        let failing = frame.line as usize;
        let mut lines: Vec<_> = ((1..).zip(sources[&frame.path].trim_start_matches('\u{feff}').lines()))
            .skip(failing.saturating_sub(CONTEXT.0 + 1))
            .take_while(|(number, _)| *number <= failing + CONTEXT.1)
            .collect();
        let recorded = text::first_line(&frame.code).trim_end().trim_end_matches('…');
        if !lines.iter().any(|(number, line)| *number == failing && line.contains(recorded)) {
            // The file was edited since the run, or is not the project's.
            lines = if recorded.is_empty() { continue } else { vec![(failing, recorded)] };
        }
        let mut block = format!("{}:{failing}\n", text::head(&frame.path, 200));
        for (number, line) in lines {
            let mark = if number == failing { '>' } else { ' ' };
            block += &format!("{mark}{number:>4} {}\n", text::head(&text::printable(line.as_bytes()), 110));
        }
        if shown.len() + block.len() <= budget {
            shown += &block;
        }
    }
    shown
}

fn on_disk(store: &Store, path: &str) -> Option<String> {
    let path = dunce::canonicalize(store.root.join(path)).ok().filter(|path| path.starts_with(&store.root))?;
    fs::metadata(&path).ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_SOURCE_BYTES)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

fn executed_by_failures(store: &Store, index: &Index, record: &RunRecord) -> HashSet<String> {
    let latest =
        || index.latest(&record.target(), &Filter { with_coverage: true, whole: true, ..Filter::default() }).ok()?;
    let id = record.coverage.as_ref().map(|_| record.execution_id.clone()).or_else(|| Some(latest()?.execution_id));
    let coverage = id.and_then(|id| Coverage::read(store, &record.target(), &id).ok()).unwrap_or_default();
    let failed: HashSet<_> = record.failures.iter().map(|failure| &failure.id).collect();
    let executed = coverage.files.into_iter().filter(|(_, file)| file.cases.iter().any(|case| failed.contains(case)));
    executed.map(|(path, _)| path).collect()
}

fn identifiers(code: &str) -> impl Iterator<Item = &str> {
    code.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| word.len() > 1)
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}
