//! What a document keeps of each run. Results are read one at a time, and every list has a limit.

use std::collections::BTreeSet;

use chrono::{DateTime, FixedOffset, TimeDelta};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::statistics::Statistics;
use crate::record::{
    Answer, Artifact, Case, CaseStatus, ExecutionId, Git, Measurement, Outcome, Params, Reading, RunMode, RunRecord,
};
use crate::report::{caveats, values};
use crate::requirements::{Counts, RequirementStatus, Tally};
use crate::store::Store;
use crate::{git, text};

const MAX_ROWS: usize = 200;
const MAX_RUN_WARNINGS: usize = 30;
const MAX_ANSWERS: usize = 500;
/// Each is one measurement under one set of parameters.
const MAX_CELLS: usize = 20_000;
const MAX_SERIES: usize = 12;

/// A target's name and mode.
pub type RunGroup = (String, RunMode);

/// The runs of one group with the same parameters.
#[derive(Default)]
pub struct Condition {
    pub params: Params,
    pub counts: Counts,
    pub stations: BTreeSet<String>,
    /// The first of its worst runs.
    pub example: Option<(RequirementStatus, ExecutionId)>,
}

/// One measurement of one case, by the position of its condition.
#[derive(Default)]
pub struct Measured {
    pub unit: Option<String>,
    pub cells: IndexMap<usize, Cell>,
    /// Its first series that was out of limits, or else its first.
    pub series: Option<(usize, Measurement)>,
}

#[derive(Default)]
pub struct Cell {
    pub readings: u64,
    pub out_of_limits: u64,
    pub extremes: Option<[f64; 2]>,
    /// Of the first reading.
    pub limits: [Option<f64>; 2],
    pub limits_vary: bool,
    pub is_series: bool,
    /// Of each reading's lowest point and of its highest, which are the same unless it is a series.
    sides: [Statistics; 2],
}

impl Cell {
    /// Of the side that is nearer to its limit. Both sides together would be two populations.
    pub fn statistics(&self) -> &Statistics {
        let ([low, high], [min, max]) = (&self.sides, self.limits);
        let margins = [min.map(|min| low.mean - min), max.map(|max| max - high.mean)];
        let [of_low, of_high] = match [low.cpk([min, None]), high.cpk([None, max])] {
            both @ [Some(_), Some(_)] => both,
            _ => margins,
        };
        if of_low.unwrap_or(f64::INFINITY) <= of_high.unwrap_or(f64::INFINITY) { low } else { high }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum TroubleKind {
    /// With what the failure counts as.
    Failed(RequirementStatus),
    Error,
    OfRun(Outcome),
    NotRun,
    Xfailed,
    Skipped,
}

impl TroubleKind {
    /// The worst come first.
    pub fn rank(self) -> u8 {
        match self {
            Self::Failed(RequirementStatus::Fail) => 0,
            Self::Failed(RequirementStatus::Waived) => 2,
            Self::Xfailed | Self::Skipped => 3,
            _ => 1,
        }
    }

    pub fn word(self) -> String {
        match self {
            Self::Failed(status) => status.to_string(),
            Self::Error => "ERROR".into(),
            Self::OfRun(outcome) => outcome.to_string(),
            Self::NotRun => "not run".into(),
            Self::Xfailed => "xfail".into(),
            Self::Skipped => "skipped".into(),
        }
    }
}

/// Something that went wrong, in one run or in many.
#[derive(Serialize)]
pub struct Incident {
    pub runs: u64,
    pub message: String,
    pub conditions: String,
    pub first_run: Option<ExecutionId>,
}

#[derive(Serialize)]
pub struct AnswerGroup {
    pub target: String,
    pub conditions: String,
    #[serde(flatten)]
    pub answer: Answer,
}

#[derive(Default)]
pub struct Gathered {
    pub groups: IndexMap<RunGroup, IndexMap<String, Condition>>,
    /// By group, case and name.
    pub measured: IndexMap<(usize, String, String), Measured>,
    cell_count: usize,
    series_count: usize,
    pub readings_left_out: u64,
    /// By group, case and kind.
    pub troubles: IndexMap<(RunGroup, Option<String>, TroubleKind), Incident>,
    pub troubles_left_out: u64,
    pub answers: Vec<AnswerGroup>,
    pub answers_left_out: u64,
    /// These five have the number of runs for each entry.
    pub commits: IndexMap<String, u64>,
    pub artifacts: IndexMap<(String, Option<String>), u64>,
    pub devices: IndexMap<String, u64>,
    pub stations: IndexMap<String, u64>,
    pub retried: IndexMap<String, u64>,
    pub weakened: IndexSet<String>,
    /// By target and warning, the number of runs.
    pub run_warnings: IndexMap<(String, String), u64>,
    pub unsafe_equipment: BTreeSet<String>,
    pub period: Option<[DateTime<FixedOffset>; 2]>,
    first_code: Option<Git>,
    pub last_code: Option<Git>,
    pub all_artifacts: Vec<Artifact>,
    /// What first differed from the code of the first run.
    pub code_change: Option<String>,
}

impl Gathered {
    pub fn add(&mut self, store: &Store, tally: &mut Tally, record: &RunRecord) {
        let code = self.code_of(store, record);
        let (status, group) = (tally.add(record, code), (record.test_id.clone(), record.fixture_mode));
        let (place, condition) = self.condition(&group, &record.about.params);
        condition.counts.add(status);
        condition.stations.insert(record.station.clone());
        if condition.example.as_ref().is_none_or(|(worst, _)| status > *worst) {
            condition.example = Some((status, record.execution_id.clone()));
        }
        self.add_provenance(record);
        for warning in &record.warnings {
            let key = (record.test_id.clone(), text::head(warning, 500));
            if self.run_warnings.len() < MAX_RUN_WARNINGS || self.run_warnings.contains_key(&key) {
                *self.run_warnings.entry(key).or_default() += 1;
            }
        }
        let trouble = |message: &str| Incident {
            runs: 0,
            message: text::head(text::first_line(message), 300),
            conditions: record.about.params.to_string(),
            first_run: Some(record.execution_id.clone()),
        };
        if let Some(problem) = record.problems.first().or(record.collection_errors.first().map(|fault| &fault.message))
        {
            self.add_trouble((group.clone(), None, TroubleKind::OfRun(record.outcome)), trouble(problem));
        }
        for case in &record.cases {
            let kind = match case.status {
                CaseStatus::Failed => Some(TroubleKind::Failed(tally.status_of(record, case))),
                CaseStatus::Error => Some(TroubleKind::Error),
                CaseStatus::Xfailed => Some(TroubleKind::Xfailed),
                CaseStatus::Skipped => Some(TroubleKind::Skipped),
                CaseStatus::Passed | CaseStatus::NotRun => None,
            };
            if let Some(kind) = kind {
                let message = case.faults.first().map(|fault| fault.message.as_str()).or(case.reason.as_deref());
                self.add_trouble((group.clone(), Some(case.id.clone()), kind), trouble(message.unwrap_or_default()));
            } else if case.status == CaseStatus::Passed && caveats::failed_attempt(case).is_some() {
                count(&mut self.retried, case.id.clone());
            }
            case.measurements.iter().for_each(|measurement| self.add_measurement(place, case, measurement));
            let room = MAX_ANSWERS - self.answers.len();
            self.answers_left_out += case.answers.len().saturating_sub(room) as u64;
            self.answers.extend(case.answers.iter().take(room).map(|answer| AnswerGroup {
                target: record.test_id.clone(),
                conditions: record.about.params.to_string(),
                answer: answer.clone(),
            }));
        }
    }

    pub fn add_missing(
        &mut self,
        tally: &mut Tally,
        group: RunGroup,
        params: &Params,
        outcome: Outcome,
        message: &str,
    ) {
        tally.add_missing(&group.0, group.1, outcome);
        self.condition(&group, params).1.counts.add(RequirementStatus::NotTested);
        let trouble =
            Incident { runs: 0, message: text::head(message, 300), conditions: params.to_string(), first_run: None };
        self.add_trouble((group, None, TroubleKind::NotRun), trouble);
    }

    /// One name for the first run's code, and another from the first change on.
    fn code_of(&mut self, store: &Store, record: &RunRecord) -> Option<&'static str> {
        let is_new = |artifact: &&Artifact| self.all_artifacts.iter().all(|known| known.path != artifact.path);
        let new: Vec<_> = record.artifacts.iter().filter(is_new).cloned().collect();
        self.all_artifacts.extend(new);
        // A run outside git, or one that was stopped before its tests, has recorded no code.
        let code = Some(&record.git).filter(|git| git.commit.is_some() || git.fingerprint.is_some())?;
        let first = self.first_code.get_or_insert_with(|| code.clone());
        if self.code_change.is_none() && self.last_code.as_ref() != Some(code) {
            self.code_change = git::code_change(store, first, code, &self.all_artifacts);
            self.last_code = Some(code.clone());
        }
        Some(if self.code_change.is_some() { "changed" } else { "first" })
    }

    /// With the positions of the group and of the condition.
    fn condition(&mut self, group: &RunGroup, params: &Params) -> ((usize, usize), &mut Condition) {
        let of_group = self.groups.entry(group.clone());
        let group_position = of_group.index();
        let entry = of_group.or_default().entry(params.key());
        (
            (group_position, entry.index()),
            entry.or_insert_with(|| Condition { params: params.clone(), ..Condition::default() }),
        )
    }

    fn add_provenance(&mut self, record: &RunRecord) {
        if let Some(commit) = &record.git.commit {
            let edits = if record.git.dirty == Some(true) { ", with uncommitted changes" } else { "" };
            count(&mut self.commits, format!("{commit}{edits}"));
        }
        record
            .artifacts
            .iter()
            .for_each(|built| count(&mut self.artifacts, (built.path.clone(), built.sha256.clone())));
        // What a mock says of itself is no board.
        let devices = record.devices.iter().filter(|_| record.fixture_mode == RunMode::Hil);
        devices.for_each(|device| count(&mut self.devices, values::identity(device)));
        count(&mut self.stations, record.station.clone());
        let room = MAX_ROWS.saturating_sub(self.weakened.len());
        self.weakened.extend(record.weakened.iter().take(room).map(|entry| format!("{}, {entry}", record.test_id)));
        self.unsafe_equipment.extend(record.unsafe_equipment.iter().cloned());
        let length = TimeDelta::try_milliseconds((record.duration_seconds * 1000.0) as i64).unwrap_or_default();
        let (start, end) =
            (record.started_at, record.started_at.checked_add_signed(length).unwrap_or(record.started_at));
        self.period = Some(self.period.map_or([start, end], |[first, last]| [first.min(start), last.max(end)]));
    }

    fn add_trouble(&mut self, key: (RunGroup, Option<String>, TroubleKind), first: Incident) {
        // Skips may not use up the room of failures.
        let room = if key.2 == TroubleKind::Skipped { MAX_ROWS / 4 } else { MAX_ROWS };
        if self.troubles.len() < room || self.troubles.contains_key(&key) {
            self.troubles.entry(key).or_insert(first).runs += 1;
        } else {
            self.troubles_left_out += 1;
        }
    }

    fn add_measurement(&mut self, (group, condition): (usize, usize), case: &Case, measurement: &Measurement) {
        let mut key = (group, case.id.clone(), measurement.name.clone());
        if self.measured.get(&key).is_some_and(|measured| measured.unit != measurement.unit) {
            key.2 += &format!(" in {}", measurement.unit.as_deref().unwrap_or("no unit"));
        }
        let is_new = self.measured.get(&key).is_none_or(|measured| !measured.cells.contains_key(&condition));
        if is_new && self.cell_count >= MAX_CELLS {
            self.readings_left_out += 1;
            return;
        }
        self.cell_count += usize::from(is_new);
        let measured = self
            .measured
            .entry(key)
            .or_insert_with(|| Measured { unit: measurement.unit.clone(), ..Measured::default() });
        let limits = [measurement.min, measurement.max].map(|limit| limit.map(|limit| limit.0));
        let cell = measured.cells.entry(condition).or_insert_with(|| Cell { limits, ..Cell::default() });
        cell.readings += 1;
        cell.out_of_limits += u64::from(!measurement.passed);
        cell.limits_vary |= cell.limits != limits;
        cell.is_series |= measurement.series.is_some();
        if let Some([low, high]) = measurement.extremes() {
            cell.extremes =
                Some(cell.extremes.map_or([low, high], |[lowest, highest]| [lowest.min(low), highest.max(high)]));
            let mean = measurement.series.as_ref().filter(|_| !measurement.has_limits()).map(|series| series.mean.0);
            cell.sides.iter_mut().zip([low, high]).for_each(|(side, value)| side.add(mean.unwrap_or(value)));
        }
        let is_wanted = match &measured.series {
            Some((_, kept)) => kept.passed && !measurement.passed,
            None => self.series_count < MAX_SERIES,
        };
        if is_wanted && matches!(&measurement.value, Reading::Many(values) if !values.is_empty()) {
            self.series_count += usize::from(measured.series.replace((condition, measurement.clone())).is_none());
        }
    }
}

fn count<K: std::hash::Hash + Eq>(counts: &mut IndexMap<K, u64>, key: K) {
    if counts.len() < MAX_ROWS || counts.contains_key(&key) {
        *counts.entry(key).or_default() += 1;
    }
}
