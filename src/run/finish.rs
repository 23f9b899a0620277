//! From a run's fold to its stored result and reports, for a supervisor and for recovery alike.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::session::Session;
use super::stream_mask::{Piece, StreamMask};
use super::{crash, live, log};
use crate::files::{self, Durability};
use crate::record::event::Event;
use crate::record::fold::Fold;
use crate::record::{Artifact, Attachment, Outcome, PandocFormat, RunRecord};
use crate::refusal::Result;
use crate::registry::{self, Registry, paths};
use crate::run_plan::{RunOptions, RunPlan, RunnerPlan, Secrets, environment};
use crate::store::Store;
use crate::store::index::{Index, OwnChange};
use crate::{git, report, text, triage};

const OUTPUT_TAIL_BYTES: u64 = 2000;
const CASE_OUTPUT_BYTES: u64 = 4000;
/// Later failures have their output in the log only.
const CASES_WITH_OUTPUT: usize = 200;
/// In a run's live folder: the finished record, kept safe while Pandoc takes its time.
const CHECKPOINT: &str = "result.json";

pub fn leftovers(killed: &[String]) -> Option<Event> {
    let names = text::head(&killed.join(", "), 600);
    (!killed.is_empty()).then(|| Event::Warning(format!("Processes were left running and were killed: {names}.")))
}

/// Records which code and firmware are tested, once: after `prepare`, which may build them.
pub fn provenance(session: &mut Session) {
    if std::mem::replace(&mut session.has_provenance, true) {
        return;
    }
    let plan = session.plan.clone();
    let mut artifacts = Vec::new();
    for pattern in &plan.artifacts {
        let found = paths::matching(&plan.store.root, pattern);
        if found.is_empty() {
            artifacts.push(Artifact { path: paths::with_slashes(pattern), sha256: None });
        }
        artifacts.extend(
            found.iter().map(|path| Artifact { path: plan.store.relative(path), sha256: files::sha256(path).ok() }),
        );
    }
    for Artifact { path, .. } in artifacts.iter().filter(|artifact| artifact.sha256.is_none()) {
        session.record(Event::Warning(format!("The artifact {path} is missing or unreadable, so it has no hash.")));
    }
    session.record(Event::Provenance { git: git::snapshot(&plan.store, &generated(&plan)), artifacts });
}

/// Rounds that tested different code say nothing of flakiness.
pub fn notice_edits(session: &mut Session) {
    let plan = session.plan.clone();
    let repository = git::Repository::of(&plan.store, &generated(&plan));
    if let Some(path) = repository.and_then(|repository| repository.source_edited_since(&session.fold.git)) {
        session.record(Event::CodeChanged);
        session.record(Event::Warning(format!(
            "{path} changed during the check. If the run itself writes it, have git ignore it."
        )));
    }
}

/// The patterns of the files that the run itself writes.
fn generated(plan: &RunPlan) -> Vec<String> {
    let reports = plan.parts.iter().flat_map(|part| match &part.runner {
        RunnerPlan::Command { junit, .. } => junit.as_slice(),
        RunnerPlan::Python { .. } => &[],
    });
    plan.collect.iter().chain(reports).map(|pattern| paths::with_slashes(pattern)).collect()
}

/// Copies the target's `collect` files beside the result, and masks secrets in all that is attached.
pub fn collect(store: &Store, fold: &Fold, secrets: &Secrets) -> Vec<Event> {
    let header = &fold.header;
    let folder = store.files(&header.target, &header.execution_id).attachments;
    let (mut events, mut collected) = (Vec::new(), Vec::new());
    for pattern in header.collect.iter().filter(|_| fold.started_at.is_some()) {
        let mut found = paths::matching(&store.root, pattern);
        found.retain(|path| !path.starts_with(store.dir().join("attachments")));
        if found.is_empty() {
            events.push(Event::Warning(format!("`collect` found no file for {pattern}.")));
        }
        for source in found {
            let name = store.relative(&source);
            if is_older_than(&source, fold) {
                events.push(Event::Warning(format!("{name} was collected, but is from before this run.")));
            }
            let inside = Path::new(&name).components().filter(|part| matches!(part, std::path::Component::Normal(_)));
            let copy = folder.join("collected").join(inside.collect::<std::path::PathBuf>());
            let attachment = Attachment { name: name.clone(), path: store.relative(&copy) };
            match fs::create_dir_all(copy.parent().unwrap_or(&folder)).and_then(|()| fs::copy(&source, &copy)) {
                Ok(_) if collected.contains(&attachment) => {}
                Ok(_) => collected.push(attachment),
                Err(cause) => events.push(Event::Warning(format!("{name} could not be collected: {cause}."))),
            }
        }
    }
    if !secrets.spellings().is_empty() {
        for file in walkdir::WalkDir::new(&folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            if let Err(cause) = mask_file(file.path(), secrets) {
                let _ = fs::remove_file(file.path());
                let path = store.relative(file.path());
                events.push(Event::Warning(format!(
                    "{path} was removed, since secrets in it could not be masked: {cause}."
                )));
            }
        }
    }
    events.push(Event::Collect(collected));
    events
}

fn is_older_than(path: &Path, fold: &Fold) -> bool {
    // Some file systems count in steps of two seconds.
    let start = fold.started_at.map(|start| SystemTime::from(start) - Duration::from_secs(2));
    path.metadata().and_then(|file| file.modified()).is_ok_and(|modified| Some(modified) < start)
}

/// Leaves a binary file alone: changing its length would break it.
fn mask_file(path: &Path, secrets: &Secrets) -> io::Result<()> {
    if BufReader::new(File::open(path)?).fill_buf()?.contains(&0) {
        return Ok(());
    }
    let mut filter = StreamMask::new(None, secrets);
    files::replace_with(path, Durability::Derived, |masked| {
        files::each_block(path, |block| {
            let mut kept = Vec::new();
            filter.feed(block, |piece| {
                if let Piece::Text(text) = piece {
                    kept.extend_from_slice(text);
                }
            });
            masked.write_all(&kept)
        })
    })
}

/// The supervisor's last step. False if the result could not be stored; the record then says so.
pub fn conclude(mut session: Session, duration: f64, log_creation: &OwnChange) -> (RunRecord, bool) {
    session.journal.flush();
    if let Some(fault) = session.storage_fault() {
        session.problem(Outcome::EnvironmentError, fault);
    }
    *session.log() = None;
    let Session { plan, mut journal, fold, .. } = session;
    let (store, index) = (&plan.store, Index::new(&plan.store));
    let _ = index.accept_own_change(&plan.target, log_creation);
    let mut record = complete(store, &index, fold, duration);
    let mut held_back = plan.parts.iter().flat_map(|part| environment::held_back(&part.context.env));
    if let Some(name) = held_back.find(|name| is_named_by(&record, name)) {
        let hint =
            format!("{name} is set for the server but held back from tests: add it to pass_env in test_envs.toml.");
        record.next = format!("{hint} {}", record.next);
    }
    if plan.options.pandoc != PandocFormat::None {
        let _ = files::write_json(&journal.folder.join(CHECKPOINT), &record);
    }
    let Err(refusal) = write(store, &index, &mut record, plan.options) else {
        journal.remove();
        return (record, true);
    };
    // The journal stays, so the next start stores what it can, and with the same verdict.
    let _ = fs::remove_file(journal.folder.join(CHECKPOINT));
    let problem = Event::Problem { outcome: Outcome::EnvironmentError, message: refusal.message.clone() };
    journal.append(&serde_json::to_vec(&problem).unwrap_or_default());
    journal.flush();
    record.outcome = record.outcome.min(Outcome::EnvironmentError);
    (record.status, record.result_path, record.flaky_check) = (record.outcome.status(), String::new(), None);
    record.next = format!("The result was not stored. {refusal}");
    record.problems.push(refusal.message);
    (record, false)
}

pub fn recovered(store: &Store, mut fold: Fold, duration: f64) -> Result<()> {
    let index = Index::new(store);
    let checkpoint = files::read_json(&live::folder(store, &fold.header.execution_id).join(CHECKPOINT));
    let mut record = checkpoint.unwrap_or_else(|_| {
        if !fold.has_collected() {
            // The plan died with the supervisor, so the registry has to say what is secret.
            let registry = registry::locate(Some(&store.root)).and_then(|path| Registry::load(&path));
            let secrets = registry.map_or_else(|_| Secrets::new(&[]), |registry| Secrets::of_registry(&registry));
            collect(store, &fold, &secrets).into_iter().for_each(|event| fold.apply(event));
        }
        complete(store, &index, fold, duration)
    });
    write(store, &index, &mut record, RunOptions::default())
}

/// Adds what the log, the coverage files and the history know.
fn complete(store: &Store, index: &Index, mut fold: Fold, duration: f64) -> RunRecord {
    let (target, id) = (fold.header.target.clone(), fold.header.execution_id.clone());
    let files = store.files(&target, &id);
    let gap = log::seal(&files.log, &live::folder(store, &id), fold.header.max_log_bytes).unwrap_or_else(|cause| {
        fold.apply(Event::Warning(format!("The end of the log could not be written: {cause}.")));
        log::Gap::default()
    });
    if gap.dropped > 0 {
        fold.apply(Event::Warning(format!(
            "The log passed max_log_mb: {} bytes from its middle were left out.",
            gap.dropped
        )));
    }
    let (mut record, log) = (fold.finish(duration), log::Reader::sealed(&files.log));
    for range in record.cases.iter_mut().filter_map(|case| case.log_range.as_mut()) {
        *range = (gap.place_of(range.0), gap.place_of(range.1));
    }
    for case in record.cases.iter_mut().filter(|case| case.status.is_failure()).take(CASES_WITH_OUTPUT) {
        case.output = case.output.take().or_else(|| Some(log.tail_of(case.log_range?, CASE_OUTPUT_BYTES)));
    }
    record.output_tail = match record.outcome {
        Outcome::Crashed => text::tail(crash::split(&log.tail(crash::DUMP_BYTES)).0, OUTPUT_TAIL_BYTES as usize),
        _ => log.tail(OUTPUT_TAIL_BYTES),
    };
    record.result_path = store.relative(&files.result);
    record.reports = store.existing_reports(&record);
    record.coverage = triage::coverage::summary(store, &target, &id);
    triage::history::annotate(index, &mut record);
    record
}

fn write(store: &Store, index: &Index, record: &mut RunRecord, options: RunOptions) -> Result<()> {
    let warnings = report::write(store, record, options.markdown, options.pandoc);
    record.warnings.extend(warnings);
    record.reports = store.existing_reports(record);
    index.add_result(record).inspect_err(|_| {
        // No page may show a verdict that has no result behind it.
        let files = store.files_of(record);
        [files.markdown, files.docx, files.html].iter().for_each(|page| drop(fs::remove_file(page)));
        let _ = fs::remove_dir_all(files.plots);
        record.reports = store.existing_reports(record);
    })
}

/// Whether something that went wrong mentions the variable.
fn is_named_by(record: &RunRecord, variable: &str) -> bool {
    if record.outcome == Outcome::Passed || variable.len() < 3 {
        return false;
    }
    let faults =
        record.cases.iter().flat_map(|case| &case.faults).take(CASES_WITH_OUTPUT).chain(&record.collection_errors);
    let said =
        faults.flat_map(|fault| [&fault.message].into_iter().chain(fault.frames.last().map(|frame| &frame.code)));
    let reasons = record.cases.iter().filter_map(|case| case.reason.as_ref()).take(CASES_WITH_OUTPUT);
    let last_words = record.failures.is_empty().then_some(&record.output_tail);
    let mut texts =
        said.chain(reasons).chain(&record.problems).chain(last_words).filter(|text| text.contains(variable));
    texts.any(|text| text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == variable))
}
