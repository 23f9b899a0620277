//! The facts about a failed run, gathered without a model and without running anything.

mod changes;
mod file_ends;
mod places;
mod source;

use indexmap::IndexMap;
use serde::Serialize;

use self::changes::{Links, SuspectFile};
use self::file_ends::EndOfFile;
use self::source::Sources;
use super::{Mask, last_pass};
use crate::git::Repository;
use crate::record::{ExecutionId, FailureHistory, FirmwareFrame, Frame, RunRecord, groups};
use crate::store::Store;
use crate::store::index::{Index, RunFilter};
use crate::text;

const MAX_CAUSES: usize = 5;
const MAX_CASES_OF_CAUSE: usize = 3;
const RECENT_RUNS: usize = 20;
const MAX_FIRMWARE_FRAMES: usize = 6;

/// Bytes for the parts of the evidence that can be of any size.
#[derive(Clone, Copy)]
pub struct Budget {
    pub failures: usize,
    /// The ends of collected files get as much, and so does the source at places outside Python's traceback.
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
    /// Of a run that hung or crashed outside any case.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub firmware_frames: Vec<FirmwareFrame>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub source: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub collected: Vec<EndOfFile>,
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
    pub files: Vec<SuspectFile>,
    #[serde(skip_serializing_if = "is_zero")]
    pub more_files: usize,
    pub diff: String,
    /// What to know before trusting `files` and `diff`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// Outside Python's tracebacks.
    #[serde(skip)]
    places: Vec<Frame>,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub firmware_frames: Vec<FirmwareFrame>,
    #[serde(skip)]
    whole_message: String,
    #[serde(skip)]
    frames: Vec<Frame>,
}

#[derive(Debug, Serialize)]
pub struct LastPass {
    pub execution_id: ExecutionId,
    #[serde(rename = "test_name")]
    pub station: String,
    pub commit: Option<String>,
}

pub fn of(store: &Store, record: &RunRecord, budget: Budget, mask: Mask) -> Evidence {
    let index = Index::new(store);
    let repository = Repository::of(store, &[]);
    let tested = repository.as_ref().and_then(|repository| Some((repository, repository.tested_tree(&record.git)?)));
    let last_pass = last_pass::of(store, &index, &record.target(), RunFilter::whole_before(record));
    let earlier = index.runs(&record.target(), &RunFilter::whole_before(record), RECENT_RUNS);
    let (failures, more_causes) = causes(record, budget.failures);

    let exact_tree = tested.as_ref().filter(|(_, (_, exact))| *exact).map(|(git, (tree, _))| (*git, tree.as_str()));
    let places = places::of(store, record, &failures);
    let sources = Sources::of(store, exact_tree, &failures, &places, mask);
    let mut evidence = Evidence {
        source: sources.at(&places, budget.source) + &sources.excerpts(&failures, budget.source),
        places,
        firmware_frames: innermost(&record.firmware_frames),
        collected: file_ends::of(store, record, budget.source, mask),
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
    let Some((repository, (tree, exact))) = &tested else {
        evidence.remarks.push("No diff: git does not have the files that this run tested.".into());
        return evidence;
    };
    let Some(start) = evidence.start_of_changes(repository, last_pass.as_ref(), record) else { return evidence };
    evidence.remarks.extend((!exact).then(|| "Git no longer has the uncommitted changes of this run.".into()));
    let links = Links { executed: changes::executed_by_failures(store, &index, record), sources: sources.files };
    if let Err(cause) = evidence.add_changes(repository, (&start, tree), &links, budget.diff, mask) {
        evidence.remarks.push(format!("No diff: git failed ({}).", text::head(&cause.to_string(), 200)));
    }
    if let (Some(from), Some(to)) = (last_pass.and_then(|passed| passed.git.commit), &record.git.commit) {
        let commits = repository.commits_between(&from, to, 5);
        evidence.commits = commits.iter().map(|commit| text::head(&mask(commit), 100)).collect();
    }
    evidence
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
        firmware_frames: Vec::new(),
        whole_message: message.to_owned(),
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
            firmware_frames: innermost(&first.firmware_frames),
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

fn innermost(frames: &[FirmwareFrame]) -> Vec<FirmwareFrame> {
    text::fitting(frames.iter().take(MAX_FIRMWARE_FRAMES).cloned(), 800)
}

fn frame_at(location: &str) -> Option<Frame> {
    let (path, line) = location.rsplit_once(':')?;
    Some(Frame { path: path.to_owned(), line: line.parse().ok()?, ..Frame::default() })
}

fn identifiers(code: &str) -> impl Iterator<Item = &str> {
    code.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| word.len() > 1)
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}
