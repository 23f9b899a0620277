//! Where plots and attachments go in each format: beside the page, or inside it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use super::plot::Plot;
use super::stored::{StoredFile, picture_type};
use super::{Format, escape, numbers, raster};
use crate::text;

/// What one HTML or DOCX file may hold of attachments and still go by e-mail.
const MAX_EMBEDDED_BYTES: u64 = 10_000_000;
/// For each file, since a docs tree is usually kept in git.
const MAX_PUBLISHED_BYTES: u64 = 25_000_000;
const IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/');
const PICTURES: [&str; 4] = ["png", "jpg", "jpeg", "gif"];
/// Endings that MkDocs would build as a page, or that a browser would run.
const ACTIVE: [&str; 14] =
    ["md", "markdown", "mdown", "mkdn", "mkd", "ipynb", "html", "htm", "shtml", "xhtml", "xht", "svg", "svgz", "xml"];

pub enum AssetContent {
    Made(Vec<u8>),
    CopyOf(PathBuf),
}

impl AssetContent {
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
    /// From the project root.
    path: Option<String>,
}

pub struct Assets {
    pub format: Format,
    /// The folder for `files`, seen from the page.
    folder: String,
    pub files: Vec<(String, AssetContent)>,
    /// The names of the attachments that were not found.
    pub missing: Vec<String>,
    embedded_bytes: u64,
}

impl Assets {
    pub fn new(format: Format, folder: String) -> Self {
        Self { format, folder, files: Vec::new(), missing: Vec::new(), embedded_bytes: 0 }
    }

    /// For a format that is one file.
    pub fn embedded(format: Format) -> Self {
        Self::new(format, String::new())
    }

    /// An empty collection for the same page, for the pictures of a template that may yet fail.
    pub fn sibling(&self) -> Self {
        Self::new(self.format, self.folder.clone())
    }

    /// The address of a picture that a template asked for.
    pub fn template_picture(&mut self, name: &str, content: Vec<u8>) -> Option<String> {
        let kind = picture_type(&content)?;
        Some(match self.format {
            Format::Markdown | Format::Site => {
                let name = format!("template-{}-{}", self.files.len() + 1, inert_name(name));
                self.add_as(name, AssetContent::Made(content))
            }
            Format::Html | Format::Docx | Format::Summary => data_url(kind, &content),
        })
    }

    pub fn plot(&mut self, plot: &Plot, name: &str) -> String {
        let name = self.label(name);
        match self.format {
            Format::Markdown | Format::Site => {
                format!("![{name}]({})", self.add("plot.svg", AssetContent::Made(plot.svg().into())))
            }
            Format::Html => format!("![{name}]({})", data_url("image/svg+xml", plot.svg().as_bytes())),
            // A little smaller than on a screen, to suit the page's smaller type.
            Format::Docx => raster::png(plot).map_or(String::new(), |png| {
                format!("![{name}]({}){{width={:.0}px}}", data_url("image/png", &png), plot.width * 0.88)
            }),
            Format::Summary => String::new(),
        }
    }

    pub fn attach(&mut self, name: &str, file: Option<StoredFile>) -> Attached {
        let label = self.label(name);
        let Some(StoredFile { path, bytes, shown_path, inner_path }) = file else {
            self.missing.push(name.to_owned());
            return Attached { link: label, image: None, size: "missing".into(), path: None };
        };
        let mut size = numbers::size(bytes);
        let mut picture = None;
        if bytes <= MAX_PUBLISHED_BYTES && PICTURES.iter().any(|ending| ends_in(&inner_path, ending)) {
            picture = fs::read(&path).ok().and_then(|content| picture_type(&content));
            size.extend(picture.is_none().then_some(", not a valid picture"));
        }
        let url = match self.format {
            Format::Markdown => Some(format!("../../../{}", utf8_percent_encode(&inner_path, IN_URLS))),
            Format::Site if bytes <= MAX_PUBLISHED_BYTES => {
                Some(self.add(&inert_name(&inner_path), AssetContent::CopyOf(path)))
            }
            Format::Summary => None,
            Format::Docx if picture.is_none() => None,
            Format::Html | Format::Docx if self.embedded_bytes + bytes <= MAX_EMBEDDED_BYTES => {
                self.embedded_bytes += bytes;
                fs::read(path).ok().map(|content| data_url(picture.unwrap_or("application/octet-stream"), &content))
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
                format!("<a download=\"{}\" href=\"{url}\">{label}</a>", plain_name(&inner_path))
            }
            _ => label,
        };
        Attached { link, image, size, path: Some(shown_path) }
    }

    fn add(&mut self, name: &str, content: AssetContent) -> String {
        self.add_as(format!("{}-{name}", self.files.len() + 1), content)
    }

    fn add_as(&mut self, name: String, content: AssetContent) -> String {
        let url = format!("{}/{}", self.folder, utf8_percent_encode(&name, IN_URLS));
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

/// The end of a path's last part, in the letters and digits of any script, which every file system takes.
pub fn plain_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or_default().trim_end_matches('.');
    let name = name.replace(|letter: char| !letter.is_alphanumeric() && !".-".contains(letter), "_");
    name[name.ceil_char_boundary(name.len().saturating_sub(100))..].to_owned()
}

fn inert_name(path: &str) -> String {
    let name = plain_name(path);
    if ACTIVE.iter().any(|ending| ends_in(&format!("_{name}"), ending)) { name + ".txt" } else { name }
}
