//! The state folder and the supervisor's end, where Windows differs most.

use super::{BENCH, bench};
use crate::common::*;

#[test]
fn equipment_may_have_the_name_of_a_device() {
    let project = bench(Project::new());
    project.registry(&BENCH.replace("psu", "com3"));
    project.cli(&["equipment", "hold", "com3", "--reason", "soldering"]).expect(0);
    assert_contains(project.cli(&["equipment"]).stdout, "soldering");
    project.cli(&["equipment", "release", "com3"]).expect(0);
    project.write("go", "");
    project.cli(&["run", "CT-1"]).expect(0);
    let mut names = std::fs::read_dir(project.state_dir()).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(names.any(|name| name == "com3.lock"));
}

#[test]
fn safe_state_outlasts_the_deletion_of_its_script() {
    let project = bench(Project::new());
    project.registry(&BENCH.replace(r#"'-c', 'open("off", "w").close()'"#, r"'lab/off.py'"));
    project.write("lab/off.py", "open('off', 'w').close()");
    project.tests("import shutil\ndef test_it(): shutil.rmtree('lab')");
    assert_contains(&project.json(&["run", "CT-1"])["warnings"], "off.py is gone");
    assert!(project.has("off"));
}

#[cfg(windows)]
mod windows {
    use std::fs::{self, OpenOptions};
    use std::os::windows::fs::OpenOptionsExt;
    use std::process::Stdio;
    use std::ptr::{null, null_mut};

    use test_envs::files;
    use test_envs::process::Tree;
    use windows_sys::Win32::UI::WindowsAndMessaging::{
        FindWindowExW, GetWindowThreadProcessId, PostMessageW, WM_QUERYENDSESSION,
    };
    use windows_sys::core::w;

    use super::super::assert_left_safe;
    use super::*;

    #[test]
    fn after_a_host_has_ended_its_job_the_next_server_makes_the_bench_safe() {
        let project = bench(Project::new());
        let (mut cli, job) = Tree::spawn(project.command(&["run", "CT-1"]).stdout(Stdio::null())).unwrap();
        let runner = project.pid("runner.pid");
        assert!(fs::remove_file(project.state_dir().join("psu.lock")).is_err());
        job.sweep(&[]);
        cli.wait().unwrap();
        wait_until_dead(runner);
        assert!(!project.has("off"));
        assert!(project.serve().close());
        assert!(project.has("off"));
        let result = project.files("reports/results").into_iter().find(|file| file.ends_with("_result.json"));
        assert_contains(project.read(&result.unwrap()), "keeps it in a Windows job");
    }

    #[test]
    fn a_logoff_stops_the_run_in_order() {
        let project = bench(Project::new());
        let mut host = project.serve();
        let run = host.launch("CT-1");
        project.pid("runner.pid");
        // A mark's owner ends in the supervisor's pid.
        let mark: Value = serde_json::from_slice(&fs::read(project.state_dir().join("psu.unsafe")).unwrap()).unwrap();
        let supervisor: u32 = text(&mark["owner"]).rsplit('-').next().unwrap().parse().unwrap();
        let mut window = null_mut();
        eventually("the supervisor has a window", || {
            let mut owner = 0;
            // SAFETY: both calls accept a window that is null or gone.
            unsafe {
                window = FindWindowExW(null_mut(), window, w!("test-envs"), null());
                GetWindowThreadProcessId(window, &mut owner);
            }
            owner == supervisor
        });
        // SAFETY: the message has no pointers.
        unsafe { PostMessageW(window, WM_QUERYENDSESSION, 0, 0) };
        assert_verdict(&host.wait(&run), "ERROR", "interrupted");
        assert_left_safe(&project);
    }

    #[test]
    fn a_file_that_a_scanner_has_open_is_renamed_once_it_lets_go() {
        let folder = tempfile::tempdir().unwrap();
        let (old, new) = (folder.path().join("old"), folder.path().join("new"));
        fs::write(&new, "new").unwrap();
        let mut scanner = Some(OpenOptions::new().read(true).share_mode(1).open(&new).unwrap());
        let mut tries = 0;
        let rename = || {
            tries += 1;
            fs::rename(&new, &old).inspect_err(|_| scanner = None)
        };
        files::when_unblocked(rename).unwrap();
        assert_eq!((tries, &*fs::read_to_string(old).unwrap()), (2, "new"));
    }
}

#[test]
fn a_target_may_have_the_name_of_a_device() {
    let project = bench(Project::new()).env("MKDOC_UPDATE", "true");
    project.registry(&BENCH.replace("CT-1", "aux"));
    project.write("go", "");
    let run = project.cli(&["run", "aux", "--json"]).expect(0).json();
    assert_contains(&run["result_path"], if cfg!(windows) { "/_aux/" } else { "/aux/" });
    project.cli(&["note", "aux", "the spare port"]).expect(0);
    let shown = project.json(&["show", text(&run["execution_id"])]);
    assert_eq!([&shown["test_id"], &shown["note"]], ["aux", "the spare port"]);
    project.cli(&["publish", "aux"]).expect(0);
}
