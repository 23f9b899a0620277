//! What git knows of the project. Nothing here changes the user's index, branches or files.

mod ancestry;
mod branch;
mod command;
mod diff;
mod edit;
mod for_run;
mod index;
mod objects;
mod packs;
mod same_code;
mod second_tree;
mod snapshot;
mod whole_tree;
mod work_tree;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use glob::{MatchOptions, Pattern};

pub use self::ancestry::Commit;
pub use self::diff::{Change, ChangeKind, Comparison};
pub use self::edit::{Edit, TreeEntry};
pub use self::for_run::RunSnapshot;
pub use self::objects::{Objects, TreeListing, is_hash};
pub use self::same_code::{CodeState, code_change};
pub use self::second_tree::SecondTree;
pub use self::snapshot::Snapshot;
use crate::record::{ExecutionId, Git};
use crate::registry::paths;
use crate::store::Store;

/// What a store writes, for one whose folder is the project root itself.
const STORE_AREAS: [&str; 7] = ["campaigns", "results", "markdown", "pandocs", "attachments", "coverage", "notes"];
const SECRET_NAMES: [&str; 22] = [
    ".env",
    ".env.*",
    "*.env",
    ".envrc",
    ".netrc",
    "_netrc",
    ".npmrc",
    ".pypirc",
    "*.pem",
    "*.key",
    "*.p12",
    "*.pfx",
    "*.jks",
    "*.keystore",
    "*.creds",
    "id_rsa*",
    "id_ecdsa*",
    "id_ed25519*",
    "*credentials*",
    "*secret*",
    "*password*",
    "*token*",
];
/// `tokenizer.py` is code, whatever its name suggests.
const SOURCE_EXTENSIONS: &str =
    "py pyi pyx c h cc cpp cxx hh hpp hxx ino rs go js jsx mjs cjs ts tsx java kt cs v sv vhd";
/// Source files with such a name hold the secrets themselves, as `arduino_secrets.h` does.
const SECRET_STEMS: [&str; 5] = ["secret", "secrets", "secret_key", "secret_keys", "credentials"];
const BACKUP_ENDINGS: [&str; 5] = ["~", ".bak", ".old", ".orig", ".save"];
const ANY_CASE: MatchOptions =
    MatchOptions { case_sensitive: false, require_literal_separator: true, require_literal_leading_dot: false };

/// The state of the code, found without running any of the project's programs. `generated` are globs of files that runs write, which are not code.
pub fn snapshot(store: &Store, generated: &[String]) -> Git {
    Repository::of(store, generated).and_then(|repository| repository.snapshot().ok()).unwrap_or_default().git
}

/// Paths are relative to the top of the work tree, unless a name says otherwise.
#[derive(Clone)]
pub struct Repository {
    top: PathBuf,
    /// The project root: empty, or ending in `/`.
    prefix: String,
    own_folders: Vec<String>,
    generated: Vec<Pattern>,
}

impl Repository {
    /// Starts no process.
    pub fn of(store: &Store, generated: &[String]) -> Option<Self> {
        let top = store.root.ancestors().find(|folder| folder.join(".git").exists())?;
        let below = store.root.strip_prefix(top).ok()?;
        let prefix: String = below.iter().map(|part| format!("{}/", part.display())).collect();
        let from_top = |path: &Path| paths::inside(top, &path.to_string_lossy());
        let mut own_folders: Vec<_> = [store.dir(), store.docs_dir()].iter().filter_map(|dir| from_top(dir)).collect();
        let count = own_folders.len();
        own_folders.retain(|folder| folder != "." && !prefix.starts_with(&format!("{folder}/")));
        if own_folders.len() < count {
            own_folders.extend(STORE_AREAS.iter().filter_map(|area| from_top(&store.dir().join(area))));
        }
        let generated = generated.iter().filter_map(|glob| paths::inside(&store.root, glob));
        let generated = generated.filter_map(|glob| Pattern::new(&(Pattern::escape(&prefix) + &glob)).ok()).collect();
        Some(Self { top: top.to_owned(), prefix, own_folders, generated })
    }

    /// The repository in the folder `path`, if there is one.
    fn inner(&self, path: &str) -> Option<Self> {
        Self::at(self.top.join(path))
    }

    fn at(top: PathBuf) -> Option<Self> {
        top.join(".git").exists().then(|| Self {
            top,
            prefix: String::new(),
            own_folders: Vec::new(),
            generated: Vec::new(),
        })
    }

    fn is_generated(&self, path: &str) -> bool {
        self.own_folders.iter().any(|folder| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')))
            || path.as_bytes().split(|byte| *byte == b'/').any(|part| match part {
                b"__pycache__" | b".pytest_cache" | b".hypothesis" => true,
                b"pytest" | b"unittest" => is_stored_run(path),
                _ => false,
            })
            || self.is_output(path)
    }

    /// Whether a target's `collect` or `junit` matches it.
    fn is_output(&self, path: &str) -> bool {
        self.generated.iter().any(|glob| glob.matches_with(path, ANY_CASE))
    }

    /// The end of a command line that spares git a walk through every stored result.
    fn without_own_folders(&self) -> impl Iterator<Item = String> {
        let excluded = self.own_folders.iter().map(|folder| format!(":(exclude,literal){folder}"));
        ["--".to_owned(), ".".to_owned()].into_iter().chain(excluded)
    }
}

pub fn is_source(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| SOURCE_EXTENSIONS.split(' ').any(|known| known == extension))
}

/// `AREA/TYPE/NAME/ID...`, as another project in the same repository stores its runs.
fn is_stored_run(path: &str) -> bool {
    let below = ["/pytest/", "/unittest/"].iter().find_map(|test_type| path.split_once(test_type));
    let name = below.and_then(|(_, rest)| rest.split('/').nth(1));
    name.and_then(|name| ExecutionId::try_from(name.to_owned()).ok()?.time()).is_some()
}

/// Whether a file's name says that it holds keys or passwords, so that its content is never shown.
pub fn looks_secret(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
    let name = BACKUP_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let is_code = is_source(name) && !SECRET_STEMS.iter().any(|word| stem.ends_with(word));
    static GLOBS: LazyLock<Vec<Pattern>> = LazyLock::new(|| SECRET_NAMES.into_iter().flat_map(Pattern::new).collect());
    !is_code && GLOBS.iter().any(|glob| glob.matches_with(name, ANY_CASE))
}

#[cfg(test)]
mod tests {
    use super::looks_secret;

    #[test]
    fn secret_files_are_told_from_code_by_name() {
        for path in [".env", "lab/.env.local", "keys/Signing.PEM", "api_token.txt", "src/arduino_secrets.h"] {
            assert!(looks_secret(path), "{path}");
        }
        for path in ["Secrets.h", "WiFiCredentials.h", "secret_key.py", ".env~", "server.key.bak"] {
            assert!(looks_secret(path), "{path}");
        }
        for path in
            ["src/tokenizer.py", "tokenizer.cxx", "tests/test_password.py", "environment.yml", "secret/readme.md"]
        {
            assert!(!looks_secret(path), "{path}");
        }
    }
}
