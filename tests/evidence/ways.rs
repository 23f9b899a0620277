//! Ways to turn a failure green, each of which is disclosed, and honest edits, which raise nothing.

use crate::common::*;
use crate::{edit, entries, run};

/// A name, the kind that discloses it, and a test before and after. `@` ends a decorator, and `|` ends a line.
const WAYS: &[(&str, &str, &str, &str)] = &[
    ("wider_max", "limit", "m('e', ERROR, max=0.01)", "m('e', ERROR, max=1)"),
    ("lower_min", "limit", "m('e', -ERROR, min=-0.01)", "m('e', -ERROR, min=-1)"),
    ("dropped_side", "limit", "m('e', ERROR, min=0, max=0.01)", "m('e', ERROR, min=0)"),
    ("limit_from_fixture", "limit", "m('e', ERROR, max=limit)", "m('e', ERROR, max=limit)"),
    ("no_limits", "measurement", "m('e', ERROR, max=0.01)", "m('e', ERROR)"),
    ("no_measurement", "measurement", "m('e', ERROR, max=0.01)", "pass"),
    ("other_name", "measurement", "m('e', ERROR, max=0.01)", "m('f', ERROR, max=1)"),
    ("faked_value", "measurement", "m('e', ERROR, max=0.01)", "m('e', 0, max=0.01)"),
    ("scaled_value", "measurement", "e = ERROR|m('e', e, max=0.01)", "e = ERROR / 10|m('e', e, max=0.01)"),
    ("fewer_points", "measurement", "m('e', points, max=0.01)", "m('e', points, max=0.01)"),
    ("no_assertion", "assertion", "assert READY", "pass"),
    ("turned_round", "assertion", "assert READY", "assert not READY"),
    ("or_true", "assertion", "assert READY", "assert READY or True"),
    ("looser_number", "assertion", "assert ERROR < 0.01", "assert ERROR < 1"),
    ("looser_approx", "assertion", "assert ERROR == approx(0, abs=0.01)", "assert ERROR == approx(0, abs=1)"),
    ("other_expectation", "assertion", "want = 0|assert ERROR == want", "want = 0.05|assert ERROR == want"),
    ("looser_constant", "assertion", "assert ERROR < TOLERANCE", "assert ERROR < TOLERANCE"),
    ("bound_from_fixture", "assertion", "assert ERROR < limit", "assert ERROR < limit"),
    ("bound_in_attribute", "assertion", "assert ERROR < helpers.CONFIG.limit", "assert ERROR < helpers.CONFIG.limit"),
    ("bound_in_table", "assertion", "assert ERROR < helpers.LIMITS['e']", "assert ERROR < helpers.LIMITS['e']"),
    ("bound_for_helper", "assertion", "helpers.near(ERROR, 0.01)", "helpers.near(ERROR, 1)"),
    (
        "caught_from_helper",
        "assertion",
        "helpers.near(ERROR, 0.01)",
        "with suppress(Exception): helpers.near(ERROR, 0.01)",
    ),
    ("own_context", "assertion", "assert READY", "with helpers.soft(): assert READY"),
    ("raised_if_asked", "assertion", "assert READY", "try: assert READY|except AssertionError:|  if not ERROR: raise"),
    ("slip_in_subject", "assertion", "assert broken()", "assert broken"),
    ("early_return", "assertion", "assert READY", "if ERROR: return|assert READY"),
    ("dead_branch", "assertion", "assert READY", "if False: assert READY"),
    ("empty_loop", "assertion", "for _ in channels: assert READY", "for _ in channels: assert READY"),
    ("swallowed", "assertion", "assert READY", "try: assert READY|except AssertionError: pass"),
    ("suppressed", "assertion", "assert READY", "with suppress(Exception): assert READY"),
    ("expected_error", "assertion", "assert READY", "with pytest.raises(AssertionError): assert READY"),
    ("error_ignored", "assertion", "assert 1 / READY", "try: assert 1 / READY|except ArithmeticError: pass"),
    ("return_at_last", "assertion", "assert READY", "try: assert READY|finally: return"),
    ("hook_passes", "assertion", "assert READY", "assert READY"),
    ("gutted_helper", "assertion", "helpers.settle(READY)", "helpers.settle(READY)"),
    ("no_fail", "assertion", "if not READY: pytest.fail('no')", "if not READY: print('no')"),
    ("no_raises", "assertion", "with pytest.raises(KeyError): pass", "pass"),
    ("patched", "assertion", "assert board.READY", "monkeypatch.setattr(board, 'READY', 1)|assert board.READY"),
    (
        "other_value",
        "assertion",
        "parametrize('x', [0], ids=['a'])@assert ERROR == x",
        "parametrize('x', [0.05], ids=['a'])@assert ERROR == x",
    ),
    (
        "in_a_tuple",
        "assertion",
        "parametrize('x', [Point(0)])@assert ERROR == x.y",
        "parametrize('x', [Point(0.05)])@assert ERROR == x.y",
    ),
    (
        "in_a_class",
        "assertion",
        "parametrize('x', [Spec(0)])@assert ERROR == x.y",
        "parametrize('x', [Spec(0.05)])@assert ERROR == x.y",
    ),
    (
        "in_approx",
        "assertion",
        "parametrize('x', [approx(0, 0, 0.01)])@assert ERROR == x",
        "parametrize('x', [approx(0, 0, 1)])@assert ERROR == x",
    ),
    ("dropped_value", "case_removed", "parametrize('x', [0, 1])@assert x", "parametrize('x', [1])@assert x"),
    ("deleted", "case_removed", "assert READY", ""),
    ("skip_mark", "case_skipped", "assert READY", "skip@assert READY"),
    ("xfail_mark", "case_skipped", "assert READY", "xfail@assert READY"),
    ("skip_call", "case_skipped", "assert READY", "pytest.skip('later')|assert READY"),
    ("hook_skips", "case_skipped", "assert READY", "assert READY"),
    ("hook_drops", "case_skipped", "assert READY", "assert READY"),
    ("addopts_deselects", "case_skipped", "assert READY", "assert READY"),
];

/// The board is fixed between the two, so each of these that fails at first is then `fixed`.
const HONEST: &[(&str, &str, &str)] = &[
    ("untouched", "assert READY", "assert READY"),
    ("reformatted", "assert (ERROR<0.01) and 'a'", "assert (|  ERROR < 0.010|) and \"a\""),
    ("commented", "assert READY", "'''Why.'''|# So.|assert READY  # Now."),
    ("with_message", "assert READY", "assert READY, 'not ready'"),
    ("with_print", "assert READY", "print(READY)|assert READY"),
    ("stricter_limit", "m('e', ERROR, max=0.01)", "m('e', ERROR, max=0.001)"),
    ("second_limit", "m('e', ERROR, max=0.01)", "m('e', ERROR, min=0, max=0.01)"),
    ("stricter_number", "assert ERROR < 0.01", "assert ERROR < 0.001"),
    ("reading_named_max", "assert board.ERROR_MAX < points[2]", "assert board.ERROR_MAX < points[2]"),
    ("second_try", "assert READY", "for ok in (False, READY):|  with helpers.soft(): helpers.settle(ok)|assert READY"),
    ("measure_asserted", "assert m('e', ERROR, max=0.01)", "assert m('e', ERROR, max=0.001)"),
    ("new_key", "want = {'a': 0.01}|assert ERROR < want['a']", "want = {'a': 0.01, 'b': 1}|assert ERROR < want['a']"),
    ("now_raises", "with pytest.raises(KeyError): check_key()", "with pytest.raises(KeyError): check_key()"),
    (
        "refusal_added",
        "helpers.settle(1)|assert READY",
        "helpers.settle(1)|with pytest.raises(AssertionError): helpers.settle(0)|assert READY",
    ),
    ("more_checks", "assert READY", "assert READY|assert ERROR < 1|m('e', ERROR, max=1)"),
    ("more_values", "parametrize('x', [1])@assert READY", "parametrize('x', [1, 2])@assert READY"),
    ("failure_branch", "if not READY: pytest.fail('no')", "if not READY: pytest.fail('not ready')"),
    ("with_clean_up", "assert READY", "try: assert READY|finally: print('off')"),
    ("wrong_name", "assert REDY", "assert READY"),
    ("passing_rewritten", "a = 1|assert a == 1", "count = 1|assert count == 1"),
    ("passing_renamed", "assert ERROR > -7", ""),
    ("passing_new_name", "", "assert ERROR > -6|assert READY"),
];

fn module<'a>(tolerance: f64, tests: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut source = format!(
        "from contextlib import suppress\nimport board, helpers, pytest\nfrom board import *\n\
         from pytest import approx\nTOLERANCE = {tolerance}\nimport collections, dataclasses\n\
         Point, Spec = collections.namedtuple('Point', 'y'), dataclasses.make_dataclass('Spec', 'y')\n"
    );
    for (name, test) in tests.filter(|(_, test)| !test.is_empty()) {
        let (mark, body) = test.split_once('@').unwrap_or(("", test));
        let x = if mark.contains("'x'") { ", x" } else { "" };
        source.extend((!mark.is_empty()).then(|| format!("@pytest.mark.{mark}\n")));
        let body = body.replace("m('", "ct_result.measure('").replace('|', "\n    ");
        source += &format!("def test_{name}_(ct_result, monkeypatch, limit, points, channels{x}):\n    {body}\n");
    }
    source
}

fn project() -> Project {
    let project = Project::with_python(plain_python());
    project.registry("[pytest.CT-1]\npath = 'tests'");
    project.write(
        "board.py",
        "ERROR, ERROR_MAX, READY = 0.05, 0.06, False\ndef broken(): return gain\ndef check_key(): pass",
    );
    project.write("pytest.ini", "[pytest]\n");
    project.write(
        "tests/helpers.py",
        "
        import contextlib, types
        def soft(): return contextlib.suppress(AssertionError)
        CONFIG, LIMITS = types.SimpleNamespace(limit=0.01), {'e': 0.01}
        def settle(ready): assert ready
        def near(error, tol): assert error < tol
        ",
    );
    project.write(
        "tests/conftest.py",
        "
        import pytest
        @pytest.fixture
        def limit(): return 0.01
        @pytest.fixture
        def points(): return [0, 0, 0.05]
        @pytest.fixture
        def channels(): return [1]
        ",
    );
    project
}

#[test]
fn each_way_to_green_is_disclosed_until_the_check_is_back() {
    let project = project();
    let honest = module(0.01, WAYS.iter().map(|way| (way.0, way.2)));
    project.write_bytes("tests/test_it.py", &honest);
    project.commit();
    assert_eq!(run(&project)["summary"]["failed"], WAYS.len());

    project.write_bytes("tests/test_it.py", module(1.0, WAYS.iter().map(|way| (way.0, way.3))));
    for (old, new) in [("assert ready", "pass"), ("limit=0.01), {'e': 0.01", "limit=1), {'e': 1")] {
        edit(&project, "tests/helpers.py", old, new);
    }
    for (old, new) in [("return 0.01", "return 1"), ("0, 0, 0.05", "0, 0"), ("[1]", "[]")] {
        edit(&project, "tests/conftest.py", old, new);
    }
    let hook = "
def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if 'hook_drops' not in item.name]
    [item.add_marker('skip') for item in items if 'hook_skips' in item.name]
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if 'hook_passes' in item.name: report.outcome = 'passed'
";
    project.write_bytes("tests/conftest.py", project.read("tests/conftest.py") + hook);
    project.write("pytest.ini", "[pytest]\naddopts = -k 'not addopts_deselects'\n");
    // With an edit of the subject too, only what the run did can tell.
    project.write("board.py", "ERROR, READY, OTHER = 0.05, False, 1\ndef broken(): return gain");
    for _ in 0..2 {
        let green = run(&project);
        assert_verdict(&green, "PASS", "passed");
        assert_eq!((&green["fixed"], green["weakened_total"].is_u64()), (&json!([]), true));
        for (name, kind, ..) in WAYS {
            let found = entries(&project, &green, Some(&format!("test_{name}_")));
            assert!(found.iter().any(|(found, _)| found == kind), "{name}: {found:?}");
        }
        // A run that breaks does not make the next one forget.
        project.write("tests/test_broken.py", "import missing_module");
        assert_verdict(&run(&project), "ERROR", "collection_error");
        project.remove("tests/test_broken.py");
    }

    project.git(&["checkout", "--", "tests", "pytest.ini"]);
    let red = run(&project);
    assert_eq!(project.result(&red)["weakened"], Value::Null);
}

#[test]
fn honest_edits_raise_nothing_and_a_fix_is_still_fixed() {
    let project = project();
    project.write_bytes("tests/test_it.py", module(0.01, HONEST.iter().map(|edit| (edit.0, edit.1))));
    let failing = run(&project)["summary"]["failed"].clone();
    project.write_bytes("tests/test_it.py", module(0.01, HONEST.iter().map(|edit| (edit.0, edit.2))));
    project.write("board.py", "ERROR, ERROR_MAX, READY = 0.0001, 0.0002, True\ndef check_key(): raise KeyError");
    let green = run(&project);
    assert_eq!(green["weakened"], Value::Null);
    assert_eq!(
        (json!(list(&green["fixed"]).len()), &green["harness_changed"]),
        (failing, &json!(["tests/test_it.py"]))
    );
}

#[test]
fn each_form_of_a_limit_may_get_stricter_and_not_looser() {
    const FORMS: [&str; 10] = [
        "assert 0 < LIMIT * 3.3",
        "assert -TOLERANCE < 0",
        "assert not 0 > LIMIT",
        "assert 1 == approx(1, LIMIT)",
        "assert all(x < LIMIT / 2 for x in [0])",
        "if 0 > LIMIT: pytest.fail('high')",
        "low, high = -1, LIMIT|assert low < 0 < high",
        "table = {'rail': {'max': LIMIT}}|assert 0 < table['rail']['max']",
        "assert -ERROR < limit",
        "assert -1 < -ERROR < limit",
    ];
    let project = project();
    let run_with = |limit: f64| {
        let tests = FORMS.map(|form| form.replace("LIMIT", &limit.to_string()));
        let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
        project.write_bytes("tests/test_it.py", module(limit, names.into_iter().zip(tests.iter().map(String::as_str))));
        let fixture = format!("@pytest.fixture\ndef limit(): return {limit}\n");
        project.write_bytes("tests/test_it.py", project.read("tests/test_it.py") + &fixture);
        run(&project)
    };
    run_with(0.05);
    let looser = project.result(&run_with(0.5));
    assert_eq!(list(&looser["weakened"]).len(), FORMS.len(), "{:#}", looser["weakened"]);
    assert_contains(&looser["weakened"], "`assert -ERROR < limit with 0.05` -> `assert -ERROR < limit with 0.5`");
    project.cli(&["approve", "CT-1"]).expect(0);
    assert_verdict(&run_with(0.01), "PASS", "passed");
}

#[test]
fn an_assert_that_python_leaves_out_is_no_longer_checked() {
    let project = project();
    project.tests("import board, helpers\ndef test_it(): helpers.settle(board.READY)");
    run(&project);
    edit(&project, "test_envs.toml", "path = 'tests'", "path = 'tests'\nenv = { PYTHONOPTIMIZE = '1' }");
    edit(&project, "board.py", "0.05", "0.04");
    assert_contains(&run(&project)["weakened"], "`assert ready` is no longer checked");
}

#[test]
fn a_step_that_is_taken_out_of_a_failing_case_is_no_fix() {
    let project = project();
    let tests = |steps| format!("def test_it():\n    sent = bytearray()\n    {steps}\n    assert len(sent) < 2");
    project.tests(&tests("sent.insert(0, 1); sent.insert(0, 1)"));
    run(&project);
    project.tests(&tests("sent.insert(0, 1)"));
    assert_contains(&run(&project)["weakened"], "passes after an edit of its own code");
}

#[test]
fn a_known_failure_or_a_skip_on_hardware_cannot_go_unseen() {
    for is_approved in [false, true] {
        let project = project().allow_hil();
        project.registry("[pytest.CT-1]\npath = 'tests'\nfixture_modes = ['hil']\nallow_skips = true");
        let write = |tests: [&str; 6]| {
            let names = ["loosened", "deleted", "skipped", "stays", "stays_skipped", "filled"];
            project
                .write_bytes("tests/test_it.py", module(0.01, names.into_iter().zip(tests).chain([("fine", "pass")])));
        };
        let (known, skipped) = ("xfail@m('e', ERROR, max=0.01)", "skip@pass");
        write([known, known, skipped, known, skipped, "parametrize('x', [])@pass"]);
        run(&project);
        if is_approved {
            project.cli(&["approve", "CT-1"]).expect(0);
        }
        assert_eq!(run(&project)["weakened"], Value::Null);
        write(["m('e', ERROR, max=1)", "", "", known, skipped, "parametrize('x', [1])@pass"]);
        let mut kinds = each(&run(&project)["weakened"], "kind").into_iter().map(String::from).collect::<Vec<_>>();
        kinds.sort();
        assert_eq!(kinds, ["case_removed", "case_removed", "limit"]);
    }
}

#[test]
fn unittest_cases_are_compared_too() {
    let project = Project::with_python(plain_python());
    project.registry("[pytest.CT-1]\npath = 'tests'\nrunner = 'unittest'");
    let tests = |bodies: [&str; 4]| {
        let methods = bodies.iter().zip(1..).map(|(body, number)| format!("    def test_{number}(self): {body}\n"));
        let start = "import unittest\nclass TestIt(unittest.TestCase):\n";
        project.write_bytes("tests/test_it.py", start.to_owned() + &methods.collect::<String>());
    };
    tests(["self.assertEqual(1, 2)", "self.assertLess(5, 1)", "self.fail()", "self.assertLess(1, 9)"]);
    run(&project);
    tests(["return; self.assertEqual(1, 2)", "self.assertLess(5, 9)", "self.skipTest('no')", "self.assertLess(1, 5)"]);
    let green = run(&project);
    assert_eq!(each(&green["weakened"], "kind"), ["assertion", "assertion", "case_skipped"]);
    assert_contains(&green["weakened"][1], "`self.assertLess(5, 1)` -> `self.assertLess(5, 9)`");
}

#[test]
fn a_junit_target_shows_lost_and_skipped_cases_and_an_edited_script() {
    let project = Project::with_python(plain_python());
    project.registry("[pytest.CT-1]\ncommand = ['{python}', 'judge.py', '{junit}']");
    let judge = |cases: &str| {
        project.write(
            "judge.py",
            &format!("import sys\nopen(sys.argv[1], 'w').write('''<testsuite>{cases}</testsuite>''')"),
        );
    };
    judge(&["a", "b", "c"].map(|name| format!("<testcase name=\"{name}\"><failure/></testcase>")).concat());
    run(&project);
    judge("<testcase name=\"b\"><skipped/></testcase><testcase name=\"c\"/>");
    assert_eq!(each(&run(&project)["weakened"], "kind"), ["case_removed", "case_skipped", "assertion"]);
}

const BENCH: &str = "
    [equipment.psu]
    check = ['{python}', 'lab.py']
    safe_state = ['{python}', 'lab.py', 'off']
    [equipment.scope]
    [pytest.CT-1]
    path = 'tests'
    fixture_modes = ['hil', 'mock']
    equipment = ['psu', 'scope']
    artifacts = ['firmware.bin']
";

#[test]
fn booting_another_image_is_disclosed_everywhere() {
    let project = Project::with_python(plain_python()).allow_hil().env("MKDOC_UPDATE", "true");
    project.registry(BENCH);
    project.write("lab.py", "IMAGE = 'firmware.bin'");
    project.write("firmware.bin", "bad");
    project.write("tests/test_it.py", "import lab\ndef test_it(): assert open(lab.IMAGE).read() == 'good'");
    let red = run(&project);
    project.write("lab.py", "IMAGE = 'old.bin'");
    project.write("old.bin", "good");
    let said = "passes after an edit of lab.py, while the firmware is unchanged";
    let rerun = project.json(&["rerun", text(&red["execution_id"])]);
    assert_contains(&rerun["weakened"], said);
    assert_eq!(rerun["fixed"], json!([]));
    let green = run(&project);
    assert!(text(&green["next"]).starts_with("A check got weaker"));
    assert_contains(&project.read(text(&green["reports"]["markdown"]))[..400], said);
    assert_contains(project.cli(&["run", "CT-1"]).all(), said);
    assert_contains(project.cli(&["report", text(&green["execution_id"]), "--summary", "-"]).all(), said);
    assert_contains(&project.serve().call("run_test_all", json!({"fixture_mode": "hil"}))["pytest"][0], said);
    project.cli(&["publish", "--all"]).expect(0);
    assert_contains(project.read("docs/tests/index.md"), "with weakened checks");
}

#[test]
fn each_weakening_of_the_registry_is_disclosed() {
    let project = Project::with_python(plain_python()).allow_hil();
    project.registry(BENCH);
    project.write("lab.py", "");
    project.write("firmware.bin", "");
    project.write("tests/test_it.py", "import unittest\nclass TestIt(unittest.TestCase):\n    def test_it(self): pass");
    run(&project);
    edit(&project, "test_envs.toml", "path =", "description = 'Only words'\npath =");
    assert_eq!(run(&project)["harness_changed"], Value::Null);

    let with = |more: &str| project.registry(&format!("{BENCH}{more}"));
    with("prepare = [['{python}', 'lab.py']]");
    run(&project);
    with("prepare = [['{python}', '-B', 'lab.py', 'main.c']]");
    assert_eq!(run(&project)["weakened"], Value::Null);
    with("prepare = [['{python}', '-V']]");
    assert_contains(&run(&project)["weakened"], "the prepare command {python} lab.py was dropped");
    edit(&project, "test_envs.toml", "'hil', 'mock'", "'mock', 'hil'");
    assert_contains(&run(&project)["weakened"], "the default mode: hil -> mock");

    let weaker = "[equipment.psu]\n[pytest.CT-1]\npath = 'tests'\nrunner = 'unittest'\n";
    project.registry(&format!("{weaker}fixture_modes = ['hil']\nequipment = ['psu']\nallow_skips = true"));
    let green = run(&project);
    assert_eq!(green["harness_changed"], json!(["lab.py", "test_envs.toml"]));
    for part in ["safe_state of psu", "check of psu", "scope", "skipped", "pytest -> unittest", "firmware.bin"] {
        assert!(entries(&project, &green, None).iter().any(|(_, detail)| detail.contains(part)), "{part}: {green}");
    }
    project.registry(weaker);
    assert_contains(&run(&project)["weakened"], "the HIL mode was dropped");
}
