//! The one document, in each format.

use crate::common::*;
use crate::{TESTS, WAIVER, assert_line, id, release};

const READ_DOCX: &str = "
import docx, sys
document = docx.Document(sys.argv[1])
print(len(document.inline_shapes), 'pictures')
for table in document.tables:
    for row in table.rows: print('|'.join(cell.text for cell in row.cells))";

#[test]
fn a_matrix_with_repeats_and_a_waiver_is_one_document() {
    let steps = "steps = [{ target = 'CT-1', matrix = { rev = ['B', 'C'], vcc = [3.0, 3.6] } }, { target = 'CT-1', params = { vcc = 3 }, repeat = 2 }]";
    let project =
        release(&format!("{steps}{WAIVER}{}", WAIVER.replace("test_sleep", "test_gone"))).env("MKDOC_UPDATE", "true");
    project.tests(&format!("{TESTS}@pytest.mark.verifies('REQ-9')\ndef test_other(): pass"));
    project.write("leaky", "");
    let commit = project.commit();
    let plan = project.json(&["plan", "release", "--pandoc", "both"]);
    assert_verdict(&plan, "PASS", "waived");
    assert_eq!(plan["requirements"], json!([{"id": "REQ-1", "status": "PASS"}, {"id": "REQ-2", "status": "WAIVED"}]));
    assert_eq!(project.read("starts"), "B3.0 B3.6 C3.0 C3.6 B3.0 B3.0 ");
    assert_contains(&plan["warnings"], "test_gone matches no failure");
    assert_contains(&plan["warnings"], "tests/test_it.py::test_other verifies `REQ-9`, which is not in spec.csv");
    assert!(!project.has("reports/pandocs") && project.has(text(&plan["result_path"])));

    let markdown = project.read(text(&plan["reports"]["markdown"]));
    let first_page = markdown.split("\n## ").next().unwrap();
    for fact in
        ["**PASS** with waivers", &commit, "fw.bin, SHA-256 7692c3ad", "serial: A17", "**2** | **1** | **0** | **1**"]
    {
        assert_contains(first_page, fact);
    }
    assert_line(&markdown, &["| rev=C | **PASS** | **WAIVED** |"]);
    // The readings at this condition are 1, 5 and 6.
    assert_line(&markdown, &["| rev=B, vcc=3.0 V |", "| 1 to 6 | 0 to 100 | 0 of 3 | 4 | 2.65 | 0.50 |"]);
    assert_line(&markdown, &["Erratum 12 | Quality | 2999-01-01 | Matches 2 failures"]);

    let html = project.read(text(&plan["reports"]["html"]));
    assert_eq!((html.matches("<img src=\"data:image/svg").count(), html.matches("<img").count()), (2, 2));
    assert_contains(html.replace("<wbr>", ""), "&lt;b&gt;leaks&lt;/b&gt; | {{ 7 * 7 }}");
    let read = ["-X", "utf8", "-c", READ_DOCX, text(&plan["reports"]["docx"])];
    let docx = Output::of(project.program(python()).args(read)).expect(0).stdout;
    assert_eq!((docx.lines().next(), docx.matches("|Signature").count()), (Some("2 pictures"), 1));
    assert_line(&docx, &["REQ-2|Sleeps|WAIVED|"]);

    // The waiver was in force then, so taking it away changes no document.
    crate::register(&project, steps);
    let again = project.json(&["report", id(&plan)]);
    assert_eq!(project.read(text(&again["reports"]["markdown"])), markdown);
    let page = project.json(&["publish", "release"]);
    assert_line(&project.read("docs/tests/index.md"), &[&format!("(plans/{}.md)", id(&plan)), "waived"]);
    assert_lacks(project.read(text(&page["mkdocs"])), "{{");
    project.write("mkdocs.yml", "site_name: Site");
    Output::of(project.program(python()).args(["-m", "mkdocs", "build", "--strict", "--quiet"])).expect(0);

    project.remove(text(&plan["runs"][0]["result_path"]));
    assert_contains(project.cli(&["report", id(&plan)]).expect(2).stderr, "one of its results is gone");
}

#[test]
fn a_mock_run_is_no_hardware_evidence_in_a_plan_or_a_batch() {
    let project = release("steps = [{ target = 'CT-1', mode = 'mock' }]");
    let plan = project.json(&["plan", "release"]);
    assert_verdict(&plan, "SKIP", "incomplete");
    let all = project.json(&["run", "--all", "--mode", "mock"]);
    assert_eq!(all["status"], "PASS");
    for reply in [plan, all] {
        let markdown = project.read(text(&reply["reports"]["markdown"]));
        assert_contains(&markdown, "No hardware was tested");
        assert_line(&markdown, &["REQ-1", "INCOMPLETE", "did not run on hardware"]);
        assert_lacks(&markdown, "A17");
    }
}

#[test]
fn a_marked_case_that_some_run_leaves_out_is_no_evidence() {
    let project = release("");
    project.registry(
        "[pytest.CT-1]\npath = 'tests'\nargs = ['-k', 'not slow']\nparams.rev = { choices = ['B', 'C'] }
        [pytest.CT-2]\npath = 'tests'\nverifies = ['REQ-2']
        [plan.release]\nspecification = 'spec.csv'\nsteps = [{ target = 'CT-1', matrix = { rev = ['B', 'C'] } }]",
    );
    project.tests(
        "
        @pytest.mark.verifies('REQ-1')
        def test_rev(ct_params): ct_params['rev'] == 'C' and pytest.skip()
        @pytest.mark.verifies('REQ-2')
        def test_quick(): pass
        @pytest.mark.verifies('REQ-2')
        def test_slow(): assert False",
    );
    let plan = project.json(&["plan", "release"]);
    assert_verdict(&plan, "SKIP", "incomplete");
    assert_eq!(each(&plan["requirements"], "status"), ["INCOMPLETE", "INCOMPLETE"]);
    assert_contains(&plan["warnings"], "CT-2 verifies REQ-2, and is not in this plan");
}

#[test]
fn the_figures_of_a_repeated_series_are_those_of_its_nearer_side() {
    let project = release("steps = [{ target = 'CT-1', repeat = 3 }]");
    project.tests(
        "
        def test_it(ct_result):
            open('starts', 'a').write('x')
            n = len(Path('starts').read_text())
            ct_result.measure('sweep', [10 + n / 10, 50, 88 + n], min=0, max=100)",
    );
    let document = project.read(text(&project.json(&["plan", "release"])["reports"]["markdown"]));
    assert_line(&document, &["| 90 | 1 | 3.33 |"]);
}
