//! The latest requests that were made from this checkout. Its store has everybody's runs.

use std::path::PathBuf;

use super::link::json;
use crate::files::{self, Durability};
use crate::record::ExecutionId;
use crate::store::Store;

/// More than one, since a request may never become a run.
const REMEMBERED: usize = 10;

fn path(store: &Store) -> PathBuf {
    store.live_dir().join("asked.json")
}

/// Newest first.
pub fn latest(store: &Store) -> Vec<ExecutionId> {
    files::read_json(&path(store)).unwrap_or_default()
}

pub fn remember(store: &Store, id: &ExecutionId) {
    let ids: Vec<_> = [id.clone()].into_iter().chain(latest(store)).take(REMEMBERED).collect();
    let _ = files::create_ignored_folder(&store.live_dir())
        .and_then(|()| files::replace(&path(store), &json(&ids), Durability::Derived));
}

/// A run that starts here is later than all of them, whatever the clock said then or says now.
pub fn forget(store: &Store) {
    let _ = std::fs::remove_file(path(store));
}
