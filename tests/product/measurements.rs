//! The `ct_result` fixture.

use crate::common::*;

fn cases(project: &Project, run: &Value) -> Vec<Value> {
    list(&project.result(run)["cases"]).to_vec()
}

#[test]
fn a_value_out_of_limits_fails_the_case_after_its_body_has_finished() {
    let project = Project::new();
    project.tests(
        r#"
        def test_rails(ct_result):
            assert not ct_result.measure("vcc", 3.61, unit="V", min=3.2, max=3.4)
            assert ct_result.measure("idle", 11.5, unit="mA", max=20)
            ct_result.measure("vref", 0.9, min=1)
            Path("finished").touch()
        "#,
    );
    let run = project.json(&["run", "CT-1"]);
    assert_verdict(&run, "FAIL", "failed");
    assert!(project.has("finished"));
    assert_eq!(run["failures"][0]["message"], "vcc = 3.61 V is above max 3.4 V; vref = 0.9 is below min 1");
    assert_eq!(run["failures"][0]["location"], "tests/test_it.py:3");
    let expected = json!({
        "name": "vcc", "value": 3.61, "unit": "V", "min": 3.2, "max": 3.4, "passed": false,
        "margin_to_min": 0.41, "margin_to_max": -0.21,
    });
    assert_eq!(cases(&project, &run)[0]["measurements"][0], expected);
}

#[test]
fn nothing_after_a_bad_measurement_turns_it_into_a_pass_or_a_skip() {
    let project = Project::new();
    project.tests(
        r#"
        @pytest.fixture
        def before(ct_result): ct_result.measure("inrush", 9, max=1)
        @pytest.fixture
        def after(ct_result):
            yield
            ct_result.measure("leak", 9, max=1)
        def test_in_setup(before): pass
        def test_in_teardown(after): pass
        def test_then_skips(ct_result):
            ct_result.measure("vcc", 9, max=1)
            pytest.skip("board is odd")
        def test_then_raises(ct_result):
            ct_result.measure("vcc", 9, max=1)
            raise OSError("port closed")
        "#,
    );
    let run = project.json(&["run", "CT-1"]);
    assert_eq!(counts(&run), "4 failed");
    let faults = &cases(&project, &run)[3]["faults"];
    assert_eq!(each(faults, "message"), ["OSError: port closed", "vcc = 9 is above max 1"]);
    let cases = cases(&project, &run);
    let phases: Vec<_> = cases.iter().map(|case| each(&case["faults"], "phase").join(" ")).collect();
    assert_eq!(phases, ["setup", "teardown", "call", "call call"]);
}

#[test]
fn every_kind_of_number_is_judged() {
    let project = Project::with_python(python());
    project.tests(
        r#"
        from decimal import Decimal
        from fractions import Fraction
        import numpy as np
        VALUES = {
            "decimal": Decimal("3.4"), "fraction": Fraction(17, 5), "float32": np.float32(3.4), "int8": np.int8(3),
            "scalar array": np.array(3.4, dtype="float32"), "float32 array": np.array([[3.3], [3.4]], dtype="float32"),
            "generator": (n for n in (1, 2)), "nan": float("nan"), "infinity": np.inf, "huge": 10**400,
            "empty": [], "gap": [1, float("nan")],
        }
        def test_values(ct_result):
            for name, value in VALUES.items(): ct_result.measure(name, value, max=Decimal("3.4"))
            ct_result.measure("no limits", float("nan"))
        @pytest.mark.parametrize("value", [None, "3.3", b"3.3", 1j, [1, None]])
        def test_not_a_number(ct_result, value):
            with pytest.raises(TypeError, match="must be a real number"): ct_result.measure("vcc", value, max=99)
        def test_limits_that_nothing_meets(ct_result):
            with pytest.raises(ValueError, match="above max"): ct_result.measure("vcc", 1, min=2, max=1)
            with pytest.raises(ValueError, match="NaN"): ct_result.measure("vcc", 1, min=float("nan"))
        "#,
    );
    let run = project.json(&["run", "CT-1"]);
    assert_eq!(counts(&run), "6 passed, 1 failed");
    let cases = cases(&project, &run);
    let judged: Vec<_> = list(&cases[0]["measurements"]).iter().map(|m| json!([m["value"], m["passed"]])).collect();
    let expected = json!([
        [3.4, true],
        [3.4, true],
        [3.4, true],
        [3, true],
        [3.4, true],
        [[3.3, 3.4], true],
        [[1, 2], true],
        ["NaN", false],
        ["Infinity", false],
        ["Infinity", false],
        [[], false],
        [[1, "NaN"], false],
        ["NaN", true],
    ]);
    assert_eq!(judged, list(&expected));
}

#[test]
fn digits_that_a_float_would_lose_still_count() {
    let project = Project::with_python(python());
    project.tests(
        r#"
        from decimal import Decimal
        from fractions import Fraction
        import numpy as np
        def test_outside(ct_result):
            ct_result.measure("uid", 2**60 + 1, min=2**60, max=2**60)
            ct_result.measure("ns", np.int64(1766658260123456789), max=1766658260123456700)
            ct_result.measure("d", Decimal("3.40000000000000000001"), max=Decimal("3.4"))
            ct_result.measure("f", Fraction(17, 5) + Fraction(1, 10**20), max=3.4)
            ct_result.measure("ids", np.array([2**60, 2**60 + 2, 2**60]), max=2**60)
        def test_inside(ct_result):
            ct_result.measure("d", Decimal("3.4"), min=3.4, max=3.4)
            ct_result.measure("f", 3.4, min=Fraction(17, 5), max=Decimal("3.4"))
            ct_result.measure("uid", 2**60, min=2.0**60, max=2.0**60)
            ct_result.measure("typed", 1e23, min=10**23, max=Decimal("1e23"))
            ct_result.measure("huge", 10**400, min=10**400 - 1)
        "#,
    );
    let run = project.json(&["run", "CT-1"]);
    assert_eq!(counts(&run), "1 passed, 1 failed");
    let outside = &cases(&project, &run)[0];
    let margins: Value = list(&outside["measurements"]).iter().map(|one| one["margin_to_max"].clone()).collect();
    assert_eq!(margins, json!([-1, -89, -1e-20, -1e-20, -2]));
    let expected = [
        "uid = 1152921504606846977 is above max 1152921504606846976",
        "ns = 1766658260123456789 is above max 1766658260123456700",
        "d = 3.40000000000000000001 is above max 3.4",
        "f = 3.40000000000000000001 is above max 3.4",
        "ids has 1 of 3 points out of limits (max 1152921504606846976): \
         lowest 1152921504606846976, highest 1152921504606846978",
    ];
    assert_eq!(outside["faults"][0]["message"], expected.join("; "));
}

#[test]
fn one_spike_in_a_million_points_fails_and_survives_thinning() {
    let project = Project::new();
    project.tests(
        r#"
        def test_ripple(ct_result):
            ct_result.measure("ripple/mV", (9.0 if n == 654_321 else 1.0 for n in range(1_000_000)), max=5)
        "#,
    );
    let run = project.json(&["run", "CT-1"]);
    assert_contains(&run["failures"][0]["message"], "1 of 1000000 points");
    let measurement = &cases(&project, &run)[0]["measurements"][0];
    assert_eq!(list(&measurement["value"]).len(), 1000);
    assert_eq!(measurement["value"][655], 9);
    assert_eq!((&measurement["series"]["count"], &measurement["margin_to_max"]), (&json!(1_000_000), &json!(-4)));
    let points = project.read(text(&measurement["series"]["path"]));
    assert_eq!(points.lines().nth(654_322), Some("654321,9.0"));
}

#[test]
fn attachments_are_copied_at_once_and_never_replace_each_other() {
    let project = Project::new();
    project.tests(
        r#"
        @pytest.mark.parametrize("content", ["first", "second"])
        def test_capture(ct_result, content):
            Path("capture 1.csv").write_text(content)
            ct_result.attach(Path("capture 1.csv"))
            os.remove("capture 1.csv")
            ct_result.device(serial="A17", revision=3)
        def test_missing(ct_result): ct_result.attach("absent.png")
        "#,
    );
    let run = project.json(&["run", "CT-1"]);
    assert_eq!(counts(&run), "2 passed, 1 failed");
    assert_contains(&run["failures"][0]["message"], "absent.png");
    for (case, content) in cases(&project, &run).iter().zip(["first", "second"]) {
        assert_eq!(case["attachments"][0]["name"], "capture 1.csv");
        assert_eq!(project.read(text(&case["attachments"][0]["path"])), content);
    }
    assert_eq!(project.result(&run)["devices"][0], json!({"serial": "A17", "revision": 3}));
}

#[test]
fn nothing_that_a_test_records_can_lose_the_run() {
    let project = Project::new();
    project.tests(
        r#"
        import itertools
        class Hostile:
            def __repr__(self): raise RuntimeError
        def test_odd(ct_result):
            ct_result.metrics.update({(1, 2): {3}, "nan": float("nan"), "big": 2**80, "lone": "\ud800"})
            ct_result.metrics.update(hostile=Hostile(), endless=itertools.count(), loop=ct_result.metrics)
        def test_huge(ct_result):
            ct_result.statistics.update({n: "x" * 100_000 for n in range(200)})
            for _ in range(500): ct_result.metrics = {"deeper": ct_result.metrics}
        def test_many(ct_result):
            for n in range(10_050): ct_result.measure("sample", n, max=10_048)
        "#,
    );
    let run = project.json(&["run", "CT-1"]);
    assert_eq!(counts(&run), "2 passed, 1 failed");
    let cases = cases(&project, &run);
    let expected = json!({
        "(1, 2)": [3], "nan": "NaN", "big": "1208925819614629174706176", "lone": "?",
        "hostile": "<unprintable Hostile>", "endless": "count(0)", "loop": "[cut]",
    });
    assert_eq!(cases[0]["metrics"], expected);
    assert!(cases[1].to_string().len() < 600_000);
    assert_eq!(list(&cases[2]["measurements"]).len(), 10_001);
    assert_eq!(cases[2]["measurements"][10_000]["value"], 10_049);
    assert_contains(&project.result(&run)["warnings"], "test_huge: its metrics or statistics were too large");
    assert_contains(&project.result(&run)["warnings"], "test_many: only its first 10000 passing");
}

#[test]
fn what_was_recorded_survives_a_crash_and_an_exit() {
    for (ending, outcome) in [("os._exit(0)", "crashed"), ("pytest.exit('board lost')", "aborted")] {
        let project = Project::new();
        project.tests(&format!("def test_it(ct_result): ct_result.measure('vcc', 3.3); {ending}"));
        let run = project.json(&["run", "CT-1"]);
        assert_verdict(&run, "ERROR", outcome);
        assert_eq!(cases(&project, &run)[0]["measurements"][0]["value"], 3.3);
    }
}

#[test]
fn an_instruments_code_for_no_reading_or_an_overload_meets_no_limit() {
    let project = Project::with_python(python());
    project.tests(
        r#"
        import numpy as np
        def test_codes(ct_result):
            ct_result.measure("clock", 9.91e37, min=1e6)
            ct_result.measure("leak", -9.9e37, max=1e-6)
            ct_result.measure("binary", float(np.float32(9.9e37)), min=0)
            ct_result.measure("MHz", 9.91e37 / 1e6, min=1)
            ct_result.measure("ohms", float("inf"), min=1e6)
            ct_result.measure("sweep", [1, 9.9e37, 9.91e37], min=0)
            ct_result.measure("masked", np.ma.array([1, 2], mask=[0, 1]), min=0)
            ct_result.measure("nines", 9.99999e37, min=0)
            ct_result.measure("only large", 9.8e37, min=0, max=float("inf"))
        "#,
    );
    let case = &cases(&project, &project.json(&["run", "CT-1"]))[0];
    let judged: Value = list(&case["measurements"]).iter().map(|m| json!([m["value"], m["passed"]])).collect();
    let expected = json!([
        ["NaN", false],
        ["-Infinity", false],
        ["Infinity", false],
        ["NaN", false],
        ["Infinity", false],
        [[1, "Infinity", "NaN"], false],
        [[1, "NaN"], false],
        ["Infinity", false],
        [9.8e37, true],
    ]);
    assert_eq!(judged, expected);
    assert_contains(&case["faults"][0]["message"], "clock = 9.91e+37 stands for no reading, which meets no limit");
    assert_contains(&case["faults"][0]["message"], "sweep has 2 of 3 points out of limits");
}

#[test]
fn a_value_or_limit_keeps_its_meaning_or_is_refused() {
    let project = Project::with_python(python());
    project.tests(
        r#"
        import ctypes, enum, numpy as np, pint
        from unittest.mock import MagicMock
        Q = pint.Quantity
        Status = enum.IntEnum("Status", "TIMEOUT")
        @pytest.mark.parametrize("value", [
            True, np.True_, np.array([True]), Status.TIMEOUT, np.complex64(1 + 9j), np.array([1j]), np.array("1"),
            np.timedelta64(1, "ns"), np.array([1], "m8[ns]"), memoryview(b"\1"), ctypes.c_uint8(49), MagicMock(),
            Q(1, "kV"), Q(1, "percent"), [Q(1, "kV")],
        ], ids=lambda value: type(value).__name__)
        def test_refused(ct_result, value):
            with pytest.raises(TypeError): ct_result.measure("vcc", value, min=0, max=99)
            with pytest.raises(TypeError): ct_result.measure("vcc", 0, max=True if value is Status.TIMEOUT else value)
        def test_wrong_arguments(ct_result):
            with pytest.raises(TypeError, match="is the unit"): ct_result.measure("vcc", 9, 3.4)
            with pytest.raises(TypeError, match="convert to V"): ct_result.measure("vcc", Q(1, "A"), "V", max=9)
            with pytest.raises(ValueError, match="no reading"): ct_result.measure("vcc", 1, max=9.91e37)
        def test_judged(ct_result):
            ct_result.measure("vcc", Q(3300, "mV"), "V", min=3.2, max=Q(3400, "mV"))
            ct_result.measure("ripple", Q(np.array([1.0, 2.0]), "mV"), max=Q(1, "V"))
            ct_result.measure("locked", True, min=1)
            ct_result.measure("state", Status.TIMEOUT, min=1, max=1)
        "#,
    );
    let run = project.json(&["run", "CT-1"]);
    assert_eq!(counts(&run), "17 passed", "{run:#}");
    let judged = &cases(&project, &run)[16]["measurements"];
    assert!((judged[0]["value"].as_f64().unwrap() - 3.3).abs() < 1e-9);
    assert_eq!((&judged[1]["unit"], &judged[1]["max"]), (&json!("millivolt"), &json!(1000)));
}
