//! Keeps a station's result for other code from reading as the state of this checkout.

use super::own_requests;
use crate::record::{CaseStatus, Git, Kind, Outcome, RunRecord, TestedCode};
use crate::store::Store;
use crate::store::index::{Index, RunFilter};

const SHORT_COMMIT: usize = 12;
const NEXT: &str = "This run tested other code than you have, so it says nothing about your checkout. To test yours, \
    run it with `code` = `caller` on a station that accepts code.";

/// For a result that is about to be stored here. `is_mine` if this caller asked for it, from any checkout.
pub fn mark(store: &Store, record: &mut RunRecord, is_mine: bool, ours: impl FnOnce() -> Git) {
    record.tested.other_code = false;
    if record.kind == Kind::Trial {
        return;
    }
    if !record.tested.source_not_sent.is_empty() {
        record.tested.other_code = true;
        return drop_conclusions(record);
    }
    let was_asked_here = own_requests::latest(store).contains(&record.execution_id);
    if was_asked_here && record.tested.tested_tree.is_some() {
        return keep_own_fixes(store, record);
    }
    let ours = ours();
    let (is_same, warning) = (is_same_code(&record.git, &ours), difference(record, &ours));
    let is_known = ours.commit.is_some() || record.git.commit.is_some();
    record.tested.other_code = warning.is_some() && !is_same && is_known;
    if is_same && was_asked_here && record.tested.tested_code.is_some() {
        keep_own_fixes(store, record);
    }
    // A station of an earlier release does not say. Its result stays as it is, unless we asked for it.
    if was_asked_here {
        record.tested.tested_code.get_or_insert(if is_same { TestedCode::Caller } else { TestedCode::Station });
    }
    if record.tested.tested_code.is_some() {
        drop_conclusions(record);
        // In a colleague's result it would end up on published pages.
        record.warnings.splice(0..0, warning.filter(|_| is_mine));
    }
}

/// If the run tested other code, its `fixed` and `next` do not hold here.
pub fn drop_conclusions(record: &mut RunRecord) {
    if record.tested.other_code {
        record.fixed.clear();
        let has_verdict = matches!(record.outcome, Outcome::Passed | Outcome::Failed | Outcome::Errored);
        record.next = if has_verdict { NEXT.into() } else { format!("{} {NEXT}", record.next).trim().into() };
    }
}

/// The station's history has the failures of every caller's code.
fn keep_own_fixes(store: &Store, record: &mut RunRecord) {
    let (index, target) = (Index::new(store), record.target());
    let on_this_bench = RunFilter {
        mode: Some(record.fixture_mode),
        station: Some(&record.station),
        without_other_code: true,
        ..RunFilter::default()
    };
    record.fixed.retain(|case| {
        let latest = index.latest(&target, &RunFilter { case_id: Some(case), ..on_this_bench.clone() });
        latest.ok().flatten().and_then(|run| run.case_status).is_some_and(|status| status != CaseStatus::Passed)
    });
}

fn is_same_code(theirs: &Git, ours: &Git) -> bool {
    ours.fingerprint.is_some() && ours.fingerprint == theirs.fingerprint
}

/// Why the code that a station tested may not be ours.
pub fn difference(record: &RunRecord, ours: &Git) -> Option<String> {
    let (station, theirs) = (&record.station, &record.git);
    let shown = |git: &Git| git.commit.as_deref().map_or("no known commit".into(), short);
    let doubt = "The result may not hold for your code.";
    if record.tested.tested_tree.is_some() {
        (!is_same_code(theirs, ours))
            .then(|| format!("{station} ran code that a caller sent, at {}, and yours differs. {doubt}", shown(theirs)))
    } else if theirs.commit != ours.commit {
        Some(format!("{station} ran its own checkout, at {}, and yours is at {}. {doubt}", shown(theirs), shown(ours)))
    } else if is_same_code(theirs, ours) {
        None
    } else if ours.commit.is_none() {
        Some(format!("{station} ran its own checkout, and neither its commit nor yours is known. {doubt}"))
    } else if ours.dirty == Some(true) {
        let own = if theirs.dirty == Some(true) { ", with changes of its own" } else { "" };
        Some(format!("Your uncommitted changes were not tested: {station} ran its checkout of your commit{own}."))
    } else {
        (theirs.dirty == Some(true))
            .then(|| format!("{station} is at your commit, but its checkout has uncommitted changes."))
    }
}

fn short(commit: &str) -> String {
    commit.chars().take(SHORT_COMMIT).collect()
}
