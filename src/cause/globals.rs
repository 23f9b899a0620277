//! Constants and tables are set on import, in no case at all. They are as suspect as the lines that read them.

use std::collections::{BTreeMap, HashMap};

use super::spectrum::Scores;

/// Just behind the line that reads it.
const SHARE: f64 = 0.95;
const MOST_LINES: usize = 30;

/// `sources` has the text of the files in `scores`.
pub fn add_to(scores: &mut Scores, sources: &BTreeMap<String, String>) {
    let mut readers: HashMap<&str, f64> = HashMap::new();
    for (path, source) in sources {
        for (line, score) in (1..).zip(source.lines()).filter_map(|(at, line)| Some((line, *scores[path].get(&at)?))) {
            for name in line.split(|letter| !is_in_name(letter)).filter(|name| !name.is_empty()) {
                readers.entry(name).and_modify(|best| *best = best.max(score)).or_insert(score);
            }
        }
    }
    for (path, source) in sources.iter().filter(|(path, _)| path.ends_with(".py")) {
        let lines: Vec<_> = source.lines().collect();
        for (first, line) in lines.iter().enumerate() {
            let Some(score) = global_set_by(line).and_then(|name| readers.get(name)) else { continue };
            let goes_on = |next: &&&str| indent(next) > indent(line);
            let count = 1 + lines[first + 1..].iter().take(MOST_LINES).take_while(goes_on).count();
            for number in (first as u32 + 1..).take(count) {
                scores.entry(path.clone()).or_default().entry(number).or_insert(score * SHARE);
            }
        }
    }
}

/// The name in `LIMIT = 3`, `TABLE.append(row)` or, outside of any block, `limit = 3`.
fn global_set_by(line: &str) -> Option<&str> {
    let (name, rest) = line.trim_start().split_at(line.trim_start().find(|letter| !is_in_name(letter))?);
    let is_constant = name.contains(char::is_uppercase) && !name.contains(char::is_lowercase);
    let is_set = [" = ", " += ", "[", "."].iter().any(|start| rest.starts_with(start))
        || rest.starts_with(": ") && rest.contains(" = ");
    (is_set && (is_constant || indent(line) == 0)).then_some(name)
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
