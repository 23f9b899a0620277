//! How measurements read in tables, plots, trends and JUnit XML.

use super::report;
use crate::common::*;

#[test]
fn a_row_has_few_digits_and_still_shows_why_it_failed() {
    let project = Project::new();
    project.tests(
        "
        NAN = float('nan')
        def test_it(ct_result):
            ct_result.measure('close', 0.8, max=0.1 + 0.7)
            ct_result.measure('noisy', [3.071577894361406, 3.3], unit='V', min=10 / 3)
            ct_result.measure('uid', 2**60 + 1, max=2**60)
            ct_result.measure('gap', [1, NAN, 1], unit='V', max=5)
            ct_result.measure('open', [NAN, NAN], unit='V', max=5)
            ct_result.measure('empty', [], unit='V', max=5)
            ct_result.statistics['latency'] = {'p99': 0.1 + 0.2, 'bins': [1, 2]}
        ",
    );
    let markdown = report(&project, &project.json(&["run", "CT-1"]), "markdown");
    for part in [
        "close = 0.8 is above max 0.7999999999999999",
        "(min 3.33333 V): lowest 3.07158 V, highest 3.3 V",
        "| close | **fail** | 0.8 |  | 0.7999999999999999 |",
        "| noisy | **fail** | 3.07158 to 3.3 | 3.33333 |  | -0.2618 | V |",
        "| uid | **fail** | 1152921504606846977 |  | 1152921504606846976 | -1 |",
        "| gap | **fail** | 1 (NaN in 1 of 3) |",
        "| open | **fail** | all NaN |",
        "| empty | **fail** | no points |",
        "| p99: 0.3, bins: (1, 2) |",
    ] {
        assert_contains(&markdown, part);
    }
    assert_lacks(&markdown, "<ct_result>");
}

#[test]
fn a_trend_follows_the_worst_reading_against_its_own_limits() {
    let project = Project::new().env("MKDOC_UPDATE", "true");
    project.tests(
        "
        def test_it(ct_result):
            for value, low, high in [(1.8, 1.7, 1.9), (3.6, 3.2, 3.4), (5, 4.5, 5.5)]:
                ct_result.measure('vout', value, min=low, max=high)
            ct_result.measure('spike', [3.3] * 99 + [9], max=3.4)
            ct_result.measure('gap', [1, float('nan')], max=3.4)
            ct_result.measure('dip', [3.21, 3.3], min=3.2, max=3.4)
            ct_result.measure('free', [1, 2, 3])
            ct_result.measure('free', 6)
            for n in range(10): ct_result.measure(f'other{n}', n)
        ",
    );
    let [_, run] = [(); 2].map(|()| project.json(&["run", "CT-1"]));
    let history = project.json(&["history", "CT-1"]);
    let trends = list(&history["trends"])[..5].iter();
    let trends: Value = trends.map(|trend| json!([trend["name"], trend["values"][1], trend["max"]])).collect();
    assert_eq!(
        trends,
        json!([["vout", 3.6, 3.4], ["spike", 9, 3.4], ["gap", "NaN", 3.4], ["dip", 3.21, 3.4], ["free", 3, null]])
    );

    project.cli(&["publish"]).expect(0);
    assert_contains(report(&project, &run, "markdown"), "9 → 9 (worst of 100)");
    let target_page = project.read("docs/tests/pytest/CT-1.md");
    for part in ["worst of 100", "mean of 4", "3 more trends are not plotted"] {
        assert_contains(&target_page, part);
    }
}

#[test]
fn one_nan_in_a_long_series_is_plotted() {
    let project = Project::new();
    project.tests("def test_it(ct_result): ct_result.measure('x', [1] * 2500 + [float('nan')] + [1] * 2499, max=2)");
    let run = project.json(&["run", "CT-1"]);
    let markdown = report(&project, &run, "markdown");
    assert_contains(&markdown, "1 NaN (marked at the top edge)");
    assert_contains(&markdown, "[x.csv](");
    let plot = project.read(&text(&run["reports"]["markdown"]).replace("_result.md", "_plots/1-plot.svg"));
    assert_eq!(plot.matches("<circle").count(), 1, "{plot}");
}

#[test]
fn junit_has_each_measurements_range_limits_and_result() {
    let project = Project::new();
    project.tests(
        "
        def test_it(ct_result):
            ct_result.measure('vcc', [3.3] * 99 + [9], unit='V', min=3.2, max=3.4)
            ct_result.measure('vcc', 3.3)
        ",
    );
    project.cli(&["run", "CT-1"]).expect(1);
    let xml = project.cli(&["report", "--junit", "-"]).expect(0).stdout;
    let properties =
        xml.lines().filter_map(|line| line.trim().strip_prefix("<property name=\"vcc")?.strip_suffix("\"/>"));
    let properties: Vec<_> = properties.map(|property| property.replace("\" value=\"", "=")).collect();
    assert_eq!(properties, ["=3.3 to 9", ".unit=V", ".points=100", ".min=3.2", ".max=3.4", ".result=fail", " #2=3.3"]);
}

#[test]
fn an_html_table_may_break_only_long_words() {
    let project = Project::new();
    project.tests("def test_it(ct_result): ct_result.measure('clock_frequency', 2**60 + 1, max=2**60)");
    let html = report(&project, &project.json(&["run", "CT-1", "--pandoc", "html"]), "html");
    assert_contains(&html, " data-long>1152921504606846977</td>");
    assert_contains(&html, "\">clock_frequency</td>");
}
