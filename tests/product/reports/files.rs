//! Attachments, and the files that a template brings along.

use std::fs;

use super::{import, in_python, measuring_project, report};
use crate::common::*;

const COUNT_PICTURES: &str = "import docx, sys; print(len(docx.Document(sys.argv[1]).inline_shapes))";

fn picture() -> Vec<u8> {
    fs::read(repository("docs/images/report.png")).unwrap()
}

/// Returns the files that the last builder made.
fn build_strictly(project: &Project) -> String {
    project.write("docs/index.md", "# Lab");
    project.write("mkdocs.yml", "site_name: Lab");
    for builder in ["mkdocs", "zensical"] {
        Output::of(project.program(builder).args(["build", "--strict"])).expect(0);
    }
    project.files("site/tests").join("\n")
}

#[test]
fn a_template_shows_a_picture_in_every_format_and_includes_from_a_subfolder() {
    let project = Project::new().env("MKDOC_UPDATE", "true");
    import(&project, "<testcase name='a'/>", &[]);
    project.write_bytes("templates/parts/our logo.png", picture());
    project.write("templates/parts/head.j2", "![logo]({{ image('parts/our logo.png') }})\n");
    for name in ["result", "site_overview", "site_target"] {
        project.write(&format!("templates/{name}.md.j2"), "# Ours\n\n{% include 'parts/head.j2' %}");
    }
    let run = project.json(&["report", "--pandoc", "both"]);
    assert_eq!(run["warnings"], json!([]));
    assert_contains(report(&project, &run, "html"), "src=\"data:image/png;base64,");
    assert_eq!(in_python(&project, COUNT_PICTURES, text(&run["reports"]["docx"])).trim(), "1");
    let markdown = report(&project, &run, "markdown");
    let link = markdown.split(['(', ')']).nth(1).unwrap();
    assert!(project.has(&format!("reports/markdown/pytest/CT-1/{link}")), "{markdown}");
    assert_eq!(project.json(&["publish"])["warnings"], json!([]));
    assert_eq!(build_strictly(&project).matches("our_logo.png").count(), 4);

    project.write_bytes("outside.png", picture());
    project.write("templates/parts/head.j2", "{{ image('../outside.png') }}");
    assert_contains(&project.json(&["report"])["warnings"], "templates/parts/head.j2:1");
}

#[test]
fn odd_attachments_and_printed_links_leave_the_reports_whole() {
    let project = Project::new().env("MKDOC_UPDATE", "true");
    project.write_bytes("whole.png", picture());
    project.write_bytes("cut.png", &picture()[..5_000]);
    project.write("empty.png", "");
    project.write("로그 파일.txt", "log");
    project.tests(
        "
        def test_it(ct_result):
            for name in ['whole.png', 'cut.png', 'empty.png', '로그 파일.txt']: ct_result.attach(name)
            print('![i](x.png) [a](b.md) [c][d]')
            assert 0
        ",
    );
    let run = project.json(&["run", "CT-1", "--pandoc", "docx"]);
    assert_eq!(in_python(&project, COUNT_PICTURES, text(&run["reports"]["docx"])).trim(), "1");
    assert_eq!(report(&project, &run, "markdown").matches("not a valid picture").count(), 2);
    project.cli(&["publish"]).expect(0);
    assert_contains(build_strictly(&project), "4-로그_파일.txt");
}

#[test]
fn attachments_move_with_the_reports_folder_and_a_lost_one_is_a_warning() {
    let project = measuring_project().env("MKDOC_UPDATE", "true");
    let run = project.json(&["run", "CT-1"]);
    fs::rename(project.path("reports"), project.path("out")).unwrap();
    project.registry("[reports]\ndir = 'out'\n[pytest.CT-1]\npath = 'tests/test_it.py'");
    let published = project.json(&["publish"]);
    assert_eq!(published["warnings"], json!([]));
    assert_contains(project.read(text(&published["mkdocs"])), "-vcc.txt)");

    project.remove(&format!("out/attachments/pytest/CT-1/{}/vcc.txt", text(&run["execution_id"])));
    for command in ["publish", "report"] {
        assert_contains(&project.json(&[command])["warnings"], "lacks vcc.txt");
    }
}
