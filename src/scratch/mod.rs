//! A second checkout of the project, outside it, in which a run tests other code than the working tree has.

mod area;
mod checkout;
mod inputs;
mod links;
mod moves;
mod stale;

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::area::Area;
pub use self::checkout::{Checkout, Laid, was_left_by};
pub use self::moves::Moves;
use crate::git::{Objects, Repository};
use crate::record::{Artifact, Git};
use crate::refusal::{Code, Refusal, Result};
use crate::store::Store;

/// The code to be judged.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    /// A tree or a commit, of the whole repository.
    pub tree: String,
    /// The commit that the run's result names.
    pub commit: Option<String>,
}

impl Subject {
    pub fn of_commit(hash: &str) -> Self {
        Self { tree: hash.into(), commit: Some(hash.into()) }
    }
}

/// What a run lays into the scratch checkout before it starts.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    pub tree: String,
    /// What the result says of the code.
    pub git: Git,
    /// Files of the project that stay as this machine has them, whatever the tree says.
    pub own_files: Vec<String>,
    /// If `prepare` builds one of these sets, no test runs.
    pub known_artifacts: Vec<Vec<Artifact>>,
    /// The patterns of all targets. Those of other code are removed, whichever target runs.
    pub all_artifacts: Vec<String>,
    pub warnings: Vec<String>,
}

/// A project's scratch space. Nothing in it is removed while this lives.
pub struct Scratch {
    area: Area,
    pub objects: Objects,
}

impl Scratch {
    /// First clears away what has grown too large or too old. `generated` are globs of the files that runs write.
    pub fn open(store: &Store, generated: &[String]) -> Result<Self> {
        Self::open_in(&area::base(), store, generated)
    }

    /// `base` holds the scratch space of all projects.
    pub fn open_in(base: &Path, store: &Store, generated: &[String]) -> Result<Self> {
        area::tidy(base, &store.root);
        Self::enter(base, store, generated)
    }

    /// For a run, whose tree is already there.
    pub fn reopen(store: &Store, generated: &[String]) -> Result<Self> {
        Self::enter(&area::base(), store, generated)
    }

    fn enter(base: &Path, store: &Store, generated: &[String]) -> Result<Self> {
        let repository = Repository::of(store, generated).ok_or_else(|| {
            Code::Unavailable.because(format!(
                "{} is not in a git repository, so no other version of its code can be run. Run `git init` there, and \
                 commit the code.",
                store.root.display()
            ))
        })?;
        let area = Area::enter(base, &store.root)?;
        let objects = Objects::open(area.objects_dir(), repository).map_err(failed)?;
        Ok(Self { area, objects })
    }
}

pub fn failed(cause: io::Error) -> Refusal {
    Code::Unavailable.because(format!(
        "The code could not be put into a scratch checkout: {cause}. Check that git works in the project, and that the \
         disk of {} has room.",
        area::base().display()
    ))
}
