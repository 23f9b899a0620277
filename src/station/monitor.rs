//! The thread of a station that looks after the machine, broker or no broker: it recovers dead runs and unsafe
//! equipment, and notices changes in what the station offers.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use super::say;
use crate::gate::Openings;
use crate::git::Repository;
use crate::lab::messages::{Announcement, Offer};
use crate::registry::Registry;
use crate::run::live;
use crate::store::Store;
use crate::{equipment, host};

const ROUND_EVERY: Duration = Duration::from_secs(3);
/// A `safe_state` that fails is not tried again at every round.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);

/// What is sure to fit in one message.
const MAX_OFFERS: usize = 4000;

/// Runs until `announce` returns false.
pub fn start(
    name: String,
    registry_path: PathBuf,
    store: Store,
    announce: impl Fn(Announcement) -> bool + Send + 'static,
) {
    thread::spawn(move || {
        let mut not_before = Instant::now();
        loop {
            if Instant::now() >= not_before {
                // Runs first: that ends what is left of a dead one, which may still drive the board.
                let mut problems = live::recover(&store);
                problems.extend(equipment::recover().unwrap_or_else(|refusal| vec![refusal.message]));
                if !problems.is_empty() {
                    say(problems.join(" "));
                    not_before = Instant::now() + REST_AFTER_FAILURE;
                }
            }
            if !announce(announcement(&name, &registry_path, &store)) {
                return;
            }
            thread::sleep(ROUND_EVERY);
        }
    });
}

pub fn announcement(name: &str, registry_path: &Path, store: &Store) -> Announcement {
    let registry = Registry::load(registry_path);
    let openings = Openings::of(registry.as_ref().map_or(registry_path, |registry| &registry.path));
    let offers = registry.iter().flat_map(Registry::targets).map(|target| Offer {
        name: target.name.to_owned(),
        test_type: target.test_type,
        modes: target.modes().to_vec(),
        default_mode: target.default_mode(),
        grant: registry.as_ref().ok().and_then(|registry| openings.terms(registry, target).cloned()),
        params: target.table.params.iter().map(|(name, table)| (name.clone(), serde_json::json!(table))).collect(),
    });
    Announcement {
        name: name.to_owned(),
        os: host::os(),
        version: env!("CARGO_PKG_VERSION").into(),
        commit: head(store),
        pytest_hil_allow: openings.is_open_for_any(registry.as_ref().ok()),
        hil_needs_grant: openings.needs_grants(),
        accepts_code: Some(host::accepts_code()),
        targets: offers.take(MAX_OFFERS).collect(),
        equipment: equipment::states(registry.as_ref().ok()),
        problem: registry.err().map(|refusal| refusal.message),
    }
}

/// The commit that is checked out.
fn head(store: &Store) -> Option<String> {
    Repository::of(store, &[])?.commit("HEAD")
}
