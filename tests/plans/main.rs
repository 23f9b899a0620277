//! Plans: their runs, their verdict, their one document, and the site's requirements.

#[path = "../common/mod.rs"]
mod common;
mod document;
#[cfg(target_os = "linux")]
mod firmware;
mod lab;
mod refusals;
#[allow(dead_code, reason = "the lab's tests use the rest")]
#[path = "../lab/rig.rs"]
mod rig;
mod running;
mod site;

use self::common::*;

const TARGET: &str = "
[equipment.psu]
safe_state = ['{python}', '-c', 'import os, sys; open(\"off\", \"a\").write(\"x\"); sys.exit(os.path.exists(\"stuck\"))']
[pytest.CT-1]
path = 'tests/test_it.py'
fixture_modes = ['hil', 'mock']
equipment = ['psu']
artifacts = ['fw.bin']
params.vcc = { min = 3.0, max = 3.6, default = 3.3, unit = 'V' }
params.rev = { choices = ['B', 'C'], default = 'B' }
";

/// Notes each start in `starts`, and waits while a file named after its voltage exists.
const TESTS: &str = "
@pytest.mark.verifies('REQ-1')
def test_rail(ct_params, ct_result):
    with open('starts', 'a') as starts: starts.write('{rev}{vcc} '.format(**ct_params))
    while Path('hold' + str(ct_params['vcc'])).exists(): time.sleep(0.02)
    ct_result.device(serial='A17')
    ct_result.measure('rail', len(Path('starts').read_text().split()), unit='V', min=0, max=100)
@pytest.mark.verifies('REQ-2')
def test_sleep(ct_params): assert not (Path('leaky').exists() and ct_params['vcc'] > 3.5), '<b>leaks</b> | {{ 7 * 7 }}'
";

const WAIVER: &str = "
[[plan.release.waivers]]
case = 'tests/test_it.py::test_sleep'
reason = 'Erratum 12'
approved_by = 'Quality'
expires = 2999-01-01
";

const THREE_RUNS: &str = "steps = [{ target = 'CT-1', matrix = { vcc = [3.0, 3.3, 3.6] } }]";

/// `plan` is the body of `[plan.release]`.
fn release(plan: &str) -> Project {
    let project = Project::new().allow_hil();
    register(&project, plan);
    project.write("spec.csv", "id,title\nREQ-1,Rails hold\nREQ-2,Sleeps\n");
    project.write("fw.bin", "one");
    project.tests(TESTS);
    project
}

fn register(project: &Project, plan: &str) {
    project.registry(&format!("{TARGET}[plan.release]\nspecification = 'spec.csv'\n{plan}"));
}

fn id(plan: &Value) -> &str {
    text(&plan["execution_id"])
}

/// Some line has all the parts.
#[track_caller]
fn assert_line(page: &str, parts: &[&str]) {
    assert!(page.lines().any(|line| parts.iter().all(|part| line.contains(part))), "no line has {parts:?}:\n{page}");
}
