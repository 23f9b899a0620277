//! Stores a run's result and reports, for a supervisor and for recovery alike.

use std::fs;

use super::collect::collect;
use super::complete::complete;
use super::session::Session;
use super::{held_back, live, permit};
use crate::gate::activity;
use crate::record::event::Event;
use crate::record::fold::Fold;
use crate::record::{Outcome, PandocFormat, RunRecord};
use crate::refusal::Result;
use crate::registry::{self, Registry};
use crate::run_plan::{RunOptions, Secrets};
use crate::store::Store;
use crate::store::index::{Index, OwnChange};
use crate::{files, report, scratch};

/// In a run's live folder: the finished record, kept safe while Pandoc takes its time.
const CHECKPOINT: &str = "result.json";

/// The supervisor's last step. False if the result could not be stored; the record then says so.
pub fn conclude(mut session: Session, duration: f64, log_creation: &OwnChange) -> (RunRecord, bool) {
    session.journal.flush();
    if let Some(fault) = session.storage_fault() {
        session.problem(Outcome::EnvironmentError, fault);
    }
    *session.log() = None;
    if let Some(checkout) = session.checkout.take() {
        checkout.leave(&session.fold.header.owner);
    }
    let Session { plan, mut journal, mut fold, .. } = session;
    let (store, index) = (&plan.store, Index::new(&plan.store));
    let _ = index.accept_own_change(&plan.target, log_creation);
    let looked_for = std::mem::take(&mut fold.unset_variables);
    let mut record = complete(store, &index, fold, duration);
    held_back::point_out(&plan, &looked_for, &mut record);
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
    let _ = activity::end(&store.root, &record);
    (record, false)
}

pub fn recovered(store: &Store, mut fold: Fold, duration: f64) -> Result<()> {
    let index = Index::new(store);
    let checkpoint = files::read_json(&live::folder(store, &fold.header.execution_id).join(CHECKPOINT));
    let mut record = checkpoint.unwrap_or_else(|_| {
        // A scratch checkout may hold a later run's files by now.
        let has_its_files =
            fold.scratch_root.as_ref().is_none_or(|root| scratch::was_left_by(root, &fold.header.owner));
        if !fold.has_collected() && has_its_files {
            // The plan died with the supervisor, so the registry has to say what is secret.
            let registry = registry::locate(Some(&store.root)).and_then(|path| Registry::load(&path));
            let secrets = registry.map_or_else(|_| Secrets::new(&[]), |registry| Secrets::of_registry(&registry));
            collect(store, &fold, &secrets).into_iter().for_each(|event| fold.apply(event));
        }
        complete(store, &index, fold, duration)
    });
    write(store, &index, &mut record, RunOptions::default())
}

fn write(store: &Store, index: &Index, record: &mut RunRecord, options: RunOptions) -> Result<()> {
    record.warnings.extend(activity::end(&store.root, record).err().as_ref().map(permit::not_entered));
    let warnings = report::write(store, record, options.markdown, options.pandoc);
    record.add_report_warnings(warnings);
    record.reports = store.existing_reports(record);
    index.add_result(record).inspect_err(|_| {
        // No page may show a verdict that has no result behind it.
        let files = store.files_of(record);
        [files.markdown, files.docx, files.html].iter().for_each(|page| drop(fs::remove_file(page)));
        let _ = fs::remove_dir_all(files.plots);
        record.reports = store.existing_reports(record);
    })
}
