//! A small project with a bug that can be switched on.

use crate::common::*;

pub const BUG: &str = "return price - 2";
const SHOP: &str = "
    def net(price):
        return price - 1

    # first

    def gross(price):
        return price + 1

    # second
    ";
pub const TESTS: &str = "
    import shop
    def test_net(): assert shop.net(5) == 4
    def test_gross(): assert shop.gross(5) == 6
    ";

/// With one commit, which passes.
pub fn shop() -> Project {
    let project = Project::new();
    project.write("shop.py", SHOP);
    project.tests(TESTS);
    project.commit();
    project
}

#[track_caller]
pub fn edit(project: &Project, file: &str, from: &str, to: &str) {
    assert_contains(project.read(file), from);
    project.write_bytes(file, project.read(file).replacen(from, to, 1));
}

pub fn plant(project: &Project) {
    edit(project, "shop.py", "return price - 1", BUG);
}

pub fn repair(project: &Project) {
    edit(project, "shop.py", BUG, "return price - 1");
}

/// Commits what is there, with a harmless edit of the comment `which`.
pub fn commit(project: &Project, which: &str) -> String {
    edit(project, "shop.py", &format!("# {which}"), &format!("# {which}!"));
    project.commit()
}

/// Runs CT-1, and returns the run's id.
#[track_caller]
pub fn run(project: &Project, status: &str) -> String {
    let run = project.json(&["run", "CT-1"]);
    assert_eq!(run["status"], status, "{run:#}");
    text(&run["execution_id"]).into()
}

#[track_caller]
pub fn assert_found(cause: &Value, commit: Option<&str>, changed_line: &str) {
    let summary = (text(&cause["status"]), text(&cause["verdict"]), cause["commit"].as_str(), &cause["confirmed"]);
    assert_eq!(summary, ("FAIL", "found", commit, &json!(true)), "{cause:#}");
    let [diff] = each(&cause["hunks"], "diff")[..] else { panic!("{cause:#}") };
    assert!(diff.lines().any(|line| line.starts_with('+') && line.contains(changed_line)), "{cause:#}");
}
