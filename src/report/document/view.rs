//! What the document's template sees.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::Document;
use super::conditions::{Conditions, Grid, RunsRow, in_words};
use super::figures::Figures;
use super::gathered::{AnswerGroup, Incident};
use crate::record::{ExecutionId, RunMode, Status};
use crate::registry::plans::Waiver;
use crate::report::assets::Assets;
use crate::report::measurements::ShortNames;
use crate::report::view::Capped;
use crate::requirements::{Counts, Criteria, JudgedRequirement, PlanOutcome, RequirementStatus, key_of};

const MAX_RUN_ROWS: usize = 300;

#[derive(Serialize)]
pub struct DocumentView<'a> {
    title: &'a str,
    execution_id: &'a ExecutionId,
    status: Status,
    outcome: PlanOutcome,
    criteria: &'a Criteria,
    requested_by: Option<&'a str>,
    resumes: Option<&'a ExecutionId>,
    repeated: &'a [String],
    warnings: &'a [String],
    mixture: Option<String>,
    period: Option<[String; 2]>,
    run_counts: String,
    hil_runs: u64,
    mock_runs: u64,
    requirement_counts: Counts,
    requirements: Vec<RequirementRow<'a>>,
    /// These six pair each entry with its number of runs.
    commits: Vec<(&'a String, &'a u64)>,
    artifacts: Vec<(&'a (String, Option<String>), &'a u64)>,
    devices: Vec<(&'a String, &'a u64)>,
    stations: Vec<(&'a String, &'a u64)>,
    retried: Vec<(&'a String, &'a u64)>,
    run_warnings: Vec<(&'a (String, String), &'a u64)>,
    weakened: Vec<&'a String>,
    unsafe_equipment: Vec<&'a String>,
    troubles: Capped<TroubleRow<'a>>,
    grids: Vec<Grid<'a>>,
    measurements: Figures<'a>,
    waivers: Vec<WaiverRow<'a>>,
    answers: Capped<&'a AnswerGroup>,
    runs: Capped<RunsRow<'a>>,
}

#[derive(Serialize)]
struct RequirementRow<'a> {
    #[serde(flatten)]
    judged: &'a JudgedRequirement,
    title: Option<&'a str>,
    evidence: Vec<EvidenceLine<'a>>,
    has_more_evidence: bool,
}

#[derive(Serialize)]
struct EvidenceLine<'a> {
    target: &'a str,
    mode: RunMode,
    case: Option<&'a str>,
    counts: String,
}

#[derive(Serialize)]
struct TroubleRow<'a> {
    target: &'a str,
    mode: RunMode,
    case: Option<&'a str>,
    status: String,
    /// How many runs the target has in that mode.
    of: u64,
    #[serde(flatten)]
    trouble: &'a Incident,
}

#[derive(Serialize)]
struct WaiverRow<'a> {
    #[serde(flatten)]
    waiver: &'a Waiver,
    conditions: String,
    is_expired: bool,
    failures: u64,
}

impl<'a> DocumentView<'a> {
    pub fn of(document: &'a Document, assets: &mut Assets) -> Self {
        let Document { heading, gathered, tally, verdict, .. } = document;
        let criteria = heading.criteria;
        let groups: Vec<_> = gathered.groups.iter().map(|(group, all)| Conditions::of(criteria, group, all)).collect();
        let totals: IndexMap<_, u64> = groups
            .iter()
            .map(|one| (one.group, one.all.values().map(|condition| condition.counts.total()).sum()))
            .collect();
        let mut troubles: Vec<_> = gathered.troubles.iter().collect();
        troubles.sort_by_key(|((.., kind), _)| kind.rank());
        let troubles = troubles.into_iter().map(|((group, case, kind), trouble)| TroubleRow {
            target: &group.0,
            mode: group.1,
            case: case.as_deref(),
            status: kind.word(),
            of: totals[&group],
            trouble,
        });
        let waivers = criteria.waivers.iter().zip(&tally.waiver_matches).map(|(waiver, failures)| WaiverRow {
            waiver,
            conditions: waiver.params.to_string(),
            is_expired: waiver.expires < heading.judged_on,
            failures: *failures,
        });
        Self {
            title: document.title(),
            execution_id: heading.id,
            status: document.status,
            outcome: verdict.outcome,
            criteria,
            requested_by: heading.requested_by,
            resumes: heading.resumes,
            repeated: heading.repeated,
            warnings: &verdict.warnings,
            mixture: tally.mixture(),
            period: gathered.period.map(|period| period.map(|time| time.to_rfc3339())),
            run_counts: in_words(&tally.runs),
            hil_runs: document.runs_in(RunMode::Hil),
            mock_runs: document.runs_in(RunMode::Mock),
            requirement_counts: verdict.counts(),
            requirements: requirement_rows(document),
            commits: gathered.commits.iter().collect(),
            artifacts: gathered.artifacts.iter().collect(),
            devices: gathered.devices.iter().collect(),
            stations: gathered.stations.iter().collect(),
            retried: gathered.retried.iter().collect(),
            run_warnings: gathered.run_warnings.iter().collect(),
            weakened: gathered.weakened.iter().collect(),
            unsafe_equipment: gathered.unsafe_equipment.iter().collect(),
            troubles: Capped { shown: troubles.collect(), more: gathered.troubles_left_out as usize },
            grids: groups.iter().filter_map(Conditions::grid).collect(),
            measurements: Figures::of(gathered, &groups, assets),
            waivers: waivers.collect(),
            answers: Capped { shown: gathered.answers.iter().collect(), more: gathered.answers_left_out as usize },
            runs: Capped::of(groups.iter().flat_map(Conditions::runs), MAX_RUN_ROWS),
        }
    }
}

fn requirement_rows<'a>(Document { heading, tally, verdict, .. }: &'a Document) -> Vec<RequirementRow<'a>> {
    let specified = heading.criteria.specification.iter().flat_map(|specification| &specification.requirements);
    let titles: HashMap<_, _> = specified.map(|one| (&one.id, one.title.as_str())).collect();
    let sources = tally.evidence.values().flat_map(|evidence| evidence.sources.keys());
    let names = ShortNames::of(sources.filter_map(|source| source.case.as_deref()));
    let row = |judged: &'a JudgedRequirement| {
        let evidence = tally.evidence.get(&key_of(&judged.id));
        let mut sources: Vec<_> = evidence.into_iter().flat_map(|evidence| &evidence.sources).collect();
        sources.sort_by_key(|(_, counts)| counts.status() == RequirementStatus::Pass);
        let lines = sources.into_iter().map(|(source, counts)| EvidenceLine {
            target: &source.target,
            mode: source.mode,
            case: source.case.as_deref().map(|case| names.get(case)),
            counts: in_words(counts),
        });
        RequirementRow {
            judged,
            title: titles.get(&judged.id).copied(),
            evidence: lines.collect(),
            has_more_evidence: evidence.is_some_and(|evidence| evidence.has_more_sources),
        }
    };
    verdict.requirements.iter().map(row).collect()
}
