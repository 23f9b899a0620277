//! Checkouts in which git hides, lacks or refuses something, or would start a program.

use super::*;

fn git_of(project: &Project) -> Value {
    project.result(&project.json(&["run", "CT-1"]))["git"].clone()
}

#[test]
fn edits_that_git_was_told_not_to_see_count() {
    let project = shop(Project::new());
    project.write("sdk/unused.c", "int unused;");
    project.write("limits.txt", "1");
    project.commit();
    project.git(&["sparse-checkout", "set", "--no-cone", "/*", "!/sdk"]);
    let clean = git_of(&project);
    assert_eq!((project.has("sdk"), &clean["dirty"]), (false, &json!(false)));
    project.git(&["sparse-checkout", "disable"]);

    project.git(&["update-index", "--skip-worktree", "shop.py"]);
    project.git(&["update-index", "--assume-unchanged", "limits.txt"]);
    assert_eq!(git_of(&project), clean);
    break_shop(&project);
    project.remove("limits.txt");
    let index = std::fs::read(project.path(".git/index")).unwrap();
    assert_eq!(project.json(&["run", "CT-1"])["failures"][0]["history"], "new");
    assert_eq!(each(&project.json(&["diff"])["files"], "path"), ["limits.txt", "shop.py"]);
    assert_eq!(std::fs::read(project.path(".git/index")).unwrap(), index);

    let edited = git_of(&project);
    project.git(&["update-index", "--no-skip-worktree", "shop.py"]);
    project.git(&["update-index", "--no-assume-unchanged", "limits.txt"]);
    project.commit();
    assert_eq!(text(&git_of(&project)["fingerprint"]), edited["fingerprint"]);
}

#[test]
fn a_shallow_clone_says_what_its_diff_lacks() {
    let origin = shop(Project::new());
    origin.git(&["checkout", "-b", "work"]);
    origin.write("on_work.py", "");
    origin.commit();
    origin.git(&["checkout", "main"]);
    origin.write("later_on_main.py", "");
    origin.commit();
    let clone = origin.neighbour("clone");
    clone.remove("test_envs.toml");
    let source = url::Url::from_directory_path(&origin.root).unwrap();
    clone.git(&["clone", "--depth=1", "--branch=work", source.as_str(), "."]);
    assert_contains(&clone.json(&["diff"])["warnings"], "shallow and has no main branch");

    clone.git(&["fetch", "--depth=1", "origin", "main:main"]);
    break_shop(&clone);
    let diff = clone.json(&["diff"]);
    assert_eq!(each(&diff["files"], "path"), ["shop.py"]);
    assert_contains(&diff["warnings"], "git fetch --unshallow");

    clone.git(&["fetch", "--unshallow", "origin", "main", "work"]);
    let diff = clone.json(&["diff"]);
    assert_eq!(each(&diff["files"], "path"), ["shop.py", "on_work.py"]);
    assert_lacks(diff, "shallow");
}

#[test]
fn a_checkout_that_git_refuses_gives_a_warning() {
    let project = shop(Project::new()).env("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1");
    // The settings of a CI machine may trust every folder.
    let project = project.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CONFIG_GLOBAL", "no such file");
    let run = project.json(&["run", "CT-1"]);
    assert_verdict(&run, "PASS", "passed");
    assert_contains(&run["warnings"], "lacks its commit");
    assert_contains(&run["warnings"], "safe.directory");
    assert_contains(project.serve().refusal("get_branch_diff", json!({})).message, "safe.directory");
}

#[test]
#[cfg(unix)]
fn tools_that_only_read_start_no_program_of_the_repository() {
    let project = shop(Project::new());
    let module = project.neighbour(&format!("{}/module", project.root.file_name().unwrap().display()));
    for (folder, filter) in [(&module, "inner"), (&project, "outer")] {
        folder.write(".gitattributes", &format!("*.dat filter={filter}\n*.py diff=shown\n"));
        folder.write("table.dat", "first");
        folder.commit();
    }
    let (trap, sprung) = (project.path(".git/hooks/post-index-change"), project.path(".git/sprung"));
    project
        .write_bytes(".git/hooks/post-index-change", format!("#!/bin/sh\necho \"$1\" >>'{}'\ncat\n", sprung.display()));
    Output::of(project.program("chmod").arg("+x").arg(&trap)).expect(0);
    for key in ["core.fsmonitor", "diff.external", "diff.shown.textconv", "diff.shown.command", "filter.outer.clean"] {
        project.git(&["config", key, &format!("'{}' {key}", trap.display())]);
    }
    project.git(&["config", "filter.outer.required", "true"]);
    module.git(&["config", "filter.inner.clean", &format!("'{}' filter.inner.clean", trap.display())]);
    for folder in [&project, &module] {
        folder.write("table.dat", "other");
    }
    break_shop(&project);

    let mut host = project.serve();
    let failed = host.run("CT-1");
    assert!(project.read(".git/sprung").lines().all(|program| program.starts_with("filter.")));
    project.remove(".git/sprung");
    let diff = host.call("get_branch_diff", json!({}));
    host.call("diagnose_failure", about(&failed));
    assert!(!sprung.exists(), "{}", project.read(".git/sprung"));
    assert_eq!(each(&diff["files"], "path"), ["shop.py", "module", "table.dat"]);
    assert_contains(&diff["files"][2]["withheld"], "filter");
    assert_lacks(&diff["diff"], "other");
}

#[test]
fn the_recorded_tree_is_the_one_that_a_commit_would_have() {
    let project = shop(Project::new());
    let files = ["file", "moved/x", "same", "staged", "tool", ".env", "odd \"name\""];
    files.iter().for_each(|file| project.write(file, "old"));
    project.commit();
    let changes = "rm file; mkdir file; echo new > file/inner; echo new > staged; git add -A; mv moved there; \
        ln -s there moved; chmod +x tool; git rm -q --cached same .env; echo .env >> .gitignore; echo KEY=1 > .env; \
        echo new > odd*; echo new > intended; git add -N intended";
    Output::of(project.program("bash").args(["-ec", changes])).expect(0);
    let edited = git_of(&project);
    project.commit();
    assert_eq!(edited["tree"], project.git(&["rev-parse", "HEAD^{tree}"]).trim());
    assert_eq!(text(&edited["fingerprint"]), git_of(&project)["fingerprint"]);
}
