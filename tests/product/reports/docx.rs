//! The pages that people print and sign.

use super::{import, in_python, report};
use crate::common::*;

/// Prints what a DOCX shows in its footer, its last paragraph, its fields and a verdict's colour.
const READER: &str = "
import docx, json, sys
d = docx.Document(sys.argv[1])
marks = d.element.xpath('//w:bookmarkStart/@w:name')
pages = [field.text.split()[1] for field in d.element.xpath('//w:instrText')]
print(json.dumps({
    'footer': d.sections[0].footer._element.xml,
    'sign_off': d.paragraphs[-1].text,
    'sections': sum(p.style.name == 'Heading 1' for p in d.paragraphs),
    'page_numbers': sum(page in marks for page in pages),
    'colour': str(d.styles['Verdict Fail'].font.color.rgb),
    'table_points': d.styles['Table Text'].font.size.pt,
    'title_points': d.styles['Title'].font.size.pt,
}))";

fn failed_run(project: &Project) -> (Value, Value) {
    import(project, "<testcase name='a'><failure message='no'/></testcase>", &["--mode", "hil"]);
    let run = project.json(&["report", "--pandoc", "both"]);
    assert_eq!(run["warnings"], json!([]));
    let document = in_python(project, READER, text(&run["reports"]["docx"]));
    (run, serde_json::from_str(&document).unwrap())
}

#[test]
fn every_page_and_the_sign_off_name_the_run_and_its_verdict() {
    let project = Project::new();
    let (run, document) = failed_run(&project);
    let id = text(&run["execution_id"]);
    assert_contains(&document["footer"], &format!("CT-1: FAIL (HIL), run {id}"));
    assert_contains(report(&project, &run, "html"), &format!("content: \"CT-1: FAIL (HIL), run {id}\""));
    for part in ["CT-1", id, "FAIL"] {
        assert_contains(&document["sign_off"], part);
    }
    assert_eq!([&document["sections"], &document["page_numbers"]], [4, 4]);
}

#[test]
fn a_reference_from_elsewhere_gets_the_styles_and_the_footer_that_it_lacks() {
    let project = Project::new();
    let theirs = project.program("pandoc").args(["--print-default-data-file", "reference.docx"]).output().unwrap();
    project.write_bytes("reports/pandocs/reference.docx", theirs.stdout);
    let (run, document) = failed_run(&project);
    assert_eq!(json!([document["colour"], document["table_points"]]), json!(["C62828", 8.0]));
    assert_ne!(document["title_points"], 22.0, "its own styles stay");
    for part in [text(&run["execution_id"]), "NUMPAGES"] {
        assert_contains(&document["footer"], part);
    }
}
