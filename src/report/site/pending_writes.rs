//! The files of one publication. All are checked before any is written, and only those that differ are.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::files;
use crate::refusal::{AtPath, Code, Refusal, Result};
use crate::report::assets::AssetContent;
use crate::store::Store;

/// In a page's front matter, before the checksum of the rest of the page.
const SEAL: &str = "generator: test-envs ";

pub struct PendingWrites<'a> {
    store: &'a Store,
    force: bool,
    changes: Vec<(PathBuf, AssetContent)>,
}

impl<'a> PendingWrites<'a> {
    pub fn new(store: &'a Store, force: bool) -> Self {
        Self { store, force, changes: Vec::new() }
    }

    /// A page with the files that it shows, which are ours if the page is.
    pub fn page(&mut self, name: &str, title: &str, body: &str, files: Vec<(String, AssetContent)>) -> Result<()> {
        let path = self.store.docs_dir().join(name);
        let old = read(&path)?.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned());
        let old_seal = old.as_deref().and_then(intact_seal);
        if old.is_some() && old_seal.is_none() {
            self.refuse_to_replace(&path)?;
        }
        for (file, content) in files {
            let file = path.with_file_name(super::files_folder(name)).join(file);
            match read(&file)? {
                Some(old) if old == *content.bytes().at(&file)? => continue,
                Some(_) if old_seal.is_none() => self.refuse_to_replace(&file)?,
                _ => {}
            }
            self.changes.push((file, content));
        }
        let page = sealed(title, body);
        if old_seal != intact_seal(&page) {
            self.changes.push((path, AssetContent::Made(page.into())));
        }
        Ok(())
    }

    pub fn remember(&mut self, name: &Path, content: &impl Serialize) -> Result<()> {
        let path = &self.store.docs_dir().join(name);
        let json = serde_json::to_string_pretty(content).at(path)? + "\n";
        if read(path)?.is_none_or(|old| String::from_utf8_lossy(&old).replace("\r\n", "\n") != json) {
            self.changes.push((path.to_owned(), AssetContent::Made(json.into())));
        }
        Ok(())
    }

    /// Whether an earlier publication wrote this page.
    pub fn is_ours(&self, name: &str) -> bool {
        files::read_text(&self.store.docs_dir().join(name)).is_ok_and(|page| intact_seal(&page).is_some())
    }

    pub fn files_changed(&self) -> usize {
        self.changes.len()
    }

    pub fn write(self) -> Result<()> {
        for (path, content) in &self.changes {
            content.bytes().and_then(|bytes| crate::report::save(path, &bytes)).at(path)?;
        }
        Ok(())
    }

    fn refuse_to_replace(&self, path: &Path) -> Result<()> {
        if self.force {
            return Ok(());
        }
        Err(Code::Conflict.because(format!(
            "{} was written or edited by someone else, so nothing was published. Move it, set another `docs_dir` \
             under [reports], or replace it with `test-envs publish --force`.",
            self.store.relative(path)
        )))
    }
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Refusal::storage(path, cause)),
    }
}

fn sealed(title: &str, body: &str) -> String {
    // Without its column of contents, Material has room for the tables. A template may bring its own front matter.
    let rest = body
        .strip_prefix("---\n")
        .map_or_else(|| format!("title: \"{title}\"\nhide: [toc]\n---\n\n{body}"), str::to_owned);
    format!("---\n{SEAL}{}\n{rest}", checksum(&rest))
}

/// The page's checksum, if test-envs wrote it and nobody has changed it since.
fn intact_seal(page: &str) -> Option<&str> {
    let (seal, rest) = page.strip_prefix("---")?.trim_start().strip_prefix(SEAL)?.split_once('\n')?;
    Some(seal.trim()).filter(|seal| *seal == checksum(rest))
}

/// Blind to what git and editors do to line ends and spaces.
fn checksum(text: &str) -> String {
    hex::encode(&Sha256::digest(text.split_whitespace().collect::<Vec<_>>().join(" "))[..8])
}
