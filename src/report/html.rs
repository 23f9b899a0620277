//! Markdown to the body of an HTML page, through Pandoc if it is there and comrak if not.

use std::io;
use std::time::Duration;

use crate::process;

const FELL_BACK: &str = "The HTML report was made without it.";
pub const PANDOC_LIMIT: Duration = Duration::from_secs(60);
/// Words of up to this many characters stay whole in a table.
const LONGEST_WORD: usize = 20;
const LONGEST_NUMBER: usize = 12;

pub fn body(source: &str, warnings: &mut Vec<String>) -> String {
    let body = convert(source, warnings);
    let mut parts = body.split("<td");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |body, rest| body + "<td" + &marked_if_long(rest).unwrap_or_else(|| rest.to_owned()))
}

/// Takes what follows `<td`. CSS cannot tell a long word from an ordinary one: it would break both, or neither.
fn marked_if_long(rest: &str) -> Option<String> {
    let (attributes, rest) = rest.split_once('>')?;
    let (cell, rest) = rest.split_once("</td>")?;
    let longest = if attributes.contains("right") { LONGEST_NUMBER } else { LONGEST_WORD };
    let between_tags = cell.split('<').map(|part| part.rsplit('>').next().unwrap_or(part));
    between_tags.flat_map(str::split_whitespace).find(|word| word.chars().count() > longest)?;
    let is_plain = !cell.contains('<');
    let cell = if is_plain { cell.replace('_', "_<wbr>").replace('/', "/<wbr>") } else { cell.to_owned() };
    Some(format!("{attributes} data-long>{cell}</td>{rest}"))
}

fn convert(source: &str, warnings: &mut Vec<String>) -> String {
    let Ok(mut pandoc) = process::tool("pandoc") else { return with_comrak(source) };
    pandoc.args(["--from=commonmark+pipe_tables", "--to=html5", "--wrap=none", "--preserve-tabs", "--eol=lf"]);
    let converted = process::capture(&mut pandoc, source.as_bytes(), PANDOC_LIMIT).and_then(|output| output.success());
    let converted = converted.and_then(|body| match body.is_empty() {
        true => Err(io::Error::other("it wrote nothing")),
        false => Ok(String::from_utf8_lossy(&body).into_owned()),
    });
    converted.unwrap_or_else(|cause| {
        warnings.push(format!("Pandoc failed ({cause}). {FELL_BACK}"));
        with_comrak(source)
    })
}

pub fn with_comrak(source: &str) -> String {
    let mut options = comrak::Options::default();
    options.extension.table = true;
    // Any HTML in the source is a template's own, since values are escaped as they go in.
    options.render.r#unsafe = true;
    comrak::markdown_to_html(source, &options)
}
