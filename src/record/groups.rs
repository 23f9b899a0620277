//! Puts failures with one cause together, so that a lost board reads as one problem.

use indexmap::IndexMap;
use serde::Serialize;

use super::Failure;
use crate::text;

/// Unrelated bugs raise these with the same words.
const PROGRAMMING_ERRORS: [&str; 7] =
    ["AttributeError", "IndexError", "KeyError", "NameError", "TypeError", "ValueError", "ZeroDivisionError"];

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Group {
    /// That of the first case.
    pub message: String,
    /// Null where the cases failed in different places.
    pub location: Option<String>,
    pub case_ids: Vec<String>,
}

#[derive(PartialEq, Eq, Hash)]
enum GroupKey<'a> {
    /// A location and the kind of exception raised there.
    Place(&'a str, &'a str),
    /// Words that mean the same wherever they were raised.
    Words(String),
    /// An assertion or programming error without a location, which only its whole text identifies.
    Text(&'a str),
}

/// Largest first, then in the order of the run.
pub fn of(failures: &[Failure]) -> Vec<Group> {
    let by_place = merge(failures.iter().map(|failure| {
        let cause = match &failure.location {
            Some(location) => GroupKey::Place(location, exception(&failure.message).unwrap_or_default()),
            None => wording(&failure.message).map_or(GroupKey::Text(&failure.message), GroupKey::Words),
        };
        (cause, vec![failure])
    }));
    let by_wording =
        merge(by_place.into_iter().map(|(place, all)| (wording(&all[0].message).map_or(place, GroupKey::Words), all)));
    let mut groups: Vec<_> = by_wording
        .into_values()
        .map(|all| Group {
            message: all[0].message.clone(),
            location: all[0].location.clone().filter(|_| all.iter().all(|one| one.location == all[0].location)),
            case_ids: all.iter().map(|failure| failure.id.clone()).collect(),
        })
        .collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.case_ids.len()));
    groups
}

fn merge<'a>(
    parts: impl Iterator<Item = (GroupKey<'a>, Vec<&'a Failure>)>,
) -> IndexMap<GroupKey<'a>, Vec<&'a Failure>> {
    let mut merged: IndexMap<_, Vec<_>> = IndexMap::new();
    for (cause, failures) in parts {
        merged.entry(cause).or_default().extend(failures);
    }
    merged
}

/// The `OSError` of `OSError: no such device`. Pytest names `AssertionError` only sometimes, so that counts as none.
fn exception(message: &str) -> Option<&str> {
    let name = text::first_line(message).split(": ").next()?;
    let is_name = name.chars().all(|letter| letter.is_alphanumeric() || "._:".contains(letter));
    (is_name && !name.is_empty() && name != "AssertionError").then_some(name)
}

/// The first line without its numbers. Nothing for an assertion or a programming error: `assert 1 == 2` in two
/// places is two problems.
fn wording(message: &str) -> Option<String> {
    let line = text::first_line(message).to_lowercase();
    let is_assertion = ["assert", "expect", "value of", "failed: did not", "measurement", "out of limits"]
        .iter()
        .any(|start| line.starts_with(start) || line.split([' ', '.']).any(|word| word.starts_with("assertion")));
    let is_programming_error = exception(message).is_some_and(|name| PROGRAMMING_ERRORS.contains(&name));
    if is_assertion || is_programming_error || !line.contains(' ') {
        return None;
    }
    let parts = line.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    Some(parts.filter(|part| !part.is_empty() && !is_number(part)).collect::<Vec<_>>().join(" "))
}

/// `12`, `0x1f` and `100ms` are numbers. `3v3` is a name.
fn is_number(word: &str) -> bool {
    let unit = word.trim_start_matches(|letter: char| letter.is_ascii_digit());
    word.starts_with("0x") || unit.len() < word.len() && !unit.contains(|letter: char| letter.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use crate::record::{Failure, FailureHistory};

    fn sizes(failures: &[(&str, Option<&str>)]) -> Vec<usize> {
        let failure = |&(message, location): &(&str, Option<&str>)| Failure {
            id: String::new(),
            message: message.into(),
            location: location.map(Into::into),
            frames: Vec::new(),
            firmware_frames: Vec::new(),
            history: FailureHistory::New,
        };
        super::of(&failures.iter().map(failure).collect::<Vec<_>>()).iter().map(|group| group.case_ids.len()).collect()
    }

    #[test]
    fn one_place_is_one_cause_for_each_kind_of_exception() {
        let place = Some("a.py:3");
        let failures = ["OSError: gone", "KeyError: 'a'", "KeyError: 'b'", "assert 1", "AssertionError: assert 'x'"];
        assert_eq!(sizes(&failures.map(|message| (message, place))), [2, 2, 1]);
    }

    #[test]
    fn one_message_is_one_cause_wherever_it_is_raised() {
        let first = ("TimeoutError: no reply from 0x1f after 1.02 s", Some("a.py:3"));
        assert_eq!(sizes(&[first, ("TimeoutError: no reply from 0x20 after 3.5 s", None)]), [2]);
        assert_eq!(sizes(&[("OSError: COM3 is gone", Some("a.py:3")), ("OSError: COM4 is gone", None)]), [1, 1]);
        assert_eq!(sizes(&[("OSError: 3V3 is low", Some("a.py:3")), ("OSError: 5V0 is low", None)]), [1, 1]);
    }

    #[test]
    fn equal_programming_errors_in_two_places_are_two_causes() {
        for message in ["IndexError: list index out of range", "ZeroDivisionError: division by zero"] {
            assert_eq!(sizes(&["a.py:3", "a.py:9", "a.py:9"].map(|place| (message, Some(place)))), [2, 1], "{message}");
        }
    }

    #[test]
    fn equal_assertions_in_two_places_are_two_causes() {
        for message in ["assert 1 == 2", "Expected equality of these values:", "Failed: DID NOT RAISE", "KeyError"] {
            assert_eq!(sizes(&[(message, Some("a.py:3")), (message, Some("a.py:9"))]), [1, 1], "{message}");
        }
    }
}
