//! The grants of one project: a file in the state folder, which no edit of the project can reach.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Terms;
use crate::files::{Durability, Lock};
use crate::host;
use crate::refusal::{AtPath, Code, Result};
use crate::state_folder::{self, FileKind};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub test_id: String,
    /// Of the registry entry and the bench files that the person allowed.
    pub digest: String,
    pub terms: Terms,
}

/// At most one for each TEST ID.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Grants {
    grants: Vec<Grant>,
}

impl Grants {
    pub fn read(registry_path: &Path) -> Result<Self> {
        let path = FileKind::Grants.path(&state_folder::name_of_project(registry_path));
        match state_folder::read_json(&path) {
            Err(cause) if state_folder::is_absent(&cause) => Ok(Self::default()),
            Err(cause) if matches!(cause.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof) => {
                let path = path.display();
                Err(Code::StorageError.because(format!("{path} is damaged: `test-envs allow --revoke` removes it.")))
            }
            grants => grants.at(&path),
        }
    }

    /// Stores what `edit` makes of them, unless it fails. No other process changes them meanwhile.
    pub fn change<T, E>(registry_path: &Path, edit: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<Result<T, E>> {
        let (_only_writer, name) = lock(registry_path)?;
        let before = Self::read(registry_path)?;
        let mut grants = before.clone();
        let edited = edit(&mut grants);
        if edited.is_ok() && grants != before {
            let content = serde_json::to_vec_pretty(&grants).unwrap_or_default();
            FileKind::Grants.write(&name, &content, Durability::Synced)?;
        }
        Ok(edited)
    }

    /// Also when they cannot be read.
    pub fn revoke_all(registry_path: &Path) -> Result<()> {
        let (_only_writer, name) = lock(registry_path)?;
        // A removed file could be back after a power cut.
        FileKind::Grants.write(&name, &serde_json::to_vec(&Self::default()).unwrap_or_default(), Durability::Synced)
    }

    pub fn all(&self) -> &[Grant] {
        &self.grants
    }

    pub fn of(&self, test_id: &str) -> Option<&Grant> {
        self.grants.iter().find(|grant| grant.test_id.eq_ignore_ascii_case(test_id))
    }

    pub fn of_mut(&mut self, test_id: &str) -> Option<&mut Grant> {
        self.grants.iter_mut().find(|grant| grant.test_id.eq_ignore_ascii_case(test_id))
    }

    /// It takes the place of the TEST ID's earlier grant.
    pub fn add(&mut self, grant: Grant) {
        self.revoke(&grant.test_id);
        self.grants.push(grant);
    }

    pub fn revoke(&mut self, test_id: &str) {
        self.grants.retain(|grant| !grant.test_id.eq_ignore_ascii_case(test_id));
    }
}

/// With the name of the project's files.
fn lock(registry_path: &Path) -> Result<(Lock, String)> {
    state_folder::prepare().at(&host::state_dir())?;
    let name = state_folder::name_of_project(registry_path);
    let path = FileKind::GrantsLock.path(&name);
    Ok((state_folder::open(&path).and_then(Lock::wait_on).at(&path)?, name))
}
