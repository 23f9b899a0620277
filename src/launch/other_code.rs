//! The warning that a station tested other code than the caller has.

use crate::record::Git;

const SHORT_COMMIT: usize = 12;

/// Why the code that `station` tested may not be the caller's.
pub fn difference(station: &str, theirs: &Git, ours: &Git) -> Option<String> {
    let shown = |git: &Git| git.commit.as_deref().map_or("no known commit".into(), short);
    let is_same_code = ours.fingerprint.is_some() && ours.fingerprint == theirs.fingerprint;
    let doubt = "Your code may give a different result.";
    if theirs.commit != ours.commit {
        Some(format!("{station} ran its own checkout, at {}, and yours is at {}. {doubt}", shown(theirs), shown(ours)))
    } else if is_same_code {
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
