//! Folds a journal's events into a result. Live progress, crash recovery and the verdict are all this code.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use chrono::{DateTime, FixedOffset};
use serde::Serialize;
use serde_json::{Map, Value};

use super::event::{Event, Header};
use super::part::PartState;
use super::{
    AllowedBy, Artifact, Attachment, Case, CaseMark, CaseProgress, CaseRef, Elf, Failure, FailureHistory, FlakyVerdict,
    Frame, Git, HarnessRecord, Kind, OnFailureOutput, Outcome, ReportPaths, RunRecord, SCHEMA_VERSION, Summary, Tested,
    advice, firmware, flaky,
};
use crate::{host, text};

const MAX_WARNINGS: usize = 200;
const MAX_DEVICES: usize = 1000;

#[derive(Debug, Clone)]
pub struct Fold {
    pub header: Header,
    pub started_at: Option<DateTime<FixedOffset>>,
    pub allowed_by: Option<AllowedBy>,
    activity: Option<String>,
    parts: Vec<PartState>,
    command: Vec<String>,
    python: Option<String>,
    tools: BTreeMap<String, String>,
    pub git: Git,
    pub scratch_root: Option<std::path::PathBuf>,
    tested: Tested,
    same_artifacts: bool,
    has_code_changed: bool,
    harness: Option<HarnessRecord>,
    artifacts: Vec<Artifact>,
    devices: Vec<Map<String, Value>>,
    collected: Option<Vec<Attachment>>,
    pub elves: Vec<Elf>,
    pub on_failure: Vec<OnFailureOutput>,
    pub marks: Vec<CaseMark>,
    pub old_files: Vec<String>,
    warnings: Vec<String>,
    unsafe_equipment: Vec<String>,
    pub unset_variables: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, serde::Deserialize)]
pub struct Progress {
    pub done: u64,
    /// The cases known so far.
    pub total: u64,
    /// The case in progress.
    pub running: Option<String>,
    pub case_progress: Option<CaseProgress>,
    /// What the run waits for or does between cases.
    pub activity: Option<String>,
}

impl Progress {
    /// The case in progress and how far it has come, or else the activity.
    pub fn in_words(&self) -> Option<String> {
        let share = self.case_progress.map(|it| format!("{} of {} in ", it.done.0, it.total.0)).unwrap_or_default();
        self.running.as_ref().map(|case| share + case).or(self.activity.clone())
    }
}

/// The cases of one pass over the target, and its verdict.
pub(super) struct Round {
    pub outcome: Outcome,
    pub cases: Vec<Case>,
}

impl Fold {
    pub fn new(header: Header) -> Self {
        Self {
            header,
            started_at: None,
            allowed_by: None,
            activity: None,
            parts: Vec::new(),
            command: Vec::new(),
            python: None,
            tools: [("test-envs".into(), env!("CARGO_PKG_VERSION").into())].into(),
            git: Git::default(),
            scratch_root: None,
            tested: Tested::default(),
            same_artifacts: false,
            has_code_changed: false,
            harness: None,
            artifacts: Vec::new(),
            devices: Vec::new(),
            collected: None,
            elves: Vec::new(),
            on_failure: Vec::new(),
            marks: Vec::new(),
            old_files: Vec::new(),
            warnings: Vec::new(),
            unsafe_equipment: Vec::new(),
            unset_variables: BTreeSet::new(),
        }
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Waiting(activity) | Event::Step(activity) => self.activity = Some(activity),
            Event::Started(time) => (self.started_at, self.activity) = (Some(time), None),
            Event::Allowed(grant) => self.allowed_by = Some(grant),
            Event::Part { round, scope, command } => {
                self.parts.push(PartState::new(round, scope));
                if self.command.is_empty() {
                    self.command = command;
                }
            }
            Event::Command(command) if self.parts.len() == 1 => self.command = command,
            Event::Provenance { git, artifacts } => (self.git, self.artifacts) = (git, artifacts),
            Event::Artifacts(more) => more.into_iter().for_each(|one| add_once(&mut self.artifacts, one, usize::MAX)),
            Event::InScratch(root) => self.scratch_root = Some(root),
            Event::Tested(tested) => self.tested = tested,
            Event::SameArtifacts => {
                self.same_artifacts = true;
                self.apply(Event::Finished(0));
                self.apply(Event::Exited { code: Some(0), description: String::new() });
            }
            Event::Harness(harness) => self.harness = Some(*harness),
            Event::LeftOut(cases) => {
                if let Some(harness) = self.harness.as_mut().filter(|_| self.header.kind == Kind::Full) {
                    harness.deselected.extend(cases.iter().map(|(id, _)| id.clone()));
                    harness.deselected_verify.extend(cases.into_iter().filter(|(_, verifies)| !verifies.is_empty()));
                }
            }
            Event::CodeChanged => {
                (self.has_code_changed, self.git.fingerprint) = (true, None);
                self.harness.iter_mut().for_each(|harness| harness.code = None);
            }
            Event::Hello { python, tools } => {
                self.activity = None;
                self.python.get_or_insert(python);
                self.tools.extend(tools);
            }
            Event::UnsafeEquipment(names) => self.unsafe_equipment = names,
            Event::UnsetVariable(name) => drop(self.unset_variables.insert(name)),
            Event::CaseMark(mark) => {
                // Of passes in a row only the last matters.
                self.marks.pop_if(|last| last.has_passed && mark.has_passed);
                self.marks.push(mark);
            }
            Event::OldFile(name) => self.old_files.push(name),
            Event::Elf(elf) => self.elves.push(elf),
            Event::OnFailure(output) => {
                self.activity = None;
                self.on_failure.push(output);
            }
            Event::Collect(files) => self.collected = Some(files),
            Event::Device(device) => add_once(&mut self.devices, device, MAX_DEVICES),
            Event::Warning(warning) => add_once(&mut self.warnings, warning, MAX_WARNINGS),
            event => {
                if self.parts.is_empty() {
                    self.parts.push(PartState::default());
                }
                if let Some(part) = self.parts.last_mut() {
                    part.apply(event);
                }
            }
        }
    }

    pub fn progress(&self) -> Progress {
        let running = self.parts.last().and_then(|part| Some(part.cases[*part.open.first()?].id.clone()));
        Progress {
            done: self.parts.iter().map(|part| part.done).sum(),
            total: self.parts.iter().map(|part| part.cases.len() as u64).sum(),
            running,
            case_progress: self.parts.last().and_then(|part| part.progress.get(part.open.first()?).copied()),
            activity: self.activity.clone(),
        }
    }

    /// The cases so far, as they stand.
    pub fn cases(&self) -> impl Iterator<Item = &Case> + Clone {
        self.parts.iter().flat_map(|part| &part.cases)
    }

    /// Whether a case of the present part has failed.
    pub fn has_failure_in_part(&self) -> bool {
        self.parts.last().is_some_and(|part| part.cases.iter().any(|case| case.status.is_failure()))
    }

    pub fn has_collected(&self) -> bool {
        self.collected.is_some()
    }

    pub fn was_called_off(&self) -> bool {
        let stop = self.parts.last().and_then(|part| part.stop.as_ref());
        stop.is_some_and(|(outcome, _)| outcome.was_called_off())
    }

    /// Whether the present part met something that another round would only repeat.
    pub fn is_hopeless(&self) -> bool {
        self.parts.last().is_some_and(|part| {
            self.same_artifacts
                || !part.collection_errors.is_empty()
                || part.problems.iter().chain(&part.stop).any(|(outcome, _)| *outcome == Outcome::EnvironmentError)
        })
    }

    pub fn finish(mut self, duration_seconds: f64) -> RunRecord {
        if self.parts.is_empty() {
            self.parts.push(PartState::default());
        }
        let header = self.header;
        let (mut rounds, mut problems, mut collection_errors) = (Vec::new(), Vec::new(), Vec::new());
        for parts in self.parts.chunk_by_mut(|a, b| a.round == b.round) {
            rounds.push(close_round(parts, &header, &mut problems));
            collection_errors.extend(parts.iter_mut().flat_map(|part| part.collection_errors.drain(..)));
        }
        // An edit explains one change of outcome, and no more.
        let was_edited = self.has_code_changed && rounds.chunk_by(|a, b| a.outcome == b.outcome).count() == 2;
        let mut flaky_check =
            (header.kind == Kind::FlakyCheck || header.rounds > 1).then(|| flaky::judge(&header, &rounds, was_edited));
        let Round { mut outcome, cases } = flaky::merge(rounds, was_edited);
        if self.same_artifacts && outcome == Outcome::NoTests {
            outcome = Outcome::AllSkipped;
            problems = vec!["An earlier trial tested the same artifacts, so no test ran.".into()];
        }
        if let Some(problem) = firmware::wrong_build(&self.devices, &self.elves) {
            // It also explains a timeout. A cancel or a broken bench stays what it is.
            if outcome != Outcome::EnvironmentError && !outcome.was_called_off() {
                outcome = Outcome::WrongFirmware;
            }
            let place = if outcome == Outcome::WrongFirmware { problems.len() } else { 0 };
            problems.insert(place, problem);
            flaky_check.iter_mut().for_each(|check| check.verdict = FlakyVerdict::Inconclusive);
        }
        let outcome = if self.unsafe_equipment.is_empty() { outcome } else { outcome.min(Outcome::EnvironmentError) };
        let codes = || self.parts.iter().filter_map(PartState::exit_code);
        let mut record = RunRecord {
            schema_version: SCHEMA_VERSION,
            execution_id: header.execution_id,
            test_type: header.target.test_type,
            test_id: header.target.name,
            fixture_mode: header.fixture_mode,
            kind: header.kind,
            status: outcome.status(),
            outcome,
            exit_code: codes().find(|code| *code != 0).or(codes().next()),
            duration_seconds: (duration_seconds * 1000.0).round() / 1000.0,
            summary: Summary::of(&cases),
            station: header.station,
            test_request: header.test_request,
            requested_by: header.requested_by,
            allowed_by: self.allowed_by,
            started_at: self.started_at.unwrap_or(header.accepted_at),
            order_time: None,
            about: header.about,
            os: host::os(),
            python: self.python,
            tools: self.tools,
            command: self.command,
            git: self.git,
            artifacts: self.artifacts,
            same_artifacts: self.same_artifacts,
            tested: self.tested,
            devices: self.devices,
            failures: cases.iter().filter_map(failure_of).collect(),
            firmware_frames: Vec::new(),
            collection_errors,
            problems,
            unsafe_equipment: self.unsafe_equipment,
            fixed: Vec::new(),
            doubts: Vec::new(),
            weakened: Vec::new(),
            harness_changed: Vec::new(),
            harness: self.harness,
            drift: Vec::new(),
            previous_run: None,
            warnings: self.warnings,
            report_warnings: Vec::new(),
            output_tail: String::new(),
            held_back: Vec::new(),
            next: String::new(),
            result_path: String::new(),
            reports: ReportPaths::default(),
            collected: self
                .collected
                .into_iter()
                .flatten()
                .chain(self.on_failure.into_iter().filter_map(|output| output.file))
                .collect(),
            coverage: None,
            flaky_check,
            cases,
        };
        record.next = advice::next_step(&record);
        record
    }
}

pub fn failure_of(case: &Case) -> Option<Failure> {
    let fault = case.faults.first().filter(|_| case.status.is_failure())?;
    Some(Failure {
        id: case.id.clone(),
        message: fault.message.clone(),
        location: fault.location.clone(),
        frames: fault.frames.iter().map(|frame| Frame { locals: Default::default(), ..frame.clone() }).collect(),
        firmware_frames: Vec::new(),
        history: FailureHistory::New,
    })
}

fn close_round(parts: &mut [PartState], header: &Header, problems: &mut Vec<String>) -> Round {
    let skips_matter = header.skips_matter;
    let (mut fitting, mut cases, mut deselected) = (Vec::new(), Vec::new(), 0);
    let mut has_skip_in_rerun = false;
    for part in parts {
        let outcome = part.close();
        if let Some(message) = part.skipped_in_rerun() {
            has_skip_in_rerun = true;
            part.problems.push((Outcome::Incomplete, message));
        }
        fitting.extend(outcome);
        deselected += part.deselected;
        let prefix = part.scope.as_ref().map_or(String::new(), |scope| format!("Scope {scope}: "));
        if outcome == Some(Outcome::NoTests) {
            part.problems.push((Outcome::NoTests, "No test was collected.".into()));
        }
        for (_, message) in &part.problems {
            add_once(problems, format!("{prefix}{}", text::head(message, 4000)), MAX_WARNINGS);
        }
        part.cases.iter_mut().for_each(|case| case.scope.clone_from(&part.scope));
        restore_numbers(part, &header.numbered_cases);
        if cases.is_empty() {
            cases = std::mem::take(&mut part.cases);
        }
        cases.append(&mut part.cases);
    }
    number_repeated_ids(&mut cases);
    let summary = Summary::of(&cases);
    if skips_matter && deselected > 0 {
        add_once(
            problems,
            format!("{deselected} cases or subtests were skipped, or left out by the project's addopts."),
            MAX_WARNINGS,
        );
    }
    let otherwise = match summary.passed {
        0 => Outcome::AllSkipped,
        _ if has_skip_in_rerun || skips_matter && summary.skipped + deselected > 0 => Outcome::Incomplete,
        _ => Outcome::Passed,
    };
    Round { outcome: fitting.into_iter().min().unwrap_or(otherwise), cases }
}

/// A case that is run again without its namesake from another scope must not take that one's id, and its history.
fn restore_numbers(part: &mut PartState, numbered: &[CaseRef]) {
    let own = numbered.iter().filter(|asked| asked.scope.is_some() && asked.scope == part.scope);
    let ids: HashMap<_, _> = own.map(|asked| (&asked.id, asked.recorded_id())).collect();
    let mut seen = HashSet::new();
    // Repeats within the part come from a `command`, which runs whole and so is numbered as before.
    if ids.is_empty() || !part.cases.iter().all(|case| seen.insert(&case.id)) {
        return;
    }
    for case in &mut part.cases {
        if let Some(id) = ids.get(&case.id) {
            case.runner_id = Some(std::mem::replace(&mut case.id, (*id).to_owned()));
        }
    }
}

fn number_repeated_ids(cases: &mut [Case]) {
    let mut repeats = text::Repeats::default();
    for case in cases {
        while let Some(numbered) = repeats.numbered(&case.id) {
            case.runner_id.get_or_insert(std::mem::replace(&mut case.id, numbered));
        }
    }
}

fn add_once<T: PartialEq>(list: &mut Vec<T>, item: T, limit: usize) {
    if list.len() < limit && !list.contains(&item) {
        list.push(item);
    }
}
