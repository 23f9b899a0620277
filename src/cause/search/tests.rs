//! Seeded searches through made-up histories.

use std::convert::Infallible;

use fastrand::Rng;

use super::*;

struct Ending {
    /// Missing if the search gave up.
    found: Option<std::ops::RangeInclusive<usize>>,
    runs: u32,
}

/// As `find_cause` does it: the bad end until it fails, the bisection, and after the hunks the bad end once more.
fn search(commits: usize, mut trial: impl FnMut(usize) -> Sight) -> Ending {
    let (mut rate, mut runs) = (Rate::LIKELY_STEADY, 0);
    loop {
        let has_failed = trial(commits) == Sight::Fail;
        (rate, runs) = (rate.after(has_failed), runs + 1);
        if has_failed {
            break;
        } else if runs == TRIES_TO_REPRODUCE {
            return Ending { found: None, runs };
        }
    }
    let mut bisection = Bisection::new(commits + 1, rate);
    loop {
        match bisection.next() {
            SearchStep::Try(position) if runs < 100 => bisection.note(position, trial(position)),
            SearchStep::Found(_) if bisection.rate().may_be_steady() && trial(commits) == Sight::Pass => {
                bisection.note(commits, Sight::Pass);
            }
            SearchStep::Found(range) => return Ending { found: Some(range), runs },
            _ => return Ending { found: None, runs },
        }
        runs += 1;
    }
}

fn sight(fails: bool) -> Sight {
    if fails { Sight::Fail } else { Sight::Pass }
}

#[test]
fn a_steady_failure_is_found_in_about_log2_n_plus_4_runs() {
    for commits in [1_usize, 2, 3, 8, 16, 33, 100, 1000] {
        let (allowed, mut all_runs) = ((commits as f64).log2() + 4.0, Vec::new());
        for guilty in (1..=commits).step_by(commits.div_ceil(40)) {
            let Ending { found, runs } = search(commits, |position| sight(position >= guilty));
            assert_eq!(found, Some(guilty..=guilty));
            all_runs.push(f64::from(runs));
        }
        let mean = all_runs.iter().sum::<f64>() / all_runs.len() as f64;
        assert!(mean <= allowed + 0.2 && all_runs.iter().all(|runs| *runs <= allowed.ceil() + 2.0), "{all_runs:?}");
    }
}

#[test]
fn an_intermittent_failure_seldom_blames_the_wrong_commit() {
    let mut random = Rng::with_seed(1);
    for rate in [0.9, 0.5, 1.0 / 3.0] {
        let (mut right, mut wrong) = (0, 0);
        for _ in 0..1000 {
            let guilty = random.usize(1..=16);
            let found = search(16, |position| sight(position >= guilty && random.f64() < rate)).found;
            right += u32::from(found == Some(guilty..=guilty));
            wrong += u32::from(found.is_some_and(|found| !found.contains(&guilty)));
        }
        assert!(right >= 950 && wrong <= 40, "{right} right and {wrong} wrong at {rate}");
    }
}

#[test]
fn a_failure_that_is_older_than_the_good_code_seldom_blames_a_commit() {
    let mut random = Rng::with_seed(2);
    let blamed = (0..300).filter(|_| search(16, |_| sight(random.f64() < 1.0 / 3.0)).found.is_some()).count();
    assert!(blamed <= 9, "{blamed}");
}

#[test]
fn commits_that_do_not_build_stay_in_the_answer_only_next_to_the_guilty_one() {
    let mut random = Rng::with_seed(3);
    for _ in 0..200 {
        let guilty = random.usize(1..=30);
        let is_broken: Vec<_> = (0..=30).map(|position| (1..30).contains(&position) && random.f64() < 0.3).collect();
        let trial = |position: usize| if is_broken[position] { Sight::Unclear } else { sight(position >= guilty) };
        let found = search(30, trial).found.unwrap();
        assert!(found.contains(&guilty) && is_broken[*found.start()..*found.end()].iter().all(|broken| *broken));
    }
}

#[test]
fn a_borrowed_result_that_is_wrong_does_not_decide() {
    for (guilty, borrowed) in [(3, Sight::Pass), (12, Sight::Fail)] {
        let mut bisection = Bisection::new(17, Rate::LIKELY_STEADY.after(true));
        bisection.borrow(8, borrowed);
        while let SearchStep::Try(position) = bisection.next() {
            bisection.note(position, sight(position >= guilty));
        }
        assert_eq!(bisection.next(), SearchStep::Found(guilty..=guilty));
    }
}

#[test]
fn exactly_the_changes_that_fail_together_are_kept() {
    let mut random = Rng::with_seed(4);
    for _ in 0..500 {
        let count = random.usize(1..60);
        let mut guilty: Vec<_> = (0..random.usize(1..=3)).map(|_| random.usize(..count)).collect();
        guilty.sort_unstable();
        guilty.dedup();
        // Two innocent changes, of which one alone does not build.
        let pair = Some([random.usize(..count), random.usize(..count)])
            .filter(|pair| guilty.len() == 1 && random.bool() && !pair.contains(&guilty[0]));
        let mut calls = 0;
        let Ok(kept) = fewest::<Infallible>(count, |tried| {
            calls += 1;
            let builds = pair.is_none_or(|[one, other]| tried.contains(&one) == tried.contains(&other));
            Ok(builds && guilty.iter().all(|one| tried.contains(one)))
        });
        assert_eq!(kept, guilty);
        assert!(guilty.len() > 1 || pair.is_some() || calls <= count.next_power_of_two().ilog2() + 1);
    }
}

/// The runs that it took, if the fix counts as proved.
fn prove(mut fails: impl FnMut(Turn) -> bool) -> Option<u32> {
    let (mut old, mut new_runs) = (FailureCount::default(), 0);
    while old.runs + new_runs < 100 {
        match next_turn(old, new_runs) {
            Turn::Proved => return Some(old.runs + new_runs),
            Turn::Old => {
                old = FailureCount { runs: old.runs + 1, failures: old.failures + u32::from(fails(Turn::Old)) }
            }
            Turn::New if fails(Turn::New) => return None,
            Turn::New => new_runs += 1,
        }
    }
    None
}

#[test]
fn luck_proves_a_fix_less_than_once_in_100() {
    let mut random = Rng::with_seed(5);
    assert_eq!(prove(|turn| turn == Turn::Old), Some(10));
    for rate in [0.1, 0.2, 1.0 / 3.0, 0.5, 0.8] {
        let proved = (0..5000).filter_map(|_| prove(|_| random.f64() < rate)).count();
        assert!(proved < 50, "{proved} at {rate}");
    }
    for (period, phase) in (2..8).flat_map(|period| (0..period).map(move |phase| (period, phase))) {
        let mut runs = 0..;
        assert_eq!(prove(|_| runs.next().unwrap() % period == phase), None);
    }
    assert!((0..200).filter_map(|_| prove(|turn| turn == Turn::Old && random.f64() < 1.0 / 3.0)).count() >= 195);
}
