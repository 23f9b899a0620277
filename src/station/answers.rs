//! What a station says when a caller asks it directly.

use std::path::Path;

use serde_json::{Value, json};

use super::incoming;
use crate::lab::messages::{Query, StationStatus};
use crate::launch::{self, log};
use crate::mcp::budget;
use crate::mcp::paging::Paged;
use crate::refusal::Result;
use crate::registry::Registry;
use crate::run::live::{self, Follower};
use crate::store::Store;
use crate::{equipment, run};

pub fn look_up(store: &Store, registry_path: &Path, question: Query) -> Result<Value> {
    match question {
        Query::Status {} => Ok(json!(StationStatus {
            is_free: run::is_free(store),
            running: live::ids(store),
            equipment: equipment::states(Registry::load(registry_path).ok().as_ref()),
        })),
        Query::Code { commits } => Ok(json!(incoming::holdings(&Registry::load(registry_path)?, &commits)?)),
        // Null once the run has ended, while its result is on the way.
        Query::Progress { id } => {
            Ok(json!(Follower::open(store, &id).map(|run| launch::running_reply(store, &run.fold).page())))
        }
        Query::Log { id, search, cursor } => {
            Ok(json!(log::page_here(store, &id, search.as_deref(), cursor.as_deref(), budget::LIMIT)?))
        }
        Query::Answer { id, given } => Ok(json!(run::questions::answer(store, &id, &given)?)),
        Query::Cancel { id } => live::cancel(store, &id).map(|()| Value::Null),
    }
}
