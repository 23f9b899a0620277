//! What differs between a run and the one before it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::values;
use super::view::Capped;
use crate::record::{Case, CaseStatus, RunRecord};
use crate::store::index::RunRow;

const MAX_NAMES: usize = 10;
const MAX_FACTS: usize = 30;

#[derive(Serialize, Deserialize)]
pub struct SinceLastRun {
    previous: RunRow,
    facts: Capped<Difference>,
    cases: Vec<CaseChange>,
}

#[derive(Serialize, Deserialize)]
struct Difference {
    what: String,
    before: String,
    now: String,
}

#[derive(Serialize, Deserialize)]
struct CaseChange {
    what: String,
    ids: Capped<String>,
}

impl CaseChange {
    fn of<'a>(what: &str, ids: impl Iterator<Item = &'a str>) -> Self {
        Self { what: what.into(), ids: Capped::of(ids, MAX_NAMES).map(str::to_owned) }
    }
}

impl SinceLastRun {
    pub fn between(previous: &RunRecord, record: &RunRecord) -> Self {
        let (before, now) = (facts(previous), facts(record));
        let names: BTreeSet<_> = before.keys().chain(now.keys()).collect();
        let shown = |facts: &BTreeMap<String, String>, name| facts.get(name).cloned().unwrap_or("none".into());
        let differences = names.into_iter().filter(|name| before.get(*name) != now.get(*name));
        let differences = differences.map(|name| Difference {
            what: name.clone(),
            before: shown(&before, name),
            now: shown(&now, name),
        });
        let facts = Capped::of(differences, MAX_FACTS);
        Self { previous: RunRow::of(previous), facts, cases: case_changes(previous, record) }
    }
}

fn facts(record: &RunRecord) -> BTreeMap<String, String> {
    let short = |hash: &str| hash.chars().take(12).collect::<String>();
    let mut facts = BTreeMap::new();
    if let Some(commit) = &record.git.commit {
        let edits = match (record.git.dirty, &record.git.fingerprint) {
            (Some(true), Some(fingerprint)) => format!(" with uncommitted changes {}", short(fingerprint)),
            (Some(true), None) => " with uncommitted changes".into(),
            _ => String::new(),
        };
        facts.insert("Commit".into(), short(commit) + &edits);
    }
    facts.extend(record.git.branch.clone().map(|branch| ("Branch".into(), branch)));
    facts.extend(record.python.clone().map(|version| ("Python".into(), version)));
    facts.extend(record.tools.clone());
    for artifact in &record.artifacts {
        facts.insert(artifact.path.clone(), artifact.sha256.as_deref().map_or("missing".into(), short));
    }
    for (position, device) in record.devices.iter().enumerate() {
        facts.insert(format!("Device {}", position + 1), values::identity(device));
    }
    facts
}

fn case_changes(previous: &RunRecord, record: &RunRecord) -> Vec<CaseChange> {
    let before: HashMap<_, _> = previous.cases.iter().map(|case| (case.id.as_str(), case.status)).collect();
    let those = |what: &str, wanted: &dyn Fn(Option<CaseStatus>, &Case) -> bool| {
        let cases = record.cases.iter().filter(|case| wanted(before.get(case.id.as_str()).copied(), case));
        CaseChange::of(what, cases.map(|case| case.id.as_str()))
    };
    let failed = |status: Option<CaseStatus>| status.is_some_and(CaseStatus::is_failure);
    let mut changes = vec![
        those("Newly failing", &|was, case| case.status.is_failure() && !failed(was)),
        those("Passing again", &|was, case| case.status == CaseStatus::Passed && failed(was)),
        those("Newly skipped", &|was, case| case.status == CaseStatus::Skipped && was == Some(CaseStatus::Passed)),
    ];
    if record.kind.is_whole() && !record.cases.is_empty() && !previous.cases.is_empty() {
        let present: HashSet<_> = record.cases.iter().map(|case| case.id.as_str()).collect();
        let gone = previous.cases.iter().map(|case| case.id.as_str()).filter(|id| !present.contains(id));
        changes.push(those("Added", &|was, _| was.is_none()));
        changes.push(CaseChange::of("Removed", gone));
    }
    changes.retain(|change| !change.ids.shown.is_empty());
    changes
}
