//! Histories in which something else was broken for a while.

use crate::common::*;
use crate::shop::*;

/// Each step is a commit that replaces one text of shop.py with another. The last step that brings `BUG` is guilty.
#[track_caller]
fn find(project: &Project, steps: &[(&str, &str)], finish: impl Fn()) {
    let (good, mut guilty) = (project.git(&["rev-parse", "HEAD"]), None);
    for (from, to) in steps {
        edit(project, "shop.py", from, to);
        guilty = Some(project.commit()).filter(|_| *to == BUG).or(guilty);
    }
    finish();
    assert_found(&project.json(&["cause", &run(project, "FAIL"), "--good", &good]), guilty.as_deref(), BUG);
}

const RIGHT: &str = "return price - 1";
const OLD_BUG: &str = "return price - 3";
/// Enough of these lead the bisection to the earlier breakage.
const NOISE: (&str, &str) = ("# second", "# second!");

#[test]
fn an_earlier_bug_on_the_same_line_is_not_blamed() {
    let (worse, other_words) = ("return price - 4", "return price - 1 - 0");
    let reworded = [(RIGHT, OLD_BUG), NOISE, NOISE, (OLD_BUG, worse), (worse, other_words), (other_words, BUG)];
    find(&shop(), &reworded, || {});
    find(&shop(), &[(RIGHT, BUG), NOISE, NOISE, NOISE, (BUG, RIGHT), (RIGHT, BUG)], || {});
}

#[test]
fn an_earlier_bug_in_a_merged_branch_is_not_blamed() {
    let project = shop();
    project.git(&["switch", "--create", "topic"]);
    find(&project, &[(RIGHT, OLD_BUG), NOISE, NOISE, NOISE, NOISE, (OLD_BUG, RIGHT), (RIGHT, BUG)], || {
        project.git(&["switch", "main"]);
        project.git(&["merge", "--no-ff", "--no-edit", "topic"]);
    });
}

#[test]
fn a_bug_that_lands_during_another_breakage_is_found() {
    for breakage in ["def net(price): return PRICE", "def net(price): return 0"] {
        let steps = [("# first", breakage), NOISE, (RIGHT, BUG), NOISE, (breakage, "# first"), NOISE];
        find(&shop(), &steps, || {});
    }
}

#[test]
fn the_search_starts_from_the_first_code_that_todays_tests_fit() {
    let project = shop();
    let needs_five = || edit(&project, "tests/test_it.py", "net(5)", "net(shop.FIVE)");
    let first = project.git(&["rev-parse", "HEAD"]);
    find(&project, &[NOISE, NOISE, NOISE, ("# first", "FIVE = 5"), (RIGHT, BUG), NOISE], needs_five);

    edit(&project, "shop.py", "FIVE = 5", "SAME = FIVE = 5");
    edit(&project, "tests/test_it.py", "FIVE", "SAME");
    let cause = project.json(&["cause", &run(&project, "FAIL"), "--good", &first]);
    assert_eq!(cause["verdict"], "inconclusive", "{cause:#}");
    assert_contains(&cause["message"], "something that older code lacks");
}
