//! What the registry allows, a page at a time. Nothing is imported or run.

use std::path::PathBuf;

use super::{Call, Service};
use crate::api::lists::{
    Entries, LatestRun, ListAllArgs, ListAllReply, ListArgs, ListEntry, ListReply, ListedPath, ListedPlan,
    ListedTarget, TargetDetails,
};
use crate::gate::{self, Openings};
use crate::host::{self, HilGate};
use crate::lab::caller::KnownStation;
use crate::record::{Detail, Mode, TestType};
use crate::refusal::Result;
use crate::registry::{Registry, Target, paths};
use crate::store::index::{Index, RunFilter};
use crate::{api, text};

const FILES_BYTES: usize = 2000;
const MAX_FILES_WALKED: usize = 200_000;

pub fn get_test_list_pytest(service: &Service, call: &Call, args: ListArgs) -> Result<ListReply> {
    Ok(list(&service.registry()?, call, TestType::TestId, &args.list, api::offset(args.cursor.as_deref())?))
}

pub fn get_test_list_unittest(service: &Service, call: &Call, args: ListArgs) -> Result<ListReply> {
    Ok(list(&service.registry()?, call, TestType::Scope, &args.list, api::offset(args.cursor.as_deref())?))
}

pub fn get_test_list_all(service: &Service, call: &Call, args: ListAllArgs) -> Result<ListAllReply> {
    let registry = service.registry()?;
    let [test_ids, scopes] = [TestType::TestId, TestType::Scope].map(|kind| list(&registry, call, kind, &args, 0));
    let query = args.query.as_deref().unwrap_or_default().to_lowercase();
    let plans =
        registry.file.plan.iter().filter(|(name, _)| name.to_lowercase().contains(&query)).map(|(name, plan)| {
            let description = plan.description.as_deref().map(|description| text::head(description, 150));
            ListedPlan { plan: name.clone(), runs: plan.run_count(), description }
        });
    Ok(ListAllReply { test_ids, scopes, plans: text::fitting(plans, call.page_bytes / 4) })
}

/// Each entry reads the disk, so no more are made than the caller can show.
fn list(registry: &Registry, call: &Call, test_type: TestType, args: &ListAllArgs, offset: usize) -> ListReply {
    let query = args.query.as_deref().unwrap_or_default().to_lowercase();
    let matching: Vec<_> = registry.targets_of(test_type).filter(|target| matches(target, &query)).collect();
    let index = Index::new(&registry.store());
    let needs_lab =
        host::hil_gate() != HilGate::Open && matching.iter().any(|target| target.modes().contains(&Mode::Hil));
    let benches = if needs_lab { super::lab::open_benches(registry) } else { Vec::new() };
    let openings = Openings::of(&registry.path);
    let entries = matching.iter().skip(offset).map(|target| ListEntry {
        details: (args.detail == Some(Detail::Full)).then(|| details(registry, &index, *target)),
        ..entry(registry, &openings, *target, &benches)
    });
    let of_type = if test_type == TestType::TestId { Entries::TestIds } else { Entries::Scopes };
    let entries = of_type(text::fitting(entries, call.page_bytes));
    ListReply { entries, total: matching.len(), next_cursor: None, more: None, offset }
}

fn matches(target: &Target, query: &str) -> bool {
    let table = target.table;
    let labels = [&table.description, &table.category, &table.fixture_id].into_iter().flatten();
    let mut texts = labels.chain(target.paths()).chain(&table.verifies).map(String::as_str).chain([target.name]);
    query.is_empty() || texts.any(|text| text.to_lowercase().contains(query))
}

fn entry(registry: &Registry, openings: &Openings, target: Target, benches: &[KnownStation]) -> ListEntry {
    let (name, all_paths) = (target.name.to_owned(), target.paths());
    let path = match all_paths {
        [] => ListedPath::Command,
        [one] => ListedPath::One(one.clone()),
        many => ListedPath::Many(text::fitting(many.iter().cloned(), FILES_BYTES / 2)),
    };
    let is_open = openings.is_open_for(registry, target);
    let lacks_grant = !is_open && openings.needs_grants() && target.modes().contains(&Mode::Hil);
    let listed = match target.test_type {
        TestType::TestId => ListedTarget::TestId {
            test_id: name,
            path,
            fixture_modes: target.modes().to_vec(),
            default_mode: target.default_mode(),
            hil_available: is_open,
            grant: openings.terms(registry, target).cloned(),
            hil_needs: lacks_grant.then(|| gate::command_for(target.name)),
            hil_stations: super::lab::offering_hil(benches, target.name),
        },
        TestType::Scope => {
            let files = test_files(registry, target);
            let (tests_total, tests) = (files.len(), text::fitting(files, FILES_BYTES));
            let more = (tests.len() < tests_total).then_some("`tests` was cut: the rest are under `path`.");
            ListedTarget::Scope { scope: name, path, tests, tests_total, more }
        }
    };
    let missing = all_paths.iter().find(|path| !on_disk(registry, path).exists());
    let note = registry.store().notes(&target.key()).ok().and_then(|notes| notes.target);
    ListEntry {
        target: listed,
        paths_total: (all_paths.len() > 1).then_some(all_paths.len()),
        description: target.table.description.as_deref().map(|description| text::head(description, 300)),
        params: target.table.params.clone(),
        problem: missing.map(|path| format!("{path} does not exist.")),
        note: note.map(|note| text::head(&note.text, 300)),
        details: None,
    }
}

fn details(registry: &Registry, index: &Index, target: Target) -> TargetDetails {
    let table = target.table;
    let latest = target.modes().iter().filter_map(|&fixture_mode| {
        let filter = RunFilter {
            mode: Some(fixture_mode.into()),
            whole: true,
            without_other_code: true,
            ..RunFilter::default()
        };
        let row = index.latest(&target.key(), &filter).ok()??;
        Some(LatestRun { fixture_mode, params: row.params, status: row.status, execution_id: row.execution_id })
    });
    TargetDetails {
        command: target.command(target.default_mode()).map(Vec::from),
        category: table.category.clone(),
        fixture_id: table.fixture_id.clone(),
        equipment: table.equipment.clone(),
        verifies: table.verifies.clone(),
        prompt: table.prompt.as_deref().map(|prompt| text::head(prompt, 500)),
        timeout_seconds: table.timeout_seconds.unwrap_or(registry.file.project.timeout_seconds),
        latest: latest.collect(),
    }
}

/// The file or folder of one of a target's paths, which may name a case.
fn on_disk(registry: &Registry, path: &str) -> PathBuf {
    registry.root.join(paths::split_node_id(&paths::as_on_disk(&registry.root, path)).0).components().collect()
}

/// The files that the runners' default patterns match.
fn test_files(registry: &Registry, target: Target) -> Vec<String> {
    let (store, mut found) = (registry.store(), std::collections::BTreeSet::new());
    for path in target.paths() {
        let walk = walkdir::WalkDir::new(on_disk(registry, path)).into_iter().filter_entry(|entry| {
            let name = entry.file_name().to_string_lossy();
            let is_foreign =
                || name.starts_with('.') || name == "node_modules" || entry.path().join("pyvenv.cfg").exists();
            entry.depth() == 0 || !entry.file_type().is_dir() || !is_foreign()
        });
        for entry in walk.take(MAX_FILES_WALKED).flatten().filter(|entry| !entry.file_type().is_dir()) {
            let name = entry.file_name().to_string_lossy();
            if entry.depth() == 0 || (name.starts_with("test") && name.ends_with(".py")) || name.ends_with("_test.py") {
                found.insert(store.relative(entry.path()));
            }
        }
    }
    found.into_iter().collect()
}
