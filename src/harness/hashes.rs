//! Digests of files, remembered so that a repeat run reads none of them again.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tree_sitter::{Node, Parser};

use super::names;
use crate::files::{self, Durability};

/// A second edit within the file system's step of time would look like none.
const YOUNG: Duration = Duration::from_secs(2);
const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_REMEMBERED: usize = 20_000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileDigest {
    pub content: String,
    /// Of Python without its layout and comments.
    pub meaning: String,
    /// `meaning` without the test functions.
    pub shared: String,
    pub reads_documents: bool,
    pub imports_tests: bool,
}

#[derive(Serialize, Deserialize)]
struct KnownHash {
    stamp: (u64, SystemTime, bool),
    digest: FileDigest,
}

pub struct Hashes {
    file: PathBuf,
    known: BTreeMap<String, KnownHash>,
    has_changed: bool,
}

pub fn short(digest: Sha256) -> String {
    hex::encode(&digest.finalize()[..8])
}

impl Hashes {
    pub fn open(cache_dir: &Path) -> Self {
        let file = cache_dir.join("hashes-1.json");
        let known = files::read_json::<BTreeMap<_, _>>(&file).ok().filter(|known| known.len() < MAX_REMEMBERED);
        Self { file, known: known.unwrap_or_default(), has_changed: false }
    }

    /// Only a harness file is parsed, and a large file of the subject is known by its size and time.
    pub fn of(&mut self, file: &Path, is_harness: bool) -> Option<FileDigest> {
        let metadata = fs::metadata(file).ok()?;
        let (name, stamp) = (file.to_string_lossy(), (metadata.len(), metadata.modified().ok()?, is_harness));
        if let Some(known) = self.known.get(&*name).filter(|known| known.stamp == stamp) {
            return Some(known.digest.clone());
        }
        let digest = match (metadata.len() > MAX_TEXT_BYTES, is_harness) {
            (true, false) => FileDigest::plain(format!("{stamp:?}").as_bytes()),
            (true, true) => FileDigest::plain(files::sha256(file).ok()?.as_bytes()),
            (false, false) => FileDigest::plain(&fs::read(file).ok()?),
            (false, true) => FileDigest::of_harness(&fs::read(file).ok()?, &name),
        };
        if stamp.1.elapsed().is_ok_and(|age| age > YOUNG) {
            self.known.insert(name.into_owned(), KnownHash { stamp, digest: digest.clone() });
            self.has_changed = true;
        }
        Some(digest)
    }

    pub fn save(self) {
        if self.has_changed {
            let _ = files::replace_with(&self.file, Durability::Derived, |file| {
                Ok(serde_json::to_writer(file, &self.known)?)
            });
        }
    }
}

impl FileDigest {
    pub fn plain(bytes: &[u8]) -> Self {
        let content = short(Sha256::new_with_prefix(bytes));
        Self { meaning: content.clone(), shared: content.clone(), content, ..Self::default() }
    }

    fn of_harness(bytes: &[u8], name: &str) -> Self {
        let Ok(text) = str::from_utf8(bytes) else { return Self::plain(bytes) };
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut digest = Self::plain(text.as_bytes());
        // A pyproject.toml names the README for packaging.
        if !name.ends_with("pyproject.toml") {
            let endings = [".md\"", ".md'", ".rst\"", ".rst'", "doctest-glob"];
            digest.reads_documents = endings.iter().any(|ending| text.contains(ending));
        }
        if names::extension(name) == "py" {
            let imports = text
                .lines()
                .map(str::trim_start)
                .filter(|line| line.starts_with("from ") || line.starts_with("import "));
            let is_test = |word: &str| word.starts_with("test_") || word.ends_with("_test");
            digest.imports_tests = imports.flat_map(|line| line.split([' ', '.', ','])).any(is_test);
            if let Some(tokens) = Tokens::of(&text) {
                (digest.meaning, digest.shared) = (short(tokens.all), short(tokens.shared));
            }
        }
        digest
    }
}

/// Digests of Python source that a formatter leaves as they are.
#[derive(Default)]
struct Tokens {
    all: Sha256,
    shared: Sha256,
}

impl Tokens {
    fn of(source: &str) -> Option<Self> {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_python::LANGUAGE.into()).ok()?;
        let (tree, mut tokens) = (parser.parse(source, None)?, Self::default());
        let (mut cursor, mut pending) = (tree.walk(), vec![(tree.root_node(), false)]);
        while let Some((node, in_test)) = pending.pop() {
            let is_docstring = node.kind() == "expression_statement"
                && node.child_count() == 1
                && node.child(0).is_some_and(|child| child.kind() == "string");
            let is_layout = ["comment", "line_continuation", "(", ")", ",", ";", "string_start", "string_end"]
                .contains(&node.kind());
            // The kind of quotes is layout, but `b"OK"` is not `"OK"`.
            let is_bytes = node.kind() == "string_start" && source[node.byte_range()].contains(['b', 'B']);
            if is_docstring || is_layout && !is_bytes {
                continue;
            }
            let in_test = in_test || is_test_function(node, source);
            let is_leaf = node.child_count() == 0 || node.kind() == "string_content";
            let word = if is_leaf && !is_bytes { &source[node.byte_range()] } else { node.kind() };
            if node.kind() != "parenthesized_expression" {
                // The column of `pass` in a block is layout, but the number of statements in the block is not.
                let size = if node.kind() == "block" { statements_in(node) } else { 0 };
                for digest in [Some(&mut tokens.all), (!in_test).then_some(&mut tokens.shared)].into_iter().flatten() {
                    digest.update(word);
                    digest.update([0, size as u8]);
                }
            }
            if !is_leaf {
                let first = pending.len();
                pending.extend(node.children(&mut cursor).map(|child| (child, in_test)));
                pending[first..].reverse();
            }
        }
        Some(tokens)
    }
}

/// Without definitions and docstrings, which a new case or a comment would add.
fn statements_in(block: Node) -> usize {
    let mut cursor = block.walk();
    let is_counted = |child: &Node| {
        !child.kind().ends_with("_definition")
            && child.kind() != "comment"
            && child.child(0).is_none_or(|first| first.kind() != "string")
    };
    block.named_children(&mut cursor).filter(is_counted).count()
}

/// With its decorators, if those only give it parameters.
fn is_test_function(node: Node, source: &str) -> bool {
    if node.kind() == "decorated_definition" {
        let mut cursor = node.walk();
        let mut decorators = node.named_children(&mut cursor).filter(|child| child.kind() == "decorator");
        return decorators.all(|decorator| source[decorator.byte_range()].contains("parametrize("))
            && node.child_by_field_name("definition").is_some_and(|inner| is_test_function(inner, source));
    }
    node.kind() == "function_definition"
        && node.child_by_field_name("name").is_some_and(|name| source[name.byte_range()].starts_with("test"))
}
