//! The equipment that a HIL run needs.

use serde::{Deserialize, Serialize};

use crate::registry::format::Argv;
use crate::registry::{Registry, Target};

/// Stands for all equipment on the machine. No registry can use this name.
pub const WHOLE_BENCH: &str = "@bench";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Instrument {
    pub name: String,
    pub check: Option<Argv>,
    pub safe_state: Option<Argv>,
    pub timeout_seconds: u64,
}

impl Instrument {
    /// What `target` names, in its order. One that names nothing may touch anything, so it gets everything.
    pub fn for_run(registry: &Registry, target: Target) -> Vec<Self> {
        let mut all = indexmap::IndexMap::new();
        let names = if target.table.equipment.is_empty() {
            let bench = Self { name: WHOLE_BENCH.into(), check: None, safe_state: None, timeout_seconds: 1 };
            all.insert(bench.name.clone(), bench);
            registry.file.equipment.keys().collect()
        } else {
            target.table.equipment.iter().collect::<Vec<_>>()
        };
        all.extend(names.into_iter().filter_map(|name| Self::named(registry, name)).map(|one| (one.name.clone(), one)));
        all.into_values().collect()
    }

    pub fn named(registry: &Registry, name: &str) -> Option<Self> {
        let (name, table) = registry.file.equipment.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        let (check, safe_state) = (table.check.clone(), table.safe_state.clone());
        Some(Self { name: name.clone(), check, safe_state, timeout_seconds: table.timeout_seconds })
    }

    pub fn is_whole_bench(&self) -> bool {
        self.name == WHOLE_BENCH
    }
}
