//! Small helpers for text that people and agents read.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

/// At most `limit` bytes from the start of `text`, with `…` where it was cut.
pub fn head(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))])
}

/// At most `limit` bytes from the end of `text`, with `…` where it was cut.
pub fn tail(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("…{}", &text[text.ceil_char_boundary(text.len() - limit + '…'.len_utf8())..])
}

pub fn first_line(text: &str) -> &str {
    text.trim_start().lines().next().unwrap_or_default()
}

/// What a program printed, without terminal escapes.
pub fn printable(bytes: &[u8]) -> String {
    // The escape stripper would drop tabs, which separate columns in many logs.
    let columns = String::from_utf8_lossy(bytes).split('\t').map(strip_ansi_escapes::strip_str).collect::<Vec<_>>();
    columns.join("\t")
}

/// ` Did you mean …?` for the candidate nearest to `wrong`, or nothing if none is near.
pub fn did_you_mean<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = head(wrong, 200).to_lowercase();
    // Jaro-Winkler does not see two swapped letters in a name as short as `psu`.
    let likeness = |name: &str| strsim::jaro_winkler(&wrong, name).max(one_slip(&wrong, name));
    let scored = candidates.into_iter().map(|name| (likeness(&name.to_lowercase()), name));
    match scored.reduce(|best, next| if next.0 > best.0 { next } else { best }) {
        Some((score, name)) if score > 0.7 => format!(" Did you mean `{name}`?"),
        _ => String::new(),
    }
}

fn one_slip(wrong: &str, name: &str) -> f64 {
    if wrong.len() == 3 && strsim::osa_distance(wrong, name) == 1 { 0.75 } else { 0.0 }
}

/// Ends one of serde's "unknown field `x`, expected one of `a`, `b`" messages with the nearest name.
pub fn with_nearest_name(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let hint = match quoted.next() {
        Some(wrong) if message.starts_with("unknown ") => did_you_mean(wrong, quoted),
        _ => String::new(),
    };
    match message.split_once(", expected ") {
        Some((cause, _)) if !hint.is_empty() => format!("{cause}.{hint}"),
        _ => format!("{}.", message.trim_end().trim_end_matches('.')),
    }
}

/// A unit variant, a text or a number as JSON has it, without quotes. Null is empty.
pub fn word(value: impl Serialize) -> String {
    match serde_json::to_value(value).unwrap_or_default() {
        Value::Null => String::new(),
        Value::String(word) => word,
        other => other.to_string(),
    }
}

pub fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |bytes| bytes.len())
}

/// As many of `items` as fit in `room` bytes of JSON, and always the first, so that paging makes headway.
pub fn fitting<T: Serialize>(items: impl IntoIterator<Item = T>, room: usize) -> Vec<T> {
    let mut used = 0;
    let fits = |(position, item): &(usize, T)| {
        used += json_size(item) + 1;
        used <= room || *position == 0
    };
    items.into_iter().enumerate().take_while(fits).map(|(_, item)| item).collect()
}

/// Tells apart the uses of one name.
#[derive(Default)]
pub struct Repeats(HashMap<String, u32>);

impl Repeats {
    /// Nothing for the first use, then `name #2`, `name #3` and so on.
    pub fn numbered(&mut self, name: &str) -> Option<String> {
        let count = self.0.entry(name.to_owned()).or_default();
        *count += 1;
        (*count > 1).then(|| format!("{name} #{count}"))
    }
}
