//! With no pass to compare with: the places that the failing cases run and the passing ones do not.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;

use super::outline::{Outline, indent};
use super::search::{Sight, TRIES_TO_REPRODUCE};
use super::series::TrialSeries;
use super::spectrum::{self, Scores};
use super::symptom::Symptom;
use super::{CauseRequest, EarlyEnd, globals};
use crate::api::cause::{CauseFindings, CauseVerdict, Suspect};
use crate::harness::Harness;
use crate::launch::{Admitted, Trials};
use crate::record::RunRecord;
use crate::registry::paths;
use crate::run_plan::{RunOptions, RunRequest};
use crate::{git, text};

const MOST_SUSPECTS: usize = 30;
const MOST_FILES_READ: usize = 300;
/// The most lines of one suspect, and how many of them come before the first that counts.
const MOST_LINES: u32 = 14;
const LINES_BEFORE: u32 = 2;
/// Decides between lines with the same score, for one that a traceback names.
const TRACEBACK_BONUS: f64 = 0.01;
/// Above every score: the firmware was there when it failed.
const FIRMWARE_SCORE: f64 = 2.0;

/// The whole target, since the passing cases are the other half of the evidence.
pub fn request(question: &CauseRequest) -> RunRequest {
    let request = question.request();
    RunRequest { only: None, options: RunOptions { trace_steps: true, ..request.options }, ..request }
}

/// `tested` is the tree that `run` tests, unless it tests the project's own folder.
pub fn search(
    series: &mut TrialSeries<CauseFindings>,
    run: &Admitted,
    tested: Option<(&Trials, &str)>,
) -> Result<CauseVerdict, EarlyEnd> {
    let (symptom, mut scores) = (Symptom::of(&series.question.failed), Scores::new());
    let is_todays = tested.is_none_or(|(trials, tree)| trials.under_harness(trials.today()).is_ok_and(|it| it == tree));
    // Only Python can be traced.
    if series.question.failed.python.is_some() && !symptom.cases.is_empty() {
        let mut passes = 0;
        let trial = loop {
            let trial = series.run(run.clone(), "the failing code", is_todays)?;
            passes += 1;
            if symptom.in_trial(&trial) != Sight::Pass {
                break trial;
            } else if passes == TRIES_TO_REPRODUCE {
                series.say(format!("The failing code passed {passes} trials with today's tests."));
                return Ok(CauseVerdict::NotReproduced);
            }
        };
        scores = spectrum::of(&series.question.registry.store(), &trial, &symptom.failing_in(&trial));
    }
    let CauseRequest { registry, failed, mode, .. } = &series.question;
    add_named_places(&mut scores, failed);
    let harness = Harness::of_key(registry, &failed.target(), *mode);
    scores.retain(|path, _| !git::looks_secret(path));
    let secrets = series.question.secrets();
    let read = |path: &str| {
        let path = paths::inside(&registry.root, path)?;
        let content = match tested {
            Some((trials, tree)) => trials.objects().read_blob(&format!("{tree}:{}{path}", trials.objects().prefix())),
            None => fs::read(
                dunce::canonicalize(registry.root.join(path)).ok().filter(|it| it.starts_with(&registry.root))?,
            ),
        };
        Some(secrets.mask(&String::from_utf8_lossy(&content.ok()?)))
    };
    let best = |lines: &BTreeMap<u32, f64>| lines.values().copied().fold(0.0, f64::max);
    let mut files: Vec<_> = scores.iter().collect();
    files.sort_by(|one, other| best(other.1).total_cmp(&best(one.1)));
    let sources = files.into_iter().filter_map(|(path, _)| Some((path.clone(), read(path)?)));
    let sources: BTreeMap<_, _> = sources.take(MOST_FILES_READ).collect();
    globals::add_to(&mut scores, &sources, |path| harness.contains(path));
    scores.retain(|path, _| !harness.contains(path));
    series.inquiry.found.suspects = ranked(&scores, &sources);
    series.say(if series.inquiry.found.suspects.is_empty() {
        "There is no earlier pass, and the failure names no line of the code under test."
    } else {
        "There is no earlier pass to compare with, so this is a ranking and no proof."
    });
    Ok(CauseVerdict::Suspects)
}

fn add_named_places(scores: &mut Scores, failed: &RunRecord) {
    let firmware = failed.failures.iter().flat_map(|failure| failure.firmware_frames.iter().zip(0..));
    let firmware = firmware.filter_map(|(frame, depth)| {
        Some((frame.location.as_deref()?, FIRMWARE_SCORE - f64::from(depth) * TRACEBACK_BONUS))
    });
    let faults = failed.cases.iter().flat_map(|case| case.faults.first()).chain(&failed.collection_errors);
    let raised: HashSet<_> = faults.filter_map(|fault| fault.location.as_deref()).collect();
    let firmware: HashMap<_, _> = firmware.collect();
    for (location, bonus) in firmware.into_iter().chain(raised.into_iter().map(|place| (place, TRACEBACK_BONUS))) {
        if let Some((path, Ok(line))) = location.rsplit_once(':').map(|(path, line)| (path, line.parse())) {
            *scores.entry(path.into()).or_default().entry(line).or_default() += bonus;
        }
    }
}

/// The best lines first. Each takes along the lines near it that are about as likely.
fn ranked(scores: &Scores, sources: &BTreeMap<String, String>) -> Vec<Suspect> {
    let lines = scores.iter().flat_map(|(path, lines)| lines.iter().map(move |(line, score)| (*score, &**path, *line)));
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by(|one, other| other.0.total_cmp(&one.0));
    let (mut suspects, mut shown) = (Vec::new(), HashSet::new());
    for (score, path, line) in lines {
        if suspects.len() == MOST_SUSPECTS {
            break;
        }
        let Some(source) = sources.get(path) else { continue };
        if shown.contains(&(path, line)) {
            continue;
        }
        let last = last_of_stretch(&scores[path], line, score);
        let numbers = (line.saturating_sub(LINES_BEFORE)..=last + 1).filter(|number| shown.insert((path, *number)));
        let mut numbers: HashSet<_> = numbers.collect();
        if path.ends_with(".py") {
            // A default argument is set on import, so no case runs its line.
            let outline = Outline::of(source);
            let likely = scores[path].range(line..=last).map(|(line, _)| line.saturating_sub(1) as usize);
            numbers.extend(likely.flat_map(|at| outline.signature_above(at)).map(|at| at as u32 + 1));
        }
        let listed =
            (1..).zip(source.lines()).filter(|(number, code)| numbers.contains(number) && !code.trim().is_empty());
        let code = listing(&listed.collect::<Vec<_>>());
        suspects.extend((!code.is_empty()).then(|| Suspect { location: format!("{path}:{line}"), code }));
    }
    suspects
}

fn last_of_stretch(lines: &BTreeMap<u32, f64>, first: u32, score: f64) -> u32 {
    let likely =
        lines.range(first..first.saturating_add(MOST_LINES - LINES_BEFORE)).filter(|(_, other)| **other >= score * 0.9);
    likely.fold(first, |last, (line, _)| if line - last <= LINES_BEFORE + 2 { *line } else { last })
}

/// Without the indentation that all lines share, which would only fill the reply.
fn listing(lines: &[(u32, &str)]) -> String {
    let shared = lines.iter().map(|(_, code)| indent(code)).min().unwrap_or(0);
    let line = |(number, code): &(u32, &str)| {
        format!("{number} {}\n", text::head(text::printable(&code.as_bytes()[shared..]).trim_end(), 160))
    };
    lines.iter().map(line).collect()
}
