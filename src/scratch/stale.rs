//! Decides what an earlier build may leave for the next tree. Build tools notice an edited source, but often not a
//! removed one, other flags, or a new default for a cached option.

use crate::git::{self, Objects};

const BUILD_FILES: [&str; 9] = [
    "makefile",
    "gnumakefile",
    "cmakelists",
    "cmakepresets",
    "kconfig",
    "sdkconfig",
    "meson",
    "platformio",
    "sconstruct",
];
const BUILD_ENDINGS: [&str; 7] = ["mk", "mak", "cmake", "ld", "conf", "overlay", "s"];

#[derive(PartialEq)]
pub enum Stale {
    Nothing,
    Artifacts,
    AllBuilds,
}

/// `earlier` is the tree that was laid last, if that is known.
pub fn between(objects: &Objects, earlier: Option<&str>, tree: &str) -> Stale {
    let earlier = earlier.filter(|earlier| git::is_hash(earlier));
    let Some(edits) = earlier.and_then(|earlier| objects.differences(earlier, tree).ok()) else {
        return Stale::AllBuilds;
    };
    if edits.iter().any(|edit| misleads_a_build(&edit.path, edit.entry.is_none())) {
        Stale::AllBuilds
    } else if edits.is_empty() {
        Stale::Nothing
    } else {
        Stale::Artifacts
    }
}

fn misleads_a_build(path: &str, is_removed: bool) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let (stem, ending) = (name.split('.').next().unwrap_or_default(), name.rsplit('.').next().unwrap_or_default());
    BUILD_FILES.contains(&stem)
        || BUILD_ENDINGS.contains(&ending)
        || is_removed && git::is_source(&name) && ending != "py"
}
