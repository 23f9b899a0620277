//! The measures. Each makes its own project and returns its line of the report.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use crate::common::{Project, descendants, json, plain_python, text};

type Measure = fn() -> String;

pub const ALL: [(&str, Measure); 18] = [
    ("repeat", repeat),
    ("alternate", alternate),
    ("flaky", flaky),
    ("cold", || cold(2, 11)),
    ("start", start),
    ("idle", idle),
    ("flood", flood),
    ("cases", || cold(10_000, 3)),
    ("cases-x10", || cold(100_000, 1)),
    ("history", || history(10_000)),
    ("history-x10", || history(100_000)),
    ("targets", || targets(500)),
    ("targets-x10", || targets(5_000)),
    ("junit", || junit(50)),
    ("junit-x10", || junit(500)),
    ("git", repeat_in_git),
    ("sdk", sdk),
    ("heavy", heavy),
];

/// An agent's thinking time, in which the standby starts.
const PAUSE: Duration = Duration::from_millis(800);

fn project(cases: usize) -> Project {
    project_with(&plain_python(), cases)
}

fn project_with(python: &Path, cases: usize) -> Project {
    let project = Project::with_python(python);
    project.registry("[pytest.CT-1]\npath = 'tests/test_it.py'");
    project.write(
        "tests/test_it.py",
        &format!("import pytest\n@pytest.mark.parametrize('n', range({cases}))\ndef test_it(n): pass\n"),
    );
    project
}

fn plain_pytest(project: &Project) {
    pytest_of(&plain_python(), project);
}

fn pytest_of(python: &Path, project: &Project) {
    let mut pytest = project.program(python);
    let done = pytest.args(["-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/test_it.py"]).output().unwrap();
    assert!(done.status.success());
}

fn cli(project: &Project, arguments: &[&str]) {
    assert!(project.command(arguments).stdout(Stdio::null()).status().unwrap().success());
}

fn seconds(action: impl FnOnce()) -> f64 {
    let started = Instant::now();
    action();
    started.elapsed().as_secs_f64()
}

/// The pair with the median ratio, after `warm_up` pairs that fill the caches.
fn paired(warm_up: usize, pairs: usize, pause: Duration, mut ours: impl FnMut(), mut baseline: impl FnMut()) -> String {
    let pair = |_| {
        sleep(pause);
        let baseline = seconds(&mut baseline);
        (seconds(&mut ours), baseline)
    };
    let mut times = (0..warm_up + pairs).map(pair).collect::<Vec<_>>().split_off(warm_up);
    times.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (ours, baseline) = times[times.len() / 2];
    format!("{:.2} ({:.0} ms against {:.0} ms)", ours / baseline, ours * 1e3, baseline * 1e3)
}

fn is_python(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name.starts_with("python"))
}

fn megabytes(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    kilobytes.unwrap_or(0.0) * 1024.0 / 1e6
}

fn started_by_us() -> impl Iterator<Item = u32> {
    descendants(std::process::id()).into_iter().filter(|pid| *pid != std::process::id())
}

/// The time that `action` takes, and the most memory that all but the Python processes held together.
fn time_and_memory(action: impl FnOnce()) -> String {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let sampler = scope.spawn(|| {
            let mut peak = 0.0f64;
            while !is_done.load(Ordering::Relaxed) {
                peak = peak.max(started_by_us().filter(|pid| !is_python(*pid)).map(megabytes).sum());
                sleep(Duration::from_millis(10));
            }
            peak
        });
        let time = seconds(action);
        is_done.store(true, Ordering::Relaxed);
        format!("{time:.2} s, {:.0} MB", sampler.join().unwrap())
    })
}

fn repeat_runs(project: &Project, names: &[&str]) -> String {
    let (mut host, mut names) = (project.serve(), names.iter().cycle());
    paired(1, 11, PAUSE, || assert_eq!(host.run(names.next().unwrap())["status"], "PASS"), || plain_pytest(project))
}

fn repeat() -> String {
    repeat_runs(&project(2), &["CT-1"])
}

fn repeat_in_git() -> String {
    let project = project(2);
    project.commit();
    project.write("uncommitted.py", "");
    repeat_runs(&project, &["CT-1"])
}

/// One file is edited anew between the runs.
fn sdk() -> String {
    let project = project(2);
    (0..60_000).for_each(|n| project.write(&format!("sdk/part{}/file{n}.c", n / 100), &format!("int value{n};")));
    project.commit();
    let edit = |number| project.write("sdk/part0/file0.c", &format!("int edited{number};"));
    edit(0);
    let (mut host, mut numbers) = (project.serve(), 1..);
    let run = || {
        assert_eq!(host.run("CT-1")["status"], "PASS");
        edit(numbers.next().unwrap());
    };
    paired(1, 11, PAUSE, run, || plain_pytest(&project))
}

fn heavy() -> String {
    let modules = ["numpy", "scipy.signal", "pandas", "pyvisa"];
    let venv = Path::new(env!("CARGO_TARGET_TMPDIR")).join("heavy");
    let succeeds = |command: &mut Command| assert!(command.status().unwrap().success());
    succeeds(Command::new(plain_python()).args(["-m", "venv"]).arg(&venv));
    let packages = ["pytest", "numpy", "scipy", "pandas", "pyvisa"];
    succeeds(Command::new(venv.join("bin/pip")).args(["install", "-q", "--disable-pip-version-check"]).args(packages));
    let python = venv.join("bin/python");
    let project = project_with(&python, 2);
    project.write("tests/conftest.py", &format!("import {}", modules.join(", ")));
    project.registry(&format!("[pytest.CT-1]\npath = 'tests/test_it.py'\npreload = {modules:?}"));
    let mut host = project.serve();
    let run = || assert_eq!(host.run("CT-1")["status"], "PASS");
    paired(1, 5, Duration::from_secs(3), run, || pytest_of(&python, &project))
}

fn alternate() -> String {
    let (project, names) = (project(2), ["A", "B", "C", "D", "E"]);
    for name in names {
        project.write(&format!("tests/test_{name}.py"), &project.read("tests/test_it.py"));
    }
    project.registry(&names.map(|name| format!("[pytest.{name}]\npath = 'tests/test_{name}.py'\n")).concat());
    repeat_runs(&project, &names)
}

fn flaky() -> String {
    let project = project(2);
    let mut host = project.serve();
    let check = || assert_eq!(host.call("flaky_check", json!({"test_id": "CT-1"}))["pattern"], "PPPPP");
    paired(1, 5, PAUSE, check, || (0..5).for_each(|_| plain_pytest(&project)))
}

fn cold(cases: usize, pairs: usize) -> String {
    let project = project(cases);
    let run = || cli(&project, &["run", "CT-1"]);
    let alone = time_and_memory(run);
    format!("{}; alone {alone}", paired(usize::from(pairs > 1), pairs, Duration::ZERO, run, || plain_pytest(&project)))
}

fn start() -> String {
    let (project, mut hosts) = (project(2), Vec::new());
    let launch = || {
        let mut host = project.serve();
        host.request("tools/list", json!({}));
        hosts.push(host);
    };
    paired(1, 11, Duration::from_millis(100), launch, || plain_pytest(&project))
}

fn idle() -> String {
    let project = project(2);
    let mut host = project.serve();
    host.run("CT-1");
    sleep(PAUSE * 2);
    let others = || started_by_us().filter(|pid| *pid != host.pid());
    let of_kind = |python| others().filter(|pid| is_python(*pid) == python).map(megabytes).sum::<f64>();
    format!(
        "server {:.0} MB, standby supervisor {:.0} MB, standby pytest {:.0} MB",
        megabytes(host.pid()),
        of_kind(false),
        of_kind(true)
    )
}

fn flood() -> String {
    let project = project(2);
    project.tests("def test_it():\n    for _ in range(1000): os.write(1, b'x' * 999_999 + b'\\n')");
    let mut host = project.serve();
    time_and_memory(|| assert_eq!(host.run("CT-1")["status"], "PASS"))
}

fn history(runs: usize) -> String {
    let (few, many) = (project(2), project(2));
    let run = many.json(&["run", "CT-1"]);
    let (id, path) = (text(&run["execution_id"]), text(&run["result_path"]));
    let result = many.read(path);
    for number in 1..runs {
        let older = format!("20200101_000000_{number:06}");
        many.write_bytes(&path.replace(id, &older), result.replace(id, &older));
    }
    let indexing = time_and_memory(|| assert_eq!(many.json(&["history", "CT-1"])["total"], runs));
    let work = |project| ["run", "history"].into_iter().for_each(|verb| cli(project, &[verb, "CT-1"]));
    format!("{}; first indexing {indexing}", paired(1, 11, Duration::ZERO, || work(&many), || work(&few)))
}

fn targets(count: usize) -> String {
    let project = project(2);
    project.registry(
        &(0..count).map(|number| format!("[pytest.CT-{number}]\npath = 'tests/test_it.py'\n")).collect::<String>(),
    );
    let listing = seconds(|| cli(&project, &["list", "--json"]));
    format!("repeat {}; list {:.0} ms", repeat_runs(&project, &["CT-1"]), listing * 1e3)
}

/// Cases of 2 KB each, most of it output, with one failure in a hundred.
fn junit(size_mb: usize) -> String {
    let project = project(2);
    project.registry("[unittest.big]\ncommand = ['ln', '-f', 'big.xml', '{junit}']");
    let mut file = BufWriter::new(File::create(project.path("big.xml")).unwrap());
    let (cases, output) = (size_mb * 500, "a line of output\n".repeat(113));
    writeln!(file, "<testsuite name='big'>").unwrap();
    for number in 0..cases {
        let failure = if number % 100 == 0 { "<failure message='no'/>" } else { "" };
        writeln!(
            file,
            "<testcase classname='big' name='case {number}'>{failure}<system-out>{output}</system-out></testcase>"
        )
        .unwrap();
    }
    writeln!(file, "</testsuite>").unwrap();
    // Otherwise the run's own sync would pay for writing this file out.
    file.into_inner().unwrap().sync_all().unwrap();
    format!(
        "{cases} cases: {}",
        time_and_memory(|| assert_eq!(project.json(&["run", "big"])["summary"]["total"], cases))
    )
}
