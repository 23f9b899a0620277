//! Compares a run's cases with what they were, and decides what the next run is compared with.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;

use super::checks::{self, Loss, Scrutiny};
use super::lock::{Approval, digest_of_files};
use crate::record::{
    Baseline, Carried, Case, CaseStatus, Checks, Doubt, DoubtKind, HarnessFile, HarnessRecord, Inputs, Kind, Outcome,
    RunMode, RunRecord, Weakening, WeakeningKind,
};
use crate::{harness, text};

/// Stands for a case's own function among the edited files.
const OWN_CODE: &str = "its own code";

pub struct CaseComparison<'a> {
    record: &'a RunRecord,
    harness: &'a HarnessRecord,
    cases: HashMap<&'a str, &'a Case>,
    deselected: HashSet<&'a str>,
    /// Files and classes that were skipped whole.
    skipped_groups: Vec<&'a Case>,
    before: Option<&'a Inputs>,
    baselines: IndexMap<&'a str, Baseline>,
    /// By run, for the baselines of failing cases.
    inputs: HashMap<&'a str, &'a Inputs>,
    carried: Carried,
    /// About fixes that raise no entry, and that the subject alone may not explain.
    pub doubts: Vec<Doubt>,
}

impl<'a> CaseComparison<'a> {
    /// `settled` are the targets for which a person has accepted what `previous` owed.
    pub fn new(
        record: &'a RunRecord,
        harness: &'a HarnessRecord,
        previous: Option<&'a RunRecord>,
        settled: &[&str],
    ) -> Self {
        let (mut baselines, mut inputs) = (IndexMap::new(), HashMap::new());
        let before = previous.and_then(|run| run.harness.as_ref());
        if let Some((run, before)) = previous.zip(before) {
            let ran = run.cases.iter().filter(|case| has_verdict(run, case) || is_open_point(run, case));
            baselines.extend(ran.map(|case| (case.id.as_str(), baseline_of(run, case))));
            inputs.insert(run.execution_id.as_str(), &before.inputs);
            let owed = before.carried.cases.iter().filter(|(_, baseline)| !baseline.is_of_any(settled));
            baselines.extend(owed.map(|(id, baseline)| (id.as_str(), baseline.clone())));
            inputs.extend(before.carried.inputs.iter().map(|(id, inputs)| (id.as_str(), inputs)));
        }
        let is_skipped_group = |case: &&Case| case.status == CaseStatus::Skipped && !case.id.contains("::");
        Self {
            record,
            harness,
            cases: record.cases.iter().map(|case| (case.id.as_str(), case)).collect(),
            deselected: harness.deselected.iter().map(String::as_str).collect(),
            skipped_groups: record.cases.iter().filter(is_skipped_group).take(1000).collect(),
            before: before.map(|before| &before.inputs),
            baselines,
            inputs,
            carried: Carried::default(),
            doubts: Vec::new(),
        }
    }

    /// The entries of failing cases come first. `approvals` is by target.
    pub fn with(&mut self, approvals: &BTreeMap<&str, &'a Approval>) -> Vec<Weakening> {
        let mut losses = self.against_approvals(approvals);
        let targets: Vec<_> = approvals.keys().copied().collect();
        let approved_checks = |id: &str| approvals.values().find_map(|approval| approval.cases.get(id));
        let baselines = std::mem::take(&mut self.baselines);
        let mut newcomers: Vec<_> =
            self.record.cases.iter().filter(|case| !baselines.contains_key(case.id.as_str())).take(1000).collect();
        let has_changed = self.before.is_none_or(|before| *before != self.harness.inputs);
        let (mut first, mut later) = (Vec::new(), Vec::new());
        for (id, mut baseline) in baselines {
            let case = self.cases.get(id).copied();
            let failed_on = baseline.failed_in.as_deref().and_then(|run| self.inputs.get(run)).copied();
            let was_edited = failed_on.map_or(has_changed, |then| *then != self.harness.inputs);
            let mut lost = self.losses_of(id, case, &baseline.checks, failed_on.is_some(), was_edited);
            if case.is_none() && failed_on.is_none() && is_renamed(&baseline.checks, &mut newcomers) {
                continue;
            }
            let is_explained = !lost.is_empty();
            // An approval replaces the comparison with the previous run, except for a failure that it does not know.
            let is_approved = approved_checks(id).is_some();
            let is_as_approved = || case.is_none_or(|case| approved_checks(id) == Some(&Checks::of(case)));
            if let Some(against_approval) = losses.swap_remove(id) {
                lost = against_approval;
            } else if failed_on.map_or(baseline.is_of_any(&targets), |_| is_approved && is_as_approved()) {
                lost.clear();
            }
            if let Some((then, case)) = failed_on.zip(case).filter(|(_, case)| case.status == CaseStatus::Passed) {
                if lost.is_empty() && !is_explained {
                    lost.extend(self.edited_green(&mut baseline, then, case));
                }
                if let Some(kind) = self.doubt_about_fix(&baseline, then, case).filter(|_| lost.is_empty()) {
                    Doubt::add(&mut self.doubts, kind, id);
                }
            }
            let remark = failed_on.and_then(|then| self.unchanged_since(then));
            let entries = if failed_on.is_some() { &mut first } else { &mut later };
            entries.extend(lost.iter().map(|loss| entry(id, loss, remark)));
            let is_owed = !lost.is_empty() && (failed_on.is_some() || is_approved);
            self.carry(id, baseline, case, is_owed, !lost.is_empty(), was_edited);
        }
        first.extend(later);
        first.extend(losses.iter().flat_map(|(id, lost)| lost.iter().map(|loss| entry(id, loss, None))));
        first
    }

    pub fn carried(mut self) -> Carried {
        let runs = self.carried.cases.values().filter_map(|baseline| baseline.failed_in.as_deref());
        for run in runs.collect::<BTreeSet<_>>() {
            self.carried.inputs.extend(self.inputs.get(run).map(|inputs| (run.to_owned(), (*inputs).clone())));
        }
        self.carried
    }

    fn against_approvals(&self, approvals: &BTreeMap<&str, &'a Approval>) -> IndexMap<&'a str, Vec<Loss>> {
        let mut losses = IndexMap::new();
        for (name, approval) in approvals {
            // In a run of `all`, a case that two scopes have is numbered.
            let own = self.record.cases.iter().filter(|case| case.scope.as_deref() == Some(*name));
            let renumbered: HashMap<_, _> = own.filter_map(|case| Some((case.runner_id.as_deref()?, case))).collect();
            let was_edited = self.harness.code.is_none() || approval.code != self.harness.code;
            // Other parameters may bring other limits and cases, so the approved harness is free to choose those.
            if !approval.is_like(self.record) && approval.harness == digest_of_files(&self.harness.inputs) {
                continue;
            }
            for (id, checks) in &approval.cases {
                let case = renumbered.get(id.as_str()).or(self.cases.get(id.as_str())).copied();
                let lost =
                    self.losses_of(id, case.map(|case| self.with_values_of(checks, case)), checks, true, was_edited);
                losses.extend((!lost.is_empty()).then_some((id.as_str(), lost)));
            }
        }
        losses
    }

    /// pytest numbers the values that it cannot name, so a new value moves the others to new ids.
    fn with_values_of(&self, old: &Checks, case: &'a Case) -> &'a Case {
        let is_moved = |other: &&Case| other.asserted.parameters == old.parameters && stem(&other.id) == stem(&case.id);
        let has_other_values = old.parameters.is_some() && old.parameters != case.asserted.parameters;
        has_other_values.then(|| self.record.cases.iter().find(is_moved)).flatten().unwrap_or(case)
    }

    fn losses_of(&self, id: &str, case: Option<&Case>, old: &Checks, is_strict: bool, was_edited: bool) -> Vec<Loss> {
        let is_group = |group: &&&Case| id.strip_prefix(&group.id).is_some_and(|rest| rest.starts_with([':', '/']));
        let Some(case) = case.or_else(|| self.skipped_groups.iter().find(is_group).copied()) else {
            // A skipped file or an empty list of parameters has an id of its own, until it has cases.
            let has_cases = || {
                self.record.cases.iter().any(|case| {
                    case.id
                        .strip_prefix(stem(id))
                        .is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/', '[']))
                })
            };
            if old.excused_as == Some(CaseStatus::Skipped) && (self.deselected.contains(id) || has_cases()) {
                return Vec::new();
            }
            return match (self.lists_every_case(), self.deselected.contains(id)) {
                (false, _) => Vec::new(),
                (true, true) => vec![(WeakeningKind::CaseSkipped, "it is now deselected".into())],
                (true, false) => vec![(WeakeningKind::CaseRemoved, "it is no longer among the cases".into())],
            };
        };
        let reason =
            || case.reason.as_deref().filter(|it| !it.is_empty()).map(|it| format!(" ({})", text::head(it, 100)));
        let skipped =
            |how| vec![(WeakeningKind::CaseSkipped, format!("it is now {how}{}", reason().unwrap_or_default()))];
        let has_same_harness = || self.before.is_some_and(|before| before.files == self.harness.inputs.files);
        match case.status {
            CaseStatus::NotRun => Vec::new(),
            // A rerun leaves out the cases that this one may depend on.
            CaseStatus::Skipped if self.record.kind != Kind::Full && (!was_edited || has_same_harness()) => Vec::new(),
            CaseStatus::Skipped | CaseStatus::Xfailed if old.excused_as == Some(CaseStatus::Skipped) => Vec::new(),
            CaseStatus::Skipped => skipped("skipped"),
            CaseStatus::Xfailed if old.excused_as.is_none() => skipped("expected to fail"),
            status => {
                let is_strict = is_strict || old.excused_as == Some(CaseStatus::Xfailed);
                let scrutiny = Scrutiny { is_strict, is_complete: status == CaseStatus::Passed, was_edited };
                checks::losses(old, &Checks::of(case), scrutiny)
            }
        }
    }

    fn lists_every_case(&self) -> bool {
        self.record.kind == Kind::Full && self.record.outcome >= Outcome::Failed
    }

    /// A failing case passes with all of its checks. That is no fix if only the harness can have caused it.
    fn edited_green(&self, baseline: &mut Baseline, then: &Inputs, case: &Case) -> Option<Loss> {
        let now = &self.harness.inputs;
        let mut edits = differing(then, now, |file| file.shared.as_ref());
        edits.extend(self.is_rewritten(baseline, then, case).then(|| OWN_CODE.to_owned()));
        if then.subject != now.subject {
            // A fix often comes with a test file of its own.
            edits.retain(|path| then.files.contains_key(path) || !harness::is_test_file(path));
        }
        if !baseline.edits.is_empty() {
            edits.retain(|path| baseline.edits.contains(path));
        } else if self.unchanged_since(then).is_none() && (now.subject.is_none() || then.subject != now.subject) {
            edits.retain(|path| now.files.get(path).is_some_and(|file| file.is_bench));
        } else if then.artifacts != now.artifacts && edits.iter().all(|path| !path.ends_with(".toml")) {
            // New artifacts from the same sources were built elsewhere, unless the registry builds them another way.
            edits.retain(|path| now.files.get(path).is_some_and(|file| file.is_bench));
        }
        baseline.edits = edits;
        let files = text::head(&baseline.edits.join(", "), 200);
        (!files.is_empty())
            .then(|| (WeakeningKind::Assertion, format!("it failed, and passes after an edit of {files}")))
    }

    fn is_rewritten(&self, baseline: &Baseline, then: &Inputs, case: &Case) -> bool {
        // The digest of a function also differs between versions of Python.
        let edited = || differing(then, &self.harness.inputs, |file| Some(&file.content));
        baseline.body != case.asserted.body && edited().iter().any(|path| case.id.starts_with(path.as_str()))
    }

    fn doubt_about_fix(&self, baseline: &Baseline, then: &Inputs, case: &Case) -> Option<DoubtKind> {
        let now = &self.harness.inputs;
        if !differing(then, now, |file| file.shared.as_ref()).is_empty() || self.is_rewritten(baseline, then, case) {
            return Some(DoubtKind::HarnessEdited);
        }
        let is_host_edited =
            then.subject.as_ref().zip(now.subject.as_ref()).is_some_and(|(was, is)| was.others != is.others);
        (is_host_edited && self.unchanged_since(then).is_some()).then_some(DoubtKind::SameFirmware)
    }

    /// What is judged, if that is the same as it was then.
    fn unchanged_since(&self, then: &Inputs) -> Option<&'static str> {
        let now = &self.harness.inputs;
        let (was, is) = (then.subject.as_ref(), now.subject.as_ref());
        if now.artifacts.is_some() && then.artifacts == now.artifacts {
            let is_rest_same = was.zip(is).is_some_and(|(was, is)| was.others == is.others);
            return (self.record.fixture_mode == RunMode::Hil || is_rest_same).then_some("firmware");
        }
        (is.is_some() && was == is && then.artifacts == now.artifacts).then_some("code under test")
    }

    fn carry(&mut self, id: &str, old: Baseline, case: Option<&Case>, is_owed: bool, is_told: bool, was_edited: bool) {
        let kept = match case.filter(|case| has_verdict(self.record, case)) {
            Some(case) if case.status.is_failure() => {
                let own = baseline_of(self.record, case);
                // A failure cuts a case short. But a case that passed may have been rewritten on purpose.
                let is_merged = old.failed_in.is_some() || !was_edited || is_owed;
                let checks = if is_merged { checks::strictest(old.checks, own.checks.clone()) } else { return };
                let failed_in = own.failed_in.clone().or(old.failed_in);
                Some(Baseline { checks, failed_in, ..own.clone() }).filter(|merged| *merged != own)
            }
            _ if is_owed => Some(old),
            Some(_) => None,
            None if case.is_some_and(|case| old.checks.excused_as == Some(case.status)) => None,
            // The run broke before it could say anything about the case.
            None => Some(old).filter(|_| !is_told && (case.is_some() || !self.lists_every_case())),
        };
        self.carried.cases.extend(kept.map(|baseline| (id.to_owned(), baseline)));
    }
}

fn has_verdict(run: &RunRecord, case: &Case) -> bool {
    case.status == CaseStatus::Passed
        || case.status == CaseStatus::Failed
        || case.status == CaseStatus::Error && !run.outcome.was_called_off()
}

/// A known failure, or a skip that keeps a HIL run from passing. Deleting such a case hides it.
pub(super) fn is_open_point(run: &RunRecord, case: &Case) -> bool {
    case.status == CaseStatus::Xfailed || case.status == CaseStatus::Skipped && run.fixture_mode == RunMode::Hil
}

/// A case's id without its parameters.
fn stem(id: &str) -> &str {
    id.split_once('[').map_or(id, |(stem, _)| stem)
}

fn baseline_of(run: &RunRecord, case: &Case) -> Baseline {
    let is_failing = case.status.is_failure() && !case.asserted.has_slip;
    Baseline {
        checks: Checks::of(case),
        body: case.asserted.body.clone(),
        failed_in: is_failing.then(|| run.execution_id.to_string()),
        edits: Vec::new(),
        scope: case.scope.clone(),
    }
}

/// Whether a new case has all of these checks. Each stands in for one old case.
fn is_renamed(old: &Checks, newcomers: &mut Vec<&Case>) -> bool {
    let is_twin = |case: &&Case| {
        let (asserted, scrutiny) = (&case.asserted, Scrutiny { is_strict: true, is_complete: true, was_edited: true });
        // The quick tests first, since every lost case meets every new one.
        case.status == CaseStatus::Passed
            && (old.parameters.is_none() || asserted.parameters == old.parameters)
            && old.assertions.iter().all(|was| asserted.assertions.iter().any(|is| is.key == was.key))
            && checks::losses(old, &Checks::of(case), scrutiny).is_empty()
    };
    let has_checks = !(old.limits.is_empty() && old.assertions.is_empty());
    has_checks && newcomers.iter().position(is_twin).map(|position| newcomers.remove(position)).is_some()
}

fn entry(id: &str, (kind, what): &Loss, unchanged: Option<&str>) -> Weakening {
    let remark = unchanged.map_or(String::new(), |subject| format!(", while the {subject} is unchanged"));
    Weakening { kind: *kind, case_id: Some(id.to_owned()), detail: format!("{what}{remark}") }
}

/// The files that are new, gone or have another `digest`, sorted.
pub fn differing(old: &Inputs, new: &Inputs, digest: fn(&HarnessFile) -> Option<&String>) -> Vec<String> {
    let paths: BTreeSet<_> = old.files.keys().chain(new.files.keys()).collect();
    let differs = |path: &&String| old.files.get(*path).and_then(digest) != new.files.get(*path).and_then(digest);
    paths.into_iter().filter(differs).cloned().collect()
}
