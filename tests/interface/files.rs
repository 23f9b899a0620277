//! The commands and tools that read or write a project's files.

use crate::common::*;
use crate::transcript::*;

#[test]
fn reports_and_pages() {
    let project = Project::new().env("MKDOC_UPDATE", "true");
    project.registry(&format!("[pytest.CT-1]\n{}\nverifies = ['REQ-1']", copying("fail.xml")));
    project.write("pass.xml", PASSING_XML);
    project.write("fail.xml", FAILING_XML);
    let mut t = Transcript::new(&project);
    t.command("import pass.xml --as CT-1 --branch main --commit 3f2a9c1 --station ci --mode mock");
    t.both("import pass.xml fail.xml --as CT-1 --each");
    t.host.run("CT-1");
    let run = id(&t.host.run("CT-1"));

    t.request("resources/list", json!({}));
    for file in ["result", "report", "log"] {
        let uri = format!("test-envs://runs/{run}/{file}");
        let mut content = t.host.request("resources/read", json!({"uri": uri}))["contents"][0].take();
        let body = content.as_object_mut().unwrap().remove("text").unwrap();
        t.add_json("resources/read", &content);
        match file {
            "result" => t.add_json("its text", &serde_json::from_str(text(&body)).unwrap()),
            _ => t.add_text("its first line", text(&body).lines().next().unwrap_or_default()),
        }
    }

    t.tool("update_latest_result", json!({"test_type": "pytest", "test_id": "CT-1", "pandoc": "html"}));
    t.both("report CT-1 --junit out/junit.xml --summary out/summary.md");
    t.tool("update_mkdocs", json!({"test_type": "pytest", "execution_id": run}));
    t.both("publish CT-1");
    t.both("publish --all");
    project.write("docs/tests/index.md", "Written by hand.");
    t.both("publish CT-1");
    t.command("publish CT-1 --force");
    t.both("prune --keep 1 --dry-run");
    t.command("prune CT-1 --older-than 30d");
    t.command("prune --keep 1");
    t.command("templates");
    t.command("templates --json");
    t.check("reports");
}

#[test]
fn adopting_a_project() {
    let project = Project::new();
    project.remove("test_envs.toml");
    project.tests("@pytest.mark.ct(test_id='CT-UART-001', category='uart')\ndef test_echo(): pass");
    project.write("tests/unit/test_sum.py", "def test_sum(): pass");
    let mut t = Transcript::new(&project);
    t.command("init --host claude");
    t.add_text("test_envs.toml", &project.read("test_envs.toml"));
    t.both("init");
    project.remove("test_envs.toml");
    t.command("init --json");
    project.registry("[pytest.CT-UART-001]\npath = 'tests/test_it.py'\n[unittest.unit]\npath = 'tests/unit'");
    t.both("check");
    project.registry("[pytest.CT-GONE]\npath = 'tests/test_gone.py'");
    t.command("check");
    t.both("check --strict");
    t.check("adopting");
}
