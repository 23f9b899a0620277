//! The pages that sum up many runs: a target's own, and the overviews.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;

use super::batch::Batch;
use super::ledger::{Ledger, Station};
use super::{files_folder, is_published, run_page, target_page};
use crate::record::{RunMode, RunRecord, Status, TargetKey, TestType};
use crate::refusal::{AtPath, Result};
use crate::report::assets::Assets;
use crate::report::measurements::{self, ShortNames};
use crate::report::templates::{self, Templates};
use crate::report::{Format, view};
use crate::store::Store;
use crate::store::index::RunRow;

const MAX_HISTORY: usize = 1_000;

pub struct Site<'a> {
    store: &'a Store,
    /// The run that is being published. Its pages are not on the disk yet.
    record: &'a RunRecord,
    targets: BTreeMap<&'a TargetKey, Target<'a>>,
}

/// What all stations together know of a target.
#[derive(Default)]
struct Target<'a> {
    ledgers: Vec<&'a Ledger>,
    /// Its registered modes, and whether any station has run each.
    has_run: BTreeMap<RunMode, bool>,
    verifies: BTreeSet<&'a str>,
}

/// A target's state in one mode on one station.
#[derive(Serialize)]
struct Row<'a> {
    test_id: &'a str,
    target_page: Option<String>,
    mode: RunMode,
    status: &'static str,
    run: Option<Run<'a>>,
}

#[derive(Serialize)]
struct Run<'a> {
    #[serde(flatten)]
    row: &'a RunRow,
    page: Option<String>,
    when: String,
    counts: String,
    code: String,
}

#[derive(Serialize)]
struct Requirement<'a> {
    name: &'a str,
    status: &'static str,
    without_hardware: bool,
    rows: Vec<Row<'a>>,
}

impl<'a> Site<'a> {
    pub fn of(
        store: &'a Store,
        record: &'a RunRecord,
        ledgers: &'a BTreeMap<PathBuf, Ledger>,
        stations: &'a BTreeMap<PathBuf, Station>,
    ) -> Self {
        let mut targets: BTreeMap<_, Target> = BTreeMap::new();
        for registered in stations.values().flat_map(|station| &station.targets) {
            let target = targets.entry(&registered.target).or_default();
            target.verifies.extend(registered.verifies.iter().map(String::as_str));
            for (mode, has_run) in &registered.has_run {
                *target.has_run.entry(*mode).or_default() |= has_run;
            }
        }
        for ledger in ledgers.values() {
            let target = targets.entry(&ledger.target).or_default();
            if target.has_run.is_empty() {
                target.verifies.extend(ledger.about.verifies.iter().map(String::as_str));
            }
            target.ledgers.push(ledger);
        }
        Self { store, record, targets }
    }

    pub fn add_target_page(&self, batch: &mut Batch, templates: &mut Templates) -> Result<()> {
        let key = self.record.target();
        let Some((key, target)) = self.targets.get_key_value(&key) else { return Ok(()) };
        let page = target_page(key);
        let mut assets = Assets::new(self.store, Format::Site, files_folder(&page));
        let trends = target.ledgers.iter().filter_map(|ledger| {
            let trends = ledger.trends();
            let names = ShortNames::of(trends.iter().map(|trend| trend.case_id.as_str()));
            let figures = measurements::trends(&trends, &names, &mut assets);
            let group =
                context! { mode => ledger.mode.as_str(), station => &ledger.station, figures => Serde(&figures) };
            (!figures.shown.is_empty()).then_some(group)
        });
        let trends: Vec<_> = trends.collect();
        let mut history: Vec<_> = target.ledgers.iter().flat_map(|ledger| &ledger.runs).collect();
        history.sort_by(|a, b| b.execution_id.cmp(&a.execution_id));
        let history = view::Capped::of(history, MAX_HISTORY).map(|row| self.run(key, row, &page));
        let newest = target.ledgers.iter().max_by_key(|ledger| ledger.latest().map(|row| &row.execution_id));
        let context = context! {
            test_id => &key.name,
            about => Serde(newest.map(|ledger| &ledger.about)),
            latest => Serde(self.rows(key, target, &page)),
            trends,
            history => Serde(history),
        };
        let body = templates.render(templates::TARGET, Format::Site, context).at(&self.store.docs_dir())?;
        batch.page(&page, &key.name, &body, assets.files)
    }

    pub fn add_overviews(&self, batch: &mut Batch, templates: &mut Templates) -> Result<()> {
        let sections = [(TestType::Pytest, "TEST IDs"), (TestType::Unittest, "Unit tests")];
        let sections: Vec<_> = sections
            .into_iter()
            .filter(|(wanted, _)| self.targets.keys().any(|key| key.test_type == *wanted))
            .collect();
        let mut add = |page: &str, title: &str, sections: &[(TestType, &str)], requirements: Vec<Requirement>| {
            let sections = sections.iter().map(|(test_type, title)| {
                let targets = self.targets.iter().filter(|(key, _)| key.test_type == *test_type);
                let rows: Vec<_> = targets.flat_map(|(key, target)| self.rows(key, target, page)).collect();
                context! { title => *title, page => link(page, &format!("{test_type}/index.md")), rows => Serde(rows) }
            });
            let context =
                context! { title, sections => sections.collect::<Vec<_>>(), requirements => Serde(requirements) };
            let body = templates.render(templates::OVERVIEW, Format::Site, context).at(&self.store.docs_dir())?;
            batch.page(page, title, &body, Vec::new())
        };
        for section in &sections {
            add(&format!("{}/index.md", section.0), section.1, &[*section], Vec::new())?;
        }
        add("index.md", "Test results", &sections, self.requirements("index.md"))
    }

    fn requirements(&self, from: &str) -> Vec<Requirement<'a>> {
        let mut evidence: BTreeMap<_, Vec<Row>> = BTreeMap::new();
        for (key, target) in &self.targets {
            for name in &target.verifies {
                // REQ-2 comes before REQ-10.
                let order = (name.trim_end_matches(|letter: char| letter.is_ascii_digit()), name.len(), *name);
                evidence.entry(order).or_default().extend(self.rows(key, target, from));
            }
        }
        let requirements = evidence.into_iter().map(|((.., name), rows)| {
            let worst = rows.iter().filter_map(|row| Some(row.run.as_ref()?.row.status)).max();
            let has_gap = rows.iter().any(|row| row.run.is_none());
            let status = match worst {
                Some(worst) if worst >= Status::Fail || !has_gap => worst.as_str(),
                _ => "incomplete",
            };
            let without_hardware = status == Status::Pass.as_str() && rows.iter().all(|row| row.mode != RunMode::Hil);
            Requirement { name, status, without_hardware, rows }
        });
        requirements.collect()
    }

    /// A row for each mode and station with a published run, and one for each registered mode without.
    fn rows(&self, key: &'a TargetKey, target: &Target<'a>, from: &str) -> Vec<Row<'a>> {
        let page = target_page(key);
        let has_page = *key == self.record.target() || self.store.docs_dir().join(&page).exists();
        let target_page = (has_page && !target.ledgers.is_empty()).then(|| link(from, &page));
        let row = |mode, status, run| Row { test_id: &key.name, target_page: target_page.clone(), mode, status, run };
        let latest = target.ledgers.iter().filter_map(|ledger| ledger.latest());
        let mut rows: Vec<_> =
            latest.map(|run| row(run.fixture_mode, run.status.as_str(), Some(self.run(key, run, from)))).collect();
        for (mode, has_run) in &target.has_run {
            if rows.iter().all(|row| row.mode != *mode) {
                rows.push(row(*mode, if *has_run { "not published" } else { "never run" }, None));
            }
        }
        rows.sort_by_key(|row| row.mode.as_str());
        rows
    }

    fn run(&self, key: &TargetKey, row: &'a RunRow, from: &str) -> Run<'a> {
        let id = &row.execution_id;
        let is_new = *id == self.record.execution_id && *key == self.record.target();
        let commit: String = row.commit.iter().flat_map(|commit| commit.chars().take(8)).collect();
        Run {
            row,
            page: (is_new || is_published(self.store, key, id)).then(|| link(from, &run_page(key, id))),
            when: row.started_at.format("%Y-%m-%d %H:%M %:z").to_string(),
            counts: row.summary.to_string(),
            code: commit + if row.dirty == Some(true) { " + edits" } else { "" },
        }
    }
}

/// Below the front page, pages link only within their own folder.
fn link(from: &str, to: &str) -> String {
    if from.contains('/') { to.rsplit('/').next().unwrap_or(to) } else { to }.to_owned()
}
