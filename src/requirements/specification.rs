//! Reads the list of requirements, from a CSV file as Excel, DOORS or Jama saves it, or from Markdown tables.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::key_of;
use crate::refusal::{Code, Result};
use crate::registry::paths;
use crate::text;

const MAX_BYTES: u64 = 16 << 20;
const MAX_REQUIREMENTS: usize = 20_000;
const MAX_ID_BYTES: usize = 100;
const MAX_TITLE_BYTES: usize = 500;
const MAX_WARNINGS: usize = 10;
/// How many rows of a title may stand above the header.
const MAX_TITLE_ROWS: usize = 50;
/// Headings with only their letters, the most telling first.
const ID_COLUMNS: [&str; 10] = [
    "id",
    "requirementid",
    "reqid",
    "identifier",
    "objectidentifier",
    "objectid",
    "itemid",
    "documentkey",
    "key",
    "globalid",
];
/// The first ones mark a table of requirements by themselves. `Key` could also head a glossary.
const SURE_ID_COLUMNS: usize = 3;
const TITLE_COLUMNS: [&str; 10] = [
    "title",
    "name",
    "summary",
    "text",
    "objecttext",
    "primarytext",
    "requirementtext",
    "requirementtitle",
    "requirement",
    "description",
];
/// DOORS gives the heading of a chapter an id and a row too.
const CHAPTER_COLUMNS: [&str; 1] = ["objectheading"];
/// So does Jama, for what only holds other items.
const CONTAINERS: [&str; 3] = ["set", "folder", "component"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Specification {
    pub path: String,
    pub sha256: String,
    pub requirements: Vec<Requirement>,
    #[serde(skip)]
    pub(super) warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    pub id: String,
    pub title: String,
}

struct Row {
    /// The byte at which it starts.
    offset: usize,
    cells: Vec<String>,
}

struct Columns {
    id: usize,
    titles: Vec<usize>,
    chapter: Option<usize>,
    kind: Option<usize>,
}

/// The byte that an error is at, and its message.
type SpecificationFault = (usize, String);

impl Specification {
    pub fn read(root: &Path, written: &str) -> Result<Self> {
        let path = paths::as_on_disk(root, &paths::with_slashes(written));
        let (file, unusable) =
            (root.join(&path), |cause: String| Code::InvalidRegistry.because(format!("{path}: {cause}")));
        let unreadable = |cause| unusable(format!("{cause}. Correct the plan's `specification`."));
        if !fs::metadata(&file).map(|found| found.is_file() && found.len() <= MAX_BYTES).map_err(unreadable)? {
            return Err(unusable(format!("a specification is a file of at most {} MB.", MAX_BYTES >> 20)));
        }
        Self::parse(&path, &fs::read(file).map_err(unreadable)?)
    }

    pub fn parse(path: &str, bytes: &[u8]) -> Result<Self> {
        // Excel's plain "CSV" is in the code page of Windows.
        let source = match encoding_rs::UTF_8.decode(bytes) {
            (source, _, false) => source,
            _ => encoding_rs::WINDOWS_1252.decode(bytes).0,
        };
        let line = |offset: usize| source.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        let at = |(offset, message): SpecificationFault| {
            Code::InvalidRegistry.because(format!("{path}:{}: {message}", line(offset)))
        };
        let is_markdown = [".md", ".markdown"].iter().any(|ending| path.to_lowercase().ends_with(ending));
        let tables = if is_markdown {
            markdown_tables(&source).map_err(at)?
        } else {
            Vec::from_iter(csv_table(&source).map_err(at)?)
        };

        let mut read = Self { path: path.into(), sha256: hex::encode(Sha256::digest(bytes)), ..Self::default() };
        let mut seen = HashMap::new();
        for (columns, row) in tables.iter().flat_map(|(columns, rows)| rows.iter().map(move |row| (columns, row))) {
            let cell = |column: &usize| row.cells.get(*column).map(|cell| cell.trim()).filter(|cell| !cell.is_empty());
            let (title, chapter) = (columns.titles.iter().find_map(cell), columns.chapter.as_ref().and_then(cell));
            let kind = columns.kind.as_ref().and_then(cell).map(str::to_lowercase);
            if title.is_none() && chapter.is_some() || kind.is_some_and(|kind| CONTAINERS.contains(&kind.as_str())) {
                continue;
            }
            let Some(id) = cell(&columns.id) else {
                if title.is_some() && read.warnings.len() < MAX_WARNINGS {
                    read.warnings
                        .push(at((row.offset, "this row has no id, so it is not a requirement.".into())).message);
                }
                continue;
            };
            let problem = match seen.insert(key_of(id), row.offset) {
                _ if id.len() > MAX_ID_BYTES => {
                    format!("an id may have {MAX_ID_BYTES} bytes. Is this the id's column?")
                }
                _ if seen.len() > MAX_REQUIREMENTS => {
                    format!("a specification may have {MAX_REQUIREMENTS} requirements.")
                }
                Some(first) => format!("the id {id} is on line {} too. Give each requirement its own id.", line(first)),
                None => {
                    let title = text::head(title.unwrap_or_default(), MAX_TITLE_BYTES);
                    read.requirements.push(Requirement { id: id.into(), title });
                    continue;
                }
            };
            return Err(at((row.offset, problem)));
        }
        if read.requirements.is_empty() {
            let message = "it lists no requirement. It needs a header with the columns `id`, and `title` or `text`, and \
                           a row for each requirement. Save a spreadsheet as CSV.";
            return Err(at((0, message.into())));
        }
        let warn = |(offset, id)| {
            at((offset, format!("{id} is in no table with an `ID` column, so it is not a requirement.")))
        };
        let passed_over = if is_markdown { read.passed_over(&source) } else { Vec::new() };
        read.warnings.extend(passed_over.into_iter().map(|place| warn(place).message));
        Ok(read)
    }

    /// The cells of a Markdown file that look like its ids and are none, each with the offset of its line.
    fn passed_over<'a>(&self, source: &'a str) -> Vec<(usize, &'a str)> {
        let stem = |id: &str| key_of(id.trim_end_matches(|sign: char| sign.is_ascii_digit()));
        let stems: HashSet<_> = self.requirements.iter().map(|one| stem(&one.id)).filter(|it| !it.is_empty()).collect();
        let mut seen: HashSet<_> = self.requirements.iter().map(|one| key_of(&one.id)).collect();
        let (mut offset, mut found) = (0, Vec::new());
        for line in source.split_inclusive('\n') {
            let cells = line.split(['|', '<', '>']).filter(|_| line.contains('|') || line.contains("<td"));
            let cells =
                cells.map(|cell| cell.trim().trim_matches(['*', '`'])).filter(|cell| stem(cell) != key_of(cell));
            let ids = cells.filter(|cell| stems.contains(&stem(cell)) && seen.insert(key_of(cell)));
            found.extend(ids.map(|id| (offset, id)));
            offset += line.len();
        }
        found.truncate(MAX_WARNINGS);
        found
    }

    /// The warning that `place` verifies an unknown requirement.
    pub fn lacks(&self, place: &str, id: &str) -> String {
        let hint = text::did_you_mean(id, self.requirements.iter().map(|known| known.id.as_str()));
        format!("{place} verifies `{}`, which is not in {}.{hint}", text::head(id, MAX_ID_BYTES), self.path)
    }
}

impl Columns {
    fn of(header: &Row) -> Option<Self> {
        let headings: Vec<_> = header.cells.iter().map(|cell| letters_of(cell)).collect();
        let find = |names: &[&str]| -> Vec<_> {
            names.iter().filter_map(|name| headings.iter().position(|heading| heading == name)).collect()
        };
        let titles = Some(find(&TITLE_COLUMNS)).filter(|titles| !titles.is_empty())?;
        Some(Self {
            id: *find(&ID_COLUMNS).first()?,
            titles,
            chapter: find(&CHAPTER_COLUMNS).pop(),
            kind: find(&["itemtype"]).pop(),
        })
    }
}

fn letters_of(heading: &str) -> String {
    heading.to_lowercase().replace(|sign: char| !sign.is_alphabetic(), "")
}

/// The separator is the one with which a header appears.
fn csv_table(source: &str) -> Result<Option<(Columns, Vec<Row>)>, SpecificationFault> {
    for separator in *b",;\t|" {
        let reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(source.as_bytes());
        let mut rows = reader.into_records().flatten().map(|record| {
            // The reader counts the empty lines above a row as part of it.
            let start = record.position().map_or(0, |position| position.byte() as usize);
            let empty = source.as_bytes()[start..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            Row { offset: start + empty, cells: record.iter().map(str::to_owned).collect() }
        });
        let found = rows.by_ref().take(MAX_TITLE_ROWS).find_map(|row| Some((Columns::of(&row)?, row.cells)));
        let Some((columns, header)) = found else { continue };
        let rows: Vec<_> = rows.collect();
        // A quote that is never closed would swallow the requirements below it.
        for (position, row) in
            rows.iter().enumerate().filter(|(_, row)| row.cells.iter().any(|cell| cell.contains(['\n', '\r'])))
        {
            let end = rows.get(position + 1).map_or(source.len(), |next| next.offset);
            let is_whole =
                |cell: &String| source[row.offset..end].contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
            if !row.cells.iter().filter(|cell| cell.contains(['\n', '\r'])).all(is_whole) {
                return Err((row.offset, "a quote in this row is never closed. Close it, or remove it.".into()));
            }
        }
        // Some exports repeat the header on each page.
        return Ok(Some((columns, rows.into_iter().filter(|row| row.cells != header).collect())));
    }
    Ok(None)
}

/// Every table with such a header.
fn markdown_tables(source: &str) -> Result<Vec<(Columns, Vec<Row>)>, SpecificationFault> {
    let (mut tables, mut end_of_cell): (Vec<Vec<Row>>, usize) = (Vec::new(), 0);
    for (event, range) in Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter() {
        let is_loose = matches!(event, Event::Start(Tag::Paragraph) | Event::Html(_));
        if is_loose && source[range.clone()].lines().any(|line| line.starts_with('|')) {
            return Err((
                range.start,
                "these rows are in no table. Remove the empty line or comment above them, or give the line of dashes \
                 as many cells as the header."
                    .into(),
            ));
        }
        let row = tables.last_mut().and_then(|rows| rows.last_mut());
        match (event, row) {
            (Event::Start(Tag::Table(_)), _) => tables.push(Vec::new()),
            (Event::Start(Tag::TableHead | Tag::TableRow), _) => {
                tables
                    .last_mut()
                    .into_iter()
                    .for_each(|rows| rows.push(Row { offset: range.start, cells: Vec::new() }));
            }
            (Event::Start(Tag::TableCell), Some(row)) => {
                row.cells.push(String::new());
                end_of_cell = range.end;
            }
            (Event::Text(text) | Event::Code(text), Some(row)) if range.start < end_of_cell => {
                row.cells.last_mut().into_iter().for_each(|cell| cell.push_str(&text));
            }
            (Event::InlineHtml(_), Some(row)) if range.start < end_of_cell => {
                row.cells.last_mut().into_iter().for_each(|cell| cell.push(' '));
            }
            _ => {}
        }
    }
    // An unusual heading above the titles must not hide requirements.
    let columns = |header: &Row| {
        let id = header.cells.iter().position(|cell| ID_COLUMNS[..SURE_ID_COLUMNS].contains(&&*letters_of(cell)));
        Columns::of(header).or(id.map(|id| Columns { id, titles: vec![id + 1], chapter: None, kind: None }))
    };
    let below_header = |mut rows: Vec<Row>| {
        let (at, columns) =
            rows.iter().take(MAX_TITLE_ROWS).enumerate().find_map(|(at, row)| Some((at, columns(row)?)))?;
        Some((columns, rows.split_off(at + 1)))
    };
    Ok(tables.into_iter().filter_map(below_header).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(path: &str, bytes: &[u8]) -> Result<String, String> {
        let read = Specification::parse(path, bytes).map_err(|refusal| refusal.message)?;
        Ok(read.requirements.iter().map(|one| format!("{}={};", one.id, one.title)).collect())
    }

    #[test]
    fn each_tool_saves_the_same_two_requirements() {
        let utf16 = "\u{feff}ID\tName\r\nR-1\tAt 25 °C\r\nR-2\ta, b\r\n".encode_utf16().flat_map(u16::to_le_bytes);
        let files: [(&str, &[u8]); 8] = [
            ("a.csv", "id,title\nR-1,At 25 °C\nR-2,\"a, b\"".as_bytes()),
            ("a.csv", "\u{feff}sep=;\r\nSpec, v2;;\r\n\r\nOwner;TEXT; Id \r\nx;At 25 °C;R-1\r\n;;\r\nx;a, b; R-2\r\n".as_bytes()),
            ("a.CSV", b"ID;Title\r\nR-1;At 25 \xb0C\r\nR-2;a, b\r\n"),
            ("a.txt", &utf16.collect::<Vec<_>>()),
            ("a.csv", "Object Identifier,Object Heading,Object Text\nR-0,Power,\nR-1,,At 25 °C\nR-2,,\"a, b\"\n".as_bytes()),
            ("a.csv", "Item Type,ID,Name\nSet,S-1,Power\nRule,R-1,At 25 °C\nItem Type,ID,Name\nRule,R-2,\"a, b\"".as_bytes()),
            ("b.md", "|ID|Title|\n|-|-|\n|R-1|At 25 °C|\n\n|Req ID|Safety rule|\n|-|-|\n|R-2|a, b|".as_bytes()),
            ("a.MD", "|a|b|\n|-|-|\n|1|2|\n\n|ID|Title|\n|-|-|\n|**R-1**|At 25 °C|\n\nText\n\n|Text|Id|\n|-|-|\n|a, `b`|R-2|".as_bytes()),
        ];
        for (path, bytes) in files {
            assert_eq!(
                read(path, bytes).as_deref(),
                Ok("R-1=At 25 °C;R-2=a, b;"),
                "{}",
                String::from_utf8_lossy(bytes)
            );
        }
    }

    #[test]
    fn markdown_has_its_header_below_a_title_and_warns_of_ids_in_other_tables() {
        let source =
            "|Power||\n|-|-|\n|ID|Title|\n|R-1|a|\n\nR-7 is gone.\n\n|No.|Rule|\n|-|-|\n|R-2|b|\n\n<td>R-3</td>";
        let read = Specification::parse("a.md", source.as_bytes()).unwrap();
        assert_eq!(read.requirements, [Requirement { id: "R-1".into(), title: "a".into() }]);
        assert_eq!(Vec::from_iter(read.warnings.iter().map(|it| &it[..12])), ["a.md:10: R-2", "a.md:12: R-3"]);
    }

    #[test]
    fn a_row_with_the_words_of_a_header_is_still_a_requirement() {
        let source = b"ID,Title,Type\nR-1,a,Rule\nID-2,b,Requirement";
        assert_eq!(read("a.csv", source).as_deref(), Ok("R-1=a;ID-2=b;"));
    }

    #[test]
    fn an_error_names_its_line() {
        let files = [
            ("a.csv", "id,title\r\n\r\nR-1,\"two\r\nlines\"\r\n\r\nr-1,b\r\n", "a.csv:6: the id r-1 is on line 3 too"),
            ("a.md", "# Spec\n\n|id|title|\n|-|-|\n|R-1|a|\n|R-1|b|\n", "a.md:6: the id R-1 is on line 5 too"),
            ("a.csv", "id,title\nR-1,\"open\nR-2,b\n", "a.csv:2: a quote"),
            ("a.csv", "id,title\nR-1,\"open\nR-2,a 7\" display\n", "a.csv:2: a quote"),
            ("a.csv", "id,title\rR-1,\"open\rR-2,b\r", "a.csv:1: a quote"),
            ("a.md", "|id|title|\n|-|-|\n|R-1|a|\n\n|R-2|b|\n", "a.md:5: these rows are in no table"),
            ("a.md", "|id|title|\n|-|-|\n|R-1|a|\n<!-- power -->\n|R-2|b|\n", "a.md:5: these rows are in no table"),
            ("a.md", "|id|title|x|\n|-|-|\n|S-1|a|b|\n\n|id|title|\n|-|-|\n|R-1|a|\n", "a.md:1: these rows are in no"),
            ("a.csv", "number,what\n1,a\n", "a.csv:1: it lists no requirement"),
        ];
        for (path, source, start) in files {
            let message = read(path, source.as_bytes()).unwrap_err();
            assert!(message.starts_with(start), "{message}");
        }
    }
}
