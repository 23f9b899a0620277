//! A bench whose gate is `ask`.

use crate::common::*;

pub const REGISTRY: &str = "
[equipment.psu]
safe_state = ['{python}', 'psu.py']
[pytest.CT-1]
path = 'tests/test_it.py'
fixture_modes = ['hil', 'mock']
equipment = ['psu']
[pytest.CT-2]
path = 'tests/test_it.py'
fixture_modes = ['hil']
equipment = ['psu']
params.vcc = { min = 3.0, max = 3.6, default = 3.3 }
params.rev = { choices = ['A', 'B', 'C'], default = 'B' }
";

pub fn new() -> Project {
    equip(Project::new())
}

/// Its test notes each start in `starts`, then waits for as long as the file `hold` exists.
pub fn equip(project: Project) -> Project {
    project.registry(REGISTRY);
    project.write("psu.py", "open('safe', 'a').write('x')");
    project.tests(
        "
        def test_it():
            with open('starts', 'a') as starts: starts.write('x')
            while Path('hold').exists(): time.sleep(0.02)
        ",
    );
    project.env("PYTEST_HIL_ALLOW", " Ask")
}

pub fn starts(project: &Project) -> usize {
    if project.has("starts") { project.read("starts").len() } else { 0 }
}

/// Words are separated by spaces.
#[track_caller]
pub fn allow(project: &Project, words: &str) -> Output {
    project.cli(&["allow"].into_iter().chain(words.split_whitespace()).collect::<Vec<_>>())
}
