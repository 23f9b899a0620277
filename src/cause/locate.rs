//! Bisects a line of commits, and goes on into the branch that a guilty merge brought.

use super::experiment::{Experiment, TrialEvidence};
use super::search::{Bisection, SearchStep, Sight};
use super::{EarlyEnd, Version};
use crate::api::cause::{Candidate, CauseFindings};
use crate::git::Commit;
use crate::text;

/// A guess at the trials for the hunks and the confirmation.
pub const TRIALS_AFTER_BISECTION: u32 = 3;
const MOST_COMMITS_KEPT: usize = 100;

/// Versions from one that should pass to one that fails, and what the trials say of them.
pub struct Lineage {
    pub versions: Vec<Version>,
    pub bisection: Bisection,
}

/// Where the failure starts.
pub struct Located {
    /// The version before, which passes.
    pub base: Version,
    /// The last one fails. Those before it could not be tested.
    pub candidates: Vec<Version>,
    /// From the last of `candidates` to the failing code.
    pub onward: Vec<Version>,
}

impl Lineage {
    pub fn new(experiment: &Experiment<CauseFindings>, versions: Vec<Version>) -> Self {
        Self { bisection: Bisection::new(versions.len(), experiment.rate), versions }
    }

    /// Nothing if the first version does not pass.
    pub fn locate(&mut self, experiment: &mut Experiment<CauseFindings>) -> Result<Option<Located>, EarlyEnd> {
        loop {
            experiment.rate = self.bisection.rate();
            match self.bisection.next() {
                SearchStep::Try(position) => self.run(experiment, position)?,
                SearchStep::Found(range) => {
                    let base = self.versions[range.start() - 1].clone();
                    let (onward, candidates) = (self.versions[*range.end()..].to_vec(), self.versions[range].to_vec());
                    return within_merge(experiment, Located { base, candidates, onward }).map(Some);
                }
                SearchStep::StartFails | SearchStep::StartIsUnclear => return Ok(None),
            }
        }
    }

    fn run(&mut self, experiment: &mut Experiment<CauseFindings>, position: usize) -> Result<(), EarlyEnd> {
        let left: Vec<_> = self.bisection.left().into_iter().map(|position| &self.versions[position]).collect();
        list_commits(&mut experiment.series.inquiry.found, left);
        experiment.series.expected = self.bisection.trials_left() + TRIALS_AFTER_BISECTION;
        match experiment.look(&self.versions[position], self.bisection.may_borrow(position))? {
            TrialEvidence::Own(sight) => self.bisection.note(position, sight),
            TrialEvidence::Borrowed(sight) => self.bisection.borrow(position, sight),
        }
        Ok(())
    }
}

fn within_merge(experiment: &mut Experiment<CauseFindings>, mut located: Located) -> Result<Located, EarlyEnd> {
    let [merge] = &located.candidates.clone()[..] else { return Ok(located) };
    let Some((followed, branches)) = merge.commit.as_ref().and_then(|commit| commit.parents.split_first()) else {
        return Ok(located);
    };
    let is_in_branch = |version: &Version| version.subject != merge.subject;
    for branch in branches {
        let commits = experiment.trials.objects().repository().line_between(followed, branch)?;
        let Some(fork) = commits.first().and_then(|oldest| oldest.parents.first()) else { continue };
        let mut versions = vec![Version::of_hash(fork)];
        versions.extend(commits.into_iter().map(Version::of_commit));
        // Without its parents, so that the search does not go into this merge again.
        let commit = merge.commit.clone().map(|commit| Commit { parents: Vec::new(), ..commit });
        versions.push(Version { commit, ..merge.clone() });
        let mut line = Lineage::new(experiment, versions);
        if located.base.subject == line.versions[0].subject {
            line.bisection.note(0, Sight::Pass);
        }
        let untested = match line.locate(experiment)? {
            Some(mut inner) if inner.candidates.iter().all(is_in_branch) => {
                inner.onward.extend(located.onward.drain(1..));
                return Ok(inner);
            }
            Some(inner) => inner.candidates,
            // The branch is older than what today's tests need, so only the hunks can tell which commit it was.
            None => line.versions.split_off(1),
        };
        located.candidates.splice(..0, untested.into_iter().filter(is_in_branch));
    }
    Ok(located)
}

pub fn candidate(version: &Version) -> Candidate {
    let commit = version.commit.as_ref();
    Candidate {
        commit: commit.map(|commit| commit.hash.clone()),
        subject: commit.map(|commit| text::head(&commit.subject, 200)),
    }
}

pub fn list_commits<'a>(found: &mut CauseFindings, versions: impl IntoIterator<Item = &'a Version>) {
    let versions: Vec<_> = versions.into_iter().collect();
    found.commits_total = (versions.len() > MOST_COMMITS_KEPT).then_some(versions.len());
    found.commits = versions.into_iter().take(MOST_COMMITS_KEPT).map(candidate).collect();
}
