//! Adds up runs one at a time, and keeps none of them. It reads no file and no clock.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use chrono::NaiveDate;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Criteria, RequirementStatus, key_of};
use crate::record::{Artifact, Case, CaseStatus, Outcome, Params, Phase, RunMode, RunRecord, Status, reported_builds};

/// How many cases and targets are named as the evidence for one requirement. All of them count.
const MAX_SOURCES: usize = 12;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub passed: u64,
    pub waived: u64,
    pub failed: u64,
    /// Skipped, or ended in an error.
    pub incomplete: u64,
    pub not_run: u64,
}

impl Counts {
    pub fn add(&mut self, status: RequirementStatus) {
        *match status {
            RequirementStatus::Pass => &mut self.passed,
            RequirementStatus::Waived => &mut self.waived,
            RequirementStatus::Fail => &mut self.failed,
            RequirementStatus::Incomplete => &mut self.incomplete,
            RequirementStatus::NotTested => &mut self.not_run,
        } += 1;
    }

    pub fn total(&self) -> u64 {
        self.passed + self.waived + self.failed + self.incomplete + self.not_run
    }

    pub fn status(&self) -> RequirementStatus {
        match self {
            Self { failed: 1.., .. } => RequirementStatus::Fail,
            _ if self.total() == self.not_run => RequirementStatus::NotTested,
            _ if self.incomplete + self.not_run > 0 => RequirementStatus::Incomplete,
            Self { waived: 1.., .. } => RequirementStatus::Waived,
            _ => RequirementStatus::Pass,
        }
    }
}

/// A target in one mode, or one of its cases.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Source {
    pub target: String,
    pub mode: RunMode,
    pub case: Option<String>,
}

#[derive(Debug, Default)]
pub struct RequirementEvidence {
    /// As it was first written.
    pub id: String,
    pub counts: Counts,
    pub sources: IndexMap<Source, Counts>,
    pub has_more_sources: bool,
    pub has_hardware: bool,
    pub(super) needs_hardware: bool,
    pub(super) targets: HashSet<(String, RunMode)>,
    pub(super) cases: BTreeMap<String, CaseRuns>,
}

/// A mock run leaves out the cases that need hardware, and another step may run them.
#[derive(Debug, Default)]
pub(super) struct CaseRuns {
    left_out_by: BTreeSet<(String, RunMode)>,
    run_by: BTreeSet<(String, RunMode)>,
}

impl CaseRuns {
    /// A target's run under other conditions does not make up for its own skip.
    pub fn is_missed(&self) -> bool {
        self.left_out_by.iter().any(|target| self.run_by.iter().all(|other| other == target))
    }
}

/// The code and the artifacts that some runs tested.
#[derive(Debug, Default)]
pub struct Builds {
    code: Option<String>,
    /// By path and parameters.
    hashes: HashMap<(String, String), Option<String>>,
    pub is_code_mixed: bool,
    /// The first artifact that differs between two runs with the same parameters.
    pub mixed_artifact: Option<String>,
}

impl Builds {
    /// `code` is equal for runs on the same code, and missing if that is not known.
    pub fn add(&mut self, code: Option<&str>, artifacts: &[Artifact], params: &Params) {
        self.is_code_mixed |= code.is_some_and(|code| self.code.get_or_insert_with(|| code.to_owned()) != code);
        for Artifact { path, sha256 } in artifacts {
            if self.hashes.entry((path.clone(), params.key())).or_insert_with(|| sha256.clone()) != sha256 {
                self.mixed_artifact.get_or_insert_with(|| path.clone());
            }
        }
    }

    pub fn is_mixed(&self) -> bool {
        self.is_code_mixed || self.mixed_artifact.is_some()
    }
}

pub struct Tally<'a> {
    pub(super) criteria: &'a Criteria,
    pub(super) today: NaiveDate,
    pub runs: Counts,
    pub builds: Builds,
    /// The artifacts that no `prepare` builds, so that parameters cannot explain a difference.
    pub(super) unbuilt: Builds,
    /// By the key of the requirement's id.
    pub evidence: BTreeMap<String, RequirementEvidence>,
    /// For each waiver, how many failures it is about, in force or not.
    pub waiver_matches: Vec<u64>,
    /// The worst outcome that no waiver excuses.
    pub(super) worst: Outcome,
    /// The targets with a run that never told which cases it has.
    pub(super) with_gaps: HashSet<(String, RunMode)>,
}

impl<'a> Tally<'a> {
    pub fn new(criteria: &'a Criteria, today: NaiveDate) -> Self {
        Self {
            criteria,
            today,
            runs: Counts::default(),
            builds: Builds::default(),
            unbuilt: Builds::default(),
            evidence: BTreeMap::new(),
            waiver_matches: vec![0; criteria.waivers.len()],
            worst: Outcome::Passed,
            with_gaps: HashSet::new(),
        }
    }

    /// Returns what the run counts as.
    pub fn add(&mut self, record: &RunRecord, code: Option<&str>) -> RequirementStatus {
        for case in record.cases.iter().filter(|case| case.status == CaseStatus::Failed) {
            for (waiver, matches) in self.criteria.waivers.iter().zip(&mut self.waiver_matches) {
                *matches += u64::from(waiver.covers_failure(record, case));
            }
        }
        let excused = self.outcome_under_waivers(record);
        let (outcome, summary) = (excused.unwrap_or(record.outcome), record.summary);
        let of_run = match outcome.status() {
            Status::Pass if excused.is_some() => RequirementStatus::Waived,
            Status::Pass => RequirementStatus::Pass,
            _ if record.cases.iter().any(|case| self.status_of(record, case) == RequirementStatus::Fail) => {
                RequirementStatus::Fail
            }
            _ => RequirementStatus::Incomplete,
        };
        self.count_run(of_run, outcome);
        self.builds.add(code, &record.artifacts, &record.about.params);
        self.builds.add(None, build_on_board(record).as_slice(), &record.about.params);
        if self.criteria.targets.get(&record.test_id).is_some_and(|target| target.builds_nothing) {
            self.unbuilt.add(None, &record.artifacts, Params::NONE);
        }
        let source = |case| Source { target: record.test_id.clone(), mode: record.fixture_mode, case };
        // A failure that the test itself expects is no pass, and nobody has approved it.
        let expects_failure = record.cases.iter().any(|case| case.status == CaseStatus::Xfailed);
        // Only a HIL run of the target makes up for what its mock run skips.
        let has_hil = self.criteria.targets.get(&record.test_id).is_some_and(|target| target.has_hil);
        let has_skip = summary.skipped > 0 && (record.fixture_mode == RunMode::Hil || !has_hil);
        let of_target = if expects_failure || has_skip { of_run.max(RequirementStatus::Incomplete) } else { of_run };
        record.about.verifies.iter().for_each(|id| self.note(id, source(None), of_target));

        // A case that passed says nothing if its run had the wrong firmware, or did not end in order.
        let is_sound = matches!(outcome, Outcome::Passed | Outcome::Failed | Outcome::Errored | Outcome::Incomplete)
            && !is_weakened(record);
        let step = (record.test_id.clone(), record.fixture_mode);
        for (case, ids) in record.harness.iter().flat_map(|harness| &harness.deselected_verify) {
            for id in ids {
                self.evidence_for(id).cases.entry(case.clone()).or_default().left_out_by.insert(step.clone());
            }
        }
        for case in record.cases.iter().filter(|case| !case.verifies.is_empty()) {
            let own = self.status_of(record, case);
            let status = if is_sound { own } else { own.max(RequirementStatus::Incomplete) };
            let counts = case.status != CaseStatus::Skipped || record.fixture_mode == RunMode::Hil;
            for id in &case.verifies {
                let runs = self.evidence_for(id).cases.entry(case.id.clone()).or_default();
                if counts { &mut runs.run_by } else { &mut runs.left_out_by }.insert(step.clone());
                if counts {
                    self.note(id, source(Some(case.id.clone())), status);
                }
            }
        }
        if summary.total == 0 || !record.collection_errors.is_empty() {
            self.with_gaps.insert((record.test_id.clone(), record.fixture_mode));
        }
        of_run
    }

    /// A run that never started, or whose result is lost.
    pub fn add_missing(&mut self, target: &str, mode: RunMode, outcome: Outcome) {
        self.count_run(RequirementStatus::NotTested, outcome);
        self.with_gaps.insert((target.to_owned(), mode));
        for id in self.criteria.targets.get(target).into_iter().flat_map(|target| &target.verifies) {
            self.note(id, Source { target: target.to_owned(), mode, case: None }, RequirementStatus::NotTested);
        }
    }

    pub fn status_of(&self, record: &RunRecord, case: &Case) -> RequirementStatus {
        // A waiver is for the known failure, and not for a fixture that broke around it.
        let is_waived = || {
            let mut in_force = self.criteria.waivers.iter().filter(|waiver| self.today <= waiver.expires);
            in_force.any(|waiver| waiver.covers_failure(record, case))
                && case.faults.iter().all(|fault| fault.phase.is_none_or(|phase| phase == Phase::Call))
        };
        match case.status {
            CaseStatus::Passed => RequirementStatus::Pass,
            CaseStatus::Failed if is_waived() => RequirementStatus::Waived,
            CaseStatus::Failed => RequirementStatus::Fail,
            _ => RequirementStatus::Incomplete,
        }
    }

    /// If waivers cover every failure of a failed run: the outcome that these failures hide.
    fn outcome_under_waivers(&self, record: &RunRecord) -> Option<Outcome> {
        let mut failed = record.cases.iter().filter(|case| case.status == CaseStatus::Failed).peekable();
        let is_excused = record.outcome == Outcome::Failed
            && failed.peek().is_some()
            && failed.all(|case| self.status_of(record, case) == RequirementStatus::Waived);
        let allows_skips = record.fixture_mode != RunMode::Hil
            || self.criteria.targets.get(&record.test_id).is_some_and(|target| target.allow_skips);
        let has_deselected = record.harness.as_ref().is_some_and(|harness| !harness.deselected.is_empty());
        is_excused.then_some(match record.summary {
            summary if summary.errors > 0 => Outcome::Errored,
            _ if is_weakened(record) => Outcome::Weakened,
            summary if summary.not_run > 0 || !record.problems.is_empty() => Outcome::Incomplete,
            summary if (summary.skipped > 0 || has_deselected) && !allows_skips => Outcome::Incomplete,
            _ => Outcome::Passed,
        })
    }

    fn count_run(&mut self, status: RequirementStatus, outcome: Outcome) {
        self.runs.add(status);
        let rank = |outcome: &Outcome| (outcome.status(), std::cmp::Reverse(*outcome));
        self.worst = std::cmp::max_by_key(self.worst, outcome, rank);
    }

    fn evidence_for(&mut self, id: &str) -> &mut RequirementEvidence {
        self.evidence
            .entry(key_of(id))
            .or_insert_with(|| RequirementEvidence { id: id.trim().to_owned(), ..RequirementEvidence::default() })
    }

    fn note(&mut self, id: &str, source: Source, status: RequirementStatus) {
        let has_hil = self.criteria.targets.get(&source.target).is_some_and(|target| target.has_hil);
        let evidence = self.evidence_for(id);
        evidence.counts.add(status);
        evidence.has_hardware |= source.mode == RunMode::Hil && status != RequirementStatus::NotTested;
        evidence.needs_hardware |= has_hil;
        evidence.targets.insert((source.target.clone(), source.mode));
        // There is room for as many again that did not pass, so that a cut hides no failure.
        let room = if status == RequirementStatus::Pass { MAX_SOURCES } else { 2 * MAX_SOURCES };
        if evidence.sources.len() < room || evidence.sources.contains_key(&source) {
            evidence.sources.entry(source).or_default().add(status);
        } else {
            evidence.has_more_sources = true;
        }
    }
}

/// Whether its checks are weaker than the ones that a person approved.
fn is_weakened(record: &RunRecord) -> bool {
    !record.weakened.is_empty() && record.harness.as_ref().is_some_and(|harness| !harness.approvals.is_empty())
}

/// For a board that is flashed elsewhere. A run that failed may not have heard from each board.
fn build_on_board(record: &RunRecord) -> Option<Artifact> {
    let ids = BTreeSet::from_iter(reported_builds(&record.devices));
    (record.fixture_mode == RunMode::Hil && record.status == Status::Pass && !ids.is_empty()).then(|| Artifact {
        path: format!("the build_id that the board reports in {}", record.test_id),
        sha256: Some(Vec::from_iter(ids).join(" ")),
    })
}
