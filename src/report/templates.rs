//! The built-in templates, a project's replacements for them, and the filters that both can use.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};

use super::assets::Assets;
use super::{Format, escape, numbers, stored};
use crate::store::Store;
use crate::text;

pub const RESULT: &str = "result.md.j2";
pub const PAGE: &str = "result.html.j2";
pub const SUMMARY: &str = "summary.md.j2";
pub const DOCUMENT: &str = "document.md.j2";
pub const OVERVIEW: &str = "site_overview.md.j2";
pub const TARGET: &str = "site_target.md.j2";

pub const BUILT_IN: [(&str, &str); 6] = [
    (RESULT, include_str!("../../templates/result.md.j2")),
    (PAGE, include_str!("../../templates/result.html.j2")),
    (SUMMARY, include_str!("../../templates/summary.md.j2")),
    (DOCUMENT, include_str!("../../templates/document.md.j2")),
    (OVERVIEW, include_str!("../../templates/site_overview.md.j2")),
    (TARGET, include_str!("../../templates/site_target.md.j2")),
];

const FELL_BACK: &str = "The built-in template was used. Fix that line or remove the file.";
/// A result waits for its report, so a template that runs away is stopped after this many steps.
const MAX_STEPS: u64 = 5_000_000;
const MAX_INLINE_BYTES: usize = 2_000;
const MAX_BLOCK_BYTES: usize = 8_000;

pub(super) struct Templates {
    folder: PathBuf,
    shown_folder: String,
    pub warnings: Vec<String>,
}

impl Templates {
    pub fn of(store: &Store) -> Self {
        let folder = store.root.join(&store.settings.templates);
        Self { shown_folder: store.relative(&folder), folder, warnings: Vec::new() }
    }

    /// The project's template if it has one that works, else the built-in one.
    pub fn render(&mut self, name: &str, assets: &mut Assets, context: Value) -> io::Result<String> {
        if self.folder.join(name).exists() {
            match self.render_own(name, assets, context.clone()) {
                Ok(page) => return Ok(page),
                Err(fault) => self.warn(name, &fault),
            }
        }
        let built_in = environment(assets.format, None);
        built_in.and_then(|built_in| built_in.get_template(name)?.render(context)).map_err(io::Error::other)
    }

    fn render_own(&self, name: &str, assets: &mut Assets, context: Value) -> Result<String, Error> {
        let mut environment = environment(assets.format, Some(self.folder.clone()))?;
        let pictures = Arc::new(Mutex::new(assets.sibling()));
        let (folder, shared) = (self.folder.clone(), pictures.clone());
        environment.add_function("image", move |name: String| {
            image(&folder, &name, &mut shared.lock().unwrap_or_else(PoisonError::into_inner))
        });
        let page = environment.get_template(name)?.render(context)?;
        assets.files.append(&mut pictures.lock().unwrap_or_else(PoisonError::into_inner).files);
        Ok(page)
    }

    fn warn(&mut self, name: &str, fault: &Error) {
        // A fault in an included file is the source of the one that is raised.
        let causes = std::iter::successors(Some(fault), |fault| std::error::Error::source(*fault)?.downcast_ref());
        let fault = causes.last().unwrap_or(fault);
        let (file, line) = (fault.name().unwrap_or(name), fault.line().unwrap_or(1));
        let detail = fault.detail().map_or(String::new(), |detail| format!(": {}", text::head(detail, 300)));
        self.warn_once(format!("{}/{file}:{line}: {}{detail}. {FELL_BACK}", self.shown_folder, fault.kind()));
    }

    pub fn warn_once(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

fn environment(format: Format, folder: Option<PathBuf>) -> Result<Environment<'static>, Error> {
    let mut environment = Environment::new();
    environment
        .set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build()?);
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_fuel(folder.as_ref().map(|_| MAX_STEPS));
    environment.set_loader(move |name| load(folder.as_ref(), name));
    environment.set_auto_escape_callback(|_| minijinja::AutoEscape::None);
    environment.set_formatter(move |output, _, value| {
        let shown = match value {
            value if value.is_safe() => value.to_string(),
            value => escape::inline(&text::head(&plain(value), MAX_INLINE_BYTES), format),
        };
        Ok(output.write_str(&shown)?)
    });
    environment.add_global("format", text::word(format));
    environment.add_filter("block", move |value: Value| {
        Value::from_safe_string(escape::block(&text::head(&plain(&value), MAX_BLOCK_BYTES), format))
    });
    environment.add_filter("verdict", move |word: String| Value::from_safe_string(verdict(&word, format)));
    environment.add_filter("command_line", command_line);
    environment.add_filter("duration", numbers::duration);
    environment.add_filter("time", |time: String| {
        let parsed = chrono::DateTime::parse_from_rfc3339(&time);
        parsed.map_or(time, |time| time.format("%Y-%m-%d %H:%M:%S %:z").to_string())
    });
    environment.add_filter("mode", |mode: String| match mode.as_str() {
        "hil" => "HIL".to_owned(),
        _ => mode,
    });
    Ok(environment)
}

/// A command as a person would type it on this system.
fn command_line(words: Vec<String>) -> String {
    let is_plain = |sign: char| sign.is_alphanumeric() || "-_./:=,+@".contains(sign) || (cfg!(windows) && sign == '\\');
    let quoted = |word: String| match word {
        _ if !word.is_empty() && word.chars().all(is_plain) => word,
        _ if cfg!(windows) => format!("\"{}\"", word.replace('"', "\\\"")),
        _ => format!("'{}'", word.replace('\'', r"'\''")),
    };
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

/// The address of a picture in the templates' folder, in the form that the format needs.
fn image(folder: &Path, name: &str, pictures: &mut Assets) -> Result<Value, Error> {
    let content = stored::path_in(folder, name).and_then(|path| fs::read(path).ok());
    content.and_then(|content| pictures.template_picture(name, content)).map(Value::from_safe_string).ok_or_else(|| {
        Error::new(
            ErrorKind::InvalidOperation,
            format!("{name} is not a PNG, JPEG or GIF file in the templates' folder"),
        )
    })
}

fn plain(value: &Value) -> String {
    if value.is_none() { String::new() } else { value.to_string() }
}

fn load(folder: Option<&PathBuf>, name: &str) -> Result<Option<String>, Error> {
    let own = folder.and_then(|folder| stored::path_in(folder, name));
    let source = match own.filter(|path| path.exists()) {
        Some(path) => Some(
            crate::files::read_text(&path)
                .map_err(|cause| Error::new(ErrorKind::InvalidOperation, cause.to_string()))?,
        ),
        None => BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, source)| (*source).to_owned()),
    };
    Ok(source.map(|source| source.replace("\r\n", "\n")))
}

/// A status word, in colour where the format has colour.
fn verdict(word: &str, format: Format) -> String {
    let (style, colour) = match word.to_ascii_lowercase().as_str() {
        "pass" | "passed" => ("Pass", "#1a7f37"),
        "fail" | "failed" => ("Fail", "#c62828"),
        "error" | "waived" => ("Error", "#b45309"),
        _ => ("Skip", "#5f6b7a"),
    };
    let word = escape::inline(&word.replace('_', " "), format);
    match format {
        Format::Markdown | Format::Summary => format!("**{word}**"),
        Format::Html => format!("<span class=\"verdict {}\">{word}</span>", style.to_lowercase()),
        Format::Docx => format!("[{word}]{{custom-style=\"Verdict {style}\"}}"),
        Format::Site => format!(
            "<span style=\"background: {colour}; color: #fff; font-weight: 600; padding: 0 .4em; \
             border-radius: .2em; white-space: nowrap\">{word}</span>"
        ),
    }
}
