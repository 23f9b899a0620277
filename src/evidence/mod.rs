//! Finds the checks that got weaker since the previous full run, or since a person approved one.

mod cases;
mod checks;
mod demands;
pub mod lock;

use std::collections::{BTreeMap, HashMap};

use self::cases::CaseComparison;
use self::lock::{Approval, Approvals};
use crate::harness::LOCK_FILE;
use crate::record::{
    Carried, Checks, Demands, HarnessRecord, Kind, Outcome, RunRecord, Status, Weakening, WeakeningKind,
};
use crate::store::Store;
use crate::store::index::{Index, RunFilter};

/// Fills in `harness_changed` and `weakened`, and lowers the verdict where an approval demands it. Call it once the
/// run has its place in the order of runs.
pub fn judge(store: &Store, index: &Index, record: &mut RunRecord) {
    let Some(mut harness) = record.harness.take() else { return };
    let filter = RunFilter { without_imports: true, ..RunFilter::whole_before(record) };
    let previous = latest(store, index, record, &filter, None);
    // A target that lost its HIL mode runs in mock from then on, and one that lost a parameter with other parameters.
    let other = latest(store, index, record, &RunFilter { mode: None, params: None, ..filter }, previous.as_ref());
    if previous.as_ref().is_some_and(|run| is_known_by_git_alone(run, record)) {
        harness.code = None;
    }
    let previous = previous.filter(|run| run.harness.is_some());
    let before = previous.as_ref().and_then(|run| run.harness.as_ref());

    let (lock, damage) = match Approvals::read(&store.root) {
        Ok(lock) => (lock, None),
        Err(refusal) => (Approvals::default(), Some(refusal.message)),
    };
    let approvals: Vec<_> = harness.demands.keys().flat_map(|name| lock.approvals_of(name)).collect();
    let seen = |run: &RunRecord| run.harness.as_ref().map(|harness| harness.approvals.clone()).unwrap_or_default();
    // An approval settles what the approved run, or one before it, owed.
    let settled = |run: &RunRecord| {
        let settling = approvals.iter().filter(|(_, approval)| {
            approval.run >= run.execution_id
                || !seen(run).contains(&approval.run)
                    && approval.is_like(run)
                    && run.weakened.iter().all(|entry| approval.accepted.contains(&entry.to_string()))
        });
        settling.map(|(name, _)| *name).collect::<Vec<_>>()
    };
    harness.approvals = approvals.iter().map(|(_, approval)| approval.run.clone()).collect();

    let mut comparison =
        CaseComparison::new(record, &harness, previous.as_ref(), &previous.as_ref().map(settled).unwrap_or_default());
    let mut weakened = comparison.with(&closest(&approvals, record));
    let doubts = std::mem::take(&mut comparison.doubts);
    let mut carried = comparison.carried();

    for (name, approval) in &approvals {
        add_new(&mut weakened, demands::weakened(&approval.registry, &harness.demands[*name]));
    }
    for run in previous.iter().chain(&other) {
        compare_demands(run, &harness, &approvals, &mut weakened, &mut carried);
    }
    if damage.is_some() {
        harness.approvals = before.map(|before| before.approvals.clone()).unwrap_or_default();
    } else if approvals.is_empty() && before.is_some_and(|before| !before.approvals.is_empty()) {
        let detail = format!("its approval is gone from {LOCK_FILE}");
        weakened.insert(0, Weakening { kind: WeakeningKind::Registry, case_id: None, detail });
    }

    let worst = if damage.is_some() {
        Outcome::EnvironmentError
    } else if approvals.is_empty() || weakened.is_empty() {
        Outcome::Passed
    } else {
        Outcome::Weakened
    };
    record.problems.extend(damage);
    record.outcome = record.outcome.min(worst);
    record.status = record.outcome.status();
    record.harness_changed = before.map(|before| changed_files(before, &harness)).unwrap_or_default();
    (record.weakened, record.doubts) = (weakened, doubts);
    if record.kind == Kind::Full {
        harness.carried = carried;
    }
    record.harness = Some(harness);
}

/// What the cases that failed in `failed` no longer check in `trial`, unless a person has approved them so.
pub fn weakened_since(store: &Store, failed: &RunRecord, trial: &RunRecord) -> Vec<Weakening> {
    let lock = Approvals::read(&store.root).unwrap_or_default();
    let now: HashMap<_, _> = trial.cases.iter().map(|case| (case.id.as_str(), case)).collect();
    let mut weakened = Vec::new();
    for was in failed.cases.iter().filter(|case| case.status.is_failure() && !case.asserted.has_slip) {
        let Some((is, body)) = now.get(was.id.as_str()).map(|case| (Checks::of(case), &case.asserted.body)) else {
            continue;
        };
        // With the same code of its own, a case reaches other assertions only because the subject is fixed.
        let scrutiny = checks::Scrutiny { is_strict: true, is_complete: *body != was.asserted.body, was_edited: false };
        let mut approvals = lock.approvals_of(was.scope.as_ref().unwrap_or(&failed.test_id));
        if !approvals.any(|(_, approval)| approval.cases.get(&was.id) == Some(&is)) {
            let losses = checks::losses(&Checks::of(was), &is, scrutiny).into_iter();
            weakened.extend(losses.map(|(kind, detail)| Weakening { kind, case_id: Some(was.id.clone()), detail }));
        }
    }
    weakened
}

fn latest(
    store: &Store,
    index: &Index,
    record: &RunRecord,
    filter: &RunFilter,
    except: Option<&RunRecord>,
) -> Option<RunRecord> {
    // On a station, a colleague's branch is no measure of a caller's code, nor of the station's own.
    let latest = |filter| index.latest(&record.target(), &filter).ok()?;
    let of_sender =
        record.sender_of_other_code().and_then(|user| latest(RunFilter { sender: Some(user), ..filter.clone() }));
    let id = of_sender.or_else(|| latest(RunFilter { without_other_code: true, ..filter.clone() }))?.execution_id;
    except.is_none_or(|run| run.execution_id != id).then(|| store.read(&record.target(), &id).ok())?
}

/// Whether `earlier` has no digest of its own and ran on the same files. Both then go by git's, and stay comparable.
fn is_known_by_git_alone(earlier: &RunRecord, now: &RunRecord) -> bool {
    earlier.harness.as_ref().is_none_or(|harness| harness.code.is_none())
        && earlier.git.fingerprint.is_some()
        && (&earlier.git.fingerprint, &earlier.artifacts) == (&now.git.fingerprint, &now.artifacts)
}

/// For each target, the approval of this mode: with these parameters, or else with any.
fn closest<'a>(approvals: &[(&'a str, &'a Approval)], record: &RunRecord) -> BTreeMap<&'a str, &'a Approval> {
    let in_mode = || approvals.iter().copied().filter(|(_, approval)| approval.mode == record.fixture_mode);
    let mut closest = BTreeMap::new();
    for (name, approval) in in_mode().chain(in_mode().filter(|(_, approval)| approval.is_like(record))) {
        closest.insert(name, approval);
    }
    closest
}

fn compare_demands(
    earlier: &RunRecord,
    now: &HarnessRecord,
    approvals: &[(&str, &Approval)],
    weakened: &mut Vec<Weakening>,
    carried: &mut Carried,
) {
    let Some(before) = &earlier.harness else { return };
    let is_unapproved =
        |(name, _): &(&String, &Demands)| approvals.iter().all(|(approved, _)| *approved != name.as_str());
    for (name, demands) in now.demands.iter().filter(is_unapproved) {
        let owed = before.carried.demands.get(name);
        for (old, stays) in [(before.demands.get(name), earlier.status != Status::Pass), (owed, true)] {
            let Some(old) = old else { continue };
            let entries = demands::weakened(old, demands);
            if stays && !entries.is_empty() {
                carried.demands.insert(name.clone(), old.clone());
            }
            add_new(weakened, entries);
        }
    }
}

/// They go first, because a lost `safe_state` matters most and a long list is cut.
fn add_new(weakened: &mut Vec<Weakening>, mut entries: Vec<Weakening>) {
    entries.retain(|entry| !weakened.contains(entry));
    weakened.splice(..0, entries);
}

fn changed_files(before: &HarnessRecord, now: &HarnessRecord) -> Vec<String> {
    cases::differing(&before.inputs, &now.inputs, |file| Some(&file.content))
}
