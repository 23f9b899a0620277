//! A digest of what the registry says about one target.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Harness, bench};
use crate::files;
use crate::record::Mode;
use crate::registry::{Registry, Target};

/// These describe a target, and change nothing in its runs.
const WORDING: [&str; 4] = ["description", "category", "fixture_id", "prompt"];
const FROM_PROJECT: [&str; 4] = ["python", "env", "pass_env", "harness"];

/// Changes with the target's table, its equipment's, and the project's settings for its commands. Layout, order,
/// comments and descriptions do not count.
pub fn entry_digest(registry: &Registry, target: Target) -> String {
    let written = registry.as_written();
    let table = |kind: &str, name: &str| json!(written.get(kind).and_then(|tables| tables.get(name)));
    let mut own = table(target.test_type.as_str(), target.name);
    if let Value::Object(keys) = &mut own {
        keys.retain(|key, _| !WORDING.contains(&key.as_str()));
    }
    let equipment = bench::equipment_of(registry, target).into_iter();
    let equipment: Value = equipment.map(|(name, _)| (name.clone(), table("equipment", name))).collect();
    let mut all = json!([own, equipment, FROM_PROJECT.map(|key| table("project", key))]);
    all.sort_all_objects();
    hex::encode(&Sha256::digest(all.to_string())[..16])
}

/// `entry_digest`, and the content that the target's bench files have now.
pub fn bench_digest(registry: &Registry, target: Target) -> String {
    let mut digest = Sha256::new_with_prefix(entry_digest(registry, target));
    for path in Harness::of(registry, target, Mode::Hil).bench_files() {
        digest.update(format!("\0{path}\0{}", files::sha256(&registry.root.join(path)).unwrap_or_default()));
    }
    hex::encode(&digest.finalize()[..16])
}
