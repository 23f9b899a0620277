//! The Word file that gives a DOCX its look, completed with what a report needs of it.

use std::io::{self, Cursor, Read, Write};

use indexmap::IndexMap;
use quick_xml::Reader;
use quick_xml::escape::escape;
use quick_xml::events::{BytesStart, Event};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

const CONTENT_TYPES: &str = "[Content_Types].xml";
const RELATIONS: &str = "word/_rels/document.xml.rels";
const DOCUMENT: &str = "word/document.xml";
const STYLES: &str = "word/styles.xml";
const OUR_STYLES: &str = include_str!("../../../templates/docx/styles.xml");
const OUR_FOOTER: &str = include_str!("../../../templates/docx/footer.xml");
const BUILT_IN: [(&str, &str); 6] = [
    (CONTENT_TYPES, include_str!("../../../templates/docx/content_types.xml")),
    ("_rels/.rels", include_str!("../../../templates/docx/package_rels.xml")),
    (RELATIONS, include_str!("../../../templates/docx/document_rels.xml")),
    (DOCUMENT, include_str!("../../../templates/docx/document.xml")),
    (STYLES, OUR_STYLES),
    ("word/footer1.xml", OUR_FOOTER),
];

/// The parts of the archive, by name.
pub struct Reference(IndexMap<String, Vec<u8>>);

impl Reference {
    pub fn built_in() -> Self {
        Self(BUILT_IN.iter().map(|(name, content)| (name.to_string(), content.as_bytes().to_vec())).collect())
    }

    pub fn read(file: &[u8]) -> io::Result<Self> {
        let (mut archive, mut parts) = (ZipArchive::new(Cursor::new(file))?, IndexMap::new());
        for position in 0..archive.len() {
            let (mut part, mut content) = (archive.by_index(position)?, Vec::new());
            part.read_to_end(&mut content)?;
            parts.insert(part.name()?.to_string(), content);
        }
        Ok(Self(parts))
    }

    pub fn zipped(&self) -> io::Result<Vec<u8>> {
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, content) in &self.0 {
            archive.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
            archive.write_all(content)?;
        }
        Ok(archive.finish()?.into_inner())
    }

    /// With every style that a report uses, and `identity` as the first line of each footer.
    pub fn for_run(mut self, identity: &str) -> io::Result<Self> {
        let their_ids = self.add_missing_styles()?;
        let in_their_terms = |xml: &str| translated(xml, &their_ids);
        self.add_missing_footers(&in_their_terms(OUR_FOOTER))?;
        let style = in_their_terms(r#"<w:pStyle w:val="Footer"/>"#);
        let line = format!("<w:p><w:pPr>{style}</w:pPr><w:r><w:t>{}</w:t></w:r></w:p>", escape(identity));
        let footers: Vec<_> = self.0.keys().filter(|name| name.starts_with("word/footer")).cloned().collect();
        footers.iter().try_for_each(|footer| self.prepend(footer, "w:ftr", &line))?;
        Ok(self)
    }

    /// The width of a line in pixels, of which an inch has 96.
    pub fn line_width(&self) -> Option<u32> {
        let events = events(self.text(DOCUMENT).ok()?).ok()?;
        let twips = |element: &str, name: &str| {
            events.iter().rev().find_map(|(event, _)| match event {
                Event::Start(tag) | Event::Empty(tag) if tag.name().as_ref() == element => {
                    attribute(tag, name).parse::<u32>().ok()
                }
                _ => None,
            })
        };
        Some(
            twips("w:pgSz", "w:w")?
                .checked_sub(twips("w:pgMar", "w:left")?)?
                .checked_sub(twips("w:pgMar", "w:right")?)?
                / 15,
        )
    }

    /// Returns their id for each of our styles that they have. Word translates the ids of its own, but not the names.
    fn add_missing_styles(&mut self) -> io::Result<Vec<(String, String)>> {
        let theirs = self.text(STYLES)?;
        let (known, mut missing, mut their_ids) = (styles(theirs)?, String::new(), Vec::new());
        for ours in styles(OUR_STYLES)? {
            match known.iter().find(|style| style.name == ours.name || style.id == ours.id) {
                Some(style) => their_ids.push((ours.id, style.id.clone())),
                None => missing += ours.xml,
            }
        }
        let completed = theirs.replacen("</w:styles>", &(translated(&missing, &their_ids) + "</w:styles>"), 1);
        self.0.insert(STYLES.into(), completed.into());
        Ok(their_ids)
    }

    /// The first page and the even ones may have footers of their own.
    fn add_missing_footers(&mut self, footer: &str) -> io::Result<()> {
        let (document, settings) = (self.text(DOCUMENT)?, self.text("word/settings.xml").unwrap_or_default());
        let present = events(document)?.into_iter().filter_map(|(event, _)| match event {
            Event::Start(tag) | Event::Empty(tag) if tag.name().as_ref() == "w:footerReference" => {
                Some(attribute(&tag, "w:type"))
            }
            _ => None,
        });
        let present: Vec<_> = present.collect();
        let used = [
            ("default", true),
            ("first", document.contains("<w:titlePg")),
            ("even", settings.contains("<w:evenAndOddHeaders")),
        ];
        let mut missing = used
            .into_iter()
            .zip(97..)
            .filter(|((pages, is_used), _)| *is_used && !present.iter().any(|known| known == pages));
        missing.try_for_each(|((pages, _), number)| self.add_footer(footer, pages, number))
    }

    fn add_footer(&mut self, footer: &str, pages: &str, number: u32) -> io::Result<()> {
        const SCHEMA: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        const TYPE: &str = "application/vnd.openxmlformats-officedocument.wordprocessingml.footer+xml";
        let (part, id) = (format!("footer{number}.xml"), format!("rId9{number}"));
        self.0.insert(format!("word/{part}"), footer.into());
        self.prepend(CONTENT_TYPES, "Types", &format!(r#"<Override PartName="/word/{part}" ContentType="{TYPE}"/>"#))?;
        let relation = format!(r#"<Relationship Id="{id}" Type="{SCHEMA}/footer" Target="{part}"/>"#);
        self.prepend(RELATIONS, "Relationships", &relation)?;
        let document = self.text(DOCUMENT)?;
        if !document.contains("<w:sectPr") {
            self.0.insert(DOCUMENT.into(), document.replacen("</w:body>", "<w:sectPr/></w:body>", 1).into());
        }
        self.prepend(
            DOCUMENT,
            "w:sectPr",
            &format!(r#"<w:footerReference xmlns:r="{SCHEMA}" w:type="{pages}" r:id="{id}"/>"#),
        )
    }

    /// Makes `child` the first child of each `element` in a part.
    fn prepend(&mut self, part: &str, element: &str, child: &str) -> io::Result<()> {
        let xml = self.text(part)?;
        let mut changed = String::new();
        for (event, source) in events(xml)? {
            match event {
                Event::Start(tag) if tag.name().as_ref() == element => changed.extend([source, child]),
                Event::Empty(tag) if tag.name().as_ref() == element => {
                    changed.extend([source.trim_end_matches("/>"), ">", child, "</", element, ">"]);
                }
                _ => changed.push_str(source),
            }
        }
        self.0.insert(part.into(), changed.into());
        Ok(())
    }

    fn text(&self, part: &str) -> io::Result<&str> {
        let content = self.0.get(part).ok_or_else(|| io::Error::other(format!("it has no {part}")))?;
        Ok(str::from_utf8(content).map_err(io::Error::other)?.trim_start_matches('\u{feff}'))
    }
}

fn translated(xml: &str, their_ids: &[(String, String)]) -> String {
    let value = |id| format!(r#" w:val="{id}""#);
    their_ids.iter().fold(xml.to_owned(), |xml, (ours, theirs)| xml.replace(&value(ours), &value(theirs)))
}

#[derive(Default)]
struct Style<'a> {
    id: String,
    /// In lower case, as Word and Pandoc compare them.
    name: String,
    xml: &'a str,
}

fn styles(xml: &str) -> io::Result<Vec<Style<'_>>> {
    let (mut all, mut style, mut start, mut position) = (Vec::new(), Style::default(), 0, 0);
    for (event, source) in events(xml)? {
        let end = position + source.len();
        match event {
            Event::Start(tag) if tag.name().as_ref() == "w:style" => {
                (style.id, start) = (attribute(&tag, "w:styleId"), position)
            }
            Event::Start(tag) | Event::Empty(tag) if tag.name().as_ref() == "w:name" => {
                style.name = attribute(&tag, "w:val").to_lowercase();
            }
            Event::End(tag) if tag.name().as_ref() == "w:style" => {
                all.push(Style { xml: &xml[start..end], ..std::mem::take(&mut style) });
            }
            _ => {}
        }
        position = end;
    }
    Ok(all)
}

fn attribute(tag: &BytesStart, name: &str) -> String {
    tag.try_get_attribute(name).ok().flatten().map(|found| found.value.to_string()).unwrap_or_default()
}

/// Each with the text that it was read from.
fn events(xml: &str) -> io::Result<Vec<(Event<'_>, &str)>> {
    let (mut reader, mut all) = (Reader::from_str(xml), Vec::new());
    loop {
        let start = reader.buffer_position() as usize;
        match reader.read_event().map_err(io::Error::other)? {
            Event::Eof => return Ok(all),
            event => all.push((event, &xml[start..reader.buffer_position() as usize])),
        }
    }
}
