//! The earlier code that a search starts from.

use super::search::Sight;
use super::symptom::Symptom;
use super::{CauseRequest, Version};
use crate::launch::Trials;
use crate::record::{CaseRef, RunRecord};
use crate::store::index::{Index, RunFilter};
use crate::triage::last_pass;

/// How many earlier runs are read.
const WINDOW: usize = 30;

/// The code of the last pass. Then that of a much earlier one, in case the last was luck.
pub fn before(question: &CauseRequest, trials: &Trials, warnings: &mut Vec<String>) -> Vec<Version> {
    let (store, failed) = (question.registry.store(), &question.failed);
    let (index, target, symptom) = (Index::new(&store), failed.target(), Symptom::of(failed));
    let case_id = symptom.cases.first().map(CaseRef::recorded_id);
    // A suite that is never all green still has runs in which these cases passed.
    let recent = index.runs(&target, &RunFilter { case_id, whole: false, ..RunFilter::whole_before(failed) }, WINDOW);
    let recent: Vec<_> = recent.into_iter().flatten().flat_map(|row| store.read(&target, &row.execution_id)).collect();
    let mut passes: Vec<_> = recent.iter().filter(|run| symptom.in_trial(run) == Sight::Pass).collect();
    let whole_pass = last_pass::of(&store, &index, &target, RunFilter::whole_before(failed));
    passes.extend(
        whole_pass
            .iter()
            .filter(|run| !passes.iter().any(|known| known.execution_id == run.execution_id))
            .collect::<Vec<_>>(),
    );
    if passes.is_empty() {
        passes.extend(recent.iter().filter(|run| !symptom.passing_in(run).is_empty()));
    }
    let is_other_code =
        |run: &&RunRecord| run.git.fingerprint.is_none() || run.git.fingerprint != failed.git.fingerprint;
    if passes.iter().any(is_other_code) {
        passes.retain(is_other_code);
    }
    let with_code = |run: &&'_ RunRecord| Some((run.execution_id.clone(), trials.subject_of(&run.git)?));
    let mut ends: Vec<_> =
        passes.iter().find_map(with_code).into_iter().chain(passes.iter().rev().find_map(with_code)).collect();
    ends.dedup_by(|(_, (one, _)), (_, (other, _))| one == other);
    match (ends.first(), passes.first()) {
        (Some((id, (_, false))), _) => {
            warnings.push(format!("Git does not have all uncommitted edits of the last pass, run {id}."));
        }
        (None, Some(run)) => {
            warnings
                .push(format!("This repository does not have the code of the last pass, run {}.", run.execution_id));
        }
        _ => {}
    }
    ends.into_iter()
        .map(|(id, (subject, _))| Version::named(format!("the code that passed in run {id}"), subject))
        .collect()
}
