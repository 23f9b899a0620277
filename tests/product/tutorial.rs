//! Follows docs/tutorial.md: writes its files, makes its edits, runs its commands and looks for its outputs.

use std::{env, fs};

use crate::common::*;

/// A line's words, without those that differ from run to run: ids, commits and seconds.
fn steady(line: &str) -> Vec<&str> {
    let words: Vec<_> = line.split_whitespace().collect();
    let is_id = |word: &str| word.len() >= 10 && word.chars().all(|letter| letter.is_ascii_hexdigit() || letter == '_');
    let words: Vec<_> = words.iter().map(|word| word.trim_end_matches("-cause").trim_end_matches("-verify")).collect();
    let steady = words.iter().enumerate().map(|(position, word)| match word.strip_suffix("+edits") {
        Some(commit) if is_id(commit) => "+edits",
        _ if is_id(word) || words.get(position + 1) == Some(&"s") => "",
        _ => word,
    });
    steady.collect()
}

fn follow(project: &Project, session: &str) {
    for step in format!("\n{session}").split("\n$ ").skip(1) {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let output = Output::of(project.program("sh").args(["-c", command]));
        assert_eq!(output.code, i32::from(shown.contains("FAIL  shop")), "{command}\n{}", output.all());
        let mut printed = output.stdout.lines().map(steady);
        for line in shown.lines().filter(|line| !["", "..."].contains(line)) {
            assert!(
                printed.any(|words| words == steady(line)),
                "`{command}` did not print:\n{line}\n\n{}",
                output.all()
            );
        }
    }
}

#[test]
fn the_tutorial_works_as_written() {
    let folders = [binary(), python()].map(|program| program.parent().unwrap().to_owned());
    let path = env::join_paths(folders.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
    let mut project = Project::new().env("PATH", path);
    for role in ["AUTHOR", "COMMITTER"] {
        project =
            project.env(&format!("GIT_{role}_NAME"), "Test").env(&format!("GIT_{role}_EMAIL"), "test@example.invalid");
    }
    let page = fs::read_to_string(repository("docs/tutorial.md")).unwrap().replace("\r\n", "\n");
    for block in page.split("```").skip(1).step_by(2) {
        let (header, body) = block.split_once('\n').unwrap();
        match header.split('"').nth(1) {
            None => follow(&project, body),
            Some(file) if header.starts_with("diff") => {
                let (old, new) = body[1..].split_once("\n+").unwrap();
                assert_contains(project.read(file), old);
                project.write_bytes(file, project.read(file).replace(old, new.trim_end()));
            }
            Some(file) => project.write_bytes(file, body),
        }
    }
    assert_eq!(project.json(&["history", "shop"])["total"], 15);
}
