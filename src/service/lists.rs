//! What the registry allows, a page at a time. Nothing is imported or run.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Service, budget, run_reply};
use crate::record::{Detail, Mode, TestType};
use crate::refusal::Result;
use crate::registry::{Registry, Target, paths};
use crate::store::index::{Index, RunFilter};
use crate::{host, text};

const FILES_BYTES: usize = 2000;
const MAX_FILES_WALKED: usize = 200_000;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct ListAllArgs {
    /// Text in a name, path, description or category
    pub query: Option<String>,
    /// full adds settings and the latest results
    pub detail: Option<Detail>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct ListArgs {
    #[serde(flatten)]
    pub list: ListAllArgs,
    pub cursor: Option<String>,
}

pub fn get_test_list_pytest(service: &Service, _call: &Call, args: ListArgs) -> Result<Value> {
    Ok(page(
        &service.registry()?,
        TestType::TestId,
        &args.list,
        crate::api::offset(args.cursor.as_deref())?,
        budget::LIMIT,
    ))
}

pub fn get_test_list_unittest(service: &Service, _call: &Call, args: ListArgs) -> Result<Value> {
    Ok(page(
        &service.registry()?,
        TestType::Scope,
        &args.list,
        crate::api::offset(args.cursor.as_deref())?,
        budget::LIMIT,
    ))
}

pub fn get_test_list_all(service: &Service, _call: &Call, args: ListAllArgs) -> Result<Value> {
    let registry = service.registry()?;
    let unittest = page(&registry, TestType::Scope, &args, 0, budget::LIMIT / 2);
    let pytest = page(&registry, TestType::TestId, &args, 0, budget::LIMIT - budget::size(&unittest) - 50);
    Ok(json!({"pytest": pytest, "unittest": unittest}))
}

/// `room` is the most bytes that the page may take.
pub fn page(registry: &Registry, test_type: TestType, args: &ListAllArgs, offset: usize, room: usize) -> Value {
    let query = args.query.as_deref().unwrap_or_default().to_lowercase();
    let matching: Vec<_> = registry.targets_of(test_type).filter(|target| matches(target, &query)).collect();
    let index = Index::new(&registry.store());
    let entries =
        matching.iter().skip(offset).map(|target| entry(registry, &index, *target, args.detail == Some(Detail::Full)));
    let entries = budget::take(entries, room - 300);
    let shown = offset + entries.len();
    let key = if test_type == TestType::TestId { "test_ids" } else { "scopes" };
    let mut reply = json!({key: entries, "total": matching.len(), "next_cursor": null});
    if shown < matching.len() {
        let more = format!(
            "{} more: call get_test_list_{test_type} with next_cursor as `cursor`, or give a `query`.",
            matching.len() - shown
        );
        run_reply::extend(&mut reply, json!({"next_cursor": shown.to_string(), "more": more}));
    }
    reply
}

fn matches(target: &Target, query: &str) -> bool {
    let table = target.table;
    let labels = [&table.description, &table.category, &table.fixture_id].into_iter().flatten();
    let mut texts = labels.chain(target.paths()).chain(&table.verifies).map(String::as_str).chain([target.name]);
    query.is_empty() || texts.any(|text| text.to_lowercase().contains(query))
}

fn entry(registry: &Registry, index: &Index, target: Target, is_full: bool) -> Value {
    let table = target.table;
    let path = match target.paths() {
        [] => Value::Null,
        [one] => json!(one),
        many => json!(budget::take(many.iter().map(|path| json!(path)), FILES_BYTES / 2)),
    };
    let mut entry = match target.test_type {
        TestType::TestId => json!({
            "test_id": target.name,
            "path": path,
            "fixture_modes": target.modes(),
            "default_mode": target.default_mode(),
            "hil_available": target.modes().contains(&Mode::Hil) && host::hil_allowed(),
        }),
        TestType::Scope => {
            let files = test_files(registry, target);
            let shown = budget::take(files.iter().map(|file| json!(file)), FILES_BYTES);
            let more = (shown.len() < files.len()).then_some("`tests` was cut: the rest are under `path`.");
            let mut entry = json!({"scope": target.name, "path": path, "tests": shown, "tests_total": files.len()});
            add_present(&mut entry, json!({"more": more}));
            entry
        }
    };
    let missing = target
        .paths()
        .iter()
        .find(|path| !registry.root.join(paths::split_node_id(&paths::as_on_disk(&registry.root, path)).0).exists());
    let note = registry.store().notes(&target.key()).ok().and_then(|notes| notes.target);
    let extras = json!({
        "paths_total": entry["path"].as_array().map(|_| target.paths().len()),
        "description": table.description.as_deref().map(|description| text::head(description, 300)),
        "problem": missing.map(|path| format!("{path} does not exist.")),
        "note": note.map(|note| text::head(&note.text, 300)),
    });
    add_present(&mut entry, extras);
    if is_full {
        let latest = target.modes().iter().filter_map(|mode| {
            let filter = RunFilter { mode: Some((*mode).into()), whole: true, ..RunFilter::default() };
            let row = index.latest(&target.key(), &filter).ok()??;
            Some(json!({"fixture_mode": mode, "status": row.status, "execution_id": row.execution_id}))
        });
        let details = json!({
            "command": target.command(target.default_mode()),
            "category": table.category,
            "fixture_id": table.fixture_id,
            "equipment": table.equipment,
            "verifies": table.verifies,
            "prompt": table.prompt.as_deref().map(|prompt| text::head(prompt, 500)),
            "timeout_seconds": table.timeout_seconds.unwrap_or(registry.file.project.timeout_seconds),
            "latest": latest.collect::<Vec<_>>(),
        });
        add_present(&mut entry, details);
    }
    entry
}

fn add_present(entry: &mut Value, mut extras: Value) {
    extras.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    run_reply::extend(entry, extras);
}

/// The files that the runners' default patterns match.
fn test_files(registry: &Registry, target: Target) -> Vec<String> {
    let (store, mut found) = (registry.store(), std::collections::BTreeSet::new());
    for path in target.paths() {
        let start = registry.root.join(paths::split_node_id(&paths::as_on_disk(&registry.root, path)).0);
        let walk = walkdir::WalkDir::new(start.components().collect::<std::path::PathBuf>()).into_iter().filter_entry(
            |entry| {
                let name = entry.file_name().to_string_lossy();
                let is_foreign =
                    || name.starts_with('.') || name == "node_modules" || entry.path().join("pyvenv.cfg").exists();
                entry.depth() == 0 || !entry.file_type().is_dir() || !is_foreign()
            },
        );
        for entry in walk.take(MAX_FILES_WALKED).flatten().filter(|entry| !entry.file_type().is_dir()) {
            let name = entry.file_name().to_string_lossy();
            if entry.depth() == 0 || (name.starts_with("test") && name.ends_with(".py")) || name.ends_with("_test.py") {
                found.insert(store.relative(entry.path()));
            }
        }
    }
    found.into_iter().collect()
}
