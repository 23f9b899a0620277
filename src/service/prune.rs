//! Deletes old runs, except those that something still needs.

use chrono::Utc;

use super::Service;
use crate::api::reports::{PruneArgs, PruneReply, PrunedRun};
use crate::record::ExecutionId;
use crate::refusal::Result;
use crate::report::site;
use crate::run::live;
use crate::store::elves;
use crate::store::index::Index;
use crate::store::prune::{self, Rules};

pub fn prune(service: &Service, args: PruneArgs) -> Result<PruneReply> {
    let registry = service.registry()?;
    let store = registry.store();
    let mut targets = store.stored_targets();
    targets.sort();
    if let Some(name) = &args.name {
        // A name that has left the registry may still have runs.
        targets.retain(|target| target.name.eq_ignore_ascii_case(name));
        if targets.is_empty() {
            registry.lookup(name, None)?;
        }
    }
    let before = args.older_than.map(|age| Utc::now().checked_sub_signed(age).unwrap_or_default());
    let (index, rules) = (Index::new(&store), Rules { before, keep: args.keep });
    if !args.dry_run {
        // While their results are still there.
        crate::campaign::settle_abandoned(&registry);
    }
    let (mut runs, mut errors, mut bytes) = (Vec::new(), Vec::new(), 0);
    for target in &targets {
        let is_needed = |id: &ExecutionId| {
            site::is_published(&store, target, id)
                || live::folder(&store, id).exists()
                || crate::lab::is_owed(&store, id)
        };
        for id in prune::choose(&index, target, &rules, is_needed)? {
            let size = prune::size(&store, target, &id);
            if let Some(Err(refusal)) = (!args.dry_run).then(|| prune::remove(&store, target, &id)) {
                errors.push(refusal.message);
                continue;
            }
            bytes += size;
            runs.push(PrunedRun { test_type: target.test_type, test_id: target.name.clone(), execution_id: id });
        }
    }
    match elves::prune(&store, &runs.iter().map(|run| &run.execution_id).collect(), args.dry_run) {
        Ok(freed) => bytes += freed,
        Err(cause) => errors.push(format!("The kept ELF files could not be pruned: {cause}.")),
    }
    if !args.dry_run {
        crate::campaign::forget_pruned(&store, before);
    }
    Ok(PruneReply { dry_run: args.dry_run, total: runs.len(), bytes, errors, runs })
}
