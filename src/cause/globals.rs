//! Constants, tables and class attributes are set on import, in no case at all. They are as suspect as the lines
//! that read them.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::outline::{self, Outline};
use super::spectrum::Scores;

/// Just behind the line that reads it.
const SHARE: f64 = 0.95;
/// A failing test's own lines all have the top score, so they say less.
const SHARE_OF_TESTS: f64 = 0.5;
const MOST_LINES: usize = 30;
/// How far a constant is followed to those that it is made of.
const MOST_STEPS: usize = 3;
/// A name that more files set, such as `logger`, is each file's own.
const MOST_FILES_OF_A_NAME: usize = 3;

/// A file, a line counted from 0, and its score.
type ScoredLine<'a> = (&'a str, usize, f64);

/// `sources` has the text of the files in `scores`.
pub fn add_to(scores: &mut Scores, sources: &BTreeMap<String, String>, is_test: impl Fn(&str) -> bool) {
    let python = sources.iter().filter(|(path, _)| path.ends_with(".py"));
    let outlines: BTreeMap<_, _> = python.map(|(path, source)| (&**path, Outline::of(source))).collect();
    let mut readers = Vec::new();
    for (path, outline) in &outlines {
        let share = if is_test(path) { SHARE_OF_TESTS } else { 1.0 };
        for (at, score) in scores[*path].iter().filter_map(|(line, score)| Some((line.checked_sub(1)? as usize, score)))
        {
            readers.extend(outline.signature_above(at).chain([at]).map(|at| (*path, at, score * share)));
        }
    }
    for step in 0..MOST_STEPS {
        // The trace has the functions that a case calls, but not those that build a constant.
        readers = set_for(&readers, &outlines, step > 0);
        readers.retain(|(path, at, score)| {
            let (lines, number) = (scores.entry((*path).into()).or_default(), *at as u32 + 1);
            !lines.contains_key(&number) && lines.insert(number, *score).is_none()
        });
    }
}

/// The lines that set the names which `readers` read.
fn set_for<'a>(
    readers: &[ScoredLine],
    outlines: &BTreeMap<&'a str, Outline>,
    with_functions: bool,
) -> Vec<ScoredLine<'a>> {
    // The best score of each name: in one file, and in any.
    let mut best: HashMap<(Option<&str>, &str), f64> = HashMap::new();
    for (path, at, score) in readers {
        let line = outlines[path].lines.get(*at).copied().unwrap_or_default();
        let names = line.split(|it| !is_in_name(it)).filter(|name| Some(*name) != outline::function_named_by(line));
        for key in names.flat_map(|name| [(Some(*path), name), (None, name)]) {
            best.entry(key).and_modify(|best| *best = best.max(*score)).or_insert(*score);
        }
    }
    let (mut setters, mut files_of) = (Vec::new(), HashMap::<_, HashSet<_>>::new());
    for (path, outline) in outlines {
        for (at, line) in outline.lines.iter().enumerate() {
            let function = outline::function_named_by(line).filter(|_| with_functions && outline::indent(line) == 0);
            if let Some(name) = function.or_else(|| name_set_by(line, outline.runs_on_import(at))) {
                setters.push((*path, at, name));
                files_of.entry(name).or_default().insert(*path);
            }
        }
    }
    let lines = |(path, at, name): (&'a str, usize, &str)| {
        let score = best.get(&((files_of[name].len() > MOST_FILES_OF_A_NAME).then_some(path), name))? * SHARE;
        Some(outlines[path].block(at).take(MOST_LINES).map(move |at| (path, at, score)))
    };
    setters.into_iter().filter_map(lines).flatten().collect()
}

/// The name in `LIMIT = 3`, `TABLE.append(row)` or, outside of any function, `limit = 3`.
fn name_set_by(line: &str, runs_on_import: bool) -> Option<&str> {
    let (name, rest) = line.trim_start().split_at(line.trim_start().find(|letter| !is_in_name(letter))?);
    let is_constant = name.contains(char::is_uppercase) && !name.contains(char::is_lowercase);
    let is_assigned =
        rest.starts_with(" = ") || rest.starts_with(" += ") || rest.starts_with(": ") && rest.contains(" = ");
    let is_changed = rest.starts_with(['[', '.']) && (is_constant || outline::indent(line) == 0);
    (!name.is_empty() && (is_changed || is_assigned && (is_constant || runs_on_import))).then_some(name)
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}
