//! Random markup stays text in every engine that reads our Markdown.

use std::process::Command;

use test_envs::report::{Format, escape};

use crate::common::*;

const SEED: u64 = 0x5eed_2026;
const SAMPLES: usize = 300;
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "|", "\\|", "`", "```", "~~~", "~~", "\\", "$", "$$", "*", "**", "_", "__", "#", "# ", "-", "- ", "---", "+", "1. ",
    "2)", "=", "==", ">", "<", "!", "[", "]", "(", ")", ":", "::", "^", "&", "\"", "'", "...", "/", "%", ";", ",", "@",
    "&amp;", "&#60;", "<b>", "</pre>", "<script>", "<!--", "-->", "<http://a.invalid>", "[a](b)", "![x](canary.txt)",
    "[a]: b", "[^1]", "{{ 7 * 191 }}", "{% raw %}", "{#", "{: .x }", "{width=1}", "{++", "++}", ":smile:", "(c)", "1/2",
    "\n--8<-- \"canary.txt\"\n", "!!! note", "[TOC]", "[x] ", " ", "    ", "\n", "\n\n", "\r", "\r\n", "\t", "\0", "\x02",
    "\x1b[31m", "\x7f", "\u{85}", "\u{a0}", "\u{202e}", "\u{feff}", "\u{ffff}", "a", "b7", "0", "온도", "é", "C:\\new",
    "www.a.invalid", "WWW.a.invalid", "https://a.invalid/b", "a@b.invalid",
];

/// Prints the elements of an HTML or DOCX file, in order, as `[tag, text]`.
const READER: &str = r#"
import json, sys
from html.parser import HTMLParser
found, inside = [], []
class Reader(HTMLParser):
    def handle_starttag(self, tag, attributes):
        if tag in ("article", "main") or ("role", "main") in attributes: found.clear()
        found.append([tag, ""])
    def handle_data(self, data):
        if found: found[-1][1] += data
if sys.argv[1].endswith(".docx"):
    import docx
    for paragraph in docx.Document(sys.argv[1]).element.body.xpath(".//w:p"):
        found.append(["p", paragraph.text])
else:
    reader = Reader(); reader.feed(open(sys.argv[1], encoding="utf-8").read()); reader.close()
json.dump(found, sys.stdout)
"#;

fn samples() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut sample = || (0..random.usize(1..7)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>();
    let mixed: Vec<_> = (0..SAMPLES).map(|_| sample()).collect();
    let all = PIECES.iter().map(|piece| piece.to_string()).chain(mixed);
    all.filter(|sample| !shown(sample).is_empty()).collect()
}

fn shown(text: &str) -> String {
    escape::visible(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Each sample as a paragraph, a heading, a list item, a table's heading and cell, and a code block.
fn page(format: Format) -> String {
    let section = |sample: &String| {
        let (text, code) = (escape::inline(sample, format), escape::block(sample, format));
        format!("{text}\n\n### {text}\n\n- {text}\n\n| {text} |\n|---|\n| {text} |\n\n{code}\n\n")
    };
    format!("BEGIN\n\n{}END\n", samples().iter().map(section).collect::<String>())
}

#[track_caller]
fn assert_text(project: &Project, file: &str) {
    let read = Output::of(project.program(python()).args(["-c", READER, file])).expect(0).json();
    let all = list(&read)
        .iter()
        .map(|pair| (text(&pair[0]), text(&pair[1]).split_whitespace().collect::<Vec<_>>().join(" ")));
    let body: Vec<_> =
        all.skip_while(|(_, text)| text != "BEGIN").skip(1).take_while(|(_, text)| text != "END").collect();
    let layout = ["p", "h3", "ul", "li", "table", "thead", "tbody", "tr", "th", "td", "pre", "code"];
    // Pandoc gives a wide table the widths of its columns.
    let markup = body.iter().find(|(tag, _)| !layout.contains(tag) && !["colgroup", "col"].contains(tag));
    assert_eq!(markup, None, "in {file}");
    let mut texts = body.iter().map(|(_, text)| text).filter(|text| !text.is_empty());
    for sample in samples() {
        for place in ["paragraph", "heading", "item", "table heading", "cell", "code"] {
            assert_eq!(texts.next(), Some(&shown(&sample)), "{sample:?} as a {place} in {file}");
        }
    }
    assert_eq!(texts.next(), None);
}

fn succeed(command: &mut Command) {
    Output::of(command).expect(0);
}

#[test]
fn in_comrak_with_githubs_extensions() {
    let project = Project::new();
    let mut options = comrak::Options::default();
    let extension = &mut options.extension;
    (extension.table, extension.strikethrough, extension.tasklist) = (true, true, true);
    (extension.footnotes, extension.math_dollars, options.render.r#unsafe) = (true, true, true);
    for format in [Format::Markdown, Format::Html] {
        project.write_bytes("page.html", comrak::markdown_to_html(&page(format), &options));
        assert_text(&project, "page.html");
    }
}

#[test]
fn in_pandoc() {
    let project = Project::new();
    project.write_bytes("html.md", page(Format::Html));
    project.write_bytes("docx.md", page(Format::Docx));
    succeed(project.program("pandoc").args([
        "--from=commonmark+pipe_tables",
        "--wrap=none",
        "html.md",
        "-o",
        "pandoc.html",
    ]));
    assert_text(&project, "pandoc.html");
    let from = format!("--from={}", test_envs::report::docx::DIALECT);
    succeed(project.program("pandoc").args([&from, "docx.md", "-o", "page.docx"]));
    assert_text(&project, "page.docx");
}

#[test]
fn in_mkdocs_with_macros_snippets_and_the_usual_extensions() {
    let project = Project::new();
    project.write("canary.txt", "CANARY");
    project.write_bytes("docs/index.md", page(Format::Site));
    project.write(
        "mkdocs.yml",
        "
        site_name: Lab
        plugins: [macros]
        markdown_extensions: [abbr, admonition, attr_list, def_list, footnotes, md_in_html, smarty, pymdownx.snippets,
          pymdownx.arithmatex, pymdownx.caret, pymdownx.critic, pymdownx.emoji, pymdownx.keys, pymdownx.mark,
          pymdownx.magiclink, pymdownx.smartsymbols, pymdownx.superfences, pymdownx.tasklist, pymdownx.tilde]
        ",
    );
    succeed(project.program("mkdocs").args(["build", "--strict"]));
    assert_text(&project, "site/index.html");
}
