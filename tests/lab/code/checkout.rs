//! What the scratch checkout holds, and what it keeps out.

use super::{noise, state_of};
use crate::common::*;
use crate::rig::*;
use crate::twins::*;

fn printed(caller: &Project, run: &Value, label: &str) -> String {
    assert_verdict(run, "PASS", "passed");
    caller.log(run).lines().find_map(|line| Some(line.split_once(label)?.1.trim().to_owned())).unwrap()
}

#[test]
fn only_changes_are_sent_and_written_and_only_inputs_are_brought() {
    let lab = Lab::new(&["bench"]);
    let project = lab.with_a_bug("bench");
    project.write("table.txt", &hex::encode(noise(50_000)).replace('a', "\n"));
    project.tests(
        r#"
        def test_it():
            print("stamp:", os.stat("board.py").st_mtime_ns, os.listdir("build"))
            print("inputs:", [Path(name).read_text().strip() for name in ("local.cfg", "data/a.txt", ".env")])
            print("files:", sorted(str(path) for path in Path().glob("*.tmp")), os.path.getsize("table.txt"))
            print("version:", subprocess.check_output(["git", "describe", "--tags"], text=True))
            for name in ("left.tmp", "build/main.o", "data/a.txt"):
                open(name, "a").close()
        "#,
    );
    let (station, caller) = lab.accepting(project);
    station.project.git(&["tag", "v1"]);
    station.project.write(".git/info/exclude", "build/\ndata/\n*.cfg\n");
    for file in ["local.cfg", "data/a.txt", ".env", "build/today.o"] {
        station.project.write(file, "one");
    }
    caller.write("gone.tmp", "");
    let first = run_on(&caller, "bench", &[]);
    assert_eq!(
        [printed(&caller, &first, "inputs:"), printed(&caller, &first, "version:")],
        ["['one', 'one', 'one']", "v1"]
    );

    caller.remove("gone.tmp");
    caller.write_bytes("table.txt", caller.read("table.txt") + "one more line\n");
    station.project.write("local.cfg", "second");
    let second = run_on(&caller, "bench", &[]);
    assert_eq!(printed(&caller, &second, "stamp:"), printed(&caller, &first, "stamp:").replace("[]", "['main.o']"));
    assert_eq!(printed(&caller, &second, "inputs:"), "['second', 'one', 'one']");
    assert_eq!(printed(&caller, &second, "files:"), format!("[] {}", caller.read("table.txt").len()));
    assert!(lab.sent_bytes("bench")[1] < 1000, "{:?}", lab.sent_bytes("bench"));

    // Too large for the tree that a result names, and for one message.
    caller.write_bytes("table.txt", noise(3 << 20));
    assert_eq!(printed(&caller, &run_on(&caller, "bench", &[]), "files:"), format!("[] {}", 3 << 20));
    assert_eq!(station.project.files("build"), ["build/today.o"]);
}

#[test]
fn an_editable_install_and_pythonpath_lead_to_the_callers_code() {
    let lab = Lab::new(&["bench"]);
    let project = lab.with_a_bug("bench");
    let (packages, root) = (project.virtualenv(".venv"), project.root.to_str().unwrap().to_owned());
    project.write(&format!("{packages}/by_path.pth"), &format!("{root}/src\nimport finder"));
    let finder = "
        import importlib.util, pathlib, sys
        class Finder:
            def find_spec(name, path, target=None):
                if name == 'mapped':
                    return importlib.util.spec_from_file_location(name, pathlib.Path(sys.prefix).parent / 'm/__init__.py')
        sys.meta_path.append(Finder)";
    project.write(&format!("{packages}/finder.py"), finder);
    project.write(".venv/.gitignore", "*");
    let registry = project.read("test_envs.toml");
    let python = registry.lines().find(|line| line.starts_with("python")).unwrap();
    project.write_bytes("test_envs.toml", registry.replace(python, &format!("env.PYTHONPATH = '{root}/lib'")));
    let modules = ["src/by_path.py", "m/__init__.py", "m/inner.py", "lib/by_variable.py"];
    modules.iter().for_each(|module| project.write(module, "GAIN = 200"));
    project.write("src/removed.py", "");
    project.tests(
        r#"
        CHECK = "import by_path, by_variable, mapped.inner as i, mapped as m; assert by_path.GAIN == by_variable.GAIN == m.GAIN == i.GAIN == 1"
        def test_it():
            exec(CHECK)
            subprocess.run([sys.executable, "-c", CHECK], check=True)
            with pytest.raises(ImportError):
                import removed
        "#,
    );
    let (_station, caller) = lab.accepting(project);
    modules.iter().for_each(|module| caller.write(module, "GAIN = 1"));
    caller.remove("src/removed.py");
    assert_verdict(&run_on(&caller, "bench", &[]), "PASS", "passed");
}

#[test]
fn a_project_below_the_top_gets_the_edits_in_its_submodule() {
    let lab = Lab::new(&["bench"]);
    let project = lab.with_a_bug("bench");
    let library = project.neighbour("library");
    library.write("gain.txt", "200");
    library.write_bytes("large.bin", noise(100_000));
    library.commit();
    project.write("fw/test_envs.toml", &project.read("test_envs.toml"));
    project.write("fw/tests/test_it.py", "def test_it(): assert int(open('../vendor/gain.txt').read()) == 1");
    project.commit();
    let with_files = ["-c", "protocol.file.allow=always", "submodule"];
    project.git(&[&with_files[..], &["add", library.root.to_str().unwrap(), "vendor"]].concat());
    let (station, caller) = lab.accepting(project.env("TEST_ENVS_REGISTRY", "fw"));
    let caller = caller.env("TEST_ENVS_REGISTRY", "fw");
    let not_checked_out = run_on(&caller, "bench", &[]);
    assert_contains(&not_checked_out["failures"], "200 == 1");

    caller.git(&[&with_files[..], &["update", "--init"]].concat());
    caller.write("vendor/gain.txt", "1");
    let before = [state_of(&caller), state_of(&station.project)];
    assert_verdict(&run_on(&caller, "bench", &[]), "PASS", "passed");
    assert!(lab.sent_bytes("bench").iter().sum::<usize>() < 2000, "{:?}", lab.sent_bytes("bench"));
    assert_eq!([state_of(&caller), state_of(&station.project)], before);
}

#[cfg(unix)]
#[test]
fn no_link_leads_out_unless_the_station_has_it_too() {
    use std::os::unix::fs::symlink;

    let lab = Lab::new(&["bench"]);
    let project = lab.with_a_bug("bench");
    let outside = project.neighbour("outside");
    symlink(&outside.root, project.path("sdk")).unwrap();
    project
        .tests("def test_it(): print('links:', sorted(str(path) for path in Path().iterdir() if path.is_symlink()))");
    let (station, caller) = lab.accepting(project);
    let home = station.project.root.to_str().unwrap();
    for (link, target) in [("inside", "board.py"), ("here", "."), ("up", "here/.."), ("home", home), ("far", "../../x")]
    {
        symlink(target, caller.path(link)).unwrap();
    }
    let run = run_on(&caller, "bench", &[]);
    assert_eq!(printed(&caller, &run, "links:"), "['here', 'inside', 'sdk']");
    assert_contains(&run["warnings"], "left out: far, home, up.");

    // A folder where the last run had a link.
    std::fs::remove_file(caller.path("sdk")).unwrap();
    caller.write("sdk/new.txt", "");
    assert_eq!(printed(&caller, &run_on(&caller, "bench", &[]), "links:"), "['here', 'inside']");
    assert_eq!(outside.files("."), ["./test_envs.toml"]);
}

#[test]
fn a_tree_with_a_path_that_git_forbids_is_not_written() {
    use test_envs::scratch::{Checkout, Layout, Scratch};

    let project = Project::new();
    project.commit();
    let store = test_envs::registry::Registry::load(&project.path("test_envs.toml")).unwrap().store();
    let space = project.root.with_file_name("space");
    for name in ["..", ".git", ".GIT", "git~1"] {
        let scratch = Scratch::open_in(&space, &store, &[]).unwrap();
        let objects = &scratch.objects;
        let tree = |line: String| objects.ask(&["mktree"], line.as_bytes()).unwrap().trim().to_owned();
        let inner = tree(format!("100644 blob {}\tplanted\n", objects.write_blob(b"x").unwrap()));
        let layout = Layout { tree: tree(format!("040000 tree {inner}\t{name}\n")), ..Layout::default() };
        let mut checkout = Checkout::of(scratch, None);
        assert!(checkout.try_lock().unwrap());
        assert_contains(checkout.lay(&layout, "this test", &[], &[]).err().unwrap(), "invalid path");
        checkout.leave("this test");
    }
    assert!(!project.files("..").iter().any(|file| file.ends_with("planted")));

    // The space of a project that is gone goes when another is used.
    let other = project.neighbour("other");
    other.commit();
    let areas = || std::fs::read_dir(&space).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir()).count();
    let store = test_envs::registry::Registry::load(&other.path("test_envs.toml")).unwrap().store();
    drop(Scratch::open_in(&space, &store, &[]).unwrap());
    assert_eq!(areas(), 2);
    std::fs::remove_dir_all(&project.root).unwrap();
    drop(Scratch::open_in(&space, &store, &[]).unwrap());
    assert_eq!(areas(), 1);
}

#[test]
fn a_build_of_other_code_is_never_taken_for_the_callers() {
    let lab = Lab::new(&["bench"]);
    let project = lab.with_a_bug("bench");
    let target = |name, rest| format!("[pytest.{name}]\npath = 'tests'\nartifacts = ['build/app']\n{rest}\n");
    lab.configure(&project, &(target("BUILD", "prepare = [['make', '-s']]") + &target("FLASH", "")));
    project.write_bytes(
        "Makefile",
        "build/app: build/a.o\n\tcat $< > $@\nbuild/a.o: a.c\n\tmkdir -p build; echo good > $@\n",
    );
    project.write("a.c", "");
    project.tests("def test_it(): assert Path('build/app').read_text().strip() == 'good'");
    let (station, caller) = lab.accepting(project);
    station.project.write(".git/info/exclude", "build/");
    let status = |name| caller.json(&["run", name, "--station", "bench"])["status"].take();
    assert_eq!([status("BUILD"), status("FLASH")], ["PASS", "PASS"]);
    caller.write("a.c", "int edited;");
    assert_eq!([status("FLASH"), status("BUILD")], ["FAIL", "PASS"]);
    caller.write("a.c", "int again;");
    status("CT-1");
    assert_eq!(status("FLASH"), "FAIL");
    caller.write_bytes("Makefile", caller.read("Makefile").replace("good", "bad"));
    assert_eq!(status("BUILD"), "FAIL");
}

#[test]
fn source_code_that_is_named_like_a_secret_stays_here_and_the_result_is_not_of_this_checkout() {
    let lab = Lab::new(&["bench"]);
    let (_station, caller) = lab.accepting(lab.with_a_bug("bench"));
    caller.tests("def test_it(): assert not list(Path().glob('*credentials.py'))");
    for (file, is_committed) in [("test_credentials.py", false), ("credentials.py", true)] {
        caller.write(file, "KEY = 1");
        is_committed.then(|| caller.commit());
        let run = run_on(&caller, "bench", &[]);
        assert_verdict(&run, "PASS", "passed");
        assert_eq!((&run["source_not_sent"], &run["other_code"]), (&json!([file]), &json!(true)));
        assert_lacks(caller.cli(&["list", "--full"]).stdout, "PASS");
        let refused = caller.cli(&["run", "CT-1", "--station", "bench", "--code", "caller"]).expect(2);
        assert_contains(refused.stderr, "credentials.py is named like a secret");
        caller.remove(file);
    }
}

#[test]
fn an_edit_of_a_tracked_file_travels_although_a_target_collects_it() {
    let lab = Lab::new(&["bench"]);
    let project = lab.with_a_bug("bench");
    lab.configure(&project, "[pytest.WRITER]\npath = 'tests'\ncollect = ['*.csv']");
    project.write("table.csv", "good");
    project.tests("def test_it(): assert Path('table.csv').read_text() == 'good'");
    let (_station, caller) = lab.accepting(project);
    caller.write("table.csv", "bad");
    assert_verdict(&run_on(&caller, "bench", &[]), "FAIL", "failed");
}
