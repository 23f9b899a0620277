//! `$NAME`, `${NAME}`, `%NAME%` and `~` in the values of `env`. Every form works on every system.

use super::environment::{Variables, canonical};

const MAX_VALUE_BYTES: usize = 1 << 20;
const LIST_SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };

enum Fragment<'a> {
    Text(&'a str),
    Reference { name: &'a str, written: &'a str, is_escaped: bool },
}

/// The variables that `value` refers to.
pub fn names_in(value: &str) -> impl Iterator<Item = String> {
    pieces(value).into_iter().filter_map(|piece| match piece {
        Fragment::Reference { name, is_escaped: false, .. } => Some(canonical(name)),
        _ => None,
    })
}

/// Sets the variables of one `env` table. A value may refer to others of the table, and to its own earlier value.
pub fn apply(table: &Variables, variables: &mut Variables, warnings: &mut Vec<String>) {
    let mut waiting: Variables = table.iter().map(|(name, value)| (canonical(name), value.clone())).collect();
    loop {
        let is_ready = |(name, value): &(&String, &String)| {
            names_in(value).all(|other| other == **name || !waiting.contains_key(&other))
        };
        let next = waiting.iter().find(is_ready).or(waiting.first_key_value()).map(|(name, _)| name.clone());
        let Some((name, value)) = next.and_then(|name| waiting.remove_entry(&name)) else { return };
        let value = expand(&name, &value, variables, warnings);
        variables.insert(name, value);
    }
}

fn expand(key: &str, value: &str, variables: &Variables, warnings: &mut Vec<String>) -> String {
    let (with_home, mut expanded) = (with_home(value), String::new());
    let mut lacks_earlier_value = false;
    if needs_a_shell(value) {
        warnings.push(format!(
            "{key} in `env` has a form that only a shell understands, such as $(…) or ${{NAME:-…}}, so that text stays \
             as it is. Write the value itself, or use $NAME."
        ));
    }
    for piece in pieces(&with_home) {
        match piece {
            Fragment::Text(text) => expanded += text,
            Fragment::Reference { name, written, is_escaped } => match variables.get(&canonical(name)) {
                found if is_escaped => {
                    let is_needed = found.is_some() || is_surely_meant(name, written);
                    expanded += if is_needed { &written[1..] } else { written };
                }
                Some(found) => expanded += found,
                None if canonical(name) == key => lacks_earlier_value = true,
                None => {
                    expanded += written;
                    warnings.extend(is_surely_meant(name, written).then(|| {
                        format!(
                            "{key} in `env` has {written}, but {name} is not set, so the text stays as it is. \
                             Set {name}, or write {}{written} if you mean the text.",
                            &written[..1]
                        )
                    }));
                }
            },
        }
        if expanded.len() > MAX_VALUE_BYTES {
            warnings.push(format!("{key} in `env` would be larger than 1 MB, so it stays as written. Shorten it."));
            return value.to_owned();
        }
    }
    // An empty entry in a list of folders would mean the working directory.
    if lacks_earlier_value { expanded.trim_matches(LIST_SEPARATOR).to_owned() } else { expanded }
}

fn needs_a_shell(value: &str) -> bool {
    let mut starts = value.match_indices('$').map(|(start, _)| start).filter(|start| !value[..*start].ends_with('$'));
    starts.any(|start| {
        let rest = &value[start..];
        let is_enclosed = |opening, closing| rest.starts_with(opening) && rest.contains(closing);
        is_enclosed("$(", ')') || is_enclosed("${", '}') && reference_at(rest).is_none() || rest.starts_with("$env:")
    })
}

/// Passwords, `%H%M` and `%2F` have these signs too.
fn is_surely_meant(name: &str, written: &str) -> bool {
    written.ends_with('}') || name.len() > 2 && !name.contains(|letter: char| letter.is_ascii_lowercase())
}

fn with_home(value: &str) -> String {
    let Some(home) = std::env::home_dir() else { return value.to_owned() };
    let entry = |entry: &str| match entry.strip_prefix('~') {
        Some(rest) if value == "~" || rest.starts_with(['/', '\\']) => format!("{}{rest}", home.display()),
        _ => entry.to_owned(),
    };
    value.split_inclusive(LIST_SEPARATOR).map(entry).collect()
}

fn pieces(mut rest: &str) -> Vec<Fragment<'_>> {
    let mut pieces = Vec::new();
    while let Some(start) = rest.find(['$', '%']) {
        pieces.push(Fragment::Text(&rest[..start]));
        rest = &rest[start..];
        let is_escaped = rest[1..].starts_with(&rest[..1]);
        let skipped = usize::from(is_escaped);
        let reference = reference_at(&rest[skipped..]);
        let (written, after) = rest.split_at(reference.map_or(1, |(_, length)| skipped + length));
        pieces.push(reference.map_or(Fragment::Text(written), |(name, _)| Fragment::Reference {
            name,
            written,
            is_escaped,
        }));
        rest = after;
    }
    pieces.push(Fragment::Text(rest));
    pieces
}

/// The name of the reference that `text` starts with, and the length of the whole reference.
fn reference_at(text: &str) -> Option<(&str, usize)> {
    let (opening, closing) = [("${", "}"), ("$", ""), ("%", "%")].into_iter().find(|(it, _)| text.starts_with(it))?;
    let inner = &text[opening.len()..];
    // The brackets are for %ProgramFiles(x86)%.
    let ends_name =
        |sign: char| !(sign.is_ascii_alphanumeric() || sign == '_' || opening == "%" && "()".contains(sign));
    let (name, after) = inner.split_at(inner.find(ends_name).unwrap_or(inner.len()));
    let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    (is_name && after.starts_with(closing)).then_some((name, opening.len() + name.len() + closing.len()))
}
