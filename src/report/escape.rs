//! Keeps what tests, devices and models wrote as text, whichever Markdown engine reads it.

use std::fmt::Write;

use super::Format;

/// `text` with a visible stand-in for each character that XML forbids or that would reorder the page.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            '\0'..='\x1f' => shown.extend(char::from_u32(0x2400 + u32::from(character))),
            '\x7f'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                shown.extend(character.escape_unicode());
            }
            '\u{feff}' | '\u{fffe}' | '\u{ffff}' => shown.extend(character.escape_unicode()),
            _ => shown.push(character),
        }
    }
    shown
}

/// One line of text that is safe in a paragraph, heading, list item, link or table cell.
pub fn inline(text: &str, format: Format) -> String {
    let line = visible(text).split_whitespace().collect::<Vec<_>>().join(" ");
    // Files that people read as they are get backslashes. Only character references mean the same to every engine.
    let read_as_source = matches!(format, Format::Markdown | Format::Summary);
    let mut escaped = String::with_capacity(line.len());
    for (at, character) in line.char_indices() {
        let (before, after) = (&line[..at], &line[at + character.len_utf8()..]);
        if read_as_source && is_commonmark(before, character, after) {
            escaped.push('\\');
        } else if !read_as_source && is_any_markup(before, character, after) {
            let _ = write!(escaped, "&#{};", u32::from(character));
            continue;
        }
        escaped.push(character);
    }
    escaped
}

/// Lines of text, kept as they are.
pub fn block(text: &str, format: Format) -> String {
    let text = visible(text);
    let text = text.trim_end().trim_start_matches('\n');
    if format == Format::Site {
        // MkDocs plugins run macros and include files even inside a fence, and Zensical checks links there.
        let mut escaped = String::new();
        for character in text.chars() {
            if "&<>{[`~".contains(character) {
                let _ = write!(escaped, "&#{};", u32::from(character));
            } else {
                escaped.push(character);
            }
        }
        return format!("<pre style=\"white-space: pre-wrap\"><code>{escaped}</code></pre>");
    }
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    format!("{fence}\n{text}\n{fence}")
}

fn is_commonmark(before: &str, character: char, after: &str) -> bool {
    let ends_marker = after.is_empty() || after.starts_with(' ');
    match character {
        '\\' | '`' | '*' | '[' | ']' | '<' | '&' | '|' | '~' | '$' | '#' | '{' => true,
        '_' => !is_inside_word(before, after),
        '>' | '=' | ':' => before.is_empty(),
        '-' | '+' => before.is_empty() && !after.starts_with(|next: char| next.is_ascii_alphanumeric()),
        '.' | ')' => ends_marker && !before.is_empty() && before.bytes().all(|byte| byte.is_ascii_digit()),
        '!' => after.is_empty(),
        _ => false,
    }
}

/// Also what Python-Markdown's extensions take for emoji, keys, marks, typography or links.
fn is_any_markup(before: &str, character: char, after: &str) -> bool {
    let is_name = |character: char| character.is_alphanumeric() || "+-_".contains(character);
    match character {
        ',' | ';' | '%' | ')' => is_commonmark(before, character, after),
        '.' if before.get(before.len().saturating_sub(3)..).is_some_and(|end| end.eq_ignore_ascii_case("www")) => true,
        '.' => after.starts_with('.') || is_commonmark(before, character, after),
        '-' | '_' => !is_inside_word(before, after),
        '/' => !before.ends_with(char::is_alphabetic) || before.ends_with('c'),
        ':' => {
            let rest = after.trim_start_matches(is_name);
            before.is_empty() || (rest.len() < after.len() && rest.starts_with(':'))
        }
        _ => character.is_ascii_punctuation(),
    }
}

fn is_inside_word(before: &str, after: &str) -> bool {
    let is_letter = |character: char| character.is_ascii_alphanumeric();
    before.ends_with(is_letter) && after.starts_with(is_letter)
}
