//! The pages that sum up many runs: a target's own, and the overviews.

use std::collections::BTreeMap;

use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;

use super::pending_writes::PendingWrites;
use super::targets::{SiteTarget, Targets};
use super::{assets_of, is_published, run_page, target_page};
use crate::record::{RunMode, RunRecord, Status, TargetKey, TestType};
use crate::refusal::{AtPath, Result};
use crate::report::measurements::{self, ShortNames};
use crate::report::templates::{self, Templates};
use crate::report::view;
use crate::store::Store;
use crate::store::index::RunRow;

const MAX_HISTORY: usize = 1_000;

pub struct Site<'a> {
    store: &'a Store,
    /// The runs that are being published. Their pages are not on the disk yet.
    records: &'a [RunRecord],
    targets: Targets<'a>,
}

/// A target's state in one mode on one station.
#[derive(Serialize)]
struct StatusRow<'a> {
    test_id: &'a str,
    target_page: Option<String>,
    mode: RunMode,
    status: &'static str,
    run: Option<ListedRun<'a>>,
    /// The status of a newer run that is not published, if it differs.
    unpublished: Option<Status>,
    /// The requirements that the run itself named.
    verifies: &'a [String],
}

#[derive(Serialize)]
struct ListedRun<'a> {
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
    rows: Vec<StatusRow<'a>>,
}

impl<'a> Site<'a> {
    pub fn of(store: &'a Store, records: &'a [RunRecord], targets: Targets<'a>) -> Self {
        Self { store, records, targets }
    }

    pub fn add_target_pages(&self, writes: &mut PendingWrites, templates: &mut Templates) -> Result<()> {
        let mut with_pages = self.targets.iter().filter(|(_, target)| target.has_page);
        with_pages.try_for_each(|(key, target)| self.add_target_page(key, target, writes, templates))
    }

    fn add_target_page(
        &self,
        key: &'a TargetKey,
        target: &SiteTarget<'a>,
        writes: &mut PendingWrites,
        templates: &mut Templates,
    ) -> Result<()> {
        let page = target_page(key);
        let mut assets = assets_of(&page);
        let trends = target.histories.iter().filter_map(|history| {
            let names = ShortNames::of(history.trends.shown.iter().map(|trend| trend.case_id.as_str()));
            let figures = measurements::trends(&history.trends, &names, &mut assets);
            let group =
                context! { mode => history.mode.as_str(), station => &history.station, figures => Serde(&figures) };
            (!figures.shown.is_empty()).then_some(group)
        });
        let trends: Vec<_> = trends.collect();
        let mut runs: Vec<_> = target.histories.iter().flat_map(|history| &history.runs).collect();
        runs.sort_by_cached_key(|row| std::cmp::Reverse(row.position()));
        let history = view::Capped::of(runs, MAX_HISTORY).map(|row| self.run(key, row, &page));
        let newest = target.histories.iter().max_by_key(|history| history.latest().map(RunRow::position));
        let context = context! {
            test_id => &key.name,
            about => Serde(newest.map(|history| history.about.clone()).unwrap_or_default()),
            retired => target.is_retired,
            latest => Serde(self.rows(key, target, &page)),
            trends,
            history => Serde(history),
        };
        let body = templates.render(templates::TARGET, &mut assets, context).at(&self.store.docs_dir())?;
        writes.page(&page, &key.name, &body, assets.files)
    }

    pub fn add_overviews(&self, writes: &mut PendingWrites, templates: &mut Templates) -> Result<()> {
        let sections = [(TestType::TestId, "TEST IDs"), (TestType::Scope, "Unit tests")];
        let sections: Vec<_> = sections
            .into_iter()
            .filter(|(wanted, _)| {
                self.targets.keys().any(|key| key.test_type == *wanted) || writes.is_ours(&type_page(*wanted))
            })
            .collect();
        let mut add = |page: &str, title: &str, sections: &[(TestType, &str)], requirements: Vec<Requirement>| {
            let sections = sections.iter().map(|(test_type, title)| {
                let targets = self.targets.iter().filter(|(key, _)| key.test_type == *test_type);
                let rows: Vec<_> = targets.flat_map(|(key, target)| self.rows(key, target, page)).collect();
                context! { title => *title, page => link(page, &type_page(*test_type)), rows => Serde(rows) }
            });
            let context =
                context! { title, sections => sections.collect::<Vec<_>>(), requirements => Serde(requirements) };
            let mut assets = assets_of(page);
            let body = templates.render(templates::OVERVIEW, &mut assets, context).at(&self.store.docs_dir())?;
            writes.page(page, title, &body, assets.files)
        };
        for section in &sections {
            add(&type_page(section.0), section.1, &[*section], Vec::new())?;
        }
        add("index.md", "Test results", &sections, self.requirements("index.md"))
    }

    fn requirements(&self, from: &str) -> Vec<Requirement<'a>> {
        let mut evidence: BTreeMap<_, Vec<StatusRow>> = BTreeMap::new();
        for (key, target) in &self.targets {
            for name in &target.verifies {
                // REQ-2 comes before REQ-10.
                let order = (name.trim_end_matches(|letter: char| letter.is_ascii_digit()), name.len(), *name);
                let rows = self.rows(key, target, from).into_iter();
                evidence.entry(order).or_default().extend(rows.map(|row| row.into_evidence_of(name)));
            }
        }
        let requirements = evidence.into_iter().map(|((.., name), rows)| {
            let worst = rows.iter().filter_map(|row| Some(row.run.as_ref()?.row.status)).max();
            let has_gap = rows.iter().any(|row| row.run.is_none() || row.unpublished.is_some());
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
    fn rows(&self, key: &'a TargetKey, target: &SiteTarget<'a>, from: &str) -> Vec<StatusRow<'a>> {
        let target_page = target.has_page.then(|| link(from, &target_page(key)));
        let row = |mode, status| StatusRow {
            test_id: &key.name,
            target_page: target_page.clone(),
            mode,
            status,
            run: None,
            unpublished: None,
            verifies: &[],
        };
        let published = target.histories.iter().filter_map(|history| {
            let run = history.latest()?;
            Some(StatusRow {
                run: Some(self.run(key, run, from)),
                unpublished: target.unpublished_status(history),
                verifies: &history.about.verifies,
                ..row(run.fixture_mode, if target.is_retired { "retired" } else { run.status.as_str() })
            })
        });
        let mut rows: Vec<_> = published.collect();
        for (mode, has_run) in &target.has_run {
            if rows.iter().all(|row| row.mode != *mode) {
                rows.push(row(*mode, if *has_run { "not published" } else { "never run" }));
            }
        }
        rows.sort_by_key(|row| row.mode.as_str());
        rows
    }

    fn run(&self, key: &TargetKey, row: &'a RunRow, from: &str) -> ListedRun<'a> {
        let id = &row.execution_id;
        let is_new = self.records.iter().any(|record| *id == record.execution_id && *key == record.target());
        let commit: String = row.commit.iter().flat_map(|commit| commit.chars().take(8)).collect();
        ListedRun {
            row,
            page: (is_new || is_published(self.store, key, id)).then(|| link(from, &run_page(key, id))),
            when: row.started_at.format("%Y-%m-%d %H:%M %:z").to_string(),
            counts: row.summary.to_string(),
            code: commit + if row.dirty == Some(true) { " + edits" } else { "" },
        }
    }
}

impl StatusRow<'_> {
    /// A run that did not name a requirement says nothing of it.
    fn into_evidence_of(self, requirement: &str) -> Self {
        if self.run.is_none() || self.verifies.iter().any(|named| named == requirement) {
            return self;
        }
        Self { status: "not run for this requirement", run: None, unpublished: None, ..self }
    }
}

fn type_page(test_type: TestType) -> String {
    format!("{test_type}/index.md")
}

/// Below the front page, pages link only within their own folder.
fn link(from: &str, to: &str) -> String {
    if from.contains('/') { to.rsplit('/').next().unwrap_or(to) } else { to }.to_owned()
}
