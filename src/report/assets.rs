//! Where plots and attachments go in each format: beside the page, or inside it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use super::plot::Plot;
use super::{Format, escape, numbers, raster};
use crate::store::Store;
use crate::text;

/// What one HTML or DOCX file may hold of attachments and still go by e-mail.
const MAX_EMBEDDED_BYTES: u64 = 10_000_000;
/// For each file, since a docs tree is usually kept in git.
const MAX_PUBLISHED_BYTES: u64 = 25_000_000;
const IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/');
const PICTURES: [(&str, &str); 4] = [("png", "png"), ("jpg", "jpeg"), ("jpeg", "jpeg"), ("gif", "gif")];
/// Endings that MkDocs would build as a page, or that a browser would run.
const ACTIVE: [&str; 14] =
    ["md", "markdown", "mdown", "mkdn", "mkd", "ipynb", "html", "htm", "shtml", "xhtml", "xht", "svg", "svgz", "xml"];

pub enum Content {
    Made(Vec<u8>),
    CopyOf(PathBuf),
}

impl Content {
    pub fn bytes(&self) -> io::Result<Cow<'_, [u8]>> {
        match self {
            Self::Made(bytes) => Ok(bytes.into()),
            Self::CopyOf(path) => fs::read(path).map(Cow::from),
        }
    }
}

#[derive(Serialize)]
pub struct Attached {
    /// Markdown: the name, as a link if the format can have one.
    link: String,
    /// Markdown, for a picture.
    image: Option<String>,
    size: String,
}

pub struct Assets<'a> {
    store: &'a Store,
    pub format: Format,
    /// The folder for `files`, seen from the page.
    folder: String,
    pub files: Vec<(String, Content)>,
    embedded_bytes: u64,
}

impl<'a> Assets<'a> {
    pub fn new(store: &'a Store, format: Format, folder: String) -> Self {
        Self { store, format, folder, files: Vec::new(), embedded_bytes: 0 }
    }

    pub fn plot(&mut self, plot: &Plot, name: &str) -> String {
        let name = self.label(name);
        match self.format {
            Format::Markdown | Format::Site => {
                format!("![{name}]({})", self.add("plot.svg", Content::Made(plot.svg().into())))
            }
            Format::Html => format!("![{name}]({})", data_url("image/svg+xml", plot.svg().as_bytes())),
            // A little smaller than on a screen, to suit the page's smaller type.
            Format::Docx => raster::png(plot).map_or(String::new(), |png| {
                format!("![{name}]({}){{width={:.0}px}}", data_url("image/png", &png), plot.width * 0.88)
            }),
            Format::Summary => String::new(),
        }
    }

    pub fn attach(&mut self, name: &str, path: &str) -> Attached {
        let label = self.label(name);
        let Some((file, inner, bytes)) = self.find(path) else {
            return Attached { link: label, image: None, size: "missing".into() };
        };
        let picture = PICTURES.iter().find(|(ending, _)| ends_in(&inner, ending));
        let mut size = numbers::size(bytes);
        let url = match self.format {
            Format::Markdown => Some(format!("../../../attachments/{}", utf8_percent_encode(&inner, IN_URLS))),
            Format::Site if bytes <= MAX_PUBLISHED_BYTES => Some(self.add(&inert_name(&inner), Content::CopyOf(file))),
            Format::Summary => None,
            Format::Docx if picture.is_none() => None,
            Format::Html | Format::Docx if self.embedded_bytes + bytes <= MAX_EMBEDDED_BYTES => {
                self.embedded_bytes += bytes;
                let kind = picture.map_or("application/octet-stream".into(), |(_, kind)| format!("image/{kind}"));
                fs::read(file).ok().map(|content| data_url(&kind, &content))
            }
            Format::Site | Format::Html | Format::Docx => {
                size += ", too large to include";
                None
            }
        };
        let image = picture.and(url.as_ref()).map(|url| format!("![{label}]({url})"));
        let link = match (url, self.format) {
            (Some(url), Format::Markdown | Format::Site) => format!("[{label}]({url})"),
            (Some(url), Format::Html) if image.is_none() => {
                format!("<a download=\"{}\" href=\"{url}\">{label}</a>", plain_name(&inner))
            }
            _ => label,
        };
        Attached { link, image, size }
    }

    /// The file, its path inside the attachments folder, and its size. A result's paths are data: whatever they or a
    /// link point to outside that folder counts as missing.
    fn find(&self, path: &str) -> Option<(PathBuf, String, u64)> {
        let folder = self.store.dir().join("attachments");
        let path = path.replace('\\', "/");
        let written = self.store.root.join(&path);
        // Checked before the disk is asked, which on Windows would dial a path such as //host/share.
        let inner = written.strip_prefix(&folder).ok()?;
        let (folder, file) = (fs::canonicalize(&folder).ok()?, fs::canonicalize(folder.join(inner)).ok()?);
        let inner = file.strip_prefix(folder).ok()?.to_str()?.replace('\\', "/");
        let size = fs::metadata(&file).ok().filter(fs::Metadata::is_file)?.len();
        Some((file, inner, size))
    }

    fn add(&mut self, name: &str, content: Content) -> String {
        let name = format!("{}-{name}", self.files.len() + 1);
        let url = format!("{}/{name}", self.folder);
        self.files.push((name, content));
        url
    }

    fn label(&self, name: &str) -> String {
        escape::inline(&text::head(name, 200), self.format)
    }
}

fn data_url(kind: &str, content: &[u8]) -> String {
    format!("data:{kind};base64,{}", BASE64_STANDARD.encode(content))
}

fn ends_in(path: &str, ending: &str) -> bool {
    Path::new(path).extension().is_some_and(|found| found.eq_ignore_ascii_case(ending))
}

/// The end of a path's last part, in characters that need no escaping anywhere.
pub fn plain_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or_default().trim_end_matches('.');
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !".-".contains(letter), "_");
    name[name.len().saturating_sub(60)..].to_owned()
}

fn inert_name(path: &str) -> String {
    let name = plain_name(path);
    if ACTIVE.iter().any(|ending| ends_in(&format!("_{name}"), ending)) { name + ".txt" } else { name }
}
