//! Cases whose result depends on those before them.

use crate::common::*;
use crate::shop::*;

#[test]
fn a_rerun_of_a_case_that_needs_an_earlier_one_is_searched_and_proved_with_all_cases() {
    let project = shop();
    project
        .tests("import shop\nkept = []\ndef test_a(): kept.append(1)\ndef test_b(): assert kept and shop.net(5) == 4");
    run(&project, "PASS");
    plant(&project);
    let guilty = project.commit();
    run(&project, "FAIL");
    let rerun = project.json(&["rerun"]);
    let failed = text(&rerun["execution_id"]);
    let cause = project.json(&["cause", failed]);
    assert_found(&cause, Some(&guilty), BUG);
    assert_lacks(&cause["message"], "%");
    assert_eq!(project.json(&["verify", failed])["verdict"], "not_fixed");
    repair(&project);
    assert_eq!(project.json(&["verify", failed])["verdict"], "fixed");
}

#[test]
fn a_failure_that_an_earlier_case_brings_is_steady() {
    let project = shop();
    project.tests("import shop\nkept = []\ndef test_a(): kept.append(shop.net(5))\ndef test_b(): assert 3 not in kept");
    run(&project, "PASS");
    plant(&project);
    let guilty = project.commit();
    let cause = project.json(&["cause", &run(&project, "FAIL")]);
    assert_found(&cause, Some(&guilty), BUG);
    assert_contains(&cause["message"], "ran all cases");
    assert_lacks(&cause["message"], "%");
    assert!(cause["runs"].as_u64() <= Some(9), "{cause:#}");
}

#[test]
fn a_steady_failure_does_not_hide_that_another_needs_an_earlier_case() {
    let project = shop();
    project.tests(
        "
        import shop
        def test_first(): shop.was_used = True
        def test_net(): assert shop.net(5) == 4
        def test_later(): assert not hasattr(shop, 'was_used') or shop.net(5) == 4",
    );
    plant(&project);
    let failed = run(&project, "FAIL");
    repair(&project);
    assert_eq!(project.json(&["verify", &failed])["verdict"], "fixed");
}
