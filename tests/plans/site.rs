//! The site's table of requirements, with evidence that is mixed, waived or retired.

use crate::common::*;
use crate::{THREE_RUNS, WAIVER, assert_line, register, release};

#[test]
fn a_requirement_passes_only_on_plain_evidence_from_one_build() {
    let project = release(THREE_RUNS).env("MKDOC_UPDATE", "true");
    project.write("spec.csv", "id,title\nREQ-1,a\nREQ-2,b\nREQ-3,c\n");
    project.write("leaky", "");
    let expect = |run: &[&str], rows: &[&[&str]]| {
        project.cli(&[&["run", "CT-1"], run].concat());
        project.cli(&["publish", "--all"]).expect(0);
        rows.iter().for_each(|parts| assert_line(&project.read("docs/tests/index.md"), parts));
    };
    expect(
        &["--param", "vcc=3.6"],
        &[&["| REQ-1 |", ">PASS<", "A17"], &["| REQ-2 |", ">FAIL<"], &["| REQ-3 |", ">not tested<"]],
    );
    // A pass under other conditions hides no failure.
    expect(&[], &[&["| REQ-2 |", ">FAIL<"]]);
    register(&project, &format!("{THREE_RUNS}{WAIVER}"));
    expect(&["--param", "vcc=3.6"], &[&["| REQ-2 |", ">WAIVED<", "until 2999-01-01"]]);
    register(&project, THREE_RUNS);
    expect(&[], &[&["| REQ-2 |", ">FAIL<"]]);
    register(&project, &format!("{THREE_RUNS}{WAIVER}"));
    project.write("fw.bin", "two");
    expect(&["--mode", "mock"], &[&["| REQ-1 |", ">mixed evidence<"], &["do not all come from the same code"]]);
    project.registry("[pytest.other]\npath = 'tests'");
    expect(&[], &[&["| REQ-2 |", ">not tested<", "retired, last FAIL"]]);
}

#[test]
fn an_expected_failure_is_no_pass() {
    let project = Project::new().env("MKDOC_UPDATE", "true");
    project.registry("[pytest.CT-1]\npath = 'tests'\nverifies = ['REQ-1']");
    project.tests("def test_a(): pass\n@pytest.mark.xfail\ndef test_b(): assert False");
    project.cli(&["run", "CT-1"]).expect(0);
    project.cli(&["publish"]).expect(0);
    assert_line(&project.read("docs/tests/index.md"), &["| REQ-1 |", ">incomplete<", "xfail"]);
}

#[test]
fn one_failure_among_the_repeats_of_a_plan_counts_until_a_later_run() {
    let project = release("steps = [{ target = 'CT-1', repeat = 2 }]").env("MKDOC_UPDATE", "true");
    project.tests("@pytest.mark.verifies('REQ-1')\ndef test_it(): open('starts', 'a').write('x'); assert Path('starts').read_text() != 'x'");
    project.cli(&["plan", "release"]).expect(1);
    project.cli(&["publish", "release"]).expect(0);
    project.cli(&["publish", "--all"]).expect(0);
    assert_line(&project.read("docs/tests/index.md"), &["| REQ-1 |", ">FAIL<", "release: FAIL"]);
    project.cli(&["run", "CT-1"]).expect(0);
    project.cli(&["publish", "--all"]).expect(0);
    assert_lacks(project.read("docs/tests/index.md"), "release: FAIL");
}
