//! The one document of a plan, or of `run_test_all`.

mod conditions;
mod figures;
mod gathered;
mod statistics;
mod view;

use std::io;

use chrono::NaiveDate;
use minijinja::context;
use minijinja::value::Serde;

use self::gathered::Gathered;
use self::view::DocumentView;
use super::assets::Assets;
use super::templates::{self, Templates};
use super::{Format, docx, html, save};
use crate::record::{
    Artifact, ExecutionId, Git, Outcome, PandocFormat, Params, ReportPaths, RunMode, Status, TargetKey,
};
use crate::requirements::{Criteria, PlanOutcome, Tally, Verdict};
use crate::store::Store;

/// What a document says beside its runs.
pub struct Heading<'a> {
    pub id: &'a ExecutionId,
    pub criteria: &'a Criteria,
    /// The day on which the waivers must be in force.
    pub judged_on: NaiveDate,
    pub requested_by: Option<&'a str>,
    pub resumes: Option<&'a ExecutionId>,
    /// The earlier runs that were cut short, and so ran again.
    pub repeated: &'a [String],
}

pub struct Entry<'a> {
    pub target: &'a TargetKey,
    pub mode: RunMode,
    pub params: &'a Params,
    /// The id of its result, or else what that lack counts as and why.
    pub result: Result<&'a ExecutionId, (Outcome, &'a str)>,
}

pub struct Document<'a> {
    store: &'a Store,
    pub heading: Heading<'a>,
    gathered: Gathered,
    tally: Tally<'a>,
    pub status: Status,
    pub verdict: Verdict,
    /// Why the first result that could not be read is missing.
    pub unreadable: Option<String>,
}

impl<'a> Document<'a> {
    /// `late_change` says what has changed that no result shows, given the last run's code and all artifacts.
    pub fn of(
        store: &'a Store,
        heading: Heading<'a>,
        entries: impl Iterator<Item = Entry<'a>>,
        late_change: impl FnOnce(Option<&Git>, &[Artifact]) -> Option<String>,
    ) -> Self {
        let (mut gathered, mut tally) = (Gathered::default(), Tally::new(heading.criteria, heading.judged_on));
        gathered.weakened.extend(heading.criteria.dropped.iter().map(|one| one.as_weakening().to_string()));
        let mut unreadable = None;
        for Entry { target, mode, params, result } in entries {
            let (outcome, message) = match result.map(|id| store.read(target, id)) {
                Ok(Ok(record)) => {
                    gathered.add(store, &mut tally, &record);
                    continue;
                }
                Ok(Err(refusal)) => (Outcome::EnvironmentError, unreadable.get_or_insert(refusal.message).as_str()),
                Err(missing) => missing,
            };
            gathered.add_missing(&mut tally, (target.name.clone(), mode), params, outcome, message);
        }
        let change =
            gathered.code_change.clone().or_else(|| late_change(gathered.last_code.as_ref(), &gathered.all_artifacts));
        tally.builds.is_code_mixed |= change.is_some();
        let mut verdict = tally.verdict();
        verdict.warnings.extend(change.map(|what| format!("The code changed while the runs went on: {what} differs.")));
        if !gathered.unsafe_equipment.is_empty() && verdict.outcome.status() != Status::Error {
            verdict.outcome = PlanOutcome::Plain(Outcome::EnvironmentError);
        }
        Self { store, heading, gathered, tally, status: verdict.outcome.status(), verdict, unreadable }
    }

    pub fn title(&self) -> &str {
        self.heading.criteria.plan.as_deref().unwrap_or("All tests")
    }

    /// When its last run ended.
    pub fn ended_at(&self) -> Option<chrono::DateTime<chrono::FixedOffset>> {
        self.gathered.period.map(|[_, end]| end)
    }

    /// Those that have a result.
    fn runs_in(&self, mode: RunMode) -> u64 {
        let groups = self.gathered.groups.iter().filter(|((_, own), _)| *own == mode);
        groups.flat_map(|(_, conditions)| conditions.values()).map(|one| one.counts.total() - one.counts.not_run).sum()
    }

    pub fn modes(&self) -> &'static str {
        match (self.runs_in(RunMode::Hil), self.runs_in(RunMode::Mock)) {
            (0, _) => "no hardware",
            (_, 0) => "HIL",
            _ => "HIL and mock",
        }
    }

    /// Returns the files that it wrote, and a warning for each that it could not.
    pub fn write(&self, markdown: bool, pandoc: PandocFormat) -> (ReportPaths, Vec<String>) {
        let (files, mut templates) = (self.store.document_files(self.heading.id), Templates::of(self.store));
        let mut write = |format: Format, path: &std::path::Path| {
            let written = self.content(format, &mut templates).and_then(|content| save(path, &content));
            let shown = self.store.relative(path);
            templates.warnings.extend(written.as_ref().err().map(|cause| {
                let again = format!("`test-envs report {}` writes it without a new run.", self.heading.id);
                format!("{shown} was not written: {}. {again}", cause.to_string().trim_end_matches('.'))
            }));
            written.ok().map(|()| shown)
        };
        let reports = ReportPaths {
            log: None,
            markdown: markdown.then(|| write(Format::Markdown, &files.markdown)).flatten(),
            docx: pandoc.docx().then(|| write(Format::Docx, &files.docx)).flatten(),
            html: pandoc.html().then(|| write(Format::Html, &files.html)).flatten(),
        };
        (reports, templates.warnings)
    }

    fn content(&self, format: Format, templates: &mut Templates) -> io::Result<Vec<u8>> {
        let plots = self.store.document_files(self.heading.id).plots;
        let mut assets = Assets::new(format, plots.file_name().unwrap_or_default().to_string_lossy().into_owned());
        let source = self.source(templates, &mut assets)?;
        let (id, title, status, modes) = (self.heading.id, self.title(), self.status, self.modes());
        match format {
            Format::Docx => docx::convert(
                self.store,
                &format!("{title}: {status} ({modes}), run {id}"),
                &source,
                &mut templates.warnings,
            ),
            Format::Html => {
                let run = context! { test_id => title, status => status.as_str(), fixture_mode => modes, execution_id => id.as_str() };
                let body = html::body(&source, &mut templates.warnings);
                templates.render(templates::PAGE, &mut assets, context! { body, run }).map(String::into_bytes)
            }
            _ => {
                assets.files.iter().try_for_each(|(name, content)| save(&plots.join(name), &content.bytes()?))?;
                Ok(source.into_bytes())
            }
        }
    }

    pub(super) fn source(&self, templates: &mut Templates, assets: &mut Assets) -> io::Result<String> {
        let view = DocumentView::of(self, assets);
        templates.render(templates::DOCUMENT, assets, Serde(&view).into())
    }
}
