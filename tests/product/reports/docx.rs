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

#[test]
fn a_company_template_has_the_footer_on_its_first_page_and_room_for_the_plots() {
    let project = Project::new();
    project.cli(&["reference-docx"]).expect(0);
    let edit = "
import docx, sys
d = docx.Document(sys.argv[1])
d.sections[0].different_first_page_header_footer = True
d.sections[0].left_margin = d.sections[0].right_margin = docx.shared.Cm(4)
d.styles['Normal'].style_id = 'a'
d.styles['Table Text'].delete()
d.save(sys.argv[1])";
    in_python(&project, edit, "reports/pandocs/reference.docx");
    project.tests("def test_output_voltage_under_full_load(ct_result): ct_result.measure('vcc', 1, max=2)");
    project.cli(&["run", "CT-1"]).expect(0);
    let run = project.json(&["run", "CT-1", "--pandoc", "docx"]);
    let check = "
import docx, sys
d = docx.Document(sys.argv[1])
table = next(table for table in d.tables if table._element.xpath('.//w:drawing'))
columns, page = [column.width for column in table.columns], d.sections[0]
room = max(columns) / sum(columns) * (page.page_width - page.left_margin - page.right_margin)
print(int(table._element.xpath('.//wp:extent/@cx')[0]) < room, 'CT-1: PASS' in page.first_page_footer._element.xml)
print(d.styles['Table Text'].element.basedOn_val in [style.style_id for style in d.styles])";
    let said = in_python(&project, check, text(&run["reports"]["docx"]));
    assert_eq!(said.split_whitespace().collect::<Vec<_>>(), ["True"; 3]);
}
