//! A settings file that a person owns: it is written back with its BOM, line ends and permissions.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;

use crate::files::{self, Durability};
use crate::refusal::{AtPath, Code, Refusal, Result};

const MAX_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Saved {
    Created,
    Updated,
    Unchanged,
}

pub struct ConfigFile {
    pub path: PathBuf,
    /// With `\n` and no BOM. Empty for a new file.
    pub text: String,
    permissions: Option<fs::Permissions>,
    has_bom: bool,
    has_crlf: bool,
}

impl ConfigFile {
    pub fn open(path: &Path) -> Result<Self> {
        let mut document =
            Self { path: path.to_owned(), text: String::new(), permissions: None, has_bom: false, has_crlf: false };
        let metadata = match fs::metadata(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(document),
            other => other.at(path)?,
        };
        if metadata.len() > MAX_BYTES {
            return Err(document.unusable(format!("it is larger than {} MB", MAX_BYTES >> 20)));
        }
        let bytes = fs::read(path).at(path)?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            return Err(document.unusable("it is not UTF-8"));
        }
        document.permissions = Some(metadata.permissions());
        document.has_bom = bytes.starts_with("\u{feff}".as_bytes());
        document.has_crlf = text.contains("\r\n");
        document.text = text.replace("\r\n", "\n");
        Ok(document)
    }

    pub fn unusable(&self, cause: impl std::fmt::Display) -> Refusal {
        Code::Conflict.because(format!(
            "Cannot add to {}: {}. Nothing was changed. Fix the file, then run `test-envs init` again.",
            self.path.display(),
            crate::text::head(cause.to_string().trim_end(), 500)
        ))
    }

    pub fn save(&self, text: &str) -> Result<Saved> {
        if text == self.text {
            return Ok(Saved::Unchanged);
        }
        let lines = if self.has_crlf { text.replace('\n', "\r\n") } else { text.to_owned() };
        let content = if self.has_bom { format!("\u{feff}{lines}") } else { lines };
        // Through a symbolic link, not over it.
        let path = dunce::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        files::replace(&path, content.as_bytes(), Durability::Synced).at(&path)?;
        let Some(permissions) = &self.permissions else { return Ok(Saved::Created) };
        fs::set_permissions(&path, permissions.clone()).at(&path)?;
        Ok(Saved::Updated)
    }
}
