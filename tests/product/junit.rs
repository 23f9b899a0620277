//! Runners that write JUnit XML: the reader by itself, then each recipe of docs/runners.md.

use test_envs::record::event::Event;
use test_envs::record::{Case, CaseStatus};

use crate::common::*;

/// The cases, and the messages of suite-level errors and warnings.
fn read_in(project: &Project, xml: impl AsRef<[u8]>) -> Result<(Vec<Case>, Vec<String>), String> {
    project.write_bytes("report.xml", xml);
    let (mut cases, mut errors) = (Vec::new(), Vec::new());
    let outcome = test_envs::junit::read(&project.path("report.xml"), &project.root, &mut |event| match event {
        Event::WholeCase(case) => cases.push(*case),
        Event::SuiteError(fault) => errors.push(fault.message),
        Event::Warning(warning) => errors.push(warning),
        other => panic!("{other:?}"),
    });
    assert!(outcome.is_ok() || cases.is_empty() && errors.is_empty(), "a refused file must emit nothing");
    outcome.map(|()| (cases, errors))
}

fn cases(inner: &str) -> Vec<Case> {
    read_in(&Project::new(), format!("<testsuite name='s' tests='99'>{inner}</testsuite>")).unwrap().0
}

#[test]
fn the_worst_sign_in_a_case_decides() {
    use CaseStatus::*;
    for (case, status) in [
        ("<testcase/>", Passed),
        ("<testcase><skipped/><error/><failure/></testcase>", Failed),
        ("<testcase><error/><skipped/></testcase>", Error),
        ("<testcase status='disabled'/>", Skipped),
        ("<testcase status='notrun'/>", Skipped),
        ("<testcase status='run' result='skipped'/>", Skipped),
        ("<testcase status='FAILED'/>", Failed),
        ("<testcase status='Not Run'/>", Skipped),
        ("<testcase result='timed_out'/>", Error),
        ("<testsuite name='fw' hostname='pc' timestamp='now'><testcase time='0.1'/></testsuite>", Error),
        ("<testcase><x:Failure xmlns:x='y'/></testcase>", Failed),
        ("<testcase><rerunFailure/></testcase>", Failed),
        ("<testcase><error/><rerunFailure/></testcase>", Error),
        ("<testcase><rerunError/><failure/></testcase>", Failed),
        ("<testcase><flakyFailure><failure/><skipped/></flakyFailure></testcase>", Passed),
        ("<testcase status='run' result='completed'/>", Passed),
        ("<testcase status='Passed'/>", Passed),
        ("<testcase status='cancelled'/>", Error),
        ("<testcase><result>NOK</result></testcase>", Error),
        ("<testcase><result>3.3 V</result></testcase>", Passed),
        ("<testcase><failed message='x'/></testcase>", Failed),
        ("<testcase status='run' result='inconclusive'/>", Error),
        ("<testcase status='0'><flakyFailure/></testcase>", Error),
        ("<testcase status='new word'><skipped/></testcase>", Skipped),
        ("<testcase><system-out><testsuite><testcase/></testsuite></system-out><error/></testcase>", Error),
        ("<testcase><skipped/></testcase><system-out><testcase/></system-out>", Skipped),
        ("<testcase><system-out><![CDATA[<failure/>]]><error/></system-out><!-- <failure/> --></testcase>", Passed),
    ] {
        let found: Vec<_> = cases(case).iter().map(|case| (case.status, case.faults.is_empty())).collect();
        assert_eq!(found, [(status, !status.is_failure())], "{case}");
    }
}

#[test]
fn retries_are_attempts_of_one_case() {
    let found = cases(
        "<testcase name='a'><flakyError><stackTrace>port busy</stackTrace></flakyError></testcase>
         <testcase name='b' classname='B'><failure message='first'/><rerunFailure message='second'/></testcase>",
    );
    let tries =
        |case: &Case| case.attempts.iter().map(|one| one.message.clone().unwrap_or_default()).collect::<Vec<_>>();
    assert_eq!((&*found[0].id, found[0].status, found[0].flaky), ("s::a", CaseStatus::Passed, true));
    assert_eq!(tries(&found[0]), ["port busy", ""]);
    assert_eq!((&*found[1].id, found[1].status, found[1].flaky), ("B::b", CaseStatus::Failed, false));
    assert_eq!(tries(&found[1]), ["first", "second"]);
}

#[test]
fn times_and_properties_are_read_as_runners_write_them() {
    for (written, seconds) in [("1,234.5", 1234.5), ("1.234,5", 1234.5), ("0,5", 0.5), ("2e-3", 0.002), ("NaN", 0.0)] {
        assert_eq!(cases(&format!("<testcase time='{written}'/>"))[0].duration_seconds, seconds, "{written}");
    }
    let found = cases("<testcase><property name='mA' value='12'/><property name='fw' value='1.10'/></testcase>");
    assert_eq!(json!(found[0].metrics), json!({"mA": 12, "fw": "1.10"}));
}

#[test]
fn the_location_is_the_deepest_frame_of_the_project() {
    let project = Project::new();
    for file in ["src/a.py", "src/b.py", "src/my code.c", "node_modules/x/i.js", "src/c.js"] {
        project.write(file, "");
    }
    for (text, location) in [
        ("File \"/ci/job/src/a.py\", line 3\nFile \"src/b.py\", line 7\nFile \"/usr/lib/x.py\", line 9", "src/b.py:7"),
        ("at f (node_modules/x/i.js:1:1)\nat g (src/c.js:5:2)\nat h (src/c.js:9:2)", "src/c.js:5"),
        (r"D:\job\src\my code.c(12): error", "src/my code.c:12"),
    ] {
        let xml = format!("<testsuite><testcase><failure>{text}</failure></testcase></testsuite>");
        assert_eq!(read_in(&project, xml).unwrap().0[0].faults[0].location.as_deref(), Some(location));
    }
}

#[test]
fn encodings_are_followed_and_entities_are_not_expanded() {
    let project = Project::new();
    let declaring =
        |name| format!("<?xml version='1.0' encoding='{name}'?><testsuite><testcase name='5 µs'/></testsuite>");
    let utf16: Vec<_> = format!("\u{feff}{}", declaring("UTF-16")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = declaring("ISO-8859-1").chars().map(|letter| letter as u8).collect();
    for bytes in [utf16, latin1, declaring("utf-16").into(), format!("\u{feff}{}\r\n", declaring("UTF-8")).into()] {
        assert_eq!(read_in(&project, bytes).unwrap().0[0].id, "5 µs");
    }
    let xml = "<!DOCTYPE t [<!ENTITY e SYSTEM 'test_envs.toml'><!ENTITY f 'long'>]><testsuite>
        <testcase name='&f;&#65;&lt;'><failure>&e; &amp; <![CDATA[&amp;]]>&#27;[31m!</failure></testcase></testsuite>";
    let case = &read_in(&project, xml).unwrap().0[0];
    assert_eq!((&*case.id, &*case.faults[0].message), ("&f;A<", "&e; & &amp;!"));
}

#[test]
fn windows_code_pages_are_read_and_bytes_that_do_not_fit_are_named() {
    let project = Project::new();
    let read = |label: &str, name: &[u8]| {
        let start = format!("<?xml version='1.0' encoding='{label}'?><testsuite><testcase name='");
        let (cases, warnings) = read_in(&project, [start.as_bytes(), name, b"'/></testsuite>"].concat()).unwrap();
        (cases[0].id.clone(), warnings.concat())
    };
    for (label, bytes, name) in [
        ("cp949", &b"\xbf\xc2\xb5\xb5"[..], "온도"),
        ("x-windows-949", b"\xbf\xc2\xb5\xb5", "온도"),
        ("euc_kr", b"\xbf\xc2\xb5\xb5", "온도"),
        ("CP932", b"\x89\xb7\x93\x78", "温度"),
        ("ms936", b"\xce\xc2\xb6\xc8", "温度"),
        ("IBM850", b"5 \xe6s", "5 µs"),
        ("cp437", b"5 \xea", "5 Ω"),
        ("cp65001", "\u{fffd}".as_bytes(), "\u{fffd}"),
    ] {
        assert_eq!(read(label, bytes), (name.to_owned(), String::new()), "{label}");
    }
    assert_contains(read("UTF-8", b"5 \xb5s").1, "report.xml has bytes that are not UTF-8");
    assert_contains(read("cp932", b"\x85\x85").1, "not Shift_JIS");
}

#[test]
fn the_message_is_the_failed_check() {
    let project = Project::new();
    project.write("tb_uart.vhd", "");
    let stack = "  from: vunit_lib.logger_pkg.log at logger_pkg-body.vhd:910\n".repeat(200);
    let log = format!(
        "  0 fs - rx - INFO - up\n  20 ns - check  -   ERROR - baud - Got 3.\n\
         core_pkg.vhd:84:7:@20ns:(report failure): Stop\n{stack}  from: process lib.tb_uart(a).P0 at tb_uart.vhd:9"
    );
    let assertion = "ASSERTION FAILURE:\n- file   : crc.cpp\n- line   : 4\n- message: check a == b has failed [1 != 2]";
    let exception = "UNCAUGHT EXCEPTION:\n- file: unknown location\n- line: 0\n\n\nEXCEPTION STACK TRACE: ---\n\
        std::range_error: full\n------\n\nLast checkpoint:\n- message: entry\n- file: crc.cpp\n- line: 6";
    for (inner, message, location) in [
        (format!("<system-out>{log}</system-out><failure message='Failed'/>"), "baud - Got 3.", "tb_uart.vhd:9"),
        (format!("<failure message='Failed'>{log}</failure>"), "baud - Got 3.", "tb_uart.vhd:9"),
        (
            format!("<failure message='failure'>\n{assertion}\n\n</failure>"),
            "check a == b has failed [1 != 2]",
            "crc.cpp:4",
        ),
        (format!("<error message='unexpected exception'>{exception}</error>"), "std::range_error: full", "crc.cpp:6"),
    ] {
        let (cases, _) = read_in(&project, format!("<testsuite><testcase>{inner}</testcase></testsuite>")).unwrap();
        assert_eq!((&*cases[0].faults[0].message, cases[0].faults[0].location.as_deref()), (message, Some(location)));
    }
}

#[test]
fn a_file_cut_off_anywhere_is_no_file() {
    let project = Project::new();
    let xml = "<?xml version='1.0'?><testsuites><testsuite name='s'><error message='no probe'/><testcase name='a'/>\
        <!-- c --><testcase name='b'><failure>x &lt; <![CDATA[y]]></failure></testcase></testsuite></testsuites>";
    let (cases, errors) = read_in(&project, xml).unwrap();
    assert_eq!((cases.len(), errors), (2, vec!["s: no probe".to_owned()]));
    for length in 0..xml.len() {
        let refusal = read_in(&project, &xml[..length]).unwrap_err();
        assert!(refusal.contains("cut off") || refusal.contains("no elements"), "{length}: {refusal}");
    }
}

#[test]
fn an_unusable_file_is_refused_with_its_cause() {
    let project = Project::new();
    for (xml, cause) in [
        ("<html><testcase/></html>".to_owned(), "its root is <html>"),
        ("{\"tests\": 1}".into(), "is not JUnit XML"),
        ("<testsuite>\n<testcase>\n</testsuite>".into(), "at line 3"),
        ("<?xml version='1.0' encoding='morse'?><testsuite/>".into(), "`morse`"),
        ("<testsuite>".repeat(300), "256 deep"),
    ] {
        assert_contains(read_in(&project, xml).unwrap_err(), cause);
    }
}

#[test]
fn long_text_keeps_its_start_and_its_end() {
    // Around the size of the read buffer, so that the end of the CDATA falls on each side of a refill.
    for length in (65_440..65_540).chain([3_000_000]) {
        let filler = "]".repeat(length);
        let found = cases(&format!("<testcase><failure><![CDATA[start{filler}end]]></failure></testcase><testcase/>"));
        let traceback = &found[0].faults[0].traceback;
        assert!(traceback.starts_with("start") && traceback.ends_with("]end") && traceback.len() < 25_000, "{length}");
        assert_eq!(found.len(), 2);
    }
}

/// The block of docs/runners.md that starts with `table`.
#[cfg(unix)]
fn recipe(table: &str) -> String {
    let page = std::fs::read_to_string(repository("docs/runners.md")).unwrap();
    page[page.find(table).unwrap()..].split("```").next().unwrap().to_owned()
}

#[cfg(unix)]
#[track_caller]
fn assert_recipe(project: &Project, scope: &str, expected: &str, location: &str) {
    project.registry(&recipe(&format!("[unittest.{scope}]")));
    let run = project.json(&["run", scope]);
    assert_verdict(&run, "FAIL", "failed");
    assert_eq!((&*counts(&run), text(&run["failures"][0]["location"])), (expected, location));
}

#[test]
#[cfg(target_os = "linux")]
fn the_ctest_and_googletest_recipes_work() {
    let project = Project::new();
    project.write(
        "CMakeLists.txt",
        "
        cmake_minimum_required(VERSION 3.21)
        project(sums CXX)
        enable_testing()
        add_executable(unit_tests sum.cpp)
        target_link_libraries(unit_tests gtest_main gtest pthread)
        include(GoogleTest)
        gtest_discover_tests(unit_tests DISCOVERY_TIMEOUT 60)
        ",
    );
    project.write(
        "sum.cpp",
        "
        #include <gtest/gtest.h>
        TEST(Sum, Right) { EXPECT_EQ(1 + 1, 2); }
        TEST(Sum, Wrong) { EXPECT_EQ(1 + 1, 3); }
        TEST(Sum, Later) { GTEST_SKIP(); }
        TEST(Sum, DISABLED_Never) {}
        ",
    );
    for scope in ["ctest", "gtest"] {
        assert_recipe(&project, scope, "1 passed, 1 failed, 2 skipped", "sum.cpp:3");
    }
}

#[test]
#[cfg(unix)]
fn the_nextest_recipe_works() {
    let toolchain = ["CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"].map(|name| Some((name, std::env::var_os(name)?)));
    let project =
        toolchain.into_iter().flatten().fold(Project::new(), |project, (name, value)| project.env(name, value));
    project.write("Cargo.toml", "[package]\nname = 'sums'\nedition = '2021'");
    project.write(".config/nextest.toml", &recipe("[profile.default.junit]"));
    project.write("src/lib.rs", "#[test] fn right() {}\n#[test] fn wrong() { assert_eq!(1 + 1, 3) }");
    assert_recipe(&project, "nextest", "1 passed, 1 failed", "src/lib.rs:2");
}

#[test]
#[cfg(unix)]
fn the_vitest_recipe_works() {
    let project = Project::new();
    let modules = python().ancestors().nth(3).unwrap().join("vitest/node_modules");
    assert!(modules.exists(), "{} is missing: run scripts/test", modules.display());
    std::os::unix::fs::symlink(modules, project.path("node_modules")).unwrap();
    project.write(
        "sum.test.mjs",
        "
        import { expect, test } from 'vitest'
        test('right', () => expect(1 + 1).toBe(2))
        test('wrong', () => expect(1 + 1).toBe(3))
        test.skip('later', () => {})
        ",
    );
    assert_recipe(&project, "vitest", "1 passed, 1 failed, 1 skipped", "sum.test.mjs:3");
}

#[test]
fn each_junit_pattern_needs_a_new_file_and_a_copy_counts_once() {
    let project = Project::new();
    project.write("canned.xml", "<testsuite><testcase name='a'/></testsuite>");
    project.write("b.xml", "<testsuite><testcase name='stale'/></testsuite>");
    project.registry(
        "[unittest.two]\ncommand = ['cp', 'canned.xml', 'a.xml']\njunit = ['a.xml', 'b.xml']
        [unittest.both]\ncommand = ['sh', '-c', 'tee c.xml <canned.xml >\"$0\"', '{junit}']\njunit = 'c.xml'",
    );
    let run = project.json(&["run", "two"]);
    assert_verdict(&run, "ERROR", "crashed");
    assert_contains(&run["next"], "to b.xml");
    assert_eq!(counts(&project.json(&["run", "both"])), "1 passed");
}

#[test]
fn a_suite_that_was_aborted_is_no_pass() {
    let project = Project::new();
    project.registry("[pytest.CT-1]\ncommand = ['cp', 'in.xml', '{junit}']");
    project.write("in.xml", "<testsuite name='fw' status='aborted'><testcase name='a'/></testsuite>");
    let run = project.json(&["run", "CT-1"]);
    assert_eq!(run["status"], "ERROR");
    assert_contains(&run, "fw did not finish: aborted");
}
