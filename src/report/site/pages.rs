//! The pages that sum up many runs: a target's own, and the overviews.

use minijinja::context;
use minijinja::value::Serde;
use serde::Serialize;

use super::claims::WaiverDates;
use super::documents::PublishedDocument;
use super::pending_writes::PendingWrites;
use super::published::PublishedHistory;
use super::requirements::{self, TargetRows};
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

/// A target's state in one mode on one station, with one set of parameters.
#[derive(Clone, Serialize)]
pub struct StatusRow<'a> {
    pub test_id: &'a str,
    pub target_page: Option<String>,
    pub mode: RunMode,
    /// The run's parameters.
    pub conditions: String,
    pub status: &'static str,
    pub run: Option<ListedRun<'a>>,
    /// The status of a newer run that is not published, if it differs.
    pub unpublished: Option<Status>,
    #[serde(skip)]
    pub history: Option<&'a PublishedHistory>,
}

#[derive(Clone, Serialize)]
pub struct ListedRun<'a> {
    #[serde(flatten)]
    row: &'a RunRow,
    page: Option<String>,
    when: String,
    counts: String,
    code: String,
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
                context! { mode => history.mode.as_str(), station => &history.station, conditions => history.about.params.to_string(), figures => Serde(&figures) };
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

    /// `specified` are the requirements that a plan's specification lists.
    pub fn add_overviews(
        &self,
        writes: &mut PendingWrites,
        templates: &mut Templates,
        specified: &[&str],
        waivers: &WaiverDates,
        plans: &[&PublishedDocument],
    ) -> Result<()> {
        let sections = [(TestType::TestId, "TEST IDs"), (TestType::Scope, "Unit tests")];
        let sections: Vec<_> = sections
            .into_iter()
            .filter(|(wanted, _)| {
                self.targets.keys().any(|key| key.test_type == *wanted) || writes.is_ours(&type_page(*wanted))
            })
            .collect();
        let mut add = |page: &str, title: &str, sections: &[(TestType, &str)], front: minijinja::Value| {
            let sections = sections.iter().map(|(test_type, title)| {
                let targets = self.targets.iter().filter(|(key, _)| key.test_type == *test_type);
                let rows: Vec<_> = targets.flat_map(|(key, target)| self.rows(key, target, page)).collect();
                context! { title => *title, page => link(page, &type_page(*test_type)), rows => Serde(rows) }
            });
            let context = context! { title, sections => sections.collect::<Vec<_>>(), ..front };
            let mut assets = assets_of(page);
            let body = templates.render(templates::OVERVIEW, &mut assets, context).at(&self.store.docs_dir())?;
            writes.page(page, title, &body, assets.files)
        };
        for section in &sections {
            add(
                &type_page(section.0),
                section.1,
                &[*section],
                context! { requirements => [(); 0].to_vec(), plans => [(); 0].to_vec(), is_mixed => false },
            )?;
        }
        let targets = self.targets.iter().map(|(key, target)| TargetRows {
            verifies: &target.verifies,
            is_retired: target.is_retired,
            waivers,
            rows: self.rows(key, target, "index.md"),
        });
        let (requirements, is_mixed) = requirements::table(specified, &targets.collect::<Vec<_>>(), plans);
        let front = context! { requirements => Serde(requirements), plans => Serde(plans), is_mixed };
        add("index.md", "Test results", &sections, front)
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
            conditions: String::new(),
            history: None,
        };
        let published = target.histories.iter().filter_map(|history| {
            let run = history.latest()?;
            Some(StatusRow {
                run: Some(self.run(key, run, from)),
                unpublished: target.unpublished_status(history),
                conditions: history.about.params.to_string(),
                history: Some(*history),
                ..row(run.fixture_mode, if target.is_retired { "retired" } else { run.status.as_str() })
            })
        });
        let mut rows: Vec<_> = published.collect();
        for (mode, has_run) in &target.has_run {
            if rows.iter().all(|row| row.mode != *mode) {
                rows.push(row(*mode, if *has_run { "not published" } else { "never run" }));
            }
        }
        rows.sort_by_key(|row| (row.mode.as_str(), row.conditions.clone()));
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

fn type_page(test_type: TestType) -> String {
    format!("{test_type}/index.md")
}

/// Below the front page, pages link only within their own folder.
fn link(from: &str, to: &str) -> String {
    if from.contains('/') { to.rsplit('/').next().unwrap_or(to) } else { to }.to_owned()
}
