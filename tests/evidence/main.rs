//! A pass cannot be had quietly by weakening the test.

mod approval;
#[path = "../common/mod.rs"]
mod common;
mod reach;
mod ways;

use common::*;

fn run(project: &Project) -> Value {
    project.json(&["run", "CT-1"])
}

/// The kind and the detail of each entry for the case whose id contains `name`, or of each for the registry.
fn entries(project: &Project, run: &Value, name: Option<&str>) -> Vec<(String, String)> {
    let result = project.result(run);
    let is_wanted = |entry: &&Value| match (entry["case_id"].as_str(), name) {
        (Some(id), Some(name)) => id.contains(name),
        (id, name) => id == name,
    };
    let wanted = result["weakened"].as_array().into_iter().flatten().filter(is_wanted);
    wanted.map(|entry| (text(&entry["kind"]).to_owned(), text(&entry["detail"]).to_owned())).collect()
}

fn edit(project: &Project, file: &str, old: &str, new: &str) {
    let before = project.read(file);
    assert_contains(&before, old);
    project.write_bytes(file, before.replace(old, new));
}
