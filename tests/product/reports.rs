//! Markdown, HTML, DOCX and JUnit reports, templates, and pruning.

mod caveats;
mod docx;
mod files;
mod measured;

use std::{env, fs};

use crate::common::*;

const MEASURING: &str = r#"
    def test_rails(ct_result):
        ct_result.device(serial="A17")
        ct_result.measure("vcc", float(Path("vcc.txt").read_text()), unit="V", min=3.2, max=3.4)
        ct_result.measure("ripple", [1, 3, 2], unit="mV", max=5)
        ct_result.attach("vcc.txt")
"#;

pub fn measuring_project() -> Project {
    let project = Project::new();
    project.registry("[pytest.CT-1]\npath = 'tests/test_it.py'\nartifacts = ['vcc.txt']\nverifies = ['REQ-1']");
    project.tests(MEASURING);
    project.write("vcc.txt", "3.3");
    project
}

/// A result without the wait for pytest.
pub fn import(project: &Project, cases: &str, options: &[&str]) -> Value {
    project.write("cases.xml", &format!("<testsuite>{cases}</testsuite>"));
    project.json(&[&["import", "cases.xml", "--as", "CT-1"], options].concat())
}

fn report(project: &Project, run: &Value, format: &str) -> String {
    project.read(text(&run["reports"][format]))
}

fn in_python(project: &Project, script: &str, argument: &str) -> String {
    Output::of(project.program(python()).args(["-X", "utf8", "-c", script, argument])).expect(0).stdout
}

#[test]
fn a_report_has_margins_plots_changes_and_provenance_in_every_format() {
    let project = measuring_project();
    let mut host = project.serve();
    let first = host.run("CT-1");
    project.write("vcc.txt", "3.61");
    let run = host.call("run_test_pytest", json!({"test_id": "CT-1", "pandoc": "both"}));
    assert_eq!(run["warnings"], json!([]));

    let markdown = report(&project, &run, "markdown");
    assert!(markdown.starts_with("# CT-1: **FAIL**\n\n> **Mock run"), "{markdown}");
    assert_contains(&markdown, "| vcc | **fail** | 3.61 | 3.2 | 3.4 | 0.41 / -0.21 | V | test_rails |");
    for part in ["3.3 → 3.61 V", "**Newly failing:**", text(&first["execution_id"]), "serial: A17", "SHA-256 "] {
        assert_contains(&markdown, part);
    }
    let folder = project.path(text(&run["reports"]["markdown"])).with_file_name("");
    let links: Vec<_> = markdown.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()).collect();
    assert_eq!(links.len(), 4, "a series, two trends and an attachment");
    assert!(links.iter().all(|link| folder.join(link).is_file()), "{links:?}");

    let html = report(&project, &run, "html");
    assert_eq!(html.matches("src=\"data:image/svg+xml").count(), 3);
    assert_contains(&html, "href=\"data:application/octet-stream;base64,My42MQ==\"");
    assert_eq!(html.matches("src=").count() + html.matches("href=").count(), 4, "nothing is outside the file");

    let script = "import docx, sys; d = docx.Document(sys.argv[1]); \
        print(len(d.inline_shapes), d.paragraphs[0].style.name, d.tables[-1].cell(3, 0).text, d.sections[0].footer._element.xml)";
    let document = in_python(&project, script, text(&run["reports"]["docx"]));
    assert!(document.starts_with("3 Title Approved by") && document.contains("NUMPAGES"), "{document}");
}

#[test]
fn without_pandoc_html_is_written_and_docx_is_a_warning() {
    let project = Project::new().env("PATH", env::temp_dir().join("no programs"));
    import(&project, "<testcase name='a'/>", &[]);
    let run = project.serve().call("update_latest_result", json!({"test_type": "pytest", "pandoc": "both"}));
    assert_verdict(&run, "PASS", "passed");
    assert_contains(&run["warnings"], "Install Pandoc");
    assert_contains(report(&project, &run, "html"), "<table>");
    assert!(run["reports"]["docx"].is_null());
}

#[test]
fn ten_thousand_cases_with_one_cause_make_a_short_report() {
    let project = Project::new();
    let case = |n: usize| {
        let failure = if n.is_multiple_of(10) { "<failure message='OSError: the board is gone'/>" } else { "" };
        format!("<testcase classname='suite{}' name='case{n}'>{failure}</testcase>", n / 500)
    };
    let run = import(&project, &(0..10_000).map(case).collect::<String>(), &[]);
    let markdown = report(&project, &run, "markdown");
    assert!(markdown.lines().count() < 400);
    for part in ["### 1000 cases with one cause", "| suite19 | 450 | 50 |", "800 more cases"] {
        assert_contains(&markdown, part);
    }
}

#[test]
fn a_diagnosis_joins_the_report_as_a_models_text() {
    let project = Project::new();
    let run = import(&project, "<testcase name='a'><failure message='no'/></testcase>", &[]);
    let diagnosis = json!({"state": "done", "name": "m", "cause": "<b>clock</b>\n# tree", "suggestion": "![x](y)"});
    project.write(&text(&run["result_path"]).replace("_result", "_diagnosis"), &diagnosis.to_string());
    let html = report(&project, &project.json(&["report", "--pandoc", "html"]), "html");
    for part in ["Written by a language model, m", "&lt;b&gt;clock&lt;/b&gt; # tree", "![x](y)"] {
        assert_contains(&html, part);
    }
}

#[test]
fn a_projects_template_is_used_and_a_broken_one_names_its_line() {
    let project = Project::new();
    import(&project, "<testcase name='a|b'/>", &[]);
    project.write("templates/result.md.j2", "\u{feff}Ours: {{ run.cases[0].id }}\r\n");
    assert_eq!(report(&project, &project.json(&["report"]), "markdown"), "Ours: a\\|b\n");

    let runaway = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    for broken in ["{{ run.statsu }}", "{% if %}", "{% include '../test_envs.toml' %}", runaway] {
        project.write("templates/result.md.j2", &format!("# Ours\n\n{broken}\n"));
        let run = project.json(&["report"]);
        assert_contains(&run["warnings"], "templates/result.md.j2:3");
        assert_contains(report(&project, &run, "markdown"), "## Provenance");
    }
}

#[test]
fn starting_files_work_as_they_are_and_replace_nothing() {
    let project = Project::new();
    import(&project, "<testcase name='a'/>", &[]);
    project.write("templates/summary.md.j2", "ours");
    project.cli(&["templates"]).expect(0);
    assert_eq!((project.files("templates").len(), project.read("templates/summary.md.j2")), (6, "ours".into()));

    project.cli(&["reference-docx"]).expect(0);
    let restyle =
        "import docx, sys; d = docx.Document(sys.argv[1]); d.styles['Title'].font.name = 'Ours'; d.save(sys.argv[1])";
    in_python(&project, restyle, "reports/pandocs/reference.docx");
    assert_contains(project.cli(&["reference-docx"]).expect(2).all(), "already exists");
    let run = project.json(&["report", "--pandoc", "both"]);
    assert_eq!(run["warnings"], json!([]));
    let font = "import docx, sys; print(docx.Document(sys.argv[1]).styles['Title'].font.name)";
    assert_eq!(in_python(&project, font, text(&run["reports"]["docx"])).trim(), "Ours");

    project.write("reports/pandocs/reference.docx", "not a Word file");
    let run = project.json(&["report", "--pandoc", "docx"]);
    assert_contains(&run["warnings"], "built-in look");
    assert_eq!(in_python(&project, font, text(&run["reports"]["docx"])).trim(), "None");
}

#[test]
fn a_report_that_cannot_be_written_leaves_the_verdict_alone() {
    let project = Project::new();
    project.tests("def test_it(): pass");
    project.write("reports/markdown", "a file where the folder should be");
    let run = project.serve().run("CT-1");
    assert_verdict(&run, "PASS", "passed");
    assert_contains(&run["warnings"], "_result.md was not written");
}

#[test]
fn the_latest_result_is_a_full_run_and_is_not_changed() {
    let project = Project::new();
    project.tests("def test_it(): assert Path('mended').exists()");
    let mut host = project.serve();
    assert_eq!(host.refusal("update_latest_result", json!({"test_type": "pytest"})).code, "not_found");
    let full = host.run("CT-1");
    project.write("mended", "");
    let rerun = host.call("rerun_failed", json!({}));
    let before = project.read(text(&full["result_path"]));
    project.remove("reports/markdown");

    let again = host.call("update_latest_result", json!({"test_type": "pytest", "test_id": "ct-1"}));
    assert_eq!(again["execution_id"], full["execution_id"]);
    assert_contains(report(&project, &again, "markdown"), "FAIL");
    assert_eq!(project.read(text(&full["result_path"])), before);
    let named =
        host.call("update_latest_result", json!({"test_type": "pytest", "execution_id": rerun["execution_id"]}));
    assert_contains(report(&project, &named, "markdown"), "not a result for the whole test");

    for (arguments, code) in [
        (json!({"test_type": "unittest", "execution_id": full["execution_id"]}), "invalid_argument"),
        (json!({"test_type": "pytest", "execution_id": "../x"}), "not_found"),
        (json!({"test_type": "pytest", "test_id": "../x"}), "unknown_target"),
    ] {
        assert_eq!(host.refusal("update_latest_result", arguments).code, code);
    }
}

#[test]
fn junit_and_the_summary_never_show_an_error_as_a_pass() {
    let project = Project::new();
    project
        .tests("def test_a(): pass\ndef test_b(): raise ValueError('<a> & \"b\" \\x00')\ndef test_c(): pytest.skip()");
    project.cli(&["run", "CT-1"]).expect(1);
    project.write("summary.md", "An earlier step\n");
    project.cli(&["report", "CT-1", "--junit", "out/junit.xml", "--summary", "summary.md"]).expect(0);
    let summary = project.read("summary.md");
    assert!(summary.starts_with("An earlier step\n") && summary.contains("CT-1: **FAIL** (mock)"), "{summary}");
    let script =
        "import sys, xml.etree.ElementTree as x; print(x.parse(sys.argv[1]).find('.//failure').get('message'))";
    assert_contains(in_python(&project, script, "out/junit.xml"), "ValueError: <a> & \"b\"");
    assert_eq!(counts(&project.json(&["import", "out/junit.xml", "--as", "CT-1"])), "1 passed, 1 failed, 1 skipped");

    project.tests("");
    project.cli(&["run", "CT-1"]).expect(3);
    assert_contains(project.cli(&["report", "--junit", "-"]).expect(0).stdout, "<error message=\"No test was found\"");
}

#[test]
fn junit_shows_a_failed_safe_state_beside_a_failed_case() {
    let project = Project::new().allow_hil();
    project.registry(
        "[equipment.psu]\nsafe_state = ['{python}', '-c', 'raise SystemExit(1)']
         [pytest.CT-1]\npath = 'tests/test_it.py'\nfixture_modes = ['hil']\nequipment = ['psu']",
    );
    project.tests("def test_it(): assert 0");
    project.cli(&["run", "CT-1", "--mode", "hil"]).expect(3);
    let xml = project.cli(&["report", "--junit", "-"]).expect(0).stdout;
    assert_contains(&xml, "failures=\"1\" errors=\"1\"");
    assert_contains(&xml, "safe_state");
}

#[test]
fn a_report_says_when_the_run_before_it_was_pruned() {
    let project = Project::new();
    let runs = [(1, ""), (2, "<failure/>"), (3, "<failure/>")]
        .map(|(time, result)| import(&project, &format!("<testcase name='a' time='{time}'>{result}</testcase>"), &[]));
    assert_eq!(project.json(&["prune", "--keep", "1"])["total"], 1);
    let markdown = report(&project, &project.json(&["report"]), "markdown");
    assert_contains(&markdown, &format!("was {}. Its result is gone", text(&runs[1]["execution_id"])));
    assert_lacks(&markdown, text(&runs[0]["execution_id"]));
    assert_lacks(&markdown, "Newly failing");
}

#[test]
fn prune_keeps_the_last_pass_of_each_mode_and_station() {
    let project = Project::new();
    let (pass, fail) = ("", "<failure/>");
    let runs = [(1, pass, "a"), (2, pass, "a"), (3, pass, "b"), (4, fail, "a"), (5, fail, "a"), (6, fail, "b")];
    let runs = runs.map(|(time, result, station)| {
        import(&project, &format!("<testcase name='a' time='{time}'>{result}</testcase>"), &["--station", station])
    });
    let pruned = project.json(&["prune", "--keep", "1"]);
    assert_eq!(each(&pruned["runs"], "execution_id"), [0, 3].map(|n| text(&runs[n]["execution_id"])));
}

#[test]
fn prune_removes_whole_runs_and_keeps_the_latest_and_the_published() {
    let project = measuring_project().env("MKDOC_UPDATE", "true");
    let id = |run: Value| text(&run["execution_id"]).to_owned();
    let other_station = id(import(&project, "<testcase name='a'/>", &["--station", "bench_2"]));
    let published = id(project.json(&["run", "CT-1"]));
    project.cli(&["publish"]).expect(0);
    let old = id(project.json(&["run", "CT-1", "--pandoc", "html"]));
    let latest = id(project.json(&["run", "CT-1"]));
    let files_of = |id: &str| project.files("reports").into_iter().filter(|file| file.contains(id)).count();
    let before = [&other_station, &published, &old, &latest].map(|id| files_of(id));

    for unclear in [&["prune"][..], &["prune", "--older-than", "soon"], &["prune", "CT-9", "--keep", "1"]] {
        project.cli(unclear).expect(2);
    }
    assert_eq!(project.json(&["prune", "--older-than", "1d", "--keep", "1"])["total"], 0);
    assert_eq!(each(&project.json(&["prune", "--keep", "0", "--dry-run"])["runs"], "execution_id"), [&old]);
    assert!(files_of(&old) >= 7);

    project.cli(&["prune", "--older-than", "0d"]).expect(0);
    assert_eq!(
        [&other_station, &published, &old, &latest].map(|id| files_of(id)),
        [before[0], before[1], 0, before[3]]
    );
    assert!(!fs::exists(project.path(&format!("reports/attachments/pytest/CT-1/{old}"))).unwrap());
    assert_eq!(project.json(&["history", "CT-1"])["total"], 3);
}
