//! Ranks lines by how closely running them goes with failing (the Ochiai coefficient).

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;

use serde::Deserialize;

use crate::files;
use crate::record::{CaseStatus, RunRecord};
use crate::store::Store;

/// What one runner traced.
#[derive(Deserialize)]
struct Trace {
    /// Also those that were only imported.
    files: Vec<String>,
    /// A file, and two lines of which the second ran right after the first. Line 0 is outside the function.
    steps: Vec<(usize, u32, u32)>,
    /// The steps of each case.
    cases: HashMap<String, Vec<usize>>,
}

/// For each file, each line that a failing case ran, with a score above 0 and up to 1.
pub type Scores = BTreeMap<String, BTreeMap<u32, f64>>;

pub fn of(store: &Store, trial: &RunRecord, failing: &HashSet<&str>) -> Scores {
    let folder = fs::read_dir(store.files_of(trial).coverage).into_iter().flatten().flatten();
    let traces = folder.filter(|file| file.file_name().to_string_lossy().starts_with("steps-"));
    let traces: Vec<Trace> = traces.filter_map(|file| files::read_json(&file.path()).ok()).collect();
    // How many failing and how many passing cases took each step.
    let mut counts: HashMap<_, [f64; 2]> = HashMap::new();
    for case in trial.cases.iter().filter(|case| failing.contains(&*case.id) || case.status == CaseStatus::Passed) {
        let (id, side) = (case.runner_id.as_ref().unwrap_or(&case.id), usize::from(!failing.contains(&*case.id)));
        for trace in &traces {
            for (file, from, to) in trace.cases.get(id).into_iter().flatten().filter_map(|step| trace.steps.get(*step))
            {
                counts.entry((trace.files.get(*file), *from, *to)).or_default()[side] += 1.0;
            }
        }
    }
    let mut scores: Scores =
        traces.iter().flat_map(|it| &it.files).map(|file| (file.clone(), BTreeMap::new())).collect();
    // Steps, and not lines, so that a wrong condition stands out by the way that it takes.
    for ((file, from, to), [failed, passed]) in counts {
        let Some(file) = file.filter(|_| failed > 0.0) else { continue };
        let (lines, score) =
            (scores.entry(file.clone()).or_default(), failed / (failing.len() as f64 * (failed + passed)).sqrt());
        for line in [from, to].into_iter().filter(|line| *line > 0) {
            lines.entry(line).and_modify(|best| *best = best.max(score)).or_insert(score);
        }
    }
    scores
}
