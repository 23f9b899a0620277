//! The overview's table of requirements.

use std::collections::{BTreeMap, BTreeSet};

use chrono::NaiveDate;
use serde::Serialize;

use super::claims::WaiverDates;
use super::documents::PublishedDocument;
use super::pages::StatusRow;
use crate::record::{RunMode, Status};
use crate::requirements::{Builds, RequirementStatus, key_of, natural_order};

const SHORT_HASH: usize = 8;

#[derive(Serialize)]
pub struct SiteRequirement<'a> {
    name: &'a str,
    status: &'static str,
    without_hardware: bool,
    rows: Vec<EvidenceRow<'a>>,
    /// A row shows only a target's latest run, while a plan has judged every repeat.
    objections: Vec<(&'a str, RequirementStatus)>,
}

#[derive(Serialize)]
struct EvidenceRow<'a> {
    #[serde(flatten)]
    row: StatusRow<'a>,
    waived_until: Option<NaiveDate>,
    /// The run's artifacts and boards.
    tested: String,
    #[serde(skip)]
    standing: EvidenceRank,
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum EvidenceRank {
    Retired,
    Pass,
    Waived,
    Skip,
    Gap,
    Fail,
    Error,
}

/// One target's rows, and the requirements that its registry entry names.
pub struct TargetRows<'a> {
    pub verifies: &'a BTreeSet<&'a str>,
    pub is_retired: bool,
    pub waivers: &'a WaiverDates,
    pub rows: Vec<StatusRow<'a>>,
}

/// Also says whether the evidence as a whole comes from several builds. `plans` has the newest first.
pub fn table<'a>(
    specified: &[&'a str],
    targets: &[TargetRows<'a>],
    plans: &[&'a PublishedDocument],
) -> (Vec<SiteRequirement<'a>>, bool) {
    let mut all: BTreeMap<_, _> = specified.iter().map(|name| (key_of(name), (*name, Vec::new()))).collect();
    for target in targets {
        let claimed = target.rows.iter().filter_map(|row| row.history).flat_map(|history| {
            let by_entry = |name: &&String| history.about.verifies.contains(name);
            let by_markers = history.claims.requirements.keys().filter(move |name| !by_entry(name));
            by_markers.chain(history.about.verifies.iter().filter(|_| target.is_retired))
        });
        let names = claimed.map(String::as_str).chain(target.verifies.iter().copied());
        for (key, name) in names.map(|name| (key_of(name), name)).collect::<BTreeMap<_, _>>() {
            let rows = target.rows.iter().filter_map(|row| evidence(row, target, &key));
            all.entry(key.clone()).or_insert((name, Vec::new())).1.extend(rows);
        }
    }
    let is_mixed = is_mixed(all.values().flat_map(|(_, rows)| rows));
    let mut titles = BTreeSet::new();
    let plans: Vec<_> = plans.iter().copied().filter(|plan| titles.insert(plan.title())).collect();
    let mut table: Vec<_> = all.into_values().map(|(name, rows)| judge(name, rows, &plans)).collect();
    table.sort_by_cached_key(|requirement| natural_order(requirement.name));
    (table, is_mixed)
}

fn evidence<'a>(row: &StatusRow<'a>, target: &TargetRows, key: &str) -> Option<EvidenceRow<'a>> {
    let is_named = |name: &str| key_of(name) == key;
    let is_registered = target.verifies.iter().any(|name| is_named(name));
    let gap = |status| {
        let row = StatusRow { status, run: None, unpublished: None, history: None, ..row.clone() };
        EvidenceRow { row, waived_until: None, tested: String::new(), standing: EvidenceRank::Gap }
    };
    let Some((history, run)) = row.history.and_then(|history| Some((history, history.latest()?))) else {
        return (is_registered || row.mode == RunMode::Hil).then(|| gap(row.status));
    };
    let (claims, is_whole) = (&history.claims, history.about.verifies.iter().any(|name| is_named(name)));
    let claim = claims.requirements.iter().find(|(name, _)| is_named(name)).map(|(_, status)| *status);
    let waived_until = claims.waived_until(target.waivers);
    let (standing, status) = match (claim, run.status) {
        // It may have broken before it could tell which cases it has.
        (None, Status::Error) if !target.is_retired && run.summary.total == 0 => (EvidenceRank::Error, row.status),
        (None, _) if !is_whole => return is_registered.then(|| gap("not run for this requirement")),
        _ if target.is_retired => (EvidenceRank::Retired, row.status),
        (Some(RequirementStatus::Waived), _) if waived_until.is_some() => (EvidenceRank::Waived, "waived"),
        (_, Status::Error) if is_whole => (EvidenceRank::Error, row.status),
        (Some(RequirementStatus::Fail | RequirementStatus::Waived), _) => (EvidenceRank::Fail, Status::Fail.as_str()),
        (_, Status::Fail) if is_whole => (EvidenceRank::Fail, row.status),
        (_, Status::Skip) if is_whole => (EvidenceRank::Skip, row.status),
        (Some(RequirementStatus::Pass) | None, _) => (EvidenceRank::Pass, Status::Pass.as_str()),
        _ if claims.has_expected_failure => (EvidenceRank::Gap, "a case fails as expected (xfail)"),
        _ => (EvidenceRank::Gap, "a case gave no result"),
    };
    let hashes = claims.artifacts.iter().map(|artifact| {
        let hash = artifact.sha256.as_deref().map_or("missing", |hash| hash.get(..SHORT_HASH).unwrap_or(hash));
        format!("{} {hash}", artifact.path)
    });
    Some(EvidenceRow {
        waived_until: waived_until.filter(|_| standing == EvidenceRank::Waived),
        tested: hashes.take(3).chain(claims.devices.iter().take(3).cloned()).collect::<Vec<_>>().join("; "),
        standing: if row.unpublished.is_some() && !target.is_retired {
            standing.max(EvidenceRank::Gap)
        } else {
            standing
        },
        row: StatusRow { status, ..row.clone() },
    })
}

fn is_mixed<'a: 'b, 'b>(rows: impl Iterator<Item = &'b EvidenceRow<'a>>) -> bool {
    let mut builds = Builds::default();
    for history in rows.filter(|one| one.standing != EvidenceRank::Retired).filter_map(|one| one.row.history) {
        builds.add(history.claims.code.as_deref(), &history.claims.artifacts, &history.about.params);
    }
    builds.is_mixed()
}

fn judge<'a>(name: &'a str, rows: Vec<EvidenceRow<'a>>, plans: &[&'a PublishedDocument]) -> SiteRequirement<'a> {
    let starts: Vec<_> = rows.iter().filter_map(|one| Some(one.row.history?.latest()?.started_at)).collect();
    let objection = |plan: &&'a PublishedDocument| Some((plan.title(), plan.objection(&key_of(name), &starts)?));
    let objections: Vec<_> = plans.iter().filter_map(objection).collect();
    let of_plans = objections
        .iter()
        .map(|(_, status)| if *status == RequirementStatus::Fail { EvidenceRank::Fail } else { EvidenceRank::Gap });
    let worst = rows.iter().map(|one| one.standing).chain(of_plans).max().unwrap_or(EvidenceRank::Retired);
    let status = match worst {
        EvidenceRank::Retired => "not tested",
        EvidenceRank::Pass | EvidenceRank::Waived if is_mixed(rows.iter()) => "mixed evidence",
        EvidenceRank::Pass => Status::Pass.as_str(),
        EvidenceRank::Waived => "WAIVED",
        EvidenceRank::Skip => Status::Skip.as_str(),
        EvidenceRank::Gap => "incomplete",
        EvidenceRank::Fail => Status::Fail.as_str(),
        EvidenceRank::Error => Status::Error.as_str(),
    };
    let has_hardware = rows.iter().any(|one| one.standing != EvidenceRank::Retired && one.row.mode == RunMode::Hil);
    SiteRequirement {
        name,
        status,
        without_hardware: matches!(worst, EvidenceRank::Pass | EvidenceRank::Waived) && !has_hardware,
        rows,
        objections,
    }
}
