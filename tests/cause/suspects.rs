//! With no pass: lines that the failing case does not run itself.

use crate::common::*;
use crate::shop::*;

/// Each line of it that ends in `# wrong` must be shown.
const DEVICE: &str = r#"
    from limits import GAIN

    def table():
        return [1, 2]  # wrong

    class Device:
        offset = 3  # wrong

        def unused(self):
            return 1

        def read(
            self, rows,
            scale=5,  # wrong
        ):
            """A text
            that keeps
            the signature
            far away."""
            return self.offset + GAIN * scale * rows[0]
    "#;
const LIMITS: &str = "
    BASE = 7  # wrong
    UNUSED = 0



    def build():
        first = 1
        return first + BASE  # wrong



    GAIN = build()  # wrong
    ";

#[track_caller]
fn assert_all_shown(project: &Project, test_id: &str) {
    project.write("device.py", DEVICE);
    project.write("limits.py", LIMITS);
    project.commit();
    let failed = project.json(&["run", test_id]);
    let cause = project.json(&["cause", text(&failed["execution_id"])]);
    let shown = each(&cause["suspects"], "code").concat();
    for line in DEVICE.lines().chain(LIMITS.lines()).filter(|line| line.ends_with("# wrong")) {
        assert_contains(&shown, line.trim());
    }
}

#[test]
fn lines_that_run_on_import_or_in_a_shared_fixture_are_shown() {
    let project = shop();
    project.tests(
        "
        import device
        @pytest.fixture(scope='module')
        def rows(): return device.table()
        def test_first(rows): assert rows
        def test_read(rows): assert device.Device().read(rows) == 0",
    );
    assert_all_shown(&project, "CT-1");
}

#[test]
fn lines_that_run_in_set_up_class_are_shown() {
    let project = shop();
    project.registry("[unittest.UT-1]\npath = 'tests/test_it.py'");
    project.tests(
        "
        import device, unittest
        class Reading(unittest.TestCase):
            @classmethod
            def setUpClass(cls): cls.rows = device.table()
            def test_first(self): self.assertTrue(self.rows)
            def test_read(self): self.assertEqual(device.Device().read(self.rows), 0)",
    );
    assert_all_shown(&project, "UT-1");
}
