//! Values that must not appear in anything stored or returned.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;

use super::environment;
use crate::registry::Registry;

pub const MASK: &str = "***";
const SHORTEST: usize = 8;

#[derive(Debug, Clone)]
pub struct Secrets {
    /// Each value as it is, and as JSON and Python's `repr` would write it.
    spellings: Vec<String>,
    finder: AhoCorasick,
}

impl Secrets {
    pub fn new(values: &[String]) -> Self {
        let spellings = values.iter().flat_map(|value| {
            let json = Value::from(value.as_str()).to_string();
            let repr = value.replace('\\', r"\\").replace('\n', r"\n");
            [value.clone(), json[1..json.len() - 1].to_owned(), repr.replace('\'', r"\'"), repr]
        });
        let spellings: Vec<_> = spellings.collect::<BTreeSet<_>>().into_iter().collect();
        Self { finder: finder(&spellings), spellings }
    }

    /// Every secret that some run of this project could be given.
    pub fn of_registry(registry: &Registry) -> Self {
        let values = registry.declared_variables().flat_map(|(variables, _)| values_in(&variables));
        let passed = environment::passed(&environment::wanted_by(registry));
        Self::new(&Vec::from_iter(values.chain(values_in(&passed)).collect::<BTreeSet<_>>()))
    }

    /// A diff marks the start of each line, so there a secret of several lines is found only line by line.
    pub fn line_by_line(values: &[String]) -> Self {
        let lines = values.iter().flat_map(|value| value.lines()).filter(|line| line.len() >= SHORTEST);
        Self::new(&lines.map(str::to_owned).chain(values.iter().cloned()).collect::<Vec<_>>())
    }

    pub fn of_registry_by_line(registry: &Registry) -> Self {
        Self::line_by_line(&Self::of_registry(registry).spellings)
    }

    pub fn add(&mut self, values: &[String]) {
        self.spellings.extend(Self::new(values).spellings);
        self.finder = finder(&self.spellings);
    }

    pub fn spellings(&self) -> &[String] {
        &self.spellings
    }

    pub fn occur_in(&self, bytes: &[u8]) -> bool {
        !self.spellings.is_empty() && self.finder.is_match(bytes)
    }

    pub fn mask(&self, text: &str) -> String {
        self.finder.replace_all(text, &vec![MASK; self.spellings.len()])
    }

    /// Masks strings only, so that the JSON keeps its shape.
    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_json(field)),
            _ => {}
        }
    }
}

pub fn finder(patterns: &[String]) -> AhoCorasick {
    let mut builder = AhoCorasick::builder();
    builder.match_kind(MatchKind::LeftmostLongest).build(patterns).expect("an environment is far below the size limit")
}

pub fn values_in<'a>(variables: impl IntoIterator<Item = (&'a String, &'a String)>) -> Vec<String> {
    let secret = variables.into_iter().filter(|(name, value)| is_secret(name) && value.chars().count() >= SHORTEST);
    secret.map(|(_, value)| value.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn is_secret(name: &str) -> bool {
    name.to_uppercase().split(|letter: char| !letter.is_ascii_alphabetic()).any(|word| {
        let word = word.strip_suffix('S').unwrap_or(word);
        word == "KEY" || ["TOKEN", "SECRET", "PASSWORD", "APIKEY"].iter().any(|ending| word.ends_with(ending))
    })
}
